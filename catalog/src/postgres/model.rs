//! The schemas, relations and roles that a principal sees, each with an OID.

use std::collections::{BTreeMap, HashSet};

use lakebed_format::{Result, hash_bytes, same_name};
use lakebed_syntax::{EntityKind, ObjectKind, Privileges};
use lakebed_table::engine::{EngineLake, EngineSnapshot, INFORMATION_SCHEMA};
use lakebed_txlog::{DEFAULT_NAME, Kind, Object};

use crate::catalog::Catalog;
use crate::gate::Need;
use crate::members::Member;

/// The OIDs below this are those of PostgreSQL's own objects.
const FIRST_OID: u64 = 16_384;
/// The OID of PostgreSQL's first role, which here stands for any owner whom the principal does not see.
pub(super) const ADMINISTRATOR: i64 = 10;
pub(super) const PG_CATALOG: i64 = 11;
const INFORMATION_SCHEMA_OID: i64 = 13_000;
pub(super) const TEMPORARY_SCHEMA: i64 = 13_001;

/// A role, a database or a schema.
pub(super) struct Named {
    pub oid: i64,
    pub name: String,
    pub owner: i64,
    pub comment: Option<String>,
    pub privileges: Privileges,
}

/// A table, a view, or the index of a primary key.
pub(super) struct Relation {
    pub named: Named,
    pub schema: i64,
    /// The letter of `relkind`.
    pub kind: &'static str,
    /// Whether its bare name finds it.
    pub is_visible: bool,
    /// The query of a view, or the statement that would create an index.
    pub definition: Option<String>,
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
    pub object: Option<Object>,
    pub noun: &'static str,
}

pub(super) struct Constraint {
    pub oid: i64,
    pub name: String,
    pub table: i64,
    /// The OID of its index, if it is a primary key.
    pub index: Option<i64>,
    /// The position from 1 and the name of each column of a key.
    pub columns: Vec<(i64, String)>,
    pub definition: String,
}

/// One catalog of the lake in PostgreSQL's terms.
pub struct Model {
    pub(super) catalog: Catalog,
    pub(super) temporaries: Option<Catalog>,
    /// The catalog that it describes.
    pub(super) described: Object,
    pub(super) roles: Vec<Named>,
    pub(super) databases: Vec<Named>,
    pub(super) schemas: Vec<Named>,
    pub(super) relations: BTreeMap<i64, Relation>,
    pub(super) constraints: Vec<Constraint>,
    taken: HashSet<i64>,
}

fn plain(oid: i64, name: &str) -> Named {
    Named { oid, name: name.to_owned(), owner: ADMINISTRATOR, comment: None, privileges: Privileges::USE }
}

impl Model {
    /// What the principal of `catalog` sees of its catalog `name`, and of the session's `temporaries`.
    pub fn new(catalog: &Catalog, temporaries: Option<&Catalog>, name: &str) -> Result<Self> {
        let described = catalog.find(ObjectKind::Catalog, &[name.to_owned()], Need::Sight)?;
        let mut model = Self {
            catalog: catalog.clone(),
            temporaries: temporaries.cloned(),
            described: (**described).clone(),
            roles: Vec::new(),
            databases: Vec::new(),
            schemas: vec![plain(PG_CATALOG, "pg_catalog"), plain(INFORMATION_SCHEMA_OID, INFORMATION_SCHEMA)],
            relations: BTreeMap::new(),
            constraints: Vec::new(),
            taken: HashSet::new(),
        };
        let account = catalog.account()?;
        let users = account.of_kind(EntityKind::User).filter(|user| catalog.sees_entity(user));
        for name in users.map(|user| user.name.as_str()).chain(catalog.lake().user()) {
            model.role(name);
        }
        for database in catalog.children(None) {
            let named = model.named(catalog, &database.name, Some(database), "");
            model.databases.push(named);
        }
        if let Some(temporaries) = temporaries {
            model.schemas.push(plain(TEMPORARY_SCHEMA, "pg_temp"));
            let home = temporaries.find(ObjectKind::Catalog, &[DEFAULT_NAME.to_owned()], Need::Sight)?;
            for member in temporaries.members_of(home, &temporaries.schemas_of(home)?)? {
                model.add(temporaries, &member, TEMPORARY_SCHEMA, true)?;
            }
        }
        for schema in catalog.schemas_of(described)? {
            let named = model.named(catalog, &schema.0, schema.1, name);
            let (oid, is_current) = (named.oid, same_name(&schema.0, &catalog.search_path[1]));
            model.schemas.push(named);
            for member in catalog.members_of(described, &[schema])? {
                model.add(catalog, &member, oid, is_current)?;
            }
        }
        Ok(model)
    }

    /// An OID that follows from `key`, and so stays the same from one statement to the next.
    fn new_oid(&mut self, key: &str) -> i64 {
        let mut oid = (FIRST_OID + hash_bytes(key.as_bytes()) % (i32::MAX as u64 / 2)) as i64;
        while !self.taken.insert(oid) {
            oid += 1;
        }
        oid
    }

    /// The OID of the role `name`, which is added if it is new.
    fn role(&mut self, name: &str) -> i64 {
        if let Some(role) = self.roles.iter().find(|role| role.name == name) {
            return role.oid;
        }
        let oid = self.new_oid(&format!("role {name}"));
        self.roles.push(plain(oid, name));
        oid
    }

    /// Something without an object of its own is known by `parent` and its name, and can only be read.
    fn named(&mut self, catalog: &Catalog, name: &str, object: Option<&Object>, parent: &str) -> Named {
        let Some(object) = object else {
            let oid = self.new_oid(&format!("{parent}/{name}"));
            return Named { privileges: Privileges::SELECT.and(Privileges::USE), ..plain(oid, name) };
        };
        Named {
            oid: self.new_oid(&object.id.0.to_string()),
            name: name.to_owned(),
            owner: catalog.owner_name(object).map_or(ADMINISTRATOR, |owner| self.role(&owner)),
            comment: object.comment.clone(),
            privileges: catalog.held(&catalog.subject(object)).privileges,
        }
    }

    fn add(&mut self, catalog: &Catalog, member: &Member<'_>, schema: i64, is_visible: bool) -> Result<()> {
        let named = self.named(catalog, &member.name, member.object, &member.schema);
        let described = member.object.filter(|object| catalog.allows(object, Need::Definition));
        let measured = member
            .object
            .filter(|object| object.as_table().is_some() && catalog.allows(object, Need::Statistics));
        let totals = measured.map(|table| catalog.snapshot.log().table(table.id)?.totals()).transpose()?;
        let relation = Relation {
            schema,
            kind: match member.noun {
                "view" | "stream" | "table stream" => "v",
                "materialized view" | "dynamic table" => "m",
                "external table" => "f",
                _ => "r",
            },
            is_visible,
            definition: described.and_then(|object| match &object.kind {
                Kind::View(view) => Some(view.sql.clone()),
                _ => object.derivation().map(|derivation| derivation.query.sql.clone()),
            }),
            rows: totals.map(|totals| totals.rows),
            bytes: totals.map(|totals| totals.bytes),
            object: member.object.cloned(),
            noun: member.noun,
            named,
        };
        self.add_constraints(&relation, &member.schema, described.is_some())?;
        self.relations.insert(relation.named.oid, relation);
        Ok(())
    }

    fn add_constraints(&mut self, relation: &Relation, schema_name: &str, shows_checks: bool) -> Result<()> {
        let Some(table) = relation.object.as_ref().and_then(Object::as_table) else { return Ok(()) };
        let Named { oid, name: table_name, .. } = &relation.named;
        if let Some(key) = &table.key {
            let column =
                |id| Ok((table.schema.position_of(id)? as i64 + 1, table.schema.field_of(id)?.name.clone()));
            let columns = key.fields.iter().copied().map(column).collect::<Result<Vec<_>>>()?;
            let listed = Vec::from_iter(columns.iter().map(|(_, name)| super::quote_ident(name))).join(", ");
            let name = format!("{table_name}_pkey");
            let [index, constraint] = ["index", "key"].map(|part| self.new_oid(&format!("{oid} {part}")));
            let [own, schema, table] = [&name, schema_name, table_name].map(super::quote_ident);
            let described = Relation {
                named: Named { owner: relation.named.owner, ..plain(index, &name) },
                kind: "i",
                definition: Some(format!(
                    "CREATE UNIQUE INDEX {own} ON {schema}.{table} USING btree ({listed})"
                )),
                rows: None,
                bytes: None,
                object: None,
                ..*relation
            };
            self.relations.insert(index, described);
            let definition = format!("PRIMARY KEY ({listed})");
            self.constraints.push(Constraint {
                oid: constraint,
                name,
                table: *oid,
                index: Some(index),
                columns,
                definition,
            });
        }
        for check in table.checks.iter().filter(|_| shows_checks) {
            let constraint = Constraint {
                oid: self.new_oid(&format!("{oid} check {}", check.name)),
                name: check.name.clone(),
                table: *oid,
                index: None,
                columns: Vec::new(),
                definition: format!("CHECK ({})", check.formula.sql),
            };
            self.constraints.push(constraint);
        }
        Ok(())
    }
}

//! What PostgreSQL's functions about the catalog say: from names to OIDs, and from OIDs to text.

use lakebed_format::{Error, Result, same_name};
use lakebed_syntax::{Privileges, parse_path};

use super::model::{ADMINISTRATOR, Model, Named, TEMPORARY_SCHEMA};
use super::types::PgType;

/// The OIDs of PostgreSQL's own tables, by which clients say what kind of object they mean.
const CATALOG_TABLES: [(&str, i64); 10] = [
    ("pg_type", 1247),
    ("pg_attribute", 1249),
    ("pg_proc", 1255),
    ("pg_class", 1259),
    ("pg_database", 1262),
    ("pg_attrdef", 2604),
    ("pg_constraint", 2606),
    ("pg_namespace", 2615),
    ("pg_rewrite", 2618),
    ("pg_extension", 3079),
];

/// The words that PostgreSQL reserves and that people use as names.
const RESERVED: &str = "all and any array as asc case cast check column constraint create default desc distinct do else \
    end except false for foreign from grant group having in into limit not null offset on only or order primary references \
    select some table then to true union unique user using when where window with";

/// `name` in double quotes, unless PostgreSQL reads it the same without them.
pub fn quote_ident(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
        && !RESERVED.split(' ').any(|word| word == name);
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

fn find(all: &[Named], name: &str) -> Option<i64> {
    all.iter().find(|named| same_name(&named.name, name)).map(|named| named.oid)
}

impl Model {
    fn with_oid(&self, oid: i64) -> Option<&Named> {
        let others =
            || self.schemas.iter().chain(&self.databases).chain(&self.roles).find(|named| named.oid == oid);
        self.relations.get(&oid).map(|relation| &relation.named).or_else(others)
    }

    fn relation_oid(&self, text: &str) -> Option<i64> {
        let path = parse_path(text).ok()?;
        let (name, qualifier) = path.split_last()?;
        let schema = match qualifier {
            [] => None,
            [schema] => Some(find(&self.schemas, schema)?),
            [catalog, schema] if same_name(catalog, &self.described.name) => {
                Some(find(&self.schemas, schema)?)
            }
            _ => return None,
        };
        let candidates = self.relations.values().filter(|relation| {
            same_name(&relation.named.name, name)
                && schema.map_or(relation.is_visible, |schema| relation.schema == schema)
        });
        // A temporary table hides another of its name.
        let found = candidates.max_by_key(|relation| relation.schema == TEMPORARY_SCHEMA);
        let built_in =
            || CATALOG_TABLES.into_iter().find(|(own, _)| same_name(own, name)).map(|(_, oid)| oid);
        found.map(|relation| relation.named.oid).or_else(built_in)
    }

    /// The OID of the `relation`, `schema`, `database`, `role` or `type` that `text` names or numbers.
    pub fn oid(&self, kind: &str, text: &str) -> Option<i64> {
        let named = |all: &[Named]| find(all, text).or_else(|| find(all, &parse_path(text).ok()?.concat()));
        text.parse().ok().or_else(|| match kind {
            "relation" => self.relation_oid(text),
            "schema" => named(&self.schemas),
            "database" => named(&self.databases),
            "role" => named(&self.roles),
            _ => PgType::named(text).map(|found| found.oid().into()),
        })
    }

    /// One fact of the object `oid`. `number` is the modifier of a type, or else the position of a column or 0.
    pub fn fact(&self, fact: &str, oid: i64, number: i64) -> Option<String> {
        let relation = self.relations.get(&oid);
        match fact {
            "type" => Some(
                PgType::with_oid(oid.try_into().ok()?).map_or("-".to_owned(), |found| found.spelled(number)),
            ),
            "name" if oid == ADMINISTRATOR => Some("administrator".to_owned()),
            "name" => self.with_oid(oid).map(|named| named.name.clone()),
            "relation" => Some(match relation {
                Some(relation) if relation.is_visible => quote_ident(&relation.named.name),
                Some(relation) => {
                    format!(
                        "{}.{}",
                        quote_ident(&self.with_oid(relation.schema)?.name),
                        quote_ident(&relation.named.name)
                    )
                }
                None => CATALOG_TABLES
                    .into_iter()
                    .find(|(_, own)| *own == oid)
                    .map_or(oid.to_string(), |(name, _)| name.to_owned()),
            }),
            "is visible" => relation.map(|relation| relation.is_visible.to_string()),
            "bytes" => relation.map(|relation| relation.bytes.unwrap_or_default().to_string()),
            "comment" if number == 0 => self.with_oid(oid)?.comment.clone(),
            "comment" => {
                let columns = relation?.object.as_ref()?.as_table()?.schema.fields();
                columns.get(usize::try_from(number).ok()?.checked_sub(1)?)?.comment.clone()
            }
            "definition" if number == 0 => match relation {
                Some(relation) => relation.definition.clone(),
                None => self.constraints.iter().find(|own| own.oid == oid).map(|own| own.definition.clone()),
            },
            "definition" => {
                let key = self.constraints.iter().find(|own| own.index == Some(oid))?;
                key.columns
                    .get(usize::try_from(number).ok()?.checked_sub(1)?)
                    .map(|(_, name)| quote_ident(name))
            }
            _ => None,
        }
    }

    /// Whether the principal holds any of the privileges that `listed` names in PostgreSQL's words, on the object `oid`.
    pub fn has_privilege(&self, oid: i64, listed: &str) -> Result<Option<bool>> {
        let Some(Named { privileges, .. }) = self.with_oid(oid) else { return Ok(None) };
        let mut holds = false;
        for word in listed.to_uppercase().split(',').map(str::trim) {
            holds |= match word {
                // Whoever sees a schema or a catalog needs nothing more to use it.
                "USAGE" | "CONNECT" | "TEMP" | "TEMPORARY" => true,
                "SELECT" | "INSERT" | "UPDATE" | "DELETE" => privileges.contains(word.to_owned().into()),
                "TRUNCATE" => privileges.contains(Privileges::DELETE),
                "CREATE" => {
                    !privileges.among(Privileges::CREATE_TABLE.and(Privileges::CREATE_SCHEMA)).is_empty()
                }
                "REFERENCES" | "TRIGGER" | "MAINTAIN" => false,
                _ => return Err(Error::unsupported(format!("asking for the privilege {word}"))),
            };
        }
        Ok(Some(holds))
    }
}

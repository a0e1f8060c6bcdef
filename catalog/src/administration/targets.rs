//! What GRANT, REVOKE, SHOW GRANTS and OWNER TO name after ON.

use lakebed_format::{Error, Result};
use lakebed_syntax::{GrantObject, ObjectKind};
use lakebed_table::engine::EngineSnapshot;

use crate::access::{Entity, Securable, Subject, privileges_of};
use crate::catalog::Catalog;
use crate::functions;
use crate::gate::Need;

/// A securable that exists.
pub(super) struct Target {
    pub securable: Securable,
    pub subject: Subject,
    /// Its kind, such as "table" or "all tables in schema".
    pub noun: String,
    /// Its full name.
    pub name: String,
}

impl Target {
    pub fn described(&self) -> String {
        format!("{} {}", self.noun, self.name)
    }
}

impl Catalog {
    /// What `securable` is today, unless it is gone.
    pub(super) fn target_of(&self, securable: &Securable) -> Result<Option<Target>> {
        let target = |subject, noun: &str, name: Vec<String>| {
            Some(Target {
                securable: securable.clone(),
                subject,
                noun: noun.to_owned(),
                name: name.join("."),
            })
        };
        let object = securable.object().and_then(|id| self.snapshot.log().object(id));
        Ok(match (securable, object) {
            (Securable::Entity(id), _) => self.entries::<Entity>()?.get(id).and_then(|entity| {
                target(Self::entity_subject(entity), entity.kind().noun(), vec![entity.name.clone()])
            }),
            (_, None) => None,
            (Securable::Object(_), Some(object)) => {
                target(self.subject(object), object.kind.noun(), self.path(object))
            }
            (Securable::All(_, kind), Some(container)) => {
                let mut subject = self.subject(container).holding(securable.clone(), privileges_of(*kind));
                subject.chain.extend(container.parent.map(|catalog| Securable::All(catalog, *kind)));
                target(
                    subject,
                    &format!("all {}s in {}", kind.noun(), container.kind.noun()),
                    self.path(container),
                )
            }
            (Securable::Function(_, name), Some(schema)) => functions::subject(self, schema.id, name)
                .and_then(|subject| {
                    target(subject, "function", [self.path(schema), vec![name.clone()]].concat())
                }),
            (Securable::Foreign(_, path), Some(container)) => {
                let name = [self.path(container), path.clone()].concat();
                let subject =
                    self.foreign_subject(container, &Vec::from_iter(path.iter().map(String::as_str)));
                target(subject, if name.len() == 3 { "table" } else { "schema" }, name)
            }
        })
    }

    /// The object, the foreign schema or the foreign table that `path` names. With `must_exist`, another system is asked.
    fn securable_at(&self, kind: ObjectKind, path: &[String], must_exist: bool) -> Result<Securable> {
        let name = self.name(path, kind.levels());
        let external = name.parts().first().and_then(|catalog| self.external(catalog));
        let shared = name.parts().get(..2).map(|schema| self.shared_schema(schema)).transpose()?.flatten();
        let (container, within): (_, Vec<&str>) = match (name.parts(), &external, &shared) {
            ([_, schema], Some(external), _) if kind == ObjectKind::Schema => {
                must_exist.then(|| external.database(schema)).transpose()?;
                (external.object(), vec![schema])
            }
            ([_, schema, table], Some(external), _) => {
                must_exist.then(|| external.table(schema, table, Need::Sight)).transpose()?;
                (external.object(), vec![schema, table])
            }
            ([_, _, table], _, Some(shared)) => {
                must_exist.then(|| shared.table(table, Need::Sight)).transpose()?;
                (shared.object(), vec![table])
            }
            // As in PostgreSQL, TABLE stands for whatever has rows.
            _ => {
                let found = self.visible(&name, kind.levels()).map(|object| ObjectKind::of(object));
                let has_rows = |own: &ObjectKind| {
                    own.levels() == 3 && privileges_of(*own) == privileges_of(ObjectKind::Table)
                };
                let kind = found
                    .filter(|own| matches!(kind, ObjectKind::Table | ObjectKind::View) && has_rows(own))
                    .unwrap_or(kind);
                return Ok(Securable::Object(self.find(kind, path, Need::Sight)?.id));
            }
        };
        match self.sees_foreign(container, &within) {
            true => Ok(Securable::foreign(container.id, &within)),
            false => Err(self.missing(format_args!("{} {name}", kind.noun()))),
        }
    }

    /// What a statement names, if the principal sees it.
    pub(super) fn target(&self, object: &GrantObject, must_exist: bool) -> Result<Target> {
        let securable = match object {
            GrantObject::Object(kind, path) => self.securable_at(*kind, path, must_exist)?,
            GrantObject::All(kind, container, path) => {
                match self.securable_at(*container, path, must_exist)? {
                    Securable::Object(id) => Securable::All(id, *kind),
                    // The schema of an external catalog holds nothing but tables.
                    foreign if *kind == ObjectKind::Table => foreign,
                    _ => return Err(Error::invalid(format!("an external catalog has no {}s", kind.noun()))),
                }
            }
            GrantObject::Function(path) => {
                let function = functions::find(self, path, Need::Sight)?
                    .ok_or_else(|| functions::missing(self, path))?;
                Securable::function(function.schema, &function.name)
            }
            GrantObject::Entity(name) => {
                let entity = self.entity(name)?;
                if super::lookup::is_of_account(name.kind) {
                    return Err(Error::invalid(format!(
                        "a {} has no privileges and no owner; its administrators have roles",
                        name.kind.noun()
                    )));
                }
                Securable::Entity(entity.id)
            }
        };
        self.target_of(&securable)?.ok_or_else(|| Error::not_found("the object was dropped"))
    }
}

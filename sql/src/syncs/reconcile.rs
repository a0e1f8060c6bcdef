//! Keeps the columns and the list of tables of a sync that follows a log in step with the source.
//!
//! The log tells little of DDL. So the source's catalog is read after each batch and before its commit. A change that
//! leaves the rows as they are is repeated here, and any other makes the table be copied again.

use arrow::array::Scalar;
use lakebed_connect::changes::{ChangeSource, Description};
use lakebed_format::{Error, Result};
use lakebed_syntax::Privileges;
use lakebed_table::Alteration;
use lakebed_table::engine::EngineTransaction;
use lakebed_txlog::ObjectId;

use super::query::has_rows;
use super::state::Phase;
use super::step::{Shape, Step, takes};

/// How the source's tables differ from those that the sync has.
#[derive(Default)]
pub(super) struct Differences {
    /// The names of all tables that the sync takes and the source has.
    present: Vec<String>,
    /// The tables that must be copied, and are not waiting for that yet.
    pub to_copy: Vec<String>,
    /// The tables whose rows stay, as they are now.
    pub altered: Vec<Description>,
    /// The tables whose changes cannot be followed, each with the reason.
    pub obstacles: Vec<(String, Error)>,
}

impl Differences {
    /// Whether the source's tables are other than `step` has them.
    pub fn matter_to(&self, step: &Step<'_>) -> bool {
        let mut known = step.states.all().iter().filter(|(_, state)| !matches!(state.phase, Phase::Gone));
        !(self.to_copy.is_empty() && self.altered.is_empty() && self.obstacles.is_empty())
            || known.any(|(name, _)| !self.present.contains(name))
    }
}

pub(super) fn shape_of(table: &Description) -> Shape {
    Shape {
        fields: table.columns.iter().map(|column| column.field()).collect(),
        key: table.key.iter().map(|column| table.columns[*column].name.clone()).collect(),
    }
}

/// The description without what is not stored of it.
pub(super) fn as_stored(table: Description) -> Description {
    Description { obstacle: None, omitted: Vec::new(), ..table }
}

/// Why the changes of `table` cannot be followed, if that is so.
pub(super) fn obstacle(schema: &str, table: &Description) -> Option<Error> {
    let reason = table.obstacle.as_deref().or(table.key.is_empty().then_some("it has no primary key"))?;
    let name = &table.name;
    Some(Error::invalid(format!(
        "the changes of table {schema}.{name} cannot be followed, as {reason}; change that at the source, or leave it \
         out with EXCEPT ({name}) or TABLES (…), and copy it by a sync with MODE = FULL"
    )))
}

impl Step<'_> {
    pub fn differences(&self, source: &mut dyn ChangeSource) -> Result<Differences> {
        let (catalog, schema, mut found) = (self.source()?, &self.definition.schema, Differences::default());
        for table in source.describe()? {
            let (name, state) = (table.name.clone(), self.states.all().get(&table.name));
            if !takes(&self.definition, &name) || !catalog.sees(schema, &name) {
                continue;
            }
            catalog.check_reading(schema, &name)?;
            if let Some(obstacle) = obstacle(schema, &table) {
                // Migrations create a table first, and give it its key afterwards.
                let is_new = state.is_none() && self.definition.tables.is_empty();
                if !is_new
                    || has_rows(&catalog.table(schema, &name, Privileges::SELECT)?, &self.planner.context)?
                {
                    found.present.push(name.clone());
                    found.obstacles.push((name, obstacle));
                }
                continue;
            }
            let (table, is_intact) = (as_stored(table), |old: &Description| {
                Ok::<_, Error>(self.visible_table(&name)?.is_some_and(|own| shape_of(old).is_that_of(&own)))
            });
            let old = match state.map(|state| &state.phase) {
                Some(Phase::Waiting) => Some(&table),
                Some(Phase::Staged(stage)) => {
                    Some(&stage.description).filter(|old| stage.cursor.is_none() || **old == table)
                }
                Some(Phase::Following { description, .. }) => is_intact(description)?.then_some(description),
                Some(Phase::Queried(_) | Phase::Gone) | None => None,
            };
            match old {
                Some(old) if *old == table => {}
                Some(old) if source.keeps_rows(old, &table) => found.altered.push(table),
                _ => found.to_copy.push(name.clone()),
            }
            found.present.push(name);
        }
        Ok(found)
    }

    /// Repeats the source's changes of definition.
    pub fn reconcile(&mut self, differences: &Differences) -> Result<()> {
        self.note_missing(&|name| differences.present.iter().any(|own| own == name))?;
        let blocked = differences.obstacles.iter().map(|(name, _)| name);
        for name in differences.to_copy.iter().chain(blocked) {
            self.set_phase(name, Phase::Waiting)?;
        }
        for new in &differences.altered {
            let state = self.states.edit(&new.name);
            let (table, description) = match (&mut state.phase, state.table) {
                (Phase::Staged(stage), _) => (stage.table, &mut stage.description),
                (Phase::Following { description, .. }, Some(table)) => (table, description),
                _ => continue,
            };
            let old = std::mem::replace(description, new.clone());
            self.alter_in_place(table, &old, new)
                .map_err(|error| error.within(format!("table {}", new.name)))?;
        }
        Ok(())
    }

    fn alter_in_place(&mut self, table: ObjectId, old: &Description, new: &Description) -> Result<()> {
        let (mut changes, pairs) = (Vec::new(), || old.columns.iter().zip(&new.columns));
        // Two columns may have exchanged their names, so each that is renamed steps aside first.
        let renamed = || pairs().filter(|(old, new)| old.name != new.name);
        let aside = |number: i32| format!("renamed {number}");
        changes.extend(
            renamed().map(|(old, _)| Alteration::rename_column(vec![old.name.clone()], aside(old.number))),
        );
        changes.extend(
            renamed().map(|(old, new)| Alteration::rename_column(vec![aside(old.number)], &new.name)),
        );
        let widened = pairs().filter(|(old, new)| old.data_type != new.data_type);
        changes.extend(
            widened.map(|(_, new)| Alteration::widen_column(vec![new.name.clone()], new.data_type.clone())),
        );
        for column in &new.columns[old.columns.len()..] {
            let value =
                column.initial_value.as_ref().map(|value| value.to_array(&column.data_type.to_arrow()));
            changes.push(Alteration::add_column(
                column.field(),
                value.transpose()?.map(|value| Scalar::new(value).into()),
            ));
        }
        for change in changes {
            self.transaction.alter(&self.table(table)?, change)?;
        }
        Ok(())
    }
}

//! Changes of a table's columns, partitions, key and indexes.

use arrow::array::Scalar;
use lakebed_catalog::{Catalog, Need};
use lakebed_format::{Error, Field, Result, Type, same_name};
use lakebed_plan::Planner;
use lakebed_syntax::{CheckClause, ObjectKind, Path, Privileges, TableChange};
use lakebed_table::engine::{EngineAlteration, EngineTable, EngineTransaction};
use lakebed_table::{Alteration, Table, Transaction};
use lakebed_txlog::{Action, Kind};

use super::partition::{partition_field, partitions_to_delete};
use crate::loading::defaults::settle_default;
use crate::loading::formulas::settle_check;
use crate::output::{Output, rows_written};

pub(super) fn alter_table(
    planner: &Planner,
    transaction: &mut Transaction,
    name: &Path,
    if_exists: bool,
    changes: &[TableChange],
) -> Result<Output> {
    if let ([TableChange::SetComment(column, comment)], Some(view)) =
        (changes, planner.catalog.visible(&planner.catalog.name(name, 3), 3))
        && let Kind::View(definition) = &view.kind
    {
        planner.catalog.check(view, Privileges::ALTER)?;
        if !definition.columns.iter().any(|own| same_name(own, column)) {
            return Err(Error::invalid(format!("there is no column {column} in view {}", view.name)));
        }
        let (mut altered, key) = ((**view).clone(), lakebed_plan::column_comment_key(column));
        altered.properties.remove(&key);
        altered.properties.extend(comment.clone().map(|comment| (key, comment)));
        return transaction
            .push("SET COMMENT", vec![Action::Alter(altered)])
            .map(|()| Output::done(format!("view {} altered", view.name)));
    }
    let Some(object) = planner.catalog.find_if_exists(ObjectKind::Table, name, if_exists, Need::Sight)?
    else {
        return Ok(Output::done("nothing to alter"));
    };
    planner.catalog.check_changing(object, Privileges::ALTER)?;
    let (name, mut deleted) = (planner.catalog.name(name, 3), None);
    let mut pending = Vec::from_iter(changes.iter().rev());
    while let Some(change) = pending.pop() {
        let table = planner.catalog.at(transaction.snapshot()).table_of(object, Need::Sight)?;
        let alteration = match change {
            TableChange::AddColumn { parent, field, if_not_exists, then } => {
                if *if_not_exists
                    && column(&table, &[&parent[..], std::slice::from_ref(&field.name)].concat()).is_some()
                {
                    continue;
                }
                pending.extend(then.iter().rev());
                let mut field = field.clone();
                let default = settle_default(planner, &mut field)?.map(|value| Scalar::new(value).into());
                Alteration::add_field(parent.clone(), field, default)
            }
            TableChange::DropColumn { path, if_exists: true } if column(&table, path).is_none() => continue,
            TableChange::DropColumn { path, .. } => Alteration::drop_column(path.clone()),
            TableChange::SetDefault(path, default) => {
                let mut field = table.schema().field(&path.join("."))?.clone();
                field.default = default.clone();
                settle_default(planner, &mut field)?;
                Alteration::describe_column(path.clone(), move |old| *old = field.clone())
            }
            TableChange::SetComment(column, comment) => {
                let comment = comment.clone();
                Alteration::describe_column(vec![column.clone()], move |field| {
                    field.comment.clone_from(&comment)
                })
            }
            TableChange::AddCheck(CheckClause { name, sql }) => {
                // Whether the rows meet a condition tells what they are.
                planner.catalog.check(object, Privileges::SELECT)?;
                let owner = (object.name.as_str(), table.schema().fields(), &table.definition().checks[..]);
                Alteration::add_check(settle_check(planner, owner, name.as_deref(), sql)?)
            }
            TableChange::DropConstraint { name, if_exists } => {
                let is_check = table.definition().checks.iter().any(|check| same_name(&check.name, name));
                let is_key =
                    table.primary_key().is_some() && same_name(name, &format!("{}_pkey", object.name));
                match (is_check, is_key) {
                    (false, true) => Alteration::drop_primary_key(),
                    (false, false) if *if_exists => continue,
                    _ => Alteration::drop_check(name),
                }
            }
            TableChange::DropPartitionField(named) => {
                let field = partition_field(&table, named)?;
                Alteration::drop_partition_field(
                    &table.schema().field_of(field.sources[0])?.name,
                    field.transform,
                )
            }
            TableChange::DropPartition(clause) => {
                planner.catalog.check(object, Privileges::DELETE)?;
                planner.catalog.check_not_synced(object)?;
                let partitions = partitions_to_delete(planner, &table, clause)?;
                *deleted.get_or_insert(0) +=
                    transaction.drop_partitions("DROP PARTITION", &table, &partitions)?;
                continue;
            }
            TableChange::CreateTag { name: tag, if_not_exists: true, .. }
                if table.tags().contains_key(&tag.to_lowercase()) =>
            {
                continue;
            }
            TableChange::CreateTag { name: tag, version, .. } => {
                transaction.create_tag(
                    &name,
                    tag,
                    planner.table_as_of(&name, version.as_deref())?.version(),
                )?;
                continue;
            }
            TableChange::DropTag { name: tag, if_exists } => {
                if !if_exists || table.tags().contains_key(&tag.to_lowercase()) {
                    transaction.drop_tag(&name, tag)?;
                }
                continue;
            }
            TableChange::Other(alteration) => alteration.clone(),
        };
        if outline(&transaction.alter_table(&name, alteration)?) != outline(&table) {
            planner.catalog.check_not_synced(object)?;
        }
    }
    Ok(deleted.map_or_else(
        || Output::done(format!("table {} altered", object.name)),
        |rows| rows_written(rows, "deleted"),
    ))
}

/// The columns and the key of `table`, which a sync takes from its source.
fn outline(table: &Table) -> impl PartialEq + use<> {
    let columns = table.schema().fields().iter().map(|own| (own.name.clone(), own.data_type.to_string()));
    (Vec::from_iter(columns), table.primary_key().map(|(key, mode)| (key.join("\0"), mode)))
}

fn column(table: &Table, path: &[String]) -> Option<Field> {
    let root = Field::new("", Type::Struct(table.schema().fields().to_vec()));
    path.iter()
        .try_fold(&root, |field, name| {
            field.data_type.children().into_iter().find(|child| same_name(&child.name, name))
        })
        .cloned()
}

fn has_index(table: &lakebed_txlog::TableDefinition, name: &str) -> bool {
    table.bloom_filters.iter().any(|filter| same_name(&filter.name, name))
}

pub(super) fn create_index(
    catalog: &Catalog,
    transaction: &mut Transaction,
    name: &str,
    table: &Path,
    column: &str,
    if_not_exists: bool,
) -> Result<Output> {
    let table = catalog.own_table(table, Privileges::ALTER)?;
    if if_not_exists && has_index(table.definition(), name) {
        return Ok(Output::done(format!("index {name} exists already")));
    }
    transaction.alter_table(table.name(), Alteration::add_bloom_filter(name, column))?;
    Ok(Output::done(format!("index {name} created, for the files that are written from now on")))
}

pub(super) fn drop_index(
    catalog: &Catalog,
    transaction: &mut Transaction,
    path: &Path,
    table: Option<&Path>,
    if_exists: bool,
) -> Result<Output> {
    let Some((name, schema)) = path.split_last() else {
        return Err(Error::invalid("an index needs a name"));
    };
    let mut tables = match table {
        Some(table) => vec![catalog.find(ObjectKind::Table, table, Privileges::ALTER)?],
        None => catalog.children(Some(catalog.find(ObjectKind::Schema, schema, Need::Sight)?.id)).collect(),
    };
    tables.retain(|object| object.as_table().is_some_and(|table| has_index(table, name)));
    match tables[..] {
        [] if if_exists => Ok(Output::done("nothing to drop")),
        [] => Err(Error::not_found(format!("index {name} does not exist"))),
        [table] => transaction
            .alter(&catalog.table_of(table, Privileges::ALTER)?, Alteration::drop_bloom_filter(name))
            .map(|_| Output::done(format!("index {name} dropped"))),
        [a, b, ..] => Err(Error::invalid(format!(
            "the tables {} and {} both have an index {name}; add ON and the table",
            a.name, b.name
        ))),
    }
}

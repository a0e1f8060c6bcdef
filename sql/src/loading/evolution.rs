//! Schema evolution on a write: a table gets the columns that the rows have and it lacks.

use lakebed_files::Names;
use lakebed_format::{Field, Result, Type, same_name};
use lakebed_table::engine::EngineTransaction;
use lakebed_table::{Alteration, Table, Transaction};

/// The additions that give the struct at `path`, whose fields are `known`, those of `wanted`.
fn additions(path: &[String], known: &[Field], wanted: &[Field], found: &mut Vec<Alteration>) {
    for field in wanted {
        let Some(own) = known.iter().find(|own| same_name(&own.name, &field.name)) else {
            found.push(Alteration::add_field(
                path.to_vec(),
                Field::new(&field.name, field.data_type.clone()),
                None,
            ));
            continue;
        };
        let mut path = [path, std::slice::from_ref(&own.name)].concat();
        let mut types = [&own.data_type, &field.data_type];
        while let [Type::Array(a), Type::Array(b)] = types {
            path.push(a.name.clone());
            types = [&a.data_type, &b.data_type];
        }
        if let [Type::Struct(known), Type::Struct(wanted)] = types {
            additions(&path, known, wanted, found);
        }
    }
}

/// Adds those of `columns`, and of their structs' fields, that `table` lacks. No column changes its type.
pub(crate) fn evolve(transaction: &mut Transaction, table: &Table, columns: &[Field]) -> Result<Table> {
    let mut found = Vec::new();
    additions(&[], table.schema().fields(), columns, &mut found);
    found.into_iter().try_fold(table.clone(), |table, addition| transaction.alter(&table, addition))
}

/// Like [`evolve`], for the columns of a file, whose `Order ID` is a table's `order_id`.
pub(crate) fn evolve_for_file(
    transaction: &mut Transaction,
    table: &Table,
    columns: &[Field],
) -> Result<Table> {
    let known = table.schema().fields();
    let names = Names::new(known.iter().map(|field| &field.name));
    let renamed = |field: &Field| {
        let name = names.find(&field.name).map_or(&field.name, |position| &known[position].name);
        Field::new(name, field.data_type.clone())
    };
    evolve(transaction, table, &Vec::from_iter(columns.iter().map(renamed)))
}

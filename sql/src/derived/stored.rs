//! Reading and writing the rows of a derived table, and of its tables of state.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use lakebed_format::convert::native_values;
use lakebed_format::{Error, Field, Predicate, Result, Schema, lineage};
use lakebed_plan::lower::{cast_if_needed, with_types};
use lakebed_plan::{Executable, Planner};
use lakebed_query::{Expr, Join, Keep, Plan, ScalarFunction, Scan, ScanColumn};
use lakebed_table::engine::{Addresses, EngineTable, EngineTransaction};
use lakebed_table::{Table, TableOptions, Transaction};
use lakebed_txlog::Object;

use super::bags::{columns, count_all, identity};
use crate::loading::defaults::assigned;

/// A table of state that is yet to be created, for rows of `types`.
pub(super) fn new_state(
    transaction: &Transaction,
    owner: &Table,
    name: &str,
    types: &[DataType],
) -> Result<Object> {
    let fields = types
        .iter()
        .enumerate()
        .map(|(position, data_type)| Field::of_query(&format!("c{position}"), data_type));
    let inherited =
        owner.properties().iter().filter(|(key, _)| key.starts_with("vacuum.") || *key == "auto_compaction");
    let options = TableOptions::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)?);
    lakebed_catalog::hidden::new(
        transaction,
        owner.object().id,
        name,
        inherited.fold(options, |options, (key, value)| options.property(key, value)),
    )
}

/// Reads `fields` of every row.
pub(super) fn scan(planner: &Planner, fields: impl Iterator<Item = Field>) -> Arc<Scan> {
    let column = |field: Field| ScanColumn { data_type: planner.arrow_type(&field.data_type), field };
    let columns: Vec<_> = fields.map(column).collect();
    let outputs = (0..columns.len()).collect();
    Arc::new(Scan::new(columns, outputs, Expr::and([]), Predicate::TRUE))
}

/// The rows of `table` in `types`, each with its address.
pub(super) fn read(planner: &Planner, table: &Table, types: &[DataType]) -> Result<Plan> {
    let fields = table.schema().fields().iter().cloned().chain([lineage::field(lineage::ADDRESS)]);
    let rows = Plan::scan(scan(planner, fields), table.splits(&table.prune(&Predicate::TRUE, None)?.files));
    Ok(with_types(rows, &[types, &[DataType::Int64]].concat()))
}

pub(super) fn without_address(rows: Plan) -> Plan {
    let width = rows.types().len() - 1;
    rows.project(columns(0..width))
}

/// `rows` as the columns of `table` would hold them.
pub(super) fn converted(planner: &Planner, table: &Table, rows: Plan) -> Result<Plan> {
    let column = |(position, field): (usize, &Field)| {
        let value = assigned(planner, Expr::Column(position), &rows.types()[position], field);
        let value = value.map_err(|error| error.within(format!("column {}", field.name)))?;
        let from = value.data_type(rows.types());
        Ok(cast_if_needed(value, &from, &planner.arrow_type(&field.data_type)))
    };
    let values = table.schema().fields().iter().enumerate().map(column).collect::<Result<_>>()?;
    Ok(rows.project(values))
}

/// Returns the number of rows.
pub(super) fn append(
    planner: &Planner,
    transaction: &mut Transaction,
    table: &Table,
    rows: Plan,
) -> Result<u64> {
    let names = table.schema().fields().iter().map(|field| field.name.clone()).collect();
    let mut writer = transaction.small_writer(table, false)?;
    Executable { plan: converted(planner, table, rows)?, names }
        .execute(&planner.context)?
        .try_for_each(|batch| writer.write(&batch?))?;
    let files = writer.finish()?;
    let count = files.rows();
    transaction.add_files(files).map(|()| count)
}

/// Takes out `rows`, which [`read`] gave.
pub(super) fn remove(
    planner: &Planner,
    transaction: &mut Transaction,
    table: &Table,
    rows: Plan,
) -> Result<()> {
    let (address, mut addresses) = (Expr::Column(rows.types().len() - 1), Addresses::new());
    for batch in rows.project(vec![address]).execute(&planner.context)? {
        addresses.extend(native_values::<u64>(batch?.column(0)).iter().copied());
    }
    transaction.remove_set("", table, &table.rows_at(&addresses)?)
}

/// Gives each row the next number from 0.
#[derive(Debug, Default)]
struct Serial(AtomicI64);

impl ScalarFunction for Serial {
    fn call(&self, _: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let first = self.0.fetch_add(rows as i64, Ordering::Relaxed);
        Ok(Arc::new(Int64Array::from_iter_values(first..first + rows as i64)))
    }

    fn data_type(&self) -> DataType {
        DataType::Int64
    }

    fn is_volatile(&self) -> bool {
        true
    }
}

/// Takes out one equal row for each of `rows`, and returns their number.
pub(super) fn remove_equal(
    planner: &Planner,
    transaction: &mut Transaction,
    table: &Table,
    rows: Plan,
) -> Result<u64> {
    let (types, keys, serial) = (rows.types().to_vec(), identity(rows.types()), Arc::new(Serial::default()));
    let numbered = [columns(0..keys.len() + 1), vec![Expr::Call(serial.clone(), Vec::new())]].concat();
    let wanted = rows.aggregate(keys.clone(), vec![count_all()]).project(numbered).shared();
    let (copies, number) = (keys.len(), keys.len() + 1);
    let mut missing = Vec::new();
    for batch in wanted.clone().project(columns(copies..number + 1)).execute(&planner.context)? {
        let batch = batch?;
        missing.resize(serial.0.load(Ordering::Relaxed) as usize, 0);
        let [copies, numbers] = [0, 1].map(|column| native_values::<u64>(batch.column(column)));
        numbers.iter().zip(&copies).for_each(|(&number, &copies)| missing[number as usize] = copies);
    }
    let outputs = [types.len(), types.len() + 1 + number];
    let join = Join {
        emits_pairs: true,
        keep: [Keep::Nothing; 2],
        keys: [keys.clone(), columns(0..keys.len())],
        inequalities: Vec::new(),
        alternatives: Vec::new(),
        condition: None,
        nulls_match: true,
        is_null_aware: false,
        build_side: 1,
        is_read: (0..=outputs[1]).map(|column| outputs.contains(&column)).collect(),
    };
    let (matches, mut addresses) = (read(planner, table, &types)?.join(wanted, join), Addresses::new());
    for batch in matches.project(outputs.map(Expr::Column).to_vec()).execute(&planner.context)? {
        let batch = batch?;
        let [found, numbers] = [0, 1].map(|column| native_values::<u64>(batch.column(column)));
        for (&address, &number) in found.iter().zip(&numbers) {
            if let Some(fewer) = missing[number as usize].checked_sub(1) {
                missing[number as usize] = fewer;
                addresses.insert(address);
            }
        }
    }
    if missing.iter().any(|&copies| copies > 0) {
        return Err(Error::invalid("a row that is to go is not in the table"));
    }
    transaction.remove_set("", table, &table.rows_at(&addresses)?).map(|()| addresses.len())
}

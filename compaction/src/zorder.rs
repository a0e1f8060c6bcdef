//! Orders rows along a curve that keeps them near each other in several columns at once.
//!
//! Each value is replaced by its rank in a sample, so that text and skewed numbers use all their bits,
//! and the bits of the ranks are interleaved.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use lakebed_format::sort::SortKey;
use lakebed_format::{Datum, Error, Field, Result};
use lakebed_query::{Context, Expr, ScalarFunction};
use lakebed_table::engine::{EngineFiles, EngineLake, EngineTable, Rewriter};
use lakebed_table::{Table, WrittenFiles};

use crate::select::Group;

const MAX_COLUMNS: usize = 8;
const SAMPLED_ROWS: u64 = 1 << 14;
const RANK_BITS: usize = 14;

pub(crate) fn columns(table: &Table, names: &[String]) -> Result<Vec<Field>> {
    let mut fields: Vec<Field> = Vec::new();
    for name in names {
        match table.schema().field(name)? {
            field if field.data_type.is_nested() => {
                return Err(Error::invalid(format!("column {name}: {} has no order", field.data_type)));
            }
            field if fields.contains(field) || fields.len() == MAX_COLUMNS => {
                return Err(Error::invalid(format!("ZORDER BY takes up to {MAX_COLUMNS} different columns")));
            }
            field => fields.push(field.clone()),
        }
    }
    Ok(fields)
}

/// The start of the name of every clustering by `columns`.
pub(crate) fn name(columns: &[Field]) -> String {
    format!("zorder({})", columns.iter().map(|field| field.id.0.to_string()).collect::<Vec<_>>().join(","))
}

/// The sorted sample of each column. NULL is the least.
#[derive(Debug)]
struct Curve(Vec<Vec<Option<Datum>>>);

/// The start of a long value is enough to rank others by.
fn shortened(value: Datum) -> Datum {
    const MAX_BYTES: usize = 256;
    value.as_bytes().and_then(|bytes| bytes.get(..MAX_BYTES)).map(Datum::bytes).unwrap_or(value)
}

impl Curve {
    fn sample(rewriter: &Rewriter<'_>, columns: &[Field], rows: u64, context: &Context) -> Result<Self> {
        let (mut samples, mut seen) = (vec![Vec::new(); columns.len()], 0u64);
        for batch in rewriter.scan(columns)?.execute(context)? {
            let batch = batch?;
            // Rows are picked by a hash of their number, as a stride could match a period of the data.
            let is_picked = |row: &usize| {
                (seen + *row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
                    <= u64::MAX / rows.div_ceil(SAMPLED_ROWS).max(1)
            };
            for row in (0..batch.num_rows()).filter(is_picked) {
                samples
                    .iter_mut()
                    .zip(batch.columns())
                    .for_each(|(sample, column)| sample.push(Datum::from_array(column, row).map(shortened)));
            }
            seen += batch.num_rows() as u64;
        }
        samples.iter_mut().for_each(|sample| sample.sort_unstable());
        Ok(Self(samples))
    }
}

impl ScalarFunction for Curve {
    fn call(&self, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let (bits, mut places) = (RANK_BITS.min(63 / columns.len()), vec![0i64; rows]);
        for (position, (sample, column)) in self.0.iter().zip(columns).enumerate() {
            for (row, place) in places.iter_mut().enumerate() {
                let value = Datum::from_array(column, row);
                let rank = (sample.partition_point(|other| *other < value) << bits) / (sample.len() + 1);
                *place |= (0..bits)
                    .map(|bit| {
                        ((rank >> bit & 1) as i64) << (bit * columns.len() + columns.len() - 1 - position)
                    })
                    .sum::<i64>();
            }
        }
        Ok(Arc::new(Int64Array::from(places)))
    }

    fn data_type(&self) -> DataType {
        DataType::Int64
    }

    fn is_volatile(&self) -> bool {
        false
    }
}

/// Writes the rows of one partition along the curve. A sorted table's files each get a stretch of
/// the curve, and keep their own order within it.
pub(crate) fn write(
    table: &Table,
    rewriter: &Rewriter<'_>,
    group: &Group,
    columns: &[Field],
    context: &Context,
) -> Result<Vec<WrittenFiles>> {
    let (rows, bytes) = group
        .iter()
        .fold((0, 0), |(rows, bytes), entry| (rows + entry.file.rows, bytes + entry.file.size_bytes));
    let curve = Arc::new(Curve::sample(rewriter, columns, rows, context)?);
    let (width, place) = (rewriter.fields.len(), |column: &Field| {
        rewriter.fields.iter().position(|field| field.id == column.id)
    });
    let on_curve = Expr::Call(curve, columns.iter().filter_map(place).map(Expr::Column).collect());
    let plan =
        rewriter.scan(&rewriter.fields)?.project((0..width).map(Expr::Column).chain([on_curve]).collect());
    let mut batches = plan
        .sort(vec![SortKey { column: width, options: Default::default() }], None)
        .execute(context)?
        .peekable();
    let stretches = if table.definition().sort.is_empty() {
        1
    } else {
        bytes.div_ceil(table.settings().target_file_bytes).max(1)
    };
    let (clustering, mut written) =
        (format!("{} {}", name(columns), table.lake().store().environment().new_id()), Vec::new());
    let mut rest: Option<RecordBatch> = None;
    while rest.is_some() || batches.peek().is_some() {
        let mut room = rows.div_ceil(stretches) as usize;
        let stretch = std::iter::from_fn(|| {
            let batch = (room > 0).then(|| rest.take().map(Ok).or_else(|| batches.next()))??;
            Some(batch.map(|batch| {
                let taken = room.min(batch.num_rows());
                (room, rest) = (
                    room - taken,
                    (taken < batch.num_rows()).then(|| batch.slice(taken, batch.num_rows() - taken)),
                );
                batch.slice(0, taken)
            }))
        });
        let mut files = rewriter.write(stretch)?;
        files.set_clustering(&clustering);
        written.push(files);
    }
    Ok(written)
}

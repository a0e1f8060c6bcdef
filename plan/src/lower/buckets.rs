//! Finds the joins and groupings that can run bucket by bucket, because their tables are bucketed alike on their keys.

use lakebed_query::Plan as Physical;
use lakebed_table::engine::EngineTable;

use super::Lowering;
use super::join::equal_columns;
use crate::logical::{Column, JoinKind, Operator, Plan, Scan};

/// How the rows of a plan are divided into buckets.
struct Bucketing {
    count: u32,
    /// The columns whose hash picks a row's bucket. They need not be among the plan's any more.
    columns: Vec<Column>,
}

fn of_scan(scan: &Scan) -> Option<Bucketing> {
    let table = scan.source.table()?;
    let [spec] = &table.definition().specs[..] else { return None };
    let (field, count) = spec.bucket_field()?;
    let column = |&id| {
        let position = table.schema().position_of(id).ok()?;
        scan.columns.iter().find(|(_, read)| *read == position).map(|(column, _)| column.clone())
    };
    Some(Bucketing {
        count,
        columns: spec.all_fields().nth(field)?.sources.iter().map(column).collect::<Option<_>>()?,
    })
}

impl Lowering<'_> {
    /// `rows`, which are those of `plan`, bucket by bucket if that is right and pays.
    pub(super) fn by_bucket(&self, plan: &Plan, rows: Physical) -> Physical {
        if matches!(plan.operator(), Operator::Join(_) | Operator::Aggregate(_))
            && !self.holds_rows.get()
            && let Some(Bucketing { count, .. }) = self.bucketing(plan)
            // With fewer buckets than workers, some workers would be idle.
            && count as usize >= 2 * self.context.threads()
        {
            return rows.by_bucket(count).described(format!("{count} buckets"));
        }
        rows
    }

    /// Some if running `plan` once for each bucket of its tables gives its rows.
    fn bucketing(&self, plan: &Plan) -> Option<Bucketing> {
        // A node that is shared is computed whole.
        let of =
            |input: &Plan| (!self.repeated.contains_key(&input.address())).then(|| self.bucketing(input))?;
        match plan.operator() {
            Operator::Scan(scan) => of_scan(scan),
            Operator::Filter(_) | Operator::Compute(_) | Operator::Keep(_) => of(plan.input()),
            Operator::Aggregate(aggregate) => {
                let Bucketing { count, columns } = of(plan.input())?;
                let key = |column: &Column| {
                    aggregate
                        .keys
                        .iter()
                        .find(|(_, key)| key.as_column() == Some(column))
                        .map(|(key, _)| key.clone())
                };
                Some(Bucketing { count, columns: columns.iter().map(key).collect::<Option<_>>()? })
            }
            // The rows that a full join pads with NULL come from every bucket.
            Operator::Join(join) if join.kind != JoinKind::Full && join.test.is_none() => {
                let right = of(&plan.inputs()[1])?;
                let left = of(plan.input())?;
                let keys = equal_columns(plan, join);
                let is_key = |(a, b): (&Column, &Column)| keys.contains(&[a.clone(), b.clone()]);
                let is_alike = left.count == right.count && left.columns.len() == right.columns.len();
                (is_alike && left.columns.iter().zip(&right.columns).all(is_key)).then_some(left)
            }
            _ => None,
        }
    }
}

//! Finds the joins and groupings whose rows meet only within one bucket of their tables.

use datafusion_common::{DFSchema, JoinType};
use datafusion_expr::{Expr, LogicalPlan};

use crate::sources::{Relation, Source};

/// How a plan's rows are bucketed.
pub(super) struct Bucketing {
    pub count: u32,
    /// The columns of its result that the bucket follows from.
    columns: Vec<usize>,
}

fn column_of(expression: &Expr, schema: &DFSchema) -> Option<usize> {
    match expression {
        Expr::Alias(alias) => column_of(&alias.expr, schema),
        _ => schema.maybe_index_of_column(expression.try_as_col()?),
    }
}

impl Bucketing {
    /// Where the columns are among `expressions`, if all are.
    fn through(self, expressions: &[Expr], schema: &DFSchema) -> Option<Self> {
        let place = |column: &usize| {
            expressions.iter().position(|expression| column_of(expression, schema) == Some(*column))
        };
        Some(Self { columns: self.columns.iter().map(place).collect::<Option<_>>()?, ..self })
    }

    /// Some if running `plan` once for each bucket of its tables gives its rows. No part of it may
    /// be one that `is_shared`, as those are computed whole.
    pub fn of(plan: &LogicalPlan, is_shared: &dyn Fn(&LogicalPlan) -> bool) -> Option<Self> {
        let of = |input: &LogicalPlan| (!is_shared(input)).then(|| Self::of(input, is_shared)).flatten();
        match plan {
            LogicalPlan::TableScan(scan) => {
                let Relation::Table { table, .. } = &scan.source.downcast_ref::<Source>()?.relation else {
                    return None;
                };
                let [spec] = &table.definition().specs[..] else { return None };
                let (field, count) = spec.bucket_field()?;
                let place = |&id| {
                    table.schema().position_of(id).ok().and_then(|column| {
                        scan.projection
                            .as_ref()
                            .map_or(Some(column), |kept| kept.iter().position(|&kept| kept == column))
                    })
                };
                Some(Self {
                    count,
                    columns: spec
                        .all_fields()
                        .nth(field)?
                        .sources
                        .iter()
                        .map(place)
                        .collect::<Option<_>>()?,
                })
            }
            LogicalPlan::SubqueryAlias(node) => of(&node.input),
            LogicalPlan::Filter(node) => of(&node.input),
            LogicalPlan::Projection(node) => of(&node.input)?.through(&node.expr, node.input.schema()),
            LogicalPlan::Aggregate(node) => of(&node.input)?.through(&node.group_expr, node.input.schema()),
            LogicalPlan::Join(node) if !node.null_aware => {
                let (left, right) = (of(&node.left)?, of(&node.right)?);
                let is_key = |(&a, &b): (&usize, &usize)| {
                    let is_same_type =
                        node.left.schema().field(a).data_type() == node.right.schema().field(b).data_type();
                    is_same_type
                        && node.on.iter().any(|(x, y)| {
                            (column_of(x, node.left.schema()), column_of(y, node.right.schema()))
                                == (Some(a), Some(b))
                        })
                };
                (left.count == right.count
                    && left.columns.len() == right.columns.len()
                    && left.columns.iter().zip(&right.columns).all(is_key))
                .then_some(())?;
                match node.join_type {
                    JoinType::Inner
                    | JoinType::Left
                    | JoinType::LeftSemi
                    | JoinType::LeftAnti
                    | JoinType::LeftMark => Some(left),
                    JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => Some(right),
                    JoinType::Right => Some(Self {
                        columns: right
                            .columns
                            .iter()
                            .map(|column| column + node.left.schema().fields().len())
                            .collect(),
                        ..right
                    }),
                    // Rows that are padded with NULL come from every bucket.
                    JoinType::Full => None,
                }
            }
            _ => None,
        }
    }
}

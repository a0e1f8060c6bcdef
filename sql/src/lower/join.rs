//! Lowers joins. The side with fewer estimated rows is built into the table.

use arrow::array::BooleanArray;
use datafusion_common::{DFSchema, JoinType, NullEquality};
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan};
use lakebed_format::Result;
use lakebed_query::{self as query, Join, Keep, Plan};

use super::{Lowering, listed};
use crate::cost::Estimate;
use crate::error::IntoOurs;

/// Whether a join gives pairs, and what else it gives of each side.
pub(crate) fn shape_of(join_type: JoinType) -> (bool, [Keep; 2]) {
    use Keep::*;
    match join_type {
        JoinType::Inner => (true, [Nothing, Nothing]),
        JoinType::Left => (true, [Unmatched, Nothing]),
        JoinType::Right => (true, [Nothing, Unmatched]),
        JoinType::Full => (true, [Unmatched, Unmatched]),
        JoinType::LeftSemi => (false, [Matched, Nothing]),
        JoinType::RightSemi => (false, [Nothing, Matched]),
        JoinType::LeftAnti => (false, [Unmatched, Nothing]),
        JoinType::RightAnti => (false, [Nothing, Unmatched]),
        JoinType::LeftMark => (false, [Marked, Nothing]),
        JoinType::RightMark => (false, [Nothing, Marked]),
    }
}

impl Lowering<'_> {
    /// `reader` is the projection that takes the join's rows, if one does.
    pub(super) fn join(&self, node: &datafusion_expr::Join, reader: Option<&[Expr]>) -> Result<Plan> {
        let rows = |side: &LogicalPlan| Estimate::of(side).rows;
        let build_side = usize::from(rows(&node.left) >= rows(&node.right));
        let mut sides = [self.plan(&node.left)?, self.plan(&node.right)?];
        if !self.prepare_to_repeat(node, &mut sides) {
            return self.join_of(node, sides, build_side, reader);
        }
        if !node.null_aware {
            self.note_matches(&sides, &self.description(node, build_side, reader)?);
        }
        let plan = self.join_of(node, sides, build_side, reader)?;
        self.scope.catalog.snapshot.note_join(plan.clone());
        Ok(plan)
    }

    fn description(
        &self,
        node: &datafusion_expr::Join,
        build_side: usize,
        reader: Option<&[Expr]>,
    ) -> Result<Join> {
        let (emits_pairs, keep) = shape_of(node.join_type);
        let pair_schema = || node.left.schema().join(node.right.schema()).ours();
        let is_read = |column| {
            reader.is_none_or(|reader| {
                reader.iter().any(|expression| expression.column_refs().contains(&column))
            })
        };
        Ok(Join {
            emits_pairs,
            keep,
            keys: self.keys(node, &node.on)?,
            condition: node
                .filter
                .as_ref()
                .map(|filter| self.expression(filter, &pair_schema()?))
                .transpose()?,
            nulls_match: node.null_equality == NullEquality::NullEqualsNull,
            is_null_aware: false,
            build_side,
            is_read: node.schema.columns().into_iter().map(is_read).collect(),
        })
    }

    pub fn join_of(
        &self,
        node: &datafusion_expr::Join,
        [left, right]: [Plan; 2],
        build_side: usize,
        reader: Option<&[Expr]>,
    ) -> Result<Plan> {
        let join = self.description(node, build_side, reader)?;
        let keys = node.on.iter().map(|(a, b)| a.clone().eq(b.clone())).collect::<Vec<_>>();
        let (on, side) = (
            listed(keys.iter().chain(&node.filter)),
            ["left", "right"][if node.null_aware { 1 } else { join.build_side }],
        );
        let detail = format!(
            "{}{}{on}; builds the {side} side",
            node.join_type,
            if on.is_empty() { "" } else { " on " }
        );
        if node.null_aware {
            let pair_schema = node.left.schema().join(node.right.schema()).ours()?;
            return Ok(self
                .not_in(node, [left, right], Join { build_side: 1, ..join }, &pair_schema)?
                .described(detail));
        }
        Ok(left.join(right, join).described(detail))
    }

    pub fn keys(&self, node: &datafusion_expr::Join, on: &[(Expr, Expr)]) -> Result<[Vec<query::Expr>; 2]> {
        let key = |(a, b): &(Expr, Expr)| {
            let common = super::expression::common_type(
                &a.get_type(node.left.schema()).ours()?,
                &b.get_type(node.right.schema()).ours()?,
            );
            Ok((self.typed(a, &common, node.left.schema())?, self.typed(b, &common, node.right.schema())?))
        };
        Ok(on.iter().map(key).collect::<Result<(Vec<_>, Vec<_>)>>()?.into())
    }

    /// NOT IN, or IN as a value. The executor knows the case of one key. In the others, a first
    /// join finds the rows that surely match. Two more find those that may, because of a NULL on
    /// the right or on the left, and look only at the rows that have one.
    fn not_in(
        &self,
        node: &datafusion_expr::Join,
        [left, right]: [Plan; 2],
        join: Join,
        pair_schema: &DFSchema,
    ) -> Result<Plan> {
        use query::Expr as Lowered;
        if node.on.len() == 1 && node.null_aware_value_keys <= 1 && node.filter.is_none() {
            return Ok(left.join(right, Join { is_null_aware: true, ..join }));
        }
        let conditions = node.filter.iter().flat_map(datafusion_expr::utils::split_conjunction).cloned();
        let mut conditions: Vec<Expr> =
            node.on.iter().map(|(a, b)| a.clone().eq(b.clone())).chain(conditions).collect();
        let values = node.null_aware_value_keys.max(1).min(conditions.len());
        conditions[..values]
            .iter_mut()
            .for_each(|equality| *equality = std::mem::take(equality).is_not_false());
        conditions.drain(values..node.on.len().max(values));
        let condition = Lowered::and(self.expressions(&conditions, pair_schema)?);
        let truth =
            |value: Option<bool>| Lowered::Literal(std::sync::Arc::new(BooleanArray::from(vec![value])));
        let [left_has_null, right_has_null] = join.keys.each_ref().map(|keys| match keys.get(..values) {
            Some(keys) => {
                Lowered::Or(keys.iter().map(|key| Lowered::IsNull(Box::new(key.clone()))).collect())
            }
            None => truth(Some(true)),
        });
        let scope = self.keys(node, node.on.get(values..).unwrap_or_default())?;
        let [mut null_left, mut any_right] = scope.clone();
        null_left.push(left_has_null);
        any_right.push(truth(Some(true)));
        let (width, right, is_mark) = (left.types().len(), right.shared(), join.keep[0] == Keep::Marked);
        let mut rows = left.join(right.clone(), Join { is_read: vec![true; width + 1], ..join.clone() });
        for (candidates, keys) in
            [(right.clone().filter(right_has_null), scope), (right, [null_left, any_right])]
        {
            // The marks so far stand between the two sides' columns.
            let marks = rows.types().len() - width;
            let condition = Some(
                condition
                    .clone()
                    .with_columns(&|column| if column < width { column } else { column + marks }),
            );
            rows = rows
                .join(candidates, Join { keys, condition, is_read: vec![true; width + 3], ..join.clone() });
        }
        let branches = [Some(true), None, None]
            .into_iter()
            .enumerate()
            .map(|(mark, value)| [Lowered::Column(width + mark), truth(value)]);
        let mark = is_mark.then(|| Lowered::Case(branches.collect(), Box::new(truth(Some(false)))));
        Ok(super::project(rows, (0..width).map(Lowered::Column).chain(mark).collect(), String::new))
    }
}

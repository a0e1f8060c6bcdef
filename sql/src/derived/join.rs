//! What changes of its sides do to a join.
//!
//! The pairs change by ΔL ⋈ new R and old L ⋈ ΔR. The rows that a join keeps of a side S change by those of
//! ΔS against the new other side, and by those of the old S whose matches have changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion_common::{JoinType, NullEquality};
use datafusion_expr::{Join, build_join_schema};
use lakebed_format::Result;
use lakebed_query::{Keep, Plan};

use super::bags::{Delta, among, columns, null};
use super::delta::{Era, Follower};
use crate::error::IntoOurs;
use crate::lower::{Lowering, shape_of, types_of, with_types};

struct Sides<'a> {
    follower: &'a Follower<'a>,
    node: &'a Join,
    deltas: [Delta; 2],
    near: BTreeMap<(usize, Era), Plan>,
}

impl Sides<'_> {
    fn rows(&self, side: usize, era: Era) -> Result<Plan> {
        self.follower.rows([&self.node.left, &self.node.right][side], era)
    }

    /// The rows of a side that may match a changed row of the other.
    fn near(&mut self, side: usize, era: Era) -> Result<Plan> {
        let era = if self.deltas[side].is_empty() { Era::New } else { era };
        if let Some(rows) = self.near.get(&(side, era)) {
            return Ok(rows.clone());
        }
        let (node, mut rows) = (self.node, self.rows(side, era)?);
        // Under NOT IN, a NULL may match anything.
        if let Some(touched) =
            self.deltas[1 - side].touched().filter(|_| !node.null_aware && !node.on.is_empty())
        {
            let keys = Lowering::new(self.follower.scope).keys(node, &node.on)?;
            rows = among(
                rows,
                &keys[side],
                touched,
                &keys[1 - side],
                node.null_equality == NullEquality::NullEqualsNull,
            )
            .shared();
        }
        Ok(self.near.entry((side, era)).or_insert(rows).clone())
    }

    /// Joins `few` rows, which stand on `side`, with `others`.
    fn join(&self, join_type: JoinType, side: usize, few: Plan, others: Plan) -> Result<Plan> {
        let schema = Arc::new(
            build_join_schema(self.node.left.schema(), self.node.right.schema(), &join_type).ours()?,
        );
        let (node, inputs) = (
            Join { join_type, schema, ..self.node.clone() },
            if side == 0 { [few, others] } else { [others, few] },
        );
        let rows = Lowering::new(self.follower.scope).join_of(&node, inputs, side, None)?;
        let types = types_of(&self.node.schema);
        let (width, missing) = (rows.types().len(), types.len() - rows.types().len());
        // The unmatched rows of an outer join are padded.
        let values = match side {
            0 => [columns(0..width), types[width..].iter().map(null).collect()],
            _ => [types[..missing].iter().map(null).collect(), columns(0..width)],
        };
        Ok(with_types(rows.project(values.concat()), &types))
    }

    /// The changed rows of a side against the other side of an era.
    fn changed(&mut self, join_type: JoinType, side: usize, era: Era) -> Result<Delta> {
        if self.deltas[side].is_empty() {
            return Ok(Delta::default());
        }
        let others = self.near(1 - side, era)?;
        self.deltas[side].clone().map(|rows| self.join(join_type, side, rows, others.clone()))
    }

    /// What the other side's changes do to the old rows of a side.
    fn rematched(&mut self, join_type: JoinType, side: usize) -> Result<Delta> {
        if self.deltas[1 - side].is_empty() {
            return Ok(Delta::default());
        }
        let rows = self.near(side, Era::Old)?;
        let against = |era| self.join(join_type, side, rows.clone(), self.rows(1 - side, era)?).map(Some);
        Delta { went: against(Era::Old)?, came: against(Era::New)? }.netted(&self.follower.scope.context)
    }
}

impl Follower<'_> {
    pub fn join(&self, node: &Join, [left, right]: [Delta; 2]) -> Result<Delta> {
        let context = &self.scope.context;
        let mut sides = Sides {
            follower: self,
            node,
            deltas: [left.settled(context)?, right.settled(context)?],
            near: BTreeMap::new(),
        };
        let ((has_pairs, keep), mut terms) = (shape_of(node.join_type), Vec::new());
        if has_pairs {
            terms.extend([
                sides.changed(JoinType::Inner, 0, Era::New)?,
                sides.changed(JoinType::Inner, 1, Era::Old)?,
            ]);
        }
        for side in (0..2).filter(|&side| keep[side] != Keep::Nothing) {
            let join_type =
                if has_pairs { [JoinType::LeftAnti, JoinType::RightAnti][side] } else { node.join_type };
            terms.extend([sides.changed(join_type, side, Era::New)?, sides.rematched(join_type, side)?]);
        }
        // A row that went and one that came make a pair that no version had, on which nothing above may fail.
        let delta = Delta::sum(terms);
        if sides.deltas.iter().any(Delta::is_empty) { Ok(delta) } else { delta.netted(context) }
    }
}

//! What changes of its sides do to a join.
//!
//! The pairs change by ΔL ⋈ new R and old L ⋈ ΔR. The rows that a join keeps of a side S change by those of
//! ΔS against the new other side, and by those of the old S whose matches have changed.

use std::collections::BTreeMap;

use lakebed_format::Result;
use lakebed_plan::logical::{self, Join, JoinKind};
use lakebed_plan::lower::{JoinShape, types_of, with_types};
use lakebed_query::{Keep, Plan};

use super::bags::{Delta, among, columns, null};
use super::delta::{Era, Follower};

struct Sides<'a> {
    follower: &'a Follower<'a>,
    node: &'a logical::Plan,
    deltas: [Delta; 2],
    near: BTreeMap<(usize, Era), Plan>,
}

impl Sides<'_> {
    fn rows(&self, side: usize, era: Era) -> Result<Plan> {
        self.follower.rows(&self.node.inputs()[side], era)
    }

    /// The rows of a side that may match a changed row of the other.
    fn near(&mut self, side: usize, era: Era) -> Result<Plan> {
        let era = if self.deltas[side].is_empty() { Era::New } else { era };
        if let Some(rows) = self.near.get(&(side, era)) {
            return Ok(rows.clone());
        }
        let mut rows = self.rows(side, era)?;
        let (keys, nulls_match) = self.follower.planner.lowering().keys_of(self.node)?;
        if let Some(touched) = self.deltas[1 - side].touched().filter(|_| !keys[side].is_empty()) {
            rows = among(rows, &keys[side], touched, &keys[1 - side], nulls_match).shared();
        }
        Ok(self.near.entry((side, era)).or_insert(rows).clone())
    }

    /// Joins `few` rows, which stand on `side`, with `others`.
    fn join(&self, shape: JoinShape, side: usize, few: Plan, others: Plan) -> Result<Plan> {
        let inputs = if side == 0 { [few, others] } else { [others, few] };
        let rows = self.follower.planner.lowering().join_of(self.node, shape, inputs, side, None)?;
        let types = types_of(self.node.columns());
        let (width, missing) = (rows.types().len(), types.len() - rows.types().len());
        // The unmatched rows of an outer join are padded.
        let values = match side {
            0 => [columns(0..width), types[width..].iter().map(null).collect()],
            _ => [types[..missing].iter().map(null).collect(), columns(0..width)],
        };
        Ok(with_types(rows.project(values.concat()), &types))
    }

    /// The changed rows of a side against the other side of an era.
    fn changed(&mut self, shape: JoinShape, side: usize, era: Era) -> Result<Delta> {
        if self.deltas[side].is_empty() {
            return Ok(Delta::default());
        }
        let others = self.near(1 - side, era)?;
        self.deltas[side].clone().map(|rows| self.join(shape, side, rows, others.clone()))
    }

    /// What the other side's changes do to the old rows of a side.
    fn rematched(&mut self, shape: JoinShape, side: usize) -> Result<Delta> {
        if self.deltas[1 - side].is_empty() {
            return Ok(Delta::default());
        }
        let rows = self.near(side, Era::Old)?;
        let against = |era| self.join(shape, side, rows.clone(), self.rows(1 - side, era)?).map(Some);
        Delta { went: against(Era::Old)?, came: against(Era::New)? }.netted(&self.follower.planner.context)
    }
}

impl Follower<'_> {
    pub fn join(&self, node: &logical::Plan, join: &Join, [left, right]: [Delta; 2]) -> Result<Delta> {
        let context = &self.planner.context;
        let mut sides = Sides {
            follower: self,
            node,
            deltas: [left.settled(context)?, right.settled(context)?],
            near: BTreeMap::new(),
        };
        let JoinShape { emits_pairs, keep } = JoinShape::of(&join.kind);
        let mut terms = Vec::new();
        if emits_pairs {
            let pairs = JoinShape::of(&JoinKind::Inner);
            terms.extend([sides.changed(pairs, 0, Era::New)?, sides.changed(pairs, 1, Era::Old)?]);
        }
        for side in (0..2).filter(|&side| keep[side] != Keep::Nothing) {
            let shape = JoinShape::of_side(side, keep[side]);
            terms.extend([sides.changed(shape, side, Era::New)?, sides.rematched(shape, side)?]);
        }
        // A row that went and one that came make a pair that no version had, on which nothing above may fail.
        let delta = Delta::sum(terms);
        if sides.deltas.iter().any(Delta::is_empty) { Ok(delta) } else { delta.netted(context) }
    }
}

//! What changes do to GROUP BY and DISTINCT.
//!
//! Its state has a row for each group: the keys, and the parts from which the results follow. Counts and
//! exact sums add and subtract, and with DISTINCT do so over a second state of the distinct values. A group
//! is computed again if it loses its minimum or maximum, or a term of a sum of floats, or if it has any
//! other aggregate.

use arrow::datatypes::DataType;
use lakebed_format::{Comparison, Result};
use lakebed_plan::lower::{Layout, types_of};
use lakebed_plan::{Planner, logical};
use lakebed_query::{Aggregate, Expr, Function, Plan};

use super::bags::{
    Delta, among, columns, count_all, is_positive, negated, null, number, union, unless_empty,
};
use super::delta::{Era, Follower};
use super::stored;

pub(super) struct Grouping {
    pub name: String,
    /// Those of its state.
    pub types: Vec<DataType>,
    keys: Vec<Expr>,
    /// The rows that count, if not all.
    filter: Option<Expr>,
    parts: Vec<Aggregate>,
    /// The part that counts rows, and for each sum the part that counts its terms.
    rows: usize,
    terms: Vec<Option<usize>>,
    results: Vec<Expr>,
    /// The sets of distinct values, and the parts that are over each.
    sets: Vec<(Self, Vec<usize>)>,
}

/// Which rows a partial result is of.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Old,
    Went,
    Came,
}

/// A column in which partial results are merged: of a part, and of some roles.
type Slot = (usize, &'static [Role]);

fn is_additive(part: &Aggregate) -> bool {
    matches!(part.function, Function::Count | Function::Sum) && !part.data_type.is_floating()
}

fn is_over_set(part: &Aggregate) -> bool {
    part.is_distinct && matches!(part.function, Function::Count | Function::Sum)
}

/// The place of `part` among `parts`, to which it is added if it is new.
fn place(parts: &mut Vec<Aggregate>, part: Aggregate) -> usize {
    let text = format!("{part:?}");
    parts.iter().position(|other| format!("{other:?}") == text).unwrap_or_else(|| {
        parts.push(part);
        parts.len() - 1
    })
}

impl Grouping {
    pub fn new(
        planner: &Planner,
        node: &logical::Aggregate,
        input: &logical::Plan,
        name: impl Fn(&[DataType]) -> String,
    ) -> Result<Self> {
        let lowering = planner.lowering();
        let layout = Layout::of(input.columns());
        let input = types_of(input.columns());
        let keys = lowering.expressions(node.keys.iter().map(|(_, key)| key), &layout)?;
        let (parts, results) = lowering.aggregate_parts(node, &layout)?;
        let mut grouping = Self { results, ..Self::of(keys, None, parts, &input) };
        grouping.name = name(&grouping.types);
        for (position, part) in grouping
            .parts
            .iter()
            .enumerate()
            .filter(|(_, part)| is_over_set(part) && !grouping.is_opaque())
            .collect::<Vec<_>>()
        {
            let set = Self::of(
                [&grouping.keys[..], &part.arguments].concat(),
                part.filter.clone(),
                Vec::new(),
                &input,
            );
            let text = |set: &Self| format!("{:?} {:?}", set.keys, set.filter);
            match grouping.sets.iter_mut().find(|(other, _)| text(other) == text(&set)) {
                Some((_, parts)) => parts.push(position),
                None => grouping
                    .sets
                    .push((Self { name: format!("{}-{position}", grouping.name), ..set }, vec![position])),
            }
        }
        Ok(grouping)
    }

    fn of(keys: Vec<Expr>, filter: Option<Expr>, mut parts: Vec<Aggregate>, input: &[DataType]) -> Self {
        let count_terms = |part: Aggregate| {
            let count = Aggregate { function: Function::Count, data_type: DataType::Int64, ..part.clone() };
            matches!(part.function, Function::Sum).then_some(count)
        };
        let counts: Vec<_> = parts.iter().cloned().map(count_terms).collect();
        let terms = counts.into_iter().map(|count| count.map(|count| place(&mut parts, count))).collect();
        let rows = place(&mut parts, count_all());
        let types = keys
            .iter()
            .map(|key| key.data_type(input))
            .chain(parts.iter().map(|part| part.data_type.clone()))
            .collect();
        Self {
            name: String::new(),
            types,
            keys,
            filter,
            parts,
            rows,
            terms,
            results: Vec::new(),
            sets: Vec::new(),
        }
    }

    /// Whether it has an aggregate whose result says nothing of the next.
    fn is_opaque(&self) -> bool {
        self.parts.iter().any(|part| matches!(part.function, Function::Other(_)))
    }

    /// Itself and its sets.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.sets.iter().map(|(set, _)| set))
    }

    fn filtered(&self, input: Plan) -> Plan {
        self.filter.iter().cloned().fold(input, Plan::filter)
    }

    /// The state for all rows of `input`.
    pub fn whole(&self, input: Plan) -> Plan {
        self.filtered(input).aggregate(self.keys.clone(), self.parts.clone())
    }

    /// The keys and the results, from rows of the state.
    pub fn finish(&self, state: Plan) -> Plan {
        state.project([columns(0..self.keys.len()), self.results.clone()].concat())
    }

    /// Brings the state up to date with a change of `input`, and returns the change of the state.
    pub fn update(
        &self,
        follower: &mut Follower<'_>,
        input: &logical::Plan,
        mut delta: Delta,
    ) -> Result<Delta> {
        let (planner, keys) = (follower.planner, columns(0..self.keys.len()));
        let context = &planner.context;
        // What stays must not seem to go.
        if !self.parts.iter().all(is_additive) {
            delta = delta.netted(context)?;
        }
        if !self.sets.is_empty() {
            delta = delta.settled(context)?;
        }
        let partials = match self.is_opaque() {
            true => delta.touched().map(|rows| rows.aggregate(self.keys.clone(), Vec::new())),
            false => self.partials(follower, input, delta)?,
        };
        let Some(partials) = partials.map(Plan::shared) else { return Ok(Delta::default()) };
        let state = follower.state(&self.name, Era::Old)?;
        let old =
            among(stored::read(planner, &state, &self.types)?, &keys, partials.clone(), &keys, true).shared();
        let (kept, lost) =
            if self.is_opaque() { (None, Some(partials)) } else { self.merge(old.clone(), partials) };
        let lost = lost.map_or(Ok(None), |lost| unless_empty(lost, context))?;
        let recomputed = lost.map(|lost| {
            follower.rows(input, Era::New).map(|rows| self.whole(among(rows, &self.keys, lost, &keys, true)))
        });
        match union(kept.into_iter().chain(recomputed.transpose()?)) {
            Some(new) => follower.replace(&state, old, new.shared()),
            None => Ok(Delta::default()),
        }
    }

    fn slots(&self) -> Vec<Slot> {
        let values = self.parts.iter().enumerate().map(|(position, part)| -> Slot {
            (
                position,
                if is_additive(part) {
                    &[Role::Old, Role::Went, Role::Came]
                } else {
                    &[Role::Old, Role::Came]
                },
            )
        });
        let others = (0..self.parts.len()).filter(|&part| !is_additive(&self.parts[part]));
        values
            .chain(others.flat_map(|part| -> [Slot; 2] { [(part, &[Role::Went]), (part, &[Role::Came])] }))
            .collect()
    }

    /// Puts `rows`, which have the keys and then `parts`, into the slots.
    fn slotted(&self, rows: Plan, parts: &[usize], role: Role) -> Plan {
        let value = |(part, roles): Slot| {
            let column = parts.iter().position(|other| *other == part).filter(|_| roles.contains(&role));
            let part = &self.parts[part];
            match column.map(|column| Expr::Column(self.keys.len() + column)) {
                Some(value) if role == Role::Went && is_additive(part) => negated(value, &part.data_type),
                Some(value) => value,
                None if matches!(part.function, Function::Count) => number(0),
                None => null(&part.data_type),
            }
        };
        rows.project(
            columns(0..self.keys.len()).into_iter().chain(self.slots().into_iter().map(value)).collect(),
        )
    }

    /// The partial results of the rows that went and came, in the slots. It brings the sets up to date.
    fn partials(
        &self,
        follower: &mut Follower<'_>,
        input: &logical::Plan,
        delta: Delta,
    ) -> Result<Option<Plan>> {
        let mut partials = Vec::new();
        let mut add = |delta: Delta, keys: Vec<Expr>, parts: &[usize], made: Vec<Aggregate>| {
            for (rows, role) in [(delta.went, Role::Went), (delta.came, Role::Came)] {
                partials.extend(
                    rows.map(|rows| self.slotted(rows.aggregate(keys.clone(), made.clone()), parts, role)),
                );
            }
        };
        for (set, parts) in &self.sets {
            let values = set.update(follower, input, delta.clone())?.map(|rows| Ok(set.finish(rows)))?;
            let arguments = columns(self.keys.len()..set.keys.len());
            let plain = |&part: &usize| {
                Aggregate::new(
                    self.parts[part].function.clone(),
                    arguments.clone(),
                    self.parts[part].data_type.clone(),
                )
            };
            add(
                values.netted(&follower.planner.context)?,
                columns(0..self.keys.len()),
                parts,
                parts.iter().map(plain).collect(),
            );
        }
        let parts: Vec<usize> =
            (0..self.parts.len()).filter(|&part| !is_over_set(&self.parts[part])).collect();
        add(
            delta.map(|rows| Ok(self.filtered(rows)))?,
            self.keys.clone(),
            &parts,
            parts.iter().map(|&part| self.parts[part].clone()).collect(),
        );
        Ok(union(partials))
    }

    /// The new state of the groups for which it follows from `old` and `partials`, and the other groups.
    fn merge(&self, old: Plan, partials: Plan) -> (Option<Plan>, Option<Plan>) {
        let (slots, width, all) = (self.slots(), self.keys.len(), Vec::from_iter(0..self.parts.len()));
        let slot = |position: usize| Expr::Column(width + position);
        let merging = slots.iter().enumerate().map(|(position, (part, _))| {
            let Aggregate { function, data_type, .. } = &self.parts[*part];
            let function = if matches!(function, Function::Count) { Function::Sum } else { function.clone() };
            Aggregate::new(function, vec![slot(position)], data_type.clone())
        });
        let mut merged = self
            .slotted(old, &all, Role::Old)
            .union(vec![partials])
            .aggregate(columns(0..width), merging.collect());
        if width > 0 {
            merged = merged.filter(is_positive(slot(self.rows)));
        }
        let flag = |branches: Vec<(Expr, i64)>| {
            Expr::Case(
                branches.into_iter().map(|(test, value)| [test, number(value)]).collect(),
                Box::new(number(0)),
            )
        };
        let mut losses = Vec::new();
        for went in (self.parts.len()..slots.len()).step_by(2) {
            let part = slots[went].0;
            let is_value = |position| Expr::compare(Comparison::Equal, slot(position), slot(part));
            losses.push(is_positive(match self.parts[part].function {
                Function::Sum => flag(vec![(Expr::Not(Box::new(Expr::IsNull(Box::new(slot(went))))), 1)]),
                _ => flag(vec![(is_value(went + 1), 0), (is_value(went), 1)]),
            }));
        }
        let value = |part: usize| match self.terms.get(part).copied().flatten() {
            Some(terms) => Expr::Case(
                vec![[is_positive(slot(terms)), slot(part)]],
                Box::new(null(&self.parts[part].data_type)),
            ),
            None => slot(part),
        };
        let state = columns(0..width).into_iter().chain(all.into_iter().map(value)).collect();
        if losses.is_empty() {
            return (Some(merged.project(state)), None);
        }
        let (merged, is_lost) = (merged.shared(), Expr::Or(losses));
        (
            Some(merged.clone().filter(Expr::Not(Box::new(is_lost.clone()))).project(state)),
            Some(merged.filter(is_lost)),
        )
    }
}

//! A whole query: its main plan, and the plans that are computed once for it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use lakebed_format::Result;

use super::{Column, Expr, Function, Operator, Plan, WindowCall};

/// What a [`Definition`] or a recursion is known by within its query.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DefinitionId(u32);

/// A plan that depends on nothing around it and is computed once: a CTE, a scalar subquery, or the outer
/// side of a dependent join.
#[derive(Clone)]
pub struct Definition {
    /// What references to it use.
    pub id: DefinitionId,
    /// What EXPLAIN calls it.
    pub label: String,
    /// Its rows.
    pub plan: Plan,
    /// The column of its one value, if it is a scalar subquery.
    pub scalar: Option<Column>,
    /// Whether its rows are to be held even where a copy of its plan would give the same.
    pub is_materialized: bool,
}

/// A query.
#[derive(Clone)]
pub struct Query {
    /// Each definition comes after those that it uses.
    pub definitions: Vec<Definition>,
    /// The plan of the result.
    pub root: Plan,
    /// The columns of the result, in order. One may come twice.
    pub outputs: Vec<Column>,
    /// The last id that was given out.
    pub last_id: DefinitionId,
}

impl DefinitionId {
    /// Moves on to the next id, and returns it.
    pub fn advance(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

impl Definition {
    /// A plan that reads `columns` of this definition, and its own column for each.
    pub fn reference(&self, columns: &[Column]) -> (Plan, Vec<Column>) {
        let distinct: BTreeSet<&Column> = columns.iter().collect();
        let twins: BTreeMap<&Column, Column> =
            distinct.into_iter().map(|column| (column, column.twin())).collect();
        let pairs = twins.iter().map(|(column, twin)| (twin.clone(), (*column).clone())).collect();
        (
            Plan::leaf(Operator::Reference(self.id, pairs)),
            columns.iter().map(|column| twins[column].clone()).collect(),
        )
    }
}

impl Query {
    /// The plans of the definitions, and last the main plan.
    pub fn plans(&self) -> impl DoubleEndedIterator<Item = &Plan> {
        self.definitions.iter().map(|definition| &definition.plan).chain([&self.root])
    }

    /// The same query with what `change` makes of each of its plans.
    pub fn map_plans(mut self, mut change: impl FnMut(&Plan) -> Result<Plan>) -> Result<Self> {
        for definition in &mut self.definitions {
            definition.plan = change(&definition.plan)?;
        }
        self.root = change(&self.root)?;
        Ok(self)
    }

    /// Drops the definitions that the result does not depend on, and returns how often each other is used.
    pub fn drop_unused_definitions(&mut self) -> HashMap<DefinitionId, usize> {
        let mut uses = HashMap::new();
        count_uses(&self.root, &mut uses);
        for definition in self.definitions.iter().rev() {
            if uses.contains_key(&definition.id) {
                count_uses(&definition.plan, &mut uses);
            }
        }
        self.definitions.retain(|definition| uses.contains_key(&definition.id));
        uses
    }

    /// For each column of the result, the nearest columns that `is_source` picks among those that its values are computed from.
    pub fn origins(&self, is_source: impl Fn(&Column) -> bool) -> Vec<Vec<Column>> {
        let mut parents = HashMap::<Column, Vec<Column>>::new();
        let scalars: HashMap<_, _> = self
            .definitions
            .iter()
            .filter_map(|definition| Some((definition.id, definition.scalar.clone()?)))
            .collect();
        for node in self.plans().flat_map(Plan::nodes) {
            for (column, value) in derivations(node).into_iter().filter(|(column, _)| !is_source(column)) {
                value.visit(&mut |part| {
                    let scalar = match part.as_call() {
                        Some((Function::Scalar(id), _)) => scalars.get(id),
                        _ => None,
                    };
                    parents.entry(column.clone()).or_default().extend(part.as_column().or(scalar).cloned());
                });
            }
        }
        let trace = |output: &Column| {
            let mut seen = BTreeSet::from([output]);
            let mut waiting = vec![output];
            while let Some(column) = waiting.pop() {
                waiting
                    .extend(parents.get(column).into_iter().flatten().filter(|parent| seen.insert(parent)));
            }
            seen.into_iter().filter(|column| is_source(column)).cloned().collect()
        };
        self.outputs.iter().map(trace).collect()
    }
}

fn count_uses(plan: &Plan, uses: &mut HashMap<DefinitionId, usize>) {
    for node in plan.nodes() {
        if let Operator::Reference(id, _) = node.operator() {
            *uses.entry(*id).or_default() += 1;
        }
        for expression in node.operator().expressions() {
            expression.visit(&mut |part| {
                if let Some((Function::Scalar(id), _)) = part.as_call() {
                    *uses.entry(*id).or_default() += 1;
                }
            });
        }
    }
}

/// The columns that `node` gives values to, each beside an expression that goes into those values.
fn derivations(node: &Plan) -> Vec<(Column, Expr)> {
    let beside =
        |columns: &[Column], values: Vec<Expr>| columns.iter().cloned().zip(values).collect::<Vec<_>>();
    let each = |column: &Column, values: &[Expr]| {
        values.iter().map(|value| (column.clone(), value.clone())).collect::<Vec<_>>()
    };
    let as_values = |columns: &[Column]| columns.iter().map(Expr::from).collect();
    match node.operator() {
        Operator::Reference(_, columns) => {
            columns.iter().map(|(own, read)| (own.clone(), read.into())).collect()
        }
        Operator::Compute(values) | Operator::Unnest { lists: values, .. } => values.clone(),
        Operator::Aggregate(aggregate) => {
            let results = aggregate.calls.iter().flat_map(|(column, call)| each(column, &call.arguments));
            aggregate.keys.iter().cloned().chain(results).collect()
        }
        Operator::Window(window) => {
            // A rank is computed from the values that the rows are ordered by.
            let order = Vec::from_iter(window.order.iter().map(|key| key.value.clone()));
            let values = |(column, call): &(Column, WindowCall)| {
                each(column, if call.arguments.is_empty() { &order } else { &call.arguments })
            };
            window.calls.iter().flat_map(values).collect()
        }
        Operator::Expand { columns, rows } => {
            rows.iter().flat_map(|row| beside(columns, row.clone())).collect()
        }
        Operator::Union { columns, sources } => {
            sources.iter().flat_map(|source| beside(columns, as_values(source))).collect()
        }
        Operator::Recursion { id, columns, sources, .. } => {
            let fed = node.nodes().into_iter().flat_map(|beneath| match beneath.operator() {
                Operator::WorkTable(read, own) if read == id => beside(own, as_values(columns)),
                _ => Vec::new(),
            });
            sources.iter().flat_map(|source| beside(columns, as_values(source))).chain(fed).collect()
        }
        Operator::Join(join) => node
            .operator()
            .created_columns()
            .iter()
            .flat_map(|mark| each(mark, join.test.as_slice()))
            .collect(),
        Operator::Scan(_)
        | Operator::OneRow
        | Operator::Empty(_)
        | Operator::WorkTable(..)
        | Operator::Keep(_)
        | Operator::Filter(_)
        | Operator::Sort(_)
        | Operator::Limit { .. } => Vec::new(),
    }
}

//! Trees of operators. A tree never changes, so a rewrite shares the parts that it leaves alone.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use lakebed_format::Result;

use super::{
    Aggregate, AggregateCall, Column, ColumnSet, DefinitionId, Expr, Join, JoinKind, Operator, Scan, SortKey,
    Window, WindowCall,
};

/// An operator and its inputs.
#[derive(Clone)]
pub struct Plan(Arc<Node>);

struct Node {
    operator: Operator,
    inputs: Vec<Plan>,
    columns: Vec<Column>,
    outer_columns: ColumnSet,
    work_tables: BTreeSet<DefinitionId>,
    size: usize,
    is_volatile: bool,
    can_fail: bool,
}

fn columns_of(operator: &Operator, inputs: &[Plan]) -> Vec<Column> {
    let passed = match operator {
        Operator::Scan(Scan { outputs: columns, .. }) | Operator::Keep(columns) => return columns.clone(),
        Operator::Aggregate(_) | Operator::Union { .. } | Operator::Recursion { .. } => &[],
        Operator::Join(Join { kind: JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_), .. }) => {
            &inputs[..1]
        }
        _ => inputs,
    };
    passed.iter().flat_map(Plan::columns).cloned().chain(operator.created_columns()).collect()
}

impl Plan {
    /// `operator` over `inputs`.
    pub fn new(operator: Operator, inputs: Vec<Self>) -> Self {
        let expressions = operator.expressions();
        let mut outer_columns: ColumnSet = inputs.iter().flat_map(Self::outer_columns).cloned().collect();
        outer_columns.extend(expressions.iter().flat_map(Expr::columns));
        let scanned = if let Operator::Scan(scan) = &operator { &scan.columns[..] } else { &[] };
        for column in inputs.iter().flat_map(Self::columns).chain(scanned.iter().map(|(column, _)| column)) {
            if outer_columns.is_empty() {
                break;
            }
            outer_columns.remove(column);
        }
        let mut work_tables: BTreeSet<_> = inputs.iter().flat_map(Self::work_tables).copied().collect();
        match &operator {
            Operator::WorkTable(id, _) => drop(work_tables.insert(*id)),
            Operator::Recursion { id, .. } => drop(work_tables.remove(id)),
            _ => {}
        }
        let sizes = inputs.iter().map(Self::size).chain(expressions.iter().map(Expr::size));
        Self(Arc::new(Node {
            columns: columns_of(&operator, &inputs),
            outer_columns,
            work_tables,
            size: sizes.fold(1, usize::saturating_add),
            is_volatile: expressions.iter().any(Expr::is_volatile) || inputs.iter().any(Self::is_volatile),
            can_fail: expressions.iter().any(Expr::can_fail) || inputs.iter().any(Self::can_fail),
            operator,
            inputs,
        }))
    }

    /// An operator without inputs.
    pub fn leaf(operator: Operator) -> Self {
        Self::new(operator, Vec::new())
    }

    /// The topmost operator.
    pub fn operator(&self) -> &Operator {
        &self.0.operator
    }

    /// The inputs of that operator.
    pub fn inputs(&self) -> &[Self] {
        &self.0.inputs
    }

    /// The first input.
    pub fn input(&self) -> &Self {
        &self.0.inputs[0]
    }

    /// The columns of its rows.
    pub fn columns(&self) -> &[Column] {
        &self.0.columns
    }

    /// Those columns as a set.
    pub fn column_set(&self) -> ColumnSet {
        self.columns().iter().cloned().collect()
    }

    /// The columns that it reads and that only an enclosing query has.
    pub fn outer_columns(&self) -> &ColumnSet {
        &self.0.outer_columns
    }

    /// The enclosing recursions whose work tables it reads.
    pub fn work_tables(&self) -> &BTreeSet<DefinitionId> {
        &self.0.work_tables
    }

    /// Whether its rows depend on nothing around it.
    pub fn is_closed(&self) -> bool {
        self.outer_columns().is_empty() && self.work_tables().is_empty()
    }

    /// The number of its operators and of the nodes of their expressions.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// Whether one of its expressions is volatile.
    pub fn is_volatile(&self) -> bool {
        self.0.is_volatile
    }

    /// Whether one of its expressions can fail.
    pub fn can_fail(&self) -> bool {
        self.0.can_fail
    }

    /// Whether it is a join whose right side reads columns of its left.
    pub fn is_dependent_join(&self) -> bool {
        matches!((self.operator(), self.inputs()), (Operator::Join(_), [left, right])
            if !right.outer_columns().is_empty() && left.columns().iter().any(|column| right.outer_columns().contains(column)))
    }

    /// Whether it is known to give one row, or with `may_be_empty` no more than one.
    pub fn has_one_row(&self, may_be_empty: bool) -> bool {
        let input_has_one = || self.input().has_one_row(may_be_empty);
        match self.operator() {
            Operator::OneRow => true,
            Operator::Aggregate(aggregate) => aggregate.keys.is_empty() || input_has_one(),
            Operator::Limit { take: Some(0 | 1), .. } | Operator::Empty(_) => may_be_empty,
            Operator::Compute(_) | Operator::Keep(_) | Operator::Sort(_) | Operator::Window(_) => {
                input_has_one()
            }
            Operator::Filter(_) | Operator::Limit { .. } => may_be_empty && input_has_one(),
            Operator::Join(join) => match join.kind {
                JoinKind::Mark(_) => input_has_one(),
                JoinKind::Left => input_has_one() && self.inputs()[1].has_one_row(true),
                _ => false,
            },
            _ => false,
        }
    }

    /// The keys by which its rows are sorted.
    pub fn order(&self) -> &[SortKey] {
        match self.operator() {
            Operator::Sort(keys) => keys,
            Operator::Compute(_) | Operator::Filter(_) | Operator::Limit { .. } => self.input().order(),
            _ => &[],
        }
    }

    /// A number that differs from that of every other node in memory.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// It and all nodes beneath it, each after its inputs.
    pub fn nodes(&self) -> Vec<&Self> {
        fn collect<'a>(plan: &'a Plan, nodes: &mut Vec<&'a Plan>) {
            plan.inputs().iter().for_each(|input| collect(input, nodes));
            nodes.push(plan);
        }
        let mut nodes = Vec::new();
        collect(self, &mut nodes);
        nodes
    }

    /// The same operator over what `change` makes of each input.
    pub fn map_inputs(&self, change: impl FnMut(&Self) -> Self) -> Self {
        self.with_inputs(self.inputs().iter().map(change).collect())
    }

    /// Like [`map_inputs`](Self::map_inputs), for a change that may fail.
    pub fn try_map_inputs(&self, change: impl FnMut(&Self) -> Result<Self>) -> Result<Self> {
        Ok(self.with_inputs(self.inputs().iter().map(change).collect::<Result<_>>()?))
    }

    /// The same operator over other inputs.
    pub fn with_inputs(&self, inputs: Vec<Self>) -> Self {
        let is_same = inputs.iter().map(Self::address).eq(self.inputs().iter().map(Self::address));
        if is_same { self.clone() } else { Self::new(self.operator().clone(), inputs) }
    }

    /// The same tree with what `change` makes of each expression in it.
    pub fn map_expressions(&self, change: &mut impl FnMut(&Expr) -> Expr) -> Self {
        let inputs = self.inputs().iter().map(|input| input.map_expressions(change)).collect();
        Self::new(self.operator().map_expressions(&mut *change), inputs)
    }

    /// The same tree with `values` in place of some of its outer columns.
    pub fn substitute(&self, values: &HashMap<Column, Expr>) -> Self {
        if !self.outer_columns().iter().any(|column| values.contains_key(column)) {
            return self.clone();
        }
        let inputs = self.inputs().iter().map(|input| input.substitute(values)).collect();
        Self::new(self.operator().map_expressions(|expression| expression.substitute(values)), inputs)
    }

    /// A copy that can stand in one plan with the original, and its column for each column of the original.
    pub fn duplicate(&self) -> (Self, HashMap<Column, Column>) {
        self.duplicate_as(HashMap::new())
    }

    /// Like [`duplicate`](Self::duplicate), where `twins` already says what becomes of some columns.
    pub fn duplicate_as(&self, mut twins: HashMap<Column, Column>) -> (Self, HashMap<Column, Column>) {
        fn rename(plan: &Plan, twins: &HashMap<Column, Column>) -> Plan {
            let operator = plan.operator().map_columns(&|column| twins.get(column).unwrap_or(column).clone());
            Plan::new(operator, plan.inputs().iter().map(|input| rename(input, twins)).collect())
        }
        let created: ColumnSet =
            self.nodes().into_iter().flat_map(|node| node.operator().created_columns()).collect();
        for column in created {
            twins.entry(column).or_insert_with_key(Column::twin);
        }
        (rename(self, &twins), twins)
    }
}

/// The builders. One that would change nothing adds no operator.
impl Plan {
    /// `operator` over this plan.
    pub fn then(self, operator: Operator) -> Self {
        Self::new(operator, vec![self])
    }

    /// The same rows with more columns.
    pub fn compute(self, values: Vec<(Column, Expr)>) -> Self {
        if values.is_empty() { self } else { self.then(Operator::Compute(values)) }
    }

    /// The same rows with a column for each of `values`. A value that is one of its columns stays that column.
    pub fn with_columns(self, values: impl IntoIterator<Item = Expr>) -> (Self, Vec<Column>) {
        let own = self.column_set();
        let mut computed = Vec::new();
        let mut column_for = |value: Expr| match value {
            Expr::Column(column) if own.contains(&column) => column,
            _ => {
                let column = Column::of(&value);
                computed.push((column.clone(), value));
                column
            }
        };
        let columns = values.into_iter().map(&mut column_for).collect();
        (self.compute(computed), columns)
    }

    /// The rows that meet all `conditions`.
    pub fn filter(self, conditions: Vec<Expr>) -> Self {
        let conditions: Vec<Expr> = conditions.iter().flat_map(Expr::conjuncts).cloned().collect();
        if conditions.is_empty() { self } else { self.then(Operator::Filter(conditions)) }
    }

    /// A join with this plan as its left side.
    pub fn join(self, right: Self, kind: JoinKind, conditions: Vec<Expr>) -> Self {
        Self::new(Operator::Join(Join::new(kind, conditions)), vec![self, right])
    }

    /// The rows of all `inputs`, each with its columns that go into `columns`.
    pub fn union(inputs: Vec<(Self, Vec<Column>)>, columns: Vec<Column>) -> Self {
        let (inputs, sources) = inputs.into_iter().unzip();
        Self::new(Operator::Union { columns, sources }, inputs)
    }

    /// GROUP BY.
    pub fn aggregate(self, keys: Vec<(Column, Expr)>, calls: Vec<(Column, AggregateCall)>) -> Self {
        self.then(Operator::Aggregate(Aggregate { keys, calls }))
    }

    /// The distinct combinations of `columns`, and the new column that holds each.
    pub fn distinct(self, columns: &[Column]) -> (Self, Vec<Column>) {
        let mut twins = HashMap::new();
        let mut keys = Vec::new();
        let mut twin_of = |column: &Column| {
            let twin = twins.entry(column.clone()).or_insert_with(|| {
                let twin = column.twin();
                keys.push((twin.clone(), column.into()));
                twin
            });
            twin.clone()
        };
        let columns = columns.iter().map(&mut twin_of).collect();
        (self.aggregate(keys, Vec::new()), columns)
    }

    /// The same rows with a column that numbers them from 1 within each partition.
    pub fn numbered(self, partition: Vec<Expr>, order: Vec<SortKey>) -> (Self, Column) {
        let call = WindowCall::row_number();
        let number = Column::new("row_number()", call.data_type.clone());
        (
            self.then(Operator::Window(Window { partition, order, calls: vec![(number.clone(), call)] })),
            number,
        )
    }
}

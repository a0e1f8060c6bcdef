//! The parts of expressions that need an operator of their own: subqueries, window functions and `unnest`.
//!
//! Each stands in its expression as a column. Its operator is added to the plan when that column is first needed.

use std::collections::HashMap;

use arrow::datatypes::DataType;

use crate::logical::{Column, ColumnSet, Expr, Function, Join, JoinKind, Operator, Plan, Window};

/// A subquery, to be joined to the rows that it is computed for.
#[derive(Clone)]
pub(super) struct Subquery {
    pub plan: Plan,
    /// A left join for a scalar subquery, and otherwise a join with a mark.
    pub join: Join,
    /// What IN or ANY compares, each beside the column that stands for it in the join's test.
    pub operands: Vec<(Column, Expr)>,
    /// The rows whose result is used, if the subquery could fail for others.
    pub guard: Option<Expr>,
}

/// How deferred columns get their values.
#[derive(Clone)]
pub(super) enum Step {
    /// A value that is used in several places and must be the same in all.
    Value(Column, Expr),
    Subquery(Subquery),
    Window(Window),
    /// The elements of an array.
    Unnest(Column, Expr),
}

/// The steps of one level that are not in its plan yet. Each comes after those that it reads.
#[derive(Clone, Default)]
pub(super) struct Deferred(Vec<Step>);

impl Step {
    fn columns(&self) -> Vec<Column> {
        match self {
            Self::Value(column, _) | Self::Unnest(column, _) => vec![column.clone()],
            Self::Subquery(Subquery { join: Join { kind: JoinKind::Mark(mark), .. }, .. }) => {
                vec![mark.clone()]
            }
            Self::Subquery(subquery) => subquery.plan.columns().to_vec(),
            Self::Window(window) => window.calls.iter().map(|(column, _)| column.clone()).collect(),
        }
    }

    fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Value(_, value) | Self::Unnest(_, value) => vec![value],
            Self::Subquery(subquery) => {
                subquery.operands.iter_mut().map(|(_, value)| value).chain(&mut subquery.guard).collect()
            }
            Self::Window(window) => window.expressions_mut(),
        }
    }

    fn reads(&self) -> ColumnSet {
        let mut read: ColumnSet =
            self.clone().expressions_mut().into_iter().flat_map(|value| value.columns()).collect();
        if let Self::Subquery(subquery) = self {
            read.extend(subquery.plan.outer_columns().iter().cloned());
        }
        read
    }

    pub fn is_window(&self) -> bool {
        matches!(self, Self::Window(_))
    }

    pub fn is_unnest(&self) -> bool {
        matches!(self, Self::Unnest(..))
    }
}

impl Subquery {
    /// `rows` joined with it.
    fn join_to(self, rows: Plan) -> Plan {
        let Self { mut plan, mut join, operands, guard } = self;
        let (rows, guard) = rows.with_columns(guard);
        let guard = guard.first().map(Expr::from);
        let masked = |value: Expr| match &guard {
            Some(guard) => Expr::case([(guard.clone(), value.clone())], Expr::null(value.data_type())),
            None => value,
        };
        if let Some(guard) = guard.clone().filter(|_| plan.can_fail() && !plan.outer_columns().is_empty()) {
            // The subquery reads the outer columns through a row that exists only where the guard holds.
            let outer: Vec<Column> = plan.outer_columns().iter().cloned().collect();
            let (gate, copies) =
                Plan::leaf(Operator::OneRow).filter(vec![guard]).with_columns(outer.iter().map(Expr::from));
            let copies = outer.into_iter().zip(copies.into_iter().map(Expr::from)).collect();
            plan = gate.join(plan.substitute(&copies), JoinKind::Inner, Vec::new());
        }
        let (stand_ins, values): (Vec<Column>, Vec<Expr>) = operands.into_iter().unzip();
        let (rows, columns) = rows.with_columns(
            values.into_iter().map(|value| if value.can_fail() { masked(value) } else { value }),
        );
        let columns: HashMap<Column, Expr> =
            stand_ins.into_iter().zip(columns.into_iter().map(Expr::from)).collect();
        join.test = join.test.map(|test| test.substitute(&columns));
        if join.kind == JoinKind::Semi {
            join.conditions.extend(join.test.take().iter().flat_map(Expr::conjuncts).cloned());
        }
        Plan::new(Operator::Join(join), vec![rows, plan])
    }
}

impl Deferred {
    pub fn push(&mut self, step: Step) {
        self.0.push(step);
    }

    /// A column for `value`, which is then computed once however often it is used.
    pub fn column_for(&mut self, value: Expr) -> Expr {
        let column = Column::of(&value);
        self.push(Step::Value(column.clone(), value));
        column.into()
    }

    /// `value`, in a form that can be used several times.
    pub fn settled(&mut self, value: Expr) -> Expr {
        if value.is_volatile() { self.column_for(value) } else { value }
    }

    /// The column of the elements of `list`, which are of the type `element`. Equal calls share one.
    pub fn unnest(&mut self, list: Expr, element: DataType) -> Column {
        let same = self.0.iter().find_map(|step| match step {
            Step::Unnest(column, other) if *other == list && !list.is_volatile() => Some(column.clone()),
            _ => None,
        });
        same.unwrap_or_else(|| {
            let column = Column::new("unnest", element);
            self.push(Step::Unnest(column.clone(), list));
            column
        })
    }

    /// The column of an earlier call of the one function of `window`, or else its own.
    pub fn window(&mut self, mut window: Window) -> Column {
        let is_volatile = window.expressions_mut().iter().any(|value| value.is_volatile());
        let same = self.0.iter().find_map(|step| match step {
            Step::Window(other) if !is_volatile => {
                let is_same = other.partition == window.partition
                    && other.order == window.order
                    && other.calls[0].1 == window.calls[0].1;
                is_same.then(|| other.calls[0].0.clone())
            }
            _ => None,
        });
        same.unwrap_or_else(|| {
            let column = window.calls[0].0.clone();
            self.push(Step::Window(window));
            column
        })
    }

    /// Takes out the steps that give `wanted` and those that they need. Adds what they read to `wanted`.
    pub fn take(&mut self, wanted: &mut ColumnSet) -> Self {
        let mut taken = Vec::new();
        for position in (0..self.0.len()).rev() {
            if self.0[position].columns().iter().any(|column| wanted.contains(column)) {
                wanted.extend(self.0[position].reads());
                taken.push(self.0.remove(position));
            }
        }
        taken.reverse();
        Self(taken)
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The columns that `values` read, themselves or through steps.
    pub fn reads_of<'a>(&self, values: impl IntoIterator<Item = &'a Expr>) -> ColumnSet {
        let mut read: ColumnSet = values.into_iter().flat_map(Expr::columns).collect();
        for step in self.0.iter().rev() {
            if step.columns().iter().any(|column| read.contains(column)) {
                read.extend(step.reads());
            }
        }
        read
    }

    /// The columns of the steps that pass `test`.
    pub fn columns_of(&self, test: impl Fn(&Step) -> bool) -> ColumnSet {
        self.0.iter().filter(|step| test(step)).flat_map(Step::columns).collect()
    }

    /// Applies `change` to all expressions that may read the level's rows.
    pub fn rewrite(&mut self, change: &mut impl FnMut(&Expr) -> Expr) {
        for step in &mut self.0 {
            step.expressions_mut().into_iter().for_each(|value| *value = change(value));
            if let Step::Subquery(Subquery { plan, .. }) = step
                && !plan.outer_columns().is_empty()
            {
                *plan = plan.map_expressions(change);
            }
        }
    }

    /// `plan` with those of `wanted` that are deferred.
    pub fn provide(&mut self, mut plan: Plan, mut wanted: ColumnSet) -> Plan {
        let mut waiting = self.take(&mut wanted).0;
        // Window functions and `unnest` wait for as long as they can, since those of one round share operators.
        while !waiting.is_empty() {
            let mut missing = ColumnSet::new();
            let mut windows: Vec<Window> = Vec::new();
            let mut lists = Vec::new();
            for step in std::mem::take(&mut waiting) {
                let is_ready = missing.is_empty() || step.reads().is_disjoint(&missing);
                if !is_ready || step.is_window() || step.is_unnest() {
                    missing.extend(step.columns());
                }
                match step {
                    _ if !is_ready => waiting.push(step),
                    Step::Value(column, value) => plan = plan.compute(vec![(column, value)]),
                    Step::Subquery(subquery) => plan = subquery.join_to(plan),
                    Step::Unnest(column, list) => lists.push((column, list)),
                    Step::Window(window) => {
                        match windows
                            .iter_mut()
                            .find(|other| other.partition == window.partition && other.order == window.order)
                        {
                            Some(other) => other.calls.extend(window.calls),
                            None => windows.push(window),
                        }
                    }
                }
            }
            plan = windows.into_iter().fold(plan, |plan, window| plan.then(Operator::Window(window)));
            if !lists.is_empty() {
                plan = plan.then(Operator::Unnest { lists, keeps_empty: false });
            }
        }
        plan
    }

    /// `plan` with a column for each of `values`.
    pub fn project(&mut self, plan: Plan, values: Vec<Expr>) -> (Plan, Vec<Column>) {
        self.provide(plan, values.iter().flat_map(Expr::columns).collect()).with_columns(values)
    }

    /// The rows of `plan` for which `condition` is true. Subqueries are computed for as few rows as possible.
    pub fn filter(&mut self, plan: Plan, condition: &Expr) -> Plan {
        let deferred = self.columns_of(|_| true);
        let mut first = Vec::new();
        let mut later = Vec::new();
        for part in condition.conjuncts() {
            let must_wait = part.reads_any(&deferred) || (part.can_fail() && !later.is_empty());
            if must_wait { later.push(part) } else { first.push(part.clone()) }
        }
        later.into_iter().fold(plan.filter(first), |plan, part| match self.as_join(part) {
            Some(subquery) => {
                let rows = self.provide(plan, Step::Subquery(subquery.clone()).reads());
                subquery.join_to(rows)
            }
            None => self.provide(plan, part.columns()).filter(vec![part.clone()]),
        })
    }

    /// The semi or anti join that keeps the rows for which `condition` holds, if it is a bare EXISTS, IN or ANY.
    fn as_join(&self, condition: &Expr) -> Option<Subquery> {
        let (mark, kind) = match condition.as_call() {
            Some((Function::Not, [mark])) => (mark, JoinKind::Anti),
            _ => (condition, JoinKind::Semi),
        };
        let marked = JoinKind::Mark(mark.as_column()?.clone());
        let mut subquery = self.0.iter().find_map(|step| match step {
            Step::Subquery(subquery) if subquery.join.kind == marked => Some(subquery.clone()),
            _ => None,
        })?;
        // The select list may use the mark too, so the step stays, and the join gets columns of its own.
        let (plan, twins) = subquery.plan.duplicate();
        let twins = twins.into_iter().map(|(column, twin)| (column, twin.into())).collect();
        subquery.plan = plan;
        subquery.join = Join {
            kind,
            conditions: Vec::new(),
            test: subquery.join.test.map(|test| test.substitute(&twins)),
        };
        Some(subquery)
    }
}

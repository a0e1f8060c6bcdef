//! Lowers what runs apart from the main tree: shared subplans, scalar subqueries and recursions.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_expr::{Expr, LogicalPlan, MaterializedCteId, MaterializedCtePlan, RecursiveQuery, Subquery};
use lakebed_format::{Error, Result};
use lakebed_query::{self as query, Plan, Scalar, WorkTable};

use super::{Lowering, types_of, with_types};
use crate::sources::WorkSource;

/// What the lowering of one query remembers.
#[derive(Default)]
pub(super) struct Subplans {
    /// The subplans that occur more than once, and their operators once they are lowered.
    repeated: RefCell<HashMap<LogicalPlan, Option<Plan>>>,
    materialized: RefCell<HashMap<MaterializedCteId, Plan>>,
    /// The recursions whose steps are being lowered.
    recursions: RefCell<Vec<(String, WorkTable)>>,
    /// The scalar subqueries of the node that is being lowered.
    pub scalars: RefCell<Vec<(Arc<Scalar>, Plan)>>,
}

/// Whether holding the node's rows is likely to cost less than making them again.
fn is_costly(plan: &LogicalPlan) -> bool {
    matches!(
        plan,
        LogicalPlan::Aggregate(_)
            | LogicalPlan::Join(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::RecursiveQuery(_)
    )
}

fn exists(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> bool {
    let search = plan.apply_with_subqueries(|node| {
        Ok(if test(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    !matches!(search, Ok(TreeNodeRecursion::Continue))
}

/// Whether the rows of `plan` change from one step of a recursion around it to the next.
pub(super) fn reads_work_table(plan: &LogicalPlan) -> bool {
    let is_scan_of = |node: &LogicalPlan, is_name: &dyn Fn(&str) -> bool| matches!(node, LogicalPlan::TableScan(scan) if scan.source.downcast_ref::<WorkSource>().is_some_and(|work| is_name(&work.name)));
    let is_own = |name: &str| {
        exists(plan, |node| matches!(node, LogicalPlan::RecursiveQuery(inner) if inner.name == name))
    };
    exists(plan, |node| is_scan_of(node, &|name| !is_own(name)))
}

impl Subplans {
    pub fn of(root: &LogicalPlan) -> Self {
        let (mut seen, mut repeated) = (HashSet::new(), HashMap::new());
        let is_volatile = |node: &LogicalPlan| node.expressions().iter().any(Expr::is_volatile);
        // It fails only if the closure does.
        let _ = root.apply_with_subqueries(|node| {
            if !is_costly(node)
                || seen.insert(node.clone())
                || exists(node, is_volatile)
                || reads_work_table(node)
            {
                return Ok(TreeNodeRecursion::Continue);
            }
            repeated.insert(node.clone(), None);
            Ok(TreeNodeRecursion::Jump)
        });
        Self { repeated: RefCell::new(repeated), ..Self::default() }
    }

    pub fn is_repeated(&self, plan: &LogicalPlan) -> bool {
        is_costly(plan) && self.repeated.borrow().contains_key(plan)
    }
}

impl Lowering<'_> {
    /// The one set of operators of a repeated subplan.
    pub(super) fn shared(&self, logical: &LogicalPlan) -> Result<Plan> {
        if let Some(Some(plan)) = self.subplans.repeated.borrow().get(logical) {
            return Ok(plan.clone());
        }
        let plan = self.unshared(logical, None)?.shared();
        self.subplans.repeated.borrow_mut().insert(logical.clone(), Some(plan.clone()));
        Ok(plan)
    }

    pub(super) fn materialized(&self, node: &MaterializedCtePlan) -> Result<Plan> {
        match node {
            MaterializedCtePlan::Cte(node) => {
                let plan = self.plan(&node.cte)?;
                let plan = if reads_work_table(&node.cte) {
                    plan
                } else {
                    plan.shared().described(node.name.clone())
                };
                self.subplans.materialized.borrow_mut().insert(node.id, plan);
                self.plan(&node.continuation)
            }
            MaterializedCtePlan::Scan(scan) => self
                .subplans
                .materialized
                .borrow()
                .get(&scan.id)
                .cloned()
                .ok_or_else(|| Error::unsupported(format!("{} in this place", scan.name))),
        }
    }

    pub(super) fn scalar(&self, subquery: &Subquery) -> Result<query::Expr> {
        if reads_work_table(&subquery.subquery) {
            return Err(Error::unsupported("a recursive name within a scalar subquery"));
        }
        let plan = self.plan(&subquery.subquery)?;
        let scalar = Scalar::new(plan.types()[0].clone());
        self.subplans.scalars.borrow_mut().push((scalar.clone(), plan));
        Ok(query::Expr::Scalar(scalar))
    }

    pub(super) fn recursion(&self, node: &RecursiveQuery) -> Result<Plan> {
        let (work, types) = (WorkTable::default(), types_of(&node.schema));
        let first = with_types(self.plan(&node.static_term)?, &types);
        self.subplans.recursions.borrow_mut().push((node.name.clone(), work.clone()));
        let step = self.plan(&node.recursive_term);
        self.subplans.recursions.borrow_mut().pop();
        Ok(first.recursion(with_types(step?, &types), work, node.is_distinct).described(node.name.clone()))
    }

    pub(super) fn work_table(&self, source: &WorkSource) -> Result<Plan> {
        let recursions = self.subplans.recursions.borrow();
        let (_, work) = recursions
            .iter()
            .rfind(|(name, _)| *name == source.name)
            .ok_or_else(|| Error::unsupported(format!("{} in this place", source.name)))?;
        Ok(Plan::work_table(
            work,
            source.schema.fields().iter().map(|field| field.data_type().clone()).collect(),
        ))
    }
}

//! The operators that look at one row at a time.

use std::sync::Arc;

use lakebed_format::Result;

use crate::context::Context;
use crate::expr::key_filter::{KeyFilters, through};
use crate::expr::{Conjuncts, Expr, compute_all, narrow_mask};
use crate::pipeline::Pipeline;
use crate::plan::{Operator, Plan};
use crate::vector::{Batch, Mask};

struct Project(Vec<Expr>);

impl Operator for Project {
    fn name(&self) -> &'static str {
        "Project"
    }

    fn takes_rows_singly(&self, _: usize) -> bool {
        true
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        let cutoff =
            context.cutoff.clone().and_then(|(column, cutoff)| Some((self.0[column].as_column()?, cutoff)));
        Ok(inputs[0]
            .start_cut(context, through(&context.key_filters, &self.0), cutoff)?
            .map_pieces(move |batch| compute_all(&self.0, batch)))
    }
}

struct Filter(Conjuncts);

impl Filter {
    fn apply(&self, batch: &Batch) -> Result<Batch> {
        batch.select(
            &self
                .0
                .apply(Mask::all(batch.rows), |part, mask| narrow_mask(&self.0.parts[part], batch, mask))?,
        )
    }
}

impl Operator for Filter {
    fn name(&self) -> &'static str {
        "Filter"
    }

    fn takes_rows_singly(&self, _: usize) -> bool {
        true
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        let input = inputs[0].start_cut(context, context.key_filters.clone(), context.cutoff.clone())?;
        Ok(input.map(move |batch| self.apply(&batch)))
    }
}

impl Pipeline {
    /// The rows without some of those that fail one of `filters`.
    pub(crate) fn may_join(self, filters: &KeyFilters) -> Self {
        let test = |(column, filter): &(usize, _)| {
            Expr::MayJoin(Box::new(Expr::Column(*column)), Arc::clone(filter))
        };
        let filter = Filter(Conjuncts::new(Expr::and(filters.iter().map(test))));
        if filters.is_empty() { self } else { self.map(move |batch| filter.apply(&batch)) }
    }
}

impl Plan {
    /// One column for each of `expressions`.
    pub fn project(self, expressions: Vec<Expr>) -> Self {
        let types = expressions.iter().map(|expression| expression.data_type(self.types())).collect();
        let expressions =
            expressions.into_iter().map(|expression| expression.by_entries(self.types())).collect();
        Self::new(Project(expressions), vec![self], types)
    }

    /// The rows for which `condition` is true.
    pub fn filter(self, condition: Expr) -> Self {
        let types = self.types().to_vec();
        Self::new(Filter(Conjuncts::new(condition.by_entries(&types))), vec![self], types)
    }
}

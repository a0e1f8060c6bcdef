//! OFFSET and LIMIT. The input stops as soon as there are enough rows.

use std::sync::Arc;

use lakebed_format::Result;

use crate::context::Context;
use crate::pipeline::Pipeline;
use crate::plan::{Operator, Plan};
use crate::stream;

struct Limit {
    skip: usize,
    take: usize,
}

impl Operator for Limit {
    fn name(&self) -> &'static str {
        "Limit"
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        let limited = Context { may_stop_early: self.take < usize::MAX, ..context.clone() };
        let input = stream::in_order(inputs[0].start(&limited)?, context, Ok);
        Ok(Pipeline::from_parts(vec![input], move |mut input| {
            let (mut skip, mut take) = (self.skip, self.take);
            Ok(Box::new(std::iter::from_fn(move || {
                let batch = if take > 0 { input.next() } else { None }?;
                Some(batch.map(|batch| {
                    let start = skip.min(batch.rows);
                    let rows = take.min(batch.rows - start);
                    (skip, take) = (skip - start, take - rows);
                    batch.slice(start, rows)
                }))
            })))
        }))
    }
}

impl Plan {
    /// At most `take` rows, after the first `skip`.
    pub fn limit(self, skip: usize, take: usize) -> Self {
        let types = self.types().to_vec();
        Self::new(Limit { skip, take }, vec![self], types)
    }
}

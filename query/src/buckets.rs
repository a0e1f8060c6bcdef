//! Runs a plan once for each bucket of its tables, each bucket on one worker. Where tables are
//! bucketed alike on the key of a join or a grouping, its table then holds one bucket's rows.

use std::sync::Arc;

use lakebed_format::Result;

use crate::context::Context;
use crate::pipeline::Pipeline;
use crate::plan::{Operator, Plan};

struct ByBucket(u32);

impl Operator for ByBucket {
    fn name(&self) -> &'static str {
        "ByBucket"
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        let (input, context) = (inputs[0].clone(), context.clone());
        if context.bucket.is_some() {
            return input.start_filtered(&context, context.key_filters.clone());
        }
        Ok(Pipeline::new(self.0 as usize, move |bucket| {
            let one_bucket = Context { bucket: Some(bucket as u32), ..context.serial() };
            Ok(input.start_filtered(&one_bucket, context.key_filters.clone())?.into_morsel())
        }))
    }
}

impl Plan {
    /// The same rows, bucket by bucket. Every split beneath must [know its bucket](crate::Split::in_bucket).
    pub fn by_bucket(self, buckets: u32) -> Self {
        let types = self.types().to_vec();
        Self::new(ByBucket(buckets), vec![self], types)
    }
}

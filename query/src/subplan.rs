//! Plans whose results others use: once for several readers, as a single value, or step by step.

use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::DataType;
use lakebed_format::{Error, Result, lock};

use crate::aggregate::Grouper;
use crate::buffer::Buffer;
use crate::context::Context;
use crate::expr::Scalar;
use crate::pipeline::Pipeline;
use crate::plan::{Operator, Plan};
use crate::vector::{Batch, Mask};

/// Runs its input when it is first started, and gives the same rows every time, less those that a reader cannot join.
#[derive(Default)]
struct Shared(Mutex<Option<Pipeline>>);

impl Operator for Shared {
    fn name(&self) -> &'static str {
        "Shared"
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        let mut rows = lock(&self.0);
        let rows = match &mut *rows {
            Some(rows) => rows,
            None => {
                let context = &context.whole();
                let push = |buffer: &mut Buffer, _, batch: Batch| buffer.push(&batch);
                let buffers = inputs[0].start(context)?.fold(context, || Ok(Buffer::new(context)), push)?;
                rows.insert(Pipeline::chain(
                    buffers.into_iter().map(|buffer| Arc::new(buffer).read()).collect(),
                ))
            }
        };
        Ok(rows.clone().may_join(&context.key_filters))
    }
}

/// Its first input uses the values of the others.
struct WithScalars(Vec<Arc<Scalar>>);

fn only_value(plan: &Plan, context: &Context) -> Result<ArrayRef> {
    let mut value = None;
    for batch in plan.execute(context)? {
        let batch = batch?;
        if batch.num_rows() > 1 || value.replace(batch.column(0).clone()).is_some() {
            return Err(Error::invalid("a scalar subquery gives more than one row"));
        }
    }
    Ok(value.unwrap_or_else(|| new_null_array(&plan.types()[0], 1)))
}

impl Operator for WithScalars {
    fn name(&self) -> &'static str {
        "ScalarSubqueries"
    }

    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        for (scalar, plan) in self.0.iter().zip(&inputs[1..]) {
            lock(&scalar.value).get_or_insert_with(|| only_value(plan, &context.whole()));
        }
        inputs[0].start_filtered(context, context.key_filters.clone())
    }
}

/// The rows that the last step of a recursion found.
#[derive(Clone, Default)]
pub struct WorkTable(Arc<Mutex<Option<Pipeline>>>);

impl Operator for WorkTable {
    fn name(&self) -> &'static str {
        "WorkTable"
    }

    fn start(self: Arc<Self>, _: &[Plan], _: &Context) -> Result<Pipeline> {
        lock(&self.0).clone().ok_or_else(|| Error::unsupported("a recursive name in this place"))
    }
}

struct Recursion {
    work: WorkTable,
    is_distinct: bool,
}

impl Operator for Recursion {
    fn name(&self) -> &'static str {
        "Recursion"
    }

    /// Steps run as their rows are taken, so a LIMIT ends an endless recursion.
    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline> {
        let (inputs, context) = (inputs.to_vec(), context.clone());
        let mut seen = self.is_distinct.then(|| Grouper::new(inputs[0].types())).transpose()?;
        let mut reservation = context.resources.memory.reserve("a recursive UNION");
        let mut next = Some(0);
        let step = move || {
            let plan = &inputs[next.take()?];
            let mut found = Buffer::new(&context);
            let mut add = |batch: Batch| match &mut seen {
                Some(seen) => {
                    found.push(&new_rows(seen, &batch)?).and_then(|()| reservation.resize(seen.size_bytes()))
                }
                None => found.push(&batch),
            };
            let outcome = plan.start(&context).and_then(|rows| {
                crate::stream::in_order(rows, &context, Ok).try_for_each(|batch| add(batch?))
            });
            next = (outcome.is_ok() && found.rows > 0).then_some(1);
            let found = Arc::new(found).read();
            *lock(&self.work.0) = Some(found.clone());
            Some(outcome.err().map(Err).into_iter().chain(found.into_morsel()))
        };
        Ok(Pipeline::from_parts(vec![step], |step| Ok(Box::new(std::iter::from_fn(step).flatten()))))
    }
}

/// The first row of each key that `seen` did not have.
fn new_rows(seen: &mut Grouper, batch: &Batch) -> Result<Batch> {
    let mut next_group = seen.len() as u32;
    let is_new = |group: u32| (group == next_group).then(|| next_group += 1).is_some();
    batch.select(&Mask::from_bits(&seen.group(batch)?.into_iter().map(is_new).collect()))
}

impl Plan {
    /// The same rows, computed once for all clones of the result.
    pub fn shared(self) -> Self {
        let types = self.types().to_vec();
        Self::new(Shared::default(), vec![self], types)
    }

    /// The same plan, after each of `scalars` has been given the one value of its plan.
    pub fn with_scalars(self, scalars: Vec<(Arc<Scalar>, Self)>) -> Self {
        let (types, (scalars, plans)) =
            (self.types().to_vec(), scalars.into_iter().unzip::<_, _, _, Vec<_>>());
        Self::new(WithScalars(scalars), [vec![self], plans].concat(), types)
    }

    /// The rows of `work`, for the step of a [recursion](Self::recursion).
    pub fn work_table(work: &WorkTable, types: Vec<DataType>) -> Self {
        Self::new(work.clone(), Vec::new(), types)
    }

    /// The rows of this plan, then those that `step` makes of the last ones, until it makes none.
    pub fn recursion(self, step: Self, work: WorkTable, is_distinct: bool) -> Self {
        let types = self.types().to_vec();
        Self::new(Recursion { work, is_distinct }, vec![self, step], types)
    }
}

//! Trees of operators. Each operator's module adds the method that makes it.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::datatypes::DataType;
use lakebed_format::spill::Batches;
use lakebed_format::{Error, ErrorKind, Result};

use crate::context::{Context, Metrics};
use crate::cutoff::ColumnCutoff;
use crate::expr::key_filter::KeyFilters;
use crate::pipeline::Pipeline;
use crate::stream;

pub(crate) trait Operator: std::any::Any + Send + Sync {
    fn name(&self) -> &'static str;

    /// Runs whatever must end before the first row can come, and returns the rest.
    fn start(self: Arc<Self>, inputs: &[Plan], context: &Context) -> Result<Pipeline>;

    /// Whether each row of an input adds to the result by itself, whatever that input's other rows are.
    fn takes_rows_singly(&self, _input: usize) -> bool {
        false
    }

    /// What it has to report beyond rows and time.
    fn findings(&self) -> Option<String> {
        None
    }
}

/// An operator and its inputs.
#[derive(Clone)]
pub struct Plan {
    pub(crate) operator: Arc<dyn Operator>,
    pub(crate) inputs: Arc<[Plan]>,
    pub(crate) types: Vec<DataType>,
    pub(crate) detail: String,
    pub(crate) metrics: Arc<Metrics>,
}

impl Plan {
    pub(crate) fn new(operator: impl Operator + 'static, inputs: Vec<Self>, types: Vec<DataType>) -> Self {
        Self {
            operator: Arc::new(operator),
            inputs: inputs.into(),
            types,
            detail: String::new(),
            metrics: Arc::default(),
        }
    }

    /// The types of its columns.
    pub fn types(&self) -> &[DataType] {
        &self.types
    }

    /// Says, for [`explain`](Self::explain), what the topmost operator does.
    pub fn described(self, detail: String) -> Self {
        Self { detail, ..self }
    }

    /// Puts `name` before that description.
    pub fn named(self, name: &str) -> Self {
        Self { detail: format!("{name}; {}", self.detail), ..self }
    }

    /// Runs the plan as far as its first rows. The others are computed as they are taken, a few
    /// morsels ahead. Columns have no names.
    pub fn execute(&self, context: &Context) -> Result<Batches<'static>> {
        let withholds_values = context.withholds_values.load(Ordering::Relaxed);
        let told = move |error: Error| match error.kind() {
            ErrorKind::Invalid if withholds_values => Error::invalid(
                "the query failed on a value, as in a cast or a division; the value is shown only to those with SELECT \
                 on all that the query's views read",
            ),
            _ => error,
        };
        let batches = stream::in_order(self.start(context).map_err(told)?, context, |batch| batch.to_arrow());
        Ok(Box::new(batches.map(move |batch| batch.map_err(told))))
    }

    pub(crate) fn start(&self, context: &Context) -> Result<Pipeline> {
        self.start_filtered(context, Vec::new())
    }

    /// Starts a plan that may leave out the rows which fail one of `key_filters`.
    pub(crate) fn start_filtered(&self, context: &Context, key_filters: KeyFilters) -> Result<Pipeline> {
        self.start_cut(context, key_filters, None)
    }

    /// Starts a plan that may also leave out the rows past `cutoff`.
    pub(crate) fn start_cut(
        &self,
        context: &Context,
        key_filters: KeyFilters,
        cutoff: Option<ColumnCutoff>,
    ) -> Result<Pipeline> {
        self.start_with(Context { key_filters, cutoff, is_order_free: false, ..context.clone() })
    }

    /// Starts a plan that may give its rows in any order.
    pub(crate) fn start_in_any_order(&self, context: &Context) -> Result<Pipeline> {
        self.start_with(Context {
            key_filters: Vec::new(),
            cutoff: None,
            is_order_free: true,
            may_stop_early: false,
            ..context.clone()
        })
    }

    fn start_with(&self, context: Context) -> Result<Pipeline> {
        let context = Context { metrics: self.metrics.clone(), ..context };
        context.resources.cancellation.check()?;
        Ok(self.operator.clone().start(&self.inputs, &context)?.measured(context))
    }

    /// One line for each operator; with `measured`, what it did too.
    pub fn explain(&self, measured: bool) -> Vec<String> {
        self.lines(measured, &mut HashSet::new())
    }

    /// The inputs of an operator that several others read are shown under the first of those alone.
    fn lines(&self, measured: bool, shown: &mut HashSet<*const Metrics>) -> Vec<String> {
        let mut line = self.operator.name().to_owned();
        if !self.detail.is_empty() {
            let _ = write!(line, ": {}", self.detail);
        }
        if measured {
            let [rows, nanos, spilled] =
                [&self.metrics.rows, &self.metrics.nanos, &self.metrics.spilled_bytes]
                    .map(|count| count.load(Ordering::Relaxed));
            let spilled = (spilled > 0).then(|| format!("spilled_bytes={spilled}"));
            let extra: String = self
                .operator
                .findings()
                .into_iter()
                .chain(spilled)
                .map(|finding| format!(", {finding}"))
                .collect();
            let _ = write!(line, " (rows={rows}, time={:.3} ms{extra})", nanos as f64 / 1e6);
        }
        if !shown.insert(Arc::as_ptr(&self.metrics)) && !self.inputs.is_empty() {
            return vec![format!("{line} (as above)")];
        }
        let below =
            self.inputs.iter().flat_map(|input| input.lines(measured, shown)).map(|line| format!("  {line}"));
        [line].into_iter().chain(below).collect()
    }
}

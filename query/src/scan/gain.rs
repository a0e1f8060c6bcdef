//! What a plan would give if one of its scans read more.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;

use super::{Scan, ScanOperator, Split};
use crate::plan::Plan;

impl Plan {
    /// What its topmost operator reads of Parquet files, if that is a scan.
    fn own_scan(&self) -> Option<&Arc<Scan>> {
        (&*self.operator as &dyn Any).downcast_ref::<ScanOperator>().map(|operator| &operator.scan)
    }

    /// Its scans of Parquet files.
    pub fn scans(&self) -> Vec<&Arc<Scan>> {
        let mut seen = HashSet::new();
        let mut waiting = vec![self];
        let mut scans = Vec::new();
        while let Some(plan) = waiting.pop() {
            scans.extend(plan.own_scan());
            waiting.extend(plan.inputs.iter().filter(|input| seen.insert(Arc::as_ptr(&input.metrics))));
        }
        scans
    }

    /// The rows that it would gain if `scan` read `splits` too. That is `None` if the scan's rows do not
    /// add to the result one by one, as under a grouping or a limit.
    pub fn rows_gained(&self, scan: &Arc<Scan>, splits: &[Split]) -> Option<Self> {
        if self.own_scan().is_some_and(|own| Arc::ptr_eq(own, scan)) {
            return Some(Self::scan(scan.clone(), splits.to_vec()));
        }
        (0..self.inputs.len()).filter(|&input| self.operator.takes_rows_singly(input)).find_map(|input| {
            let gained = self.inputs[input].rows_gained(scan, splits)?;
            let mut inputs = self.inputs.to_vec();
            inputs[input] = gained;
            Some(Self { inputs: inputs.into(), metrics: Arc::default(), ..self.clone() })
        })
    }
}

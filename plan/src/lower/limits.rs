//! Lowers OFFSET and LIMIT together with the operator beneath, where that spares it most of its work.

use lakebed_format::{Predicate, Result};
use lakebed_query::{Plan as Physical, Split};
use lakebed_table::engine::{EngineTable, Read};

use super::{Layout, Lowering};
use crate::logical::{Operator, Plan, Relation, Scan, listed};

impl Lowering<'_> {
    /// At most `take` rows of `input`, after the first `skip`.
    pub(super) fn limit(&self, input: &Plan, skip: usize, take: Option<usize>) -> Result<Physical> {
        let is_shared = self.repeated.contains_key(&input.address());
        let (rows, skip) = match (input.operator(), take) {
            (Operator::Sort(keys), Some(take)) => {
                let sorted = input.input();
                let first = self.sort(sorted, self.plan(sorted)?, keys, Some(skip.saturating_add(take)))?;
                return Ok(if skip == 0 { first } else { first.limit(skip, take) });
            }
            (Operator::Aggregate(groups), Some(take))
                if groups.calls.is_empty() && !groups.keys.is_empty() && skip == 0 && !is_shared =>
            {
                let keys = || groups.keys.iter().map(|(_, key)| key);
                let lowered = self.expressions(keys(), &Layout::of(input.input().columns()))?;
                let detail = format!("by {}; until there are {take}", listed(keys()));
                (self.plan(input.input())?.some_distinct(lowered, take).described(detail), 0)
            }
            (Operator::Scan(scan), Some(take))
                if !is_shared && let Relation::Remote(table) = &scan.source.relation =>
            {
                (self.remote_scan(scan, table, Some(skip.saturating_add(take)))?, skip)
            }
            (Operator::Scan(scan), _) if skip > 0 && scan.filter.is_empty() && !is_shared => {
                self.scan_after(scan, skip as u64)?
            }
            _ => (self.plan(input)?, skip),
        };
        Ok(rows.limit(skip, take.unwrap_or(usize::MAX)))
    }

    /// A scan that leaves out some of the first `skip` rows without reading them, and how many are still to be skipped.
    fn scan_after(&self, scan: &Scan, mut skip: u64) -> Result<(Physical, usize)> {
        let description = format!("after {skip} rows");
        let rows = match &scan.source.relation {
            Relation::Table { table, buckets: None, target: None } => {
                table.note_read(|| Read::Where(Predicate::TRUE));
                let mut files = Vec::new();
                for file in table.prune(&Predicate::TRUE, None)?.files {
                    match (skip > 0).then(|| file.after_first(skip)) {
                        None => files.push(file),
                        Some(Err(rows)) => skip -= rows,
                        Some(Ok(rest)) => {
                            files.push(rest.into());
                            skip = 0;
                        }
                    }
                }
                self.parquet_scan(scan, table.schema(), |_, _| Ok((table.splits(&files), description)))?
            }
            Relation::Parquet(files)
                if scan.columns.iter().all(|(_, at)| scan.source.relation.refusal(*at).is_none()) =>
            {
                let mut splits = files.files.iter().flat_map(Split::of_open_file).peekable();
                while let Some(split) = splits.next_if(|split| split.rows() <= skip) {
                    skip -= split.rows();
                }
                self.parquet_scan(scan, &files.schema, |_, _| Ok((splits.collect(), description)))?
            }
            _ => self.scan(scan)?,
        };
        Ok((rows, skip as usize))
    }
}

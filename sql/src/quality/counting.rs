//! Counts the rows that fail quality rules. The rules that look at one row at a time share a scan. Where such a rule has
//! been counted at an earlier version, only the rows that have gone or come since are read.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use arrow::datatypes::DataType;
use lakebed_catalog::Catalog;
use lakebed_catalog::jobs::{Baseline, Verdict};
use lakebed_format::convert::{convert, native_values};
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_plan::{BindOptions, Planner, reference};
use lakebed_syntax::compose::{self, quoted};
use lakebed_syntax::{Privileges, parse_expression, parse_query};
use lakebed_table::engine::EngineTable;
use lakebed_table::{Table, Version};
use lakebed_txlog::{Object, ObjectId, RuleDefinition, RuleTest};

use super::queries;

/// The state of a table that is checked.
pub(super) struct Subject {
    table: Table,
    /// The full name that the table has now.
    pub path: Vec<String>,
    /// The version of the lake, unless an open transaction has changed the table.
    pub version: Option<Version>,
    /// The last version up to that one which changed the table.
    pub last_change: Option<Version>,
    /// Whether the check is of an earlier version.
    pub is_past: bool,
}

impl Subject {
    /// `table` as the statement of `catalog` has it, or else as it was in the `past`.
    pub fn new(catalog: &Catalog, table: &Table, past: Option<Table>) -> Result<Self> {
        let (path, is_past) = (catalog.path(table.object()), past.is_some());
        let table = past.unwrap_or_else(|| table.clone());
        let last_change = table.view().last_change(|_| true)?.map(|change| change.version);
        let committed = catalog.committed_version();
        let version =
            last_change.is_none_or(|last| last <= committed).then(|| table.version().min(committed));
        Ok(Self { table, path, version, last_change: version.and(last_change), is_past })
    }
}

pub(super) struct Count {
    /// The rows of the table.
    pub rows: u64,
    /// The rows that the rule has found.
    pub found: u64,
    /// The rows that were read for that.
    pub scanned: u64,
    pub baseline: Option<Baseline>,
}

/// Rules whose SQL means the same in one query: they have one owner, one context and one name for the table.
struct Group<'a> {
    planner: Planner,
    subject: &'a Subject,
    rules: Vec<(ObjectId, &'a RuleDefinition)>,
}

/// Whether the count of `test` follows from the table's rows alone, so that it stands while they do.
fn depends_on_rows_alone(test: &RuleTest) -> bool {
    !matches!(test, RuleTest::Freshness { .. } | RuleTest::RowCount(_)) && !reads_other_tables(test)
}

/// Whether `test` may read more of the lake than its own table.
pub(super) fn reads_other_tables(test: &RuleTest) -> bool {
    match test {
        RuleTest::References { .. } | RuleTest::Query(_) => true,
        // A user's function may be replaced at any time.
        RuleTest::Check(condition) => !parse_expression(condition).is_ok_and(|condition| {
            !compose::reads_a_table(&condition)
                && !compose::calls(&condition, |name| reference::value_function(name).is_none())
        }),
        _ => false,
    }
}

impl Group<'_> {
    /// The numbers in the one row of `sql`. In the past, all tables that it reads are at the subject's version.
    fn numbers(&self, sql: &str) -> Result<Vec<u64>> {
        let (query, Subject { table, path, is_past, .. }) = (parse_query(sql)?, self.subject);
        let mut options = BindOptions::default();
        if *is_past {
            // The table of this name may have had other columns then, so its own past comes first.
            options
                .pinned
                .insert(self.planner.catalog.table(path, Privileges::SELECT)?.object().id, table.clone());
            for (id, other) in self.planner.bind_with(&query, &options)?.reads.tables {
                if let Entry::Vacant(place) = options.pinned.entry(id) {
                    place.insert(
                        self.planner
                            .catalog
                            .readable_past(&other.name(), other.at_version(table.version()))?,
                    );
                }
            }
        }
        let mut batches = self.planner.query_with(&query, &options)?.execute(&self.planner.context)?;
        let row = batches.find(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
        let row = row.ok_or_else(|| Error::internal("a count has no row"))??;
        row.columns()
            .iter()
            .map(|count| Ok(native_values::<i64>(&convert(count, &DataType::Int64)?)[0] as u64))
            .collect()
    }

    /// The digest under which the count of `rule` can be kept, if it can.
    fn digest(&self, rule: &RuleDefinition) -> Result<Option<String>> {
        let Subject { table, path, version, is_past, .. } = self.subject;
        if *is_past || version.is_none() || table.has_ttl()? || !depends_on_rows_alone(&rule.test) {
            return Ok(None);
        }
        // Binding also shows that the owner may still read the table.
        let bound = self.planner.bind(&*parse_query(&queries::count_alone(rule, path))?)?;
        let all = (
            env!("CARGO_PKG_VERSION"),
            table.object().id,
            table.schema().fields(),
            &rule.test,
            &rule.settings.time_zone,
        );
        let all = serde_json::to_vec(&all).map_err(Error::internal)?;
        Ok(bound.reads.unsteady.is_none().then(|| blake3::hash(&all).to_hex()[..32].to_owned()))
    }

    /// The counts of `rules` in all rows. They share one scan, unless there is only one.
    fn count_all(&self, rules: &[&RuleDefinition]) -> Result<Vec<Count>> {
        let sql = match rules {
            [rule] => queries::count_alone(rule, &self.subject.path),
            _ => queries::one_scan(rules, &quoted(&self.subject.path)),
        };
        let numbers = self.numbers(&sql)?;
        let count =
            |found: &u64| Count { rows: numbers[0], found: *found, scanned: numbers[0], baseline: None };
        Ok(numbers[1..].iter().map(count).collect())
    }

    /// The counts of `rules`, from what they were at the version `since`. It gives `None` if a scan would be no slower.
    fn count_changes(
        &self,
        rules: &[&RuleDefinition],
        since: Version,
        before: &[u64],
    ) -> Result<Option<Vec<Count>>> {
        let Subject { table, path, version: Some(version), .. } = self.subject else { return Ok(None) };
        if since > *version || !table.has_changes_after(since)? {
            return Ok(None);
        }
        let rows = table.totals()?.rows;
        let changes = table.view().history_after(since)?;
        let changed_rows: u64 = changes
            .iter()
            .filter(|change| change.changes_rows())
            .map(|change| change.added.rows + change.removed.rows)
            .sum();
        let [gone, come] = match changed_rows {
            0 => [(); 2].map(|()| vec![0; rules.len() + 1]),
            _ if changed_rows >= rows
                || rules.iter().any(|rule| queries::row_condition(&rule.test).is_none()) =>
            {
                return Ok(None);
            }
            _ => {
                let count = |types| {
                    self.numbers(&queries::one_scan(
                        rules,
                        &queries::changed_rows(path, [since, *version], types),
                    ))
                };
                [count("'DELETE', 'UPDATE_BEFORE'")?, count("'INSERT', 'UPDATE_AFTER'")?]
            }
        };
        let count = |(position, before): (usize, &u64)| {
            let found = (before + come[position + 1]).checked_sub(gone[position + 1])?;
            Some(Count { rows, found, scanned: gone[0] + come[0], baseline: None })
        };
        Ok(before.iter().enumerate().map(count).collect())
    }

    fn count(&self, counts: &mut BTreeMap<ObjectId, Result<Count>>) -> Result<()> {
        let verdicts = self.planner.catalog.job_states::<Verdict>()?;
        // The rules of one entry share a scan: of the changes since a version, or of the table. Some need their own.
        let mut scans = BTreeMap::<(Option<Version>, Option<ObjectId>), Vec<_>>::new();
        for (id, rule) in &self.rules {
            let digest = self.digest(rule).unwrap_or_default();
            let baseline = verdicts.0.get(id).and_then(|verdict| verdict.baseline.as_ref());
            // The verdicts are about the trunk's rows.
            let is_on_trunk = self.planner.catalog.branch_id().is_none();
            let baseline =
                baseline.filter(|baseline| is_on_trunk && Some(&baseline.digest) == digest.as_ref());
            let alone = queries::row_condition(&rule.test).is_none().then_some(*id);
            let before = baseline.map_or(0, |baseline| baseline.rows_failed);
            scans
                .entry((baseline.map(|baseline| baseline.version), alone))
                .or_default()
                .push((*id, *rule, digest, before));
        }
        for ((since, _), members) in scans {
            let (rules, before): (Vec<_>, Vec<_>) =
                members.iter().map(|(_, rule, _, before)| (*rule, *before)).unzip();
            // A condition may fail on a row that has gone since, which a scan of the table does not meet.
            let from_changes =
                since.and_then(|since| self.count_changes(&rules, since, &before).ok().flatten());
            let found: Vec<Result<Count>> = match from_changes.map_or_else(|| self.count_all(&rules), Ok) {
                Ok(found) => found.into_iter().map(Ok).collect(),
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                Err(error) if rules.len() == 1 => vec![Err(error)],
                // One rule that cannot run must not hide what the others find.
                Err(_) => rules.iter().map(|rule| Ok(self.count_all(&[rule])?.remove(0))).collect(),
            };
            for ((id, _, digest, _), count) in members.into_iter().zip(found) {
                let with_baseline = |count: Count| {
                    let kept = digest.zip(self.subject.version);
                    Count {
                        baseline: kept.map(|(digest, version)| Baseline {
                            digest,
                            version,
                            rows_failed: count.found,
                        }),
                        ..count
                    }
                };
                counts.insert(id, count.map(with_baseline));
            }
        }
        self.planner.context.resources.cancellation.check()
    }
}

/// The count of each of `rules`, or why it could not be had. Each rule reads with its owner's rights.
pub(super) fn count(
    planner: &Planner,
    subject: &Subject,
    rules: &[Arc<Object>],
) -> Result<BTreeMap<ObjectId, Result<Count>>> {
    let mut groups = BTreeMap::<_, Group<'_>>::new();
    for (object, rule) in rules.iter().filter_map(|object| Some((object, object.as_rule()?))) {
        let (owner, settings) = (planner.catalog.as_owner_of(object)?, &rule.settings);
        let key = (owner.principal_ids(), &settings.context, &settings.time_zone, queries::alias(rule));
        let planner = planner.with_catalog(owner).for_stored(&settings.context, &settings.time_zone);
        groups
            .entry(key)
            .or_insert(Group { planner, subject, rules: Vec::new() })
            .rules
            .push((object.id, rule));
    }
    let mut counts = BTreeMap::new();
    groups.values().try_for_each(|group| group.count(&mut counts)).map(|()| counts)
}

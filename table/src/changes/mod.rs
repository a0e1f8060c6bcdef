//! The change feed. It follows from the files that versions added and the positions that they deleted.

mod events;
mod expired;
mod pairs;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, StringViewArray, TimestampMicrosecondArray};
use lakebed_format::{Error, Field, Predicate, Result, Schema, Type, lineage};
use lakebed_query::{Context, Expr, Plan, Scan};
use lakebed_txlog::{Mark, Version};

use crate::reads::Read;
use crate::rows::{RowSet, scan_of};
use crate::{Batches, Table};
use expired::{drop_outlived_inserts, without_expired};

/// The names of the columns that follow a table's own.
pub const CHANGE_COLUMNS: [&str; 3] = ["__change_type", "__commit_version", "__commit_timestamp"];

/// Which changes of a row are given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeMode {
    /// How it differs between the two versions, with the version of its last change.
    #[default]
    Standard,
    /// What each version did to it.
    Original,
    /// The row as it was first inserted.
    AppendOnly,
}

/// What happened to a row. Within a version, changes come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is the value of `__change_type` of that name")]
pub enum ChangeKind {
    Delete,
    UpdateBefore,
    UpdateAfter,
    Insert,
}

/// Describes a read of the changes of a [`Table`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ChangesBuilder {
    table: Table,
    from: Version,
    mode: ChangeMode,
    columns: Option<Vec<String>>,
    has_row_ids: bool,
}

/// The changed rows of a table, which are found and not yet read.
pub struct Feed {
    /// The table at the last version.
    pub table: Table,
    /// Its columns, in types that hold every changed row.
    pub schema: Schema,
    parts: Vec<Part>,
    /// Whether these are the changes of a branch, which have no versions and may conflict.
    is_of_branch: bool,
}

/// The rows to which one version did the same.
struct Part {
    version: Version,
    time_micros: i64,
    kind: ChangeKind,
    rows: RowSet,
    /// Whether the trunk has changed these rows of a branch in another way.
    conflicts: bool,
}

impl Table {
    /// Starts to describe the changes after `from` and up to this table's version, under its columns.
    /// `from` must be [retained](Self::at_version). Compaction changes nothing; expiry and restoring do.
    pub fn changes(&self, from: Version) -> ChangesBuilder {
        ChangesBuilder {
            table: self.clone(),
            from,
            mode: ChangeMode::default(),
            columns: None,
            has_row_ids: false,
        }
    }
}

impl Table {
    /// The rows that it had at `from` and has no longer in that form, and those that it has instead. Expired ones count.
    pub(crate) fn net_changes(&self, from: Version) -> Result<[RowSet; 2]> {
        let [mut gone, mut came] = [RowSet::default(), RowSet::default()];
        for part in pairs::parts(self, self.events(from, true)?, ChangeMode::Standard)? {
            if part.kind <= ChangeKind::UpdateBefore { &mut gone } else { &mut came }.extend(&part.rows);
        }
        Ok([gone, came])
    }
}

impl ChangesBuilder {
    /// Chooses the changes. They are netted otherwise.
    pub fn mode(self, mode: ChangeMode) -> Self {
        Self { mode, ..self }
    }

    /// Returns these columns of the table, in this order.
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Adds `_row_id` after them, which is the same for all changes of one row.
    pub fn with_row_ids(self) -> Self {
        Self { has_row_ids: true, ..self }
    }

    /// Reads the changed rows by version, and within one the old rows before the new. The last columns are
    /// `__change_type` (`DELETE`, `UPDATE_BEFORE`, `UPDATE_AFTER` or `INSERT`), `__commit_version` and
    /// `__commit_timestamp`.
    pub fn read(self) -> Result<Batches> {
        let feed = self.feed()?;
        let mut fields: Vec<Field> = match &self.columns {
            Some(names) => {
                names.iter().map(|name| feed.schema.field(name).cloned()).collect::<Result<_>>()?
            }
            None => feed.schema.fields().to_vec(),
        };
        fields.extend(self.has_row_ids.then(|| lineage::field(lineage::ROW_ID).not_null()));
        let plan = feed.plan(&scan_of(&self.table, &fields, &Predicate::TRUE)?);
        let batches = plan.execute(&Context::new(self.table.lake().resources.clone()))?;
        let schema = Schema::of(fields.into_iter().chain(Feed::change_fields())).to_arrow();
        let named = schema.clone();
        let name = move |batch: Result<arrow::array::RecordBatch>| {
            Ok(arrow::array::RecordBatch::try_new(named.clone(), batch?.into_parts().1)?)
        };
        Ok(Batches::new(schema, Box::new(batches.map(name))))
    }

    pub(crate) fn feed(&self) -> Result<Feed> {
        let Self { table, from, mode, .. } = self;
        if *from > table.version() {
            return Err(Error::invalid(format!(
                "changes go forward, and version {from} is after version {}",
                table.version()
            )));
        }
        table.at_version(*from.max(&table.view().created()?.0))?;
        let is_outlived = |then: &Table| then.has_outlived_sources();
        let feed = Feed::new(table, *from, *mode, false, &is_outlived)?;
        if feed.parts.iter().any(|part| part.kind == ChangeKind::Insert) {
            table.check_sources_are_unexpired()?;
        }
        Ok(feed)
    }
}

impl Feed {
    /// The changes after `from`, as far as VACUUM has left them. With `has_initial_rows`, the rows
    /// at `from` count as inserted then. `is_outlived` says whether a version of a derived table was
    /// computed from rows that have expired.
    pub fn new(
        table: &Table,
        from: Version,
        mode: ChangeMode,
        has_initial_rows: bool,
        is_outlived: &dyn Fn(&Table) -> Result<bool>,
    ) -> Result<Self> {
        let initial = has_initial_rows.then(|| table.initial_event(from)).transpose()?;
        let events: Vec<_> =
            initial.into_iter().chain(table.events(from, mode == ChangeMode::Standard)?).collect();
        let restores: BTreeSet<Version> =
            events.iter().filter(|event| event.is_restore).map(|event| event.version).collect();
        let mut parts = without_expired(table, pairs::parts(table, events, mode)?)?;
        if mode != ChangeMode::Standard && table.object().derivation().is_some() {
            drop_outlived_inserts(table, &mut parts, is_outlived)?;
        }
        if mode == ChangeMode::AppendOnly {
            parts.retain(|part| part.kind == ChangeKind::Insert && !restores.contains(&part.version));
        }
        table.note_read(|| Read::Where(Predicate::TRUE));
        Ok(Self { parts, schema: widest_schema(table, from)?, table: table.clone(), is_of_branch: false })
    }

    /// The rows that a branch has changed, each set with its kind of change and whether it conflicts.
    pub(crate) fn of_branch(table: Table, parts: impl Iterator<Item = (ChangeKind, RowSet, bool)>) -> Self {
        let part = |(kind, rows, conflicts)| Part {
            version: table.version(),
            time_micros: 0,
            kind,
            rows,
            conflicts,
        };
        let parts = parts.filter(|(_, rows, _)| rows.count() > 0).map(part).collect();
        let mut fields = table.schema().fields().to_vec();
        fields.iter_mut().for_each(|field| field.nullable = true);
        Self { schema: Schema::of(fields), parts, table, is_of_branch: true }
    }

    /// The columns that follow the table's in this feed.
    pub fn own_fields(&self) -> Vec<Field> {
        let [kind, version, time] = Self::change_fields();
        match self.is_of_branch {
            true => vec![kind, Field::new("__is_conflict", Type::Boolean).not_null()],
            false => vec![kind, version, time],
        }
    }

    /// The columns that follow the table's in the changes between versions.
    pub fn change_fields() -> [Field; 3] {
        let [kind, version, time] = CHANGE_COLUMNS;
        [
            Field::new(kind, Type::String),
            Field::new(version, Type::BigInt),
            Field::new(time, Type::TimestampTz),
        ]
        .map(Field::not_null)
    }

    /// How many rows it has.
    pub fn count(&self) -> u64 {
        self.parts.iter().map(|part| part.rows.count()).sum()
    }

    /// Leaves out all changes but the inserts.
    pub fn inserts(mut self) -> Self {
        self.parts.retain(|part| part.kind == ChangeKind::Insert);
        self
    }

    /// The columns of `scan` for each changed row, and then the [change's own](Self::own_fields).
    pub fn plan(&self, scan: &Arc<Scan>) -> Plan {
        let plan = |Part { version, time_micros, kind, rows, conflicts }: &Part| {
            let mut own: Vec<ArrayRef> = vec![
                Arc::new(StringViewArray::from(vec![kind.name()])),
                Arc::new(Int64Array::from(vec![version.0 as i64])),
                Arc::new(
                    TimestampMicrosecondArray::from(vec![*time_micros])
                        .with_data_type(Type::TimestampTz.to_arrow()),
                ),
            ];
            if self.is_of_branch {
                own.splice(1.., [Arc::new(BooleanArray::from(vec![*conflicts])) as ArrayRef]);
            }
            let rows = Plan::scan(scan.clone(), self.table.splits(&rows.lake_files()))
                .described(format!("{} at version {version}", kind.name()));
            let columns =
                (0..rows.types().len()).map(Expr::Column).chain(own.into_iter().map(Expr::Literal)).collect();
            rows.project(columns)
        };
        let none = Part {
            version: self.table.version(),
            time_micros: 0,
            kind: ChangeKind::Insert,
            rows: RowSet::default(),
            conflicts: false,
        };
        plan(self.parts.first().unwrap_or(&none)).union(self.parts.iter().skip(1).map(plan).collect())
    }
}

impl ChangeKind {
    /// The value of `__change_type`.
    pub fn name(self) -> &'static str {
        ["DELETE", "UPDATE_BEFORE", "UPDATE_AFTER", "INSERT"][self as usize]
    }
}

/// A restore may take out rows that have a wider type than the column gets back, or that lack the column.
fn widest_schema(table: &Table, from: Version) -> Result<Schema> {
    let mut fields = table.schema().fields().to_vec();
    for entry in table.view().history_after(from)?.iter().filter(|entry| entry.marks.contains(&Mark::Restore))
    {
        let before = table
            .snapshot
            .at_version(Version(entry.version.0 - 1))
            .and_then(|before| table.within(&before))
            .ok();
        for field in &mut fields {
            let then = before.as_ref().and_then(|before| before.schema().field_of(field.id).ok());
            field.nullable |= then.is_none_or(|then| then.nullable);
            if let Some(wider) = then.filter(|then| field.data_type.widens_to(&then.data_type)) {
                field.data_type = wider.data_type.clone();
            }
        }
    }
    Ok(Schema::of(fields))
}

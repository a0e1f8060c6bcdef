//! A Lakebed table as an Iceberg table, over the same data files.
//!
//! An export is the put-if-absent of the next `v<n>.metadata.json`. It adds a snapshot for each version
//! since the export before, whose sequence number is that version. The log knows nothing of it, so one
//! that is cut short is simply made again.

mod describe;
mod folder;
mod manifests;
mod seal;
mod sweep;
mod verify;

use lakebed_format::{Error, ErrorKind, Result};
use lakebed_txlog::{HistoryEntry, Log, Mark, ObjectId, Snapshot, Spelling, Version};

pub use describe::{Settings, check, describe};
pub use folder::{Export, Folder};
pub use sweep::{copies, garbage, pinned_versions};
pub use verify::{problems, repair};

use crate::metadata::{self, LogEntry, Metadata, Reference};
use manifests::Manifests;

/// Each lost race is another's export.
const MAX_RACES: usize = 64;
/// In a snapshot's summary: when the export that added it was made.
const EXPORTED_MS: &str = "lakebed.exported-ms";

/// Brings the export of a table up to its newest version, and returns it.
pub fn export(log: &Log, table: ObjectId) -> Result<Export> {
    publish(log, table, Aim::Advance)?.ok_or_else(|| Error::not_found("the table was dropped"))
}

/// Takes the snapshots that VACUUM has given up out of a table's export, if it has one.
pub fn trim(log: &Log, table: ObjectId) -> Result<()> {
    // A moved table that its format version cannot say has no export to mend.
    publish(log, table, Aim::Trim)
        .map(drop)
        .or_else(|error| if error.kind() == ErrorKind::Invalid { Ok(()) } else { Err(error) })
}

/// Whether a table has an export that has not seen `version`.
pub fn is_behind(folder: &Folder, version: Version) -> Result<bool> {
    Ok(folder.current()?.is_some_and(|export| export.version() < version))
}

#[derive(Clone, Copy, PartialEq)]
enum Aim {
    Trim,
    Advance,
    /// To build on no export up to this one, as its files are damaged.
    Replace(u64),
}

fn publish(log: &Log, table: ObjectId, mut aim: Aim) -> Result<Option<Export>> {
    let folder = match Folder::within(&log.last_known(), table) {
        None => Folder::within(&*log.latest()?, table),
        known => known,
    };
    let Some(folder) = folder else { return Ok(None) };
    let (mut wanted, is_advancing) = (None, aim != Aim::Trim);
    for _ in 0..MAX_RACES {
        // In this order, so that the lake is never older than its export.
        let (current, lake) = (folder.newest()?, log.latest()?);
        let is_first = current.is_none();
        // A first export that is under way may be of a version that is gone, so a VACUUM takes its number.
        if lake.object(table).is_none() || (is_first && !is_advancing && !folder.has_begun_first()?) {
            return Ok(None);
        }
        let (horizon, number) =
            (lake.horizon(Some(table)), current.as_ref().map_or(1, |(number, _)| number + 1));
        let is_retained =
            |snapshot: &metadata::Snapshot| horizon.retains(Version(snapshot.sequence_number as u64));
        let base = current.and_then(|file| folder.parse(file).ok()).filter(|current| {
            !matches!(aim, Aim::Replace(last) if current.number <= last)
                && current.metadata.location == folder.location
                && current.metadata.snapshots.last().is_none_or(is_retained)
        });
        let newest =
            lake.table(table)?.last_change(|_| true)?.map(|change| change.version).unwrap_or_default();
        let wanted = *wanted.get_or_insert(if is_advancing { newest } else { Version(0) });
        let is_behind = base.as_ref().is_none_or(|base| base.version() < wanted);
        let has_base = base.is_some();
        let mut metadata = match base {
            Some(base) if !is_behind && base.metadata.snapshots.iter().all(is_retained) => {
                return Ok(Some(base));
            }
            Some(base) if !is_behind => Ok(base.metadata),
            base => Exporter { lake: &lake, table, folder: &folder, number }.advance(base),
        };
        metadata.iter_mut().for_each(|metadata| metadata.snapshots.retain(is_retained));
        match metadata {
            // A VACUUM that came before this export wrote its files has not seen them.
            Ok(_) if is_first && log.latest()?.last_vacuum() != lake.last_vacuum() => {}
            Ok(metadata) => folder.put(number, &with_references(metadata, &lake, table))?,
            // A VACUUM or a later export has taken what this one builds on.
            Err(error)
                if error.kind() == ErrorKind::Expired
                    && log.latest()?.last_vacuum() != lake.last_vacuum() => {}
            Err(error) if error.is_unreadable() && has_base => aim = Aim::Replace(number - 1),
            Err(error) => return Err(error),
        }
    }
    Err(Error::new(ErrorKind::Conflict, format!("other exports came first {MAX_RACES} times; try again")))
}

/// Fills in what follows from the snapshots.
fn with_references(mut metadata: Metadata, lake: &Snapshot, table: ObjectId) -> Metadata {
    let reference = |snapshot: &metadata::Snapshot, kind: &str| Reference {
        snapshot_id: snapshot.snapshot_id,
        kind: kind.to_owned(),
    };
    let (snapshots, tags) = (
        &metadata.snapshots,
        lake.object(table).and_then(|object| object.as_table()).into_iter().flat_map(|table| &table.tags),
    );
    let at =
        |version: &Version| snapshots.iter().find(|snapshot| snapshot.sequence_number as u64 == version.0);
    let spelled = |tag: &String| {
        lake.object(table).and_then(|object| object.spelling(Spelling::Tag(tag))).unwrap_or(tag).to_owned()
    };
    metadata.refs = tags
        .filter_map(|(tag, version)| Some((spelled(tag), reference(at(version)?, "tag"))))
        .filter(|(tag, _)| tag != "main")
        .collect();
    metadata.refs.extend(snapshots.last().map(|snapshot| ("main".to_owned(), reference(snapshot, "branch"))));
    metadata.current_snapshot_id = snapshots.last().map(|snapshot| snapshot.snapshot_id);
    // A gap in the log would give an instant the snapshot before the gap.
    let start = snapshots
        .windows(2)
        .rposition(|pair| pair[1].parent_snapshot_id != Some(pair[0].snapshot_id))
        .map_or(0, |gap| gap + 1);
    metadata.snapshot_log = snapshots[start..]
        .iter()
        .map(|snapshot| LogEntry { snapshot_id: snapshot.snapshot_id, timestamp_ms: snapshot.timestamp_ms })
        .collect();
    metadata.last_updated_ms = lake.store().environment().now_micros().max(lake.time_micros()) / 1000;
    metadata
}

struct Exporter<'a> {
    lake: &'a Snapshot,
    table: ObjectId,
    folder: &'a Folder,
    /// That of the metadata file that is being made.
    number: u64,
}

impl Exporter<'_> {
    fn advance(&self, base: Option<Export>) -> Result<Metadata> {
        let (view, horizon) = (self.lake.table(self.table)?, self.lake.horizon(Some(self.table)));
        let object = self.lake.object(self.table).ok_or_else(|| Error::not_found("the table was dropped"))?;
        check(object, Some(&view))?;
        let Settings { format_version, max_snapshots, .. } = Settings::of(&object.properties)?;
        let base = base.filter(|base| base.metadata.format_version == format_version);
        let mut changes = match &base {
            Some(base) => view.history_after(base.version())?,
            None => view.last_change(|_| true)?.map(|change| (*change).clone()).into_iter().collect(),
        };
        changes.retain(|change| horizon.retains(change.version));
        changes.drain(..changes.len().saturating_sub(max_snapshots));
        let mut metadata = base.map(|base| base.metadata).unwrap_or_default();
        let mut manifests = Manifests::load(self.folder, self.number, metadata.snapshots.last())?;
        for change in &changes {
            let then = self.lake.at(change.version)?;
            // A version at which it was dropped, or that the format version cannot say, has no snapshot.
            let Some(object) = then.object(self.table) else { continue };
            let view = then.table(self.table)?;
            if describe::check_version(object, Some(&view), format_version).is_err() {
                continue;
            }
            if !describe(&mut metadata, self.folder, object, change.version, format_version)? {
                (metadata.snapshots, manifests) =
                    (Vec::new(), Manifests::load(self.folder, self.number, None)?);
            }
            if !metadata.snapshots.is_empty() || change.total.files > 0 || change.origin.is_some() {
                let mut snapshot = self.snapshot(&metadata, change);
                manifests.advance(&metadata, object, &view, &mut snapshot)?;
                metadata.next_row_id =
                    snapshot.first_row_id.zip(snapshot.added_rows).map(|(first, added)| first + added);
                metadata.last_sequence_number = snapshot.sequence_number;
                metadata.snapshots.push(snapshot);
            }
        }
        let tags: Vec<_> = object
            .as_table()
            .iter()
            .flat_map(|table| table.tags.values())
            .map(|version| version.0 as i64)
            .collect();
        let first = metadata
            .snapshots
            .iter()
            .nth_back(max_snapshots - 1)
            .map_or(0, |snapshot| snapshot.sequence_number);
        metadata
            .snapshots
            .retain(|snapshot| snapshot.sequence_number >= first || tags.contains(&snapshot.sequence_number));
        Ok(metadata)
    }

    /// A snapshot that has no files yet. Its operation is settled with them, unless it is a rewrite.
    fn snapshot(&self, metadata: &Metadata, change: &HistoryEntry) -> metadata::Snapshot {
        let (parent, origin) = (metadata.snapshots.last(), change.origin.as_ref());
        let mut summary = origin.map(|origin| origin.summary.clone()).unwrap_or_default();
        summary.extend([
            ("lakebed.operation".to_owned(), change.operation.clone()),
            (EXPORTED_MS.to_owned(), (self.lake.store().environment().now_micros() / 1000).to_string()),
            ("total-files-size".to_owned(), change.total.bytes.to_string()),
        ]);
        let before = self
            .lake
            .table(self.table)
            .and_then(|view| view.last_change(|other| other.version < change.version))
            .ok()
            .flatten();
        let is_next = before
            .zip(parent)
            .is_some_and(|(before, parent)| before.version.0 as i64 == parent.sequence_number);
        summary.extend(
            (is_next && change.marks.contains(&Mark::Rewrite))
                .then(|| ("operation".to_owned(), "replace".to_owned())),
        );
        // Another engine may have taken the number of a later version for an id.
        let id = origin.map_or(change.version.0 as i64, |origin| origin.snapshot_id);
        metadata::Snapshot {
            snapshot_id: if metadata.snapshot(id).is_ok() { change.version.0 as i64 | 1 << 62 } else { id },
            parent_snapshot_id: parent.map(|parent| parent.snapshot_id),
            sequence_number: change.version.0 as i64,
            timestamp_ms: change.time_micros / 1000,
            summary,
            schema_id: Some(metadata.current_schema_id),
            first_row_id: metadata.next_row_id,
            ..metadata::Snapshot::default()
        }
    }
}

//! Where a change event stands in the log of its source.

use lakebed_files::values::Cell;
use lakebed_files::values::json::Members;

use super::event::member;

/// A place in the source's log. The texts of one key's events sort in the order in which they took effect.
#[derive(Clone, Default)]
pub(super) struct Position {
    pub text: Option<String>,
    pub is_snapshot: bool,
    /// Whether it only says where the stream was, as for a row of an incremental snapshot.
    pub is_approximate: bool,
    /// A place that its transaction was committed after.
    pub committed_after: Option<String>,
    /// The start of the texts of all places in its file, if the log is MySQL's.
    pub file: Option<String>,
    /// When the change was made, by the source's clock.
    pub source_millis: Option<u64>,
}

fn padded(number: u128) -> String {
    format!("{number:024}")
}

fn number(members: &Members<'_>, name: &str) -> Option<u128> {
    member(members, name)?.text().parse().ok()
}

/// The first part of PostgreSQL's `sequence`: the last commit before the event's own. The inner value is
/// missing for the first transaction of a stream.
fn last_commit(source: &Members<'_>) -> Option<Option<u128>> {
    let [last, _] = serde_json::from_str::<[Option<String>; 2]>(&member(source, "sequence")?.text()).ok()?;
    last.map(|last| last.parse()).transpose().ok()
}

/// An insert is logged before it waits for another transaction that holds its key, so its own place can be
/// lower than that of a change which it follows. It then stands at the last commit before its own.
fn in_postgresql(source: &Members<'_>) -> Option<String> {
    let own = number(source, "lsn")?;
    Some(match last_commit(source).flatten() {
        Some(commit) if commit >= own => format!("{}/{}", padded(commit), padded(own)),
        _ => padded(own),
    })
}

fn file_number(source: &Members<'_>) -> Option<u128> {
    member(source, "file")?.text().rsplit('.').next()?.parse().ok()
}

/// All changes of a compressed transaction have one place, and their rows are counted anew for each
/// statement. Only the time at which the connector handled them tells their order.
fn in_mysql(envelope: &Members<'_>, source: &Members<'_>) -> Option<String> {
    let file = file_number(source)?;
    let handled_nanos = [("ts_ns", 1), ("ts_us", 1000), ("ts_ms", 1_000_000)]
        .into_iter()
        .find_map(|(name, unit)| number(envelope, name)?.checked_mul(unit));
    let within = handled_nanos.or_else(|| number(source, "row")).unwrap_or(0);
    Some([file, number(source, "pos")?, within].map(padded).join("/"))
}

fn in_sql_server(source: &Members<'_>) -> Option<String> {
    let commit = member(source, "commit_lsn")?.text();
    let change = member(source, "change_lsn").map(Cell::text).unwrap_or_default();
    let serial = number(source, "event_serial_no").map(padded).unwrap_or_default();
    Some(format!("{commit}/{change}/{serial}").to_lowercase())
}

fn in_oracle(source: &Members<'_>) -> Option<String> {
    let own = number(source, "scn")?;
    Some([number(source, "commit_scn").unwrap_or(own), own].map(padded).join("/"))
}

impl Position {
    /// The place of the event `envelope`, whose member `source` says where it comes from.
    pub fn of(envelope: &Members<'_>, source: &Members<'_>) -> Self {
        Self {
            text: in_postgresql(source)
                .or_else(|| in_mysql(envelope, source))
                .or_else(|| in_sql_server(source))
                .or_else(|| in_oracle(source)),
            is_snapshot: member(envelope, "op").is_some_and(|operation| operation.text() == "r"),
            is_approximate: member(source, "snapshot").is_some_and(|kind| kind.text() == "incremental"),
            committed_after: last_commit(source).map(|commit| padded(commit.unwrap_or(u64::MAX.into()))),
            file: file_number(source).map(padded),
            source_millis: number(source, "ts_ms").and_then(|millis| millis.try_into().ok()),
        }
    }
}

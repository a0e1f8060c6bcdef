//! Keeps expired rows, and the rows that were derived from them, from arriving through the change feed.

use lakebed_format::{ErrorKind, Result, lineage};

use super::{ChangeKind, Part};
use crate::Table;
use crate::rows::{Addresses, RowSet, numbers};

fn ids_of(table: &Table, rows: &RowSet) -> Result<Addresses> {
    let columns = table.read_all(rows, &[lineage::field(lineage::ROW_ID)])?;
    Ok(numbers(&columns[0]).iter().copied().collect())
}

/// Takes the rows with the `wanted` ids out of `rows`, and returns them.
fn take_with_ids(table: &Table, rows: &mut RowSet, wanted: &Addresses) -> Result<RowSet> {
    let columns = table.read_all(rows, &[lineage::ROW_ID, lineage::ADDRESS].map(lineage::field))?;
    let [ids, addresses] = [0, 1].map(|column| numbers(&columns[column]));
    let found = ids.iter().zip(&addresses).filter(|(id, _)| wanted.contains(**id));
    Ok(rows.take_all(&found.map(|(_, address)| *address).collect()))
}

/// No expired row arrives. An update to one is the deletion of what the row was before, and deletions
/// stay, as whoever keeps a copy must learn of them. A row that a later update has renewed keeps its history.
pub(super) fn without_expired(table: &Table, mut parts: Vec<Part>) -> Result<Vec<Part>> {
    if !table.has_ttl()? {
        return Ok(parts);
    }
    let mut renewed = Addresses::new();
    let mut ended = Addresses::new();
    let mut deletions = Vec::new();
    // The new rows of an update come right after its old ones.
    for part in parts.iter_mut().rev() {
        match part.kind {
            ChangeKind::Insert | ChangeKind::UpdateAfter => {
                let mut expired = table.take_expired(&mut part.rows)?;
                if !renewed.is_empty() {
                    part.rows.extend(&take_with_ids(table, &mut expired, &renewed)?);
                }
                if part.kind == ChangeKind::UpdateAfter {
                    ended = ids_of(table, &expired)?;
                    renewed |= ids_of(table, &part.rows)?;
                }
            }
            ChangeKind::UpdateBefore if !ended.is_empty() => {
                let rows = take_with_ids(table, &mut part.rows, &ended)?;
                deletions.push(Part { kind: ChangeKind::Delete, rows, ..*part });
            }
            _ => {}
        }
    }
    parts.extend(deletions);
    parts.retain(|part| part.rows.count() > 0);
    parts.sort_by_key(|part| (part.version, part.kind));
    Ok(parts)
}

/// Of the rows that a refresh computed from sources that have expired since, only those arrive that no
/// later refresh has deleted.
pub(super) fn drop_outlived_inserts(
    table: &Table,
    parts: &mut Vec<Part>,
    is_outlived: &dyn Fn(&Table) -> Result<bool>,
) -> Result<()> {
    let mut deleted_later = Vec::new();
    for part in parts.iter_mut().rev() {
        if part.kind == ChangeKind::Delete {
            deleted_later.push(part.rows.clone());
        } else if part.kind == ChangeKind::Insert && !deleted_later.is_empty() {
            let is_dropped = match table.at_version(part.version) {
                Ok(then) => is_outlived(&then)?,
                Err(error) if error.kind() == ErrorKind::Expired => table.snapshot.has_any_ttl(),
                Err(error) => return Err(error),
            };
            if is_dropped {
                let mut deleted = RowSet::default();
                deleted_later.iter().for_each(|rows| deleted.extend(rows));
                take_with_ids(table, &mut part.rows, &ids_of(table, &deleted)?)?;
            }
        }
    }
    parts.retain(|part| part.rows.count() > 0);
    Ok(())
}

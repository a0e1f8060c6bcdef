//! Matches the rows that a branch has changed with the trunk's, by key or else by row id.
//!
//! The change feed gives the branch's side. The trunk is asked only for those keys or ids, so its own changes cost
//! nothing, and none of its history is needed. Rows are compared by their values, and those are read only where the
//! rows' ids and versions leave the answer open.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use arrow::row::{RowConverter, SortField};
use lakebed_format::key::Keys;
use lakebed_format::{Field, Result, lineage};
use lakebed_txlog::Version;

use super::columns::Columns;
use super::conflict::{OnConflict, Sides};
use super::rows::{RowChanges, Successor, live_rows};
use crate::Table;
use crate::changes::ChangeKind;
use crate::index::{distinct, key_text, rows_hit};
use crate::rows::{Addresses, RowSet, numbers};

/// About what one changed row takes while it is matched. So many as fit a quarter of the memory limit go at a time.
const BYTES_PER_ROW: usize = 256;
/// An error names so many of a table's conflicting rows.
const MAX_EXAMPLES: usize = 5;

/// What the branch has done to the rows of a table, and what a merge does to the trunk's.
pub(super) fn compare(
    tables: Sides<&Table>,
    columns: &Columns,
    on_conflict: OnConflict,
) -> Result<RowChanges> {
    let [mut gone, mut came] = match columns.has_restored_fields() {
        true => [live_rows(tables.base)?, live_rows(tables.branch)?],
        false => tables.branch.net_changes(tables.base.version())?,
    };
    // A row counts as absent only if the TTLs of both sides say so. Otherwise the TTL of one would hide a change.
    let ttl = |table: &Table| table.settings.ttl.as_ref().map(|(column, duration)| (column.id, *duration));
    let has_same_ttl = ttl(tables.trunk) == ttl(tables.branch);
    let expired = if has_same_ttl { tables.branch.take_expired(&mut gone)? } else { RowSet::default() };
    tables.branch.take_expired(&mut came)?;
    let is_by_key = has_common_key(tables);
    let (mut changes, mut expired_ids) = (RowChanges::default(), Addresses::new());
    if !is_by_key {
        for batch in tables.branch.read(&expired.lake_files(), &[lineage::field(lineage::ROW_ID)])? {
            expired_ids.extend(numbers(batch?.column(0)).iter().copied());
        }
        // A new file that stores no row ids holds only new rows, and those match nothing.
        for (entry, positions) in came.clone().files() {
            if entry.changed > tables.base.version() && !entry.file.stats.contains_key(&lineage::ROW_ID) {
                came.of_file(entry).clear();
                changes.by_kind[ChangeKind::Insert as usize].of_file(entry).clone_from(positions);
                changes.written.of_file(entry).clone_from(positions);
            }
        }
    }
    let identity = if is_by_key { widest_key(tables)? } else { vec![lineage::field(lineage::ROW_ID)] };
    let rows_at_once = (tables.trunk.lake().resources.memory.limit_bytes() / 4 / BYTES_PER_ROW).max(1);
    let lots = (gone.count() + came.count()).div_ceil(rows_at_once as u64);
    let matcher = Matcher {
        tables,
        fields: columns.of_sides(),
        identity,
        is_by_key,
        has_same_ttl,
        expired_ids,
        on_conflict,
        lots,
    };
    (0..lots).try_for_each(|lot| matcher.match_lot(lot, &gone, &came, &mut changes))?;
    changes.successors.sort_unstable_by_key(|successor| successor.address);
    Ok(changes)
}

/// Whether all sides have the same primary key, by which their rows are then matched.
pub(super) fn has_common_key(tables: Sides<&Table>) -> bool {
    let keys = tables.map(|table| table.definition().key.as_ref().map(|key| &key.fields));
    keys.base.is_some() && keys.base == keys.trunk && keys.base == keys.branch
}

/// The columns of the key that all sides have, in types that hold the keys of each.
fn widest_key(tables: Sides<&Table>) -> Result<Vec<Field>> {
    let mut key = tables.base.key_fields()?;
    for side in [tables.trunk, tables.branch] {
        for (field, other) in key.iter_mut().zip(side.key_fields()?) {
            if field.data_type.widens_to(&other.data_type) {
                field.data_type = other.data_type;
            }
        }
    }
    Ok(key)
}

/// Whether `trunk` has just the rows of `base`, none of which was changed after the version `since`.
pub(super) fn has_same_rows(base: &Table, trunk: &Table, since: Version) -> Result<bool> {
    if trunk.is_unchanged_since(since)? {
        return Ok(true);
    }
    // The trunk's history may be gone, and may have held nothing but compactions.
    let ids = |table: &Table| {
        let (mut ids, mut last_change) = (Addresses::new(), 0);
        let fields = [lineage::ROW_ID, lineage::CHANGED].map(lineage::field);
        for batch in table.read(&live_rows(table)?.lake_files(), &fields)? {
            let batch = batch?;
            ids.extend(numbers(batch.column(0)).iter().copied());
            last_change = numbers(batch.column(1)).iter().copied().fold(last_change, u64::max);
        }
        Ok::<_, lakebed_format::Error>((ids, last_change))
    };
    let (now, last_change) = ids(trunk)?;
    Ok(last_change <= since.0 && now == ids(base)?.0)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Base,
    Trunk,
    Branch,
}

/// One row of one side.
#[derive(Clone, Copy)]
struct Row {
    side: Side,
    address: u64,
    id: u64,
    /// The same id with the same version has the same values.
    changed: u64,
}

/// The rows of some keys or ids, each with its key or id at the same place in `identities`.
#[derive(Default)]
struct Lot {
    identities: Keys,
    rows: Vec<Row>,
}

/// The rows of each side that have one key or id. Only a key that is not enforced has several on a side.
fn by_side(rows: &[Row]) -> Sides<&[Row]> {
    let (base, rest) = rows.split_at(rows.partition_point(|row| row.side == Side::Base));
    let (trunk, branch) = rest.split_at(rest.partition_point(|row| row.side == Side::Trunk));
    Sides { base, trunk, branch }
}

impl Sides<&[Row]> {
    /// Whether the trunk has the very rows of the base, so that their values need no comparison.
    fn is_trunk_untouched(&self) -> bool {
        let version = |row: &Row| (row.id, row.changed);
        self.base.iter().map(version).eq(self.trunk.iter().map(version))
    }
}

/// A hash of the values of each of some rows, in the order of their addresses.
struct Digests(Vec<(u64, [u8; 16])>);

impl Digests {
    fn read(table: &Table, rows: &RowSet, fields: &[Field]) -> Result<Self> {
        let converter = RowConverter::new(
            fields.iter().map(|field| SortField::new(field.data_type.to_arrow())).collect(),
        )?;
        let (mut addresses, mut digests) = (rows.addresses(), Vec::new());
        for batch in table.read(&rows.lake_files(), fields)? {
            for (values, address) in converter.convert_columns(batch?.columns())?.iter().zip(&mut addresses) {
                let mut digest = [0; 16];
                digest.copy_from_slice(&blake3::hash(values.data()).as_bytes()[..16]);
                digests.push((address, digest));
            }
        }
        Ok(Self(digests))
    }

    /// Those of `rows`, in an order that does not depend on theirs.
    fn of(&self, rows: &[Row]) -> Vec<[u8; 16]> {
        let digest = |row: &Row| self.0[self.0.partition_point(|(address, _)| *address < row.address)].1;
        let mut digests = Vec::from_iter(rows.iter().map(digest));
        digests.sort_unstable();
        digests
    }
}

struct Matcher<'a> {
    tables: Sides<&'a Table>,
    /// The merged columns, as each side is read.
    fields: Sides<Vec<Field>>,
    /// The columns by which rows are matched.
    identity: Vec<Field>,
    is_by_key: bool,
    has_same_ttl: bool,
    /// The ids of the rows that the branch has started with and changed, and whose old values have expired.
    expired_ids: Addresses,
    on_conflict: OnConflict,
    /// The keys or ids are divided into so many lots by their hashes.
    lots: u64,
}

impl Matcher<'_> {
    /// Adds those of `rows` that belong to the lot `number`.
    fn read_into(&self, lot: &mut Lot, number: u64, side: Side, rows: &RowSet) -> Result<()> {
        // The branch can read the rows that it started with, and may have rewritten them since.
        let table = if side == Side::Trunk { self.tables.trunk } else { self.tables.branch };
        let lineage = [lineage::ADDRESS, lineage::ROW_ID, lineage::CHANGED].map(lineage::field);
        let (hasher, mut identities) = (BuildHasherDefault::<DefaultHasher>::default(), Keys::default());
        for batch in table.read(&rows.lake_files(), &[&lineage[..], &self.identity].concat())? {
            let batch = batch?;
            let [address, id, changed] = [0, 1, 2].map(|column| numbers(batch.column(column)));
            identities.clear();
            identities.extend(&self.identity, &batch.columns()[lineage.len()..])?;
            for row in 0..batch.num_rows() {
                if self.lots == 1 || hasher.hash_one(identities.get(row)) % self.lots == number {
                    lot.identities.push(identities.get(row));
                    lot.rows.push(Row { side, address: address[row], id: id[row], changed: changed[row] });
                }
            }
        }
        Ok(())
    }

    /// The trunk's rows that have the keys or the ids of `lot`, and its tombstones with those keys.
    fn on_trunk(&self, lot: &Lot) -> Result<[RowSet; 2]> {
        let trunk = self.tables.trunk;
        let [mut rows, tombstones] = if self.is_by_key {
            let hits = trunk.find(&distinct(&lot.identities))?;
            [true, false].map(|is_row| rows_hit(hits.iter().filter(|hit| hit.is_row() == is_row)))
        } else {
            // Both sides give the same ids to their new rows.
            let is_common = |row: &&Row| {
                row.changed <= self.tables.base.version().0
                    || row.side == Side::Base
                    || self.expired_ids.contains(row.id)
            };
            let ids = lot.rows.iter().filter(is_common).map(|row| row.id).collect();
            [trunk.rows_with_ids(&trunk.view().files(|_, _| true)?, &ids, u64::MAX)?, RowSet::default()]
        };
        if self.has_same_ttl {
            trunk.take_expired(&mut rows)?;
        }
        Ok([rows, tombstones])
    }

    /// The keys of those of the trunk's `tombstones` that were written since the branch started.
    fn newly_deleted_keys(&self, number: u64, tombstones: &RowSet) -> Result<BTreeSet<Vec<u8>>> {
        let mut lot = Lot::default();
        self.read_into(&mut lot, number, Side::Trunk, tombstones)?;
        let places =
            (0..lot.rows.len()).filter(|place| lot.rows[*place].changed > self.tables.base.version().0);
        Ok(places.map(|place| lot.identities.get(place).to_vec()).collect())
    }

    /// The rows that the branch has left as they were, though it has changed others with their keys.
    fn with_same_keys(&self, lot: &Lot) -> Result<RowSet> {
        let branch = self.tables.branch;
        let is_enforced = |table: &Table| table.definition().key.as_ref().is_some_and(|key| key.is_enforced);
        if !self.is_by_key || (is_enforced(self.tables.base) && is_enforced(branch)) {
            return Ok(RowSet::default());
        }
        let changed = Addresses::from_iter(lot.rows.iter().map(|row| row.id));
        let hits = branch.find(&distinct(&lot.identities))?;
        let mut rows = rows_hit(hits.iter().filter(|hit| hit.is_row() && !changed.contains(hit.row_id)));
        branch.take_expired(&mut rows).map(|_| rows)
    }

    /// Adds what has happened to the keys or ids of the lot `number` to `changes`.
    fn match_lot(&self, number: u64, gone: &RowSet, came: &RowSet, changes: &mut RowChanges) -> Result<()> {
        let (mut lot, mut gone, mut came) = (Lot::default(), gone.clone(), came.clone());
        self.read_into(&mut lot, number, Side::Base, &gone)?;
        self.read_into(&mut lot, number, Side::Branch, &came)?;
        let (untouched, [on_trunk, tombstones]) = (self.with_same_keys(&lot)?, self.on_trunk(&lot)?);
        let newly_deleted = self.newly_deleted_keys(number, &tombstones)?;
        for (side, rows) in [(Side::Base, &untouched), (Side::Branch, &untouched), (Side::Trunk, &on_trunk)] {
            self.read_into(&mut lot, number, side, rows)?;
        }
        gone.extend(&untouched);
        came.extend(&untouched);
        let mut order = lot.identities.order();
        let is_same = |a: &u32, b: &u32| lot.identities.get(*a as usize) == lot.identities.get(*b as usize);
        for places in order.chunk_by_mut(is_same) {
            places
                .sort_unstable_by_key(|place| (lot.rows[*place as usize].side, lot.rows[*place as usize].id));
        }
        let sorted = Vec::from_iter(order.iter().map(|place| lot.rows[*place as usize]));
        let mut rest = &sorted[..];
        let groups = Vec::from_iter(order.chunk_by(is_same).filter_map(|places| {
            Some((lot.identities.get(places[0] as usize), by_side(rest.split_off(..places.len())?)))
        }));
        let sets = Sides { base: &gone, trunk: &on_trunk, branch: &came };
        let digests = self.digests(groups.iter().map(|(_, rows)| rows), sets)?;
        let mut verdicts = Verdicts::default();
        for (identity, rows) in &groups {
            if verdicts.add(*rows, newly_deleted.contains(*identity), &digests, self.on_conflict, changes)
                && changes.examples.len() < MAX_EXAMPLES
            {
                changes.examples.push(self.example(identity, rows)?);
            }
        }
        // Rows that only share a key with a changed one are written again, but they are no change.
        let unchanged = Addresses::from_iter(untouched.addresses());
        let subset = |rows: &RowSet, addresses: Vec<u64>| rows.clone().take_all(&sorted_set(addresses));
        for ((all, addresses), rows) in
            changes.by_kind.iter_mut().zip(verdicts.by_kind).zip([&gone, &gone, &came, &came])
        {
            all.extend(&subset(rows, addresses));
            all.take_all(&unchanged);
        }
        changes.deleted.extend(&subset(&on_trunk, verdicts.deleted));
        changes.replaced.extend(&subset(&on_trunk, verdicts.replaced));
        changes.written.extend(&subset(&came, verdicts.written));
        if !self.is_by_key {
            changes.deleted_by_both.extend(&subset(&gone, verdicts.deleted_by_both));
        }
        Ok(())
    }

    /// Reads the values of the rows that may equal those of another side.
    fn digests<'a>(
        &self,
        groups: impl Iterator<Item = &'a Sides<&'a [Row]>>,
        sets: Sides<&RowSet>,
    ) -> Result<Sides<Digests>> {
        let mut needed = [const { Vec::new() }; 3];
        for rows in groups {
            let trunk = if rows.is_trunk_untouched() { &[] } else { rows.trunk };
            let sides = [rows.base, trunk, rows.branch];
            for (own, addresses) in sides.iter().zip(&mut needed) {
                if sides.iter().filter(|other| other.len() == own.len()).count() > 1 {
                    addresses.extend(own.iter().map(|row| row.address));
                }
            }
        }
        let [base, trunk, branch] = needed;
        let read = |table, rows: &RowSet, addresses, fields: &[Field]| {
            Digests::read(table, &rows.clone().take_all(&sorted_set(addresses)), fields)
        };
        Ok(Sides {
            base: read(self.tables.branch, sets.base, base, &self.fields.base)?,
            trunk: read(self.tables.trunk, sets.trunk, trunk, &self.fields.trunk)?,
            branch: read(self.tables.branch, sets.branch, branch, &self.fields.branch)?,
        })
    }

    /// A conflicting row as messages show it.
    fn example(&self, identity: &[u8], rows: &Sides<&[Row]>) -> Result<String> {
        if self.is_by_key {
            return Ok(key_text(&self.identity, identity));
        }
        match rows.trunk.first() {
            Some(row) => self.tables.trunk.row_text(row.address),
            None => Ok(format!(
                "_row_id = {}",
                rows.base.iter().chain(rows.branch).next().map_or(0, |row| row.id)
            )),
        }
    }
}

fn sorted_set(mut addresses: Vec<u64>) -> Addresses {
    addresses.sort_unstable();
    addresses.into_iter().collect()
}

/// The addresses of one lot's rows, by what becomes of them. The members are those of [`RowChanges`].
#[derive(Default)]
struct Verdicts {
    by_kind: [Vec<u64>; 4],
    deleted: Vec<u64>,
    replaced: Vec<u64>,
    written: Vec<u64>,
    deleted_by_both: Vec<u64>,
}

impl Verdicts {
    /// Decides what becomes of the `rows` of one key or id, and returns whether they conflict.
    fn add(
        &mut self,
        rows: Sides<&[Row]>,
        has_new_tombstone: bool,
        digests: &Sides<Digests>,
        on_conflict: OnConflict,
        changes: &mut RowChanges,
    ) -> bool {
        let Sides { base, trunk, branch } = rows;
        let is_same = |(a, of_a): (&[Row], &Digests), (b, of_b): (&[Row], &Digests)| {
            a.len() == b.len() && of_a.of(a) == of_b.of(b)
        };
        let addresses = |rows: &'_ [Row]| Vec::from_iter(rows.iter().map(|row| row.address));
        if is_same((base, &digests.base), (branch, &digests.branch)) {
            return false;
        }
        let (before, after) = match base.is_empty() || branch.is_empty() {
            true => (ChangeKind::Delete, ChangeKind::Insert),
            false => (ChangeKind::UpdateBefore, ChangeKind::UpdateAfter),
        };
        self.by_kind[before as usize].extend(addresses(base));
        self.by_kind[after as usize].extend(addresses(branch));
        let is_untouched = rows.is_trunk_untouched();
        if !is_untouched && is_same((trunk, &digests.trunk), (branch, &digests.branch)) {
            self.deleted_by_both.extend(addresses(base).into_iter().filter(|_| branch.is_empty()));
            return false;
        }
        // A key that came and went on the trunk has left only its tombstone.
        let conflicts = (has_new_tombstone && trunk.is_empty())
            || (!is_untouched && !is_same((trunk, &digests.trunk), (base, &digests.base)));
        if conflicts {
            changes.conflict_count += 1;
            changes.conflicting.extend(base.iter().chain(branch).map(|row| row.address));
        }
        if !conflicts || on_conflict == OnConflict::KeepBranch {
            if branch.is_empty() { &mut self.deleted } else { &mut self.replaced }.extend(addresses(trunk));
            self.written.extend(addresses(branch));
            changes.successors.extend(branch.iter().zip(trunk).map(|(new, old)| Successor {
                address: new.address,
                trunk_address: old.address,
                trunk_id: old.id,
            }));
        }
        conflicts
    }
}

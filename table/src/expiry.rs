//! Rows past their TTL. They stay in their files until maintenance deletes them, and every read
//! leaves them out from the moment that they expire.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Scalar, TimestampMicrosecondArray};
use arrow::datatypes::DataType;
use lakebed_format::{Error, Predicate, Result, col, lineage};
use lakebed_query::{LakeFile, Selection};
use lakebed_txlog::{Object, ObjectId, Version};

use crate::properties::TTL_COLUMN;
use crate::rows::{Addresses, RowSet, numbers};
use crate::table::ExpiryClock;
use crate::{Snapshot, Table};

/// A TTL at one instant.
struct Expiry<'a> {
    /// The table whose columns `predicate` names.
    table: Cow<'a, Table>,
    /// Accepts just the expired rows.
    predicate: Predicate,
}

fn selected(file: &LakeFile) -> lakebed_format::Positions {
    match &file.selection {
        Selection::AllBut(deleted) => deleted.survivors(0..file.file.rows),
        Selection::Only(positions) => positions.clone(),
    }
}

impl Expiry<'_> {
    /// The addresses of the expired rows. Only a file whose statistics leave it open is read.
    fn among(&self, files: &[Arc<LakeFile>]) -> Result<Addresses> {
        let unexpired = self.predicate.complement();
        let mut addresses = Addresses::new();
        let mut mixed = Vec::new();
        for file in files.iter().filter(|file| !file.file.is_tombstones()) {
            let may_match =
                |predicate: &Predicate| predicate.may_match(&|field| file.file.column_stats(field));
            match (may_match(&self.predicate), may_match(&unexpired)) {
                (false, _) => {}
                (true, true) => mixed.push(file.clone()),
                (true, false) => {
                    addresses.extend(selected(file).iter().map(|row| file.first_row_id + u64::from(row)));
                }
            }
        }
        if !mixed.is_empty() {
            let address = [lineage::field(lineage::ADDRESS)];
            for batch in self.table.read_where(&mixed, &address, &self.predicate)? {
                addresses.extend(numbers(batch?.column(0)).iter().copied());
            }
        }
        Ok(addresses)
    }
}

impl Table {
    /// This table as it is in the newest version, or as it was dropped.
    pub(crate) fn in_newest_form(&self) -> Result<Cow<'_, Self>> {
        let Some(newest) = self.snapshot.newest() else { return Ok(Cow::Borrowed(self)) };
        Ok(newest.table_even_if_dropped(self.object().id)?.map_or(Cow::Borrowed(self), Cow::Owned))
    }

    /// The TTL that holds for its rows. That of the newest version holds for earlier versions too.
    fn expiry(&self) -> Result<Option<Expiry<'_>>> {
        let table = self.in_newest_form()?;
        let Some((column, duration_micros)) = &table.settings.ttl else { return Ok(None) };
        let now_micros = match self.expiry_clock {
            ExpiryClock::Ignored => return Ok(None),
            ExpiryClock::At(micros) => micros,
            // A clock that went back must not bring rows back that a commit has seen expired.
            ExpiryClock::Present => self.lake().now_micros().max(table.snapshot.time_micros()),
        };
        // A date or a time without a zone is taken to be in UTC.
        let has_zone = matches!(column.data_type.to_arrow(), DataType::Timestamp(_, Some(_)));
        let cutoff = TimestampMicrosecondArray::from(vec![now_micros - duration_micros])
            .with_timezone_opt(has_zone.then_some("UTC"));
        let predicate = col(&column.name).lt_eq(Scalar::new(cutoff)).bind(table.schema())?;
        Ok(Some(Expiry { table, predicate }))
    }

    /// `files` without their expired rows, and without those that have no others.
    pub(crate) fn without_expired(&self, files: Vec<Arc<LakeFile>>) -> Result<Vec<Arc<LakeFile>>> {
        let Some(expiry) = self.expiry()? else { return Ok(files) };
        let expired = expiry.among(&files)?;
        let narrow = |file: Arc<LakeFile>| {
            let gone = crate::rows::positions_among(&expired, file.first_row_id, file.file.rows);
            if gone.is_empty() {
                return Some(file);
            }
            let left = selected(&file) - gone;
            (!left.is_empty())
                .then(|| Arc::new(LakeFile { selection: Selection::Only(left), ..(*file).clone() }))
        };
        Ok(files.into_iter().filter_map(narrow).collect())
    }

    /// Takes the expired ones out of `rows`, and returns them.
    pub(crate) fn take_expired(&self, rows: &mut RowSet) -> Result<RowSet> {
        let Some(expiry) = self.expiry()? else { return Ok(RowSet::default()) };
        Ok(rows.take_all(&expiry.among(&rows.lake_files())?))
    }

    /// The expired rows that are not yet deleted.
    pub(crate) fn expired_rows(&self) -> Result<RowSet> {
        let Some(expiry) = self.expiry()? else { return Ok(RowSet::default()) };
        let mut entries = self.view().files(|_, _| true)?;
        entries.retain(|entry| expiry.predicate.may_match(&|field| entry.file.column_stats(field)));
        self.take_expired(&mut self.rows_of(&entries)?)
    }
}

impl Table {
    pub(crate) fn with_expiry_clock(self, expiry_clock: ExpiryClock) -> Self {
        let mut table = self;
        table.expiry_clock = expiry_clock;
        table
    }

    pub(crate) fn has_ttl(&self) -> Result<bool> {
        Ok(self.expiry()?.is_some())
    }

    pub(crate) fn delete_expired(&self) -> Result<u64> {
        if self.settings.ttl.is_none() {
            return Ok(0);
        }
        let (count, _) = self.lake().transact(|transaction| {
            let table = self.within(transaction.snapshot())?;
            let count = transaction.remove_expired(&table)?;
            if count > 0 { transaction.mark_expiry(&table).map(|()| count) } else { Ok(0) }
        })?;
        Ok(count)
    }

    pub(crate) fn as_source_at(&self, version: Version) -> Result<Option<Self>> {
        if self.object().derivation().is_some() {
            let then = self.at_version(version).ok();
            return Ok(then.map(|then| then.with_expiry_clock(self.expiry_clock)));
        }
        Ok(self.has_changes_after(version)?.then(|| self.with_rows_of(version)))
    }

    pub(crate) fn has_expired_rows(&self) -> Result<bool> {
        Ok(self.expired_rows()?.count() > 0 || self.has_outlived_sources()?)
    }

    pub(crate) fn had_expired_rows_at(&self, version: Version) -> Result<bool> {
        if !self.has_ttl()? && self.object().derivation().is_none() {
            return Ok(false);
        }
        match self.as_source_at(version)? {
            Some(then) => then.has_expired_rows(),
            None => Ok(true),
        }
    }

    pub(crate) fn has_outlived_sources(&self) -> Result<bool> {
        let Some(derivation) = self.object().derivation() else { return Ok(false) };
        let newest = self.snapshot.newest();
        let newest = newest.as_ref().unwrap_or(&self.snapshot);
        if matches!(self.expiry_clock, ExpiryClock::Ignored) || !newest.has_any_ttl() {
            return Ok(false);
        }
        for (id, offset) in &derivation.offsets {
            if let Some(source) = newest.table_even_if_dropped(*id)?
                && source.with_expiry_clock(self.expiry_clock).had_expired_rows_at(*offset)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn check_sources_are_unexpired(&self) -> Result<()> {
        if !self.has_outlived_sources()? {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{} {} was computed from rows that have since passed their TTL; REFRESH it, or query it with SQL",
            self.object().kind.noun(),
            self.object().name
        )))
    }
}

impl Snapshot {
    pub(crate) fn tables_with_ttl(&self) -> Result<Vec<Table>> {
        self.log.objects().filter(|object| has_ttl(object)).map(|object| Table::new(self, object)).collect()
    }

    pub(crate) fn has_any_ttl(&self) -> bool {
        self.log
            .objects()
            .chain(self.log.dropped().map(|dropped| &dropped.object))
            .any(|object| has_ttl(object))
    }

    pub(crate) fn table_even_if_dropped(&self, id: ObjectId) -> Result<Option<Table>> {
        let dropped = || self.log.dropped().map(|dropped| &dropped.object).find(|object| object.id == id);
        self.log.object(id).or_else(dropped).map(|object| Table::new(self, object)).transpose()
    }
}

fn has_ttl(object: &Object) -> bool {
    object.as_table().is_some() && object.properties.contains_key(TTL_COLUMN)
}

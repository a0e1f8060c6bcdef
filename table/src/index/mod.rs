//! The index of a primary key: sorted runs from keys to rows. An entry counts only while its file is
//! live and its row is not deleted, so a delete writes nothing here.

mod build;
mod scan;
mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, TimeUnit};
use lakebed_format::convert::{convert, normalize_floats, value_text};
use lakebed_format::key::{Cursor, KeyRun, Keys, OpenRun, decode_key, encode_datum};
use lakebed_format::store::for_each;
use lakebed_format::{Datum, Error, ErrorKind, Field, FileId, Predicate, Result, same_name};
use lakebed_txlog::FileEntry;
use rayon::prelude::*;

use crate::Table;
use crate::rows::RowSet;

/// Fewer keys than this are looked up sooner than a worker wakes.
const PARALLEL_KEYS: usize = 1024;
/// So many runs in a bucket are searched at a time. Each may hold some megabytes meanwhile.
const RUNS_SEARCHED_TOGETHER: usize = 4;
/// The keys of a new run are looked up so many at a time.
const CHUNK_KEYS: usize = 1 << 16;
/// A filter that names more keys than this is answered by a scan.
const MAX_FILTER_KEYS: usize = 100_000;

/// A live row, or a tombstone, that has one of the keys that were sought.
#[derive(Clone, Debug)]
pub(crate) struct Hit {
    /// The key's place among those.
    pub key: usize,
    pub entry: Arc<FileEntry>,
    pub position: u32,
    pub row_id: u64,
}

impl Hit {
    pub fn address(&self) -> u64 {
        self.entry.first_row_id.0 + u64::from(self.position)
    }

    pub fn is_row(&self) -> bool {
        !self.entry.file.is_tombstones()
    }
}

pub(crate) fn rows_hit<'a>(hits: impl IntoIterator<Item = &'a Hit>) -> RowSet {
    let mut hits: Vec<(u64, &Hit)> = hits.into_iter().map(|hit| (hit.address(), hit)).collect();
    hits.sort_unstable_by_key(|(address, _)| *address);
    hits.dedup_by_key(|(address, _)| *address);
    let mut rows = RowSet::default();
    for in_file in hits.chunk_by(|(_, a), (_, b)| a.entry.first_row_id == b.entry.first_row_id) {
        // They ascend.
        let _ = rows.of_file(&in_file[0].1.entry).append(in_file.iter().map(|(_, hit)| hit.position));
    }
    rows
}

/// The different ones of `keys`, in order.
pub(crate) fn distinct(keys: &Keys) -> Vec<&[u8]> {
    let mut sorted: Vec<&[u8]> = keys.order().into_iter().map(|place| keys.get(place as usize)).collect();
    sorted.dedup();
    sorted
}

/// A key as messages show it: `(id, region) = (7, 'eu')`.
pub(crate) fn key_text(fields: &[Field], key: &[u8]) -> String {
    let text = |(field, value): (&Field, Datum)| {
        value
            .to_array(&field.data_type.to_arrow())
            .map_or_else(|_| value.to_string(), |array| value_text(&array, 0))
    };
    let values: Vec<String> = fields.iter().zip(decode_key(fields, key)).map(text).collect();
    let names: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
    match names[..] {
        [name] => format!("{name} = {}", values.concat()),
        _ => format!("({}) = ({})", names.join(", "), values.join(", ")),
    }
}

impl Table {
    pub(crate) fn key_fields(&self) -> Result<Vec<Field>> {
        let key = self.definition().key.as_ref();
        let key =
            key.ok_or_else(|| Error::invalid(format!("table {} has no primary key", self.object().name)))?;
        key.fields.iter().map(|&id| self.schema().field_of(id).cloned()).collect()
    }

    pub(crate) fn key_text(&self, key: &[u8]) -> String {
        key_text(&self.key_fields().unwrap_or_default(), key)
    }

    /// What `runs` hold for `keys`, which ascend, in the order of the keys and then of the addresses.
    fn find_in(&self, runs: &[Arc<KeyRun>], keys: &[&[u8]]) -> Result<Vec<Hit>> {
        let lake = &self.snapshot.lake;
        let store = &**lake.store();
        // In a bucket, the runs that are not open yet are fetched at the same time.
        let closed = runs.iter().filter(|run| store.is_remote() && !lake.cache.has_run(run));
        let warm_up =
            |run: &&Arc<KeyRun>| lake.cache.open_run(run)?.find(&keys[..keys.len().min(1)], |_, _| {});
        for_each(store, &Vec::from_iter(closed), warm_up)?;
        let runs = runs.iter().map(|run| lake.cache.open_run(run)).collect::<Result<Vec<_>>>()?;
        let find = |(chunk, keys): (usize, &[&[u8]])| self.find_chunk(&runs, keys, chunk * PARALLEL_KEYS);
        let hits: Vec<Vec<Hit>> = if keys.len() <= PARALLEL_KEYS || lake.is_serial {
            keys.chunks(PARALLEL_KEYS).enumerate().map(find).collect::<Result<_>>()
        } else {
            lake.resources.pool.install(|| keys.par_chunks(PARALLEL_KEYS).enumerate().map(find).collect())
        }?;
        let mut all = Vec::with_capacity(hits.iter().map(Vec::len).sum());
        hits.into_iter().for_each(|hits| all.extend(hits));
        Ok(all)
    }

    /// The same for some of the keys, the first of which has the place `first`.
    fn find_chunk(&self, runs: &[Arc<OpenRun>], keys: &[&[u8]], first: usize) -> Result<Vec<Hit>> {
        let mut found = Vec::with_capacity(keys.len());
        let search = |run: &Arc<OpenRun>, found: &mut Vec<_>| {
            run.find(keys, |key, target| found.push((first + key, run.files()[target.file as usize], target)))
        };
        let search_alone = |run: &&Arc<OpenRun>| {
            let mut found = Vec::new();
            search(run, &mut found).map(|()| found)
        };
        let (deep, flat): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.is_deep_and_remote());
        flat.into_iter().try_for_each(|run| search(run, &mut found))?;
        for runs in deep.chunks(RUNS_SEARCHED_TOGETHER) {
            found.extend(for_each(&**self.snapshot.lake.store(), runs, search_alone)?.into_iter().flatten());
        }
        let mut ids = BTreeSet::<FileId>::new();
        found.iter().for_each(|(_, file, _)| _ = ids.insert(*file));
        let (entries, deleted) = (self.view().files_by_id(&ids)?, self.view().deleted(&ids)?);
        let files: BTreeMap<_, _> =
            entries.iter().map(|(id, entry)| (*id, (entry, deleted.get(id)))).collect();
        let live = found.into_iter().filter_map(|(key, file, target)| {
            let (entry, deleted) = files.get(&file)?;
            let row_id = target.row_id.unwrap_or(entry.first_row_id.0 + u64::from(target.position));
            let hit = || Hit { key, entry: (*entry).clone(), position: target.position, row_id };
            deleted.is_none_or(|deleted| !deleted.contains(target.position)).then(hit)
        });
        let mut hits: Vec<Hit> = live.collect();
        if let Some(hit) = hits.iter().find(|hit| u64::from(hit.position) >= hit.entry.file.rows) {
            return Err(Error::corrupt(format!(
                "the index has a row that {} does not",
                hit.entry.file.location
            )));
        }
        hits.sort_by(|a, b| a.key.cmp(&b.key).then_with(|| a.address().cmp(&b.address())));
        Ok(hits)
    }

    /// The rows and tombstones of `keys`, as [`find_in`](Self::find_in) gives them.
    pub(crate) fn find(&self, keys: &[&[u8]]) -> Result<Vec<Hit>> {
        if self.view().has_runs()? {
            self.find_at_least(&self.view().runs()?, keys)
        } else {
            self.find_by_scan(keys)
        }
    }

    /// What `runs` hold for `keys`, or if one is damaged, what the whole table does.
    pub(crate) fn find_at_least(&self, runs: &[Arc<KeyRun>], keys: &[&[u8]]) -> Result<Vec<Hit>> {
        match self.find_in(runs, keys) {
            Err(error) if error.is_unreadable() => self.find_by_scan(keys).inspect(|_| {
                tracing::warn!(error = %error.into_damage(), "the table was scanned in place of its key index");
            }),
            hits => hits,
        }
    }

    /// Refuses keys that would be rounded on their way into the key's types, and so name other rows.
    pub(crate) fn check_keys_are_exact(&self, keys: &RecordBatch) -> Result<()> {
        let fields = self.key_fields()?;
        for (name, given) in keys.schema_ref().fields().iter().map(|field| field.name()).zip(keys.columns()) {
            let Some(field) = fields.iter().find(|field| same_name(&field.name, name)) else { continue };
            let to = field.data_type.to_arrow();
            let finest = match given.data_type() {
                // A FLOAT stands for the doubles and decimals around it.
                from if *from == to || to.is_floating() => continue,
                from if from.is_numeric() || from.is_temporal() => from.clone(),
                _ if to.is_numeric() => DataType::Float64,
                _ if to == DataType::Date32 => DataType::Timestamp(TimeUnit::Microsecond, None),
                _ => continue,
            };
            // What cannot be converted at all is refused later, in the same words as any write.
            let Ok(stored) = convert(given, &to) else { continue };
            let [given, stored] =
                [given, &stored].map(|keys| convert(keys, &finest).map(|keys| normalize_floats(&keys)));
            let given = given?;
            if let Some(row) =
                arrow::compute::kernels::cmp::distinct(&given, &stored?)?.values().set_indices().next()
            {
                let (value, data_type) = (value_text(&given, row), &field.data_type);
                return Err(Error::invalid(format!("column {name}: no key of {data_type} is {value}")));
            }
        }
        Ok(())
    }

    /// The expired rows that have one of the keys of `run`.
    pub(crate) fn expired_with_keys(&self, run: &KeyRun) -> Result<RowSet> {
        let mut rows = RowSet::default();
        if self.settings.ttl.is_some() {
            self.visit_keys(run, |keys, _| self.find(keys).map(|hits| rows.extend(&rows_hit(&hits))))?;
        }
        self.take_expired(&mut rows)
    }

    fn rows_of_keys(&self, keys: &Keys) -> Result<RowSet> {
        Ok(rows_hit(self.find(&distinct(keys))?.iter().filter(|hit| hit.is_row())))
    }

    pub(crate) fn rows_with_keys(&self, columns: &[ArrayRef]) -> Result<RowSet> {
        self.rows_of_keys(&self.whole_keys(columns)?)
    }

    /// The keys in `columns` that have no NULL.
    pub(crate) fn whole_keys(&self, columns: &[ArrayRef]) -> Result<Keys> {
        let nulls = columns
            .iter()
            .fold(None, |nulls, column| arrow::buffer::NullBuffer::union(nulls.as_ref(), column.nulls()));
        let whole = nulls.map(|nulls| arrow::array::BooleanArray::new(nulls.into_inner(), None));
        let kept = |column: &ArrayRef| {
            whole.as_ref().map_or_else(|| Ok(column.clone()), |whole| arrow::compute::filter(column, whole))
        };
        let mut keys = Keys::default();
        keys.extend(&self.key_fields()?, &columns.iter().map(kept).collect::<Result<Vec<_>, _>>()?)?;
        Ok(keys)
    }

    /// A set that has all rows that `predicate` accepts, if that names whole keys.
    pub(crate) fn rows_by_key(&self, predicate: &Predicate) -> Result<Option<RowSet>> {
        let key = if self.view().has_runs()? { self.definition().key.as_ref() } else { None };
        let Some(tuples) = key.and_then(|key| predicate.pinned(&key.fields, MAX_FILTER_KEYS)) else {
            return Ok(None);
        };
        let (mut keys, mut key) = (Keys::default(), Vec::new());
        for tuple in tuples.iter().filter(|tuple| tuple.iter().all(Option::is_some)) {
            key.clear();
            tuple
                .iter()
                .flatten()
                .enumerate()
                .for_each(|(place, value)| encode_datum(value, place + 1 == tuple.len(), &mut key));
            keys.push(&key);
        }
        self.rows_of_keys(&keys).map(Some)
    }

    /// Hands the different keys of `run` to `visit`, in order and some at a time. With each lot
    /// comes a key that the run has twice, if there is one.
    pub(crate) fn visit_keys(
        &self,
        run: &KeyRun,
        mut visit: impl FnMut(&[&[u8]], Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        let run = self.snapshot.lake.cache.open_run(run)?;
        let (mut cursor, mut keys, mut key) = (Cursor::new(&run), Keys::default(), Vec::new());
        cursor.seek(&[])?;
        while !cursor.is_done() {
            self.snapshot.lake.resources.cancellation.check()?;
            let mut repeated = None;
            keys.clear();
            while !cursor.is_done() {
                cursor.read_key(&mut key);
                match keys.count().checked_sub(1) {
                    Some(last) if keys.get(last) == key => repeated = repeated.or(Some(last)),
                    _ if keys.count() == CHUNK_KEYS => break,
                    _ => keys.push(&key),
                }
                cursor.advance()?;
            }
            visit(
                &(0..keys.count()).map(|place| keys.get(place)).collect::<Vec<_>>(),
                repeated.map(|place| keys.get(place)),
            )?;
        }
        Ok(())
    }

    /// Refuses a new `run` that has a key twice, or the key of one of the table's rows.
    pub(crate) fn check_unique(&self, run: &KeyRun) -> Result<()> {
        let duplicate = |key: &[u8], why: &str| {
            let (name, key) = (&self.object().name, self.key_text(key));
            Err(Error::new(
                ErrorKind::DuplicateKey,
                format!("table {name}: duplicate primary key {key}, {why}"),
            ))
        };
        self.visit_keys(run, |keys, repeated| {
            match (repeated, self.find(keys)?.iter().find(|hit| hit.is_row())) {
                (Some(key), _) => duplicate(key, "in two of the rows"),
                (_, Some(hit)) => duplicate(keys[hit.key], "which a row has already; UPSERT replaces rows"),
                _ => Ok(()),
            }
        })
    }
}

//! Turns every kind of delete into the deleted positions of each data file.

use std::collections::{BTreeMap, HashMap};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use lakebed_format::store::read_each;
use lakebed_format::{Datum, Error, Field, FieldId, PartitionValues, Positions, Result};
use lakebed_query::Context;
use rayon::prelude::*;

use super::IcebergTable;
use crate::deletes::{parse_vector, position_fields};
use crate::manifest::{Content, Entry};
use crate::schema::parse_field;

/// The partition that a delete applies to, or none for all; and the columns that it compares.
type Reach<'a> = (Option<(i32, &'a PartitionValues)>, &'a [FieldId]);
/// The greatest sequence number at which each tuple was deleted.
type Tuples = HashMap<Vec<Option<Datum>>, i64>;
/// A guess at what one of those occupies.
const BYTES_PER_VALUE: usize = 64;
/// So many files of equality deletes are on their way at a time.
const STARTED_SCANS: usize = 16;

fn tuples(batch: &RecordBatch) -> impl Iterator<Item = Vec<Option<Datum>>> {
    (0..batch.num_rows())
        .map(|row| batch.columns().iter().map(|column| Datum::from_array(column, row)).collect())
}

impl IcebergTable {
    /// The positions in a file of deletes, by the path of their data file.
    pub(super) fn positions(&self, delete: &Entry, context: &Context) -> Result<Vec<(String, Positions)>> {
        if let (Some((offset, length)), Some(file), "PUFFIN") =
            (delete.blob, &delete.referenced, delete.format.as_str())
        {
            let blob = self
                .outside
                .open(&self.url(&delete.path))?
                .read(offset as u64..(offset as u64).saturating_add(length as u64));
            return Ok(vec![(
                file.clone(),
                blob.and_then(|blob| parse_vector(&blob)).map_err(|error| error.within(&delete.path))?,
            )]);
        }
        let mut found: Vec<(String, Positions)> = Vec::new();
        for batch in self.read(delete, &position_fields(), context)? {
            let batch = batch?;
            for (path, position) in
                batch.column(0).as_string_view().iter().zip(batch.column(1).as_primitive::<Int64Type>())
            {
                let (path, position) =
                    path.zip(position.and_then(|position| u32::try_from(position).ok())).ok_or_else(
                        || Error::corrupt(format!("{} has a position that is none", delete.path)),
                    )?;
                match found.last_mut() {
                    Some((last, positions)) if last == path => _ = positions.insert(position),
                    _ => found.push((path.to_owned(), [position].into())),
                }
            }
        }
        Ok(found)
    }

    /// A column as it is now, or as it was last.
    fn compared_fields(&self, ids: &[FieldId]) -> Result<Vec<Field>> {
        let field = |id: &FieldId| {
            let last = || {
                self.metadata
                    .schemas
                    .iter()
                    .rev()
                    .flat_map(|schema| &schema.fields)
                    .find(|field| field["id"] == id.0)
                    .and_then(|field| parse_field(field).ok())
            };
            let field =
                self.schema.field_of(*id).ok().filter(|_| self.refusal(*id).is_none()).cloned().or_else(last);
            field
                .filter(|field| !field.data_type.is_nested())
                .ok_or_else(|| Error::unsupported("an equality delete by a nested field"))
        };
        if ids.is_empty() {
            Err(Error::corrupt("an equality delete names no column"))
        } else {
            ids.iter().map(field).collect()
        }
    }

    /// One set for each of `data`.
    pub(super) fn deleted_rows<'a>(
        &self,
        data: &[Entry],
        deletes: &'a [Entry],
        context: &Context,
    ) -> Result<Vec<Positions>> {
        let (pool, serial) = (&context.resources.pool, context.serial());
        let places: HashMap<&str, usize> =
            data.iter().enumerate().map(|(place, entry)| (entry.path.as_str(), place)).collect();
        let is_needed = |delete: &&Entry| {
            delete.content == Content::Positions
                && !data.is_empty()
                && delete.referenced.as_deref().is_none_or(|path| places.contains_key(path))
        };
        let read = |delete: &&Entry| self.positions(delete, &serial).map(|found| (delete.sequence, found));
        let mut deleted = vec![Positions::new(); data.len()];
        let needed: Vec<_> = deletes.iter().filter(is_needed).collect();
        let is_remote = needed.first().is_some_and(|first| self.is_remote(&first.path));
        for found in read_each(&context.resources, is_remote, &needed, read) {
            let (sequence, found) = found?;
            for (path, positions) in found {
                places
                    .get(path.as_str())
                    .into_iter()
                    .filter(|place| data[**place].sequence <= sequence)
                    .for_each(|place| deleted[*place] |= &positions);
            }
        }
        let (mut by_reach, mut memory, mut bytes) = (
            BTreeMap::<Reach<'_>, (i64, Tuples)>::new(),
            context.resources.memory.reserve("equality deletes"),
            0,
        );
        let equalities: Vec<_> =
            deletes.iter().filter(|delete| delete.content == Content::Equality && !data.is_empty()).collect();
        // A scan that has been started fetches its file, while those before it are read.
        let start = |&delete: &&'a Entry| {
            (
                delete,
                self.compared_fields(&delete.equality_ids)
                    .and_then(|fields| self.read(delete, &fields, context)),
            )
        };
        for (delete, batches) in
            equalities.chunks(STARTED_SCANS).flat_map(|some| Vec::from_iter(some.iter().map(start)))
        {
            let is_global =
                self.metadata.spec(delete.spec_id)?.fields.iter().all(|field| field.transform == "void");
            let (newest, known) = by_reach
                .entry(((!is_global).then_some((delete.spec_id, &delete.partition)), &delete.equality_ids))
                .or_default();
            *newest = delete.sequence.max(*newest);
            for batch in batches? {
                let (batch, before) = (batch?, known.len());
                tuples(&batch).for_each(|tuple| {
                    _ = known
                        .entry(tuple)
                        .and_modify(|sequence| *sequence = delete.sequence.max(*sequence))
                        .or_insert(delete.sequence)
                });
                bytes += (known.len() - before) * (batch.num_columns() + 1) * BYTES_PER_VALUE;
                memory.resize(bytes)?;
            }
        }
        let apply = |(entry, deleted): (&Entry, &mut Positions)| {
            let reaches = [None, Some((entry.spec_id, &entry.partition))].into_iter();
            let reaching = reaches.flat_map(|reach| {
                by_reach.range((reach, &[][..])..).take_while(move |((other, _), _)| *other == reach)
            });
            for ((_, ids), (_, known)) in reaching.filter(|(_, (newest, _))| *newest > entry.sequence) {
                let mut positions = 0..;
                for batch in self.read(entry, &self.compared_fields(ids)?, &serial)? {
                    let batch = batch?;
                    deleted.extend(
                        tuples(&batch)
                            .zip(&mut positions)
                            .filter(|(tuple, _)| known.get(tuple) > Some(&entry.sequence))
                            .map(|(_, position)| position),
                    );
                }
            }
            Ok(())
        };
        pool.install(|| data.par_iter().zip(&mut deleted).try_for_each::<_, Result<()>>(apply))
            .map(|()| deleted)
    }
}

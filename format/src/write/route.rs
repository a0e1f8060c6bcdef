//! Finds the partition of each row.

use arrow::array::RecordBatch;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::Layout;
use crate::{Datum, Error, PartitionField, PartitionValues, Result, Type};

/// Numbers the partitions of one write in the order in which they appear.
pub(super) struct Router {
    /// Each field with the position and type of its sources.
    fields: Vec<(PartitionField, Vec<(usize, Type)>)>,
    numbers: HashMap<PartitionValues, u32>,
    values: Vec<PartitionValues>,
    /// The partitions without their buckets, which are what the limit counts.
    unbucketed: HashSet<PartitionValues>,
    unbucketed_fields: usize,
    max_partitions: usize,
}

impl Router {
    pub fn new(layout: &Layout) -> Result<Self> {
        let source = |id| Ok((layout.schema.position_of(id)?, layout.schema.field_of(id)?.data_type.clone()));
        let field = |field: &PartitionField| {
            Ok((field.clone(), field.sources.iter().copied().map(source).collect::<Result<_>>()?))
        };
        Ok(Self {
            fields: layout
                .spec
                .all_fields()
                .filter(|_| layout.partition.is_none())
                .map(field)
                .collect::<Result<_>>()?,
            numbers: layout.partition.iter().map(|_| (Vec::new(), 0)).collect(),
            values: layout.partition.iter().cloned().collect(),
            unbucketed: HashSet::default(),
            unbucketed_fields: layout.spec.fields.len(),
            max_partitions: layout.max_partitions,
        })
    }

    /// Whether all rows go to one partition.
    pub fn is_trivial(&self) -> bool {
        self.fields.is_empty()
    }

    /// The values of the partitions seen so far, by number.
    pub fn values(&self) -> &[PartitionValues] {
        &self.values
    }

    /// For each batch, the number of each row's partition.
    pub fn route(&mut self, batches: &[RecordBatch]) -> Result<Vec<Vec<u32>>> {
        let mut routes = Vec::with_capacity(batches.len());
        // A few batches at a time: with far too many partitions, each brings a key for every row.
        for batches in batches.chunks(4 * rayon::current_num_threads()) {
            for (values, mut rows) in batches.par_iter().map(|batch| self.split(batch)).collect::<Vec<_>>() {
                let numbers =
                    values.into_iter().map(|values| self.number(values)).collect::<Result<Vec<_>>>()?;
                rows.iter_mut().for_each(|local| *local = numbers[*local as usize]);
                routes.push(rows);
            }
        }
        Ok(routes)
    }

    /// The partitions of one batch, and for each row its place among them.
    fn split(&self, batch: &RecordBatch) -> (Vec<PartitionValues>, Vec<u32>) {
        let (mut places, mut found) = (HashMap::<PartitionValues, u32>::default(), Vec::new());
        let mut values = PartitionValues::new();
        let place = |row| {
            values.clear();
            values.extend(self.fields.iter().map(|(field, sources)| {
                field.value(
                    sources
                        .iter()
                        .map(|(column, source)| (source, Datum::from_array(batch.column(*column), row))),
                )
            }));
            places.get(&values).copied().unwrap_or_else(|| {
                places.insert(values.clone(), found.len() as u32);
                found.push(values.clone());
                found.len() as u32 - 1
            })
        };
        let rows = (0..batch.num_rows()).map(place).collect();
        (found, rows)
    }

    fn number(&mut self, values: PartitionValues) -> Result<u32> {
        if let Some(&number) = self.numbers.get(&values) {
            return Ok(number);
        }
        self.unbucketed.insert(values[..self.unbucketed_fields].to_vec());
        if self.unbucketed.len() > self.max_partitions {
            return Err(Error::invalid(format!(
                "The count of dynamic partitions exceeds the maximum number {}. Write fewer partitions at a time, \
                 partition more coarsely, or raise the table property max_dynamic_partitions",
                self.max_partitions
            )));
        }
        self.numbers.insert(values.clone(), self.values.len() as u32);
        self.values.push(values);
        Ok(self.values.len() as u32 - 1)
    }
}

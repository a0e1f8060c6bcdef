//! Hidden partitions and hash buckets: which file a row belongs in, and which files a predicate needs.

mod murmur;
mod project;
mod transform;

use serde::{Deserialize, Serialize};

pub use transform::Transform;

use crate::{Datum, Field, FieldId, Schema, Type};

/// One value for each of [`PartitionSpec::all_fields`].
pub type PartitionValues = Vec<Option<Datum>>;

/// The identity of a [`PartitionSpec`] within its table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SpecId(pub u32);

impl SpecId {
    /// Marks the files of tombstones, which have no partitions.
    pub const TOMBSTONES: Self = Self(i32::MAX as u32);
}

/// One way in which a table's rows are divided among files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionSpec {
    /// What files call it.
    pub id: SpecId,
    /// `PARTITIONED BY`.
    pub fields: Vec<PartitionField>,
    /// `CLUSTERED BY … INTO n BUCKETS`, which divides each partition further.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buckets: Option<PartitionField>,
}

/// A transform of a column. Only a bucket may have several sources.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionField {
    /// From 1000 up, apart from the ids of columns.
    pub id: FieldId,
    /// The columns that it reads.
    pub sources: Vec<FieldId>,
    /// What it does with them.
    pub transform: Transform,
}

impl PartitionSpec {
    /// The partition fields, then the buckets.
    pub fn all_fields(&self) -> impl Iterator<Item = &PartitionField> {
        self.fields.iter().chain(&self.buckets)
    }

    /// The position among [`all_fields`](Self::all_fields) and the count of the table's buckets:
    /// those of `CLUSTERED BY`, or else of the first `bucket` partition field.
    pub fn bucket_field(&self) -> Option<(usize, u32)> {
        let count = |(position, field): (usize, &PartitionField)| match field.transform {
            Transform::Bucket(count) => Some((position, count)),
            _ => None,
        };
        self.buckets
            .iter()
            .map(|field| (self.fields.len(), field))
            .chain(self.fields.iter().enumerate())
            .find_map(count)
    }

    /// The bucket of a file. Rows with a NULL key have files of their own, which count as bucket 0.
    pub fn bucket_of(&self, values: &[Option<Datum>]) -> Option<u32> {
        let value = values.get(self.bucket_field()?.0)?;
        Some(value.as_ref().and_then(Datum::as_int).unwrap_or(0) as u32)
    }

    /// A file's partition as people write it: `region=eu/created_at_day=2024-01-15`.
    pub fn partition_text(&self, schema: &Schema, values: &[Option<Datum>]) -> String {
        let parts = self.fields.iter().zip(values).map(|(field, value)| {
            // The column of an earlier spec may have been dropped since.
            let id = field.sources.first().copied().unwrap_or_default();
            let dropped = Field::new(format!("dropped_column_{}", id.0), Type::BigInt);
            let source = schema.field_of(id).unwrap_or(&dropped);
            let text = match value.as_ref().map(|value| field.transform.value_text(&source.data_type, value))
            {
                None => "NULL".to_owned(),
                Some(text) if text == "NULL" => "%4EULL".to_owned(),
                Some(text) => text.replace('%', "%25").replace('/', "%2F"),
            };
            format!("{}{}={text}", source.name, field.transform.suffix())
        });
        parts.collect::<Vec<_>>().join("/")
    }
}

impl PartitionField {
    /// The partition value for a row, given the type and value of each source.
    pub fn value<'a>(&self, mut sources: impl Iterator<Item = (&'a Type, Option<Datum>)>) -> Option<Datum> {
        if let (Transform::Bucket(count), 2..) = (self.transform, self.sources.len()) {
            let combine = |hash: i32, (source, value): (&Type, Option<Datum>)| {
                hash.wrapping_mul(31)
                    .wrapping_add(value.map_or(0, |value| murmur::bucket_hash(source, &value)))
            };
            return Some(transform::bucket(sources.fold(0, combine), count));
        }
        let (source, value) = sources.next()?;
        Some(self.transform.apply(source, &value?))
    }
}

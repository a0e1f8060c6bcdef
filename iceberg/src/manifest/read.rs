//! Reads the manifests and lists of any writer.

use apache_avro::Reader;
use apache_avro::types::Value;
use lakebed_format::{Datum, Error, ErrorKind, FieldId, Result, contain_panic};

use super::header::with_lawful_names;
use super::{BOUNDS, COUNTS, Content, Entry, Manifest, STATUS_NAMES, Status, Summary};
use crate::value::from_big_endian;

/// A value that is NULL where it is absent.
#[derive(Clone, Copy)]
struct Node<'a>(&'a Value);

impl<'a> Node<'a> {
    fn of(value: &'a Value) -> Self {
        if let Value::Union(_, inner) = value { Self(inner) } else { Self(value) }
    }

    fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        let members = if let Value::Record(members) = self.0 { &members[..] } else { &[] };
        members.iter().map(|(name, value)| (name.as_str(), Self::of(value)))
    }

    fn get(self, name: &str) -> Self {
        self.members().find(|(other, _)| *other == name).map_or(Self(&Value::Null), |(_, value)| value)
    }

    fn items(self) -> impl Iterator<Item = Self> {
        if let Value::Array(items) = self.0 { &items[..] } else { &[] }.iter().map(Self::of)
    }

    fn datum(self) -> Option<Datum> {
        use Value::*;
        Some(match self.0 {
            Boolean(value) => Datum::Int((*value).into()),
            Int(value) | Date(value) => Datum::Int((*value).into()),
            Long(value)
            | TimeMicros(value)
            | TimestampMicros(value)
            | TimestampNanos(value)
            | LocalTimestampMicros(value)
            | LocalTimestampNanos(value) => Datum::Int((*value).into()),
            Float(value) => Datum::float((*value).into()),
            Double(value) => Datum::float(*value),
            String(text) => Datum::bytes(text),
            Bytes(bytes) | Fixed(_, bytes) => Datum::bytes(bytes),
            Uuid(uuid) => Datum::bytes(uuid),
            Decimal(decimal) => from_big_endian(&Vec::try_from(decimal).ok()?)?,
            _ => return None,
        })
    }

    fn number(self) -> Option<i64> {
        Some(self.datum()?.as_int()? as i64)
    }

    fn bytes(self) -> Option<Vec<u8>> {
        if let Value::Bytes(bytes) = self.0 { Some(bytes.clone()) } else { None }
    }

    fn text(self) -> Option<String> {
        if let Value::String(text) = self.0 { Some(text.clone()) } else { None }
    }
}

fn records<T>(path: &str, bytes: &[u8], parse: impl Fn(Node<'_>) -> Option<T>) -> Result<Vec<T>> {
    let damaged = |cause: apache_avro::Error| Error::corrupt(cause.to_string());
    let record = |value: Result<Value, _>| {
        parse(Node(&value.map_err(damaged)?)).ok_or_else(|| Error::corrupt("a record lacks a field"))
    };
    let read = || match Reader::new(bytes) {
        Ok(reader) => reader.map(record).collect(),
        Err(cause) => {
            let mended = with_lawful_names(bytes).ok_or_else(|| damaged(cause))?;
            Reader::new(&mended[..]).map_err(damaged)?.map(record).collect()
        }
    };
    contain_panic(ErrorKind::Corrupt, read)
        .map_err(|error| error.within(format!("{path} is truncated, damaged or no Iceberg manifest")))
}

pub(crate) fn read_list(path: &str, bytes: &[u8]) -> Result<Vec<Manifest>> {
    let summary = |field: Node<'_>| Summary {
        has_null: field.get("contains_null").number() != Some(0),
        has_nan: field.get("contains_nan").number().map(|has| has != 0),
        bounds: ["lower_bound", "upper_bound"].map(|name| field.get(name).bytes()),
    };
    records(path, bytes, |record| {
        let number = |name: &str| record.get(name).number();
        let counts =
            |what: &str| STATUS_NAMES.map(|status| number(&format!("{status}_{what}_count")).unwrap_or(0));
        Some(Manifest {
            path: record.get("manifest_path").text()?,
            length: number("manifest_length")?,
            spec_id: number("partition_spec_id")? as i32,
            has_deletes: number("content") == Some(1),
            sequence: number("sequence_number").unwrap_or(0),
            min_sequence: number("min_sequence_number").unwrap_or(0),
            snapshot_id: number("added_snapshot_id").unwrap_or(0),
            files: counts("files"),
            rows: counts("rows"),
            partitions: record.get("partitions").items().map(summary).collect(),
            first_row_id: number("first_row_id"),
        })
    })
}

/// A manifest that a snapshot of version 1 names without a list.
pub(crate) fn unlisted(path: &str, bytes: &[u8]) -> Manifest {
    let stated = |reader: Reader<'_, &[u8]>| {
        std::str::from_utf8(reader.user_metadata().get("partition-spec-id")?).ok()?.parse().ok()
    };
    Manifest {
        path: path.to_owned(),
        spec_id: with_lawful_names(bytes).and_then(|file| stated(Reader::new(&file[..]).ok()?)).unwrap_or(0),
        ..Manifest::default()
    }
}

pub(crate) fn read_entries(manifest: &Manifest, bytes: &[u8]) -> Result<Vec<Entry>> {
    records(&manifest.path, bytes, |record| {
        let file = record.get("data_file");
        let number = |name: &str| file.get(name).number();
        let mut entry = Entry {
            status: *[Status::Existing, Status::Added, Status::Deleted]
                .get(record.get("status").number()? as usize)?,
            snapshot_id: record.get("snapshot_id").number().unwrap_or(manifest.snapshot_id),
            sequence: record.get("sequence_number").number().unwrap_or(manifest.sequence),
            content: *[Content::Data, Content::Positions, Content::Equality]
                .get(number("content").unwrap_or(0) as usize)?,
            path: file.get("file_path").text()?,
            format: file.get("file_format").text()?.to_uppercase(),
            spec_id: manifest.spec_id,
            partition: file.get("partition").members().map(|(_, value)| value.datum()).collect(),
            rows: number("record_count").filter(|rows| *rows >= 0)?,
            size_bytes: number("file_size_in_bytes")?,
            metrics: Default::default(),
            equality_ids: file
                .get("equality_ids")
                .items()
                .map(|id| Some(FieldId(id.number()? as u32)))
                .collect::<Option<_>>()?,
            first_row_id: number("first_row_id"),
            referenced: file.get("referenced_data_file").text(),
            blob: number("content_offset").zip(number("content_size_in_bytes")),
            is_encrypted: file.get("key_metadata").bytes().is_some_and(|key| !key.is_empty()),
        };
        let pairs = |name| {
            file.get(name)
                .items()
                .filter_map(|pair| Some((FieldId(pair.get("key").number()? as u32), pair.get("value"))))
        };
        for (position, (name, _)) in COUNTS.iter().enumerate() {
            pairs(name).for_each(|(id, count)| {
                entry.metrics.entry(id).or_default().counts[position] = count.number()
            });
        }
        for (position, (name, _)) in BOUNDS.iter().enumerate() {
            pairs(name).for_each(|(id, bound)| {
                entry.metrics.entry(id).or_default().bounds[position] = bound.bytes()
            });
        }
        Some(entry)
    })
}

//! Writes manifests and lists, in versions 2 and 3. Nothing in them is left to be inherited.

use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Codec, Decimal, Schema, Writer};
use lakebed_format::{ColumnStats, Datum, Error, Result, Type};
use serde_json::{Value as Json, json};

use super::{BOUNDS, COUNTS, Content, Entry, Manifest, Metrics, STATUS_NAMES, Status, Summary};
use crate::metadata::{self, Spec};
use crate::value::to_bound;

const SYNC_MARKER: [u8; 16] = *b"\x8c\x1dlakebed\xe7\x52\x09\xb6\x3f\xd1\x74";

/// What the entries of a manifest have in common.
pub(crate) struct Header<'a> {
    pub format_version: u8,
    pub schema: &'a metadata::Schema,
    pub spec: &'a Spec,
    /// Those of the spec's fields.
    pub types: &'a [Type],
}

/// A field of an Avro record, and its value.
struct Member(Json, Value);

fn member(id: u32, name: &str, data_type: impl Into<Json>, value: impl Into<Value>) -> Member {
    Member(json!({"name": name, "type": data_type.into(), "field-id": id}), value.into())
}

fn optional(id: u32, name: &str, data_type: impl Into<Json>, value: Option<impl Into<Value>>) -> Member {
    let value = Value::Union(u32::from(value.is_some()), Box::new(value.map_or(Value::Null, Into::into)));
    Member(json!({"name": name, "type": ["null", data_type.into()], "default": null, "field-id": id}), value)
}

/// The schema and the value of a record.
fn record(name: &str, members: impl IntoIterator<Item = Member>) -> (Json, Value) {
    let named = |Member(field, value): Member| {
        let value = (field["name"].as_str().unwrap_or_default().to_owned(), value);
        (field, value)
    };
    let (fields, values): (Vec<_>, _) = members.into_iter().map(named).collect();
    (json!({"type": "record", "name": name, "fields": fields}), Value::Record(values))
}

/// The header is ours, since readers match by attributes of the schema that the library may not keep.
fn container(
    schema: &Json,
    notes: Vec<(&str, String)>,
    records: impl Iterator<Item = Value>,
) -> Result<Vec<u8>> {
    let write = || {
        let notes = notes
            .into_iter()
            .chain([("avro.schema", schema.to_string()), ("avro.codec", "deflate".to_owned())]);
        // A list of pairs has the bytes of a map, and keeps its order.
        let pair = |(key, text): (&str, String)| {
            record("note", [member(0, "key", "string", key), member(1, "value", "string", text)])
        };
        let (pair_schemas, pairs): (Vec<_>, Vec<_>) = notes.map(pair).collect();
        let notes =
            GenericDatumWriter::builder(&Schema::parse(json!({"type": "array", "items": pair_schemas[0]}))?)
                .build()?
                .write_value_to_vec(Value::Array(pairs))?;
        let (schema, header) =
            (Schema::parse(schema.clone())?, [&b"Obj\x01"[..], &notes, &SYNC_MARKER].concat());
        let mut writer =
            Writer::append_to_with_codec(&schema, header, Codec::Deflate(Default::default()), SYNC_MARKER)?;
        records.into_iter().try_for_each(|record| writer.unvalidated_append_value_ref(&record).map(drop))?;
        writer.into_inner()
    };
    write().map_err(|cause: apache_avro::Error| Error::invalid(format!("cannot write a manifest: {cause}")))
}

fn partition_value(id: u32, value: Option<&Datum>, data_type: &Type) -> (Json, Option<Value>) {
    let (int, bytes) = (value.and_then(Datum::as_int), value.and_then(Datum::as_bytes));
    let float = value.and_then(|value| if let Datum::Float(value) = value { Some(*value) } else { None });
    let long = int.map(|value| Value::Long(value as i64));
    let instant = |unit: &str, is_utc: bool| json!({"type": "long", "logicalType": format!("timestamp-{unit}"), "adjust-to-utc": is_utc});
    match data_type {
        Type::Boolean => ("boolean".into(), int.map(|value| (value != 0).into())),
        Type::TinyInt | Type::SmallInt | Type::Int => {
            ("int".into(), int.map(|value| Value::Int(value as i32)))
        }
        Type::Date => {
            (json!({"type": "int", "logicalType": "date"}), int.map(|value| Value::Date(value as i32)))
        }
        Type::BigInt => ("long".into(), long),
        Type::Time => (json!({"type": "long", "logicalType": "time-micros"}), long),
        Type::Timestamp | Type::TimestampTz => (instant("micros", data_type == &Type::TimestampTz), long),
        Type::TimestampNs | Type::TimestampTzNs => {
            (instant("nanos", data_type == &Type::TimestampTzNs), long)
        }
        Type::Float => ("float".into(), float.map(|value| Value::Float(value as f32))),
        Type::Double => ("double".into(), float.map(Value::Double)),
        Type::Decimal { precision, scale } => {
            let size = (129 - 10u128.pow((*precision).into()).leading_zeros() as usize).div_ceil(8);
            let schema = json!({"type": "fixed", "name": format!("decimal_{id}"), "size": size, "logicalType": "decimal", "precision": precision, "scale": scale});
            (
                schema,
                int.and_then(|value| Decimal::new(&value.to_be_bytes()[16 - size..]).ok())
                    .map(Value::Decimal),
            )
        }
        Type::Uuid => {
            let schema =
                json!({"type": "fixed", "name": format!("uuid_{id}"), "size": 16, "logicalType": "uuid"});
            (schema, bytes.and_then(|bytes| apache_avro::Uuid::from_slice(bytes).ok()).map(Value::Uuid))
        }
        Type::Binary => ("bytes".into(), bytes.map(|bytes| Value::Bytes(bytes.to_vec()))),
        _ => ("string".into(), bytes.map(|bytes| Value::String(String::from_utf8_lossy(bytes).into_owned()))),
    }
}

fn avro_name(name: &str) -> String {
    let letter = |(position, letter): (usize, char)| match letter {
        'a'..='z' | 'A'..='Z' | '_' => letter.to_string(),
        '0'..='9' => format!("{}{letter}", if position == 0 { "_" } else { "" }),
        _ => format!("_x{:X}", u32::from(letter)),
    };
    name.chars().enumerate().map(letter).collect()
}

fn metrics_map(
    entry: &Entry,
    (name, [id, key_id, value_id]): (&str, [u32; 3]),
    data_type: &str,
    value: impl Fn(&Metrics) -> Option<Value>,
) -> Member {
    let pair = |key: u32, value| {
        Value::Record(vec![("key".to_owned(), Value::Int(key as i32)), ("value".to_owned(), value)])
    };
    let (schema, _) = record(
        &format!("k{key_id}_v{value_id}"),
        [member(key_id, "key", "int", ()), member(value_id, "value", data_type, ())],
    );
    let pairs = entry.metrics.iter().filter_map(|(field, metrics)| Some(pair(field.0, value(metrics)?)));
    optional(
        id,
        name,
        json!({"type": "array", "logicalType": "map", "items": schema}),
        Some(Value::Array(pairs.collect())),
    )
}

fn entry_record(header: &Header<'_>, entry: &Entry) -> (Json, Value) {
    let partition =
        header.spec.fields.iter().zip(header.types).enumerate().map(|(position, (field, data_type))| {
            let id = field.field_id.unwrap_or_default();
            let (schema, value) =
                partition_value(id, entry.partition.get(position).and_then(Option::as_ref), data_type);
            let name = avro_name(&field.name);
            // Readers go by the id, but Avro wants the names to differ.
            let is_taken = name != field.name
                && header
                    .spec
                    .fields
                    .iter()
                    .any(|other| other.field_id != field.field_id && avro_name(&other.name) == name);
            optional(id, &if is_taken { format!("{name}_{id}") } else { name }, schema, value)
        });
    let (partition_schema, partition) = record("r102", partition);
    let mut file = vec![
        member(134, "content", "int", entry.content as i32),
        member(100, "file_path", "string", entry.path.as_str()),
        member(101, "file_format", "string", entry.format.as_str()),
        member(102, "partition", partition_schema, partition),
        member(103, "record_count", "long", entry.rows),
        member(104, "file_size_in_bytes", "long", entry.size_bytes),
    ];
    file.extend((0..3).map(|kind| {
        metrics_map(entry, COUNTS[kind], "long", |metrics| metrics.counts[kind].map(Value::Long))
    }));
    file.extend((0..2).map(|end| {
        metrics_map(entry, BOUNDS[end], "bytes", |metrics| metrics.bounds[end].clone().map(Value::Bytes))
    }));
    file.push(optional(143, "referenced_data_file", "string", entry.referenced.as_deref()));
    if header.format_version >= 3 {
        file.push(optional(142, "first_row_id", "long", entry.first_row_id));
        file.push(optional(144, "content_offset", "long", entry.blob.map(|(offset, _)| offset)));
        file.push(optional(145, "content_size_in_bytes", "long", entry.blob.map(|(_, length)| length)));
    }
    let (file_schema, file) = record("r2", file);
    let members = [
        member(0, "status", "int", entry.status as i32),
        optional(1, "snapshot_id", "long", Some(entry.snapshot_id)),
        optional(3, "sequence_number", "long", Some(entry.sequence)),
        optional(4, "file_sequence_number", "long", Some(entry.sequence)),
        member(2, "data_file", file_schema, file),
    ];
    record("manifest_entry", members)
}

fn summary(entries: &[Entry], position: usize, data_type: &Type) -> Summary {
    let mut stats = ColumnStats::empty();
    entries.iter().for_each(|entry| {
        stats.merge(&ColumnStats::of_value(entry.partition.get(position).and_then(Option::as_ref)))
    });
    let bounds = [(stats.lower, true), (stats.upper, false)]
        .map(|(bound, is_lower)| Some(to_bound(&bound?, data_type, is_lower)));
    Summary { has_null: stats.nulls != Some(0), has_nan: Some(stats.nans != Some(0)), bounds }
}

/// Returns the bytes, and completes `manifest`, which has its path and its snapshot.
pub(crate) fn write_entries(
    header: &Header<'_>,
    entries: &[Entry],
    manifest: &mut Manifest,
) -> Result<Vec<u8>> {
    (manifest.spec_id, manifest.has_deletes) =
        (header.spec.spec_id, entries.iter().any(|entry| entry.content != Content::Data));
    let notes = vec![
        ("schema", json!(header.schema).to_string()),
        ("schema-id", header.schema.schema_id.to_string()),
        ("partition-spec", json!(header.spec.fields).to_string()),
        ("partition-spec-id", header.spec.spec_id.to_string()),
        ("format-version", header.format_version.to_string()),
        ("content", if manifest.has_deletes { "deletes" } else { "data" }.to_owned()),
    ];
    let bytes = container(
        &entry_record(header, &Entry::default()).0,
        notes,
        entries.iter().map(|entry| entry_record(header, entry).1),
    )?;
    for entry in entries {
        manifest.files[entry.status as usize] += 1;
        manifest.rows[entry.status as usize] += entry.rows;
    }
    let live = entries.iter().filter(|entry| entry.status != Status::Deleted);
    manifest.min_sequence = live.map(|entry| entry.sequence).min().unwrap_or(manifest.sequence);
    manifest.first_row_id = entries.iter().filter_map(|entry| entry.first_row_id).min();
    manifest.partitions = header
        .types
        .iter()
        .enumerate()
        .map(|(position, data_type)| summary(entries, position, data_type))
        .collect();
    manifest.length = bytes.len() as i64;
    Ok(bytes)
}

fn manifest_record(manifest: &Manifest, format_version: u8) -> (Json, Value) {
    let summary = |summary: &Summary| {
        let [lower, upper] = summary.bounds.clone().map(|bound| bound.map(Value::Bytes));
        let flags = [
            member(509, "contains_null", "boolean", summary.has_null),
            optional(518, "contains_nan", "boolean", summary.has_nan),
        ];
        record(
            "r508",
            flags.into_iter().chain([
                optional(510, "lower_bound", "bytes", lower),
                optional(511, "upper_bound", "bytes", upper),
            ]),
        )
    };
    let mut members = vec![
        member(500, "manifest_path", "string", manifest.path.as_str()),
        member(501, "manifest_length", "long", manifest.length),
        member(502, "partition_spec_id", "int", manifest.spec_id),
        member(517, "content", "int", i32::from(manifest.has_deletes)),
        member(515, "sequence_number", "long", manifest.sequence),
        member(516, "min_sequence_number", "long", manifest.min_sequence),
        member(503, "added_snapshot_id", "long", manifest.snapshot_id),
    ];
    let statuses =
        || (0..).zip([Status::Added, Status::Existing, Status::Deleted].map(|status| status as usize));
    members.extend(statuses().map(|(step, status)| {
        member(
            504 + step,
            &format!("{}_files_count", STATUS_NAMES[status]),
            "int",
            manifest.files[status] as i32,
        )
    }));
    members.extend(statuses().map(|(step, status)| {
        member(512 + step, &format!("{}_rows_count", STATUS_NAMES[status]), "long", manifest.rows[status])
    }));
    let summaries = Value::Array(manifest.partitions.iter().map(|field| summary(field).1).collect());
    members.push(optional(
        507,
        "partitions",
        json!({"type": "array", "element-id": 508, "items": summary(&Summary::default()).0}),
        Some(summaries),
    ));
    members
        .extend((format_version >= 3).then(|| optional(520, "first_row_id", "long", manifest.first_row_id)));
    record("manifest_file", members)
}

pub(crate) fn write_list(
    snapshot: &metadata::Snapshot,
    manifests: &[Manifest],
    format_version: u8,
) -> Result<Vec<u8>> {
    let mut notes = vec![
        ("snapshot-id", snapshot.snapshot_id.to_string()),
        ("parent-snapshot-id", json!(snapshot.parent_snapshot_id).to_string()),
        ("sequence-number", snapshot.sequence_number.to_string()),
        ("format-version", format_version.to_string()),
    ];
    notes.extend(snapshot.first_row_id.map(|id| ("first-row-id", id.to_string())));
    container(
        &manifest_record(&Manifest::default(), format_version).0,
        notes,
        manifests.iter().map(|manifest| manifest_record(manifest, format_version).1),
    )
}

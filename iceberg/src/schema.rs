//! Our types, columns and partitionings in Iceberg's JSON, and back.

use std::collections::BTreeMap;

use lakebed_format::{Error, Field, FieldId, PartitionField, PartitionSpec, Result, Schema, Transform, Type};
use lakebed_txlog::{Object, Spelling, TableDefinition};
use serde_json::{Value, json};

use crate::metadata::{self, Spec, SpecField};
use crate::value;

const PRIMITIVES: [(&str, Type); 14] = [
    ("boolean", Type::Boolean),
    ("int", Type::Int),
    ("long", Type::BigInt),
    ("float", Type::Float),
    ("double", Type::Double),
    ("string", Type::String),
    ("binary", Type::Binary),
    ("uuid", Type::Uuid),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::Timestamp),
    ("timestamptz", Type::TimestampTz),
    ("timestamp_ns", Type::TimestampNs),
    ("timestamptz_ns", Type::TimestampTzNs),
];

const TRANSFORMS: [(&str, Transform); 5] = [
    ("identity", Transform::Identity),
    ("year", Transform::Year),
    ("month", Transform::Month),
    ("day", Transform::Day),
    ("hour", Transform::Hour),
];

/// The name of the Iceberg type that holds a type that is not nested.
pub fn primitive_name(data_type: &Type) -> String {
    match data_type {
        Type::TinyInt | Type::SmallInt => "int".to_owned(),
        Type::Decimal { precision, scale } => format!("decimal({precision}, {scale})"),
        _ => PRIMITIVES
            .iter()
            .find(|(_, other)| other == data_type)
            .map_or("string", |(name, _)| name)
            .to_owned(),
    }
}

fn type_json(data_type: &Type, has_defaults: bool) -> Value {
    let of = |part: &Field| type_json(&part.data_type, has_defaults);
    match data_type {
        Type::Array(element) => {
            json!({"type": "list", "element-id": element.id, "element": of(element), "element-required": !element.nullable})
        }
        Type::Map(key, value) => json!({
            "type": "map", "key-id": key.id, "key": of(key), "value-id": value.id, "value": of(value), "value-required": !value.nullable,
        }),
        Type::Struct(fields) => json!({"type": "struct", "fields": fields_json(fields, has_defaults)}),
        _ => primitive_name(data_type).into(),
    }
}

fn fields_json(fields: &[Field], has_defaults: bool) -> Vec<Value> {
    let field = |field: &Field| {
        let mut json = json!({"id": field.id, "name": field.name, "required": !field.nullable, "type": type_json(&field.data_type, has_defaults)});
        field.comment.iter().for_each(|comment| json["doc"] = comment.as_str().into());
        for (key, default) in
            [("initial-default", &field.initial_default), ("write-default", &field.write_default)]
        {
            default
                .iter()
                .filter(|_| has_defaults)
                .map(|default| value::to_json(default, &field.data_type))
                .filter(|default| !default.is_null())
                .for_each(|default| json[key] = default);
        }
        json
    };
    fields.iter().map(field).collect()
}

/// The columns of `table` in a format version. An enforced key without floats identifies its rows.
pub fn to_iceberg(table: &TableDefinition, format_version: u8) -> metadata::Schema {
    let may_identify =
        |id: &FieldId| table.schema.field_of(*id).is_ok_and(|field| !field.data_type.is_float());
    let key = table.key.iter().filter(|key| key.is_enforced && key.fields.iter().all(may_identify));
    metadata::Schema {
        schema_id: 0,
        identifier_field_ids: key.flat_map(|key| &key.fields).map(|id| id.0).collect(),
        fields: fields_json(table.schema.fields(), format_version >= 3),
    }
}

fn parse_primitive(name: &str) -> Option<Type> {
    if let Some((precision, scale)) =
        name.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')')?.split_once(','))
    {
        let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
        return ((1..=38).contains(&precision) && scale <= precision)
            .then_some(Type::Decimal { precision, scale });
    }
    // A column of the type `unknown` is all NULL.
    let name = if name.starts_with("fixed[") {
        "binary"
    } else if name == "unknown" {
        "string"
    } else {
        name
    };
    PRIMITIVES.into_iter().find(|(other, _)| *other == name).map(|(_, data_type)| data_type)
}

fn parse_part(name: &str, id: &Value, is_required: &Value, data_type: &Value) -> Result<Field> {
    let id = id
        .as_u64()
        .and_then(|id| u32::try_from(id).ok())
        .ok_or_else(|| Error::invalid(format!("the field {name} has no id")))?;
    let part = |name: &str| {
        let is_required =
            if name == "key" { &Value::Bool(true) } else { &data_type[format!("{name}-required")] };
        parse_part(name, &data_type[format!("{name}-id")], is_required, &data_type[name]).map(Box::new)
    };
    let parsed = match (data_type["type"].as_str(), data_type["fields"].as_array()) {
        (Some("list"), _) => Type::Array(part("element")?),
        (Some("map"), _) => Type::Map(part("key")?, part("value")?),
        (Some("struct"), Some(fields)) if !fields.is_empty() => {
            Type::Struct(fields.iter().map(parse_field).collect::<Result<_>>()?)
        }
        _ => data_type
            .as_str()
            .and_then(parse_primitive)
            .ok_or_else(|| Error::unsupported(format!("the Iceberg type {data_type}")))?,
    };
    let mut field = Field::new(name, parsed);
    (field.id, field.nullable) = (FieldId(id), is_required != &Value::Bool(true));
    Ok(field)
}

/// A column, with Iceberg's ids.
pub fn parse_field(json: &Value) -> Result<Field> {
    let mut field =
        parse_part(json["name"].as_str().unwrap_or_default(), &json["id"], &json["required"], &json["type"])?;
    field.comment = json["doc"].as_str().map(str::to_owned);
    field.initial_default = value::from_json(&json["initial-default"], &field.data_type)?;
    field.write_default = value::from_json(&json["write-default"], &field.data_type)?;
    Ok(field)
}

/// None for `void`, and for what we do not know.
pub fn parse_transform(text: &str) -> Option<Transform> {
    match text.strip_suffix(']').and_then(|text| text.split_once('[')) {
        Some(("bucket", count)) => count.parse().ok().map(Transform::Bucket),
        Some(("truncate", width)) => width.parse().ok().map(Transform::Truncate),
        _ => TRANSFORMS.into_iter().find(|(name, _)| *name == text).map(|(_, transform)| transform),
    }
}

fn transform_text(transform: Transform) -> String {
    match transform {
        Transform::Bucket(count) => format!("bucket[{count}]"),
        Transform::Truncate(width) => format!("truncate[{width}]"),
        _ => TRANSFORMS
            .iter()
            .find(|(_, other)| *other == transform)
            .map_or("void", |(name, _)| name)
            .to_owned(),
    }
}

/// The fields of `spec` that Iceberg has a form for, each with its position and its column.
pub(crate) fn exported_fields<'a>(
    spec: &'a PartitionSpec,
    schema: &'a Schema,
) -> impl Iterator<Item = (usize, &'a PartitionField, &'a Field)> {
    spec.all_fields().enumerate().filter_map(|(position, field)| match field.sources[..] {
        [source] => Some((position, field, schema.field_of(source).ok()?)),
        _ => None,
    })
}

/// The type of a partition field's values.
pub(crate) fn result_type(transform: Transform, source: &Type) -> Type {
    match transform {
        Transform::Identity | Transform::Truncate(_) => source.clone(),
        Transform::Day => Type::Date,
        _ => Type::Int,
    }
}

/// The partitionings of `table`, under their own ids. A field has one name in all of them.
pub(crate) fn specs(object: &Object, table: &TableDefinition) -> Vec<Spec> {
    let all: BTreeMap<_, _> = table
        .specs
        .iter()
        .flat_map(|spec| exported_fields(spec, &table.schema))
        .map(|(_, field, source)| (field.id, (field, source)))
        .collect();
    let mut names = BTreeMap::<FieldId, String>::new();
    for (id, (field, source)) in all {
        let spelled = object.spelling(Spelling::PartitionField(id)).map(str::to_owned);
        let mut name = spelled.unwrap_or_else(|| format!("{}{}", source.name, field.transform.suffix()));
        while (field.transform != Transform::Identity || name != source.name)
            && (table.schema.field(&name).is_ok() || names.values().any(|other| *other == name))
        {
            name += &format!("_{}", id.0);
        }
        names.insert(id, name);
    }
    let field = |(_, field, source): (_, &PartitionField, &Field)| SpecField {
        source_id: source.id.0,
        field_id: Some(field.id.0),
        name: names[&field.id].clone(),
        transform: transform_text(field.transform),
    };
    let mut specs: Vec<Spec> = table
        .specs
        .iter()
        .map(|spec| Spec {
            spec_id: spec.id.0 as i32,
            fields: exported_fields(spec, &table.schema).map(field).collect(),
        })
        .collect();
    specs.sort_by_key(|spec| spec.spec_id);
    specs
}

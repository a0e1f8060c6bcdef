//! A Delta table's columns as ours, and the names under which its files have them.

use std::collections::BTreeMap;

use lakebed_format::{Error, ErrorKind, Field, FieldId, Result, Schema, Type};
use serde_json::Value;

use super::log::State;

/// Where files are matched by id, the parts that Delta gives none are numbered from here on.
const FIRST_SPARE_ID: u32 = 1 << 30;

pub(super) struct Columns {
    pub schema: Schema,
    /// The name of each column and each field of a struct, in files, statistics and partition values.
    pub physical_names: BTreeMap<FieldId, String>,
    pub refusals: BTreeMap<FieldId, Error>,
    pub is_mapped_by_id: bool,
}

struct Reader {
    is_mapped: bool,
    is_mapped_by_id: bool,
    last_id: u32,
    physical_names: BTreeMap<FieldId, String>,
}

fn flat_type(name: &str) -> Option<Type> {
    Some(match name {
        "boolean" => Type::Boolean,
        "byte" => Type::TinyInt,
        "short" => Type::SmallInt,
        "integer" => Type::Int,
        "long" => Type::BigInt,
        "float" => Type::Float,
        "double" => Type::Double,
        "string" => Type::String,
        "binary" => Type::Binary,
        "date" => Type::Date,
        "timestamp" => Type::TimestampTz,
        "timestamp_ntz" => Type::Timestamp,
        _ => {
            let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            return ((1..=38).contains(&precision) && scale <= precision)
                .then_some(Type::Decimal { precision, scale });
        }
    })
}

impl Reader {
    fn next_id(&mut self) -> FieldId {
        self.last_id += 1;
        FieldId(self.last_id)
    }

    fn data_type(&mut self, json: &Value) -> Result<Type> {
        let mut data_type = match (json.as_str(), json["type"].as_str()) {
            (Some(name), _) => {
                return flat_type(name).ok_or_else(|| Error::unsupported(format!("the type {name}")));
            }
            (_, Some("struct"))
                if let Some(fields) = json["fields"].as_array().filter(|fields| !fields.is_empty()) =>
            {
                let member = |json: &Value| {
                    Ok((self.data_type(&json["type"])?, json)).and_then(|(own, json)| self.field(json, own))
                };
                return fields.iter().map(member).collect::<Result<_>>().map(Type::Struct);
            }
            (_, Some("array")) => Type::array(self.data_type(&json["elementType"])?),
            (_, Some("map")) => {
                Type::map(self.data_type(&json["keyType"])?, self.data_type(&json["valueType"])?)
            }
            _ => return Err(Error::unsupported(format!("the type {json}"))),
        };
        data_type.children_mut().into_iter().for_each(|part| part.id = self.next_id());
        Ok(data_type)
    }

    fn field(&mut self, json: &Value, data_type: Type) -> Result<Field> {
        let name =
            json["name"].as_str().ok_or_else(|| Error::corrupt("a field of the schema has no name"))?;
        let (notes, mut field) = (&json["metadata"], Field::new(name, data_type));
        let stated_id = notes["delta.columnMapping.id"].as_u64().filter(|_| self.is_mapped_by_id);
        field.id = stated_id.map_or_else(|| self.next_id(), |id| FieldId(id as u32));
        field.comment = notes["comment"].as_str().map(str::to_owned);
        let physical = notes["delta.columnMapping.physicalName"].as_str().filter(|_| self.is_mapped);
        self.physical_names.insert(field.id, physical.unwrap_or(name).to_owned());
        Ok(field)
    }
}

pub(super) fn columns(state: &State) -> Result<Columns> {
    let json: Value = serde_json::from_str(&state.metadata.schema_string)
        .map_err(|cause| Error::corrupt(format!("the table's schema: {cause}")))?;
    let mode = state.metadata.setting("delta.columnMapping.mode").filter(|_| state.protocol.maps_columns());
    let (is_mapped, is_mapped_by_id) = match mode.map(str::to_lowercase).as_deref() {
        None | Some("none") => (false, false),
        Some("name") => (true, false),
        Some("id") => (true, true),
        Some(other) => return Err(Error::unsupported(format!("the column mapping mode {other}"))),
    };
    let last_id = if is_mapped_by_id { FIRST_SPARE_ID } else { 0 };
    let mut reader = Reader { is_mapped, is_mapped_by_id, last_id, physical_names: BTreeMap::new() };
    let (mut fields, mut refusals) = (Vec::new(), BTreeMap::new());
    for column in json["fields"].as_array().into_iter().flatten() {
        fields.push(match reader.data_type(&column["type"]) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                let field = reader.field(column, Type::Binary)?;
                refusals.insert(field.id, error.within(format!("column {}", field.name)));
                field
            }
            data_type => reader.field(column, data_type?)?,
        });
    }
    Ok(Columns {
        schema: Schema::of(fields),
        physical_names: reader.physical_names,
        refusals,
        is_mapped_by_id,
    })
}

//! Mends the header of an Avro file whose schema breaks Avro's rules for names.
//!
//! Iceberg matches fields by id, so its writers are careless with names: a partition field may be called
//! `país`, and two decimals may both define the type `decimal_10_2`. The Avro library refuses both.

use std::collections::HashSet;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use serde_json::Value as Json;

const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA_KEY: &str = "avro.schema";

/// The file with lawful names in its schema, or `None` if its header is damaged.
pub(super) fn with_lawful_names(file: &[u8]) -> Option<Vec<u8>> {
    let mut rest = file.strip_prefix(MAGIC)?;
    let notes_schema = Schema::parse_str(r#"{"type": "map", "values": "bytes"}"#).ok()?;
    let reader = GenericDatumReader::builder(&notes_schema).build().ok()?;
    let Value::Map(mut notes) = reader.read_value(&mut rest).ok()? else { return None };
    let Value::Bytes(text) = notes.get_mut(SCHEMA_KEY)? else { return None };
    let mut schema: Json = serde_json::from_slice(text).ok()?;
    mend(&mut schema, &mut HashSet::new());
    *text = schema.to_string().into_bytes();
    let writer = GenericDatumWriter::builder(&notes_schema).build().ok()?;
    Some([MAGIC, &writer.write_value_to_vec(Value::Map(notes)).ok()?, rest].concat())
}

fn is_lawful(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

/// `defined` has the names of the fixed types so far. A later reference to a name means its first type.
fn mend(schema: &mut Json, defined: &mut HashSet<String>) {
    match schema {
        Json::Array(choices) => choices.iter_mut().for_each(|choice| mend(choice, defined)),
        Json::Object(members) => {
            if members.get("type").is_some_and(|kind| kind == "fixed")
                && let Some(Json::String(name)) = members.get_mut("name")
            {
                while !defined.insert(name.clone()) {
                    name.push('_');
                }
            }
            let fields = members.get_mut("fields").and_then(Json::as_array_mut).into_iter().flatten();
            for (position, field) in fields.enumerate() {
                if field["name"].as_str().is_some_and(|name| !is_lawful(name)) {
                    field["name"] = format!("_field_{position}").into();
                }
                mend(field, defined);
            }
            for part in ["type", "items", "values"] {
                members.get_mut(part).into_iter().for_each(|part| mend(part, defined));
            }
        }
        _ => {}
    }
}

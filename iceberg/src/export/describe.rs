//! What an export says of a table beside its snapshots, and what it cannot say.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_format::{Datum, Error, Field, FieldId, Result, SortField, Type};
use lakebed_txlog::{FileEntry, Object, Spelling, TableDefinition, TableView, Version};

use super::Folder;
use super::folder::VERSION;
use crate::metadata::{self, Metadata, SortOrder, Spec};
use crate::schema;

/// Each export writes all its snapshots again.
const DEFAULT_MAX_SNAPSHOTS: usize = 1000;

/// What others get unless the table says otherwise. They mark deleted rows as we do, and outlast busy writers.
const DEFAULTS: [(&str, &str); 6] = [
    ("write.delete.mode", "merge-on-read"),
    ("write.update.mode", "merge-on-read"),
    ("write.merge.mode", "merge-on-read"),
    ("write.parquet.compression-codec", "zstd"),
    ("commit.retry.num-retries", "20"),
    ("commit.retry.max-wait-ms", "1000"),
];

/// The properties of a table that concern its export.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Whether each commit is exported.
    pub is_continuous: bool,
    /// 2 or 3.
    pub format_version: u8,
    /// How many snapshots an export has at most, tagged ones aside.
    pub max_snapshots: usize,
}

impl Settings {
    /// Checks and reads them.
    pub fn of(properties: &BTreeMap<String, String>) -> Result<Self> {
        let mut settings =
            Self { is_continuous: false, format_version: 2, max_snapshots: DEFAULT_MAX_SNAPSHOTS };
        for (key, value) in properties {
            let refuse = |allowed: &str| {
                Error::invalid(format!("the property {key} must be {allowed}, not '{value}'"))
            };
            match key.as_str() {
                "engine" if value.eq_ignore_ascii_case("iceberg") => settings.is_continuous = true,
                "engine" if !value.eq_ignore_ascii_case("lakebed") => {
                    return Err(refuse("iceberg or lakebed"));
                }
                "iceberg.format_version" => {
                    settings.format_version = value
                        .parse()
                        .ok()
                        .filter(|version| (2..=3).contains(version))
                        .ok_or_else(|| refuse("2 or 3"))?
                }
                "iceberg.max_snapshots" => {
                    settings.max_snapshots = value
                        .parse()
                        .ok()
                        .filter(|count| *count > 0)
                        .ok_or_else(|| refuse("a number from 1 up"))?
                }
                _ => {}
            }
        }
        Ok(settings)
    }
}

fn definition(object: &Object) -> Result<&TableDefinition> {
    object.as_table().ok_or_else(|| Error::invalid(format!("{} is no table", object.name)))
}

/// Refuses a table that its format version cannot say. `view` has its files, if it may have any.
pub fn check(object: &Object, view: Option<&TableView>) -> Result<()> {
    check_version(object, view, Settings::of(&object.properties)?.format_version)
}

pub(super) fn check_version(object: &Object, view: Option<&TableView>, format_version: u8) -> Result<()> {
    fn has(field: &Field, test: &dyn Fn(&Field) -> bool) -> bool {
        test(field) || field.data_type.children().into_iter().any(|part| has(part, test))
    }
    // JSON has no such number.
    let is_unspeakable = |default: &Datum| matches!(default, Datum::Float(value) if !value.is_finite());
    for column in definition(object)?.schema.fields() {
        let relies_on = |is_default: &dyn Fn(&Datum) -> bool| {
            let files = view
                .filter(|_| has(column, &|field| field.initial_default.as_ref().is_some_and(is_default)))
                .map(|view| view.files(|_, _| true))
                .transpose()?;
            let lacks = |entry: &Arc<FileEntry>| {
                column.data_type.is_nested() || !entry.file.stats.contains_key(&column.id)
            };
            Ok::<_, Error>(files.iter().flatten().any(lacks))
        };
        let needs_v3 = "which needs Iceberg v3; set the property 'iceberg.format_version' = '3'";
        let has_nanos =
            has(column, &|field| matches!(field.data_type, Type::TimestampNs | Type::TimestampTzNs));
        let what = if relies_on(&is_unspeakable)? {
            "has NaN or an infinity as a default that older files rely on, which Iceberg cannot say; write its rows anew".to_owned()
        } else if format_version < 3 && has_nanos {
            format!("has nanoseconds, {needs_v3}")
        } else if format_version < 3 && relies_on(&|_| true)? {
            format!("has a default that older files rely on, {needs_v3}")
        } else {
            continue;
        };
        return Err(Error::invalid(format!("column {} of table {} {what}", column.name, object.name)));
    }
    Ok(())
}

/// Makes `metadata` describe a table as it is at `version`. Returns false if its snapshots so far no
/// longer fit, as a partitioning has lost its column or got it back.
pub fn describe(
    metadata: &mut Metadata,
    folder: &Folder,
    object: &Object,
    version: Version,
    format_version: u8,
) -> Result<bool> {
    let table = definition(object)?;
    let (specs, mut schema) = (schema::specs(object, table), schema::to_iceberg(table, format_version));
    let ids =
        |spec: &Spec| (spec.spec_id, spec.fields.iter().map(|field| field.field_id).collect::<Vec<_>>());
    let fits = metadata.partition_specs.iter().all(|old| specs.iter().any(|new| ids(new) == ids(old)));
    let same = metadata.schemas.iter().find(|old| {
        (&old.fields, &old.identifier_field_ids) == (&schema.fields, &schema.identifier_field_ids)
    });
    schema.schema_id = same.map_or(metadata.schemas.len() as i32, |same| same.schema_id);
    metadata.current_schema_id = schema.schema_id;
    metadata.schemas.extend(same.is_none().then_some(schema));
    let sort_field = |sort: &SortField| {
        let (direction, null_order) =
            if sort.descending { ("desc", "nulls-first") } else { ("asc", "nulls-last") };
        metadata::SortField {
            source_id: sort.field.0,
            transform: "identity".to_owned(),
            direction: direction.to_owned(),
            null_order: object.spelling(Spelling::NullOrder(sort.field)).unwrap_or(null_order).to_owned(),
        }
    };
    // An id names one order for ever, and 0 is no order. An order by a column that is gone is left out.
    let fields: Vec<_> = table.sort.iter().map(sort_field).collect();
    let known = metadata.sort_orders.iter().find(|order| order.fields == fields).map(|order| order.order_id);
    let last_id = metadata.sort_orders.iter().map(|order| order.order_id).max().unwrap_or(0);
    metadata.default_sort_order_id = known.unwrap_or(if fields.is_empty() { 0 } else { last_id + 1 });
    let has_column = |field: &metadata::SortField| table.schema.field_of(FieldId(field.source_id)).is_ok();
    metadata.sort_orders.retain(|order| order.fields.iter().all(has_column));
    if known.is_none() {
        metadata.sort_orders.push(SortOrder { order_id: metadata.default_sort_order_id, fields });
    }
    (metadata.partition_specs, metadata.default_spec_id) = (specs, table.current_spec()?.id.0 as i32);
    metadata.last_partition_id =
        table.specs.iter().flat_map(|spec| spec.all_fields()).map(|field| field.id.0).max().unwrap_or(999);
    (metadata.format_version, metadata.last_column_id) = (format_version, table.last_field_id.0);
    (metadata.table_uuid, metadata.location) = (object.id.0.hyphenated(), folder.location.clone());
    metadata.next_row_id = (format_version >= 3).then(|| metadata.next_row_id.unwrap_or(0));
    metadata.properties = DEFAULTS.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    metadata.properties.extend(
        object
            .spelled_properties()
            .into_iter()
            .chain(object.comment.clone().map(|comment| ("comment".to_owned(), comment))),
    );
    metadata
        .properties
        .extend([("gc.enabled".to_owned(), "false".to_owned()), (VERSION.to_owned(), version.to_string())]);
    Ok(fits)
}

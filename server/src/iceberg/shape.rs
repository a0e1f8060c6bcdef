//! The columns, partitioning, order and properties that another engine asks for.

use std::collections::{BTreeMap, BTreeSet};

use lakebed_format::{Error, Field, PartitionField, Result, Schema, SortField, Transform};
use lakebed_iceberg::metadata::{self, Metadata, SortOrder, Spec};
use lakebed_iceberg::schema::{parse_field, parse_transform};
use lakebed_table::engine::{EngineAlteration, EngineTable, EngineTransaction};
use lakebed_table::{Alteration, KeyMode, Name, Table, TableOptions, Transaction};
use lakebed_txlog::{Action, Kind, Object, Spelling};
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::Answer;
use super::spelling::{change_object, remove_property, set_properties};

const FORMAT_VERSION: &str = "iceberg.format_version";

#[derive(Clone, Default)]
pub(crate) struct Shape {
    pub schema: metadata::Schema,
    pub spec: Spec,
    pub order: SortOrder,
    /// None removes one.
    properties: BTreeMap<String, Option<String>>,
}

impl Shape {
    pub fn of_request(body: &Value) -> Answer<Self> {
        let mut shape = Self {
            schema: Deserialize::deserialize(&body["schema"])?,
            spec: Option::deserialize(&body["partition-spec"])?.unwrap_or_default(),
            order: Option::deserialize(&body["write-order"])?.unwrap_or_default(),
            properties: BTreeMap::new(),
        };
        for (key, value) in
            Option::<BTreeMap<String, String>>::deserialize(&body["properties"])?.into_iter().flatten()
        {
            shape.set_property(&key, Some(value))?;
        }
        Ok(shape)
    }

    pub fn of_export(metadata: &Metadata) -> Result<Self> {
        Ok(Self {
            schema: metadata.schema_with_id(metadata.current_schema_id)?.clone(),
            spec: metadata
                .partition_specs
                .iter()
                .find(|spec| spec.spec_id == metadata.default_spec_id)
                .cloned()
                .unwrap_or_default(),
            order: metadata
                .sort_orders
                .iter()
                .find(|order| order.order_id == metadata.default_sort_order_id)
                .cloned()
                .unwrap_or_default(),
            properties: BTreeMap::new(),
        })
    }

    pub fn set_property(&mut self, key: &str, value: Option<String>) -> Result<()> {
        match (key.to_lowercase().as_str(), value.as_deref()) {
            ("gc.enabled", Some("true")) => {
                return Err(Error::invalid("gc.enabled stays false: only VACUUM may remove a table's files"));
            }
            ("gc.enabled" | "lakebed.version", _) => {}
            ("format-version", _) => drop(self.properties.insert(FORMAT_VERSION.to_owned(), value)),
            _ => drop(self.properties.insert(key.to_owned(), value)),
        }
        Ok(())
    }

    fn columns(&self) -> Result<Schema> {
        fn has_fixed(data_type: &Value) -> bool {
            let fields = data_type["fields"].as_array().into_iter().flatten().map(|field| &field["type"]);
            let parts = ["element", "key", "value"].into_iter().filter_map(|part| data_type.get(part));
            data_type.as_str().is_some_and(|name| name.starts_with("fixed["))
                || fields.chain(parts).any(has_fixed)
        }
        // The table would come back with another type than the engine asked for, and refuse its rows.
        if let Some(field) = self.schema.fields.iter().find(|field| has_fixed(&field["type"])) {
            return Err(Error::invalid(format!(
                "column {}: the lake has no type fixed; use binary",
                field["name"]
            )));
        }
        Schema::checked(self.schema.fields.iter().map(parse_field).collect::<Result<_>>()?)
    }

    fn column(&self, id: u32) -> Result<String> {
        let column = self
            .schema
            .fields
            .iter()
            .find(|field| field["id"] == id)
            .and_then(|field| field["name"].as_str());
        column.map(str::to_owned).ok_or_else(|| {
            Error::unsupported(format!(
                "a key, a partitioning or an order by the field {id}, which is no column,"
            ))
        })
    }

    fn key(&self) -> Result<Vec<String>> {
        self.schema.identifier_field_ids.iter().map(|id| self.column(*id)).collect()
    }

    fn partitions(&self) -> Result<Vec<(String, Transform)>> {
        let known = |text: &str| {
            parse_transform(text).ok_or_else(|| Error::unsupported(format!("the transform {text}")))
        };
        let fields = self.spec.fields.iter().filter(|field| field.transform != "void");
        fields.map(|field| Ok((self.column(field.source_id)?, known(&field.transform)?))).collect()
    }

    /// Each column, and whether it descends.
    fn sort(&self) -> Result<Vec<(String, bool)>> {
        let field = |field: &metadata::SortField| match field.transform.as_str() {
            "identity" => Ok((self.column(field.source_id)?, field.direction == "desc")),
            other => Err(Error::unsupported(format!("an order by the transform {other}"))),
        };
        self.order.fields.iter().map(field).collect()
    }

    /// Identifier fields become an enforced primary key.
    pub fn to_options(&self) -> Result<TableOptions> {
        let mut options = TableOptions::new(self.columns()?);
        options = Some(self.key()?)
            .filter(|key| !key.is_empty())
            .into_iter()
            .fold(options, |options, key| options.primary_key(key, KeyMode::Enforced));
        options = self
            .partitions()?
            .into_iter()
            .fold(options, |options, (column, transform)| options.partition_by(column, transform));
        for (column, descends) in self.sort()? {
            options = if descends { options.sort_by_descending(column) } else { options.sort_by(column) };
        }
        let given = self.properties.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        Ok(given.fold(options, |options, (key, value)| {
            if key == "comment" { options.comment(value) } else { options.property(key, value) }
        }))
    }

    /// Refuses a new table whose columns have got other ids than its files have.
    pub fn check_ids(&self, table: &Table) -> Result<()> {
        let types = |schema: &Schema| {
            schema
                .fields()
                .iter()
                .map(|field: &Field| (field.id, field.data_type.clone()))
                .collect::<Vec<_>>()
        };
        if types(&self.columns()?) == types(table.schema()) {
            Ok(())
        } else {
            Err(Error::invalid("a staged table must keep the field ids that it was given"))
        }
    }

    /// Whether a table of the shape `old` must be altered to have this one.
    pub fn differs_from(&self, old: &Self) -> bool {
        let parts = |shape: &Self| {
            json!([
                shape.schema.fields,
                shape.schema.identifier_field_ids,
                shape.spec.fields,
                shape.order.fields
            ])
        };
        !self.properties.is_empty() || parts(self) != parts(old)
    }

    /// The keys of the properties that it gives a value.
    pub fn set_properties(&self) -> impl Iterator<Item = &str> {
        self.properties.iter().filter(|(_, value)| value.is_some()).map(|(key, _)| key.as_str())
    }

    /// Changes `table`, which has the shape `old`.
    pub fn apply(&self, old: &Self, transaction: &mut Transaction, table: &Table) -> Result<()> {
        let (name, has_other_spec) = (table.name(), json!(self.spec.fields) != json!(old.spec.fields));
        let has_other_order = json!(self.order.fields) != json!(old.order.fields);
        change_object(transaction, &name, "SET PROPERTIES", |object| self.write_properties(object))?;
        // A column cannot go while the table is partitioned or sorted by it.
        if has_other_spec && old.spec.fields.iter().any(|field| self.column(field.source_id).is_err()) {
            transaction.alter_table(&name, Alteration::partition_by(Vec::<(String, Transform)>::new()))?;
        }
        if has_other_order {
            set_order(transaction, &name, Vec::new())?;
        }
        if self.schema.fields != old.schema.fields {
            transaction.alter_table(&name, Alteration::set_columns(self.columns()?.fields().to_vec()))?;
        }
        let [key, old_key] = [self, old].map(|shape| BTreeSet::from_iter(&shape.schema.identifier_field_ids));
        if key != old_key {
            transaction.alter_table(&name, Alteration::add_primary_key(self.key()?, KeyMode::Enforced))?;
        }
        if has_other_spec {
            let (mut fields, now) = (self.partitions()?, transaction.table(&name)?);
            for buckets in
                now.definition().current_spec()?.buckets.iter().filter(|buckets| buckets.sources.len() == 1)
            {
                let buckets = (now.schema().field_of(buckets.sources[0])?.name.clone(), buckets.transform);
                fields.remove(
                    fields
                        .iter()
                        .position(|field| *field == buckets)
                        .ok_or_else(|| Error::unsupported("a change of CLUSTERED BY"))?,
                );
            }
            transaction.alter_table(&name, Alteration::partition_by(fields))?;
        }
        if has_other_order {
            set_order(transaction, &name, self.sort()?)?;
        }
        if has_other_spec || has_other_order { self.note_spellings(transaction, &name) } else { Ok(()) }
    }

    fn write_properties(&self, object: &mut Object) -> Result<()> {
        if let Some(comment) = self.properties.get("comment") {
            object.comment = comment.clone();
        }
        let others = || self.properties.iter().filter(|(key, _)| *key != "comment");
        others().filter(|(_, value)| value.is_none()).for_each(|(key, _)| _ = remove_property(object, key));
        set_properties(object, others().filter_map(|(key, value)| Some((key, value.as_ref()?))))
    }

    /// Notes what the engine calls the properties and the partition fields of a table that has this shape, and
    /// where it sorts NULL.
    pub fn note_spellings(&self, transaction: &mut Transaction, name: &Name) -> Result<()> {
        let table = transaction.table(name)?;
        // A new table numbers its columns anew, so they go by name.
        let column = |id: u32| table.schema().field(&self.column(id)?);
        change_object(transaction, name, "SET PROPERTIES", |object| {
            for wanted in self.spec.fields.iter().filter(|field| field.transform != "void") {
                let source = column(wanted.source_id)?;
                let is_same = |field: &&PartitionField| {
                    field.sources == [source.id]
                        && Some(field.transform) == parse_transform(&wanted.transform)
                };
                for field in table.definition().current_spec()?.all_fields().filter(is_same) {
                    let is_ours = wanted.name == format!("{}{}", source.name, field.transform.suffix());
                    let written = (!is_ours && !wanted.name.is_empty()).then_some(wanted.name.as_str());
                    object.set_spelling(Spelling::PartitionField(field.id), written);
                }
            }
            for field in &self.order.fields {
                let is_ours = (field.direction == "desc") == (field.null_order == "nulls-first");
                let written = if field.null_order == "nulls-first" { "nulls-first" } else { "nulls-last" };
                object.set_spelling(
                    Spelling::NullOrder(column(field.source_id)?.id),
                    (!is_ours).then_some(written),
                );
            }
            self.write_properties(object)
        })
    }
}

fn set_order(transaction: &mut Transaction, name: &Name, columns: Vec<(String, bool)>) -> Result<()> {
    let table = transaction.table(name)?;
    let field = |(column, descending): (String, bool)| match table.schema().field(&column)? {
        field if field.data_type.is_nested() => Err(Error::invalid(format!("column {column} has no order"))),
        field => Ok(SortField { field: field.id, descending }),
    };
    let mut definition = table.definition().clone();
    definition.sort = columns.into_iter().map(field).collect::<Result<_>>()?;
    transaction.push(
        "SET ORDER",
        vec![Action::Alter(Object { kind: Kind::Table(definition), ..table.object().clone() })],
    )
}

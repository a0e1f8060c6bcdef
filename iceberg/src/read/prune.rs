//! Rules out manifests by their partition bounds, and files by their partitions and statistics.

use std::collections::BTreeMap;

use lakebed_format::{ColumnStats, Datum, FieldId, PartitionField, Predicate, Transform, Type};

use super::IcebergTable;
use crate::manifest::{Content, Entry, Manifest};
use crate::metadata::SpecField;
use crate::schema::{parse_transform, result_type};
use crate::value::from_bound;

pub(super) struct Pruner<'a> {
    table: &'a IcebergTable,
    predicate: &'a Predicate,
    /// For each field of each spec, if we know its transform.
    projections: BTreeMap<i32, Vec<Option<Projection>>>,
}

/// A predicate, in the terms of one partition field.
struct Projection {
    predicate: Predicate,
    transform: Transform,
    data_type: Type,
    /// Whether its column was a date once, so that older values mean something else.
    was_date: bool,
}

impl Projection {
    fn may_match(&self, mut stats: ColumnStats) -> bool {
        // Java has put times before 1970 into a neighbouring partition.
        if matches!(self.transform, Transform::Year | Transform::Month | Transform::Day | Transform::Hour) {
            for (bound, step) in [(&mut stats.lower, -1), (&mut stats.upper, 1)] {
                *bound = bound
                    .as_ref()
                    .and_then(Datum::as_int)
                    .map(|value| Datum::Int(if value + step < 0 { value + step } else { value }));
            }
        }
        self.was_date || self.predicate.may_match(&|_| Some(&stats))
    }
}

impl<'a> Pruner<'a> {
    pub fn new(table: &'a IcebergTable, predicate: &'a Predicate) -> Self {
        let project = |field: &SpecField| {
            let (transform, source) =
                (parse_transform(&field.transform)?, table.schema.field_of(FieldId(field.source_id)).ok()?);
            transform.check(&source.data_type).ok()?;
            let mut states = table
                .metadata
                .schemas
                .iter()
                .flat_map(|schema| &schema.fields)
                .filter(|state| state["id"] == field.source_id);
            let (data_type, sources) = (result_type(transform, &source.data_type), vec![source.id]);
            Some(Projection {
                predicate: PartitionField { id: FieldId::default(), sources, transform }
                    .project(&table.schema, predicate),
                was_date: source.data_type != Type::Date && states.any(|state| state["type"] == "date"),
                transform,
                data_type,
            })
        };
        let projections = table
            .metadata
            .partition_specs
            .iter()
            .map(|spec| (spec.spec_id, spec.fields.iter().map(project).collect()));
        Self { table, predicate, projections: projections.collect() }
    }

    fn fields<'b, T>(&'b self, spec: i32, values: &'b [T]) -> impl Iterator<Item = (&'b Projection, &'b T)> {
        let projections = self.projections.get(&spec).filter(|projections| projections.len() == values.len());
        projections
            .into_iter()
            .flatten()
            .zip(values)
            .filter_map(|(projection, value)| Some((projection.as_ref()?, value)))
    }

    pub fn may_be_in(&self, manifest: &Manifest) -> bool {
        self.fields(manifest.spec_id, &manifest.partitions).all(|(projection, summary)| {
            let [nulls, nans] =
                [summary.has_null, projection.data_type.is_float() && summary.has_nan != Some(false)]
                    .map(|has| (!has).then_some(0));
            projection.may_match(ColumnStats {
                nulls,
                nans,
                rows: u64::MAX,
                ..bounded(&summary.bounds, &projection.data_type)
            })
        })
    }

    pub fn may_match(&self, entry: &Entry) -> bool {
        let stats = |id| {
            let (metrics, data_type) =
                (entry.metrics.get(&id)?, &self.table.schema.field_of(id).ok()?.data_type);
            let [_, nulls, nans] = metrics.counts.map(|count| u64::try_from(count?).ok());
            let nans = if data_type.is_float() { nans } else { Some(0) };
            (!data_type.is_nested()).then(|| ColumnStats {
                nulls,
                nans,
                rows: entry.rows as u64,
                ..bounded(&metrics.bounds, data_type)
            })
        };
        self.fields(entry.spec_id, &entry.partition)
            .all(|(projection, value)| projection.may_match(ColumnStats::of_value(value.as_ref())))
            && (entry.content != Content::Data || self.predicate.may_match(&stats))
    }
}

fn bounded(bounds: &[Option<Vec<u8>>; 2], data_type: &Type) -> ColumnStats {
    let [lower, upper] = bounds.each_ref().map(|bound| from_bound(bound.as_ref()?, data_type));
    // A writer that let a NaN into one bound cannot be trusted with the other.
    let is_sound = ![&lower, &upper].into_iter().flatten().any(Datum::is_nan);
    ColumnStats {
        lower: lower.filter(|_| is_sound),
        upper: upper.filter(|_| is_sound),
        inexact: true,
        ..ColumnStats::default()
    }
}

//! A scan with pruning equals the scan without, and a model, over random tables and filters.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, Scalar, new_null_array};
use arrow::datatypes::Int64Type;
use fastrand::Rng;
use lakebed_format::convert::convert;
use lakebed_format::{Comparison, Datum};
use lakebed_table::*;

use crate::fixture::Fixture;
use crate::provider::Engine;

const COMPARISONS: [(Comparison, &str); 6] = [
    (Comparison::Equal, "="),
    (Comparison::NotEqual, "<>"),
    (Comparison::Less, "<"),
    (Comparison::LessOrEqual, "<="),
    (Comparison::Greater, ">"),
    (Comparison::GreaterOrEqual, ">="),
];

/// A column, and the awkward values that it and its filters draw on, in order.
struct Domain {
    field: Field,
    values: Vec<Datum>,
}

fn domains() -> Vec<Domain> {
    let ints = |values: &[i128]| values.iter().copied().map(Datum::Int).collect::<Vec<_>>();
    let around = |unit: i128| {
        ints(&[-366 * unit, -unit - 1, -unit, -1, 0, 1, 500, unit, 31 * unit - 1, 31 * unit, 365 * unit])
    };
    let long = |end: &str| "x".repeat(63) + end;
    let texts = [
        "",
        "%",
        "..",
        "a",
        "a/b",
        "ab",
        "b",
        &long("é"),
        &long("éa"),
        &long("éb"),
        "é",
        &"\u{10ffff}".repeat(20),
    ]
    .map(Datum::bytes)
    .to_vec();
    let floats = [f64::NEG_INFINITY, -1.5, 0.0, 0.5, 1.0, f64::INFINITY, f64::NAN].map(Datum::float).to_vec();
    let nines = 10i128.pow(18) - 1;
    let columns = [
        (Type::Boolean, ints(&[0, 1])),
        (Type::TinyInt, ints(&[-128, -11, -1, 0, 9, 10, 127])),
        (Type::BigInt, ints(&[i64::MIN.into(), -10, -1, 0, 1, 10, 11, i64::MAX.into()])),
        (Type::Decimal { precision: 18, scale: 0 }, ints(&[-nines, -1, 0, nines - 1, nines])),
        (Type::Decimal { precision: 30, scale: 2 }, ints(&[-nines * 1000, -5, 0, 1229, nines * 1000])),
        (Type::Float, floats.clone()),
        (Type::Double, floats),
        (Type::String, texts),
        (Type::Uuid, [[0u8; 16], [0x7f; 16], [0x80; 16], [0xff; 16]].map(Datum::bytes).to_vec()),
        (Type::Date, ints(&[-366, -1, 0, 1, 30, 31, 365])),
        (Type::Timestamp, around(86_400_000_000)),
        (Type::TimestampTz, around(86_400_000_000)),
        (Type::TimestampNs, around(86_400_000_000_000)),
    ];
    columns
        .into_iter()
        .enumerate()
        .map(|(position, (data_type, values))| Domain {
            field: Field::new(format!("c{position}"), data_type),
            values,
        })
        .collect()
}

impl Domain {
    /// The values, then NULL.
    fn array(&self) -> ArrayRef {
        let data_type = self.field.data_type.to_arrow();
        let parts: Vec<ArrayRef> = self
            .values
            .iter()
            .map(|value| value.to_array(&data_type).unwrap())
            .chain([new_null_array(&data_type, 1)])
            .collect();
        arrow::compute::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap()
    }

    fn sql(&self, value: usize) -> String {
        let text = convert(&self.array(), &arrow::datatypes::DataType::Utf8).unwrap();
        if value == self.values.len() {
            "NULL".to_owned()
        } else {
            format!("'{}'", text.as_string::<i32>().value(value))
        }
    }
}

/// A row is the place of each of its values in the column's domain.
type Truth = Box<dyn Fn(&[usize]) -> Option<bool>>;

/// One condition: for the API, in SQL, and as a model with SQL's three truth values.
fn condition(rng: &mut Rng, domains: &[Domain], favoured: &[usize], depth: usize) -> (Filter, String, Truth) {
    if depth > 0 && rng.u8(..3) > 0 {
        let ((a, a_sql, a_truth), (b, b_sql, b_truth)) =
            (condition(rng, domains, favoured, depth - 1), condition(rng, domains, favoured, depth - 1));
        let join = |deciding: bool, a: Option<bool>, b: Option<bool>| {
            if a == Some(deciding) || b == Some(deciding) { Some(deciding) } else { a.and(b) }
        };
        return match rng.u8(..5) {
            0 => (!a, format!("NOT ({a_sql})"), Box::new(move |row| a_truth(row).map(|truth| !truth))),
            1 => (
                a.or(b),
                format!("({a_sql}) OR ({b_sql})"),
                Box::new(move |row| join(true, a_truth(row), b_truth(row))),
            ),
            _ => (
                a.and(b),
                format!("({a_sql}) AND ({b_sql})"),
                Box::new(move |row| join(false, a_truth(row), b_truth(row))),
            ),
        };
    }
    let column = if rng.bool() { *rng.choice(favoured).unwrap() } else { rng.usize(..domains.len()) };
    let domain = &domains[column];
    let (name, null) = (domain.field.name.clone(), domain.values.len());
    let [first, second] = [rng.usize(..null), rng.usize(..=null)];
    let literal = |value| Scalar::new(domain.array().slice(value, 1));
    match rng.u8(..8) {
        0 => {
            (col(&name).is_null(), format!("{name} IS NULL"), Box::new(move |row| Some(row[column] == null)))
        }
        1 | 2 => {
            let truth = move |value| {
                if value == null {
                    None
                } else {
                    Some(value == first || value == second).filter(|&found| found || second != null)
                }
            };
            (
                col(&name).is_in([literal(first), literal(second)]),
                format!("{name} IN ({}, {})", domain.sql(first), domain.sql(second)),
                Box::new(move |row| truth(row[column])),
            )
        }
        3 if domain.field.data_type == Type::String => {
            let (values, prefix) = (
                domain.values.clone(),
                String::from_utf8(domain.values[first].as_bytes().unwrap().to_vec()).unwrap(),
            );
            let sql = format!("starts_with({name}, '{prefix}')");
            (
                col(&name).starts_with(&prefix),
                sql,
                Box::new(move |row| {
                    values
                        .get(row[column])
                        .map(|value| value.as_bytes().unwrap().starts_with(prefix.as_bytes()))
                }),
            )
        }
        _ => {
            let (comparison, symbol) = *rng.choice(&COMPARISONS).unwrap();
            let truth =
                move |row: &[usize]| (row[column] != null).then(|| comparison.holds(row[column].cmp(&first)));
            (
                col(&name).compare(comparison, literal(first)),
                format!("{name} {symbol} {}", domain.sql(first)),
                Box::new(truth),
            )
        }
    }
}

fn layout(rng: &mut Rng, domains: &[Domain], is_large: bool) -> (TableOptions, Vec<usize>) {
    let fields = domains.iter().map(|domain| domain.field.clone()).chain([Field::new("id", Type::BigInt)]);
    let mut options = TableOptions::new(Schema::new(fields).unwrap());
    let mut columns: Vec<usize> = (0..domains.len()).collect();
    rng.shuffle(&mut columns);
    let name = |position: usize| domains[columns[position]].field.name.clone();
    let takes = |position: usize, transform: &Transform| {
        transform.check(&domains[columns[position]].field.data_type).is_ok()
    };
    for position in 0..if is_large { 0 } else { rng.usize(1..3) } {
        let transforms = [
            Transform::Identity,
            Transform::Year,
            Transform::Month,
            Transform::Day,
            Transform::Hour,
            Transform::Bucket(3),
            Transform::Truncate(1),
            Transform::Truncate(10),
        ];
        options = options.partition_by(
            name(position),
            *rng.choice(
                &transforms.into_iter().filter(|transform| takes(position, transform)).collect::<Vec<_>>(),
            )
            .unwrap(),
        );
    }
    let clustered: Vec<String> = (2..rng.usize(2..5))
        .filter(|&position| !is_large && takes(position, &Transform::Bucket(4)))
        .map(name)
        .collect();
    if !clustered.is_empty() {
        options = options.cluster_by(clustered, 4);
    }
    (options.sort_by(name(0)).sort_by_descending(name(1)), columns[..4].to_vec())
}

#[test]
fn pruned_equals_unpruned() {
    let domains = domains();
    let (mut pruned, mut through_provider) = ([0; 4], 0);
    for seed in 0..24 {
        let (rng, mut fixture, is_large) = (&mut Rng::with_seed(seed), Fixture::new(), seed % 8 == 0);
        let (options, favoured) = layout(rng, &domains, is_large);
        let mut table = fixture.lake.create_table("t", options).unwrap();
        let mut rows: Vec<Vec<usize>> = Vec::new();
        for _ in 0..if is_large { 1 } else { 4 } {
            // Each file has a part of each domain, so that its bounds say something.
            let part = |domain: &Domain| {
                (
                    if is_large { 0 } else { rng.usize(..=domain.values.len()) },
                    if is_large { domain.values.len() + 1 } else { rng.usize(1..4) },
                )
            };
            let (parts, start): (Vec<_>, _) = (domains.iter().map(part).collect(), rows.len());
            for _ in 0..if is_large { 30_000 } else { 12 } {
                rows.push(
                    parts
                        .iter()
                        .zip(&domains)
                        .map(|((first, count), domain)| {
                            (first + rng.usize(..count)) % (domain.values.len() + 1)
                        })
                        .collect(),
                );
            }
            let column = |(position, domain): (usize, &Domain)| {
                let places: Int64Array = rows[start..].iter().map(|row| row[position] as i64).collect();
                (domain.field.name.clone(), arrow::compute::take(&domain.array(), &places, None).unwrap())
            };
            let ids = (
                "id".to_owned(),
                Arc::new(Int64Array::from_iter_values(start as i64..rows.len() as i64)) as ArrayRef,
            );
            table = table
                .append([
                    RecordBatch::try_from_iter(domains.iter().enumerate().map(column).chain([ids])).unwrap()
                ])
                .unwrap();
        }
        let engine = Engine::on(&fixture.lake);
        engine.hold("plain", table.scan().read().unwrap().map(Result::unwrap).collect());
        for _ in 0..25 {
            let (filter, sql, truth) = condition(rng, &domains, &favoured, 2);
            let expected: Vec<i64> =
                (0..).zip(&rows).filter(|(_, row)| truth(row) == Some(true)).map(|(id, _)| id).collect();
            let plan = table.scan().select(["id"]).filter(filter).plan().unwrap();
            let mut found: Vec<i64> = plan
                .read()
                .unwrap()
                .flat_map(|batch| batch.unwrap().column(0).as_primitive::<Int64Type>().values().to_vec())
                .collect();
            found.sort_unstable();
            assert!(found == expected, "seed {seed}: {sql}");
            let metrics = plan.metrics();
            let counts = [
                metrics.files_pruned_by_partition,
                metrics.files_pruned_by_bucket,
                metrics.files_pruned_by_statistics,
                metrics.pages_pruned,
            ];
            pruned = std::array::from_fn(|kind| pruned[kind] + counts[kind]);
            let summary = [format!("{} {}", expected.len(), expected.iter().sum::<i64>())];
            assert_eq!(
                fixture.sql(&format!("SELECT count(*), coalesce(sum(id), 0) FROM t WHERE {sql}")),
                summary,
                "seed {seed}: {sql}"
            );
            let unpruned = format!(
                "SELECT count(*) FILTER (WHERE {sql}), coalesce(sum(id) FILTER (WHERE {sql}), 0) FROM t"
            );
            assert_eq!(fixture.sql(&unpruned), summary, "seed {seed}: {sql}");
            // DataFusion has rules of its own, and takes no text for a UUID.
            let through =
                |table| engine.try_sql(&format!("SELECT count(*), sum(id) FROM {table} WHERE {sql}"));
            if let Ok(expected) = through("datafusion.public.plain") {
                assert_eq!(through("t").unwrap(), expected, "seed {seed}: {sql}");
                through_provider += 1;
            }
        }
    }
    assert!(pruned.iter().all(|&count| count > 10), "some kind of pruning hardly happened: {pruned:?}");
    assert!(through_provider > 300, "DataFusion took only {through_provider} conditions");
}

#[test]
fn a_part_without_statistics_makes_the_bound_unknown() {
    use lakebed_format::{ColumnStats, Condition};
    let known = ColumnStats::of_value(Some(&Datum::Int(1)));
    let unknown = ColumnStats { rows: 5, ..ColumnStats::default() };
    for (mut merged, other) in [(known.clone(), &unknown), (unknown.clone(), &known)] {
        merged.merge(other);
        assert_eq!(merged, ColumnStats { rows: 6, ..ColumnStats::default() });
        assert!(
            Condition::Compare(Comparison::Equal, Datum::Int(9)).may_match(&merged)
                && Condition::IsNull.may_match(&merged)
        );
    }
}

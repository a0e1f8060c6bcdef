//! Spans and the metrics of commits.

use std::sync::{Arc, Mutex};

use arrow::array::record_batch;
use lakebed_table::*;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::fixture::Fixture;

/// Each span as its name and its fields.
#[derive(Clone, Default)]
struct Spans(Arc<Mutex<Vec<String>>>);

fn fields(text: &mut String) -> impl FnMut(&tracing::field::Field, &dyn std::fmt::Debug) {
    |field, value| *text += &format!(" {field}={value:?}")
}

impl Subscriber for Spans {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("lakebed")
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let (mut spans, mut text) = (self.0.lock().unwrap(), span.metadata().name().to_owned());
        span.record(&mut fields(&mut text));
        spans.push(text);
        Id::from_u64(spans.len() as u64)
    }

    fn record(&self, span: &Id, values: &Record<'_>) {
        values.record(&mut fields(&mut self.0.lock().unwrap()[span.into_u64() as usize - 1]));
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn writes_scans_and_upkeep_have_spans() {
    let (mut fixture, spans) = (Fixture::new(), Spans::default());
    // With a single subscriber, `tracing` lets a thread without one switch a span off for all.
    let _second = tracing::Dispatch::new(Spans::default());
    tracing::subscriber::with_default(spans.clone(), || {
        fixture.script("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
        let table = fixture.lake.table("t").unwrap().upsert([record_batch!(("id", Int32, [2]))]).unwrap();
        assert_eq!(table.scan().read().unwrap().count(), 2);
        fixture.script("OPTIMIZE t; VACUUM");
    });
    let spans = spans.0.lock().unwrap();
    for expected in [
        "statement",
        r#"change_by_key table="t" operation="UPSERT""#,
        r#"commit operation="UPSERT" version=3 rows_added=1 rows_removed=1"#,
        r#"plan_scan table="t" files=2 splits=2"#,
        r#"scan table="t""#,
        r#"compact table="t" operation="OPTIMIZE""#,
        "vacuum",
    ] {
        assert!(spans.iter().any(|span| span == expected), "{expected} is not among {spans:#?}");
    }
}

#[test]
fn a_commit_says_what_it_did_and_how_often_it_was_tried() {
    let mut fixture = Fixture::new();
    fixture.script("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)");
    let mut rival = Some(fixture.reopened());
    let upsert = |transaction: &mut Transaction| {
        rival.take().iter_mut().for_each(|rival| rival.script("UPDATE t SET v = v + 1 WHERE id = 1"));
        transaction.delete("t", col("id").lt(3))?;
        transaction.upsert("t", [record_batch!(("id", Int32, [3, 4]))])
    };
    let after = fixture.lake.transact(upsert).unwrap().1;
    let metrics = after.commit_metrics().unwrap();
    assert_eq!(
        (metrics.files_added, metrics.rows_added, metrics.rows_removed, metrics.retries),
        (1, 2, 3, 1)
    );
    assert_eq!(metrics.bytes_added, after.table("t").unwrap().history().unwrap().last().unwrap().added.bytes);
    assert_eq!(fixture.lake.snapshot().unwrap().commit_metrics(), None);
}

//! Change events, from files. `tests/engines` has them from Kafka.

use std::collections::BTreeMap;

use super::Desk;

const UNCHANGED: &str = "\"__debezium_unavailable_value\"";

struct Mirror(Desk, usize);

impl Mirror {
    fn new(columns: &str) -> Self {
        let mut desk = Desk::new();
        desk.rows(&format!(
            "CREATE TABLE t (id INT PRIMARY KEY, {columns});\nCREATE EXTERNAL VOLUME v LOCATION '$DIR';
CREATE PIPE p CDC_FORMAT = 'debezium' FILE_SETTLE_SECONDS = 0 AS COPY INTO t FROM VOLUME v USING JSON"
        ));
        Self(desk, 0)
    }

    /// Returns why the pipe paused, or else the rows.
    fn feed(&mut self, events: &[String]) -> Vec<String> {
        self.1 += 1;
        self.0.write(&format!("{:04}.json", self.1), events.join("\n"));
        Some(self.0.load())
            .filter(|errors| !errors.is_empty())
            .unwrap_or_else(|| self.0.rows("SELECT * FROM t ORDER BY id"))
    }
}

fn event(operation: &str, place: &str, row: &str) -> String {
    let side = if operation == "d" { "before" } else { "after" };
    format!(r#"{{"op": "{operation}", "source": {{{place}}}, "{side}": {{{row}}}}}"#)
}

fn at(operation: &str, lsn: usize, row: &str) -> String {
    event(operation, &format!("\"lsn\": {lsn}"), row)
}

#[test]
fn events_in_any_order_and_any_number_of_times_give_the_source() {
    for seed in 0..12 {
        let (random, mut source, mut events) =
            (&mut fastrand::Rng::with_seed(seed), BTreeMap::new(), Vec::new());
        for lsn in 1..120 {
            let (id, roll) = (random.i32(0..12), random.u8(..40));
            let place = if seed % 2 == 0 {
                format!("\"lsn\": {lsn}")
            } else {
                format!(r#""file": "bin.{}", "pos": {}, "row": {}"#, 8 + lsn / 40, lsn % 40 / 2, lsn % 2)
            };
            let operation = match roll {
                0 => {
                    source.clear();
                    "t"
                }
                1..12 => {
                    source.remove(&id);
                    "d"
                }
                _ => source.insert(id, lsn).map_or("c", |_| "u"),
            };
            events.push(event(operation, &place, &format!("\"id\": {id}, \"v\": {lsn}")));
            events.extend((operation == "d").then(|| "null".to_owned()));
        }
        events.extend_from_within(30..90);
        random.shuffle(&mut events);
        let mut mirror = Mirror::new("v INT");
        let found = events.chunks(random.usize(20..200)).map(|lot| mirror.feed(lot)).last().unwrap();
        assert_eq!(found, Vec::from_iter(source.iter().map(|(id, v)| format!("{id} {v}"))), "seed {seed}");
    }
}

#[test]
fn a_transaction_that_was_open_during_the_snapshot_is_applied() {
    let mut mirror = Mirror::new("v INT");
    let streamed = |last_commit: &str, row| {
        event("u", &format!(r#""lsn": 90, "sequence": "[{last_commit},\"90\"]""#), row)
    };
    let snapshot = [at("r", 100, r#""id": 1, "v": 0"#), at("r", 100, r#""id": 2, "v": 0"#)];
    assert_eq!(mirror.feed(&snapshot), ["1 0", "2 0"]);
    assert_eq!(
        mirror.feed(&[streamed("null", r#""id": 1, "v": 1"#), streamed(r#"\"80\""#, r#""id": 2, "v": 1"#)]),
        ["1 1", "2 0"]
    );
}

/// Checks that `events`, in whichever order and however often they come, leave the rows `expected`.
#[track_caller]
fn assert_mirrored_in_any_order(events: &[String], expected: &[&str]) {
    for seed in 0..6 {
        let mut events = events.to_vec();
        if seed > 0 {
            events.extend_from_within(..);
            fastrand::Rng::with_seed(seed).shuffle(&mut events);
        }
        let mut mirror = Mirror::new("v INT");
        let found = events.chunks(1 + seed as usize % 3).map(|lot| mirror.feed(lot)).last().unwrap();
        assert_eq!(found, expected, "seed {seed}");
    }
}

#[test]
fn a_postgresql_insert_that_waited_follows_the_delete_that_it_waited_for() {
    let change = |operation, last_commit: u32, lsn: u32, v: u32| {
        let place = format!(r#""lsn": {lsn}, "sequence": "[\"{last_commit}\",\"{lsn}\"]""#);
        event(operation, &place, &format!(r#""id": 1, "v": {v}"#))
    };
    // The second insert was logged at 150, before the delete, whose transaction committed at 300.
    let mut events = vec![change("c", 90, 100, 1), change("d", 90, 200, 1), change("c", 300, 150, 2)];
    assert_mirrored_in_any_order(&events, &["1 2"]);
    events.push(change("u", 300, 400, 3));
    assert_mirrored_in_any_order(&events, &["1 3"]);
}

#[test]
fn changes_within_a_compressed_mysql_transaction_keep_their_order() {
    let change = |operation, row: u32, handled_micros: u32, id: u32| {
        let place = format!(r#""file": "bin.7", "pos": 500, "row": {row}"#);
        let event = event(operation, &place, &format!(r#""id": {id}, "v": {handled_micros}"#));
        format!(r#"{{"ts_us": {handled_micros}, {}"#, &event[1..])
    };
    let events = [change("c", 0, 1, 1), change("c", 1, 2, 2), change("u", 0, 3, 2), change("d", 0, 4, 1)];
    assert_mirrored_in_any_order(&events, &["2 3"]);
}

#[test]
fn a_source_whose_log_has_started_anew_pauses_the_pipe() {
    let change = |file: u32, millis: u32| {
        let place = format!(r#""file": "bin.{file}", "pos": 4, "row": 0, "ts_ms": {millis}"#);
        event("u", &place, &format!(r#""id": 1, "v": {file}"#))
    };
    let mut mirror = Mirror::new("v INT");
    assert_eq!(mirror.feed(&[change(9, 1000), change(8, 900)]), ["1 9"]);
    assert!(mirror.feed(&[change(1, 31_000)])[0].contains("started anew"));
}

#[test]
fn times_may_be_iso_strings() {
    let row = r#""id": 1, "day": "2024-03-01Z", "at": "10:30:00.5Z", "seen": "2024-03-01T10:30:00.123456Z""#;
    assert_eq!(
        Mirror::new("day DATE, at TIME, seen TIMESTAMP").feed(&[at("c", 1, row)]),
        ["1 2024-03-01 10:30:00.500 2024-03-01 10:30:00.123456"]
    );
}

#[test]
fn an_unchanged_large_value_keeps_what_the_row_has() {
    let mut mirror = Mirror::new("v INT, body STRING");
    let update =
        |lsn: usize, id: i32| at("u", lsn, &format!(r#""id": {id}, "v": {lsn}, "body": {UNCHANGED}"#));
    assert_eq!(mirror.feed(&[at("c", 1, r#""id": 1, "v": 1, "body": "long""#), update(2, 1)]), ["1 2 long"]);
    assert_eq!(mirror.feed(&[update(3, 1)]), ["1 3 long"]);
    assert!(
        mirror.feed(&[at("d", 4, r#""id": 1"#), update(5, 1)])[0].contains("0003.json, line 2: column body")
    );
}

#[test]
fn a_large_value_that_comes_late_replaces_the_one_that_was_kept() {
    let mut mirror = Mirror::new("v INT, body STRING");
    let put = |lsn: usize, body: &str| at("u", lsn, &format!(r#""id": 1, "v": {lsn}, "body": {body}"#));
    assert_eq!(mirror.feed(&[put(1, "\"old\""), put(10, UNCHANGED)]), ["1 10 old"]);
    assert_eq!(mirror.feed(&[put(8, "\"new\"")]), ["1 10 new"]);
    assert_eq!(mirror.feed(&[put(5, "\"between\""), put(9, UNCHANGED)]), ["1 10 new"]);
}

#[test]
fn columns_with_like_names_stay_apart() {
    assert_eq!(
        Mirror::new("v INT").feed(&[at("c", 1, r#""ID": 1, "v": 2, "_id": 3, "v_": 4"#)]),
        ["1 2 3 4"]
    );
}

#[test]
fn a_schema_says_how_values_are_encoded_and_adds_columns() {
    let mut mirror = Mirror::new("price DECIMAL(9,3)");
    let fields = [
        ("id", r#""int32""#, "1"),
        (
            "price",
            r#""bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}"#,
            r#""+y4=""#,
        ),
        (
            "free",
            r#""struct", "name": "io.debezium.data.VariableScaleDecimal""#,
            r#"{"scale": 3, "value": "BQ=="}"#,
        ),
        ("day", r#""int32", "name": "io.debezium.time.Date", "default": 19000"#, "-1"),
        ("at", r#""int64", "name": "io.debezium.time.MicroTime""#, "3600000001"),
        ("ms", r#""int64", "name": "io.debezium.time.Timestamp", "default": 0"#, "1500"),
        ("tz", r#""string", "name": "io.debezium.time.ZonedTimestamp""#, r#""2024-01-01T01:00:00+01:00""#),
        ("days", r#""array", "items": {"type": "int32", "name": "io.debezium.time.Date"}"#, "[1, null]"),
        ("raw", r#""bytes""#, r#""aGk=""#),
        ("tier", r#""string", "default": "free""#, r#""gold""#),
    ];
    let schema = fields
        .map(|(name, data_type, _)| format!(r#"{{"field": "{name}", "type": {data_type}}}"#))
        .join(", ");
    let payload = at("c", 2, &fields.map(|(name, _, value)| format!(r#""{name}": {value}"#)).join(", "));
    let wrapped = format!(
        r#"{{"schema": {{"type": "struct", "fields": [{{"field": "after", "type": "struct", "fields": [{schema}]}}]}}, "payload": {payload}}}"#
    );
    assert_eq!(
        mirror
            .feed(&[at("c", 1, r#""id": 0, "price": "1.5""#)])
            .into_iter()
            .chain(mirror.feed(&[wrapped]))
            .collect::<Vec<_>>(),
        [
            "0 1.500",
            "0 1.500 NULL 2022-01-08 NULL NULL NULL NULL NULL free",
            "1 -12.340 0.005 1969-12-31 01:00:00.000001 1970-01-01 00:00:01.500 2024-01-01 00:00:00+00:00 [1970-01-02, NULL] hi gold"
        ]
    );
}

#[test]
fn an_event_that_cannot_be_applied_pauses_the_pipe_until_that_is_mended() {
    let mut mirror = Mirror::new("v INT");
    let paused = mirror.feed(&[at("c", 1, r#""id": 1, "v": 5000000000"#)]);
    assert!(paused[0].contains("pipe p is paused") && paused[0].contains("5000000000"), "{paused:?}");
    assert_eq!(mirror.feed(&[at("c", 2, r#""id": 2, "v": 2"#)]), [""; 0]);
    mirror
        .0
        .rows("ALTER TABLE t ALTER COLUMN v TYPE BIGINT;\nALTER PIPE p SET PIPE_EXECUTION_PAUSED = false");
    assert_eq!(mirror.feed(&[]), ["1 5000000000", "2 2"]);
    for (columns, bad, cause) in [
        ("v INT", "{\"id\": 1}".to_owned(), "no op"),
        ("v INT", at("x", 1, ""), "none of"),
        ("v INT", at("c", 1, r#""id": 1, "v": 1, "V": 2"#), "two columns"),
        ("v FLOAT", at("c", 1, r#""id": 1, "v": 16777217"#), "16777217"),
        ("v DOUBLE", at("c", 1, r#""id": 1, "v": 9007199254740993"#), "9007199254740993"),
        ("v INT", at("d", 1, "\"v\": 1"), "lacks the key"),
        ("v DECIMAL(9,1)", at("c", 1, "\"id\": 1, \"v\": 1.25"), "1.25"),
        ("v DECIMAL(9,1)", at("c", 1, "\"id\": 1, \"v\": \"1234\""), "CDC_DECIMAL"),
        ("v TIMESTAMP", at("c", 1, "\"id\": 1, \"v\": 86400000"), "CDC_TIME_UNIT"),
    ] {
        let paused = Mirror::new(columns).feed(&[bad]);
        assert!(paused[0].contains(cause), "{paused:?}");
    }
}

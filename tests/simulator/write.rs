//! The transactions. Each tells the model what it means to do before it commits.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use lakebed_format::Resources;
use lakebed_query::{Context, Expr, Scan};
use lakebed_table::engine::{ChangeKind, EngineLake, EngineSnapshot, EngineTable, EngineTransaction, Feed};
use lakebed_table::{
    ChangeMode, ErrorKind, KeyMode, Lake, Result, Schema, Table, TableOptions, Transaction, Transform,
    Version, col,
};
use lakebed_txlog::{Action, Kind, Object, StreamDefinition};

use crate::model::{self, COPY, Intent, KEYED, PLAIN, Role, Row, Rows, SINK};
use crate::process::Process;
use crate::read::{columns, rows_in};

pub const KEYS: i64 = 12;
const STREAM: &str = "stream";

/// A row moves to another partition with its stamp.
pub fn batch(rows: &Rows) -> RecordBatch {
    let column =
        |value: fn(&Row) -> i64| Arc::new(Int64Array::from_iter_values(rows.iter().map(value))) as ArrayRef;
    let columns =
        [("key", column(|row| row.0)), ("stamp", column(|row| row.1)), ("part", column(|row| row.1 & 1))];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// A transaction, the model's lake at its start, and an intent that does nothing yet.
pub fn begin(process: &Process, lake: &Lake) -> Result<(Transaction, model::Lake, Intent)> {
    let known = process.world.state().model.newest();
    let transaction = lake.begin()?;
    let base = transaction.base().version().0;
    assert!(base >= known, "it begins at version {base}, after {known} was committed");
    let mut then = process.world.state().model.versions[base as usize].clone();
    let mut role = Role::OnTrunk;
    if let Some(branch) = then.branch.clone().filter(|_| lake.branch_id().is_some()) {
        (then.tables, role) = (branch.tables, Role::OnBranch(branch.start));
    }
    Ok((transaction, then, Intent { base, role, ..Intent::default() }))
}

pub fn commit(process: &mut Process, mut transaction: Transaction, intent: Intent) -> Result<()> {
    let mut state = process.world.state();
    let number = state.model.intents.len();
    state.trace(format_args!("== {intent:?}"));
    state.model.intents.push(intent);
    drop(state);
    transaction.set_operation(&number.to_string());
    let outcome = transaction.commit();
    let mut state = process.world.state();
    let model = &mut state.model;
    let intent = model.intents[number].clone();
    match &outcome {
        Ok(after) => {
            let is_replay = intent
                .sequence
                .is_some_and(|sequence| sequence <= model.versions[after.version().0 as usize].sequence);
            let is_void = intent.alters.is_none()
                && !matches!(intent.role, Role::Merges(..))
                && intent.rows.values().flatten().all(Rows::is_empty);
            let is_there =
                intent.committed.map_or(is_replay || is_void, |version| version == after.version().0);
            assert!(is_there, "{intent:?} is acknowledged as version {}", after.version());
        }
        Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {}
        Err(error) => {
            assert!(intent.committed.is_none(), "{intent:?} is refused: {error}");
            model.intents[number].is_refused = true;
            let is_race = matches!(error.kind(), ErrorKind::Conflict | ErrorKind::AlreadyExists);
            process.deserved = (is_race && model.has_rival(number)).then_some(error.kind());
        }
    }
    outcome.map(drop)
}

pub fn set_up(process: &mut Process, lake: &Lake) -> Result<()> {
    let (mut transaction, _, mut intent) = begin(process, lake)?;
    let mut pick = |values: &[&str]| process.rng.choice(values).unwrap().to_string();
    let (grace, orphan_age) = (pick(&["0", "0", "1"]), pick(&["0", "1"]));
    for name in [KEYED, PLAIN, SINK] {
        let mut options = TableOptions::new(Schema::from_arrow(&batch(&Rows::new()).schema())?)
            .property("max_inline_size", pick(&["0", "1MB"]))
            .property("data_retention_days", pick(&["0", "1"]))
            .property("vacuum.grace", &grace)
            .property("vacuum.orphan_age", &orphan_age)
            .property("max_stream_lag", "1000")
            .property("iceberg.format_version", pick(&["2", "3"]));
        if pick(&["flat", "partitioned"]) == "partitioned" {
            options = options.partition_by("part", Transform::Identity);
        }
        if name == KEYED {
            options = options.primary_key(["key"], KeyMode::Enforced);
            options =
                options.property("engine", pick(&["lakebed", "lakebed", "lakebed", "lakebed", "iceberg"]));
        }
        transaction.create_table(name, options)?;
        intent.rows.insert(name, Default::default());
    }
    let table = transaction.table(KEYED)?.object().id;
    let stream =
        StreamDefinition { table, offset: Version(0), is_append_only: false, has_initial_rows: false };
    transaction.create_object(transaction.new_object(&STREAM.into(), 3, Kind::Stream(stream))?)?;
    commit(process, transaction, intent)?;
    // So that a checkpoint is soon due in some.
    let fillers = [0, 0, 24][process.rng.usize(..3)];
    (1..=fillers).try_for_each(|sequence| lake.transact(|filler| filler.once("filler", sequence)).map(drop))
}

/// One to three steps on any tables.
pub fn change_rows(process: &mut Process, lake: &Lake) -> Result<()> {
    let (mut transaction, then, mut intent) = begin(process, lake)?;
    let mut now = then.tables.clone();
    if process.rng.u8(..6) == 0 && intent.role == Role::OnTrunk {
        let sequence = then.sequence + process.rng.u64(..2);
        let is_new = transaction.once("application", sequence.max(1))?;
        intent.sequence = Some(sequence.max(1));
        assert_eq!(is_new, sequence.max(1) > then.sequence);
    }
    for _ in 0..[1, 1, 2, 3][process.rng.usize(..4)] {
        let name = [KEYED, KEYED, KEYED, PLAIN, if now.contains_key(COPY) { COPY } else { PLAIN }]
            [process.rng.usize(..5)];
        let keys: BTreeSet<i64> = (0..process.rng.u8(1..5)).map(|_| process.rng.i64(0..KEYS)).collect();
        let new: Rows = keys.iter().map(|key| (*key, process.world.state().model.stamp())).collect();
        let rows = now.get_mut(name).unwrap();
        let matched = rows.iter().filter(|(key, _)| keys.contains(key)).count() as u64;
        let (removes, adds) = match (process.rng.u8(..8), name != PLAIN) {
            (0, _) | (1, false) => {
                assert_eq!(transaction.delete(name, col("key").is_in(keys.clone()))?, matched);
                let (asked, seen) = intent.reads.entry(name).or_default();
                asked.extend(&keys);
                seen.extend(then.tables[name].iter().filter(|(key, _)| keys.contains(key)));
                (true, false)
            }
            (1, true) => {
                transaction.delete_keys(name, [batch(&new).project(&[0])?]).map(|_| (true, false))?
            }
            (2, is_keyed) | (_, is_keyed @ false) => {
                process.deserved = (is_keyed && matched > 0).then_some(ErrorKind::DuplicateKey);
                transaction.append(name, [batch(&new)])?;
                assert_eq!(process.deserved, None, "{new:?} are appended to {rows:?}");
                (false, true)
            }
            _ => transaction.upsert(name, [batch(&new)]).map(|_| (true, true))?,
        };
        rows.retain(|(key, _)| !removes || !keys.contains(key));
        rows.extend(new.iter().filter(|_| adds));
        intent.claims.entry(name).or_default().extend(keys.iter().filter(|_| adds));
        intent.rows.insert(name, [&then.tables[name] - rows, &*rows - &then.tables[name]]);
    }
    commit(process, transaction, intent)
}

/// Writes one row as INSERT does: first on the last known version, and again after a conflict.
pub fn insert(process: &mut Process, lake: &Lake) -> Result<()> {
    let (name, key) = ([KEYED, PLAIN, PLAIN][process.rng.usize(..3)], process.rng.i64(0..KEYS));
    let (world, mut attempts) = (process.world.clone(), Vec::<usize>::new());
    let known = world.state().model.newest();
    // Only the last attempt may be committed.
    let refuse = |attempts: &[usize]| {
        for number in attempts {
            let intent = &mut world.state().model.intents[*number];
            assert!(intent.committed.is_none(), "{intent:?} is taken for refused");
            intent.is_refused = true;
        }
    };
    let outcome = lake.transact_blindly(|transaction| {
        refuse(&attempts);
        let (base, mut state) = (transaction.base().version().0, world.state());
        let new = Rows::from([(key, state.model.stamp())]);
        let old = state.model.versions[base as usize].tables[name].iter();
        let old = old.filter(|row| name == KEYED && row.0 == key).copied().collect();
        let intent = Intent {
            base,
            rows: [(name, [old, new.clone()])].into(),
            presumes_despite: Some(known),
            ..Intent::default()
        };
        attempts.push(state.model.intents.len());
        state.trace(format_args!("== {intent:?}"));
        state.model.intents.push(intent);
        drop(state);
        match name {
            KEYED => transaction.upsert(name, [batch(&new)]).map(drop)?,
            _ => transaction.append(name, [batch(&new)]).map(drop)?,
        }
        transaction.set_operation(&attempts[attempts.len() - 1].to_string());
        Ok(())
    });
    match &outcome {
        Ok(((), after)) => {
            let intent = world.state().model.intents[attempts[attempts.len() - 1]].clone();
            assert_eq!(intent.committed, Some(after.version().0), "the acknowledged version of {intent:?}");
        }
        Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {}
        Err(_) => refuse(&attempts),
    }
    outcome.map(drop)
}

/// Appends the stream's changes to the sink, and moves its offset.
pub fn consume(process: &mut Process, lake: &Lake) -> Result<()> {
    let (mut transaction, then, mut intent) = begin(process, lake)?;
    let object = transaction.snapshot().object(&STREAM.into(), 3)?.clone();
    let Kind::Stream(stream) = &object.kind else { panic!("no stream") };
    assert_eq!(stream.offset.0, then.offset);
    let table = transaction.table(KEYED)?;
    if !table.has_changes_after(stream.offset)? {
        return Err(lakebed_format::Error::corrupt("VACUUM has overtaken the stream"));
    }
    let changes = read_changes(&table, stream.offset, lake.resources())?;
    let before = process.world.state().model.versions[then.offset as usize]
        .tables
        .get(KEYED)
        .cloned()
        .unwrap_or_default();
    let (gone, come) = (&before - &then.tables[KEYED], &then.tables[KEYED] - &before);
    let expected: Rows = gone
        .iter()
        .map(|row| (row, false))
        .chain(come.iter().map(|row| (row, true)))
        .map(|(row, has_come)| model::change(then.offset, *row, has_come))
        .collect();
    assert_eq!(
        changes,
        Vec::from_iter(expected.clone()),
        "the changes after version {} at {}",
        then.offset,
        intent.base
    );
    transaction.append(SINK, [batch(&expected)])?;
    let kind = Kind::Stream(StreamDefinition { offset: Version(intent.base), ..stream.clone() });
    transaction.push("", vec![Action::Alter(Object { kind, ..(*object).clone() })])?;
    intent.rows.insert(SINK, [Rows::new(), expected]);
    (intent.offsets, intent.alters) = (Some([then.offset, intent.base]), Some(STREAM));
    commit(process, transaction, intent)
}

fn read_changes(table: &Table, offset: Version, resources: &Resources) -> Result<Vec<Row>> {
    let scan = Scan::new(columns(table.schema()), vec![0, 1], Expr::and([]), lakebed_format::Predicate::TRUE);
    let (feed, mut changes) =
        (Feed::new(table, offset, ChangeMode::Standard, false, &|_| Ok(false))?, Vec::new());
    for batch in feed.plan(&Arc::new(scan)).execute(&Context::new(resources.clone()))? {
        let batch = batch?;
        let kinds = arrow::compute::cast(batch.column(2), &arrow::datatypes::DataType::Utf8)?;
        let has_come =
            |kind| [ChangeKind::Insert, ChangeKind::UpdateAfter].map(|new| Some(new.name())).contains(&kind);
        let rows = rows_in(batch.columns()).into_iter().zip(kinds.as_string::<i32>());
        changes.extend(rows.map(|(row, kind)| model::change(offset.0, row, has_come(kind))));
    }
    changes.sort_unstable();
    Ok(changes)
}

/// A version at which the tables were there, and the model's rows of `table` then.
fn earlier(process: &mut Process, base: u64, table: &str) -> (Version, Rows) {
    let version = base.saturating_sub(process.rng.u64(..6)).max(1);
    process.deserved = Some(ErrorKind::Expired);
    (Version(version), process.world.state().model.versions[version as usize].tables[table].clone())
}

pub fn restore(process: &mut Process, lake: &Lake) -> Result<()> {
    let (mut transaction, then, mut intent) = begin(process, lake)?;
    let name = [KEYED, PLAIN][process.rng.usize(..2)];
    let (version, rows) = earlier(process, intent.base, name);
    transaction.restore_table(name, version)?;
    intent.rows.insert(name, [then.tables[name].clone(), rows]);
    (intent.replaces, intent.alters) = (Some(name), Some(name));
    commit(process, transaction, intent)
}

pub fn clone(process: &mut Process, lake: &Lake) -> Result<()> {
    let (mut transaction, then, mut intent) = begin(process, lake)?;
    let (version, rows) = earlier(process, intent.base, KEYED);
    if then.tables.contains_key(COPY) {
        transaction.drop_table(COPY)?;
    }
    transaction.clone_table(COPY, &transaction.base().table(KEYED)?.at_version(version)?)?;
    intent.rows.insert(COPY, [Rows::new(), rows]);
    (intent.replaces, intent.alters) = (Some(COPY), Some(COPY));
    commit(process, transaction, intent)
}

pub fn tag(process: &mut Process, lake: &Lake) -> Result<()> {
    let (mut transaction, _, intent) = begin(process, lake)?;
    if transaction.table(KEYED)?.tags().is_empty() {
        transaction.create_tag(KEYED, "tag", earlier(process, intent.base, KEYED).0)?;
    } else {
        transaction.drop_tag(KEYED, "tag")?;
    }
    commit(process, transaction, Intent { alters: Some(KEYED), ..intent })
}

/// Creates a schema and drops it again. No row changes, but the offers of others close.
pub fn pass_a_schema(process: &mut Process, lake: &Lake) -> Result<()> {
    let id = lake.log().new_id();
    let create = |transaction: &mut Transaction| {
        let catalog = transaction.snapshot().object(&"default".into(), 1)?.id;
        let schema = Object::new(id, Some(catalog), &format!("s{}", id.0), Kind::Schema);
        transaction.push("CREATE SCHEMA", vec![Action::Create(schema)])
    };
    lake.transact(create)?;
    if process.rng.u8(..4) > 0 {
        lake.transact(|transaction| transaction.push("DROP SCHEMA", vec![Action::Drop(id)]))?;
    }
    Ok(())
}

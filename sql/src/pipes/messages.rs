//! A batch of a pipe from Kafka. Its query runs on the batch's messages.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType;
use lakebed_catalog::Flow;
use lakebed_format::convert::convert;
use lakebed_format::{Error, FieldId, Result, lock};
use lakebed_plan::{BindOptions, Executable, Planner};
use lakebed_syntax::CopySource;
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineTable, EngineTransaction};
use lakebed_txlog::Offset;

use super::kafka::{Connection, Message, Topic};
use super::lag::Backlog;
use super::ledger::{self, Entry};
use super::{Pipe, PipeFunctions, Step};
use crate::loading::files::{Loaded, is_bad_input, sieve};
use crate::loading::rows::{left_out, query_targets, table_rows};
use crate::output::counted;

const MAX_BATCH_MESSAGES: usize = 50_000;
const MAX_BATCH_BYTES: usize = 64 << 20;

struct Batch {
    messages: Vec<Message>,
    /// For each partition, the offset after them.
    next: BTreeMap<i32, i64>,
    has_more: bool,
}

fn place(topic: &Topic, partition: i32) -> String {
    format!("{}/{partition}", topic.name)
}

fn at_message(topic: &Topic, message: &Message, error: Error) -> Error {
    error.within(format!("topic {}, partition {}, offset {}", topic.name, message.partition, message.offset))
}

impl Pipe<'_> {
    /// The query over `messages`, its planner, and the topics that it names.
    fn query(&self, messages: &[Message]) -> Result<(Planner, Executable, Vec<Topic>)> {
        let CopySource::Query(query) = &self.copy.source else {
            return Err(Error::invalid("the pipe has no query"));
        };
        let functions =
            Arc::new(PipeFunctions { messages: Some(messages.into()), ..PipeFunctions::default() });
        let planner = Planner { table_functions: Some(functions.clone()), ..self.planner.clone() };
        let query =
            planner.query_with(query, &BindOptions { is_json_strict: true, ..BindOptions::default() })?;
        let topics = std::mem::take(&mut *lock(&functions.topics));
        Ok((planner, query, topics))
    }

    /// Where the rows come from, and the columns of the table that get those of the query.
    pub(super) fn flow(&self) -> Result<(Flow, Vec<String>)> {
        let CopySource::Query(query) = &self.copy.source else { return Ok(Default::default()) };
        let functions =
            Arc::new(PipeFunctions { messages: Some(Arc::default()), ..PipeFunctions::default() });
        let bound = Planner { table_functions: Some(functions), ..self.planner.clone() }.bind(query)?;
        let targets = match self.settings.cdc {
            Some(_) => Vec::new(),
            None => query_targets(&self.table, &self.copy.columns, &bound.names)?,
        };
        Ok((bound.flow(), targets.iter().map(|field| field.name.clone()).collect()))
    }

    /// The rows that `messages` give the table, and its columns that they lack.
    fn rows(&self, messages: &[Message]) -> Result<(Vec<RecordBatch>, Vec<FieldId>)> {
        let (planner, query, _) = self.query(messages)?;
        let targets = query_targets(&self.table, &self.copy.columns, &query.names)?;
        let lacking = left_out(&self.table, &targets);
        let constraints =
            self.table.constraints(if self.table.primary_key().is_some() { &lacking } else { &[] })?;
        let rows =
            table_rows(&planner, &self.table, query.plan, &targets)?.map(|batch| constraints.sift(&batch?));
        Ok((rows.collect::<Result<_>>()?, lacking))
    }

    /// The key and the value of each change event that `messages` give.
    fn events(&self, messages: &[Message]) -> Result<Vec<[Option<String>; 2]>> {
        let (planner, query, _) = self.query(messages)?;
        let named = |name: &str| query.names.iter().position(|other| other.eq_ignore_ascii_case(name));
        let value = named("value").or((query.names.len() == 1).then_some(0));
        let columns = [
            named("key"),
            Some(value.ok_or_else(|| {
                Error::invalid("the query of a pipe with CDC_FORMAT must give the columns key and value")
            })?),
        ];
        let mut events = Vec::new();
        for batch in query.plan.execute(&planner.context)? {
            let batch = batch?;
            let [key, value] = columns.map(|column| {
                column.map(|column| convert(batch.column(column), &DataType::Utf8View)).transpose()
            });
            let texts = [key?, value?];
            let text = |row: usize| {
                texts.each_ref().map(|column| {
                    column
                        .as_ref()
                        .filter(|column| column.is_valid(row))
                        .map(|column| column.as_string_view().value(row).to_owned())
                })
            };
            events.extend((0..batch.num_rows()).map(text));
        }
        Ok(events)
    }

    /// The topic that the query reads. A query that fails without messages is not the fault of any.
    pub(super) fn topic(&self) -> Result<Topic> {
        let (planner, _, topics) = self.query(&[])?;
        let (Ok([topic]), true) = (<[Topic; 1]>::try_from(topics), lock(&planner.streams_read).is_empty())
        else {
            return Err(Error::invalid("the query of a pipe must read read_kafka, once, and no stream"));
        };
        match self.settings.cdc {
            Some(_) => self.events(&[]).map(drop),
            None => self.rows(&[]).map(drop),
        }
        .map(|()| topic)
    }

    /// The count is one of offsets, which the markers of transactions and aborted messages have too.
    pub(super) fn waiting_messages(&self) -> Result<Backlog> {
        let connection = Connection::open(&self.topic()?)?;
        let mut backlog = Backlog { count: 0, unit: "messages", oldest_micros: None };
        for (partition, bounds) in connection.bounds()? {
            let known = self.definition.offsets.get(&place(&connection.topic, partition));
            let left = known.map_or(bounds.start, |offset| offset.next.max(bounds.start))..bounds.end;
            let mut reading = connection.read([(partition, left.clone())].into())?;
            if let Some(first) =
                connection.next(&mut reading, &self.planner.context.resources.cancellation)?
            {
                backlog.count += left.end.abs_diff(first.offset);
                let micros = first.millis.map(|millis| millis.saturating_mul(1000));
                backlog.oldest_micros = backlog.oldest_micros.into_iter().chain(micros).min();
            }
        }
        Ok(backlog)
    }

    pub(super) fn take_messages(
        &mut self,
        transaction: &mut Transaction,
        connection: &mut Option<Connection>,
    ) -> Result<Step> {
        let topic = self.topic()?;
        let open = connection
            .take()
            .filter(|open| open.topic == topic)
            .map_or_else(|| Connection::open(&topic), Ok)?;
        let (connection, mut entries, mut step) = (connection.insert(open), Vec::new(), Step::default());
        let Batch { mut messages, mut next, has_more } = match self.next_batch(connection, &mut entries)? {
            Ok(batch) => batch,
            Err(obstacle) => return Ok(Step { obstacle: Some(obstacle), ..step }),
        };
        let mut skipped = Vec::new();
        step.has_more = has_more;
        if self.settings.cdc.is_some() {
            let (count, obstacle) = self.mirror(transaction, &messages, &mut skipped)?;
            step.obstacle = obstacle.map(|error| at_message(&topic, &messages[count], error));
            next.extend(messages.drain(count..).rev().map(|message| (message.partition, message.offset)));
        } else {
            for (position, error) in self.insert(transaction, &messages)? {
                let message = &messages[position];
                let loaded = Loaded {
                    failure: Some(at_message(&topic, message, error)),
                    skipped: 1,
                    ..Loaded::default()
                };
                let (name, offsets) = (place(&topic, message.partition), Some([message.offset; 2]));
                entries.push(Entry { name, loaded, offsets, message: message.value.clone(), file: None });
                skipped.push(position);
            }
        }
        let set_aside: String = entries
            .iter()
            .take(10)
            .flat_map(|entry| &entry.loaded.failure)
            .map(|error| format!("\n  set aside: {error}"))
            .collect();
        let mut runs = BTreeMap::<i32, Entry>::new();
        for (position, message) in messages.iter().enumerate() {
            let run = runs
                .entry(message.partition)
                .or_insert_with(|| Entry { name: place(&topic, message.partition), ..Entry::default() });
            run.offsets = Some([run.offsets.map_or(message.offset, |offsets| offsets[0]), message.offset]);
            *if skipped.binary_search(&position).is_ok() {
                &mut run.loaded.skipped
            } else {
                &mut run.loaded.rows
            } += 1;
        }
        entries.extend(runs.into_values());
        for (partition, next) in next {
            let last = messages.iter().rfind(|message| message.partition == partition);
            let known = self.definition.offsets.entry(place(&topic, partition)).or_default();
            if next > known.next {
                let last = last.map_or(known.last_message(), |last| Some((last.offset, last.millis?)));
                *known = Offset::new(next, last);
            }
        }
        if !entries.is_empty() {
            let [taken, skipped] =
                [messages.len() - skipped.len(), skipped.len()].map(|count| counted(count as u64, "message"));
            step.report = Some(format!("{taken} loaded, {skipped} skipped{set_aside}"));
            ledger::append(transaction, self.object.id, &entries)?;
        }
        Ok(step)
    }

    /// The next messages, or why the pipe cannot go on. Offsets that are gone are noted in `entries`.
    fn next_batch(&self, connection: &Connection, entries: &mut Vec<Entry>) -> Result<Result<Batch, Error>> {
        let (topic, mut left) = (&connection.topic, connection.bounds()?);
        let known = |partition: i32| self.definition.offsets.get(&place(topic, partition)).copied();
        let replaced = |partition: i32| {
            let name = place(topic, partition);
            Error::invalid(format!(
                "{name} no longer has the message that was last taken; if the topic is a new one, DROP the pipe and create it again"
            ))
        };
        for (&partition, bounds) in &mut left {
            let Some(offset @ Offset { next, .. }) = known(partition) else { continue };
            let (name, last_lost) = (place(topic, partition), bounds.start - 1);
            let lost = format!(
                "{name}: the broker deleted the offsets from {next} to {last_lost} before they were read"
            );
            if next > bounds.end {
                return Ok(Err(replaced(partition)));
            } else if next <= last_lost && self.settings.cdc.is_some() {
                return Ok(Err(Error::invalid(format!(
                    "{lost}, so the mirror needs a new snapshot and a new pipe"
                ))));
            } else if next <= last_lost {
                let loaded = Loaded { failure: Some(Error::invalid(lost)), ..Loaded::default() };
                entries.push(Entry { name, loaded, offsets: Some([next, last_lost]), ..Entry::default() });
            }
            // The last message is read again, to see that the topic is the same.
            let last = offset.last_message().filter(|_| next < bounds.end);
            bounds.start = bounds.start.max(last.map_or(next, |(last, _)| last));
        }
        let (mut reading, resources) = (connection.read(left)?, &self.planner.context.resources);
        let max_bytes = MAX_BATCH_BYTES.min(resources.memory.limit_bytes() / 16);
        let mut messages = Vec::new();
        while messages.is_empty() && !reading.is_done() {
            for message in reading.take(connection, MAX_BATCH_MESSAGES, max_bytes, &resources.cancellation)? {
                match known(message.partition).filter(|known| message.offset < known.next) {
                    Some(known) if known.last_message() != message.millis.map(|at| (message.offset, at)) => {
                        return Ok(Err(replaced(message.partition)));
                    }
                    Some(_) => {}
                    None => messages.push(message),
                }
            }
        }
        Ok(Ok(Batch { messages, next: reading.next_offsets(), has_more: !reading.is_done() }))
    }

    /// Returns the messages that are bad, each with the reason.
    fn insert(&self, transaction: &mut Transaction, messages: &[Message]) -> Result<Vec<(usize, Error)>> {
        let (mut batches, mut lacking, mut bad) = (Vec::new(), Vec::new(), Vec::new());
        for (run, outcome) in sieve(messages.len(), |run| self.rows(&messages[run])) {
            match outcome {
                Ok((rows, lacks)) => {
                    batches.extend(rows);
                    lacking = lacks;
                }
                Err(error) if is_bad_input(&error) => bad.push((run.start, error)),
                Err(error) => return Err(error),
            }
        }
        if self.table.primary_key().is_some() {
            return transaction
                .upsert_keeping(&self.table, batches.into_iter().map(Ok), &lacking)
                .map(|_| bad);
        }
        let mut writer = transaction.small_writer(&self.table, false)?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        transaction.add_files(writer.finish()?).map(|()| bad)
    }

    /// Returns how many messages it applied, and why not the next.
    fn mirror(
        &self,
        transaction: &mut Transaction,
        messages: &[Message],
        stale: &mut Vec<usize>,
    ) -> Result<(usize, Option<Error>)> {
        let apply = |run: std::ops::Range<usize>| {
            // A tombstone says nothing new, unless compaction has removed the delete before it.
            let telling: Vec<Message> = messages[run]
                .iter()
                .filter(|message| message.value.is_some() || message.follows_gap)
                .cloned()
                .collect();
            let events = self.events(&telling)?;
            let events: Vec<_> =
                events.iter().map(|[key, value]| (key.as_deref(), value.as_deref())).collect();
            self.apply_events(transaction, &events)
        };
        for (run, outcome) in sieve(messages.len(), apply) {
            match outcome {
                Ok(count) => stale.extend(run.take(count as usize)),
                Err(error) if is_bad_input(&error) => return Ok((run.start, Some(error))),
                Err(error) => return Err(error),
            }
        }
        Ok((messages.len(), None))
    }
}

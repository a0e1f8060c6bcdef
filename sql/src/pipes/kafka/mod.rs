//! `read_kafka`: the committed messages of a topic. No consumer group keeps offsets; a pipe keeps its own.

#![cfg_attr(not(feature = "kafka"), allow(dead_code))]

#[cfg_attr(not(feature = "kafka"), path = "absent.rs")]
mod client;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use lakebed_catalog::Disclosure;
use lakebed_files::Setting;
use lakebed_format::convert::convert;
use lakebed_format::{BATCH_ROWS, Cancellation, Error, Field, Result, Type};
use lakebed_query::Plan;
use lakebed_syntax::Secret;

pub(crate) use client::Connection;

const BATCH_BYTES: usize = 16 << 20;
const SETTINGS: [&str; 6] = [
    "security_protocol",
    "sasl_mechanism",
    "sasl_username",
    "ssl_ca_location",
    "ssl_certificate_location",
    "ssl_key_location",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Topic {
    pub name: String,
    servers: String,
    /// Under the client's own names.
    settings: Vec<(String, String)>,
    password_variable: Option<String>,
    /// The password of its connection.
    password: Option<Secret<String>>,
    is_binary: bool,
}

#[derive(Clone)]
pub(crate) struct Message {
    pub partition: i32,
    pub offset: i64,
    /// Whether the offset before it has no message.
    pub follows_gap: bool,
    pub millis: Option<i64>,
    key: Option<Bytes>,
    pub value: Option<Bytes>,
    headers: Vec<(String, Option<Bytes>)>,
}

/// For each partition, the offsets that are yet to be read, and whether there are none to be had.
pub(crate) struct Reading(BTreeMap<i32, (Range<i64>, bool)>);

impl Reading {
    pub fn is_done(&self) -> bool {
        self.0.values().all(|(left, is_done)| *is_done || left.is_empty())
    }

    pub fn next_offsets(&self) -> BTreeMap<i32, i64> {
        self.0.iter().map(|(partition, (left, _))| (*partition, left.start)).collect()
    }

    pub fn take(
        &mut self,
        connection: &Connection,
        max_messages: usize,
        max_bytes: usize,
        cancellation: &Cancellation,
    ) -> Result<Vec<Message>> {
        let (mut messages, mut bytes) = (Vec::new(), 0);
        while messages.len() < max_messages && bytes < max_bytes {
            let Some(message) = connection.next(self, cancellation)? else { break };
            bytes += message.value.as_ref().map_or(0, Bytes::len);
            messages.push(message);
        }
        Ok(messages)
    }
}

impl Topic {
    pub fn new(positional: &[String], named: &[(String, String)]) -> Result<Self> {
        let mut topic = Self::default();
        let positional: Vec<_> = ["servers", "topic", "more"]
            .into_iter()
            .map(str::to_owned)
            .zip(positional.iter().cloned())
            .collect();
        for setting in positional.iter().chain(named).map(Setting::new) {
            match setting.name.as_str() {
                "servers" | "bootstrap_servers" => setting.value.clone_into(&mut topic.servers),
                "topic" => setting.value.clone_into(&mut topic.name),
                "binary" => topic.is_binary = setting.switch()?,
                "sasl_password_env" => topic.password_variable = Some(setting.value.to_owned()),
                name if SETTINGS.contains(&name) => {
                    topic.settings.push((name.replace('_', "."), setting.value.to_owned()))
                }
                name => {
                    return Err(Error::unsupported(format!(
                        "the option {name} of read_kafka (servers, topic, binary, sasl_password_env, {} are)",
                        SETTINGS.join(", ")
                    )));
                }
            }
        }
        if topic.servers.is_empty() || topic.name.is_empty() {
            return Err(Error::invalid("read_kafka needs servers => 'host:9092' and topic => 'name'"));
        }
        client::check_available().map(|()| topic)
    }

    /// The topic of a call that names a connection with these `options`. The call cannot change where they go.
    pub fn through(
        options: Secret<BTreeMap<String, String>>,
        positional: &[String],
        named: &[(String, String)],
    ) -> Result<Self> {
        let mut options = options.0;
        let password = options.remove("sasl_password").map(Secret);
        if !positional.is_empty()
            || named.iter().any(|(name, _)| !["connection", "topic", "binary"].contains(&name.as_str()))
        {
            return Err(Error::invalid(
                "with a connection, read_kafka takes only topic => 'name' and binary",
            ));
        }
        options.extend(named.iter().filter(|(name, _)| name != "connection").cloned());
        Ok(Self { password, ..Self::new(&[], &Vec::from_iter(options))? })
    }

    /// Where its password would go, if it has one. The protocol says whether others on the way can read it.
    pub fn disclosure(&self) -> Option<Disclosure> {
        let protocol = self.settings.iter().rfind(|(key, _)| key == "security.protocol");
        let protocol = protocol.map_or_else(|| "plaintext".to_owned(), |(_, value)| value.to_lowercase());
        Some(Disclosure::new(self.password_variable.as_ref()?, &format!("{protocol}://{}", self.servers)))
    }

    pub fn fields(&self) -> Vec<Field> {
        let payload = if self.is_binary { Type::Binary } else { Type::String };
        let columns = [
            ("topic", Type::String),
            ("partition", Type::Int),
            ("offset", Type::BigInt),
            ("timestamp", Type::TimestampTz),
            ("key", payload.clone()),
            ("value", payload.clone()),
            ("headers", Type::map(Type::String, payload)),
        ];
        columns.map(|(name, data_type)| Field::new(name, data_type)).into()
    }

    fn column(&self, messages: &[Message], position: usize) -> Result<ArrayRef> {
        let bytes = |of: fn(&Message) -> Option<&Bytes>| {
            Arc::new(messages.iter().map(of).collect::<BinaryViewArray>())
        };
        Ok(match position {
            0 => Arc::new(StringViewArray::from(vec![self.name.as_str(); messages.len()])),
            1 => Arc::new(Int32Array::from_iter_values(messages.iter().map(|message| message.partition))),
            2 => Arc::new(Int64Array::from_iter_values(messages.iter().map(|message| message.offset))),
            3 => Arc::new(
                messages
                    .iter()
                    .map(|message| message.millis)
                    .collect::<TimestampMillisecondArray>()
                    .with_timezone("UTC"),
            ),
            4 => bytes(|message| message.key.as_ref()),
            5 => bytes(|message| message.value.as_ref()),
            _ => {
                let mut maps = MapBuilder::new(None, StringBuilder::new(), BinaryBuilder::new());
                for message in messages {
                    for (key, value) in
                        BTreeMap::from_iter(message.headers.iter().map(|(key, value)| (key, value)))
                    {
                        maps.keys().append_value(key);
                        maps.values().append_option(value.as_ref());
                    }
                    maps.append(true)?;
                }
                Arc::new(maps.finish())
            }
        })
    }

    fn batch(&self, messages: &[Message], schema: &SchemaRef, outputs: &[usize]) -> Result<RecordBatch> {
        let column = |(position, field): (&usize, &Arc<arrow::datatypes::Field>)| {
            let advice = |_| {
                Error::invalid(format!(
                    "a message's {} is not UTF-8; binary => true reads bytes",
                    field.name()
                ))
            };
            convert(&self.column(messages, *position)?, field.data_type()).map_err(advice)
        };
        let columns = outputs.iter().zip(schema.fields()).map(column).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new_with_options(
            schema.clone(),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(messages.len())),
        )?)
    }

    /// The fields at `outputs` of a pipe's `messages`, or without any of all that the topic has now.
    pub fn plan(
        &self,
        messages: Option<Arc<[Message]>>,
        schema: SchemaRef,
        outputs: Vec<usize>,
        cancellation: Cancellation,
    ) -> Plan {
        let (topic, types) =
            (self.clone(), schema.fields().iter().map(|field| field.data_type().clone()).collect());
        let morsels = messages.as_ref().map_or(1, |messages| messages.len().div_ceil(BATCH_ROWS));
        Plan::source("Kafka", types, morsels, move |morsel| {
            if let Some(messages) = &messages {
                let messages = messages.chunks(BATCH_ROWS).nth(morsel).unwrap_or_default();
                return Ok(Box::new(std::iter::once(topic.batch(messages, &schema, &outputs))));
            }
            let (connection, schema, outputs, cancellation) =
                (Connection::open(&topic)?, schema.clone(), outputs.clone(), cancellation.clone());
            let mut reading = connection.read(connection.bounds()?)?;
            Ok(Box::new(std::iter::from_fn(move || {
                let messages = (!reading.is_done())
                    .then(|| reading.take(&connection, BATCH_ROWS, BATCH_BYTES, &cancellation))?;
                Some(messages.and_then(|messages| connection.topic.batch(&messages, &schema, &outputs)))
            })))
        })
    }
}

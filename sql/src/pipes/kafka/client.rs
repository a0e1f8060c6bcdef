//! A topic's broker, through librdkafka.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use lakebed_format::{Cancellation, Error, ErrorKind, Result};
use rdkafka::bindings::{rd_kafka_header_get_all, rd_kafka_message_headers};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Message as _};
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::{Message, Reading, Topic};

const TIMEOUT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);
const FIXED: [(&str, &str); 11] = [
    ("client.id", "lakebed"),
    // The client wants a group, though it never joins it.
    ("group.id", "lakebed"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.metrics.push", "false"),
    ("enable.partition.eof", "true"),
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    ("check.crcs", "true"),
    ("fetch.wait.max.ms", "50"),
    ("fetch.queue.backoff.ms", "10"),
];

pub(super) fn check_available() -> Result<()> {
    Ok(())
}

pub(crate) struct Connection {
    pub topic: Topic,
    consumer: BaseConsumer,
}

/// A producer can send a key that is not UTF-8. Its bad bytes are replaced.
#[expect(unsafe_code, reason = "the safe accessor of rdkafka panics on such a key")]
fn headers(message: &BorrowedMessage<'_>) -> Vec<(String, Option<Bytes>)> {
    let mut list = std::ptr::null_mut();
    // SAFETY: The message is alive, and the call only writes a pointer into `list`.
    if unsafe { rd_kafka_message_headers(message.ptr(), &raw mut list) } != RD_KAFKA_RESP_ERR_NO_ERROR {
        return Vec::new();
    }
    let header = |index: usize| {
        let mut key = std::ptr::null();
        let mut value = std::ptr::null();
        let mut length = 0;
        // SAFETY: The list lives as long as the message. On success, the key ends with a zero byte and
        // the value is null or has `length` bytes. Both are copied here.
        unsafe {
            let status = rd_kafka_header_get_all(list, index, &raw mut key, &raw mut value, &raw mut length);
            (status == RD_KAFKA_RESP_ERR_NO_ERROR).then(|| {
                let bytes = (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast(), length));
                (CStr::from_ptr(key).to_string_lossy().into_owned(), bytes.map(Bytes::copy_from_slice))
            })
        }
    };
    (0..).map_while(header).collect()
}

fn owned(message: &BorrowedMessage<'_>, follows_gap: bool) -> Message {
    let copied = |bytes: Option<&[u8]>| bytes.map(Bytes::copy_from_slice);
    Message {
        partition: message.partition(),
        offset: message.offset(),
        follows_gap,
        millis: message.timestamp().to_millis(),
        key: copied(message.key()),
        value: copied(message.payload()),
        headers: headers(message),
    }
}

impl Connection {
    pub fn open(topic: &Topic) -> Result<Self> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &topic.servers);
        FIXED.iter().for_each(|(key, value)| _ = config.set(*key, *value));
        topic.settings.iter().for_each(|(key, value)| _ = config.set(key, value));
        topic.password.iter().for_each(|password| _ = config.set("sasl.password", &password.0));
        if let Some(variable) = &topic.password_variable {
            config.set(
                "sasl.password",
                std::env::var(variable)
                    .map_err(|_| Error::invalid(format!("the environment has no variable {variable}")))?,
            );
        }
        let consumer = config.create().map_err(|cause| {
            Error::invalid(format!("Kafka: {cause} (TLS and SCRAM need the feature kafka-tls)"))
        })?;
        Ok(Self { topic: topic.clone(), consumer })
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(
            ErrorKind::Storage,
            format!("cannot read the topic {} from {}: {cause}", self.topic.name, self.topic.servers),
        )
    }

    /// The offsets that each partition has.
    pub fn bounds(&self) -> Result<BTreeMap<i32, Range<i64>>> {
        let name = &self.topic.name;
        let metadata =
            self.consumer.fetch_metadata(Some(name), TIMEOUT).map_err(|cause| self.failed(cause))?;
        let mut bounds = BTreeMap::new();
        for topic in metadata.topics() {
            topic.error().map_or(Ok(()), |code| Err(self.failed(RDKafkaErrorCode::from(code))))?;
            for partition in topic.partitions() {
                let (first, end) = self
                    .consumer
                    .fetch_watermarks(name, partition.id(), TIMEOUT)
                    .map_err(|cause| self.failed(cause))?;
                bounds.insert(partition.id(), first..end);
            }
        }
        if bounds.values().any(|bounds| bounds.start < 0 || bounds.end < 0) {
            Err(self.failed("a partition has no offsets yet"))
        } else {
            Ok(bounds)
        }
    }

    pub fn read(&self, offsets: BTreeMap<i32, Range<i64>>) -> Result<Reading> {
        let mut partitions = TopicPartitionList::new();
        for (partition, left) in offsets.iter().filter(|(_, left)| !left.is_empty()) {
            partitions
                .add_partition_offset(&self.topic.name, *partition, Offset::Offset(left.start))
                .map_err(|cause| self.failed(cause))?;
        }
        self.consumer.assign(&partitions).map_err(|cause| self.failed(cause))?;
        Ok(Reading(offsets.into_iter().map(|(partition, left)| (partition, (left, false))).collect()))
    }

    pub fn next(&self, reading: &mut Reading, cancellation: &Cancellation) -> Result<Option<Message>> {
        let (mut waited, mut trouble) = (Duration::ZERO, "the broker sends nothing".to_owned());
        while !reading.is_done() {
            cancellation.check()?;
            match self.consumer.poll(POLL) {
                Some(Ok(message)) => {
                    let Some((left, false)) = reading.0.get_mut(&message.partition()) else { continue };
                    if left.contains(&message.offset()) {
                        let follows_gap =
                            std::mem::replace(&mut left.start, message.offset() + 1) < message.offset();
                        return Ok(Some(owned(&message, follows_gap)));
                    }
                    left.start = if message.offset() >= left.end { left.end } else { left.start };
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    let Some((left, is_done @ false)) = reading.0.get_mut(&partition) else { continue };
                    // The markers of transactions and aborted messages have offsets too.
                    let positions = self.consumer.position().map_err(|cause| self.failed(cause))?;
                    if let Some(Offset::Offset(next)) =
                        positions.find_partition(&self.topic.name, partition).map(|found| found.offset())
                    {
                        left.start = next.clamp(left.start, left.end.max(left.start));
                    }
                    *is_done = true;
                }
                // The client would go on after these, past what it could not read.
                Some(Err(
                    cause @ KafkaError::MessageConsumption(
                        RDKafkaErrorCode::AutoOffsetReset
                        | RDKafkaErrorCode::BadCompression
                        | RDKafkaErrorCode::BadMessage
                        | RDKafkaErrorCode::NotImplemented,
                    ),
                )) => {
                    return Err(self.failed(cause));
                }
                _ if waited > TIMEOUT => return Err(self.failed(trouble)),
                other => {
                    trouble = other.and_then(Result::err).map_or(trouble, |cause| cause.to_string());
                    waited += POLL;
                }
            }
        }
        Ok(None)
    }
}

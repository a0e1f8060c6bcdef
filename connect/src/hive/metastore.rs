//! Calls a Hive Metastore, in Thrift's binary protocol. Its messages are read as they come, by the numbers of their fields.

use std::collections::BTreeMap;
use std::io::{BufReader, BufWriter};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Mutex;
use std::time::Duration;

use lakebed_format::{Error, ErrorKind, Result, lock};
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier,
    TMessageIdentifier, TMessageType, TOutputProtocol, TStructIdentifier, TType,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_DEPTH: usize = 32;

/// A value of any of Thrift's types.
#[derive(Clone, Debug)]
pub(super) enum Thrift {
    Absent,
    I16(i16),
    I32(i32),
    I64(i64),
    Text(String),
    List(Vec<Thrift>),
    Map(Vec<(Thrift, Thrift)>),
    Struct(BTreeMap<i16, Thrift>),
}

pub(super) struct Metastore {
    /// `host:port` of each server, in the order in which they are tried.
    servers: Vec<String>,
    idle: Mutex<Option<TcpStream>>,
}

impl std::ops::Index<i16> for Thrift {
    type Output = Self;

    fn index(&self, number: i16) -> &Self {
        if let Self::Struct(fields) = self { fields.get(&number) } else { None }.unwrap_or(&Self::Absent)
    }
}

impl From<&str> for Thrift {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl Thrift {
    /// A struct whose fields are numbered from 1.
    pub fn of(fields: impl IntoIterator<Item = Self>) -> Self {
        Self::Struct((1..).zip(fields).collect())
    }

    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn number(&self) -> i64 {
        if let Self::I64(number) = self { *number } else { 0 }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn texts(&self) -> Vec<String> {
        self.items().iter().map(|item| item.text().to_owned()).collect()
    }

    pub fn pairs(&self) -> BTreeMap<String, String> {
        let pairs = if let Self::Map(pairs) = self { &pairs[..] } else { &[] };
        pairs.iter().map(|(key, value)| (key.text().to_owned(), value.text().to_owned())).collect()
    }

    fn wire_type(&self) -> TType {
        match self {
            Self::Absent => TType::Void,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Text(_) => TType::String,
            Self::List(_) => TType::List,
            Self::Map(_) => TType::Map,
            Self::Struct(_) => TType::Struct,
        }
    }

    /// No request has a map, or a list of anything but text.
    fn write(&self, output: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Absent | Self::Map(_) => Ok(()),
            Self::I16(number) => output.write_i16(*number),
            Self::I32(number) => output.write_i32(*number),
            Self::I64(number) => output.write_i64(*number),
            Self::Text(text) => output.write_string(text),
            Self::List(items) => {
                output.write_list_begin(&TListIdentifier::new(TType::String, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Struct(fields) => {
                output.write_struct_begin(&TStructIdentifier::new(""))?;
                for (number, value) in fields {
                    output.write_field_begin(&TFieldIdentifier::new("", value.wire_type(), *number))?;
                    value.write(output)?;
                }
                output.write_field_stop()
            }
        }
    }

    fn read(input: &mut dyn TInputProtocol, wire_type: TType, depth: usize) -> thrift::Result<Self> {
        let part = |input: &mut dyn TInputProtocol, wire_type| Self::read(input, wire_type, depth + 1);
        Ok(match wire_type {
            _ if depth > MAX_DEPTH => return Err("an answer is nested too deeply".into()),
            TType::I64 => Self::I64(input.read_i64()?),
            TType::String => Self::Text(String::from_utf8_lossy(&input.read_bytes()?).into_owned()),
            TType::List => {
                let list = input.read_list_begin()?;
                Self::List(
                    (0..list.size).map(|_| part(input, list.element_type)).collect::<thrift::Result<_>>()?,
                )
            }
            TType::Map => {
                let map = input.read_map_begin()?;
                let [key, value] = [map.key_type, map.value_type].map(|own| own.unwrap_or(TType::Void));
                Self::Map(
                    (0..map.size)
                        .map(|_| Ok((part(input, key)?, part(input, value)?)))
                        .collect::<thrift::Result<_>>()?,
                )
            }
            TType::Struct => {
                let mut fields = BTreeMap::new();
                loop {
                    match input.read_field_begin()? {
                        TFieldIdentifier { field_type: TType::Stop, .. } => break Self::Struct(fields),
                        field => fields.insert(field.id.unwrap_or_default(), part(input, field.field_type)?),
                    };
                }
            }
            other => input.skip(other).map(|()| Self::Absent)?,
        })
    }
}

fn connect(server: &str) -> std::io::Result<TcpStream> {
    let mut outcome = Err(std::io::Error::other("the host has no address"));
    for address in server.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    let socket = outcome?;
    socket.set_read_timeout(Some(ANSWER_TIMEOUT)).map(|()| socket)
}

/// The struct that answers a call. Its field 0 has the result, and any other an exception.
fn exchange(socket: &TcpStream, method: &str, arguments: &Thrift) -> thrift::Result<Thrift> {
    let mut output = TBinaryOutputProtocol::new(BufWriter::new(socket), true);
    output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0))?;
    arguments.write(&mut output)?;
    output.flush()?;
    let mut input = TBinaryInputProtocol::new(BufReader::new(socket), true);
    let is_failure = input.read_message_begin()?.message_type == TMessageType::Exception;
    let answer = Thrift::read(&mut input, TType::Struct, 0)?;
    Ok(if is_failure { Thrift::of([answer]) } else { answer })
}

impl Metastore {
    pub fn new(uris: &str) -> Self {
        let server = |uri: &str| uri.trim().trim_start_matches("thrift://").trim_end_matches('/').to_owned();
        let with_port = |server: String| if server.contains(':') { server } else { server + ":9083" };
        Self { servers: uris.split(',').map(server).map(with_port).collect(), idle: Mutex::default() }
    }

    /// All calls only read, so one whose connection breaks is sent again, to each server in turn.
    pub fn call(&self, method: &str, arguments: impl IntoIterator<Item = Thrift>) -> Result<Thrift> {
        let (arguments, mut cause) = (Thrift::of(arguments), String::new());
        let idle = lock(&self.idle).take();
        for socket in idle.map(Ok).into_iter().chain(self.servers.iter().map(|server| connect(server))) {
            match socket.map(|socket| (exchange(&socket, method, &arguments), socket)) {
                Err(failure) => cause = failure.to_string(),
                Ok((Err(failure), _)) => {
                    cause = format!("{failure}; a metastore with Kerberos or TLS is not supported")
                }
                Ok((Ok(Thrift::Struct(mut fields)), socket)) if fields.contains_key(&0) => {
                    *lock(&self.idle) = Some(socket);
                    return Ok(fields.remove(&0).unwrap_or(Thrift::Absent));
                }
                Ok((Ok(exceptions), _)) => {
                    let message = (1..=4).map(|number| exceptions[number][1].text()).collect::<String>();
                    return Err(Error::invalid(format!("the metastore refuses {method}: {message}")));
                }
            }
        }
        Err(Error::new(
            ErrorKind::Storage,
            format!("cannot reach the metastore at {}: {cause}", self.servers.join(", ")),
        ))
    }
}

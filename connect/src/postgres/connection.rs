//! A connection that speaks PostgreSQL's simple query protocol, which also carries COPY and replication.
//!
//! Rows are decoded where they lie in its buffer, and it never waits long without looking for a cancellation.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use lakebed_format::{Cancellation, Error, ErrorKind, Result};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use socket2::{SockRef, TcpKeepalive};

use super::message::{Fields, malformed, server_error};
use super::tls;
use crate::jdbc::{Address, Pooled, Tls};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(15);
/// A read gives up after this long, so that its caller can look whether it should go on.
const POLL: Duration = Duration::from_millis(50);
const KEEPALIVE: Duration = Duration::from_secs(60);
const BUFFER_BYTES: usize = 256 << 10;
const HEADER_BYTES: usize = 5;
/// PostgreSQL sends no longer message.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub(super) struct Connection {
    stream: Box<dyn Stream>,
    socket: TcpStream,
    peer: SocketAddr,
    name: String,
    buffer: Vec<u8>,
    /// The part of the buffer that has been received and not yet taken.
    unread: std::ops::Range<usize>,
    /// The server's process and its key, by which a query is cancelled.
    backend: (i32, i32),
    is_running_query: bool,
    /// Such as 16 for PostgreSQL 16.4.
    pub major_version: u32,
}

/// The rows of all results of a query, as text.
pub(super) type Rows = Vec<Vec<Option<String>>>;

fn unreachable(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, format!("cannot reach {name}: {cause}"))
}

fn open_socket(address: &Address) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the host has no address"));
    for candidate in (address.host.as_str(), address.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, LOGIN_TIMEOUT));
    }
    let socket = outcome?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(LOGIN_TIMEOUT))?;
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    Ok(socket)
}

/// Asks for TLS, and returns whether the server has it.
fn offers_tls(mut socket: &TcpStream) -> io::Result<bool> {
    let (mut request, mut answer) = (BytesMut::new(), [0]);
    frontend::ssl_request(&mut request);
    socket.write_all(&request)?;
    socket.read_exact(&mut answer)?;
    Ok(answer == *b"S")
}

impl Connection {
    /// With `is_replication`, it also takes the commands of logical replication.
    pub fn open(address: &Address, is_replication: bool) -> Result<Self> {
        let name = address.to_string();
        let failed = |cause: io::Error| unreachable(&name, cause);
        let socket = open_socket(address).map_err(failed)?;
        let is_encrypted = address.tls != Tls::Disabled && offers_tls(&socket).map_err(failed)?;
        let plain = socket.try_clone().map_err(failed)?;
        let stream: Box<dyn Stream> = match address.tls {
            mode if is_encrypted => {
                let secure = tls::handshake(plain, &address.host, mode == Tls::Verified);
                Box::new(secure.map_err(|cause| unreachable(&name, cause))?)
            }
            Tls::Required | Tls::Verified => {
                return Err(Error::invalid(format!("{name} has no TLS, which sslmode asks for")));
            }
            Tls::Disabled | Tls::Preferred => Box::new(plain),
        };
        socket.set_read_timeout(Some(POLL)).map_err(failed)?;
        let mut connection = Self {
            stream,
            peer: socket.peer_addr().map_err(failed)?,
            socket,
            name,
            buffer: vec![0; BUFFER_BYTES],
            unread: 0..0,
            backend: (0, 0),
            is_running_query: false,
            major_version: 0,
        };
        connection.log_in(address, is_replication, is_encrypted)?;
        Ok(connection)
    }

    fn log_in(&mut self, address: &Address, is_replication: bool, is_encrypted: bool) -> Result<()> {
        let database = address.database.as_deref().unwrap_or(&address.user);
        let parameters = [
            ("user", &*address.user),
            ("database", database),
            ("client_encoding", "UTF8"),
            ("application_name", "lakebed"),
        ];
        let parameters = parameters.into_iter().chain(is_replication.then_some(("replication", "database")));
        self.send(|message| frontend::startup_message(parameters, message))?;
        let password = || {
            let missing =
                || Error::invalid(format!("{address} asks for a password, and the catalog has none"));
            address.password.as_deref().map(str::as_bytes).ok_or_else(missing)
        };
        let (start, mut scram) = (Instant::now(), None::<ScramSha256>);
        let patience = || match start.elapsed() > LOGIN_TIMEOUT {
            true => Err(unreachable(&address.to_string(), "it does not answer")),
            false => Cancellation::of_thread().check(),
        };
        let refused = |cause: io::Error| Error::invalid(format!("the login to {address} failed: {cause}"));
        loop {
            let (tag, body) = self.receive(&patience).map(|(tag, body)| (tag, body.to_vec()))?;
            let mut fields = Fields(&body);
            match (tag, if tag == b'R' { fields.u32()? } else { 0 }, &mut scram) {
                (b'Z', _, None) => return Ok(()),
                (b'K', ..) => self.backend = (fields.u32()? as i32, fields.u32()? as i32),
                (b'R', 0, None) => {}
                (b'R', 3, _) if is_encrypted || address.is_loopback() => {
                    let password = password()?;
                    self.send(|message| frontend::password_message(password, message))?
                }
                (b'R', 3, _) => {
                    return Err(Error::invalid(format!(
                        "{address} wants the password in the clear, without TLS"
                    )));
                }
                (b'R', 5, _) => {
                    let hash = md5_hash(address.user.as_bytes(), password()?, fields.array()?);
                    self.send(|message| frontend::password_message(hash.as_bytes(), message))?
                }
                (b'R', 10, _) => {
                    let first =
                        scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported())).message();
                    self.send(|message| frontend::sasl_initial_response(SCRAM_SHA_256, first, message))?
                }
                (b'R', 11, Some(scram)) => {
                    scram.update(fields.0).map_err(refused)?;
                    self.send(|message| frontend::sasl_response(scram.message(), message))?
                }
                (b'R', 12, Some(exchange)) => {
                    exchange.finish(fields.0).map_err(refused)?;
                    scram = None;
                }
                _ => {
                    return Err(Error::unsupported(format!(
                        "the kind of login that {address} asks for (passwords are)"
                    )));
                }
            }
        }
    }

    pub fn process_id(&self) -> i32 {
        self.backend.0
    }

    pub fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)
            .map_err(|cause| Error::invalid(format!("PostgreSQL cannot take this text: {cause}")))?;
        let sent = self.stream.write_all(&message).and_then(|()| self.stream.flush());
        sent.map_err(|cause| unreachable(&self.name, cause))
    }

    /// Reads more bytes, so that `wanted` can be unread. Returns whether any came in time.
    #[cold]
    fn fill(&mut self, wanted: usize) -> Result<bool> {
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        // The buffer grows with the bytes that come, and not on the word of a header.
        if self.unread.end == self.buffer.len() {
            self.buffer.resize(wanted.min(2 * self.buffer.len()), 0);
        }
        match self.stream.read(&mut self.buffer[self.unread.end..]) {
            Ok(0) => Err(unreachable(&self.name, "it has closed the connection")),
            Ok(count) => {
                self.unread.end += count;
                Ok(true)
            }
            Err(cause) if matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                Ok(false)
            }
            Err(cause) if cfg!(windows) && cause.kind() == io::ErrorKind::TimedOut => Ok(false),
            Err(cause) => Err(unreachable(&self.name, cause)),
        }
    }

    /// The tag and the place of the next message that matters, unless none comes for a moment.
    #[inline]
    fn next_message(&mut self) -> Result<Option<(u8, std::ops::Range<usize>)>> {
        loop {
            let header = self.buffer[self.unread.clone()].first_chunk::<HEADER_BYTES>();
            let (tag, length) = header.map_or((0, HEADER_BYTES), |&[tag, a, b, c, d]| {
                (tag, u32::from_be_bytes([a, b, c, d]) as usize + 1)
            });
            if !(HEADER_BYTES..=MAX_MESSAGE_BYTES).contains(&length) {
                return Err(malformed().within(format!("{} may be no PostgreSQL server", self.name)));
            }
            if length > self.unread.len() {
                if self.fill(length)? { continue } else { return Ok(None) }
            }
            let body = self.unread.start + HEADER_BYTES..self.unread.start + length;
            self.unread.start = body.end;
            match tag {
                b'E' => {
                    self.is_running_query = false;
                    return Err(server_error(&self.buffer[body]));
                }
                b'S' => self.note_parameter(body)?,
                b'N' | b'A' => {}
                _ => {
                    self.is_running_query &= tag != b'Z';
                    return Ok(Some((tag, body)));
                }
            }
        }
    }

    fn note_parameter(&mut self, body: std::ops::Range<usize>) -> Result<()> {
        let mut fields = Fields(&self.buffer[body]);
        if fields.text()? == "server_version" {
            let major = fields.text()?.chars().take_while(char::is_ascii_digit).collect::<String>();
            self.major_version = major.parse().unwrap_or_default();
        }
        Ok(())
    }

    /// The next message, unless none comes for a moment. After an error, the connection is of no further use.
    pub fn poll(&mut self) -> Result<Option<(u8, &[u8])>> {
        Ok(self.next_message()?.map(|(tag, body)| (tag, &self.buffer[body])))
    }

    /// Waits for the next message, for as long as `patience` gives no error.
    #[inline]
    pub fn receive(&mut self, patience: &dyn Fn() -> Result<()>) -> Result<(u8, &[u8])> {
        loop {
            match self.next_message()? {
                Some((tag, body)) => return Ok((tag, &self.buffer[body])),
                None => patience()?,
            }
        }
    }

    /// Sends statements, whose answers the caller receives.
    pub fn start_query(&mut self, sql: &str) -> Result<()> {
        self.send(|message| frontend::query(sql, message))?;
        self.is_running_query = true;
        Ok(())
    }

    /// Runs statements, and returns their rows and the ids of the types of the last result's columns.
    pub fn typed_query(&mut self, sql: &str, patience: &dyn Fn() -> Result<()>) -> Result<(Rows, Vec<u32>)> {
        self.start_query(sql)?;
        let (mut rows, mut types) = (Rows::new(), Vec::new());
        loop {
            let (tag, body) = self.receive(patience)?;
            let mut fields = Fields(body);
            match tag {
                b'Z' => return Ok((rows, types)),
                b'D' => {
                    let text =
                        |value: Option<&[u8]>| value.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
                    rows.push((0..fields.i16()?).map(|_| fields.value().map(text)).collect::<Result<_>>()?);
                }
                b'T' => {
                    types.clear();
                    for _ in 0..fields.i16()? {
                        // The name, the table and the column come before the type, and its size and form after it.
                        let _ = (fields.text()?, fields.array::<6>()?);
                        types.push(fields.u32()?);
                        fields.array::<8>()?;
                    }
                }
                _ => {}
            }
        }
    }

    /// Runs statements, and returns their rows.
    pub fn query(&mut self, sql: &str) -> Result<Rows> {
        self.typed_query(sql, &|| Cancellation::of_thread().check()).map(|(rows, _)| rows)
    }

    /// Runs statements, and returns the first column of their rows, without any NULL.
    pub fn texts(&mut self, sql: &str) -> Result<Vec<String>> {
        Ok(self.query(sql)?.into_iter().filter_map(|row| row.into_iter().next()?).collect())
    }
}

impl Pooled for Connection {
    fn is_reusable(&mut self) -> bool {
        // An idle server sends something only when it ends the connection.
        let peeked = self.socket.set_nonblocking(true).and_then(|()| self.socket.peek(&mut [0]));
        peeked.is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock)
            && self.socket.set_nonblocking(false).is_ok()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.send(|message| {
            frontend::terminate(message);
            Ok(())
        });
        // The server does not notice a closed connection while it computes.
        if self.is_running_query {
            let mut request = BytesMut::new();
            frontend::cancel_request(self.backend.0, self.backend.1, &mut request);
            let other = TcpStream::connect_timeout(&self.peer, Duration::from_secs(1));
            let _ = other.and_then(|mut socket| socket.write_all(&request));
        }
    }
}

//! Messages in and out of one socket.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage, ProtocolVersion};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::fault::{Fault, Outcome};

/// While it waits for the client, a connection looks this often whether it should end.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// Before the login, no message is longer.
const MAX_LOGIN_MESSAGE_BYTES: usize = 32 << 10;
/// So much is read at once, and written once it has gathered.
const BUFFER_BYTES: usize = 64 << 10;

/// Says whether a wait for the client may go on.
pub(super) type Patience<'a> = &'a dyn Fn() -> Outcome;

struct Socket(Arc<TcpStream>);

impl Read for Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(bytes)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

trait Transport: Read + Write {}

impl<T: Read + Write> Transport for T {}

/// A message, and whether its SQL is UTF-8. `pgwire` replaces other bytes without a word.
pub(super) struct Incoming {
    pub message: PgWireFrontendMessage,
    pub is_utf8: bool,
}

pub(super) struct Wire {
    pub socket: Arc<TcpStream>,
    transport: Box<dyn Transport>,
    pub context: DecodeContext,
    pub is_logged_in: bool,
    pub is_encrypted: bool,
    scratch: Box<[u8]>,
    input: BytesMut,
    /// The messages that have been looked at, and not taken.
    ahead: VecDeque<Incoming>,
    pub output: BytesMut,
}

impl Wire {
    /// A client that takes nothing of what it is sent for `write_timeout` is disconnected.
    pub fn new(socket: TcpStream, write_timeout: Duration) -> io::Result<Self> {
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(POLL_INTERVAL))?;
        socket.set_write_timeout(Some(write_timeout))?;
        let socket = Arc::new(socket);
        Ok(Self {
            transport: Box::new(Socket(socket.clone())),
            socket,
            context: DecodeContext::new(ProtocolVersion::PROTOCOL3_0),
            is_logged_in: false,
            is_encrypted: false,
            scratch: vec![0; BUFFER_BYTES].into(),
            input: BytesMut::new(),
            ahead: VecDeque::new(),
            output: BytesMut::new(),
        })
    }

    /// Goes on with TLS.
    pub fn encrypt(&mut self, config: &Arc<ServerConfig>) -> Outcome {
        // Whoever is on the path could have put these bytes there.
        if !self.input.is_empty() {
            return Err(Fault::violation("unencrypted data has followed the request for TLS"));
        }
        let connection = ServerConnection::new(config.clone()).map_err(io::Error::other)?;
        self.transport = Box::new(StreamOwned::new(connection, Socket(self.socket.clone())));
        self.is_encrypted = true;
        Ok(())
    }

    /// Whether the SQL of the message at the start of the input is UTF-8, once all of it is there.
    fn check_frame(&self) -> Outcome<Option<bool>> {
        let start = usize::from(!self.context.awaiting_frontend_startup);
        let Some(&[a, b, c, d]) = self.input.get(start..start + 4) else { return Ok(None) };
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        let most = if self.is_logged_in { MAX_MESSAGE_BYTES } else { MAX_LOGIN_MESSAGE_BYTES };
        if !(4..=most).contains(&length) {
            return Err(Fault::violation(format!(
                "a message may have {most} bytes, and this one says it has {length}"
            )));
        }
        let texts = match self.input[0] {
            b'Q' if start == 1 => 1,
            b'P' if start == 1 => 2,
            _ => 0,
        };
        let body = self.input.get(start + 4..start + length);
        Ok(body.map(|body| {
            body.split(|byte| *byte == 0).take(texts).all(|text| std::str::from_utf8(text).is_ok())
        }))
    }

    fn read(&mut self, patience: Patience<'_>) -> Outcome<Incoming> {
        loop {
            if let Some(is_utf8) = self.check_frame()? {
                let message = PgWireFrontendMessage::decode(&mut self.input, &self.context)?;
                return Ok(Incoming {
                    message: message.ok_or_else(|| Fault::violation("a message is too short"))?,
                    is_utf8,
                });
            }
            patience()?;
            match self.transport.read(&mut self.scratch) {
                Ok(0) => return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
                Ok(length) => self.input.extend_from_slice(&self.scratch[..length]),
                Err(cause) => match cause.kind() {
                    io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut | io::ErrorKind::Interrupted => {}
                    _ => return Err(cause.into()),
                },
            }
        }
    }

    pub fn receive(&mut self, patience: Patience<'_>) -> Outcome<Incoming> {
        self.ahead.pop_front().map_or_else(|| self.read(patience), Ok)
    }

    /// The message that [`receive`](Self::receive) will give after so many others.
    pub fn peek(&mut self, distance: usize, patience: Patience<'_>) -> Outcome<&PgWireFrontendMessage> {
        while self.ahead.len() <= distance {
            let next = self.read(patience)?;
            self.ahead.push_back(next);
        }
        Ok(&self.ahead[distance].message)
    }

    pub fn send(&mut self, message: impl Message) -> Outcome {
        message.encode(&mut self.output)?;
        self.flush_if_full()
    }

    /// Sends a message of the type `code`, whose body `fill` writes. If that fails, nothing of it is sent.
    pub fn send_with(&mut self, code: u8, fill: impl FnOnce(&mut BytesMut) -> Outcome) -> Outcome {
        let start = self.output.len();
        self.output.put_u8(code);
        let length = with_length(&mut self.output, 4, fill);
        length.inspect_err(|_| self.output.truncate(start))?;
        self.flush_if_full()
    }

    fn flush_if_full(&mut self) -> Outcome {
        if self.output.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Outcome {
        let written = self.transport.write_all(&self.output).and_then(|()| self.transport.flush());
        self.output.clear();
        // One large value must not keep its room for the life of the connection.
        for buffer in [&mut self.output, &mut self.input] {
            if buffer.is_empty() && buffer.try_reclaim(4 * BUFFER_BYTES) {
                *buffer = BytesMut::new();
            }
        }
        Ok(written.inspect_err(|_| drop(self.socket.shutdown(std::net::Shutdown::Both)))?)
    }
}

/// Writes what `fill` does after its length, which counts so many `own_bytes` more.
pub(super) fn with_length(
    output: &mut BytesMut,
    own_bytes: usize,
    fill: impl FnOnce(&mut BytesMut) -> Outcome,
) -> Outcome {
    output.put_i32(0);
    let start = output.len();
    fill(output)?;
    let length = i32::try_from(output.len() - start + own_bytes);
    let length =
        length.map_err(|_| Fault::new("54000", "the protocol cannot carry a row of more than 2 GB"))?;
    output[start - 4..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

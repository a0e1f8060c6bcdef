//! A relay that makes a server on loopback seem far away. It delays each request, and counts requests and bytes.
//!
//! It first prints its address. For each line of its input it then prints the requests since the last one, as
//! `milliseconds method path`, and a last line of `bytes`, those that the server got, and those that it sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::Outcome;

struct Relay {
    server: SocketAddr,
    delay: Duration,
    start: Instant,
    requests: Mutex<Vec<String>>,
    /// To the server, and from it.
    bytes: [AtomicU64; 2],
}

pub fn run(server: SocketAddr, delay: Duration) -> Outcome {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?);
    let (requests, bytes) = Default::default();
    let relay = Arc::new(Relay { server, delay, start: Instant::now(), requests, bytes });
    let serving = relay.clone();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let relay = serving.clone();
            std::thread::spawn(move || relay.serve(&client));
        }
    });
    for line in io::stdin().lines() {
        line?;
        let requests = std::mem::take(&mut *relay.requests.lock().unwrap_or_else(PoisonError::into_inner));
        requests.iter().for_each(|request| println!("{request}"));
        let [sent, received] = relay.bytes.each_ref().map(|bytes| bytes.swap(0, Ordering::Relaxed));
        println!("bytes {sent} {received}");
    }
    Ok(())
}

impl Relay {
    fn serve(&self, client: &TcpStream) -> io::Result<()> {
        let server = TcpStream::connect(self.server)?;
        [client, &server].iter().try_for_each(|stream| stream.set_nodelay(true))?;
        // When either side ends, both do.
        let close = |_| [client, &server].iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        std::thread::scope(|scope| {
            scope.spawn(|| close(self.pass_replies(&server, client)));
            close(self.pass_requests(client, &server));
        });
        Ok(())
    }

    fn pass_replies(&self, mut server: &TcpStream, mut client: &TcpStream) -> io::Result<()> {
        let mut buffer = vec![0; 256 << 10];
        while let length @ 1.. = server.read(&mut buffer)? {
            self.bytes[1].fetch_add(length as u64, Ordering::Relaxed);
            client.write_all(&buffer[..length])?;
        }
        Ok(())
    }

    /// The clients of object stores state the length of every body.
    fn pass_requests(&self, client: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
        let mut client = BufReader::new(client);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if client.read_line(&mut head)? == 0 {
                    return Ok(());
                }
            }
            let mut headers = head.lines().filter_map(|line| line.split_once(':'));
            let length = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
            let length = length.and_then(|(_, value)| value.trim().parse().ok()).unwrap_or(0);
            let request = head.split(" HTTP/").next().unwrap_or_default();
            let request = format!("{} {request}", self.start.elapsed().as_millis());
            self.requests.lock().unwrap_or_else(PoisonError::into_inner).push(request);
            self.bytes[0].fetch_add(head.len() as u64 + length, Ordering::Relaxed);
            #[expect(clippy::disallowed_methods, reason = "the delay is what the relay is for")]
            std::thread::sleep(self.delay);
            server.write_all(head.as_bytes())?;
            io::copy(&mut client.by_ref().take(length), &mut server)?;
        }
    }
}

//! The harness's way to the TPC-H texts and to `lakebed-table`. A workload prints one line of
//! numbers for each round, the seconds first, and then its peak memory in bytes.

mod bandwidth;
mod commits;
mod relay;
mod scan;
mod upserts;

use std::error::Error;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Parser;
use lakebed_table::Lake;

/// The allocator of `lakebed`, so that the API and SQL differ in nothing else.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Parser)]
enum Command {
    /// Prints a TPC-H query.
    Query { number: usize, scale: f64 },
    /// Query 6 through a scan of lineitem.
    Q6 { lake: PathBuf, threads: usize, rounds: usize },
    /// Upserts into the table t, of the rows in each Arrow file.
    Upserts { lake: PathBuf, threads: usize, files: Vec<PathBuf> },
    /// Commits of one row, in turns with the disk's own synced put.
    Commits { folder: PathBuf, count: usize },
    /// Commits of one row from several threads.
    CommitRate { lake: PathBuf, count: usize, threads: usize },
    /// Opens the lake that `commit-rate` left, and counts its rows.
    Open { lake: PathBuf, rounds: usize },
    /// Passes HTTP requests on to a server, each after so many milliseconds, and reports them.
    Relay { server: std::net::SocketAddr, delay: u64 },
    /// The rates of the kernels, over so many batches.
    Kernels { batches: usize },
    /// The rates of the decoders, over so many batches.
    Decoders { lake: PathBuf, batches: usize },
}

fn timed<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<(f64, T)> {
    let start = Instant::now();
    work().map(|result| (start.elapsed().as_secs_f64(), result))
}

fn peak_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(1024 * status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse::<u64>().ok()?)
}

fn main() -> Outcome {
    match Command::parse() {
        Command::Query { number, scale } => {
            println!("{}", lakebed_benches::tpch_query(number, scale).ok_or("queries go from 1 to 22")?);
            return Ok(());
        }
        Command::Relay { server, delay } => return relay::run(server, Duration::from_millis(delay)),
        Command::Kernels { batches } => return bandwidth::of_kernels(batches),
        Command::Decoders { lake, batches } => return bandwidth::of_decoders(&lake, batches),
        Command::Q6 { lake, threads, rounds } => scan::query_6(&Lake::open(lake)?, threads, rounds),
        Command::Upserts { lake, threads, files } => {
            upserts::of_files(&Lake::options().threads(threads).open(lake)?, &files)
        }
        Command::Commits { folder, count } => commits::in_turns(&folder, count),
        Command::CommitRate { lake, count, threads } => commits::from_threads(&lake, count, threads),
        Command::Open { lake, rounds } => commits::open(&lake, rounds),
    }?;
    println!("{}", peak_bytes().unwrap_or(0));
    Ok(())
}

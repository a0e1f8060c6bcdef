//! The input is the length of a run's body in two bytes, the body, and its tail without the checksums.

use std::sync::{Arc, LazyLock};

use lakebed_format::key::{Cursor, KeyRun, OpenRun, RunId, RunWriter, Target};
use lakebed_format::store::{MemoryStore, Store};
use lakebed_format::{Cancellation, Checksums, DeletionVector, FileId, Id, Location, Result};

const BLOCK_BYTES: usize = 512;

fn writer(store: &MemoryStore) -> RunWriter {
    RunWriter::new(&(Arc::new(store.clone()) as Arc<dyn Store>), "keys", RunId(Id::default()), usize::MAX / 2)
}

fn seed(entries: u32, key: fn(u32) -> Vec<u8>) -> Result<Vec<u8>> {
    let store = MemoryStore::new(0);
    let mut writer = writer(&store);
    let file = writer.file_number(FileId(Id::default()));
    for position in 0..entries {
        writer.push(&key(position), Target { file, position, row_id: (position % 5 == 0).then_some(9) })?;
    }
    let run = writer.finish()?.expect("a run");
    let bytes = run.location.read(&store, run.size_bytes, run.checksums)?;
    let (body, tail) = bytes.split_at(run.checksums.tail_offset as usize);
    Ok([&(body.len() as u16).to_le_bytes(), body, &tail[4 * body.len().div_ceil(BLOCK_BYTES)..]].concat())
}

/// Runs of one and of two levels.
pub static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let (number, text) = (|n: u32| (n / 2).to_be_bytes().to_vec(), |n: u32| vec![b'k'; n as usize]);
    [seed(1, number), seed(9, text), seed(300, number)].into_iter().collect::<Result<_>>().expect("runs")
});

pub(crate) fn read(input: &[u8]) -> Result<()> {
    let Some((length, rest)) = input.split_first_chunk() else { return Ok(()) };
    let (body, trailer) = rest.split_at(rest.len().min(u16::from_le_bytes(*length).into()));
    let table = body.chunks(BLOCK_BYTES).flat_map(|block| crc32fast::hash(block).to_le_bytes());
    let tail: Vec<u8> = table.chain(trailer.iter().copied()).collect();
    let run = KeyRun {
        id: RunId(Id::default()),
        size_bytes: (body.len() + tail.len()) as u64,
        entries: 1,
        checksums: Checksums {
            block_bytes: BLOCK_BYTES as u32,
            tail_offset: body.len() as u64,
            tail_crc: crc32fast::hash(&tail),
        },
        location: Location::Attached([body, &tail].concat().into()),
    };
    let store = MemoryStore::new(0);
    let run = OpenRun::open(&store, &run)?;
    let found = run.find(&[b"", &[0, 0, 0, 70], b"kkk", &[0xff]], |_, target| {
        assert!((target.file as usize) < run.files().len())
    });
    let (mut cursor, mut key) = (Cursor::new(&run), Vec::new());
    cursor.seek(&[])?;
    while !cursor.is_done() {
        cursor.read_key(&mut key);
        cursor.target().and_then(|_| cursor.advance())?;
    }
    let mut merged = writer(&store);
    merged.merge(
        &[run.clone(), run.clone()],
        |_| Some(DeletionVector::default()),
        &Cancellation::default(),
    )?;
    merged.finish().and(found)
}

/// The target.
pub fn run(input: &[u8]) {
    let _ = read(input);
}

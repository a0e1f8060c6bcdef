//! Commits of one row, and opening a lake that has had many.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use lakebed_table::arrow::array::{Int64Array, RecordBatch, StringArray};
use lakebed_table::{Field, Lake, Schema, Table, TableOptions, Type};

use crate::{Outcome, timed};

fn create(folder: &Path) -> Outcome<Table> {
    let schema = Schema::new([Field::new("id", Type::BigInt), Field::new("note", Type::String)])?;
    Ok(Lake::open(folder)?.create_table("t", TableOptions::new(schema))?)
}

fn commit(table: &Table, id: usize) -> Outcome<Table> {
    let (id, note) = (Int64Array::from(vec![id as i64]), StringArray::from(vec!["one row"]));
    Ok(table
        .append([RecordBatch::try_from_iter([("id", Arc::new(id) as _), ("note", Arc::new(note) as _)])?])?)
}

/// The least that a durable put-if-absent asks of the disk.
fn put(folder: &Path, number: usize) -> Outcome {
    let draft = folder.join("draft");
    let mut file = File::create_new(&draft)?;
    file.write_all(&[0; 1000])?;
    file.sync_data()?;
    fs::hard_link(&draft, folder.join(number.to_string()))?;
    fs::remove_file(draft)?;
    Ok(File::open(folder)?.sync_all()?)
}

/// Prints the time of a commit, and of the disk's put after it.
pub fn in_turns(folder: &Path, count: usize) -> Outcome {
    let (table, plain) = (create(&folder.join("lake"))?, folder.join("plain"));
    fs::create_dir(&plain)?;
    for number in 0..count {
        println!("{} {}", timed(|| commit(&table, number))?.0, timed(|| put(&plain, number))?.0);
    }
    check(&folder.join("lake"), count)
}

pub fn from_threads(folder: &Path, count: usize, threads: usize) -> Outcome {
    let table = &create(folder)?;
    let (seconds, ()) = timed(|| {
        std::thread::scope(|scope| {
            let work = |first| {
                move || (first..count).step_by(threads).try_for_each(|id| commit(table, id).map(drop))
            };
            let threads: Vec<_> = (0..threads).map(|first| scope.spawn(work(first))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| "a thread panicked")?)
        })
    })?;
    println!("{seconds}");
    check(folder, count)
}

fn check(folder: &Path, count: usize) -> Outcome {
    let rows = Lake::open(folder)?
        .table("t")?
        .scan()
        .read()?
        .map(|batch| Ok(batch?.num_rows()))
        .sum::<Outcome<usize>>()?;
    if rows == count { Ok(()) } else { Err(format!("{rows} rows after {count} commits").into()) }
}

pub fn open(folder: &Path, rounds: usize) -> Outcome {
    for _ in 0..rounds {
        let (seconds, rows) = timed(|| Ok(Lake::open(folder)?.table("t")?.totals()?.rows))?;
        println!("{seconds} {rows}");
    }
    Ok(())
}

//! Upserts of rows that are in memory.

use std::fs::File;
use std::path::PathBuf;

use lakebed_table::Lake;
use lakebed_table::arrow::ipc::reader::FileReader;

use crate::{Outcome, timed};

pub fn of_files(lake: &Lake, files: &[PathBuf]) -> Outcome {
    let table = lake.table("t")?;
    for file in files {
        let batches = FileReader::try_new(File::open(file)?, None)?.collect::<Result<Vec<_>, _>>()?;
        println!("{}", timed(|| Ok(table.upsert(batches)?))?.0);
    }
    Ok(())
}

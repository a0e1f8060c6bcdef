//! Mirrors a database's change log into a keyed table, exactly once although batches are replayed.

use lakebed_table::arrow::array::{BooleanArray, RecordBatch, record_batch};
use lakebed_table::arrow::util::pretty::print_batches;
use lakebed_table::{KeyMode, Lake, Result, Schema, TableOptions};

/// The changes up to a position in the source's log, in order.
struct Changes {
    position: u64,
    rows: RecordBatch,
    is_delete: BooleanArray,
}

/// The position is part of the commit, so the rows and the progress cannot part.
fn apply(lake: &Lake, changes: &Changes) -> Result<()> {
    let ((), after) = lake.transact(|transaction| {
        if transaction.once("shop", changes.position)? {
            transaction.apply_changes("customers", changes.rows.clone(), &changes.is_delete)?;
        }
        Ok(())
    })?;
    println!("position {}: {:?}", changes.position, after.commit_metrics());
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let first = Changes {
        position: 10,
        rows: record_batch!(("id", Int64, [1, 2]), ("city", Utf8, ["Oslo", "Lima"]))?,
        is_delete: vec![false, false].into(),
    };
    let second = Changes {
        position: 20,
        rows: record_batch!(("id", Int64, [1, 2]), ("city", Utf8, [Some("Rome"), None]))?,
        is_delete: vec![false, true].into(),
    };
    let folder = tempfile::tempdir()?;
    let lake = Lake::open(folder.path())?;
    let options = TableOptions::new(Schema::from_arrow(&first.rows.schema())?);
    lake.create_table("customers", options.primary_key(["id"], KeyMode::Enforced))?;

    for changes in [&first, &second, &first] {
        apply(&lake, changes)?;
    }

    // After a restart, the source is asked for what follows this position.
    assert_eq!(lake.snapshot()?.application_sequence("shop"), Some(20));
    let customers = lake.table("customers")?;
    assert_eq!(customers.totals()?.rows, 1);
    Ok(print_batches(&customers.scan().read()?.collect::<Result<Vec<_>>>()?)?)
}

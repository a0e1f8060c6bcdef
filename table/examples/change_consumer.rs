//! Keeps a cache outside the lake up to date from a table's change feed.

use std::collections::BTreeMap;

use lakebed_table::arrow::array::{AsArray, record_batch};
use lakebed_table::arrow::datatypes::Int64Type;
use lakebed_table::{KeyMode, Lake, Result, Schema, TableOptions, Version, col};

/// Prices by product, as they were at a version.
#[derive(Default)]
struct Cache {
    prices: BTreeMap<i64, i64>,
    version: Version,
}

impl Cache {
    /// Reads only what has changed. It must be called within the table's retention.
    fn catch_up(&mut self, lake: &Lake) -> Result<()> {
        let table = lake.table("prices")?;
        for batch in table.changes(self.version).select(["product", "cents"]).read()? {
            let batch = batch?;
            let [products, cents] = [0, 1].map(|column| batch.column(column).as_primitive::<Int64Type>());
            for (row, change) in batch["__change_type"].as_string_view().iter().enumerate() {
                match change {
                    Some("INSERT" | "UPDATE_AFTER") => {
                        self.prices.insert(products.value(row), cents.value(row))
                    }
                    _ => self.prices.remove(&products.value(row)),
                };
            }
        }
        self.version = table.version();
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let prices = record_batch!(("product", Int64, [1, 2, 3]), ("cents", Int64, [100, 200, 300]))?;
    let folder = tempfile::tempdir()?;
    let (lake, mut cache) = (Lake::open(folder.path())?, Cache::default());
    let options =
        TableOptions::new(Schema::from_arrow(&prices.schema())?).primary_key(["product"], KeyMode::Enforced);
    let table = lake.create_table("prices", options)?.append([prices])?;
    cache.catch_up(&lake)?;

    table.upsert([record_batch!(("product", Int64, [1, 4]), ("cents", Int64, [150, 400]))?])?;
    table.delete(col("product").eq(2))?;
    cache.catch_up(&lake)?;

    println!("at version {}: {:?}", cache.version, cache.prices);
    assert_eq!(cache.prices, [(1, 150), (3, 300), (4, 400)].into());
    Ok(())
}

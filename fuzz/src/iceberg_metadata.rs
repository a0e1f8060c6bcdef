//! The input's first byte picks a file of an Iceberg table, and the rest replaces it: the metadata, a
//! list, a manifest or a deletion vector. The table can name nothing outside its store in memory.

use std::sync::{Arc, LazyLock};

use apache_avro::{Reader, Writer};
use lakebed_format::store::{MemoryStore, Outside};
use lakebed_format::{Predicate, Result};
use lakebed_iceberg::read::{AsOf, IcebergTable};
use lakebed_query::{Context, Expr, Scan, ScanColumn};
use lakebed_table::{Transform, col};

use crate::RESOURCES;
use crate::lake::{contents, copy, open, options, rows};

/// Tables of both format versions, and the files that may be replaced.
static TABLES: LazyLock<(MemoryStore, Vec<String>)> = LazyLock::new(|| {
    let store = MemoryStore::new(1);
    let export = |version: &str| {
        let options =
            options()?.partition_by("id", Transform::Truncate(8)).property("iceberg.format_version", version);
        let table =
            open(&store)?.create_table(&*format!("v{version}"), options.property("max_inline_size", "0"))?;
        table.append([rows(0..6, 0)])?.delete(col("id").eq(2))?.export_iceberg()
    };
    export("2").and(export("3")).expect("exports");
    let is_wanted = |path: &String| [".json", ".avro", ".puffin"].iter().any(|kind| path.ends_with(kind));
    let paths = store.paths().into_iter().filter(is_wanted).collect();
    (store, paths)
});

/// Without compression, which mutations would hardly get past.
fn plain_avro(file: &[u8]) -> Result<Vec<u8>, apache_avro::Error> {
    let reader = Reader::new(file)?;
    let schema = reader.writer_schema().clone();
    let mut writer = Writer::new(&schema, Vec::new())?;
    for record in reader {
        writer.unvalidated_append_value_ref(&record?)?;
    }
    writer.into_inner()
}

/// Each file as it is.
pub static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let seed = |(place, path): (u8, &String)| {
        let file = contents(&TABLES.0, path);
        [vec![place], if path.ends_with(".avro") { plain_avro(&file).expect("Avro") } else { file }].concat()
    };
    (0..).zip(&TABLES.1).map(seed).collect()
});

/// Mends the checksum of the vector in a Puffin file, which keeps the length that it has in `intact`.
fn mend_vector(file: &mut [u8], intact: &[u8]) -> Option<()> {
    let length = u32::from_be_bytes(*intact[4..].first_chunk()?) as usize;
    let (vector, rest) = file.get_mut(8..)?.split_at_mut_checked(length)?;
    *rest.first_chunk_mut()? = crc32fast::hash(vector).to_be_bytes();
    Some(())
}

fn scan(table: &IcebergTable, predicate: &Predicate) -> Result<()> {
    let fields = table.schema().fields().iter();
    let columns: Vec<_> = fields
        .map(|field| ScanColumn { data_type: field.data_type.to_arrow(), field: field.clone() })
        .collect();
    let outputs = (0..columns.len()).collect();
    let scan = Arc::new(Scan::new(columns, outputs, Expr::and([]), Predicate::TRUE));
    for split in table.plan(predicate, &Context::new(RESOURCES.clone()))?.files.splits(&RESOURCES)? {
        scan.read(&split)?.try_for_each(|batch| batch?.arrays().map(drop))?;
    }
    Ok(())
}

pub(crate) fn read(input: &[u8]) -> Result<()> {
    let Some((place, file)) = input.split_first() else { return Ok(()) };
    let (store, path, mut file) =
        (copy(&TABLES.0), &TABLES.1[usize::from(*place) % TABLES.1.len()], file.to_vec());
    if path.ends_with(".puffin") {
        mend_vector(&mut file, &contents(&store, path));
    }
    if path.ends_with(".avro") && file.len() >= 4 {
        // A note of 4096 bytes in the header, as a manifest may not be shorter than its list says.
        file.splice(4..4, [2, 2, b'x', 0x80, 0x40].into_iter().chain([0; 4096]));
    }
    store.overwrite(path, file);
    let location = format!("memory/{}", path.split("/metadata/").next().unwrap_or_default());
    let table = IcebergTable::open(&Arc::new(Outside::confined(Arc::new(store))), &location)?;
    let filter = col("part").eq("a").and(col("id").lt(5)).bind(table.schema());
    scan(&table, &filter.unwrap_or(Predicate::TRUE))?;
    scan(&table.at(AsOf::Micros(i64::MAX))?, &Predicate::TRUE)
}

/// The target.
pub fn run(input: &[u8]) {
    let _ = read(input);
}

//! One Parquet file: its row groups, its checksums and its statistics.

use parquet::file::writer::SerializedFileWriter;

use super::Shared;
use super::encode::EncodedColumn;
use crate::checksum::BlockSummer;
use crate::location::Sink;
use crate::{ColumnStats, DataFile, Error, ErrorKind, FileId, PartitionValues, Result, lineage, lock};

/// Small enough that reading one page checks little else.
const BLOCK_BYTES: u32 = 8192;
const TAIL_BYTES_PER_COLUMN: usize = 256;
/// About what the metadata, the page index and the statistics of one column of a row group take in memory.
const HELD_BYTES_PER_CHUNK: usize = 2048;
/// A footer of this size fits the margin beside any memory limit.
const FREE_FOOTER_BYTES: usize = 32 << 20;

pub(super) struct FileWriter {
    id: FileId,
    /// Writes into a buffer, which is drained into `sink` after each row group.
    parquet: SerializedFileWriter<Vec<u8>>,
    sink: Sink,
    summer: BlockSummer,
    stats: Vec<ColumnStats>,
}

impl FileWriter {
    pub fn create(shared: &Shared) -> Result<Self> {
        let id = FileId(shared.store.environment().new_id().not_before(shared.layout.fence_micros));
        let path = format!("{}/{}.parquet", shared.layout.folder, id.0);
        Ok(Self {
            sink: Sink::new(shared.store.clone(), path, if shared.is_inlining { usize::MAX } else { 0 }),
            summer: BlockSummer::new(BLOCK_BYTES),
            stats: vec![ColumnStats::empty(); shared.layout.schema.fields().len()],
            id,
            parquet: shared.encoder.new_file()?,
        })
    }

    pub fn size_bytes(&self) -> u64 {
        self.parquet.bytes_written() as u64
    }

    pub fn rows(&self) -> u64 {
        self.stats.first().map_or(0, |stats| stats.rows)
    }

    /// With thousands of sparse columns, the footer outgrows the data. Ending the file early would not help, since
    /// compaction would merge such small files again and again.
    fn check_footer(&self, limit_bytes: usize) -> Result<()> {
        let leaves = self.parquet.schema_descr().num_columns();
        if self.parquet.flushed_row_groups().len() * leaves * HELD_BYTES_PER_CHUNK
            <= (limit_bytes / 2).max(FREE_FOOTER_BYTES)
        {
            return Ok(());
        }
        let holder = format!("a file with {leaves} columns and fields");
        let message =
            format!("{holder} needs more than the memory limit of {limit_bytes} bytes; raise memory_limit");
        Err(Error::new(ErrorKind::OutOfMemory, message))
    }

    pub fn append_row_group(&mut self, shared: &Shared, columns: Vec<EncodedColumn>) -> Result<()> {
        self.check_footer(shared.resources.memory.limit_bytes())?;
        let fields = shared.layout.schema.fields();
        let body_bytes: usize = columns.iter().map(EncodedColumn::size_bytes).sum();
        // An inlined file stays in this buffer, with its tail.
        self.parquet
            .inner_mut()
            .reserve(body_bytes + body_bytes / 1024 + TAIL_BYTES_PER_COLUMN * (fields.len() + 1));
        let mut group = self.parquet.next_row_group()?;
        for ((column, field), stats) in columns.into_iter().zip(fields).zip(&mut self.stats) {
            stats.merge(&column.stats);
            if let Some(sketch) = column.sketch.as_ref().filter(|_| !lineage::is_reserved(field.id)) {
                lock(&shared.sketches).entry(field.id).or_default().merge(sketch);
            }
            column.append_to(&mut group)?;
        }
        group.close()?;
        self.parquet.flush().map_err(parquet::errors::ParquetError::from)?;
        let body = std::mem::take(self.parquet.inner_mut());
        self.summer.update(&body);
        self.sink.write_owned(body)
    }

    pub fn finish(mut self, shared: &Shared, partition: PartitionValues) -> Result<DataFile> {
        self.parquet.write_all(&self.summer.table()).map_err(parquet::errors::ParquetError::from)?;
        let (leaves, rows) = (self.parquet.schema_descr().num_columns(), self.rows());
        let mut tail = self.parquet.into_inner()?;
        declare_type_defined_orders(&mut tail, leaves);
        self.sink.write(&tail)?;
        let (location, arrival) = self.sink.start_to_finish()?;
        lock(&shared.arrivals).push(arrival);
        lock(&shared.created_paths).extend(location.own_path().map(str::to_owned));
        let checksums = self.summer.checksums(&tail);
        let fields = shared.layout.schema.fields().iter();
        Ok(DataFile {
            id: self.id,
            location,
            size_bytes: checksums.tail_offset + tail.len() as u64,
            rows,
            checksums,
            spec: shared.layout.spec.id,
            partition,
            clustering: None,
            stats: fields
                .zip(self.stats)
                .map(|(field, stats)| {
                    (field.id, ColumnStats { rows: 0, ..stats.shortened(field.data_type.is_text()) })
                })
                .collect(),
        })
    }
}

/// The `parquet` crate always declares IEEE 754 total order for floats, on which some readers
/// fail and others stop pruning. Our float bounds follow the older rules, so the footer must say
/// so. Its last field lists one three-byte Thrift union for each leaf.
fn declare_type_defined_orders(tail: &mut [u8], leaves: usize) {
    const TYPE_DEFINED: [u8; 3] = [0x1c, 0, 0];
    const TOTAL: [u8; 3] = [0x2c, 0, 0];
    // After the list come the footer's stop byte, its length and the magic number.
    let end = tail.len() - 9;
    let orders = tail[end - 3 * leaves..end].as_chunks_mut::<3>().0;
    if orders.iter().all(|order| [TYPE_DEFINED, TOTAL].contains(order)) {
        orders.fill(TYPE_DEFINED);
    }
}

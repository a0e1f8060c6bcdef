//! One Parquet file: its row groups, its checksums and its statistics.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema as ArrowSchema;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::ArrowRowGroupWriterFactory;
use parquet::basic::{Compression, Type as PhysicalType, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use rayon::prelude::*;

use super::Shared;
use super::encode::{BLOOM_FALSE_POSITIVES, encode_column};
use crate::checksum::BlockSummer;
use crate::location::Sink;
use crate::{
    BATCH_ROWS, ColumnStats, DataFile, Field, FieldId, FileId, PartitionValues, ROW_GROUP_ROWS, Result,
    lineage, lock,
};

/// Small enough that reading one page checks little else.
const BLOCK_BYTES: u32 = 8192;
/// Fewer values than this are encoded sooner than a worker wakes.
const MIN_PARALLEL_VALUES: usize = 4096;

pub(super) struct FileWriter {
    id: FileId,
    /// Writes into a buffer, which is drained into `sink` after each row group.
    parquet: SerializedFileWriter<Vec<u8>>,
    library: ArrowRowGroupWriterFactory,
    sink: Sink,
    summer: BlockSummer,
    stats: Vec<ColumnStats>,
}

impl FileWriter {
    pub fn create(shared: &Shared) -> Result<Self> {
        let fields = shared.layout.schema.fields();
        let arrow = ArrowSchema::new(fields.iter().map(Field::to_arrow_with_ids).collect::<Vec<_>>());
        let schema =
            ArrowSchemaConverter::new().with_coerce_types(true).schema_root("table").convert(&arrow)?;
        let parquet = SerializedFileWriter::new(
            Vec::new(),
            schema.root_schema_ptr(),
            Arc::new(properties(&schema, &shared.layout.bloom_filters)),
        )?;
        let id = FileId(shared.store.environment().new_id().not_before(shared.layout.fence_micros));
        let path = format!("{}/{}.parquet", shared.layout.folder, id.0);
        Ok(Self {
            library: ArrowRowGroupWriterFactory::try_new(&parquet, shared.arrow.clone())?,
            sink: Sink::new(shared.store.clone(), path, if shared.is_inlining { usize::MAX } else { 0 }),
            summer: BlockSummer::new(BLOCK_BYTES),
            stats: vec![ColumnStats::empty(); fields.len()],
            id,
            parquet,
        })
    }

    pub fn size_bytes(&self) -> u64 {
        self.parquet.bytes_written() as u64
    }

    pub fn rows(&self) -> u64 {
        self.stats.first().map_or(0, |stats| stats.rows)
    }

    /// Encodes the columns of `batches` in parallel.
    pub fn write_row_group(&mut self, shared: &Shared, batches: &[RecordBatch]) -> Result<()> {
        let fields = shared.layout.schema.fields();
        let schema = self.parquet.schema_descr();
        let mut leaves: Vec<Vec<_>> = fields.iter().map(|_| Vec::new()).collect();
        for (leaf, writer) in self
            .library
            .create_column_writers(self.parquet.flushed_row_groups().len())?
            .into_iter()
            .enumerate()
        {
            leaves[schema.get_column_root_idx(leaf)].push((schema.column(leaf), writer));
        }
        let encode = |(position, leaves)| {
            let pieces: Vec<&ArrayRef> = batches.iter().map(|batch| batch.column(position)).collect();
            encode_column(
                &fields[position],
                &pieces,
                leaves,
                shared.layout.bloom_filters.contains(&fields[position].id),
                // Inlined rows are soon rewritten, and their writer waits for them.
                !shared.is_inlining,
            )
        };
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let columns: Result<Vec<_>> = if rows * fields.len() < MIN_PARALLEL_VALUES {
            leaves.into_iter().enumerate().map(encode).collect()
        } else {
            shared
                .resources
                .pool
                .install(|| leaves.into_par_iter().enumerate().with_max_len(1).map(encode).collect())
        };
        let mut group = self.parquet.next_row_group()?;
        for ((column, field), stats) in columns?.into_iter().zip(fields).zip(&mut self.stats) {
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
        self.sink.write(&body)
    }

    pub fn finish(mut self, shared: &Shared, partition: PartitionValues) -> Result<DataFile> {
        self.parquet.write_all(&self.summer.table()).map_err(parquet::errors::ParquetError::from)?;
        let (leaves, rows) = (self.parquet.schema_descr().num_columns(), self.rows());
        let mut tail = self.parquet.into_inner()?;
        declare_type_defined_orders(&mut tail, leaves);
        self.sink.write(&tail)?;
        let location = self.sink.finish()?;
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

/// The settings for the footer, and for the columns that the `parquet` crate encodes.
fn properties(schema: &SchemaDescriptor, bloom_filters: &[FieldId]) -> WriterProperties {
    let mut builder = WriterProperties::builder()
        .set_created_by(concat!("lakebed version ", env!("CARGO_PKG_VERSION")).to_owned())
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_data_page_row_count_limit(BATCH_ROWS);
    for leaf in schema.columns() {
        if bloom_filters.contains(&FieldId(leaf.self_type().get_basic_info().id() as u32)) {
            builder = builder
                .set_column_bloom_filter_fpp(leaf.path().clone(), BLOOM_FALSE_POSITIVES)
                .set_column_bloom_filter_max_ndv(leaf.path().clone(), ROW_GROUP_ROWS as u64);
        }
        if matches!(leaf.physical_type(), PhysicalType::FLOAT | PhysicalType::DOUBLE) {
            builder = builder.set_column_statistics_enabled(leaf.path().clone(), EnabledStatistics::None);
        }
    }
    builder.build()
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

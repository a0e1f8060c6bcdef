//! Encodes row groups. That needs nothing of the file that they go into, so several can be under way.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema as ArrowSchema;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::ArrowRowGroupWriterFactory;
use parquet::basic::{Compression, Type as PhysicalType, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::Layout;
use super::encode::{BLOOM_FALSE_POSITIVES, EncodedColumn, encode_column, encode_with_library, is_ours};
use crate::{BATCH_ROWS, Field, FieldId, ROW_GROUP_ROWS, Result, Schema};

/// Fewer values than this are encoded sooner than a worker wakes.
const MIN_PARALLEL_VALUES: usize = 4096;

pub(super) struct GroupEncoder {
    columns: Schema,
    bloom_filters: Vec<FieldId>,
    parquet: SchemaDescriptor,
    properties: Arc<WriterProperties>,
    /// Only if a column needs it: its writers take longer to make than a few rows to encode.
    library: Option<ArrowRowGroupWriterFactory>,
}

impl GroupEncoder {
    pub fn new(layout: &Layout) -> Result<Self> {
        let fields = layout.schema.fields();
        let arrow = ArrowSchema::new(fields.iter().map(Field::to_arrow_with_ids).collect::<Vec<_>>());
        let parquet =
            ArrowSchemaConverter::new().with_coerce_types(true).schema_root("table").convert(&arrow)?;
        let mut encoder = Self {
            columns: layout.schema.clone(),
            bloom_filters: layout.bloom_filters.clone(),
            properties: Arc::new(properties(&parquet, &layout.bloom_filters)),
            library: None,
            parquet,
        };
        let field = |leaf| &fields[encoder.parquet.get_column_root_idx(leaf)];
        if !encoder.parquet.columns().iter().enumerate().all(|(place, leaf)| is_ours(field(place), leaf)) {
            encoder.library =
                Some(ArrowRowGroupWriterFactory::try_new(&encoder.new_file()?, layout.schema.to_arrow())?);
        }
        Ok(encoder)
    }

    pub fn new_file(&self) -> Result<SerializedFileWriter<Vec<u8>>> {
        Ok(SerializedFileWriter::new(Vec::new(), self.parquet.root_schema_ptr(), self.properties.clone())?)
    }

    /// Encodes the columns of `batches` in parallel.
    pub fn encode(
        &self,
        batches: &[RecordBatch],
        may_compress: bool,
        pool: &ThreadPool,
    ) -> Result<Vec<EncodedColumn>> {
        let fields = self.columns.fields();
        let mut leaves: Vec<_> = fields.iter().map(|_| (0, Vec::new())).collect();
        // The number of the row group matters only to encryption.
        let writers = self.library.as_ref().map(|library| library.create_column_writers(0)).transpose()?;
        let mut writers = writers.into_iter().flatten();
        for leaf in 0..self.parquet.num_columns() {
            let (last, own) = &mut leaves[self.parquet.get_column_root_idx(leaf)];
            *last = leaf;
            own.extend(writers.next());
        }
        let encode = |(position, (leaf, writers))| {
            let (field, leaf): (&Field, _) = (&fields[position], self.parquet.column(leaf));
            let pieces: Vec<&ArrayRef> = batches.iter().map(|batch| batch.column(position)).collect();
            if is_ours(field, &leaf) {
                encode_column(field, &pieces, &leaf, self.bloom_filters.contains(&field.id), may_compress)
            } else {
                encode_with_library(field, &pieces, writers)
            }
        };
        if batches.iter().map(RecordBatch::num_rows).sum::<usize>() * fields.len() < MIN_PARALLEL_VALUES {
            leaves.into_iter().enumerate().map(encode).collect()
        } else {
            pool.install(|| leaves.into_par_iter().enumerate().with_max_len(1).map(encode).collect())
        }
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

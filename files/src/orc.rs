//! ORC files. Their reader brings another version of Arrow, so it is behind the feature `orc`.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use lakebed_format::spill::Batches;
use lakebed_format::store::Source;
use lakebed_format::{Resources, Result};

use crate::options::Options;
use crate::transcode;

pub(crate) fn to_parquet(
    source: Arc<dyn Source>,
    _: &Options,
    resources: &Resources,
    sink: &mut std::fs::File,
) -> Result<()> {
    let (schema, batches) = read(source, &|_, _| true)?;
    transcode::to_parquet(schema, batches, resources, sink)
}

/// The columns of a file for whose position and name `is_wanted` holds, and their rows.
#[cfg(not(feature = "orc"))]
pub fn read(_: Arc<dyn Source>, _: &dyn Fn(usize, &str) -> bool) -> Result<(SchemaRef, Batches<'static>)> {
    Err(lakebed_format::Error::unsupported("ORC in this build (the feature orc adds it)"))
}

/// The columns of a file for whose position and name `is_wanted` holds, and their rows.
#[cfg(feature = "orc")]
pub fn read(
    source: Arc<dyn Source>,
    is_wanted: &dyn Fn(usize, &str) -> bool,
) -> Result<(SchemaRef, Batches<'static>)> {
    use lakebed_format::{ErrorKind, contain_panic};
    use orc_rust::projection::ProjectionMask;
    use orc_rust::{ArrowReaderBuilder, TimestampPrecision};
    use with_orc::{Chunks, converted, damaged};

    let builder =
        contain_panic(ErrorKind::Invalid, || ArrowReaderBuilder::try_new(Chunks(source)).map_err(damaged))?;
    let root = builder.file_metadata().root_data_type();
    let names = root.children().iter().map(|column| column.name()).enumerate();
    let wanted =
        Vec::from_iter(names.filter(|(position, name)| is_wanted(*position, name)).map(|(_, name)| name));
    let projection = ProjectionMask::named_roots(root, &wanted);
    let builder =
        builder.with_projection(projection).with_timestamp_precision(TimestampPrecision::Microsecond);
    let schema = converted(&orc_arrow::array::RecordBatch::new_empty(builder.schema()))?.schema();
    let mut reader = builder.build();
    let next = move || {
        let read = || reader.next().map(|batch| converted(&batch.map_err(damaged)?)).transpose();
        contain_panic(ErrorKind::Invalid, read).transpose()
    };
    Ok((schema, Box::new(std::iter::from_fn(next))))
}

#[cfg(feature = "orc")]
mod with_orc {
    use std::io;
    use std::sync::Arc;

    use arrow::array::RecordBatch;
    use arrow::ipc::reader::StreamReader;
    use bytes::{Buf, Bytes};
    use lakebed_format::store::Source;
    use lakebed_format::{Error, Result};
    use orc_arrow::ipc::writer::StreamWriter;

    pub struct Chunks(pub Arc<dyn Source>);

    impl orc_rust::reader::ChunkReader for Chunks {
        type T = bytes::buf::Reader<Bytes>;

        fn len(&self) -> u64 {
            self.0.size_bytes()
        }

        fn get_read(&self, offset: u64) -> io::Result<Self::T> {
            self.get_bytes(offset, self.len().saturating_sub(offset)).map(Buf::reader)
        }

        fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
            self.0.read(offset..offset.saturating_add(length)).map_err(io::Error::other)
        }
    }

    pub fn damaged(cause: impl std::fmt::Display) -> Error {
        Error::invalid(format!("it is no ORC file that can be read: {cause}"))
    }

    /// The same rows in our version of Arrow.
    pub fn converted(batch: &orc_arrow::array::RecordBatch) -> Result<RecordBatch> {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref()).map_err(damaged)?;
        writer.write(batch).map_err(damaged)?;
        let bytes = writer.into_inner().map_err(damaged)?;
        Ok(StreamReader::try_new(&bytes[..], None)?.next().ok_or_else(|| damaged("a batch is missing"))??)
    }
}

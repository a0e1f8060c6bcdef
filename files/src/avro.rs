//! Avro's container files, which are read as Parquet.

use std::io::{BufReader, Read};
use std::sync::Arc;

use arrow::datatypes::DataType;
use arrow_avro::reader::ReaderBuilder;
use lakebed_format::store::Source;
use lakebed_format::{Error, Resources, Result};

use crate::options::Options;
use crate::transcode;

const READ_BYTES: usize = 4 << 20;
/// The size of a record is not known before it is read, so few are read at a time.
const READ_ROWS: usize = 256;
/// The length of the marker that ends the header and each block.
const MARKER_BYTES: u64 = 16;

struct Sequential {
    source: Arc<dyn Source>,
    offset: u64,
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let end = self.source.size_bytes().min(self.offset + buffer.len() as u64);
        let bytes = self.source.read(self.offset..end).map_err(std::io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.offset = end;
        Ok(bytes.len())
    }
}

pub(crate) fn to_parquet(
    source: Arc<dyn Source>,
    _: &Options,
    resources: &Resources,
    sink: &mut std::fs::File,
) -> Result<()> {
    let size_bytes = source.size_bytes();
    let last_bytes = source.read(size_bytes.saturating_sub(MARKER_BYTES)..size_bytes)?;
    let input = BufReader::with_capacity(READ_BYTES, Sequential { source, offset: 0 });
    let reader = ReaderBuilder::new().with_batch_size(READ_ROWS).build(input);
    let reader =
        reader.map_err(|cause| Error::from(cause).within("it is no Avro container file that can be read"))?;
    if last_bytes != reader.avro_header().sync()[..] {
        return Err(Error::invalid("it ends within a block, so it has been cut short"));
    }
    for field in reader.schema().flattened_fields() {
        let kind = match field.data_type() {
            DataType::Union(..) => "a union other than of one type and null",
            DataType::Interval(_) => "a duration",
            DataType::Struct(fields) if fields.is_empty() => "a record without fields",
            _ => continue,
        };
        return Err(Error::unsupported(format!("the field {}, {kind},", field.name())));
    }
    transcode::to_parquet(reader.schema(), reader.map(|batch| Ok(batch?)), resources, sink)
}

//! Writes rows as a CSV, JSON or Parquet file.

mod json;
mod render;

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use lakebed_format::convert::Conformer;
use lakebed_format::{Error, Result, Schema};
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::basic::{Compression as Codec, GzipLevel, ZstdLevel};
use parquet::file::properties::WriterProperties;

use crate::{Compression, Format, Setting};

pub use render::Render;

const MAX_ROW_GROUP_BYTES: usize = 64 << 20;

/// Where the bytes of a file go.
pub type Sink<'a> = &'a mut (dyn Write + Send);

/// The format in which rows are written, with its options.
pub struct Style {
    format: Format,
    compression: Compression,
    codec: Codec,
    render: Render,
    has_header: bool,
    has_bom: bool,
    is_array: bool,
}

/// An error of ours that passed through a writer, or else the writer's own.
pub fn write_error(cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| Error::io("write", "the file", &cause))
}

impl Style {
    /// What the options leave open follows from the `name` of the file.
    pub fn new(format: Format, name: &str, options: &[(String, String)]) -> Result<Self> {
        if format != format.decoded() {
            return Err(Error::unsupported("writing Avro or Excel (CSV, JSON and PARQUET are written)"));
        }
        let separator =
            if name.to_lowercase().split('.').skip(1).any(|part| part == "tsv") { '\t' } else { ',' };
        let mut style = Self {
            format,
            compression: Format::of_name(name).1,
            codec: Codec::ZSTD(ZstdLevel::default()),
            render: Render { separator, ..Render::faithful() },
            has_header: true,
            has_bom: false,
            is_array: false,
        };
        for setting in options.iter().map(Setting::new) {
            match (format, setting.name.as_str()) {
                (Format::Parquet, "compression") => {
                    let gzip = Codec::GZIP(GzipLevel::default());
                    style.codec = setting.choice(&[
                        ("zstd", style.codec),
                        ("snappy", Codec::SNAPPY),
                        ("gzip", gzip),
                        ("none", Codec::UNCOMPRESSED),
                    ])?
                }
                (_, "compression") => {
                    style.compression = setting.choice(&[
                        ("none", Compression::None),
                        ("gzip", Compression::Gzip),
                        ("zstd", Compression::Zstd),
                    ])?
                }
                (Format::Csv, "delimiter") if setting.value == "\"" => {
                    return setting.refuse("another character than the quote");
                }
                (Format::Csv, "delimiter") => style.render.separator = setting.character()?.into(),
                (Format::Csv, "header") => style.has_header = setting.switch()?,
                (Format::Csv, "bom") => style.has_bom = setting.switch()?,
                (Format::Csv, "null") => setting.value.clone_into(&mut style.render.null),
                (Format::Csv, "escape_formulas") => style.render.escapes_formulas = setting.switch()?,
                (Format::Json, "array") => style.is_array = setting.switch()?,
                (_, name) => {
                    let known = [
                        "bom, compression, delimiter, escape_formulas, header and null are",
                        "array and compression are",
                        "compression is",
                    ];
                    return Err(Error::unsupported(format!(
                        "the option {name} ({})",
                        known[format as usize]
                    )));
                }
            }
        }
        Ok(style)
    }

    /// The end of the name of such a file.
    pub fn extension(&self) -> String {
        let packed = if self.format == Format::Parquet { Compression::None } else { self.compression };
        [".csv", ".json", ".parquet"][self.format as usize].to_owned() + ["", ".gz", ".zst"][packed as usize]
    }

    /// Writes one file.
    pub fn write(
        &self,
        schema: &SchemaRef,
        mut batches: &mut dyn Iterator<Item = Result<RecordBatch>>,
        sink: Sink<'_>,
    ) -> Result<()> {
        match (self.format, self.compression) {
            (Format::Parquet, _) => self.parquet(schema, &mut batches, sink),
            (_, Compression::None) => self.text(schema, &mut batches, sink),
            (_, Compression::Gzip) => {
                let mut packer = flate2::write::GzEncoder::new(sink, flate2::Compression::default());
                self.text(schema, &mut batches, &mut packer)
                    .and_then(|()| packer.try_finish().map_err(write_error))
            }
            (_, Compression::Zstd) => {
                let mut packer = zstd::Encoder::new(sink, 0).map_err(write_error)?;
                packer.include_checksum(true).map_err(write_error)?;
                self.text(schema, &mut batches, &mut packer)
                    .and_then(|()| packer.do_finish().map_err(write_error))
            }
        }
    }

    fn text(
        &self,
        schema: &SchemaRef,
        batches: &mut dyn Iterator<Item = Result<RecordBatch>>,
        sink: Sink<'_>,
    ) -> Result<()> {
        let mut put = |text: &str| sink.write_all(text.as_bytes()).map_err(write_error);
        if self.format == Format::Csv {
            put(if self.has_bom { "\u{feff}" } else { "" })?;
            put(&if self.has_header { self.render.csv_header(schema) } else { String::new() })?;
            for batch in Render::in_slices(batches) {
                put(&self.render.csv(&batch?)?)?;
            }
            return Ok(());
        }
        // Keys must differ.
        Schema::new(
            schema
                .fields()
                .iter()
                .map(|field| lakebed_format::Field::new(field.name(), lakebed_format::Type::Int)),
        )?;
        let [open, between, close] = if self.is_array { ["[", ",\n", "]\n"] } else { ["", "\n", "\n"] };
        let mut before = "";
        put(open)?;
        for batch in Render::in_slices(batches) {
            let objects = self.render.objects(batch?)?;
            if !objects.is_empty() {
                put(&(std::mem::replace(&mut before, between).to_owned() + &objects.join(between)))?;
            }
        }
        put(if before.is_empty() && !self.is_array { "" } else { close })
    }

    fn parquet(
        &self,
        schema: &SchemaRef,
        batches: &mut dyn Iterator<Item = Result<RecordBatch>>,
        sink: Sink<'_>,
    ) -> Result<()> {
        let fields = schema
            .fields()
            .iter()
            .map(|field| lakebed_format::Field::of_query(field.name(), field.data_type()));
        let schema = Schema::new(fields.collect::<Result<Vec<_>>>()?)?;
        let properties = WriterProperties::builder().set_compression(self.codec).build();
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let conformer = Conformer::new(&schema);
        let mut writer = ArrowWriter::try_new_with_options(sink, schema.to_arrow(), options)?;
        for batch in batches {
            writer.write(&conformer.conform(&batch?)?)?;
            if writer.memory_size() > MAX_ROW_GROUP_BYTES {
                writer.flush()?;
            }
        }
        Ok(writer.close().map(drop)?)
    }
}

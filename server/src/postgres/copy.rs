//! COPY through the connection. Rows that come are gathered first, so a slow client holds no place in a cluster, and
//! are then inserted in one commit.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, Scalar};
use arrow::datatypes::{Field, Schema};
use bytes::{BufMut, BytesMut};
use lakebed_catalog::postgres::PgType;
use lakebed_format::{BATCH_ROWS, Error, Result};
use lakebed_sql::internal::Upload;
use lakebed_syntax::postgres::{CopyFormat, CopyOptions};
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::copy::{CopyData, CopyDone, CopyInResponse, CopyOutResponse};

use super::connection::Connection;
use super::copy_rows::{BINARY_HEADER, RowReader, put_field};
use super::decode::{self, Cell};
use super::encode::put_values;
use super::fault::{Fault, Outcome};
use super::portal::Rows;

/// The cells of so many bytes are converted together.
const BATCH_BYTES: usize = 4 << 20;

/// Turns the bytes of a COPY into an upload.
struct Receiver {
    reader: RowReader,
    is_binary: bool,
    zone: String,
    /// The name, the type and the waiting cells of each column.
    columns: Vec<(String, PgType, Vec<Cell>)>,
    waiting_bytes: usize,
    rows: u64,
    upload: Upload,
}

impl Receiver {
    fn new(fields: &[lakebed_format::Field], options: &CopyOptions, zone: &str) -> Result<Self> {
        let columns = Vec::from_iter(
            fields
                .iter()
                .map(|field| (field.name.clone(), PgType::of_column(&field.data_type).0, Vec::new())),
        );
        let field = |(name, pg_type, _): &(String, PgType, _)| {
            Ok(Field::new(name, decode::column(Vec::new(), *pg_type, zone)?.data_type().clone(), true))
        };
        Ok(Self {
            reader: RowReader::new(options.clone()),
            is_binary: options.format == CopyFormat::Binary,
            zone: zone.to_owned(),
            upload: Upload::new(Arc::new(Schema::new(
                columns.iter().map(field).collect::<Result<Vec<_>>>()?,
            ))),
            columns,
            waiting_bytes: 0,
            rows: 0,
        })
    }

    /// Takes more bytes, or with none their end.
    fn take(&mut self, bytes: Option<&[u8]>) -> Result<()> {
        self.waiting_bytes += bytes.map_or(0, <[u8]>::len);
        let in_row = |rows: u64| move |error: Error| error.within(format!("row {}", rows + 1));
        self.reader.push(bytes.unwrap_or_default()).map_err(in_row(self.rows))?;
        while let Some(row) = self.reader.next(bytes.is_none()).map_err(in_row(self.rows))? {
            if row.len() != self.columns.len() {
                let why = format!("it has {} values for {} columns", row.len(), self.columns.len());
                return Err(in_row(self.rows)(Error::invalid(why)));
            }
            for (value, (name, pg_type, cells)) in row.iter().zip(&mut self.columns) {
                let cell = decode::cell(value.as_deref(), *pg_type, self.is_binary);
                cells.push(cell.map_err(|error| in_row(self.rows)(error.within(format!("column {name}"))))?);
            }
            self.rows += 1;
            if self.columns[0].2.len() == BATCH_ROWS || self.waiting_bytes > BATCH_BYTES {
                self.convert()?;
            }
        }
        if bytes.is_none() { self.convert() } else { Ok(()) }
    }

    fn convert(&mut self) -> Result<()> {
        let column = |(name, pg_type, cells): &mut (String, PgType, Vec<Cell>)| {
            decode::column(std::mem::take(cells), *pg_type, &self.zone)
                .map_err(|error| error.within(format!("column {name}")))
        };
        let place = format!("rows {} to {}", self.rows + 1 - self.columns[0].2.len() as u64, self.rows);
        let columns = self
            .columns
            .iter_mut()
            .map(column)
            .collect::<Result<_>>()
            .map_err(|error| error.within(place))?;
        self.waiting_bytes = 0;
        self.upload.push(RecordBatch::try_new(self.upload.schema().clone(), columns)?)
    }
}

impl Connection<'_> {
    /// Runs COPY … FROM STDIN, and returns the number of rows.
    pub fn copy_in(&mut self, table: &[String], columns: &[String], options: &CopyOptions) -> Outcome<u64> {
        let fields = self.session.columns_to_load(table, columns)?;
        let width = i16::try_from(fields.len()).ok().filter(|width| *width > 0);
        let width = width.ok_or_else(|| Fault::new("54011", "COPY needs from 1 to 32767 columns"))?;
        let mut receiver = Receiver::new(&fields, options, self.session.time_zone())?;
        let format = i8::from(receiver.is_binary);
        self.wire.send(CopyInResponse::new(format, width, vec![format.into(); fields.len()]))?;
        self.wire.flush()?;
        let mut received_bytes = 0;
        loop {
            match self.wire.receive(&self.patience())?.message {
                Frontend::CopyData(more) => {
                    received_bytes += more.data.len() as u64;
                    self.state.limits.check_upload(received_bytes)?;
                    receiver.take(Some(&more.data))?;
                }
                Frontend::CopyDone(_) => break,
                Frontend::CopyFail(failure) => {
                    return Err(Fault::new("57014", format!("COPY from stdin failed: {}", failure.message)));
                }
                // A client of the extended protocol sends these before it knows that a COPY has begun.
                Frontend::Flush(_) | Frontend::Sync(_) => {}
                _ => return Err(Fault::violation("only rows can come during COPY")),
            }
            self.signals.check_flags()?;
        }
        receiver.take(None)?;
        let names = Vec::from_iter(fields.into_iter().map(|field| field.name));
        Ok(self.session.insert_upload(table, &names, &receiver.upload)?)
    }

    /// Runs COPY … TO STDOUT, and returns the number of rows.
    pub fn copy_out(&mut self, query: &str, values: &[ArrayRef], options: &CopyOptions) -> Outcome<u64> {
        let batches =
            self.session.execute_in_script(query, values.iter().cloned().map(Scalar::new))?.into_rows()?;
        let (mut rows, is_binary) = (Rows::new(query, batches, &[])?, options.format == CopyFormat::Binary);
        let width = rows.columns.len();
        self.wire.send(CopyOutResponse::new(
            is_binary.into(),
            width as i16,
            vec![is_binary.into(); width],
        ))?;
        if options.has_header && !is_binary {
            let mut line = BytesMut::new();
            for (position, column) in rows.columns.iter().enumerate() {
                line.extend((position > 0).then_some(options.delimiter));
                put_field(
                    &mut line,
                    column.name.as_bytes(),
                    &CopyOptions { forces_quotes: false, ..options.clone() },
                );
            }
            line.put_u8(b'\n');
            self.wire.send(CopyData::new(line.freeze()))?;
        }
        // Drivers expect the header of the binary format in one message with the first row.
        let (mut header, mut text) = (if is_binary { BINARY_HEADER } else { &[] }, BytesMut::new());
        let (count, _) = self.each_row(&mut rows, None, |this, row, columns| {
            this.wire.send_with(b'd', |output| {
                if is_binary {
                    output.put_slice(std::mem::take(&mut header));
                    output.put_i16(width as i16);
                    return put_values(output, row, columns.iter().map(|values| (values, true)));
                }
                for (position, values) in columns.iter().enumerate() {
                    output.extend((position > 0).then_some(options.delimiter));
                    if values.is_null(row) {
                        output.put_slice(options.null.as_bytes());
                    } else {
                        text.clear();
                        values.write(&mut text, row, false)?;
                        put_field(output, &text, options);
                    }
                }
                output.put_u8(b'\n');
                Ok(())
            })
        })?;
        if is_binary {
            self.wire.send(CopyData::new([header, &[0xff, 0xff]].concat().into()))?;
        }
        self.wire.send(CopyDone::new()).map(|()| count)
    }
}

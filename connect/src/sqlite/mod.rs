//! SQLite. A file is opened for reading alone, and anew for each statement.
//!
//! Any column may hold any value there. One that its declared type cannot hold exactly is an error.

mod claim;
mod connection;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, UNIX_EPOCH};

use arrow::array::RecordBatch;
use lakebed_format::{
    Comparison, Condition, Datum, Error, ErrorKind, FieldId, Result, Schema, Type, contain_panic,
};
use lakebed_query::{Context, Plan};
use rusqlite::types::ValueRef;

use self::connection::{Connection, failure};
use crate::changes::{Column, Description, Form};
use crate::connector::{Connector, Opened, Reading, RemoteTable, Request, arrow_types};
use crate::jdbc::{Clause, Selection, Shape, comparison, integer_ranges, quoted};
use crate::producers::{self, Producer};
use crate::properties::{ColumnList, Properties, unreadable};
use crate::values::{ColumnBuilder, RowBuilder, misfit, parse};

const DATABASE: &str = "main";
/// A table whose row ids span less is read on one connection.
const MIN_DIVIDED_ROWS: i128 = 100_000;
/// The `text_rules` of a column that SQLite makes text of all numbers in.
const TEXT_AFFINITY: &str = "text";

#[derive(Clone)]
struct Sqlite {
    path: PathBuf,
    as_text: ColumnList,
}

struct SqliteTable {
    file: Sqlite,
    shape: Shape,
    /// The least and the greatest, if it has row ids.
    row_ids: Option<(i128, i128)>,
}

pub(crate) fn open(path: &str, properties: &Properties) -> Result<Box<dyn Connector>> {
    // An absolute path is never taken for a URI, whose parameters could lead elsewhere.
    let path = std::path::absolute(path).map_err(|cause| Error::io("open", path, &cause))?;
    Ok(Box::new(Sqlite { path, as_text: properties.text_columns() }))
}

/// Our type for a declared one. The first rules are those by which SQLite finds a column's affinity.
fn our_type(declaration: &str) -> (Type, &'static str) {
    let upper = declaration.to_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| upper.contains(word));
    let numbers = upper.split(['(', ',', ')']).skip(1).filter_map(|number| number.trim().parse::<u8>().ok());
    let data_type = match Vec::from_iter(numbers)[..] {
        _ if has(&["INT"]) => Type::BigInt,
        _ if has(&["CHAR", "CLOB", "TEXT"]) => return (Type::String, TEXT_AFFINITY),
        _ if has(&["BLOB", "BINARY"]) => Type::Binary,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Type::Double,
        _ if has(&["BOOL"]) => Type::Boolean,
        _ if has(&["DATETIME", "TIMESTAMP"]) => Type::Timestamp,
        _ if upper == "DATE" => Type::Date,
        _ if upper == "TIME" => Type::Time,
        _ if !has(&["DECIMAL", "NUMERIC"]) => Type::String,
        [precision @ 1..=38] => Type::Decimal { precision, scale: 0 },
        [precision @ 1..=38, scale] if scale <= precision => Type::Decimal { precision, scale },
        _ => Type::Double,
    };
    (data_type, "")
}

fn push(column: &Column, value: ValueRef<'_>, into: &mut ColumnBuilder) -> Result<()> {
    let data_type = &column.data_type;
    let printed = match (value, data_type) {
        (ValueRef::Null, _) => {
            into.push_null();
            return Ok(());
        }
        (ValueRef::Integer(number), Type::BigInt) => return into.push_datum(&Datum::Int(number.into())),
        (ValueRef::Real(number), Type::Double) => return into.push_datum(&Datum::Float(number)),
        (ValueRef::Text(bytes), Type::String | Type::Binary) | (ValueRef::Blob(bytes), Type::Binary) => {
            return into.push_bytes(bytes);
        }
        (ValueRef::Integer(number), Type::Double) if number as f64 as i128 != number.into() => {
            return Err(misfit(&number.to_string(), data_type));
        }
        (ValueRef::Blob(bytes), _) if column.form == Form::Text => hex::encode(bytes),
        (ValueRef::Blob(_), _) => return Err(Error::invalid(format!("a BLOB is no {data_type}"))),
        (ValueRef::Integer(number), _) => number.to_string(),
        (ValueRef::Real(number), _) => format!("{number:?}"),
        (ValueRef::Text(bytes), _) => String::from_utf8_lossy(bytes).into_owned(),
    };
    // Programs store a date with midnight after it.
    let text = if *data_type == Type::Date { printed.trim_end_matches(" 00:00:00") } else { &printed };
    into.push_datum(&parse(text, data_type).ok_or_else(|| misfit(text, data_type))?)
}

/// `condition` in SQLite's SQL. Other types are stored in several ways, which do not compare as their values do.
fn translate(column: &Column, condition: &Condition) -> Option<Clause> {
    let name = quoted(&column.name, '"');
    let text = |value: &Datum| {
        let text = std::str::from_utf8(value.as_bytes()?).ok().filter(|text| !text.contains('\0'))?;
        Some(quoted(text, '\''))
    };
    match condition {
        Condition::IsNull | Condition::IsNotNull => {
            Some(Clause::new(comparison(&name, condition, |_| None)?, true))
        }
        _ if column.form != Form::Native => None,
        _ if column.source_type == "table" && column.data_type == Type::BigInt => {
            Some(Clause::new(comparison(&name, condition, |value| Some(value.as_int()?.to_string()))?, true))
        }
        // The column's collation may take more texts for equal than we do.
        Condition::Compare(Comparison::Equal, _) | Condition::In(_)
            if column.source_type == "table" && column.text_rules == TEXT_AFFINITY =>
        {
            Some(Clause::new(comparison(&name, condition, text)?, false))
        }
        _ => None,
    }
}

impl Sqlite {
    fn names(&self, kinds: &str) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type IN ({kinds}) AND substr(name, 1, 7) <> 'sqlite_' ORDER BY 1"
        );
        Connection::open(&self.path)?
            .call(move |connection| connection.prepare(&sql)?.query_map([], |row| row.get(0))?.collect())
    }

    /// A text that changes when another file takes the place of this one. A new file may get the inode of a deleted one,
    /// so the time of its creation is included where the file system records it.
    fn file_identity(&self) -> Option<String> {
        let file = std::fs::metadata(&self.path).ok()?;
        let created = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Some(format!("{} {}", claim::identity(&file).1, created.unwrap_or_default().as_nanos()))
    }

    fn describe(
        &self,
        connection: &rusqlite::Connection,
        table: &str,
        file_identity: &str,
    ) -> rusqlite::Result<SqliteTable> {
        // A table that is dropped and created again may get its old root page and its old row in `sqlite_schema`. Only
        // the version of the whole schema shows that it was replaced.
        let schema_version: i64 = connection.query_row("PRAGMA schema_version", [], |row| row.get(0))?;
        let list = "SELECT type, wr FROM pragma_table_list WHERE schema = 'main' AND name = ?1";
        let (kind, lacks_row_ids): (String, bool) =
            connection.query_row(list, [table], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let (mut columns, mut key) = (Vec::new(), Vec::new());
        let mut statement =
            connection.prepare("SELECT name, type, pk FROM pragma_table_xinfo(?1) WHERE hidden <> 1")?;
        for row in statement.query_map([table], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))? {
            let (name, declaration, place_in_key): (String, String, i32) = row?;
            let ((data_type, text_rules), is_text) =
                (our_type(&declaration), self.as_text.has(DATABASE, table, &name));
            key.extend((place_in_key > 0).then_some((place_in_key, columns.len())));
            columns.push(Column {
                name,
                data_type: if is_text { Type::String } else { data_type },
                // Only a table's columns have the affinity that their declarations promise.
                source_type: kind.clone(),
                declaration,
                form: if is_text { Form::Text } else { Form::Native },
                number: columns.len() as i32,
                text_rules: text_rules.to_owned(),
                labels: Vec::new(),
                label_revisions: Vec::new(),
                revision: String::new(),
                initial_value: None,
                has_other_initial_values: false,
            });
        }
        key.sort_unstable();
        let has_row_ids = kind == "table"
            && !lacks_row_ids
            && columns.iter().all(|own| !own.name.eq_ignore_ascii_case("_rowid_"));
        let bounds = format!(
            "SELECT (SELECT min(_rowid_) FROM {0}), (SELECT max(_rowid_) FROM {0})",
            quoted(table, '"')
        );
        let bounds = has_row_ids
            .then(|| connection.query_row(&bounds, [], |row| Ok((row.get(0)?, row.get(1)?))))
            .transpose()?;
        let row_ids = bounds.and_then(|(least, greatest): (Option<i64>, Option<i64>)| {
            Some((least?.into(), greatest?.into()))
        });
        let key = key.into_iter().map(|(_, position)| position).collect();
        let storage = format!("{file_identity} {schema_version}");
        let shape = Shape::new(Description {
            name: table.to_owned(),
            columns,
            key,
            storage,
            ..Description::default()
        });
        Ok(SqliteTable { file: self.clone(), shape, row_ids })
    }
}

impl Connector for Sqlite {
    fn databases(&self) -> Result<Vec<String>> {
        Ok(vec![DATABASE.to_owned()])
    }

    fn tables(&self, _: &str) -> Result<Vec<String>> {
        self.names("'table', 'view', 'virtual'")
    }

    fn base_tables(&self, _: &str) -> Result<Vec<String>> {
        self.names("'table'")
    }

    fn table(&self, _: &str, name: &str) -> Result<Opened> {
        let (file, name) = (self.clone(), name.to_owned());
        // The identity is read first, so that a file which is replaced after this is noticed the next time.
        let identity = self.file_identity().unwrap_or_default();
        let table = Connection::open(&self.path)?
            .call(move |connection| file.describe(connection, &name, &identity))?;
        Ok(Opened::Remote(Arc::new(table)))
    }
}

impl SqliteTable {
    /// A name with its table before it is never taken for a string, as an unknown one in double quotes is.
    fn sql(&self, selection: &Selection, part: Option<&str>) -> String {
        let table = format!("{} AS t", quoted(&self.shape.description.name, '"'));
        selection.sql(&table, |column| format!("t.{}", quoted(&column.name, '"')), part)
    }

    /// Connections and a range of row ids for each, if the table is large and no commit came while they began.
    fn divided(&self, selection: &Selection, count: usize) -> Option<Vec<(Connection, Option<String>)>> {
        let (least, greatest) =
            self.row_ids.filter(|(least, greatest)| greatest - least >= MIN_DIVIDED_ROWS)?;
        (count > 1 && selection.limit.is_none()).then_some(())?;
        let watcher = Connection::open(&self.file.path).ok()?;
        let version =
            || watcher.call(|own| own.query_row("PRAGMA data_version", [], |row| row.get::<_, i64>(0))).ok();
        let before = version()?;
        let begin = |range: String| {
            let connection = Connection::open(&self.file.path).ok()?;
            let begun = connection.call(|own| {
                // A writer that waits for the first of them keeps the others out, so they must not wait for it.
                own.busy_timeout(Duration::ZERO)?;
                own.execute_batch("BEGIN")?;
                own.query_row("PRAGMA schema_version", [], |_| Ok(()))
            });
            begun.is_ok().then_some((connection, Some(range)))
        };
        let parts = integer_ranges("t._rowid_", least, greatest, count)
            .into_iter()
            .map(begin)
            .collect::<Option<_>>()?;
        watcher.call(|own| own.busy_timeout(Duration::ZERO)).ok()?;
        (version()? == before).then_some(parts)
    }

    fn start(self: &Arc<Self>, selection: &Arc<Selection>, context: &Context) -> Result<Plan> {
        let parts = match self.divided(selection, producers::parallelism(context)) {
            Some(parts) => parts,
            None => vec![(Connection::open(&self.file.path)?, None)],
        };
        let handles = parts.iter().map(|(connection, _)| connection.interrupt_handle());
        let handles = handles.collect::<Result<Vec<_>>>()?;
        let producer = |(connection, part): (Connection, Option<String>)| -> Producer {
            let (table, selection) = (self.clone(), selection.clone());
            Box::new(move |sink| {
                let (sender, batches) = sync_channel(0);
                connection.start(move |connection| {
                    let read = || table.read(connection, &selection, part.as_deref(), &sender);
                    if let Err(error) = contain_panic(ErrorKind::Invalid, read) {
                        let _ = sender.send(Err(error));
                    }
                })?;
                batches.iter().try_for_each(|batch| sink.send(batch?))
            })
        };
        let abort = move || handles.iter().for_each(rusqlite::InterruptHandle::interrupt);
        producers::start(
            arrow_types(&selection.fields()),
            parts.into_iter().map(producer).collect(),
            abort,
            context,
        )
    }

    fn read(
        &self,
        connection: &rusqlite::Connection,
        selection: &Selection,
        part: Option<&str>,
        batches: &SyncSender<Result<RecordBatch>>,
    ) -> Result<()> {
        let failure = |cause| failure(&self.file.path, &cause);
        let mut statement = connection.prepare(&self.sql(selection, part)).map_err(failure)?;
        let (mut found, mut rows) = (statement.raw_query(), RowBuilder::new(&selection.fields()));
        while let Some(row) = found.next().map_err(failure)? {
            for (position, (column, builder)) in selection.columns.iter().zip(&mut rows.columns).enumerate() {
                push(column, row.get_ref(position).map_err(failure)?, builder)
                    .map_err(|cause| unreadable(&self.shape.description.name, &column.name, cause))?;
            }
            if rows.end_row() && batches.send(rows.take()).is_err() {
                return Ok(());
            }
        }
        let _ = batches.send(rows.take());
        Ok(())
    }
}

impl RemoteTable for SqliteTable {
    fn name(&self) -> String {
        format!("{DATABASE}.{}", self.shape.description.name)
    }

    fn schema(&self) -> &Schema {
        &self.shape.schema
    }

    fn refusal(&self, _: FieldId) -> Option<&Error> {
        None
    }

    fn estimated_rows(&self) -> Option<u64> {
        self.row_ids.and_then(|(least, greatest)| u32::try_from(greatest - least + 1).ok().map(u64::from))
    }

    fn primary_key(&self) -> Vec<String> {
        self.shape.primary_key()
    }

    fn description(&self) -> Option<&Description> {
        Some(&self.shape.description)
    }

    fn scan(self: Arc<Self>, request: &Request<'_>) -> Result<(Reading, String)> {
        let selection = Arc::new(self.shape.selection(request, &translate));
        let (types, sent) = (arrow_types(&selection.fields()), self.sql(&selection, None));
        let rows = Plan::deferred(types, move |context| self.start(&selection, context));
        Ok((Reading::Rows(rows), format!("sent to SQLite: {sent}")))
    }
}

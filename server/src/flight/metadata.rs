//! What drivers ask about the server, and about the catalogs, schemas, tables and keys that their user sees.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use arrow_flight::error::FlightError;
use arrow_flight::sql::metadata::{
    SqlInfoData, SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder,
};
use arrow_flight::sql::{
    Command, CommandGetPrimaryKeys, CommandGetTables, Nullable, Searchable, SqlInfo, SqlSupportedTransaction,
    XdbcDataType,
};
use lakebed_format::{Error, Result, same_name};
use lakebed_sql::Session;
use lakebed_sql::internal::ListedTable;

const TABLE_TYPES: [&str; 2] = ["TABLE", "VIEW"];

fn server_facts() -> Result<SqlInfoData, FlightError> {
    let mut facts = SqlInfoDataBuilder::new();
    facts.append(SqlInfo::FlightSqlServerName, "Lakebed");
    facts.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
    facts.append(SqlInfo::FlightSqlServerArrowVersion, arrow::ARROW_VERSION);
    facts.append(SqlInfo::FlightSqlServerTransaction, SqlSupportedTransaction::Transaction as i32);
    facts.append(SqlInfo::SqlIdentifierQuoteChar, "\"");
    facts.append(SqlInfo::SqlSearchStringEscape, "\\");
    facts.append(SqlInfo::SqlCatalogTerm, "catalog");
    facts.append(SqlInfo::SqlSchemaTerm, "schema");
    for fact in
        [SqlInfo::FlightSqlServerReadOnly, SqlInfo::FlightSqlServerSubstrait, SqlInfo::FlightSqlServerCancel]
    {
        facts.append(fact, false);
    }
    for fact in [
        SqlInfo::FlightSqlServerSql,
        SqlInfo::FlightSqlServerBulkIngestion,
        SqlInfo::FlightSqlServerIngestTransactionsSupported,
        SqlInfo::SqlDdlCatalog,
        SqlInfo::SqlDdlSchema,
        SqlInfo::SqlDdlTable,
        SqlInfo::SqlCatalogAtStart,
        SqlInfo::SqlTransactionsSupported,
        SqlInfo::SqlBatchUpdatesSupported,
    ] {
        facts.append(fact, true);
    }
    facts.build()
}

fn types() -> Result<XdbcTypeInfoData, FlightError> {
    use XdbcDataType::*;
    let mut types = XdbcTypeInfoDataBuilder::new();
    for (name, data_type) in [
        ("BOOLEAN", XdbcBit),
        ("TINYINT", XdbcTinyint),
        ("SMALLINT", XdbcSmallint),
        ("INT", XdbcInteger),
        ("BIGINT", XdbcBigint),
        ("FLOAT", XdbcReal),
        ("DOUBLE", XdbcDouble),
        ("DECIMAL", XdbcDecimal),
        ("STRING", XdbcVarchar),
        ("BINARY", XdbcVarbinary),
        ("DATE", XdbcDate),
        ("TIME", XdbcTime),
        ("TIMESTAMP", XdbcTimestamp),
    ] {
        types.append(XdbcTypeInfo {
            type_name: name.to_owned(),
            data_type,
            sql_data_type: data_type,
            nullable: Nullable::NullabilityNullable,
            searchable: Searchable::Full,
            case_sensitive: data_type == XdbcVarchar,
            ..XdbcTypeInfo::default()
        });
    }
    types.build()
}

/// The catalogs that a driver's filter names. An empty name stands for the session's own.
fn catalogs(session: &Session, wanted: Option<&str>) -> Result<Vec<String>> {
    let wanted = wanted.map(|name| if name.is_empty() { &*session.place()[0] } else { name });
    Ok(session
        .list_catalogs()?
        .into_iter()
        .filter(|name| wanted.is_none_or(|wanted| same_name(wanted, name)))
        .collect())
}

/// The columns of `table`, with the notes that JDBC reads.
fn annotated(table: &ListedTable) -> Schema {
    let field = |(field, (_, type_name, comment)): (&Arc<Field>, &(Field, String, Option<String>))| {
        let mut notes = vec![("TYPE_NAME", type_name.clone())];
        notes.extend(comment.clone().map(|comment| ("REMARKS", comment)));
        if let DataType::Decimal128(precision, scale) = field.data_type() {
            notes.extend([("PRECISION", precision.to_string()), ("SCALE", scale.to_string())]);
        }
        let notes = notes.into_iter().map(|(key, value)| (format!("ARROW:FLIGHT:SQL:{key}"), value));
        (**field).clone().with_metadata(std::collections::HashMap::<_, _>::from_iter(notes))
    };
    Schema::new(Vec::from_iter(table.arrow_schema().fields().iter().zip(&table.columns).map(field)))
}

fn tables(session: &Session, mut command: CommandGetTables) -> Result<RecordBatch> {
    let (catalogs, has_columns) =
        (catalogs(session, command.catalog.take().as_deref())?, command.include_schema);
    let mut rows = command.into_builder();
    for catalog in catalogs {
        for table in session.list_tables(&catalog, has_columns)? {
            rows.append(&catalog, &table.schema, &table.name, table.kind(), &annotated(&table))
                .map_err(Error::internal)?;
        }
    }
    rows.build().map_err(Error::internal)
}

fn primary_keys(session: &Session, command: &CommandGetPrimaryKeys) -> Result<RecordBatch> {
    let (mut texts, mut positions) = (<[Vec<String>; 5]>::default(), Vec::new());
    for catalog in catalogs(session, command.catalog.as_deref())? {
        let is_wanted = |table: &ListedTable| {
            same_name(&table.name, &command.table)
                && command.db_schema.as_ref().is_none_or(|schema| same_name(schema, &table.schema))
        };
        for table in session.list_tables(&catalog, true)?.into_iter().filter(is_wanted) {
            for (position, column) in (1..).zip(&table.key) {
                let row = [&catalog, &table.schema, &table.name, column, &format!("{}_pkey", table.name)];
                texts.iter_mut().zip(row).for_each(|(texts, text)| texts.push(text.clone()));
                positions.push(position);
            }
        }
    }
    let names = [
        ("catalog_name", true),
        ("db_schema_name", true),
        ("table_name", false),
        ("column_name", false),
        ("key_name", true),
    ];
    let columns = names
        .into_iter()
        .zip(texts)
        .map(|((name, nullable), texts)| (name, Arc::new(StringArray::from(texts)) as ArrayRef, nullable));
    Ok(RecordBatch::try_from_iter_with_nullable(columns.chain([(
        "key_sequence",
        Arc::new(Int32Array::from(positions)) as ArrayRef,
        false,
    )]))?)
}

/// The lake has no foreign keys, so their list is empty.
fn foreign_keys() -> Result<RecordBatch> {
    let of_side = |side| {
        [("catalog_name", true), ("db_schema_name", true), ("table_name", false), ("column_name", false)]
            .map(|(name, nullable)| (format!("{side}_{name}"), DataType::Utf8, nullable))
    };
    let others = [
        ("key_sequence", DataType::Int32, false),
        ("fk_key_name", DataType::Utf8, true),
        ("pk_key_name", DataType::Utf8, true),
        ("update_rule", DataType::UInt8, false),
        ("delete_rule", DataType::UInt8, false),
    ];
    let columns = of_side("pk")
        .into_iter()
        .chain(of_side("fk"))
        .chain(others.map(|(name, own, nullable)| (name.to_owned(), own, nullable)));
    Ok(RecordBatch::try_from_iter_with_nullable(
        columns.map(|(name, own, nullable)| (name, new_null_array(&own, 0), nullable)),
    )?)
}

pub(super) fn answer(session: &Session, command: Command) -> Result<RecordBatch> {
    let built = match command {
        Command::CommandGetSqlInfo(command) => {
            server_facts().and_then(|facts| command.into_builder(&facts).build())
        }
        Command::CommandGetXdbcTypeInfo(command) => {
            types().and_then(|types| command.into_builder(&types).build())
        }
        Command::CommandGetTableTypes(command) => {
            let mut rows = command.into_builder();
            TABLE_TYPES.iter().for_each(|kind| rows.append(kind));
            rows.build()
        }
        Command::CommandGetCatalogs(command) => {
            let mut rows = command.into_builder();
            session.list_catalogs()?.into_iter().for_each(|name| rows.append(name));
            rows.build()
        }
        Command::CommandGetDbSchemas(mut command) => {
            let catalogs = catalogs(session, command.catalog.take().as_deref())?;
            let mut rows = command.into_builder();
            for catalog in catalogs {
                session.list_schemas(&catalog)?.iter().for_each(|schema| rows.append(&catalog, schema));
            }
            rows.build()
        }
        Command::CommandGetTables(command) => return tables(session, command),
        Command::CommandGetPrimaryKeys(command) => return primary_keys(session, &command),
        Command::CommandGetExportedKeys(_)
        | Command::CommandGetImportedKeys(_)
        | Command::CommandGetCrossReference(_) => {
            return foreign_keys();
        }
        other => return Err(Error::unsupported(format!("a flight for {}", other.type_url()))),
    };
    built.map_err(Error::internal)
}

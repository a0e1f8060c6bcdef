//! Relations over files: the `read_` functions, `s3`, volumes and external tables.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use lakebed_catalog::volumes::{self, Volume};
use lakebed_catalog::{Disclosure, Report};
use lakebed_connect::open_delta;
use lakebed_files::{self as files, File, Format, Options, ParquetFiles, Setting, TextFiles};
use lakebed_format::convert::{check_nothing_lost, convert, native_values};
use lakebed_format::store::Outside;
use lakebed_format::{Error, Result, Type};
use lakebed_iceberg::read::{AsOf, IcebergTable};
use lakebed_syntax::{FileClause, FilePlace, Privileges};
use lakebed_txlog::ExternalTable;

use crate::logical::Relation;
use crate::planner::Planner;

pub(super) fn rows_of(
    planner: &Planner,
    files: &[File],
    format: Format,
    options: Options,
) -> Result<Relation> {
    let resources = &planner.context.resources;
    if files.is_empty() && options.columns.is_empty() {
        return Err(Error::not_found("there are no such files, so their columns are unknown"));
    }
    let files =
        files.iter().map(|file| file.decoded(format, &options, resources)).collect::<Result<Vec<_>>>()?;
    match format.decoded() {
        Format::Parquet => ParquetFiles::open(resources, &files, &options, None).map(Relation::Parquet),
        text => TextFiles::open(resources, &files, text, options).map(Relation::Text),
    }
}

/// The files that `clause` picks from its volume.
pub fn listing(planner: &Planner, clause: &FileClause) -> Result<RecordBatch> {
    let FilePlace::Volume(name) = &clause.place else {
        return Err(Error::invalid("only a volume can be listed"));
    };
    Report::of(Volume::resolve(&planner.catalog, name, Privileges::READ)?.select(&planner.catalog, clause)?)
        .text("file", |file| file.name.clone())
        .number("size", |file| file.size_bytes)
        .instant("last_modified_time", &planner.time_zone, |file| file.modified_micros)
        .finish()
}

pub(crate) fn volume(planner: &Planner, clause: &FileClause) -> Result<Relation> {
    let Some(format) = clause.format.as_deref().map(Format::named).transpose()? else {
        if !(clause.options.is_empty() && clause.columns.is_empty()) {
            return Err(Error::invalid("the rows of a volume's files need USING CSV, JSON or PARQUET"));
        }
        return listing(planner, clause).map(Relation::Rows);
    };
    let mut options = Options::parse(Some(format), &clause.options, lakebed_syntax::parse_type)?;
    options.columns.extend(clause.columns.iter().cloned());
    rows_of(planner, &volumes::data_files(&planner.catalog, clause, false)?.1, format, options)
}

/// The rows of an external table, whose files the catalog of `planner` reaches.
pub fn external_table(planner: &Planner, table: &ExternalTable) -> Result<Relation> {
    let outside = planner.catalog.outside_at(&table.location)?;
    match table.format.as_str() {
        "iceberg" | "delta" if !(table.columns.is_empty() && table.options.is_empty()) => {
            let kind = if table.format == "delta" { "a Delta" } else { "an Iceberg" };
            return Err(Error::invalid(format!("{kind} table has its own columns, and takes no OPTIONS")));
        }
        "iceberg" => {
            return IcebergTable::open(&outside, &table.location).map(Box::new).map(Relation::Iceberg);
        }
        "delta" => return open_delta(&outside, &table.location).map(Relation::Remote),
        _ => {}
    }
    let format = Format::named(&table.format)?;
    let mut options = Options::parse(Some(format), &table.options, lakebed_syntax::parse_type)?;
    options.columns.extend(table.columns.iter().cloned());
    rows_of(planner, &files::find(&outside, &table.location)?, format, options).map_err(|error| {
        if error.to_string().contains(&table.location) { error } else { error.within(&table.location) }
    })
}

/// The Delta table at `location`, at the version or the time that `options` name.
pub(super) fn delta(planner: &Planner, location: &str, options: &[(String, ArrayRef)]) -> Result<Relation> {
    let mut table = open_delta(&planner.catalog.outside_at(location)?, location)?;
    let number = |value: &ArrayRef, data_type: &DataType| {
        check_nothing_lost(value, data_type)?;
        Ok::<_, Error>(native_values::<i64>(&convert(value, data_type)?)[0])
    };
    for (name, value) in options {
        table = match name.to_lowercase().as_str() {
            "connection" => continue,
            "version" => table.at(AsOf::Snapshot(number(value, &DataType::Int64)?)),
            "timestamp" => table.at(AsOf::Micros(number(value, &planner.arrow_type(&Type::TimestampTz))?)),
            _ => Err(Error::unsupported(format!(
                "the option {name} of read_delta (version and timestamp are)"
            ))),
        }?;
    }
    Ok(Relation::Remote(table))
}

/// The files that the pairs of `hdfs` name. The names are Doris's.
pub(super) fn hdfs(planner: &Planner, given: &[(String, String)]) -> Result<Relation> {
    let mut rest = given.to_vec();
    let mut take = |key: &str| rest.extract_if(.., |(name, _)| name == key).last().map(|(_, value)| value);
    let (uri, cluster, user, format) =
        (take("uri"), take("fs.defaultfs"), take("hadoop.username"), take("format"));
    let uri = match (uri, cluster) {
        (Some(uri), _) if uri.starts_with("hdfs://") => uri,
        (Some(path), Some(cluster)) if path.starts_with('/') && cluster.starts_with("hdfs://") => {
            format!("{}{path}", cluster.trim_end_matches('/'))
        }
        _ => return Err(Error::invalid("hdfs needs a \"uri\", such as \"hdfs://host:8020/data/*.parquet\"")),
    };
    let outside =
        planner.catalog.outside_at(&uri)?.with_options(user.map(|user| ("hdfs_user".to_owned(), user)));
    rows_at(planner, &Arc::new(outside), uri, format.map(|format| format.to_lowercase()), rest)
}

/// The bucket's own URL, and the endpoint, of one that starts with `http://` or `https://`.
fn divided(uri: &str, is_path_style: bool) -> Option<(String, String)> {
    let (scheme, rest) = uri.split_once("://").filter(|(scheme, _)| scheme.starts_with("http"))?;
    let (host, path) = rest.split_once('/')?;
    match host
        .split_once('.')
        .filter(|(bucket, _)| !is_path_style && *bucket != "s3" && bucket.parse::<u8>().is_err())
    {
        Some((bucket, endpoint)) => Some((format!("s3://{bucket}/{path}"), format!("{scheme}://{endpoint}"))),
        None => Some((format!("s3://{path}"), format!("{scheme}://{host}"))),
    }
}

pub(super) fn s3(planner: &Planner, given: &[(String, String)]) -> Result<Relation> {
    let (mut uri, mut format, mut is_path_style, mut storage, mut rest) =
        (None, None, false, Vec::new(), Vec::new());
    for pair @ (name, value) in given {
        let mut keep = |key: &str| storage.push((key.to_owned(), value.clone()));
        match name.to_lowercase().trim_start_matches("s3.").trim_start_matches("aws_") {
            "uri" => uri = Some(value.clone()),
            "format" => format = Some(value.to_lowercase()),
            "use_path_style" => is_path_style = Setting::new(pair).switch()?,
            "access_key" | "secret_key" | "session_token" if planner.catalog.origin.is_stored => {
                return Err(Error::invalid(format!(
                    "the log stores no secret, so leave {name} to the environment (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY)"
                )));
            }
            "access_key" => keep("access_key_id"),
            "secret_key" => keep("secret_access_key"),
            "endpoint" if !value.contains("://") => {
                storage.push(("endpoint".to_owned(), format!("https://{value}")))
            }
            // The region becomes a part of the host's name.
            "region"
                if !value.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter)) =>
            {
                return Err(Error::invalid(format!("'{value}' is no name of a region")));
            }
            key @ ("session_token" | "region" | "endpoint") => keep(key),
            _ => rest.push(pair.clone()),
        }
    }
    let mut uri =
        uri.ok_or_else(|| Error::invalid("s3 needs a \"uri\", such as \"s3://bucket/data/*.parquet\""))?;
    if let Some((own, endpoint)) = divided(&uri, is_path_style) {
        uri = own;
        storage.insert(0, ("endpoint".to_owned(), endpoint));
    }
    if planner.catalog.is_through_connection() && !storage.is_empty() {
        return Err(Error::invalid(
            "the connection has the endpoint, the region and the keys; give s3 only an s3:// URI",
        ));
    }
    let (prefix, key_variable) = match uri.split("://").next() {
        Some("oss") => ("oss", "OSS_ACCESS_KEY_ID"),
        Some("cos" | "cosn") => ("cos", "COS_SECRET_ID"),
        _ => ("aws", "AWS_ACCESS_KEY_ID"),
    };
    // Without keys of its own, the request is signed with the user's and carries their session token.
    for (_, endpoint) in storage.iter().filter(|(key, _)| key == "endpoint") {
        planner.catalog.permit(&Disclosure::new(key_variable, endpoint))?;
    }
    let storage = storage.into_iter().map(|(key, value)| (format!("{prefix}_{key}"), value));
    let outside: Arc<Outside> = Arc::new(planner.catalog.outside_at(&uri)?.with_options(storage));
    rows_at(planner, &outside, uri, format, rest)
}

/// The rows of the files at `uri`, whose format has the name that Doris gives it. `rest` has the format's options.
fn rows_at(
    planner: &Planner,
    outside: &Arc<Outside>,
    uri: String,
    mut format: Option<String>,
    mut rest: Vec<(String, String)>,
) -> Result<Relation> {
    let files = files::find_all(outside, &[uri])?;
    if format.as_deref() == Some("csv_with_names") {
        format = Some("csv".to_owned());
        rest.push(("header".to_owned(), "true".to_owned()));
    }
    let format = files[0].format(format.as_deref().map(Format::named).transpose()?)?;
    rows_of(planner, &files, format, Options::parse(Some(format), &rest, lakebed_syntax::parse_type)?)
}

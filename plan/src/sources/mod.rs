//! What a query can read besides tables: table functions, files and changes.

mod assets;
mod changes;
mod outside;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use lakebed_files::{self as files, Format, Options};
use lakebed_format::convert::{convert, native_values};
use lakebed_format::{Error, Result};
use lakebed_iceberg::read::{AsOf, IcebergTable};

use crate::logical::Relation;
use crate::planner::Planner;

pub(crate) use assets::system_table;
pub(crate) use changes::{ChangeRange, stream_changes, stream_has_data, table_changes};
pub use changes::{check_followable, stream_table};
pub(crate) use outside::volume;
pub use outside::{external_table, listing};

/// The name of the column with each row's file, where the query has not asked for one.
pub(crate) const HIDDEN_FILE_NAME: &str = "$filename";

/// The table function that reads files of `format`.
pub(crate) fn reader_of(format: Format) -> &'static str {
    match format {
        Format::Csv => "read_csv",
        Format::Json => "read_json",
        Format::Parquet => "read_parquet",
        Format::Avro => "read_avro",
        Format::Orc => "read_orc",
        Format::Excel => "read_xlsx",
    }
}

/// The values in a call of a table function.
#[derive(Default)]
pub(crate) struct Arguments {
    pub function: String,
    pub positional: Vec<ArrayRef>,
    pub named: Vec<(String, ArrayRef)>,
}

impl Arguments {
    /// The files or the topic that the call of a function which reads outside names.
    pub fn location(&self) -> Option<String> {
        let is_location = |name: &str| {
            ["uri", "s3.uri", "servers", "topic"].iter().any(|known| name.eq_ignore_ascii_case(known))
        };
        let named = self.named.iter().filter(|(name, _)| is_location(name)).map(|(_, value)| value);
        let parts = self.positional.iter().chain(named).map(|value| Some(texts(value).ok()?.join(", ")));
        Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
    }
}

/// The text of an argument, or of each element if it is an array.
pub fn texts(value: &ArrayRef) -> Result<Vec<String>> {
    let values = convert(value.as_list_opt::<i32>().map_or(value, |list| list.values()), &DataType::Utf8)?;
    values
        .as_string::<i32>()
        .iter()
        .map(|text| text.map(str::to_owned).ok_or_else(|| Error::invalid("an argument is NULL")))
        .collect()
}

pub(crate) fn table_function(planner: &Planner, arguments: Arguments) -> Result<Relation> {
    let Arguments { function, positional, named } = arguments;
    let mut options = Vec::new();
    for (name, value) in &named {
        options.extend(texts(value)?.into_iter().map(|text| (name.to_lowercase(), text)));
    }
    if let Some(others) = &planner.table_functions
        && let Some(rows) = others.call(planner, &function, &positional, &options)?
    {
        return Ok(rows);
    }
    let reads_files = function.starts_with("read_") || function == "s3";
    let connection = options.extract_if(.., |(name, _)| reads_files && name == "connection").last();
    let connected = connection.map(|(_, name)| planner.catalog.through(Some(&name))).transpose()?;
    let connected = connected.map(|catalog| planner.with_catalog(catalog));
    let planner = connected.as_ref().unwrap_or(planner);
    match (function.as_str(), &positional[..], &options[..]) {
        ("lineage", ..) => assets::lineage(planner, &positional, &options),
        ("branch_diff", [branch], []) => {
            planner.catalog.branch_changes(&texts(branch)?.concat()).map(Relation::Rows)
        }
        ("branch_diff", [branch, table], []) => changes::branch_rows(planner, branch, table),
        ("branch_diff", ..) => {
            Err(Error::invalid("branch_diff takes the name of a branch, and perhaps that of a table"))
        }
        ("readers", ..) => assets::readers(planner, &positional, &options),
        ("search_catalog", ..) => assets::search(planner, &positional, &options),
        ("range" | "generate_series", bounds, []) => range(bounds, function == "generate_series"),
        (
            "read_parquet" | "read_csv" | "read_json" | "read_avro" | "read_orc" | "read_xlsx",
            [patterns],
            _,
        ) => {
            let format = Format::named(&function["read_".len()..])?;
            let (asked, options): (Vec<_>, Vec<_>) =
                options.iter().cloned().partition(|(name, _)| name == "filename");
            let is_shown =
                asked.last().map(|option| files::Setting::new(option).switch()).transpose()? == Some(true);
            let mut options = Options::parse(Some(format), &options, lakebed_syntax::parse_type)?;
            options.file_name_column = Some(if is_shown { "filename" } else { HIDDEN_FILE_NAME }.to_owned());
            let patterns = texts(patterns)?;
            patterns.iter().try_for_each(|pattern| planner.catalog.outside_at(pattern).map(drop))?;
            let files = files::find_all(&planner.catalog.outside()?, &patterns)?;
            outside::rows_of(planner, &files, format, options)
        }
        ("s3", [], _) => outside::s3(planner, &options),
        ("s3", ..) => Err(Error::invalid(r#"s3 takes pairs, such as "uri" = "s3://bucket/data/*.parquet""#)),
        ("hdfs", [], _) => outside::hdfs(planner, &options),
        ("hdfs", ..) => {
            Err(Error::invalid(r#"hdfs takes pairs, such as "uri" = "hdfs://host:8020/data/*.parquet""#))
        }
        ("read_delta", [location], _) => outside::delta(planner, &texts(location)?.concat(), &named),
        ("read_delta", ..) => Err(Error::invalid("read_delta takes a table's folder")),
        ("read_iceberg", [location], options) if options.iter().all(|(name, _)| name == "snapshot_id") => {
            let location = texts(location)?.concat();
            let table = IcebergTable::open(&planner.catalog.outside_at(&location)?, &location);
            let at = |table: IcebergTable, (_, id): &(String, String)| {
                table.at(AsOf::Snapshot(
                    id.parse().map_err(|_| Error::invalid(format!("{id} is no id of a snapshot")))?,
                ))
            };
            options.iter().try_fold(table?, at).map(Box::new).map(Relation::Iceberg)
        }
        ("read_iceberg", _, []) => {
            Err(Error::invalid("read_iceberg takes a table's folder, or one of its metadata files"))
        }
        ("range" | "generate_series" | "table_changes" | "read_iceberg", _, [(name, _), ..]) => {
            Err(Error::unsupported(format!("the option {name} of {function}")))
        }
        ("read_parquet" | "read_csv" | "read_json" | "read_avro" | "read_orc" | "read_xlsx", ..) => {
            Err(Error::invalid(format!("{function} takes a path or a pattern, such as 'data/*'")))
        }
        _ => Err(Error::unsupported(format!("the table function {function} in this place"))),
    }
}

fn range(bounds: &[ArrayRef], includes_end: bool) -> Result<Relation> {
    let integer = |bound: &ArrayRef| {
        let is_integer = (bound.data_type().is_numeric()
            && convert(&convert(bound, &DataType::Int64)?, bound.data_type())? == bound.clone())
            && bound.is_valid(0);
        if is_integer {
            Ok(native_values::<i64>(&convert(bound, &DataType::Int64)?)[0])
        } else {
            Err(Error::invalid("range takes whole numbers"))
        }
    };
    let (first, end, step) = match bounds.iter().map(integer).collect::<Result<Vec<_>>>()?[..] {
        [end] => (0, end, 1),
        [first, end] => (first, end, 1),
        [first, end, step] if step != 0 => (first, end, step),
        _ => return Err(Error::invalid("range takes an end, or a start, an end and a step other than 0")),
    };
    let distance =
        (i128::from(end) - i128::from(first)) * i128::from(step.signum()) + i128::from(includes_end);
    let count = (distance.max(0) as u128).div_ceil(step.unsigned_abs().into());
    Ok(Relation::Range {
        first,
        step,
        count: count.try_into().map_err(|_| Error::invalid("the range is too long"))?,
    })
}

//! What a query can read.

mod changes;
mod outside;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::tree_node::TreeNode;
use datafusion_expr::{Expr, LogicalPlan, TableProviderFilterPushDown, TableSource};
use lakebed_format::convert::{convert, native_values};
use lakebed_format::{Error, Result, lineage};
use lakebed_iceberg::read::{AsOf, IcebergTable};
use lakebed_table::Table;
use lakebed_table::internal::{Feed, RowSet};

pub(crate) use changes::{check_followable, stream_changes, stream_table};
pub(crate) use lakebed_table::internal::INFORMATION_SCHEMA;
pub(crate) use outside::{external_table, listing, volume};

use crate::bind::Scope;
use crate::pipes::kafka::{Message, Topic};
use lakebed_files::{self as files, Format, Options, ParquetFiles, TextFiles};

/// The rows that a statement may change. It reads them with their addresses and ids.
#[derive(Clone)]
pub(crate) enum Candidates {
    All,
    Only(Arc<RowSet>),
}

/// The columns that the target of a statement has after its own.
pub(crate) fn target_columns() -> [lakebed_format::Field; 2] {
    [lineage::ADDRESS, lineage::ROW_ID].map(lineage::field)
}

pub(crate) enum Relation {
    Table {
        table: Box<Table>,
        buckets: Option<Vec<i64>>,
        target: Option<Candidates>,
    },
    Changes(Box<Feed>),
    Iceberg(Box<IcebergTable>),
    Parquet(ParquetFiles),
    Text(TextFiles),
    /// With the batch of a pipe, if it is one's.
    Kafka(Topic, Option<Arc<[Message]>>),
    Range {
        first: i64,
        step: i64,
        count: u64,
    },
    Rows(RecordBatch),
    /// The rows of a query that stands in for a table with these columns.
    Computed {
        schema: lakebed_format::Schema,
        plan: lakebed_query::Plan,
    },
}

impl Relation {
    /// Text that is the same for two relations only if they have the same rows.
    pub fn identity(&self, scope: &Scope, name: &str) -> String {
        static UNNAMED: AtomicU64 = AtomicU64::new(1);
        match self {
            Self::Table { table, buckets, target } => format!(
                "{}{}@{}{}{}",
                if Arc::ptr_eq(table.lake().store(), scope.catalog.snapshot.lake().store()) {
                    String::new()
                } else {
                    table.lake().store().location() + "/"
                },
                table.name(),
                table.version(),
                if target.is_some() { " as target" } else { "" },
                buckets.iter().map(|buckets| format!(" BUCKET{buckets:?}")).collect::<String>()
            ),
            Self::Iceberg(table) => table.identity(),
            Self::Range { first, step, count } => format!("range({count} from {first} by {step})"),
            _ => format!("{name}#{}", UNNAMED.fetch_add(1, Ordering::Relaxed)),
        }
    }

    /// Why the column at `position` cannot be read, if its type is one that we lack.
    pub fn refusal(&self, position: usize) -> Option<&Error> {
        match self {
            Self::Iceberg(table) => table.refusal(table.schema().fields().get(position)?.id),
            Self::Parquet(files) => files.refusal(files.schema.fields().get(position)?.id),
            _ => None,
        }
    }

    pub fn columns(&self, scope: &Scope) -> Vec<Field> {
        let of_messages;
        let fields = match self {
            Self::Table { table, .. } => table.schema().fields(),
            Self::Changes(feed) => feed.schema.fields(),
            Self::Computed { schema, .. } => schema.fields(),
            Self::Iceberg(table) => table.schema().fields(),
            Self::Parquet(files) => files.schema.fields(),
            Self::Text(files) => &files.fields[..],
            Self::Kafka(topic, _) => {
                of_messages = topic.fields();
                &of_messages
            }
            Self::Range { .. } => return vec![Field::new("id", DataType::Int64, false)],
            Self::Rows(batch) => {
                return batch.schema().fields().iter().map(|field| (**field).clone()).collect();
            }
        };
        let hidden = matches!(self, Self::Table { target: Some(_), .. }).then(target_columns);
        let of_changes = matches!(self, Self::Changes(_)).then(Feed::change_fields);
        fields
            .iter()
            .chain(hidden.iter().flatten())
            .chain(of_changes.iter().flatten())
            .map(|field| Field::new(&field.name, scope.arrow_type(&field.data_type), field.nullable))
            .collect()
    }
}

/// A relation as the planner sees it.
pub(crate) struct Source {
    pub relation: Relation,
    /// Its place among the tables of a derived table's query, which no order of joins changes.
    pub ordinal: usize,
    schema: SchemaRef,
}

impl Source {
    pub fn new(relation: Relation, columns: Vec<Field>) -> Self {
        Self { relation, ordinal: 0, schema: Arc::new(Schema::new(columns)) }
    }

    /// The table that `node` scans, if it is a scan of one.
    pub fn table_of(node: &LogicalPlan) -> Option<(&Self, &Table)> {
        let LogicalPlan::TableScan(scan) = node else { return None };
        let source = scan.source.downcast_ref::<Self>()?;
        if let Relation::Table { table, .. } = &source.relation { Some((source, table)) } else { None }
    }

    /// The same columns of other rows.
    pub fn of_rows(&self, table: Table, rows: Option<RowSet>) -> Self {
        let target = rows.map(|rows| Candidates::Only(Arc::new(rows)));
        Self {
            relation: Relation::Table { table: Box::new(table), buckets: None, target },
            ordinal: self.ordinal,
            schema: self.schema.clone(),
        }
    }
}

impl TableSource for Source {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion_common::Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            let has_subquery = filter.exists(|part| {
                Ok(matches!(
                    part,
                    Expr::Exists(_)
                        | Expr::InSubquery(_)
                        | Expr::ScalarSubquery(_)
                        | Expr::OuterReferenceColumn(..)
                ))
            })?;
            let is_exact = !has_subquery
                && matches!(
                    self.relation,
                    Relation::Table { .. } | Relation::Iceberg(_) | Relation::Parquet(_)
                );
            Ok(if is_exact {
                TableProviderFilterPushDown::Exact
            } else {
                TableProviderFilterPushDown::Unsupported
            })
        };
        filters.iter().map(support).collect()
    }
}

/// A recursive query's name within its own step.
pub(crate) struct WorkSource {
    pub name: String,
    pub schema: SchemaRef,
}

impl TableSource for WorkSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// The values in a call of a table function.
#[derive(Default)]
pub(crate) struct Arguments {
    pub function: String,
    pub positional: Vec<ArrayRef>,
    pub named: Vec<(String, ArrayRef)>,
}

fn texts(value: &ArrayRef) -> Result<Vec<String>> {
    let values = convert(value.as_list_opt::<i32>().map_or(value, |list| list.values()), &DataType::Utf8)?;
    values
        .as_string::<i32>()
        .iter()
        .map(|text| text.map(str::to_owned).ok_or_else(|| Error::invalid("an argument is NULL")))
        .collect()
}

pub(crate) fn table_function(scope: &Scope, arguments: Arguments) -> Result<Relation> {
    let Arguments { function, positional, named } = arguments;
    let mut options = Vec::new();
    for (name, value) in &named {
        options.extend(texts(value)?.into_iter().map(|text| (name.to_lowercase(), text)));
    }
    match (function.as_str(), &positional[..], &options[..]) {
        ("range" | "generate_series", bounds, []) => range(bounds, function == "generate_series"),
        ("table_changes", arguments, []) => changes::table_changes(scope, arguments),
        ("read_parquet" | "read_csv" | "read_json", [patterns], _) => {
            let format = Format::named(&function["read_".len()..])?;
            let options = Options::parse(Some(format), &options, lakebed_syntax::parse_type)?;
            let patterns = texts(patterns)?;
            patterns.iter().try_for_each(|pattern| scope.catalog.outside_at(pattern).map(drop))?;
            let files = files::find_all(&scope.catalog.outside()?, &patterns)?;
            outside::rows_of(scope, &files, format, options)
        }
        ("s3", [], _) => outside::s3(scope, &options),
        ("read_kafka", ..) => {
            scope.catalog.outside()?;
            let topic = Topic::new(
                &positional.iter().map(|value| Ok(texts(value)?.join(","))).collect::<Result<Vec<_>>>()?,
                &options,
            )?;
            topic.disclosure().iter().try_for_each(|disclosure| scope.catalog.permit(disclosure))?;
            scope.reads().topics.push(topic.clone());
            Ok(Relation::Kafka(topic, scope.messages.clone()))
        }
        ("load_history", [name], []) => {
            let table = scope
                .catalog
                .snapshot
                .table(scope.catalog.name(&lakebed_syntax::parse_path(&texts(name)?.concat())?, 3))?;
            crate::pipes::load_history(scope, &table).map(Relation::Rows)
        }
        ("load_history", ..) => Err(Error::invalid("load_history takes the name of a table")),
        ("s3", ..) => Err(Error::invalid(r#"s3 takes pairs, such as "uri" = "s3://bucket/data/*.parquet""#)),
        ("read_iceberg", [location], options) if options.iter().all(|(name, _)| name == "snapshot_id") => {
            let location = texts(location)?.concat();
            let table = IcebergTable::open(&scope.catalog.outside_at(&location)?, &location);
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
        ("read_parquet" | "read_csv" | "read_json", ..) => {
            Err(Error::invalid(format!("{function} takes a path or a pattern, such as 'data/*'")))
        }
        _ => Err(Error::unsupported(format!(
            "the table function {function} (range, generate_series, table_changes, load_history, read_parquet, read_csv, read_json, read_iceberg, read_kafka and s3 are)"
        ))),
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

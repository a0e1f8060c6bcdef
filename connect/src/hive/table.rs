//! A Hive table: folders of files, each with a format and the values of its partition.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use lakebed_format::convert::{check_nothing_lost, convert};
use lakebed_format::spill::Batches;
use lakebed_format::store::{Outside, is_remote_url, read_each};
use lakebed_format::{ColumnStats, Datum, Error, ErrorKind, Field, FieldId, Result, Schema, Type, same_name};
use lakebed_query::{FileSet, Plan, TableFile};
use percent_encoding::percent_decode_str;

use super::metastore::{Metastore, Thrift};
use super::text::{self, Dialect, flat_value};
use super::types::our_type;
use crate::connector::{Reading, RemoteTable, Request, arrow_types};

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// So many partitions are asked for in one call.
const PARTITIONS_PER_CALL: usize = 300;

type Constants = BTreeMap<FieldId, Option<Datum>>;

pub(super) struct HiveTable {
    metastore: Arc<Metastore>,
    outside: Arc<Outside>,
    /// The metastore's `Table`.
    table: Thrift,
    /// The columns of the files, and then those of the partitions.
    schema: Schema,
    stored_count: usize,
    refusals: BTreeMap<FieldId, Error>,
    partition_names: OnceLock<Vec<String>>,
}

#[derive(Clone)]
enum Format {
    Parquet,
    Orc,
    Text(Arc<Dialect>),
}

fn collect_names(fields: &[&Field], names: &mut BTreeMap<FieldId, Vec<String>>) {
    for field in fields {
        names.insert(field.id, vec![field.name.clone()]);
        collect_names(&field.data_type.children(), names);
    }
}

impl HiveTable {
    pub fn new(metastore: &Arc<Metastore>, outside: &Arc<Outside>, table: Thrift) -> Result<Self> {
        let (stored, partitioning) = (table[7][1].items(), table[8].items());
        let columns = || stored.iter().chain(partitioning);
        let field = |column: &Thrift| {
            let mut field = Field::new(column[1].text(), our_type(column[2].text()).unwrap_or(Type::Binary));
            field.comment = Some(column[3].text().to_owned()).filter(|comment| !comment.is_empty());
            field
        };
        let schema = Schema::unchecked(columns().map(field));
        let lacking =
            columns().zip(schema.fields()).filter(|(column, _)| our_type(column[2].text()).is_none());
        let refusal = |column: &Thrift| {
            Error::unsupported(format!("the type {}", column[2].text()))
                .within(format!("column {}", column[1].text()))
        };
        let own = Self {
            metastore: metastore.clone(),
            outside: outside.clone(),
            stored_count: stored.len(),
            refusals: lacking.map(|(column, field)| (field.id, refusal(column))).collect(),
            schema,
            table,
            partition_names: OnceLock::new(),
        };
        own.format(&own.table[7])?;
        Ok(own)
    }

    /// The format in the `StorageDescriptor` of the table or of a partition.
    fn format(&self, storage: &Thrift) -> Result<Format> {
        let [input, serde] =
            [&storage[3], &storage[7][2]].map(|class| class.text().rsplit('.').next().unwrap_or_default());
        Ok(match (input, serde) {
            ("MapredParquetInputFormat", _) => Format::Parquet,
            ("OrcInputFormat", _) => Format::Orc,
            ("TextInputFormat", "LazySimpleSerDe") => {
                let settings = storage[7][3].pairs().into_iter().chain(self.table[9].pairs()).collect();
                Format::Text(Arc::new(Dialect::of(&settings)?))
            }
            _ => {
                return Err(Error::unsupported(format!(
                    "a table with {input} and {serde} (Parquet, ORC and delimited text are)"
                )));
            }
        })
    }

    fn constants(&self, values: impl Iterator<Item = String>) -> Result<Constants> {
        let value = |(field, text): (&Field, String)| {
            Ok((field.id, if text == NULL_PARTITION { None } else { flat_value(&text, &field.data_type)? }))
        };
        self.schema.fields()[self.stored_count..].iter().zip(values).map(value).collect()
    }

    /// The storage and the values of each partition that may have wanted rows, and the number of the others.
    fn partitions(&self, request: &Request<'_>) -> Result<(Vec<(Thrift, Constants)>, usize)> {
        if self.stored_count == self.schema.fields().len() {
            return Ok((vec![(self.table[7].clone(), Constants::new())], 0));
        }
        let call = |method: &str, last: Thrift| {
            self.metastore.call(method, [self.table[2].clone(), self.table[1].clone(), last])
        };
        if self.partition_names.get().is_none() {
            let _ = self.partition_names.set(call("get_partition_names", Thrift::I16(-1))?.texts());
        }
        let (all, mut wanted) = (self.partition_names.get().map_or(&[][..], Vec::as_slice), Vec::new());
        for name in all {
            let values = name.split('/').map(|part| part.split_once('=').unwrap_or_default().1);
            let constants = self
                .constants(values.map(|value| percent_decode_str(value).decode_utf8_lossy().into_owned()))?;
            if request
                .predicate
                .may_match(&|id| constants.get(&id).map(|value| ColumnStats::of_value(value.as_ref())))
            {
                wanted.push(Thrift::from(name.as_str()));
            }
        }
        let mut partitions = Vec::new();
        for names in wanted.chunks(PARTITIONS_PER_CALL) {
            request.context.resources.cancellation.check()?;
            for partition in call("get_partitions_by_names", Thrift::List(names.to_vec()))?.items() {
                partitions.push((partition[6].clone(), self.constants(partition[1].texts().into_iter())?));
            }
        }
        Ok((partitions, all.len() - wanted.len()))
    }

    /// The files of a partition. As in Hive, a folder that is missing has none.
    fn files(&self, (storage, constants): &(Thrift, Constants)) -> Result<Vec<(TableFile, Format)>> {
        let (format, folder) = (self.format(storage)?, storage[2].text().trim_end_matches('/'));
        let mut listed = match self.outside.walk(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listed => listed?,
        };
        lakebed_files::refuse_listed_tables(
            listed.iter().map(|file| file.path.as_str()),
            &Vec::from_iter(listed.iter().map(|file| file.path.as_str())),
        )?;
        let is_hidden = |path: &str| path[folder.len()..].split('/').any(|part| part.starts_with(['.', '_']));
        listed.retain(|file| file.size_bytes > 0 && !is_hidden(&file.path));
        listed.sort_by(|a, b| a.path.cmp(&b.path));
        let file = |file: lakebed_format::store::Listed| TableFile {
            url: file.path,
            size_bytes: file.size_bytes,
            rows: None,
            deleted: Default::default(),
            constants: constants.clone(),
        };
        Ok(listed.into_iter().map(|listed| (file(listed), format.clone())).collect())
    }

    /// The columns at `positions` of a file of text or ORC.
    fn read(&self, file: &TableFile, format: &Format, positions: &[usize]) -> Result<Batches<'static>> {
        let source = self.outside.open_listed(&file.url, file.size_bytes)?;
        let columns = Vec::from_iter(
            positions.iter().map(|position| (*position, self.schema.fields()[*position].clone())),
        );
        let stored =
            Vec::from_iter(columns.iter().filter(|(position, _)| *position < self.stored_count).cloned());
        // Old versions of Hive named the columns of an ORC file by their positions.
        let is_column = |name: &str, (position, field): &(usize, Field)| {
            same_name(name, &field.name) || name == format!("_col{position}")
        };
        let batches = match format {
            Format::Text(dialect) => {
                text::read((&file.url, source), dialect.clone(), self.stored_count, stored)?
            }
            _ => {
                lakebed_files::orc::read(source, &|place, name| {
                    place == 0 || stored.iter().any(|own| is_column(name, own))
                })?
                .1
            }
        };
        let constants = file.constants.clone();
        let complete = move |batch: RecordBatch| {
            let column = |own @ (_, field): &(usize, Field)| -> Result<ArrayRef> {
                let found = batch.schema_ref().fields().iter().position(|other| is_column(other.name(), own));
                let to = field.data_type.to_arrow();
                match (constants.get(&field.id), found.map(|found| batch.column(found))) {
                    (None, Some(values)) => {
                        check_nothing_lost(values, &to).and_then(|()| convert(values, &to))
                    }
                    (constant, _) => {
                        Datum::repeated(constant.and_then(Option::as_ref), &to, batch.num_rows())
                    }
                }
            };
            let schema = Schema::of(columns.iter().map(|(_, field)| field.clone())).to_arrow();
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(
                schema,
                columns.iter().map(column).collect::<Result<_>>()?,
                &options,
            )?)
        };
        Ok(Box::new(batches.map(move |batch| complete(batch?))))
    }
}

impl RemoteTable for HiveTable {
    fn name(&self) -> String {
        format!("{}.{}", self.table[2].text(), self.table[1].text())
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn refusal(&self, column: FieldId) -> Option<&Error> {
        self.refusals.get(&column)
    }

    fn estimated_rows(&self) -> Option<u64> {
        self.table[9].pairs().get("numRows")?.parse().ok().filter(|rows| *rows > 0)
    }

    fn partition_columns(&self) -> Vec<String> {
        self.schema.fields()[self.stored_count..].iter().map(|field| field.name.clone()).collect()
    }

    fn scan(self: Arc<Self>, request: &Request<'_>) -> Result<(Reading, String)> {
        let (partitions, pruned) = self.partitions(request)?;
        let is_remote = is_remote_url(self.table[7][2].text());
        let listed =
            read_each(&request.context.resources, is_remote, &partitions, |partition| self.files(partition));
        let files = listed.into_iter().collect::<Result<Vec<_>>>()?.concat();
        let description = format!(
            "partitions_read={}, partitions_pruned={pruned}, files_read={}",
            partitions.len(),
            files.len()
        );
        let (parquet, others): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|(_, format)| matches!(format, Format::Parquet));
        let mut names = BTreeMap::new();
        collect_names(&Vec::from_iter(&self.schema.fields()[..self.stored_count]), &mut names);
        let files = parquet.into_iter().map(|(file, _)| file).collect();
        let parquet = Reading::Files(FileSet {
            outside: self.outside.clone(),
            names: Arc::new(names),
            ignores_ids: true,
            files,
        });
        if others.is_empty() {
            return Ok((parquet, description));
        }
        let (fields, positions, count) =
            (request.fields(&self.schema), request.columns.to_vec(), others.len());
        let open = move |morsel: usize| {
            let (file, format) = &others[morsel];
            let url = file.url.clone();
            let batches = self.read(file, format, &positions).map_err(|error| error.within(&url))?;
            Ok(Box::new(batches.map(move |batch| batch.map_err(|error| error.within(&url))))
                as Batches<'static>)
        };
        let rows = Plan::source("Scan", arrow_types(&fields), count, open);
        let has_parquet = matches!(&parquet, Reading::Files(set) if !set.files.is_empty());
        let rows =
            if has_parquet { rows.union(vec![parquet.into_plan(&fields, request.context)?]) } else { rows };
        Ok((Reading::Rows(rows), description))
    }
}

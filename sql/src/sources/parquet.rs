//! Parquet files outside the lake.

use std::path::PathBuf;
use std::sync::Arc;

use lakebed_format::read::ParquetFile;
use lakebed_format::{Error, Field, Result, Schema, same_name};
use lakebed_query::Split;

pub(crate) struct ParquetFiles {
    /// The columns of all files, matched by name. A file that lacks one has NULL there.
    pub schema: Schema,
    pub files: Vec<Arc<ParquetFile>>,
}

impl ParquetFiles {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let files = paths
            .iter()
            .map(|path| ParquetFile::open_outside(path).map(Arc::new))
            .collect::<Result<Vec<_>>>()?;
        let mut columns: Vec<(Field, &str)> = Vec::new();
        for file in &files {
            let earlier = columns.len();
            for field in file.fields()? {
                let known = &columns[..earlier];
                match known
                    .iter()
                    .find(|(other, _)| other.name == field.name)
                    .or_else(|| known.iter().find(|(other, _)| same_name(&other.name, &field.name)))
                {
                    None => columns.push((Field::new(field.name, field.data_type), file.name())),
                    Some((other, first)) if other.data_type != field.data_type => {
                        return Err(Error::invalid(format!(
                            "column {} is {} in {first}, but {} in {}",
                            field.name,
                            other.data_type,
                            field.data_type,
                            file.name()
                        )));
                    }
                    Some(_) => {}
                }
            }
        }
        Ok(Self { schema: Schema::unchecked(columns.into_iter().map(|(field, _)| field)), files })
    }

    pub fn splits(&self) -> Vec<Split> {
        self.files.iter().flat_map(Split::of_open_file).collect()
    }
}

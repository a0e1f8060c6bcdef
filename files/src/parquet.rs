//! Parquet files outside the lake as one relation.

use std::sync::Arc;

use lakebed_format::read::ParquetFile;
use lakebed_format::store::read_each;
use lakebed_format::{Datum, Error, Field, FieldId, Resources, Result, Schema, Type, same_name};
use lakebed_query::Split;

use crate::File;
use crate::hive::{self, Folder};
use crate::options::Options;
use crate::values::{Guess, Rules, Spelling};

/// Parquet files that are read as one table.
pub struct ParquetFiles {
    /// The columns of all files, matched by name. A file that lacks one has NULL there.
    pub schema: Schema,
    /// The files, with their footers read.
    pub files: Vec<Arc<ParquetFile>>,
    /// The columns whose type we lack, by name, with the error that reading each gives.
    refusals: Vec<(String, Error)>,
}

/// The digits before and after the point of an exact type.
fn extent(data_type: &Type) -> Option<(u8, u8)> {
    Some(match data_type {
        Type::TinyInt => (3, 0),
        Type::SmallInt => (5, 0),
        Type::Int => (10, 0),
        Type::BigInt => (19, 0),
        Type::Decimal { precision, scale } => (precision - scale, *scale),
        _ => return None,
    })
}

/// The type that holds the values of both.
fn common(a: &Type, b: &Type) -> Option<Type> {
    use Type::*;
    let one_way = |a: &Type, b: &Type| match (a, b) {
        (Date, Timestamp | TimestampNs) | (Timestamp, TimestampNs) | (TimestampTz, TimestampTzNs) => {
            Some(b.clone())
        }
        (TinyInt | SmallInt | Int | BigInt, Float | Double) => Some(Double),
        _ => a.widens_to(b).then(|| b.clone()),
    };
    match (a, b) {
        (Array(a), Array(b)) => common(&a.data_type, &b.data_type).map(Type::array),
        (Map(key, value), Map(other_key, other_value)) => Some(Type::map(
            common(&key.data_type, &other_key.data_type)?,
            common(&value.data_type, &other_value.data_type)?,
        )),
        (Struct(fields), Struct(more)) => {
            let mut fields = fields.clone();
            for field in more {
                match place_of(&fields, &field.name) {
                    Some(place) => {
                        fields[place].data_type = common(&fields[place].data_type, &field.data_type)?
                    }
                    None => fields.push(field.clone()),
                }
            }
            Some(Struct(fields))
        }
        _ => one_way(a, b).or_else(|| one_way(b, a)).or_else(|| {
            let (a, b) = (extent(a)?, extent(b)?);
            Some(Decimal { precision: (a.0.max(b.0) + a.1.max(b.1)).min(38), scale: a.1.max(b.1) })
        }),
    }
}

fn place_of(fields: &[Field], name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name == name);
    exact.or_else(|| fields.iter().position(|field| same_name(&field.name, name)))
}

fn merged(files: &[(ParquetFile, Vec<Folder>)], refusals: &mut Vec<(String, Error)>) -> Result<Vec<Field>> {
    // Each with the file that gave its type. A column of nothing but NULL has none.
    let (mut fields, mut origins) = (Vec::<Field>::new(), Vec::<Option<&str>>::new());
    for (file, _) in files {
        let earlier = fields.len();
        for (position, field) in file.fields()?.into_iter().enumerate() {
            let refusal = file.refusal(position);
            let origin = (!file.is_untyped(position) && refusal.is_none()).then(|| file.name());
            if let Some(refusal) = refusal.filter(|_| refusals.iter().all(|(name, _)| *name != field.name)) {
                refusals.push((field.name.clone(), refusal));
            }
            let Some(place) = place_of(&fields[..earlier], &field.name) else {
                fields.push(Field::new(field.name, field.data_type));
                origins.push(origin);
                continue;
            };
            let known = &mut fields[place].data_type;
            match (origins[place], origin) {
                (Some(first), Some(name)) => {
                    *known = common(known, &field.data_type).ok_or_else(|| {
                        Error::invalid(format!(
                            "column {} is {known} in {first}, but {} in {name}; the option columns of read_parquet can state its type",
                            field.name, field.data_type
                        ))
                    })?
                }
                (None, Some(_)) => (*known, origins[place]) = (field.data_type, origin),
                (_, None) => {}
            }
        }
    }
    Ok(fields)
}

impl ParquetFiles {
    /// Folders give the columns that no file has. With `table`, they give only its columns, in its types.
    pub fn open(
        resources: &Resources,
        files: &[File],
        options: &Options,
        table: Option<&Schema>,
    ) -> Result<Self> {
        let open = |file: &File| {
            let folders = if options.ignores_folders { Vec::new() } else { hive::folders(&file.name) };
            Ok((ParquetFile::from_source(&file.name, file.open()?)?, folders))
        };
        let files = read_each(resources, files.iter().any(File::is_remote), files, open);
        let files = files.into_iter().collect::<Result<Vec<_>>>()?;
        let mut fields: Vec<Field> =
            options.columns.iter().map(|field| Field::new(&field.name, field.data_type.clone())).collect();
        let mut refusals = Vec::new();
        if options.columns.is_empty() {
            fields = merged(&files, &mut refusals)?;
            let folders = || files.iter().flat_map(|(_, folders)| folders);
            for name in folders().map(|folder| &folder.name) {
                if place_of(&fields, name).is_some() {
                    continue;
                }
                let values = folders().filter(|other| same_name(&other.name, name));
                let guess = || {
                    values
                        .map(|folder| Guess::of(folder.cell(), &Spelling::default()))
                        .fold(Guess::Nothing, Guess::and)
                };
                let data_type = table.map_or_else(
                    || Some(guess().to_type()),
                    |table| Some(table.field(name).ok()?.data_type.clone()),
                );
                fields.extend(data_type.map(|data_type| Field::new(name, data_type)));
            }
        }
        if let Some(name) = &options.file_name_column {
            fields.push(Options::file_name_field(name, &fields)?);
        }
        let schema = Schema::unchecked(fields);
        let finish = |(file, folders): (ParquetFile, Vec<Folder>)| {
            let mut constants = std::collections::BTreeMap::new();
            for folder in folders {
                let Some(field) =
                    schema.field(&folder.name).ok().filter(|field| file.column(field).is_none())
                else {
                    continue;
                };
                let mut misfits = Vec::new();
                let value =
                    Rules::default().column(&[folder.cell()], &field.data_type.to_arrow(), &mut misfits)?;
                if let Some(misfit) = misfits.first() {
                    return Err(Error::invalid(format!(
                        "{}: column {}: {}",
                        file.name(),
                        field.name,
                        misfit.why
                    )));
                }
                constants.insert(field.id, Datum::from_array(&value, 0));
            }
            if let Some(field) = options.file_name_column.as_ref().and(schema.fields().last()) {
                let name = arrow::array::StringViewArray::from(vec![file.name()]);
                constants.insert(field.id, Datum::from_array(&name, 0));
            }
            Ok(Arc::new(file.with_constants(constants)))
        };
        Ok(Self { files: files.into_iter().map(finish).collect::<Result<_>>()?, schema, refusals })
    }

    /// Why a column cannot be read, if its type is one that we lack.
    pub fn refusal(&self, column: FieldId) -> Option<&Error> {
        let is_column = |name: &str| self.schema.field(name).is_ok_and(|field| field.id == column);
        self.refusals.iter().find(|(name, _)| is_column(name)).map(|(_, refusal)| refusal)
    }

    /// The pieces in which they are scanned.
    pub fn splits(&self) -> Vec<Split> {
        self.files.iter().flat_map(Split::of_open_file).collect()
    }
}

//! COPY into a table, with all its files in one commit, and COPY out to files.

use lakebed_catalog::volumes::{self, Volume};
use lakebed_files::write::Style;
use lakebed_files::{File, Format};
use lakebed_format::{Error, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{CopyIn, CopyOut, CopySource, FilePlace};
use lakebed_table::Transaction;
use lakebed_table::engine::EngineTransaction;

use crate::loading::files::{Load, Loaded, check_options, skipped};
use crate::loading::rows::{Loader, query_targets};
use crate::output::{Output, rows_written};

/// A folder gets a new file after so many rows.
const PART_ROWS: u64 = 8 << 20;
const PART: &str = "part-";

pub(super) fn copy_in(
    planner: &Planner,
    transaction: &mut Transaction,
    copy: &CopyIn,
    purges: &mut Vec<File>,
) -> Result<Output> {
    let table = planner.catalog.writable_table(&copy.table)?;
    transaction.set_operation("COPY");
    let clause = match &copy.source {
        CopySource::Files(clause) => clause,
        CopySource::Query(_) if copy.purges || copy.continues => {
            return Err(Error::unsupported("PURGE or ON_ERROR=CONTINUE with a query"));
        }
        CopySource::Query(query) => {
            let (query, mut loader) = (planner.query(query)?, Loader::new(planner, &table)?);
            loader.load(query.plan, &query_targets(&table, &copy.columns, &query.names)?)?;
            return Ok(rows_written(loader.finish(transaction)?, "inserted"));
        }
    };
    check_options(clause)?;
    let (volume, mut files) = volumes::data_files(&planner.catalog, clause)?;
    let mut loaded = vec![Loaded::default(); files.len()];
    Load { planner, table: &table, copy, clause, is_pipe: false }.run(transaction, &files, &mut loaded)?;
    let mut output = rows_written(loaded.iter().map(|file| file.rows).sum(), "inserted");
    if let Output::Done { message, .. } = &mut output {
        message.push_str(&if files.is_empty() {
            ", as the volume has no such files".to_owned()
        } else {
            skipped(&loaded)
        });
    }
    // A file with rows that were left out stays.
    let mut is_whole = loaded.iter().map(|file| copy.purges && file.skipped == 0 && file.failure.is_none());
    files.retain(|_| is_whole.next() == Some(true));
    match volume {
        Some(volume @ Volume::Inside(_)) => volume.remove(transaction, &files)?,
        _ => purges.extend(files),
    }
    Ok(output)
}

pub(super) fn copy_out(planner: &Planner, transaction: &mut Transaction, copy: &CopyOut) -> Result<Output> {
    let clause = &copy.to;
    let (volume, prefix, single) = match (&clause.place, &clause.files[..]) {
        (_, [_, _, ..]) => return Err(Error::invalid("COPY writes one FILE, or a folder")),
        (FilePlace::Volume(name), names) => {
            (Volume::resolve(&planner.catalog, name)?, volumes::prefix(clause)?, names.first().cloned())
        }
        (FilePlace::Path(path), []) if clause.subdirectory.is_none() && !path.is_empty() => {
            let (outside, url) = (planner.catalog.outside()?, lakebed_format::store::absolute(path)?);
            let is_folder = path.ends_with('/') || outside.is_folder(&url);
            match url
                .rsplit_once('/')
                .filter(|(folder, name)| name.contains('.') && !is_folder && !folder.ends_with('/'))
            {
                Some((folder, name)) => {
                    (Volume::Outside(outside, folder.to_owned()), String::new(), Some(name.to_owned()))
                }
                None => (Volume::Outside(outside, url.trim_end_matches('/').to_owned()), String::new(), None),
            }
        }
        (FilePlace::Path(_), _) => {
            return Err(Error::invalid(
                "COPY needs a path, and takes FILE and SUBDIRECTORY only for a volume",
            ));
        }
    };
    let format = clause
        .format
        .as_deref()
        .map(Format::named)
        .transpose()?
        .or_else(|| Format::of_name(single.as_ref()?).0);
    let format = format.ok_or_else(|| {
        Error::invalid("the path does not tell the format; add FILE_FORMAT = (TYPE = CSV), JSON or PARQUET")
    })?;
    let tsv = clause.format.as_deref().filter(|name| name.eq_ignore_ascii_case("tsv")).map(|_| ".tsv");
    let style = Style::new(
        format,
        &[single.as_deref().unwrap_or_default(), tsv.unwrap_or_default()].concat(),
        &clause.options,
    )?;
    let extension = style.extension();
    let mut earlier = if single.is_some() { Vec::new() } else { volume.list(&planner.catalog, &prefix)? };
    earlier.retain(|file| {
        // A reader of the folder takes the parts of this format together, however they are compressed.
        let name = &file.name[prefix.len()..];
        let number = name.strip_prefix(PART).and_then(|rest| rest.split_once('.')).map(|(number, _)| number);
        number.is_some_and(|number| number.parse::<u32>().is_ok()) && Format::of_name(name).0 == Some(format)
    });
    if let Some(file) = earlier.first().filter(|_| !copy.overwrites) {
        return Err(Error::invalid(format!(
            "the folder has {} already; choose another, or add OVERWRITE = TRUE",
            file.name
        )));
    }
    if let Some(name) = single.as_ref().filter(|_| !copy.overwrites) {
        volume.require_absent(&planner.catalog, &[format!("{prefix}{name}")])?;
    }
    let batches = planner.query(&copy.query)?.execute(&planner.context)?;
    let (schema, mut batches, mut rows) = (batches.schema().clone(), batches.peekable(), 0);
    let names = (1..).map(|number| {
        prefix.clone() + &single.clone().unwrap_or_else(|| format!("{PART}{number:05}{extension}"))
    });
    transaction.set_operation("COPY");
    let written = volume.write(transaction, names, copy.overwrites, |_, sink| {
        rows +=
            style.write(&schema, &mut batches, if single.is_some() { u64::MAX } else { PART_ROWS }, sink)?;
        Ok(batches.peek().is_some())
    })?;
    earlier.retain(|file| !written.contains(&file.name));
    volume.remove(transaction, &earlier)?;
    Ok(rows_written(rows, &format!("written to {}", written.join(", "))))
}

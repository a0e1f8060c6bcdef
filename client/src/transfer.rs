//! PUT and GET in a session on a server. Their paths are those of the client's machine.

use std::sync::Arc;

use lakebed_catalog::volumes;
use lakebed_files::write::write_error;
use lakebed_files::{Blocks, File};
use lakebed_format::store::{MemoryStore, Outside, StorageOptions};
use lakebed_format::{Error, Result};
use lakebed_sql::Output;
use lakebed_sql::internal::{files_done, files_to_put, targets_of_get};
use lakebed_syntax::compose::quoted;
use lakebed_syntax::{FileClause, FilePlace, Statement, VolumeName};
use ureq::SendBody;

use crate::link::encoded;
use crate::remote::RemoteSession;

impl RemoteSession {
    /// Runs `sql` if it is a PUT or a GET.
    pub(crate) fn transfer(&mut self, sql: &str) -> Option<Result<Output>> {
        let outside = || Arc::new(Outside::new(Arc::new(MemoryStore::new(0)), StorageOptions::default()));
        match lakebed_sql::Session::parse_transfer(sql)? {
            Statement::Put { paths, to, overwrites } => Some(
                files_to_put(&outside(), &paths, &to).and_then(|files| self.put(&files, &to, overwrites)),
            ),
            Statement::Get { from, path, overwrites } => Some(self.get(&outside(), &from, &path, overwrites)),
            _ => None,
        }
    }

    fn path_in(&self, clause: &FileClause, name: &str) -> Result<String> {
        let volume = match &clause.place {
            FilePlace::Volume(VolumeName::Named(path)) => quoted(path),
            FilePlace::Volume(VolumeName::User) => "~".to_owned(),
            FilePlace::Volume(VolumeName::Table(path)) => format!("table:{}", quoted(path)),
            FilePlace::Path(path) => return Err(Error::invalid(format!("'{path}' is no volume"))),
        };
        Ok(format!("volumes/{}/{}?session={}", encoded(&volume), encoded(name), self.handle.id))
    }

    fn put(&mut self, files: &[(String, File)], to: &FileClause, overwrites: Option<bool>) -> Result<Output> {
        let is_alone = !self.is_in_transaction;
        self.execute(if is_alone { "BEGIN" } else { "SAVEPOINT `$put`" }, Vec::new())?;
        let (link, rule) = (
            &self.handle.link,
            overwrites.map(|overwrites| format!("&overwrite={overwrites}")).unwrap_or_default(),
        );
        let sent = files.iter().try_for_each(|(name, file)| {
            let body = SendBody::from_owned_reader(Blocks::new(file.open()?));
            link.checked(link.send(
                "PUT",
                &(self.path_in(to, name)? + &rule),
                Some("application/octet-stream"),
                body,
            )?)
            .map(drop)
        });
        let end = match (is_alone, sent.is_ok()) {
            (true, true) => "COMMIT",
            (true, false) => "ROLLBACK",
            (false, true) => "RELEASE `$put`",
            (false, false) => "ROLLBACK TO `$put`; RELEASE `$put`",
        };
        let ended = self.execute(end, Vec::new());
        sent.and(ended).map(|_| files_done(files.len(), "put"))
    }

    fn get(&self, outside: &Arc<Outside>, from: &FileClause, path: &str, overwrites: bool) -> Result<Output> {
        let (link, prefix) = (&self.handle.link, volumes::prefix(from)?);
        let mut names = from
            .files
            .iter()
            .map(|name| Ok(format!("{prefix}{}", volumes::clean(name)?)))
            .collect::<Result<Vec<_>>>()?;
        if names.is_empty() {
            let listing = link.call("GET", &self.path_in(from, &prefix)?)?;
            names.extend(
                listing["files"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(|file| file["path"].as_str())
                    .map(str::to_owned),
            );
        }
        let names = volumes::matching(names, String::as_str, from)?;
        for (name, target) in names.iter().zip(targets_of_get(outside, &names, from, path, overwrites)?) {
            let mut bytes = link
                .checked(link.send("GET", &self.path_in(from, name)?, None, ())?)?
                .into_body()
                .into_reader();
            volumes::write_outside(outside, &target, overwrites, |sink| {
                std::io::copy(&mut bytes, sink).map(drop).map_err(write_error)
            })?;
        }
        Ok(files_done(names.len(), "fetched"))
    }
}

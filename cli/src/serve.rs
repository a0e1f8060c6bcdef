//! `lakebed serve`, and the file in which it keeps a token of its own.

use std::io::Write;
use std::path::{Path, PathBuf};

use lakebed_server::Server;
use lakebed_table::{Error, ErrorKind, Lake, Result};

use crate::{say, upkeep};

pub fn serve(lake: Lake, address: &str) -> Result<()> {
    // The commits of clients need its SQL for CHECK constraints and generated columns.
    let _session = lakebed_sql::Session::new(lake.clone());
    let stated = std::env::var("LAKEBED_TOKEN").ok().filter(|token| !token.is_empty());
    let server =
        Server::bind(lake.clone(), address, stated.as_deref()).map_err(|error| match error.kind() {
            ErrorKind::Invalid => Error::invalid(format!("{error}; set LAKEBED_TOKEN")),
            _ => error,
        })?;
    // The file is there by the time that anybody learns the address.
    let token_file = stated.is_none().then(|| save_token(&server)).transpose()?;
    say(format_args!("listening on http://{}", server.address()));
    token_file.iter().for_each(|path| say(format_args!("the token for clients is in {}", path.display())));
    std::thread::spawn(move || upkeep::run(&lake, false));
    server.run()
}

/// Writes the server's token to a file that only its owner can read, and returns its path. The file is named
/// for the port, so that a client's script finds the token of each new start in the same place.
fn save_token(server: &Server) -> Result<PathBuf> {
    let name = format!("token-{}", server.address().port());
    let folder = lakebed_sql::internal::settings_folder()
        .ok_or_else(|| Error::invalid("there is no home folder to keep a token in; set LAKEBED_TOKEN"))?;
    let path = folder.join(name);
    write_privately(&folder, &path, server.token()).map_err(|cause| {
        Error::invalid(format!("cannot write a token to {}: {cause}; set LAKEBED_TOKEN", path.display()))
    })?;
    Ok(path)
}

/// A temporary file has no permissions for others, and keeps that when it is renamed.
fn write_privately(folder: &Path, path: &Path, text: &str) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

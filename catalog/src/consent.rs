//! Which secrets and files this user lets a stored definition send, and where.
//!
//! Anybody who can write a lake can store a catalog, a pipe or a view that names a host. So what is
//! allowed is kept outside the lake: in a file of the user's, or in the environment.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;

use lakebed_format::{Error, Result, lock};

/// It holds entries as the file does, with `;` between them.
const VARIABLE: &str = "LAKEBED_ALLOWED_SECRETS";

/// What was allowed in this process, which holds even if the file cannot be written.
static ALLOWED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A secret, by the name of its environment variable or the path of its files, and the place that it would be sent to.
#[derive(Clone, Debug)]
pub struct Disclosure {
    /// The environment variable that holds the secret, or the path of the file.
    pub variable: String,
    /// Where it would go.
    pub destination: String,
}

/// Its line in the file. Neither part can hold a space, or end the line.
impl fmt::Display for Disclosure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ESCAPED: &percent_encoding::AsciiSet =
            &percent_encoding::CONTROLS.add(b' ').add(b';').add(b'%');
        let [variable, destination] = [&self.variable, self.destination.trim_end_matches('/')]
            .map(|part| percent_encoding::utf8_percent_encode(part, ESCAPED));
        write!(f, "{variable} {destination}")
    }
}

/// The folder of this user's own settings, which is outside every lake.
pub fn settings_folder() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("lakebed"))
}

fn file() -> Option<PathBuf> {
    Some(settings_folder()?.join("allowed-secrets"))
}

impl Disclosure {
    /// The sending of `variable` to `destination`.
    pub fn new(variable: &str, destination: &str) -> Self {
        Self { variable: variable.to_owned(), destination: destination.to_owned() }
    }

    /// Whether this user has allowed it.
    pub fn is_allowed(&self) -> bool {
        let line = self.to_string();
        let stored = file().and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
        let ambient = std::env::var(VARIABLE).unwrap_or_default();
        let is_same = |entry: &str| entry.trim().trim_end_matches('/').split_whitespace().eq(line.split(' '));
        lock(&ALLOWED).contains(&line) || stored.lines().chain(ambient.split(';')).any(is_same)
    }

    /// Allows it from now on, as the user has just written it into a definition.
    pub fn allow(&self) {
        if self.is_allowed() {
            return;
        }
        lock(&ALLOWED).insert(self.to_string());
        let append = |path: PathBuf| {
            path.parent().map(std::fs::create_dir_all).transpose()?;
            let mut file = std::fs::File::options().append(true).create(true).open(&path)?;
            let is_ended = std::fs::read(&path)?.last().is_none_or(|last| *last == b'\n');
            file.write_all(format!("{}{self}\n", if is_ended { "" } else { "\n" }).as_bytes())
        };
        if let Some(Err(error)) = file().map(append) {
            tracing::warn!(%error, "other processes will need {VARIABLE} to use the definition");
        }
    }

    /// Fails unless the user has allowed it.
    pub fn check(&self) -> Result<()> {
        if self.is_allowed() {
            return Ok(());
        }
        let file = file().map_or_else(String::new, |path| format!("to the file {}, or ", path.display()));
        Err(Error::invalid(format!(
            "a definition in this lake would send your {} to {}, which you have not allowed; if you trust \
             that place, add the line `{self}` {file}to the environment variable {VARIABLE}",
            self.variable, self.destination
        )))
    }
}

/// Whether a definition copies what it reads into the lake, as a pipe or a derived table does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Copying {
    /// Nothing is copied.
    No,
    /// The user is creating the definition.
    Asked,
    /// The definition comes from the log.
    Unasked,
}

/// Whether somebody other than this user may write the folder at `path`.
#[cfg(unix)]
pub(crate) fn is_shared(path: &str) -> bool {
    use std::os::unix::fs::MetadataExt;
    std::fs::metadata(path).is_ok_and(|folder| {
        let is_own_group = folder.gid() == rustix::process::getegid().as_raw();
        let writable_by_others = if is_own_group { 0o002 } else { 0o022 };
        folder.uid() != rustix::process::geteuid().as_raw() || folder.mode() & writable_by_others != 0
    })
}

#[cfg(not(unix))]
pub(crate) fn is_shared(_: &str) -> bool {
    true
}

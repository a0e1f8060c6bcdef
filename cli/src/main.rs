//! The `lakebed` command.
//!
//! | module | job |
//! |---|---|
//! | `runner` | runs statements, and reports on them |
//! | `shell` | reads them from a person, with completion, help and commands |
//! | `serve`, `studio`, `mcp`, `upkeep` | `lakebed serve`; `lakebed studio`; `lakebed mcp`; `lakebed run` and `check` |
//! | `output` | writes rows as a table, CSV or JSON |
//! | `progress` | the bar for long statements |

mod backup;
mod mcp;
mod output;
mod progress;
mod runner;
mod serve;
mod shell;
mod studio;
mod upkeep;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

use clap::{Args, CommandFactory, Parser, Subcommand};
use lakebed_client::{Connection, Credentials, is_server_url};
use lakebed_table::engine::parse_bytes;
use lakebed_table::{Error, Lake, LakeOptions, Result};

use output::Format;
use runner::Runner;

/// Batches are allocated and freed at a high rate, by several threads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  lakebed sql -c \"FROM 't.csv'\"        query a file, with no lake
  lakebed sql my-lake                  open a shell, and create the lake if it is missing
  lakebed sql my-lake -c \"CREATE TABLE t AS SELECT * FROM read_csv('t.csv')\"
  lakebed sql my-lake -c 'SELECT * FROM t VERSION AS OF 1' --format csv
  lakebed studio my-lake               work with the lake in a browser
  lakebed serve my-lake --pg-listen 5432
  lakebed sql https://ann@lake.example.com:8181
  lakebed run my-lake --once           run the pipes, tasks and maintenance that are due
  lakebed backup my-lake s3://b/backup copy what is new since the last backup

The exit status is 0, 1 for an error, and 2 for wrong usage.";

/// An embeddable lakehouse table format.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run SQL on a lake: from -c and -f, else from standard input, or in a shell on a terminal
    Sql(SqlArguments),
    /// Open the lake in a browser, and do what `run` does
    Studio {
        #[command(flatten)]
        lake: LakeArguments,
        #[command(flatten)]
        studio: studio::StudioArguments,
    },
    /// Run pipes, syncs, refreshes, tasks, quality rules, alerts and maintenance, whenever they are due
    Run {
        #[command(flatten)]
        lake: LakeArguments,
        /// Do all that is due now, and exit
        #[arg(long)]
        once: bool,
        #[command(flatten)]
        scripts: upkeep::ScriptArguments,
    },
    /// Serve the lake to SQL clients and to other engines, and do what `run` does
    Serve {
        #[command(flatten)]
        lake: LakeArguments,
        #[command(flatten)]
        server: Box<serve::ServeArguments>,
    },
    /// Let an agent explore the lake, by the Model Context Protocol on standard input and output
    Mcp {
        #[command(flatten)]
        lake: LakeArguments,
        #[command(flatten)]
        agent: mcp::McpArguments,
    },
    /// Verify every checksum and invariant
    Check {
        #[command(flatten)]
        lake: LakeArguments,
        /// First make damaged checkpoints, key indexes and Iceberg exports anew
        #[arg(long)]
        repair: bool,
        /// With --repair, take missing and damaged files from this backup
        #[arg(long, value_name = "BACKUP", requires = "repair")]
        from: Option<PathBuf>,
    },
    /// Copy the newest version with its history, while the lake is in use; only what is new is copied
    Backup {
        #[command(flatten)]
        lake: LakeArguments,
        #[command(flatten)]
        backup: backup::BackupArguments,
    },
    /// Make a new lake from a backup
    Restore {
        #[command(flatten)]
        restore: backup::RestoreArguments,
        #[command(flatten)]
        limits: Limits,
    },
    /// Print the completions for a shell, as in: source <(lakebed completions bash)
    Completions {
        /// The shell that is to read them
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
struct SqlArguments {
    /// The lake's folder or s3://bucket/prefix, which is created if it is missing or empty, or a server's URL
    /// [default: a temporary lake]
    lake: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
    /// Statements to run; may be repeated
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,
    /// A file of statements to run, after those of -c
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// How to write result rows
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Print each statement's time on standard error
    #[arg(long)]
    timing: bool,
    #[command(flatten)]
    scripts: upkeep::ScriptArguments,
}

#[derive(Args)]
struct LakeArguments {
    /// The lake's folder, or s3://bucket/prefix; `serve` and `studio` create it if it is missing or empty
    lake: PathBuf,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Args)]
struct Limits {
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Memory for the rows that statements hold, such as 2GB [default: 60% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = memory_size)]
    memory_limit: Option<usize>,
}

/// With this much, no ordinary statement needs a stack of its own. Only what is touched costs memory.
const STACK_BYTES: usize = 384 << 20;

fn memory_size(text: &str) -> Result<usize, &'static str> {
    parse_bytes(text)
        .filter(|&bytes| bytes >= lakebed_format::memory::MIN_LIMIT_BYTES)
        .map(|bytes| bytes as usize)
        .ok_or("expected a size of at least 4MB, such as 2GB")
}

impl LakeArguments {
    fn open(&self, may_create: bool) -> Result<Lake> {
        self.limits.open(&self.lake, may_create)
    }
}

impl Limits {
    fn options(&self) -> LakeOptions {
        let options = Lake::options().threads(self.threads.map_or(0, usize::from));
        self.memory_limit.into_iter().fold(options, LakeOptions::memory_limit_bytes)
    }

    fn open(&self, lake: &Path, may_create: bool) -> Result<Lake> {
        self.options().create(may_create).open(lake)
    }

    /// A session on a lake, or on the server whose URL `location` is.
    fn connect(&self, location: &Path, scripts: &upkeep::ScriptArguments) -> Result<Connection> {
        let Some(url) = location.to_str().filter(|text| is_server_url(text)) else {
            return self.open(location, true).map(|lake| scripts.session(lake).into());
        };
        if scripts.allow_scripts {
            return Err(Error::invalid(
                "on a server, scripts run only if `lakebed serve` has --allow-scripts",
            ));
        }
        if self.threads.is_some() || self.memory_limit.is_some() {
            return Err(Error::invalid(
                "on a server, the virtual cluster decides the threads and the memory; SET can lower them",
            ));
        }
        let ask_password = std::io::stdin().is_terminal().then_some(ask_password as _);
        Connection::to_server(url, Credentials { ask_password, ..Credentials::default() })
    }
}

fn ask_password(user: &str) -> Result<String> {
    let terminal = console::Term::stderr();
    let typed = terminal
        .write_str(&format!("password of {}: ", user.escape_debug()))
        .and_then(|()| terminal.read_secure_line());
    typed.map_err(|cause| Error::io("read", "the password", &cause))
}

fn execute(command: Command) -> Result<()> {
    lakebed_sql::internal::show_warnings(|text| say(format_args!("warning: {text}")));
    match command {
        Command::Sql(arguments) => sql(arguments),
        Command::Run { lake, once, scripts } => {
            let scheduler = upkeep::scheduler(scripts.session(lake.open(false)?))?;
            if once {
                return scheduler.run_once();
            }
            scheduler.run();
            Ok(())
        }
        Command::Serve { lake, server } => serve::serve(lake.open(true)?, *server),
        Command::Studio { lake, studio } => studio::serve(lake.open(true)?, studio),
        Command::Mcp { lake, agent } => mcp::serve(lake.open(false)?, agent),
        Command::Check { lake, repair, from } => {
            from.map(|backup| upkeep::take_files(&lake.lake, &lake.limits.open(&backup, false)?))
                .transpose()?;
            upkeep::verify(&lake.open(false)?, repair)
        }
        Command::Backup { lake, backup } => backup::back_up(&lake.open(false)?, backup),
        Command::Restore { restore, limits } => backup::restore_lake(&limits.options(), restore),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "lakebed", &mut script);
            std::io::stdout()
                .write_all(&script)
                .map_err(|cause| Error::io("write to", "standard output", &cause))
        }
    }
}

fn sql(arguments: SqlArguments) -> Result<()> {
    let file = arguments
        .file
        .map(|path| std::fs::read_to_string(&path).map_err(|cause| Error::io("read", path.display(), &cause)))
        .transpose()?;
    if let Some(text) = arguments.lake.as_ref().filter(|lake| !lake.exists()).and_then(|lake| lake.to_str())
        && text
            .split_once(' ')
            .is_some_and(|(verb, _)| ["select", "from", "with"].contains(&verb.to_lowercase().as_str()))
    {
        return Err(Error::invalid("the first argument is the lake's folder; write -c before a statement"));
    }
    let temporary =
        arguments.lake.is_none().then(|| tempfile::Builder::new().prefix("lakebed-").tempdir()).transpose();
    let temporary = temporary.map_err(|cause| Error::io("create", "a temporary lake", &cause))?;
    let folder = temporary.as_ref().map(|folder| TEMPORARY_LAKE.get_or_init(|| folder.path().to_owned()));
    let connection = arguments
        .limits
        .connect(arguments.lake.as_ref().or(folder).map_or(Path::new(""), |path| path), &arguments.scripts)?;
    let mut runner = Runner::new(connection, arguments.format, arguments.timing);
    match (&arguments.command[..], file) {
        ([], None) if std::io::stdin().is_terminal() => return shell::run(&mut runner, temporary.is_some()),
        ([], None) => runner.run_stream(std::io::stdin().lock()),
        (commands, file) => {
            commands.iter().chain(&file).try_for_each(|text| runner.run_stream(text.as_bytes()))
        }
    }?;
    runner.finish()
}

/// The folder of the lake that `sql` works in if it is given none.
static TEMPORARY_LAKE: OnceLock<PathBuf> = OnceLock::new();

/// Ends the process at once, and leaves no temporary lake behind.
fn exit(status: i32) -> ! {
    let _ = TEMPORARY_LAKE.get().map(std::fs::remove_dir_all);
    std::process::exit(status)
}

/// Writes a line for people, in which a user's text cannot steer the terminal. There is nobody to tell if that fails.
fn say(line: impl std::fmt::Display) {
    let shown = |character: char| match character.is_control() && character != '\n' {
        true => character.escape_debug().to_string(),
        false => character.to_string(),
    };
    let _ =
        std::io::stderr().write_all(format!("{line}\n").chars().map(shown).collect::<String>().as_bytes());
}

fn main() -> ExitCode {
    // The libraries turn a dependency's panic into an error, which is reported like any other.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let command = Arguments::parse().command;
    let run = || lakebed_format::contain_panic(lakebed_table::ErrorKind::Internal, || execute(command));
    match stacker::grow(STACK_BYTES, run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            say(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

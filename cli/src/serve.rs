//! `lakebed serve`: its options, the file in which it keeps a token of its own, and the signals that stop it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use lakebed_server::{Limits, Oidc, Options, Server};
use lakebed_table::engine::parse_bytes;
use lakebed_table::{Error, Lake, Result};

use crate::{say, upkeep};

#[derive(Args)]
pub struct ServeArguments {
    /// Where to serve HTTP and the Iceberg catalog. A port alone is one of the loopback address
    #[arg(long, value_name = "ADDR", default_value_t = Options::default().listen)]
    listen: String,
    /// Where to serve PostgreSQL's protocol, such as 5432
    #[arg(long, value_name = "ADDR")]
    pg_listen: Option<String>,
    /// Where to serve Arrow Flight SQL, such as 8815
    #[arg(long, value_name = "ADDR")]
    flight_listen: Option<String>,
    /// The certificate chain for TLS, in PEM. An address beyond loopback needs it, or --behind-tls-proxy
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Allow an address beyond loopback without a certificate, as a proxy provides TLS
    #[arg(long)]
    behind_tls_proxy: bool,
    /// Accept the tokens of this OpenID Connect provider
    #[arg(long, value_name = "URL", requires = "oidc_audience")]
    oidc_issuer: Option<String>,
    /// The audience that those tokens must be for
    #[arg(long, value_name = "TEXT", requires = "oidc_issuer")]
    oidc_audience: Option<String>,
    /// The claim that has the user's name
    #[arg(long, value_name = "NAME", default_value = "email")]
    oidc_claim: String,
    /// For a lake in Amazon S3, the role whose short-lived credentials engines get for their tables
    #[arg(long, value_name = "ARN")]
    sts_role: Option<String>,
    #[command(flatten)]
    scripts: upkeep::ScriptArguments,
    /// The connections of each protocol
    #[arg(long, value_name = "N", default_value_t = Limits::default().max_connections, value_parser = RangedU64ValueParser::<usize>::new().range(1..=20_000))]
    max_connections: usize,
    /// The size of one COPY, bulk load, batch of ingestion or file [default: 16GB]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_bytes(text).ok_or("expected a size such as 2GB"))]
    max_upload: Option<u64>,
    /// Roll back a transaction that is idle for so long
    #[arg(long, value_name = "SECONDS", default_value_t = Limits::default().idle_transaction_timeout.as_secs(), value_parser = seconds())]
    idle_transaction_timeout: u64,
    /// Give up a result of which the client takes nothing for so long
    #[arg(long, value_name = "SECONDS", default_value_t = Limits::default().result_timeout.as_secs(), value_parser = seconds())]
    result_timeout: u64,
    /// After SIGTERM, cancel the statements that have not ended in so long
    #[arg(long, value_name = "SECONDS", default_value_t = Limits::default().shutdown_timeout.as_secs(), value_parser = seconds())]
    shutdown_timeout: u64,
}

fn seconds() -> RangedU64ValueParser<u64> {
    RangedU64ValueParser::new().range(1..=7 * 24 * 3600)
}

impl ServeArguments {
    fn into_options(self) -> Options {
        let mut options = Options::default();
        options.token = std::env::var("LAKEBED_TOKEN").ok().filter(|token| !token.is_empty());
        (options.listen, options.pg_listen, options.flight_listen) =
            (self.listen, self.pg_listen, self.flight_listen);
        (options.tls, options.is_behind_tls_proxy) = (self.tls_cert.zip(self.tls_key), self.behind_tls_proxy);
        options.oidc = self.oidc_issuer.zip(self.oidc_audience).map(|(issuer, audience)| Oidc {
            issuer,
            audience,
            claim: self.oidc_claim,
        });
        options.sts_role = self.sts_role;
        options.allows_scripts = self.scripts.allow_scripts;
        let limits = &mut options.limits;
        limits.max_connections = self.max_connections;
        limits.max_upload_bytes = self.max_upload.unwrap_or(limits.max_upload_bytes);
        [limits.idle_transaction_timeout, limits.result_timeout, limits.shutdown_timeout] =
            [self.idle_transaction_timeout, self.result_timeout, self.shutdown_timeout]
                .map(Duration::from_secs);
        options
    }
}

pub fn serve(lake: Lake, arguments: ServeArguments) -> Result<()> {
    arguments.scripts.protect_process();
    let options = arguments.into_options();
    let (has_stated_token, is_encrypted) = (options.token.is_some(), options.tls.is_some());
    run(lake, options, |server| {
        // The file is there by the time that anybody learns the address.
        let token_file = (!has_stated_token).then(|| save_token(server)).transpose()?;
        let url = format!("{}://{}", if is_encrypted { "https" } else { "http" }, server.address());
        say(format_args!("listening on {url}"));
        token_file
            .iter()
            .for_each(|path| say(format_args!("the token for clients is in {}", path.display())));
        server
            .pg_address()
            .iter()
            .for_each(|address| say(format_args!("listening on postgresql://{address}")));
        let scheme = if is_encrypted { "grpc+tls" } else { "grpc" };
        server
            .flight_address()
            .iter()
            .for_each(|address| say(format_args!("listening on {scheme}://{address}")));
        say(format_args!("Studio is at {url}/studio/"));
        Ok(())
    })
}

/// Runs a server and a scheduler until a signal stops them. `announce` is called once the server has its addresses,
/// and what it returns lives as long as the server.
pub fn run<T>(lake: Lake, options: Options, announce: impl FnOnce(&Server) -> Result<T>) -> Result<()> {
    #[cfg(target_os = "linux")]
    use_small_pages();
    let server = Server::with_options(lake, options)?;
    let scheduler = upkeep::scheduler(server.session())?;
    #[cfg(unix)]
    {
        allow_many_files();
        stop_on_signals(server.stopper(), scheduler.stopper())?;
    }
    let _announcement = announce(&server)?;
    std::thread::spawn(move || scheduler.run());
    server.run()
}

/// Hundreds of threads leave a few live blocks all over the heap. Each of those would keep a whole huge page of 2 MiB
/// from going back to the system, so the server's memory would grow for hours.
#[cfg(target_os = "linux")]
fn use_small_pages() {
    if rustix::thread::disable_transparent_huge_pages(true).is_ok() {
        mimalloc::option_set_enabled(mimalloc::sys::mi_option_allow_thp, false);
    }
}

/// Many systems start a process with room for 1,024 open files, which its connections alone could take.
#[cfg(unix)]
fn allow_many_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let limit = getrlimit(Resource::Nofile);
    // If the system refuses, the old limit stands.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

#[cfg(unix)]
fn stop_on_signals(server: lakebed_server::Stopper, scheduler: lakebed_jobs::Stopper) -> Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    let signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT]);
    let mut signals = signals.map_err(|cause| Error::io("wait for", "signals", &cause))?;
    std::thread::spawn(move || {
        for (count, _) in signals.forever().enumerate() {
            say(if count == 0 {
                "stopping once the running statements have ended"
            } else {
                "cancelling the running statements"
            });
            scheduler.stop();
            server.stop();
        }
    });
    Ok(())
}

/// Writes the server's token to a file that only its owner can read, and returns its path. The file is named
/// for the port, so that a client's script finds the token of each new start in the same place.
fn save_token(server: &Server) -> Result<PathBuf> {
    let path = lakebed_client::token_file(server.address().port())
        .ok_or_else(|| Error::invalid("there is no home folder to keep a token in; set LAKEBED_TOKEN"))?;
    write_privately(&path, server.token()).map_err(|cause| {
        Error::invalid(format!("cannot write a token to {}: {cause}; set LAKEBED_TOKEN", path.display()))
    })?;
    Ok(path)
}

/// A temporary file has no permissions for others, and keeps that when it is renamed.
fn write_privately(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

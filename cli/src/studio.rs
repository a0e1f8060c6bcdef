//! `lakebed studio`: a server for one person, and a browser that is logged in to it.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};

use clap::Args;
use lakebed_server::Options;
use lakebed_table::{Error, Lake, Result};
use tempfile::NamedTempFile;

use crate::{say, serve, upkeep};

/// With the same port each time, bookmarks keep working.
const USUAL_PORT: u16 = 8180;

#[derive(Args)]
pub struct StudioArguments {
    /// The port on the loopback address [default: 8180, or any free one if that is taken]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address, and open no browser
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    scripts: upkeep::ScriptArguments,
}

pub fn serve(lake: Lake, arguments: StudioArguments) -> Result<()> {
    arguments.scripts.protect_process();
    let usual_port =
        || if TcpListener::bind((Ipv4Addr::LOCALHOST, USUAL_PORT)).is_ok() { USUAL_PORT } else { 0 };
    let mut options = Options::default();
    options.listen = arguments.port.unwrap_or_else(usual_port).to_string();
    options.allows_scripts = arguments.scripts.allow_scripts;
    serve::run(lake, options, |server| {
        // A browser sends the part after `#` to no server.
        let url = format!("http://{}/studio/#token={}", server.address(), server.token());
        say(format_args!("Studio is at {url}"));
        say("that address gives all rights in the lake, until you press Ctrl-C");
        (!arguments.no_browser).then(|| open_browser(&url)).transpose()
    })
}

/// Other users of the machine can read a program's arguments. So the browser is given a file that only this user can
/// read, and which leads it on to `url`.
fn open_browser(url: &str) -> Result<NamedTempFile> {
    let failed = |cause| Error::io("write", "a temporary file", &cause);
    let mut page =
        tempfile::Builder::new().prefix("lakebed-studio-").suffix(".html").tempfile().map_err(failed)?;
    write!(
        page,
        r#"<!doctype html><meta http-equiv="refresh" content="0; url={url}"><title>Lakebed Studio</title>"#
    )
    .map_err(failed)?;
    let path = page.path().to_string_lossy().into_owned();
    // A browser for the terminal does not return until it is closed.
    std::thread::spawn(move || {
        if let Err(cause) = webbrowser::open(&path) {
            say(format_args!("no browser was opened ({cause}); open the address yourself"));
        }
    });
    Ok(page)
}

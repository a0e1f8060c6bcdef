//! The server that a Python or shell task connects to. It listens on loopback for as long as the script runs, and takes
//! one token, which leads to the rights of the task's owner.

use std::sync::Arc;
use std::thread::JoinHandle;

use lakebed_format::{Error, Result};
use lakebed_jobs::{Endpoint, ScriptRunner};
use lakebed_sql::Session;
use lakebed_sql::internal::Scripts;

use super::{Server, Stopper};

struct ScriptServer {
    url: String,
    token: String,
    stopper: Stopper,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Endpoint for ScriptServer {
    fn url(&self) -> String {
        self.url.clone()
    }

    fn token(&self) -> &str {
        &self.token
    }
}

/// What the script has left running is cancelled, and its open transactions are rolled back.
impl Drop for ScriptServer {
    fn drop(&mut self) {
        self.stopper.stop();
        self.stopper.stop();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn serve(session: Session) -> Result<Box<dyn Endpoint>> {
    let server = Server::for_script(session)?;
    let (url, token, stopper) =
        (format!("http://{}", server.address()), server.token().to_owned(), server.stopper());
    let thread = std::thread::Builder::new().name("lakebed-server".to_owned()).spawn(move || server.run());
    let thread = Some(thread.map_err(|cause| Error::io("start", "a thread", &cause))?);
    Ok(Box::new(ScriptServer { url, token, stopper, thread }))
}

pub(super) fn script_runner() -> Arc<dyn Scripts> {
    Arc::new(ScriptRunner(serve))
}

/// Gives `session`, and a scheduler that is made from it, leave to run Python and shell tasks on this machine.
pub fn allow_scripts(session: &mut Session) {
    session.allow_scripts(script_runner());
}

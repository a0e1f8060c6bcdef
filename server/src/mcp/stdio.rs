//! Serves one MCP client over standard input and output.

use std::sync::Mutex;

use lakebed_format::{Error, Result, lock};
use lakebed_sql::Session;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

use super::handler::Handler;
use crate::state::STACK_BYTES;
use crate::tools::{McpAccess, Tools};

/// Answers an MCP client on standard input and output until that input ends. Each call starts where `session` is, and
/// has its rights. Call it on a thread that is in no async runtime.
pub fn serve_mcp(session: Session, access: McpAccess) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .map_err(|cause| Error::io("start", "a thread", &cause))?;
    let session = Mutex::new(session);
    let handler = Handler(Tools::new(move || Ok(lock(&session).fork()), access));
    let outcome = runtime.block_on(async {
        match handler.serve(rmcp::transport::stdio()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(Error::internal),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(cause) => Err(Error::invalid(format!("standard input does not speak MCP: {cause}"))),
        }
    });
    // Nobody waits for the answer of a call that is still running.
    runtime.shutdown_background();
    outcome
}

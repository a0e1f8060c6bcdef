//! `lakebed mcp`, which an agent's host starts.

use clap::Args;
use lakebed_server::{McpAccess, serve_mcp};
use lakebed_sql::Session;
use lakebed_table::engine::TRUNK;
use lakebed_table::{Error, Lake, Result};

#[derive(Args)]
pub struct McpArguments {
    /// Give the agent this user's rights [default: the administrator's]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Add the tool `execute`, which changes rows, and creates and drops tables
    #[arg(long)]
    allow_writes: bool,
    /// Let the agent write, on this branch alone, which is created if it is missing
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Let the agent read files, external catalogs and whatever else is outside the lake
    #[arg(long)]
    allow_external_access: bool,
}

pub fn serve(lake: Lake, arguments: McpArguments) -> Result<()> {
    let mut session = Session::new(lake);
    if let Some(user) = arguments.user {
        session.execute(&format!("SET SESSION AUTHORIZATION {}", lakebed_format::quote_name(&user)))?;
    }
    if let Some(branch) = &arguments.branch {
        if lakebed_format::same_name(branch, TRUNK) {
            return Err(Error::invalid(format!(
                "{TRUNK} is the trunk; --allow-writes lets the agent write there"
            )));
        }
        let branch = lakebed_format::quote_name(branch);
        session.execute(&format!("CREATE BRANCH IF NOT EXISTS {branch}"))?;
        session.execute(&format!("USE BRANCH {branch}"))?;
    }
    let mut access = McpAccess::default();
    access.allows_writes = arguments.allow_writes || arguments.branch.is_some();
    access.allows_external_access = arguments.allow_external_access;
    serve_mcp(session, access)
}

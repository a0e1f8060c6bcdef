//! The Model Context Protocol, through which an agent explores a lake. `rmcp` speaks the protocol, and each call of a
//! tool runs one statement in a new session.
//!
//! | module | job |
//! |---|---|
//! | `tools` | the tools, and the statement that each call stands for |
//! | `bounded` | a result that is cut to what an agent can take |
//! | `handler` | answers a client's requests |
//! | `stdio` | `lakebed mcp`. The way in over HTTP is in `http::mcp`. |

mod bounded;
mod handler;
mod stdio;
mod tools;

pub(crate) use handler::Handler;
pub use stdio::serve_mcp;
pub use tools::McpAccess;

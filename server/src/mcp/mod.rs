//! The Model Context Protocol, through which an agent uses the [tools](crate::tools). `rmcp` speaks the protocol.
//!
//! | module | job |
//! |---|---|
//! | `handler` | answers a client's requests |
//! | `stdio` | `lakebed mcp`. The way in over HTTP is in `http::mcp`. |

mod handler;
mod stdio;

pub(crate) use handler::Handler;
pub use stdio::serve_mcp;

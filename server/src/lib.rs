//! Serves a lake over HTTP, as an Iceberg REST catalog, by PostgreSQL's protocol, by Arrow Flight SQL and by MCP.
//! Every request logs in, and runs as its user in a virtual cluster.
//!
//! ```
//! use lakebed_server::Server;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let server = Server::bind(lakebed_table::Lake::open(folder.path())?, "127.0.0.1:0", None)?;
//! println!("clients send the token {} to {}", server.token(), server.address());
//! let stopper = server.stopper();
//! let running = std::thread::spawn(move || server.run());
//! stopper.stop();
//! running.join().unwrap()?;
//! # Ok::<(), lakebed_table::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `server`, `options`, `state` | starting and stopping, also for one script; what can be chosen, and what all connections share |
//! | `listener`, `tls`, `protocol` | connections and their limits, encryption, and the names of the protocols |
//! | `login` | passwords, tokens and OIDC, and the delay after a failure |
//! | `sessions`, `handles`, `streaming` | sessions that outlive a request, the ids of such things, and results on their way out |
//! | `arrow_input`, `numbers`, `json_rows` | the batches and the digits that clients send, and the JSON that they get |
//! | `http`, `iceberg`, `postgres`, `flight`, `mcp` | one protocol each |
//! | `tools`, `agent` | what an agent can do, and the requests to the language model of Studio's agent |
//! | `studio` | the files of the web console |

mod agent;
mod arrow_input;
mod flight;
#[doc(hidden)]
pub mod fuzzing;
mod handles;
mod http;
mod iceberg;
mod json_rows;
mod listener;
mod login;
mod mcp;
mod numbers;
mod options;
mod postgres;
mod protocol;
mod server;
mod sessions;
mod state;
mod streaming;
mod studio;
mod tls;
mod tools;

pub use mcp::serve_mcp;
pub use options::{Limits, Oidc, Options};
pub use server::{Server, Stopper, allow_scripts};
pub use tools::McpAccess;

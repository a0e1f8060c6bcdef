//! A session on a Lakebed server, for the command line and for Python. It is not a stable API; other programs use
//! PostgreSQL's protocol, Flight SQL or the HTTP API.
//!
//! ```no_run
//! use lakebed_client::{Connection, Credentials};
//!
//! let credentials = Credentials { token: Some("lakebed_…".to_owned()), ..Credentials::default() };
//! let mut connection = Connection::to_server("https://lake.example.com:8181", credentials)?;
//! let rows = connection.execute("SELECT 42", Vec::new())?.into_rows()?;
//! # Ok::<(), lakebed_table::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `connection` | a session that is either in this process or on a server |
//! | `address`, `link` | a server's URL and the credentials for it; requests, and their errors |
//! | `remote`, `transfer` | statements on a server; PUT and GET, whose files are on this side |

mod address;
mod connection;
mod link;
mod remote;
mod transfer;

pub use address::{Credentials, is_server_url, token_file};
pub use connection::{Connection, Watch};

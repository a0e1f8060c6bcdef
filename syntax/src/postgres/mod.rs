//! What PostgreSQL's clients send besides Lakebed's SQL.
//!
//! | module | job |
//! |---|---|
//! | `translation` | the spellings that mean something else here, or nothing |
//! | `commands` | the commands that are about the connection: settings, transactions, cursors and COPY |

mod commands;
mod translation;

pub use commands::{Command, CopyFormat, CopyOptions, Modes, command};
pub use translation::translate;

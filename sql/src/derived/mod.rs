//! Dynamic tables and materialized views.
//!
//! A refresh turns the rows that went from its sources and came to them into those that go from the
//! result and come to it, operator by operator. An aggregate or a window keeps its own rows in a table
//! of state, which is committed with the result and the new offsets.
//!
//! | module | job |
//! |---|---|
//! | `schedule`, `history` | which tables are refreshed and in what order, and the record of that |
//! | `prepare` | the plan of a stored query, and whether its changes can be followed |
//! | `refresh` | one refresh of one table |
//! | `delta`, `join`, `grouping` | what changes do to each operator's rows |
//! | `bags`, `stored` | rows that went and came, and rows in tables |

mod bags;
mod delta;
mod grouping;
mod history;
mod join;
mod prepare;
mod refresh;
mod schedule;
mod stored;

pub(crate) use history::history;
pub(crate) use prepare::{is_fresh, sources_are_unchanged};
pub(crate) use refresh::refresh;
pub use schedule::next_refresh_micros;
pub(crate) use schedule::{Refresher, check_acyclic};

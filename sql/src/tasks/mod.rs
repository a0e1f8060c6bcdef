//! Tasks, apart from the sessions that run their statements.
//!
//! A run gives each of its tasks a step. Any runner may claim a step that is ready, in a commit, and only the runner of
//! the step's latest attempt can end it. So runners need nothing but the log to agree, and a runner that was wrongly
//! taken for dead commits nothing.
//!
//! | module | job |
//! |---|---|
//! | `calendar` | the times of a schedule |
//! | `graph` | which tasks run after which |
//! | `body` | the statements of a SQL task |
//! | `runs` | starting a run |
//! | `steps` | claiming a step, and ending an attempt |

pub(crate) mod body;
pub(crate) mod calendar;
pub(crate) mod graph;
pub(crate) mod runs;
pub(crate) mod steps;

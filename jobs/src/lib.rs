//! Runs what is due in a lake, unattended: pipes, syncs, refreshes, maintenance, tasks, quality rules and alerts. This
//! crate decides when, and `lakebed-sql` does the work. Any number of schedulers may serve one lake, and each may be
//! killed at any moment.
//!
//! ```
//! use lakebed_jobs::Scheduler;
//! use lakebed_sql::Session;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let session = Session::new(lakebed_table::Lake::open(folder.path())?);
//! let scheduler = Scheduler::new(&session, |outcome| println!("{outcome:?}"))?;
//! let stopper = scheduler.stopper();
//! let running = std::thread::spawn(move || scheduler.run());
//! stopper.stop();
//! running.join().unwrap();
//! # Ok::<(), lakebed_table::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `agenda` | the jobs that one version of the lake has, and when each is due |
//! | `scheduler`, `once` | starting those jobs on threads, for ever or for `lakebed run --once` |
//! | `work` | what each kind of job does |
//! | `alerts`, `outbound` | turning failures into messages and delivering those, and the HTTP client for that |
//! | `scripts` | the processes of Python and shell tasks |

mod agenda;
mod alerts;
mod once;
mod outbound;
mod scheduler;
mod scripts;
mod work;

pub use outbound::outbound_agent;
pub use scheduler::{Scheduler, Stopper};
#[doc(hidden)]
pub use scripts::{Endpoint, ScriptRunner};

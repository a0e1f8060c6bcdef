//! Virtual clusters: the queues, threads, memory and meters of the jobs of one process. It knows users and
//! statements only by their names, serves the other Lakebed crates, and is not a stable API.
//!
//! ```
//! use lakebed_compute::{Compute, Definition, Request, Settings, Status};
//! use lakebed_format::Resources;
//!
//! let compute = Compute::new(Resources::new(2, 1 << 30)?, "example".to_owned());
//! let mut settings = Settings::default();
//! settings.set("vcluster_size", "1")?;
//! let cluster = Definition { id: "1".into(), name: "small".into(), settings };
//! let job = compute.start(&cluster, Request::default())?;
//! assert_eq!(job.resources().threads(), 1);
//! job.finish(None);
//! assert_eq!(compute.jobs()[0].status, Status::Succeeded);
//! # Ok::<(), lakebed_format::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `settings` | what CREATE VCLUSTER states |
//! | `record` | what is known of a job, and of what has been used |
//! | `entry` | the state of a job that has not ended |
//! | `cluster` | one cluster's queue, replicas, suspension and meter |
//! | `job` | a job's place in its cluster, and the pacing that shares the CPU among jobs |
//! | `registry` | all clusters of a lake in this process |

mod cluster;
mod entry;
mod job;
mod record;
mod registry;
mod settings;

pub use cluster::Load;
pub use entry::{Interrupt, Request};
pub use job::Job;
pub use record::{JobRecord, Status, Submitter, Usage};
pub use registry::Compute;
pub use settings::{ClusterType, Command, Definition, Settings};

//! Virtual clusters as a principal may use them.
//!
//! | module | job |
//! |---|---|
//! | `jobs` | which cluster runs a job, and who sees and cancels it |
//! | `bill` | usage, and its price |

mod bill;
mod jobs;

//! `lakebed._native`, which the typed Python in `lakebed/` is built on. Nothing here is public.
//!
//! | module | job |
//! |---|---|
//! | `session` | statements and writes |
//! | `read` | scans, splits and changes |
//! | `exchange` | Arrow's C stream interface, in and out |
//! | `fit` | time zones, durations and structs on their way in |
//! | `call` | long calls: without the GIL, and stopped by Ctrl-C |
//! | `owned` | values that must not be dropped under the GIL, or in a forked process |

mod call;
mod exchange;
mod fit;
mod owned;
mod read;
mod session;

use pyo3::prelude::*;

/// Operators allocate and free batches on many threads, where the system's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    lakebed_sql::internal::show_warnings(call::note_warning);
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(session::column_definitions, module)?)?;
    module.add_function(wrap_pyfunction!(session::parameter_count, module)?)?;
    module.add_function(wrap_pyfunction!(session::writes, module)?)?;
    module.add_function(wrap_pyfunction!(session::numbered, module)?)?;
    module.add_function(wrap_pyfunction!(session::statements, module)?)?;
    module.add_class::<exchange::Held>()?;
    module.add_class::<read::Reader>()?;
    module.add_class::<read::Source>()?;
    module.add_class::<read::Table>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<session::Writer>()
}

//! Functions that the planner knows by name alone.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use lakebed_format::Result;

/// An implementation under a name. Two with the same name must compute the same.
pub struct Named<T: ?Sized> {
    /// The function's name, followed in brackets by any settings that are not among its arguments.
    pub name: Arc<str>,
    /// What computes it.
    pub implementation: Arc<T>,
}

/// The values of one argument of a [`Routine`].
#[derive(Clone)]
pub enum Operand {
    /// The one value of the array, for every row.
    Constant(ArrayRef),
    /// A value for each row.
    Values(ArrayRef),
}

type Kernel = dyn Fn(&[Operand], usize) -> Result<ArrayRef> + Send + Sync;

/// A scalar function with the types of its arguments settled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Routine {
    /// Computes the results for so many rows.
    pub kernel: Named<Kernel>,
    /// Whether the same arguments may give another result.
    pub is_volatile: bool,
    /// Whether some arguments raise an error.
    pub can_fail: bool,
    /// Computes the same, with NULL for the rows that raise an error. It spares TRY the search for those rows.
    pub kernel_or_null: Option<Named<Kernel>>,
}

impl Operand {
    /// A value for each of `rows` rows.
    pub fn expanded(&self, rows: usize) -> Result<ArrayRef> {
        match self {
            Self::Constant(value) => {
                Ok(arrow::compute::take(value, &UInt32Array::from_value(0, rows), None)?)
            }
            Self::Values(values) => Ok(values.clone()),
        }
    }
}

impl Routine {
    /// A deterministic function that may fail, and that gets a value of each argument for each row.
    pub fn new(
        name: &str,
        compute: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::of_operands(name, move |operands, rows| {
            compute(&operands.iter().map(|operand| operand.expanded(rows)).collect::<Result<Vec<_>>>()?)
        })
    }

    /// Like [`new`](Self::new), for a function that tells constants from other arguments.
    pub fn of_operands(
        name: &str,
        compute: impl Fn(&[Operand], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let kernel: Named<Kernel> = Named { name: name.into(), implementation: Arc::new(compute) };
        Self { kernel, is_volatile: false, can_fail: true, kernel_or_null: None }
    }

    /// Like [`new`](Self::new), for a function that is told whether a row's error is to become NULL.
    pub fn forgiving(
        name: &str,
        compute: impl Fn(&[ArrayRef], bool) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let compute = Arc::new(compute);
        let shared = compute.clone();
        let or_null = Self::new(&format!("{name}[or NULL]"), move |arguments| shared(arguments, true));
        Self {
            kernel_or_null: Some(or_null.kernel),
            ..Self::new(name, move |arguments| compute(arguments, false))
        }
    }

    /// The same function, which is known to raise no error.
    pub fn infallible(self) -> Self {
        Self { can_fail: false, ..self }
    }

    /// Its name, with its settings.
    pub fn name(&self) -> &str {
        &self.kernel.name
    }
}

impl<T: ?Sized> Clone for Named<T> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), implementation: self.implementation.clone() }
    }
}

impl<T: ?Sized> fmt::Debug for Named<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl<T: ?Sized> PartialEq for Named<T> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl<T: ?Sized> Eq for Named<T> {}

impl<T: ?Sized> Hash for Named<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

//! The functions that queries can call: DataFusion's, with ours in place of the inexact ones.

pub(crate) mod apply;
pub(crate) mod arithmetic;
pub(crate) mod cast;
pub(crate) mod everyday;
mod json;
mod nth;
pub(crate) mod single_value;
pub(crate) mod totals;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::planner::ExprPlanner;
use datafusion_expr::registry::{FunctionRegistry, MemoryFunctionRegistry};
use datafusion_expr::{AggregateUDF, ColumnarValue, ScalarFunctionArgs, ScalarUDF, WindowUDF};

use crate::error::external;

pub(crate) struct Functions {
    pub scalar: HashMap<String, Arc<ScalarUDF>>,
    pub aggregate: HashMap<String, Arc<AggregateUDF>>,
    pub higher_order: HashMap<String, Arc<datafusion_expr::HigherOrderUDF>>,
    pub window: HashMap<String, Arc<WindowUDF>>,
    /// What the optimizer looks up to rewrite DISTINCT ON.
    pub for_optimizer: MemoryFunctionRegistry,
    pub planners: Vec<Arc<dyn ExprPlanner>>,
}

/// Each function under its name and its aliases. A later one replaces an earlier.
macro_rules! by_name {
    ($functions:expr) => {
        $functions
            .into_iter()
            .flat_map(|function| {
                let names: Vec<String> =
                    function.aliases().iter().cloned().chain([function.name().to_owned()]).collect();
                names.into_iter().map(move |name| (name, function.clone()))
            })
            .collect()
    };
}

pub(crate) static FUNCTIONS: LazyLock<Functions> = LazyLock::new(|| Functions {
    scalar: by_name!(
        [
            datafusion_functions::all_default_functions(),
            datafusion_functions_nested::all_default_nested_functions(),
            everyday::functions()
        ]
        .concat()
    ),
    aggregate: by_name!(
        [datafusion_functions_aggregate::all_default_aggregate_functions(), totals::functions()].concat()
    ),
    higher_order: by_name!(datafusion_functions_nested::all_default_higher_order_functions()),
    window: by_name!(datafusion_functions_window::all_default_window_functions()),
    for_optimizer: {
        let mut registry = MemoryFunctionRegistry::new();
        // It returns the function that this one replaces.
        let _ = registry.register_udaf(datafusion_functions_aggregate::first_last::first_value_udaf());
        registry
    },
    planners: vec![
        Arc::new(nth::NthPlanner),
        Arc::new(datafusion_functions::core::planner::CoreFunctionPlanner::default()),
        Arc::new(datafusion_functions_nested::planner::NestedFunctionPlanner),
        Arc::new(datafusion_functions_nested::planner::FieldAccessPlanner),
        Arc::new(datafusion_functions::datetime::planner::DatetimeFunctionPlanner),
        Arc::new(datafusion_functions::unicode::planner::UnicodeFunctionPlanner),
        Arc::new(datafusion_functions_aggregate::planner::AggregateFunctionPlanner),
        Arc::new(datafusion_functions_window::planner::WindowFunctionPlanner),
    ],
});

/// Calls a function of ours on behalf of DataFusion, which folds constants with it.
fn invoke(
    arguments: &ScalarFunctionArgs,
    function: impl FnOnce(&[ArrayRef]) -> lakebed_format::Result<ArrayRef>,
) -> Result<ColumnarValue> {
    let result = function(&ColumnarValue::values_to_arrays(&arguments.args)?).map_err(external)?;
    if arguments.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
        return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
    }
    Ok(ColumnarValue::Array(result))
}

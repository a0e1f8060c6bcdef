//! The functions and operators that queries can call. Each takes bound arguments and gives a bound expression.
//!
//! The [`reference`] lists every function. Most of its entries are a line of SQL over the native functions, which
//! are those of this module and those of the [library](crate::library).

pub(crate) mod aggregates;
mod arrays;
mod collected;
mod conditional;
mod formatting;
mod hashes;
pub(crate) mod json;
pub(crate) mod nested;
mod numbers;
mod percentiles;
pub mod reference;
pub(crate) mod regexes;
mod regression;
pub(crate) mod rowwise;
pub(crate) mod text;
pub(crate) mod time;
mod vectors;
mod web;

use std::collections::HashMap;
use std::sync::LazyLock;

use lakebed_format::{Error, Result, Type};

use lakebed_syntax::compose::calls;

use crate::library;
use crate::logical::{Expr, Function};
use crate::types::{TEXT, Typing};

pub(crate) use numbers::{BitOperator, bitwise};

/// What functions know of the statement that calls them.
pub(crate) struct Functions {
    pub typing: Typing,
    pub now_micros: i64,
    pub scheduled_micros: Option<i64>,
    pub search_path: [String; 2],
    pub user: Option<String>,
    pub branch: String,
    /// Whether text that is no JSON is an error, as in a pipe, and not NULL.
    pub is_json_strict: bool,
}

/// Binds a call. It gives `None` for arguments that the function does not take.
type Bind = fn(&Functions, &str, &[Expr]) -> Result<Option<Expr>>;

/// The main names of some native functions, and what binds them.
type Entry = (&'static [&'static str], Bind);

/// It reads the catalog, so the binder gives its value.
pub(crate) const STREAM_HAS_DATA: &str = "stream_has_data";

/// The functions whose value depends on when the statement runs, or on who runs it.
const SESSION_FUNCTIONS: [&str; 7] = [
    "now",
    "current_branch",
    "current_date",
    "current_time",
    "current_user",
    "scheduled_time",
    STREAM_HAS_DATA,
];

const SESSION: &[Entry] = &[
    (&["current_catalog"], |functions, _, arguments| {
        Ok(arguments.is_empty().then(|| Expr::text(&functions.search_path[0])))
    }),
    (&["current_branch"], |functions, _, arguments| {
        Ok(arguments.is_empty().then(|| Expr::text(&functions.branch)))
    }),
    (&["current_schema"], |functions, _, arguments| {
        Ok(arguments.is_empty().then(|| Expr::text(&functions.search_path[1])))
    }),
    (&["current_user"], |functions, _, arguments| {
        Ok(arguments.is_empty().then(|| functions.user.as_deref().map_or(Expr::null(&TEXT), Expr::text)))
    }),
    (&["current_timezone"], |functions, _, arguments| {
        Ok(arguments.is_empty().then(|| Expr::text(&functions.typing.time_zone)))
    }),
    (&["version"], |_, _, arguments| {
        Ok(arguments.is_empty().then(|| Expr::text(concat!("Lakebed ", env!("CARGO_PKG_VERSION")))))
    }),
    (&["typeof"], |_, _, arguments| {
        Ok(if let [value] = arguments { Some(Expr::text(&Type::describe(value.data_type()))) } else { None })
    }),
    (&["arrow_cast", "arrow_try_cast"], |functions, name, arguments| {
        let [value, to] = arguments else { return Ok(None) };
        let Some(to) = to.as_text().map(str::parse).transpose()? else { return Ok(None) };
        let function = if name == "arrow_cast" { Function::Cast } else { Function::TryCast };
        let normalized = functions.typing.normalized(&to);
        Ok(Some(Expr::call(function, vec![value.clone()], to).cast(&normalized)))
    }),
    (&["cast_to_type", "try_cast_to_type"], |functions, name, arguments| {
        let [value, model] = arguments else { return Ok(None) };
        functions.typing.explicit_cast(value.clone(), model.data_type(), name != "cast_to_type").map(Some)
    }),
];

static OWN: LazyLock<HashMap<&str, &Entry>> = LazyLock::new(|| {
    let tables = [
        SESSION,
        arrays::FUNCTIONS,
        conditional::FUNCTIONS,
        formatting::FUNCTIONS,
        hashes::FUNCTIONS,
        json::BUILDERS,
        json::EDITORS,
        json::FUNCTIONS,
        nested::FUNCTIONS,
        numbers::FUNCTIONS,
        regexes::FUNCTIONS,
        text::FUNCTIONS,
        vectors::FUNCTIONS,
        web::FUNCTIONS,
        time::FUNCTIONS,
    ];
    tables.into_iter().flatten().flat_map(|entry| entry.0.iter().map(move |name| (*name, entry))).collect()
});

/// Whether a call of `name` may give another value each time.
pub fn is_volatile(name: &str) -> bool {
    let Some(entry) = reference::value_function(name) else { return false };
    let mut bodies = entry.forms.iter().filter_map(|form| form.body().ok().flatten());
    library::is_volatile(entry.name())
        || bodies.any(|body| calls(body, |inner| inner != entry.name() && is_volatile(inner)))
}

/// Whether a call of `name` in an expression makes several rows of one.
pub fn is_generator(name: &str) -> bool {
    reference::table_function(name).is_some() && reference::value_function(name).is_none()
}

/// Whether the value of a call of `name` with so many arguments does not follow from them.
pub(crate) fn is_nondeterministic(name: &str, arguments: usize) -> bool {
    library::is_volatile(name)
        || SESSION_FUNCTIONS.contains(&name)
        || (name == "unix_timestamp" && arguments == 0)
}

/// The error for a call of `name` with `arguments` that none of its signatures takes.
pub(crate) fn wrong_arguments(name: &str, arguments: &[Expr]) -> Error {
    let signatures = reference::value_function(name).or_else(|| reference::table_function(name));
    let usage = signatures.map(|entry| format!("; the function is {}", entry.signatures().join(" or ")));
    Error::invalid(format!("{}{}", library::misuse(name, arguments), usage.unwrap_or_default()))
}

/// Whether a function of Lakebed's own or of the library has this main name.
pub(crate) fn is_native(name: &str) -> bool {
    OWN.contains_key(name) || name == STREAM_HAS_DATA || library::has_scalar(name)
}

impl Functions {
    /// A call of the native scalar function with the main name `name`.
    pub fn call(&self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        match OWN.get(name) {
            Some((_, bind)) => bind(self, name, &arguments)?.ok_or_else(|| wrong_arguments(name, &arguments)),
            None if library::has_scalar(name) => self.library(name, arguments),
            None if library::has_window(name) => {
                Err(Error::invalid(format!("{name}() needs an OVER clause")))
            }
            None => Err(wrong_arguments(name, &arguments)),
        }
    }

    /// A call of the library's function `name`.
    pub fn library(&self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        library::scalar(&self.typing, name, arguments)
    }
}

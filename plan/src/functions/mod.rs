//! The functions and operators that queries can call. Each takes bound arguments and gives a bound expression.
//! What is not defined here comes from the [library](crate::library).

pub(crate) mod aggregates;
mod conditional;
mod json;
pub(crate) mod nested;
mod numbers;
pub(crate) mod text;
pub(crate) mod time;

use std::collections::HashMap;
use std::sync::LazyLock;

use lakebed_format::{Error, Result, Type};

use crate::library;
use crate::logical::{Expr, Function};
use crate::types::Typing;

pub(crate) use numbers::{BitOperator, bitwise};

/// What functions know of the statement that calls them.
pub(crate) struct Functions {
    pub typing: Typing,
    pub now_micros: i64,
    pub search_path: [String; 2],
    /// Whether text that is no JSON is an error, as in a pipe, and not NULL.
    pub is_json_strict: bool,
}

/// Binds a call. It gives `None` for arguments that the function does not take.
type Bind = fn(&Functions, &str, &[Expr]) -> Result<Option<Expr>>;

/// The names of a function, its arguments as a message shows them, and what binds it.
type Entry = (&'static [&'static str], &'static str, Bind);

/// The functions whose value depends on when the statement runs.
const CLOCK_FUNCTIONS: [&str; 5] = ["now", "current_timestamp", "current_date", "today", "current_time"];

const SESSION: &[Entry] = &[
    (&["current_catalog"], "", |functions, _, arguments| {
        Ok(arguments.is_empty().then(|| Expr::text(&functions.search_path[0])))
    }),
    (&["current_schema", "current_database"], "", |functions, _, arguments| {
        Ok(arguments.is_empty().then(|| Expr::text(&functions.search_path[1])))
    }),
    (&["version"], "", |_, _, arguments| {
        Ok(arguments.is_empty().then(|| Expr::text(concat!("Lakebed ", env!("CARGO_PKG_VERSION")))))
    }),
    (&["typeof"], "value", |_, _, arguments| {
        Ok(if let [value] = arguments { Some(Expr::text(&Type::describe(value.data_type()))) } else { None })
    }),
    (&["arrow_cast", "arrow_try_cast"], "value, 'Arrow type'", |functions, name, arguments| {
        let [value, to] = arguments else { return Ok(None) };
        let Some(to) = to.as_text().map(str::parse).transpose()? else { return Ok(None) };
        let function = if name == "arrow_cast" { Function::Cast } else { Function::TryCast };
        let normalized = functions.typing.normalized(&to);
        Ok(Some(Expr::call(function, vec![value.clone()], to).cast(&normalized)))
    }),
    (&["cast_to_type", "try_cast_to_type"], "value, model", |functions, name, arguments| {
        let [value, model] = arguments else { return Ok(None) };
        functions.typing.explicit_cast(value.clone(), model.data_type(), name != "cast_to_type").map(Some)
    }),
];

static OWN: LazyLock<HashMap<&str, &Entry>> = LazyLock::new(|| {
    let tables = [
        SESSION,
        conditional::FUNCTIONS,
        json::FUNCTIONS,
        nested::FUNCTIONS,
        numbers::FUNCTIONS,
        text::FUNCTIONS,
        time::FUNCTIONS,
    ];
    tables.into_iter().flatten().flat_map(|entry| entry.0.iter().map(move |name| (*name, entry))).collect()
});

/// Whether a call of `name` may give another value each time.
pub fn is_volatile(name: &str) -> bool {
    library::is_volatile(name)
}

/// Whether the value of a call of `name` with so many arguments does not follow from them.
pub(crate) fn is_nondeterministic(name: &str, arguments: usize) -> bool {
    is_volatile(name) || CLOCK_FUNCTIONS.contains(&name) || (name == "unix_timestamp" && arguments == 0)
}

fn unknown(name: &str) -> Error {
    let known = OWN.keys().copied().chain(library::names());
    let nearest = known.map(|other| (strsim::damerau_levenshtein(name, other), other)).min();
    let hint =
        nearest.filter(|(distance, _)| *distance <= 2).map(|(_, other)| format!("; did you mean {other}?"));
    Error::invalid(format!("there is no function {name}{}", hint.unwrap_or_default()))
}

impl Functions {
    /// A call of the scalar function `name`, which is in lower case.
    pub fn call(&self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        let own = OWN.get_key_value(name).or_else(|| OWN.get_key_value(library::main_name(name)));
        match own {
            Some((main_name, (_, usage, bind))) => bind(self, main_name, &arguments)?
                .ok_or_else(|| Error::invalid(format!("wrong arguments; the function is {name}({usage})"))),
            None if library::has_scalar(name) => self.library(name, arguments),
            None if library::has_window(name) => {
                Err(Error::invalid(format!("{name}() needs an OVER clause")))
            }
            None => Err(unknown(name)),
        }
    }

    /// A call of the library's function `name`.
    pub fn library(&self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        library::scalar(&self.typing, name, arguments)
    }
}

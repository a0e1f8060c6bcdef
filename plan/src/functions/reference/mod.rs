//! The one list of functions. The binder, SHOW FUNCTIONS, the shell's help and the manual all read it, and the tests
//! run its examples.
//!
//! Each text file beside this one holds a family. An entry is a paragraph of these lines:
//!
//! ```text
//! locate, charindex                                   its main name, and its other names
//!   (search, text) = strpos(text, search)             each signature, with its definition unless it is native
//!   Where the search first occurs in the text, or 0.  a sentence
//!   locate('b', 'abc') → 2                            an example, and its result
//! ```
//!
//! The first signature that takes the arguments counts. A parameter may name a [`Class`] of types. One that is called
//! `text` takes a number or a time as its text, and one that is called `unit` takes a bare word such as `day`. One with
//! `:= 0` after it is 0 if it is left out. In a definition, `native.f` is the native function `f`. An aggregate's definition hands the call's DISTINCT, ORDER BY,
//! FILTER and OVER to the aggregates in it. A table function's gives an array, whose elements are the one column that
//! `AS` names, or else are structs of the columns.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use arrow::datatypes::DataType;
use lakebed_format::Result;
use sqlparser::ast;

use crate::library;
use crate::types::{is_interval, is_moment};

/// The rows over which the examples of aggregates and window functions run.
pub const EXAMPLE_ROWS: &str = "(VALUES (1, 'a'), (2, 'b'), (2, 'c'), (7, NULL)) t(x, s)";

const FAMILIES: [(&str, Kind, &str); 11] = [
    ("Conditions", Kind::Scalar, include_str!("conditions.txt")),
    ("Numbers", Kind::Scalar, include_str!("numbers.txt")),
    ("Text", Kind::Scalar, include_str!("text.txt")),
    ("Dates and times", Kind::Scalar, include_str!("times.txt")),
    ("Arrays", Kind::Scalar, include_str!("arrays.txt")),
    ("Maps and structs", Kind::Scalar, include_str!("maps.txt")),
    ("JSON", Kind::Scalar, include_str!("json.txt")),
    ("Types and the session", Kind::Scalar, include_str!("session.txt")),
    ("Aggregates", Kind::Aggregate, include_str!("aggregates.txt")),
    ("Window functions", Kind::Window, include_str!("windows.txt")),
    ("Table functions", Kind::Table, include_str!("tables.txt")),
];

/// Where a function can be called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// In any expression.
    Scalar,
    /// Over a group or a window.
    Aggregate,
    /// Over a window.
    Window,
    /// In FROM.
    Table,
}

/// One function.
#[derive(Debug)]
pub struct Entry {
    /// Its main name, and then its other names.
    pub names: Vec<&'static str>,
    /// The heading under which the manual lists it.
    pub family: &'static str,
    /// Where it can be called.
    pub kind: Kind,
    /// What it gives.
    pub sentence: &'static str,
    /// A call of it.
    pub example: &'static str,
    /// What that call gives, with `; ` between rows. It is `None` if that depends on the time, the lake or chance.
    pub result: Option<&'static str>,
    pub(crate) forms: Vec<Form>,
}

/// One signature of a function.
#[derive(Debug)]
pub(crate) struct Form {
    /// Its parameters, as they are shown.
    shown: &'static str,
    /// The name of each parameter and the types that it takes, if not all.
    pub parameters: Vec<(&'static str, Option<Class>)>,
    /// What a table function calls its one column.
    pub column: Option<&'static str>,
    definition: Option<&'static str>,
    parsed: OnceLock<Result<ast::Expr>>,
}

/// The types that a parameter takes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Class {
    Text,
    Binary,
    Number,
    Integer,
    /// Dates and timestamps.
    Time,
    Interval,
    Array,
    Map,
}

impl Class {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "TEXT" => Self::Text,
            "BINARY" => Self::Binary,
            "NUMBER" => Self::Number,
            "INTEGER" => Self::Integer,
            "TIME" => Self::Time,
            "INTERVAL" => Self::Interval,
            "ARRAY" => Self::Array,
            "MAP" => Self::Map,
            _ => return None,
        })
    }

    pub fn holds(self, data_type: &DataType) -> bool {
        match self {
            Self::Text => data_type.is_string(),
            Self::Binary => data_type.is_binary(),
            Self::Number => data_type.is_numeric(),
            Self::Integer => data_type.is_integer(),
            Self::Time => is_moment(data_type),
            Self::Interval => is_interval(data_type),
            Self::Array => matches!(data_type, DataType::List(_)),
            Self::Map => matches!(data_type, DataType::Map(..)),
        }
    }
}

impl Form {
    fn parse(line: &'static str) -> Self {
        let (head, definition) =
            line.split_once(" = ").map_or((line, None), |(head, body)| (head, Some(body)));
        let (shown, column) =
            head.split_once(") AS ").map_or((head, None), |(list, name)| (&head[..=list.len()], Some(name)));
        let parameter = |written: &'static str| {
            let mut words = written.split([' ', '[', ']', '(', ')']).filter(|word| !word.is_empty());
            Some((words.next()?, words.next().and_then(Class::named)))
        };
        let parameters = shown.split(',').filter_map(parameter).collect();
        Self { shown, parameters, column, definition, parsed: OnceLock::new() }
    }

    /// Its definition, unless it is native.
    pub fn body(&self) -> Result<Option<&ast::Expr>> {
        let parse = |text| self.parsed.get_or_init(|| lakebed_syntax::parse_expression(text)).as_ref();
        self.definition.map(parse).transpose().map_err(Clone::clone)
    }

    /// Whether its parameters are 0 where they are left out.
    pub fn has_defaults(&self) -> bool {
        self.shown.contains(":= 0")
    }

    pub fn is_native(&self) -> bool {
        self.definition.is_none()
    }

    /// Whether it takes so many arguments. Those of a native signature after `[` or before `…` may be missing.
    pub fn takes(&self, count: usize) -> bool {
        let required = self.shown.split('[').next().unwrap_or_default();
        let required = required.split(',').filter(|part| part.contains(char::is_alphabetic)).count();
        (count >= required || self.has_defaults())
            && (count <= self.parameters.len() || self.shown.contains('…'))
    }
}

impl Entry {
    fn parse(family: &'static str, kind: Kind, paragraph: &'static str) -> Option<Self> {
        let lines: Vec<&str> = paragraph.lines().map(str::trim).collect();
        let [names, forms @ .., sentence, example] = &lines[..] else { return None };
        let (example, result) =
            example.split_once(" → ").map_or((*example, None), |(call, result)| (call, Some(result)));
        let forms = forms.iter().copied().map(Form::parse).collect();
        Some(Self { names: names.split(", ").collect(), family, kind, sentence, example, result, forms })
    }

    /// Its main name.
    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    /// The ways to call it, such as `locate(search, text)`.
    pub fn signatures(&self) -> Vec<String> {
        self.forms.iter().map(|form| format!("{}{}", self.name(), form.shown)).collect()
    }

    /// A query that runs its example.
    pub fn example_query(&self) -> String {
        match self.kind {
            _ if self.example.starts_with("SELECT ") => self.example.to_owned(),
            Kind::Scalar => format!("SELECT {}", self.example),
            Kind::Aggregate => format!("SELECT {} FROM {EXAMPLE_ROWS}", self.example),
            Kind::Window => format!("SELECT {} FROM {EXAMPLE_ROWS} ORDER BY x, s", self.example),
            Kind::Table => format!("SELECT * FROM {}", self.example),
        }
    }
}

static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let entries = |(family, kind, text): (&'static str, Kind, &'static str)| {
        text.split("\n\n").filter_map(move |paragraph| Entry::parse(family, kind, paragraph))
    };
    FAMILIES.into_iter().flat_map(entries).collect()
});

/// Table functions have names of their own, so the key says whether a name is one of those.
static BY_NAME: LazyLock<HashMap<(bool, &str), &Entry>> = LazyLock::new(|| {
    let keys = |entry: &'static Entry| {
        entry.names.iter().map(move |name| ((entry.kind == Kind::Table, *name), entry))
    };
    ENTRIES.iter().flat_map(keys).collect()
});

/// All functions, family by family.
pub fn entries() -> &'static [Entry] {
    &ENTRIES
}

/// The scalar, aggregate or window function that answers to `name`, which is in lower case. As in DuckDB, each
/// function whose name starts with `array_` also answers to `list_`.
pub fn value_function(name: &str) -> Option<&'static Entry> {
    let find = |name: &str| BY_NAME.get(&(false, name)).copied();
    find(name)
        .or_else(|| find(&format!("array_{}", name.strip_prefix("list_")?)))
        .or_else(|| find(library::main_name(name)))
}

/// The table function that answers to `name`, which is in lower case.
pub fn table_function(name: &str) -> Option<&'static Entry> {
    BY_NAME.get(&(true, name)).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_native_function_has_an_entry() {
        let natives = library::names().chain(super::super::OWN.keys().copied());
        let missing: Vec<_> =
            natives.filter(|name| value_function(name).or(table_function(name)).is_none()).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }

    #[test]
    fn entries_are_whole_and_no_name_has_two() {
        let paragraphs: usize = FAMILIES.iter().map(|(.., text)| text.split("\n\n").count()).sum();
        assert_eq!(entries().len(), paragraphs);
        for entry in entries() {
            assert!(entry.sentence.ends_with('.') && !entry.forms.is_empty(), "{entry:?}");
            for form in &entry.forms {
                assert!(form.shown.starts_with('(') && form.body().is_ok(), "{form:?}");
            }
            for name in &entry.names {
                assert!(std::ptr::eq(BY_NAME[&(entry.kind == Kind::Table, *name)], entry), "{name}");
            }
        }
    }
}

//! Expressions as EXPLAIN shows them.

use std::fmt::{self, Display, Formatter};

use lakebed_format::Type;
use lakebed_format::convert::value_text;

use super::{AggregateCall, AggregateFunction, Expr, Function, LambdaKind, WindowCall, WindowFunction};

/// The label of a computed column is its expression, if that has at most so many nodes and characters.
const MAX_LABEL_NODES: usize = 12;
const MAX_LABEL_CHARACTERS: usize = 60;

/// `items` with commas between them.
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Expr {
    /// A short name for a column that holds it.
    pub fn label(&self) -> String {
        let text = (self.size() <= MAX_LABEL_NODES).then(|| self.to_string());
        text.filter(|text| text.len() <= MAX_LABEL_CHARACTERS).unwrap_or_else(|| "expression".to_owned())
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let call = match self {
            Self::Column(column) => return f.write_str(column.label()),
            Self::Literal(value) if value.is_null() => return f.write_str("NULL"),
            Self::Literal(value) => return f.write_str(&value_text(&value.0, 0)),
            Self::Local(local) => return write!(f, "x{}_{}", local.level, local.position),
            Self::Call(call) => call,
        };
        let arguments = &call.arguments;
        let joined =
            |word: &str| arguments.iter().map(Self::to_string).collect::<Vec<_>>().join(&format!(" {word} "));
        let to = || Type::describe(self.data_type());
        match &call.function {
            Function::Arithmetic(operator) => write!(f, "({})", joined(&operator.to_string())),
            Function::Compare(comparison) => f.write_str(&joined(comparison.symbol())),
            Function::IsNotDistinct => f.write_str(&joined("IS NOT DISTINCT FROM")),
            Function::And => f.write_str(&joined("AND")),
            Function::Or => write!(f, "({})", joined("OR")),
            Function::Like => f.write_str(&joined("LIKE")),
            Function::Not => write!(f, "NOT ({})", arguments[0]),
            Function::IsNull => write!(f, "{} IS NULL", arguments[0]),
            Function::Case => {
                f.write_str("CASE")?;
                for branch in arguments.chunks(2) {
                    match branch {
                        [condition, value] => write!(f, " WHEN {condition} THEN {value}")?,
                        otherwise => write!(f, " ELSE {}", otherwise[0])?,
                    }
                }
                f.write_str(" END")
            }
            Function::Cast => write!(f, "CAST({} AS {})", arguments[0], to()),
            Function::TryCast => write!(f, "TRY_CAST({} AS {})", arguments[0], to()),
            Function::InList => write!(f, "{} IN ({})", arguments[0], listed(&arguments[1..])),
            Function::Try => write!(f, "try({})", listed(arguments)),
            Function::Let(_) => write!(f, "let({})", listed(arguments)),
            Function::Lambda(LambdaKind::Transform, _) => write!(f, "array_transform({})", listed(arguments)),
            Function::Lambda(LambdaKind::Filter, _) => write!(f, "array_filter({})", listed(arguments)),
            Function::Lambda(LambdaKind::Reduce, _) => write!(f, "array_reduce({})", listed(arguments)),
            Function::Lenient => write!(f, "unless it fails, {}", arguments[0]),
            Function::Parameter(position) => write!(f, "${}", position + 1),
            Function::Scalar(_) => f.write_str("(scalar subquery)"),
            Function::Routine(routine) => write!(f, "{}({})", routine.name(), listed(arguments)),
        }
    }
}

/// The name of a function without its settings.
fn bare(name: &str) -> &str {
    name.split('[').next().unwrap_or(name)
}

impl Display for AggregateCall {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = match &self.function {
            AggregateFunction::Count => "count",
            AggregateFunction::Sum => "sum",
            AggregateFunction::Average => "avg",
            AggregateFunction::Min => "min",
            AggregateFunction::Max => "max",
            AggregateFunction::Other(function) => bare(&function.name),
        };
        let distinct = if self.is_distinct { "DISTINCT " } else { "" };
        let arguments = if self.arguments.is_empty() { "*".to_owned() } else { listed(&self.arguments) };
        write!(f, "{name}({distinct}{arguments})")?;
        self.filter.iter().try_for_each(|filter| write!(f, " FILTER (WHERE {filter})"))
    }
}

impl Display for WindowCall {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = match &self.function {
            WindowFunction::RowNumber => "row_number",
            WindowFunction::Rank => "rank",
            WindowFunction::DenseRank => "dense_rank",
            WindowFunction::Shift(..0) => "lag",
            WindowFunction::Shift(_) => "lead",
            WindowFunction::Count => "count",
            WindowFunction::Sum => "sum",
            WindowFunction::Min => "min",
            WindowFunction::Max => "max",
            WindowFunction::Aggregate(function, _) | WindowFunction::Other(function) => bare(&function.name),
        };
        write!(f, "{name}({})", listed(&self.arguments))
    }
}

//! Builds the queries behind UPDATE, DELETE and MERGE from the parts of those statements.

use std::ops::ControlFlow;

use lakebed_format::{Result, same_name};
use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::*;

pub use crate::nodes::{binary, call};
use crate::parse_query;

/// The table hint that asks the binder for a table with the addresses and ids of its rows.
pub const TARGET_HINT: &str = "\u{1}target";
/// The table hint that asks for the rows of a MERGE's source, which were read beforehand.
pub const SOURCE_HINT: &str = "\u{1}source";

/// A quoted name.
pub fn name(text: &str) -> Ident {
    Ident::with_quote('"', text)
}

/// `table.column`.
pub fn column(table: &Ident, column: &str) -> Expr {
    Expr::CompoundIdentifier(vec![table.clone(), name(column)])
}

/// A literal number.
pub fn number(value: usize) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

/// A CASE of conditions and their results, with no ELSE.
pub fn case(branches: impl IntoIterator<Item = (Expr, Expr)>) -> Expr {
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: branches.into_iter().map(|(condition, result)| CaseWhen { condition, result }).collect(),
        else_result: None,
    }
}

fn alias(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}

/// The table with this name.
pub fn table(path: &[String]) -> TableFactor {
    table_with(path, None, Vec::new())
}

/// The table with this name, which the query may call by another.
pub fn aliased_table(path: &[String], alias_name: Option<Ident>) -> TableFactor {
    table_with(path, alias_name, Vec::new())
}

/// A table with one of the hints for the binder.
pub fn hinted_table(path: &[String], alias_name: Option<Ident>, hint: &str) -> TableFactor {
    table_with(path, alias_name, vec![Expr::Identifier(Ident::new(hint))])
}

fn table_with(path: &[String], alias_name: Option<Ident>, with_hints: Vec<Expr>) -> TableFactor {
    TableFactor::Table {
        name: path.iter().map(|part| name(part)).collect::<Vec<_>>().into(),
        alias: alias_name.map(alias),
        args: None,
        with_hints,
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

/// `(query) AS alias_name`.
pub fn subquery(query: Box<Query>, alias_name: Ident) -> TableFactor {
    TableFactor::Derived { lateral: false, subquery: query, alias: Some(alias(alias_name)), sample: None }
}

/// A table to which nothing is joined.
pub fn alone(relation: TableFactor) -> TableWithJoins {
    TableWithJoins { relation, joins: Vec::new() }
}

/// `SELECT [*,] values FROM from WHERE filter`. The values are named `$0`, `$1` and so on.
pub fn select(
    has_wildcard: bool,
    values: Vec<Expr>,
    from: Vec<TableWithJoins>,
    filter: Option<Expr>,
) -> Result<Box<Query>> {
    let mut query = parse_query("SELECT *")?;
    if let SetExpr::Select(select) = &mut *query.body {
        let item = |(place, expr)| SelectItem::ExprWithAlias { expr, alias: name(&format!("${place}")) };
        select.projection.truncate(has_wildcard.into());
        select.projection.extend(values.into_iter().enumerate().map(item));
        (select.from, select.selection) = (from, filter);
    }
    Ok(query)
}

/// `SELECT * FROM table`.
pub fn all_of(table: &[String]) -> Result<Box<Query>> {
    parse_query(&format!("SELECT * FROM {}", quoted(table)))
}

/// Whether `value` is the word DEFAULT.
pub fn is_default(value: &Expr) -> bool {
    matches!(value, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

/// Whether `value` calls a function whose name `is_wanted` picks.
pub fn calls(value: &Expr, is_wanted: impl Fn(&str) -> bool) -> bool {
    let check = |part: &Expr| match part {
        Expr::Function(call) if is_wanted(&call.name.to_string().to_lowercase()) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    visit_expressions(value, check).is_break()
}

/// Whether `value` names a column or a table.
pub fn reads_anything(value: &Expr) -> bool {
    let check = |part: &Expr| match part {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) if !is_default(part) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    visit_expressions(value, check).is_break() || reads_a_table(value)
}

/// Whether `value` has a subquery that names a table.
pub fn reads_a_table(value: &Expr) -> bool {
    visit_relations(value, |_| ControlFlow::Break(())).is_break()
}

/// The names of the columns that `value` reads as `table.name`.
pub fn columns_of(value: &Expr, table: &str) -> Vec<String> {
    let mut names = Vec::new();
    let _ = visit_expressions(value, |part| {
        if let Expr::CompoundIdentifier(parts) = part
            && let [first, name, ..] = &parts[..]
            && first.value.eq_ignore_ascii_case(table)
        {
            names.push(name.value.clone());
        }
        ControlFlow::<()>::Continue(())
    });
    names
}

/// Whether `query` is VALUES with no query within it, and calls only functions whose names `is_allowed` picks.
pub fn is_plain_values(query: &Query, is_allowed: impl Fn(&str) -> bool) -> bool {
    let check = |part: &Expr| match part {
        Expr::Function(call) if !is_allowed(&call.name.to_string().to_lowercase()) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    matches!(*query.body, SetExpr::Values(_))
        && visit_relations(query, |_| ControlFlow::Break(())).is_continue()
        && visit_expressions(query, check).is_continue()
}

/// The operands of a chain of AND.
pub fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match condition {
        Expr::Nested(inner) => conjuncts(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            [conjuncts(left), conjuncts(right)].concat()
        }
        other => vec![other],
    }
}

/// Calls `change` for each part of `value` that is outside its subqueries, innermost first.
pub fn for_own_parts(value: &mut Expr, change: impl FnMut(&mut Expr)) {
    struct Own<F>(F, usize);
    impl<F: FnMut(&mut Expr)> VisitorMut for Own<F> {
        type Break = ();

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.1 += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.1 -= 1;
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, part: &mut Expr) -> ControlFlow<()> {
            if self.1 == 0 {
                self.0(part);
            }
            ControlFlow::Continue(())
        }
    }
    let _ = VisitMut::visit(value, &mut Own(change, 0));
}

/// `value` with the first of `tables` before each of `columns` that has none of them, outside its subqueries.
pub fn qualified(value: &Expr, tables: [&Ident; 2], columns: &[String]) -> Expr {
    let mut value = value.clone();
    for_own_parts(&mut value, |part| {
        let path = match &*part {
            Expr::Identifier(name) if !is_default(part) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(path)
                if tables.iter().all(|table| !same_name(&table.value, &path[0].value)) =>
            {
                path
            }
            _ => return,
        };
        if columns.iter().any(|column| same_name(column, &path[0].value)) {
            *part = Expr::CompoundIdentifier([std::slice::from_ref(tables[0]), path].concat());
        }
    });
    value
}

/// The position from 0 of the parameter that `value` is, if it is one.
pub fn parameter_position(value: &Expr) -> Option<usize> {
    match value {
        Expr::Nested(inner) => parameter_position(inner),
        Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) => {
            name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
        }
        _ => None,
    }
}

/// The name of a table as SQL writes it, with each part in quotes.
pub fn quoted(path: &[String]) -> String {
    Vec::from_iter(path.iter().map(|part| format!("`{}`", part.replace('`', "``")))).join(".")
}

/// The literal for `text`.
pub fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

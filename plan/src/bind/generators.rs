//! UNNEST, and the table functions that make rows from the values of a row, in FROM and in the select list.

use arrow::datatypes::DataType;
use lakebed_format::{Error, Result, Type};
use lakebed_syntax::compose;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::expansion::in_order;
use super::level::{Clause, Item};
use super::names::{Names, path_of};
use super::{Binder, Rows};
use crate::functions::reference::{self, Entry};
use crate::logical::{Column, Expr, Operator, Plan};
use crate::types::{element_of, fields_of_row, list_of};

/// An array whose elements become rows.
pub(super) struct Generated {
    pub list: Expr,
    /// The name of the one column. Without it, the elements are structs whose fields are the columns.
    pub column: Option<String>,
}

/// What else a generator in FROM is asked for.
#[derive(Default)]
pub(super) struct Extras {
    /// The name of a last column that numbers the rows, and its first number.
    pub counter: Option<(String, i64)>,
    /// Whether an array without elements gives a row of NULL.
    pub keeps_empty: bool,
}

impl Extras {
    pub fn with_ordinality(has_ordinality: bool) -> Self {
        Self { counter: has_ordinality.then(|| ("ordinality".to_owned(), 1)), keeps_empty: false }
    }
}

/// `list`, which must be an array, and the type of its elements.
pub(super) fn unnestable(list: Expr) -> Result<(Expr, DataType)> {
    let list = if list.data_type().is_null() { list.cast(&list_of(&DataType::Null)) } else { list };
    let refusal =
        || Error::invalid(format!("unnest needs an array, not {}", Type::describe(list.data_type())));
    let element = element_of(list.data_type()).ok_or_else(refusal)?.clone();
    Ok((list, element))
}

/// One item for each field of `value`, if it is a struct.
pub(super) fn items_of_struct(value: &Expr) -> Option<Vec<Item>> {
    let DataType::Struct(fields) = value.data_type() else { return None };
    Some(
        fields
            .iter()
            .zip(fields_of_row(value)?)
            .map(|(field, value)| Item { name: field.name().clone(), value })
            .collect(),
    )
}

fn items_of(element: Expr, column: Option<String>) -> Result<Vec<Item>> {
    match column {
        Some(name) => Ok(vec![Item { name, value: element }]),
        None => items_of_struct(&element).ok_or_else(|| {
            Error::invalid(format!(
                "an array of structs is needed, not one of {}",
                Type::describe(element.data_type())
            ))
        }),
    }
}

/// The table function with this name, if it makes rows from values. The others read something.
pub(super) fn generator(name: &str) -> Option<&'static Entry> {
    let is_generator = |entry: &&Entry| {
        crate::functions::is_native(entry.name()) || entry.forms.iter().any(|form| !form.is_native())
    };
    reference::table_function(name).filter(is_generator)
}

/// The generator that `written` calls, and its arguments. A scalar function of the same name goes first.
pub(super) fn generator_call(written: &ast::Expr) -> Option<(&'static Entry, &[FunctionArg])> {
    let ast::Expr::Function(call) = written else { return None };
    let FunctionArguments::List(list) = &call.args else { return None };
    let name = path_of(&call.name).concat().to_lowercase();
    let is_plain = super::call::Call::new(call).is_ok_and(|call| call.is_plain());
    generator(&name)
        .filter(|_| is_plain && reference::value_function(&name).is_none())
        .map(|entry| (entry, &list.args[..]))
}

impl Binder<'_> {
    pub(super) fn generated(
        &mut self,
        entry: &'static Entry,
        arguments: &[FunctionArg],
    ) -> Result<Generated> {
        let arguments = self.arguments_of(entry, &in_order(entry, arguments)?)?;
        let (list, form) = self.apply(entry, arguments)?;
        Ok(Generated { list, column: form.and_then(|form| form.column).map(str::to_owned) })
    }

    /// The elements of the array that `bind` gives, for each of which the row is repeated.
    pub(super) fn unnest_here(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<Generated>,
    ) -> Result<Vec<Item>> {
        let clause = self.level().clause;
        if !matches!(clause, Clause::Select | Clause::GroupBy | Clause::OrderBy) {
            return Err(Error::invalid(format!("unnest() is not allowed in {}", clause.name())));
        }
        // Each row is repeated for its elements, whatever CASE stands around the call.
        let guards = std::mem::take(&mut self.level().guards);
        let Generated { list, column } = bind(self)?;
        let (list, element) = unnestable(list)?;
        self.level().guards = guards;
        self.check_outside_lambdas([&list], "unnest")?;
        items_of(self.level().deferred.unnest(list, element).into(), column)
    }

    /// The rows of the arrays that `bind` gives, which may read the tables of `preceding`.
    pub(super) fn unnest_in_from(
        &mut self,
        preceding: Names,
        Extras { counter, keeps_empty }: Extras,
        bind: impl FnOnce(&mut Self) -> Result<Vec<Generated>>,
    ) -> Result<Rows> {
        self.within(preceding, Clause::Other("the UNNEST of FROM"), |binder| {
            let mut lists = Vec::new();
            let mut items = Vec::new();
            for Generated { list, column } in bind(binder)? {
                let (list, element) = unnestable(list)?;
                let element = Column::new(column.as_deref().unwrap_or("unnest"), element);
                items.extend(items_of(Expr::from(&element), column)?);
                lists.push((element, binder.level().deferred.settled(list)));
            }
            if let Some((name, first)) = counter {
                let length =
                    |(_, list): &(Column, Expr)| binder.functions.call("array_length", vec![list.clone()]);
                let count =
                    binder.functions.call("greatest", lists.iter().map(length).collect::<Result<_>>()?)?;
                let end = binder.arithmetic(
                    lakebed_query::Arithmetic::Add,
                    count.cast(&DataType::Int64),
                    Expr::integer(first),
                )?;
                let numbers = binder.functions.call("range", vec![Expr::integer(first), end])?;
                let number = Column::new(&name, DataType::Int64);
                items.push(Item { name, value: Expr::from(&number) });
                lists.push((number, numbers));
            }
            let read = lists.iter().flat_map(|(_, list)| list.columns()).collect();
            let input = binder.level().deferred.provide(Plan::leaf(Operator::OneRow), read);
            let (names, values): (Vec<String>, Vec<Expr>) =
                items.into_iter().map(|item| (item.name, item.value)).unzip();
            let (plan, columns) = input.then(Operator::Unnest { lists, keeps_empty }).with_columns(values);
            Ok(Rows { plan, columns, names })
        })
    }
}

/// The one argument that Snowflake's `flatten(input => …, path => …, outer => …)` comes to, and whether it is outer.
pub(super) fn flatten_arguments(arguments: &[FunctionArg]) -> Result<(Vec<FunctionArg>, bool)> {
    let (mut input, mut path, mut is_outer) = (None, None, false);
    for (position, argument) in arguments.iter().enumerate() {
        let (name, value) = match argument {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } => {
                (name.value.to_lowercase(), value)
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if position < 2 => {
                (["input", "path"][position].to_owned(), value)
            }
            _ => return Err(Error::invalid(format!("flatten does not take the argument {argument}"))),
        };
        match (name.as_str(), value.to_string().to_lowercase().as_str()) {
            ("input", _) => input = Some(value.clone()),
            ("path", "''") | ("recursive", "false") | ("mode", "'both'") => {}
            ("path", _) => path = Some(value.clone()),
            ("outer", truth @ ("true" | "false")) => is_outer = truth == "true",
            _ => return Err(Error::unsupported(format!("{argument} in flatten"))),
        }
    }
    let input = input.ok_or_else(|| Error::invalid("flatten needs an input"))?;
    let input = path.into_iter().fold(input, |input, path| compose::call("get_path", vec![input, path]));
    Ok((vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(input))], is_outer))
}

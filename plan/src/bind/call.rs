//! Calls of functions.

use lakebed_format::{Error, Result, same_name};
use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    NullTreatment,
};

use super::expansion::{in_order, unknown_function};
use super::generators::{Generated, generator};
use super::names::path_of;
use super::user_functions::Outcome;
use super::{Binder, refuse};
use crate::functions::aggregates::is_aggregate;
use crate::functions::reference::{self, Entry, Kind};
use crate::logical::Expr;

/// A call with its clauses gathered from the several places where they can be written.
pub(super) struct Call<'q> {
    /// The main name of the function, or the name as it is written if no function of the reference has it.
    pub name: String,
    entry: Option<&'static Entry>,
    pub arguments: &'q [FunctionArg],
    pub is_distinct: bool,
    pub order: &'q [ast::OrderByExpr],
    pub is_within_group: bool,
    pub filter: Option<&'q ast::Expr>,
    pub nulls: Option<NullTreatment>,
    pub over: Option<&'q ast::WindowType>,
}

impl<'q> Call<'q> {
    pub fn new(function: &'q ast::Function) -> Result<Self> {
        let ast::Function {
            name,
            uses_odbc_syntax: _,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over,
        } = function;
        refuse([(*parameters != FunctionArguments::None, "a function with two lists of arguments")])?;
        let written = path_of(name).join(".").to_lowercase();
        let native = written.strip_prefix("native.").or(written.strip_prefix("pg_catalog."));
        let entry = reference::value_function(written.trim_start_matches("pg_catalog."));
        let mut call = Self {
            name: entry.map(Entry::name).or(native).unwrap_or(&written).to_owned(),
            entry,
            arguments: &[],
            is_distinct: false,
            order: within_group,
            is_within_group: !within_group.is_empty(),
            filter: filter.as_deref(),
            nulls: *null_treatment,
            over: over.as_ref(),
        };
        let ast::FunctionArgumentList { duplicate_treatment, args, clauses } = match args {
            FunctionArguments::List(list) => list,
            FunctionArguments::None => return Ok(call),
            FunctionArguments::Subquery(_) => {
                return Err(Error::invalid(format!(
                    "a query that is an argument of {name} needs brackets of its own"
                )));
            }
        };
        call.arguments = args;
        call.is_distinct = *duplicate_treatment == Some(DuplicateTreatment::Distinct);
        for clause in clauses {
            match clause {
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) if call.nulls.is_none() => {
                    call.nulls = Some(*nulls)
                }
                FunctionArgumentClause::OrderBy(keys) if call.order.is_empty() => call.order = keys,
                other => return Err(Error::unsupported(format!("{other} in this call of {name}"))),
            }
        }
        Ok(call)
    }

    pub fn is_plain(&self) -> bool {
        !self.is_distinct
            && self.order.is_empty()
            && self.filter.is_none()
            && self.nulls.is_none()
            && self.over.is_none()
    }
}

/// The arguments of a call of `name`, which must all be expressions without names.
pub(super) fn plain_arguments<'q>(name: &str, arguments: &'q [FunctionArg]) -> Result<Vec<&'q ast::Expr>> {
    let plain = |argument: &'q FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value),
        other => Err(Error::invalid(format!("{name} does not take the argument {other}"))),
    };
    arguments.iter().map(plain).collect()
}

/// The argument of `written`, if that is a call of `unnest`.
pub(super) fn argument_of_unnest(written: &ast::Expr) -> Option<&ast::Expr> {
    let ast::Expr::Function(function) = written else { return None };
    let call = Call::new(function)
        .ok()
        .filter(|call| call.name == "unnest" && call.is_plain() && call.arguments.len() == 1)?;
    plain_arguments(&call.name, call.arguments).ok()?.pop()
}

/// The first argument of `written`, if that is DuckDB's `unnest(value, recursive := true)`.
pub(super) fn argument_of_recursive_unnest(written: &ast::Expr) -> Option<&ast::Expr> {
    let ast::Expr::Function(function) = written else { return None };
    let call = Call::new(function).ok().filter(|call| call.name == "unnest" && call.is_plain())?;
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(value)), FunctionArg::Named { name, arg, operator: _ }] =
        call.arguments
    else {
        return None;
    };
    (same_name(&name.value, "recursive") && same_name(&arg.to_string(), "true")).then_some(value)
}

/// The name and the parts of a ROLLUP or a CUBE within GROUPING SETS, which the parser takes for a call.
pub(super) fn nested_grouping(function: &ast::Function) -> Option<(String, Vec<Vec<ast::Expr>>)> {
    let call = Call::new(function)
        .ok()
        .filter(|call| matches!(call.name.as_str(), "rollup" | "cube") && call.is_plain())?;
    let parts = plain_arguments(&call.name, call.arguments)
        .ok()?
        .into_iter()
        .map(|part| vec![part.clone()])
        .collect();
    Some((call.name, parts))
}

impl Binder<'_> {
    pub(super) fn call(&mut self, function: &ast::Function) -> Result<Expr> {
        if let FunctionArguments::Subquery(query) = &function.args
            && function.name.to_string().eq_ignore_ascii_case("array")
        {
            return self.array_subquery(query);
        }
        if let FunctionArguments::List(list) = &function.args
            && let [FunctionArgumentClause::JsonReturningClause(returning)] = &list.clauses[..]
        {
            let args =
                FunctionArguments::List(ast::FunctionArgumentList { clauses: Vec::new(), ..list.clone() });
            let value = self.call(&ast::Function { args, ..function.clone() })?;
            return self.cast(value, &returning.data_type, true);
        }
        let entry = reference::value_function(&path_of(&function.name).join(".").to_lowercase());
        if let Some(entry) = entry.filter(|entry| entry.kind != Kind::Scalar) {
            if entry.kind == Kind::Window && function.over.is_none() && !is_aggregate(entry.name()) {
                return Err(Error::invalid(format!("{}() needs an OVER clause", entry.name())));
            }
            if let Some(definition) = super::aggregate_forms::rewritten(entry, function)? {
                return self.expression(&definition);
            }
        }
        let call = Call::new(function)?;
        let name = call.name.as_str();
        if let Some(over) = call.over {
            if call.entry.is_none() && !is_aggregate(name) {
                return Err(unknown_function(name, Kind::Window));
            }
            return self.window(&call, over);
        }
        if is_aggregate(name) && name != "grouping" {
            return self.aggregate(&call);
        }
        let may_be_postgres = call.entry.is_none() || self.planner.postgres.is_some();
        let value = match call.entry {
            _ if may_be_postgres
                && let Some(value) = self.postgres_function(&path_of(&function.name), call.arguments)? =>
            {
                value
            }
            Some(entry) => self.scalar_call(entry, call.arguments)?,
            None => self.unlisted_call(function, &call)?,
        };
        if !call.is_plain() {
            return Err(Error::invalid(format!(
                "{name}() is no aggregate, so it takes no DISTINCT, ORDER BY, FILTER or IGNORE NULLS"
            )));
        }
        Ok(value)
    }

    fn scalar_call(&mut self, entry: &'static Entry, arguments: &[FunctionArg]) -> Result<Expr> {
        let name = entry.name();
        if matches!(name, "struct_pack" | "struct_insert") {
            return self.named_fields(name, arguments);
        }
        let arguments = in_order(entry, arguments)?;
        match (name, &arguments[..]) {
            ("grouping", []) => {
                let keys = self.level().written_keys.clone();
                self.grouping(&Vec::from_iter(&keys))
            }
            ("grouping", _) => self.grouping(&arguments),
            ("struct", _) => self.structure(arguments, &[]),
            ("array_aggregate", [list, aggregate, more @ ..]) => {
                let aggregate = self.expression(aggregate)?;
                let aggregate = aggregate
                    .as_text()
                    .ok_or_else(|| Error::invalid("the name of the aggregate must be a string"))?;
                let arguments = self.expressions([list].into_iter().chain(more).copied())?;
                self.function(&format!("array_{}", aggregate.to_lowercase()), arguments)
            }
            ("try", [value]) => Ok(self.expression(value)?.or_null()),
            ("seq4", []) => {
                self.expression(&ast::Expr::CompoundIdentifier(vec!["seq".into()])).map_err(|_| {
                    Error::invalid("seq4() needs generator(…) in FROM; row_number() numbers other rows")
                })
            }
            ("input_file_name", []) => self
                .file_name(&[])?
                .ok_or_else(|| Error::invalid("input_file_name() needs files in FROM, such as read_csv(…)")),
            _ if arguments.iter().any(|argument| matches!(argument, ast::Expr::Lambda(_))) => {
                self.with_lambda(name, &arguments)
            }
            _ => {
                let arguments = self.arguments_of(entry, &arguments)?;
                Ok(self.apply(entry, arguments)?.0)
            }
        }
    }

    /// A call of a name that no scalar function of the reference has.
    fn unlisted_call(&mut self, function: &ast::Function, call: &Call<'_>) -> Result<Expr> {
        let name = call.name.as_str();
        let path = path_of(&function.name);
        if path.len() == 2 && path[0] == "native" {
            let arguments = self.expressions(plain_arguments(name, call.arguments)?)?;
            return self.native(name, arguments);
        }
        if let Some(entry) = name
            .strip_prefix("try_")
            .and_then(reference::value_function)
            .filter(|entry| entry.kind == Kind::Scalar)
        {
            return Ok(self.scalar_call(entry, call.arguments)?.or_null());
        }
        let mut items = match generator(name) {
            _ if name == "unnest" => {
                let [list] = plain_arguments(name, call.arguments)?[..] else {
                    return Err(Error::invalid("unnest takes one array"));
                };
                self.unnest_here(|binder| {
                    let value = binder.expression(list)?;
                    let list = if super::json::is_json(list) {
                        binder.function("json_elements", vec![value])?
                    } else {
                        value
                    };
                    Ok(Generated { list, column: Some(String::new()) })
                })?
            }
            Some(entry) => self.unnest_here(|binder| binder.generated(entry, call.arguments))?,
            None => return self.stored_or_method(function, call, &path),
        };
        let only = items.pop().filter(|_| items.is_empty());
        only.map(|item| item.value).ok_or_else(|| {
            Error::invalid(format!("{name} gives several columns, so it must stand alone in the select list"))
        })
    }

    /// A call of a user's function, or else DuckDB's `value.function(…)`.
    fn stored_or_method(
        &mut self,
        function: &ast::Function,
        call: &Call<'_>,
        path: &[String],
    ) -> Result<Expr> {
        if let Some(stored) = self.stored_function(path)? {
            return match self.call_stored(&stored, call.arguments)? {
                Outcome::Value(value) => Ok(value),
                Outcome::Rows(_) => {
                    Err(Error::invalid(format!("{} gives a table, so it belongs in FROM", stored.name)))
                }
            };
        }
        let mut parts = Vec::from_iter(function.name.0.iter().filter_map(|part| part.as_ident().cloned()));
        match parts.pop().filter(|last| {
            !parts.is_empty() && reference::value_function(&last.value.to_lowercase()).is_some()
        }) {
            Some(method) => {
                let function = ast::Function { name: vec![method].into(), ..function.clone() };
                self.method(ast::Expr::CompoundIdentifier(parts), &function)
            }
            None => Err(unknown_function(&call.name, Kind::Scalar)),
        }
    }

    /// A call of `function` with `first` before its other arguments.
    pub(super) fn method(&mut self, first: ast::Expr, function: &ast::Function) -> Result<Expr> {
        let mut function = function.clone();
        if let FunctionArguments::List(list) = &mut function.args {
            list.args.insert(0, FunctionArg::Unnamed(FunctionArgExpr::Expr(first)));
        }
        self.call(&function)
    }
}

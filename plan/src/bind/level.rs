//! What is known of each query around an expression, and how a name in the expression is looked up.

use lakebed_format::{Error, Result, same_name};
use sqlparser::ast::{self, Ident};

use super::Binder;
use super::aliases::Alias;
use super::deferred::Deferred;
use super::names::{Names, error_at, no_such_column};
use crate::functions::nested;
use crate::logical::{AggregateCall, Column, Expr};

/// The part of a query that is being bound.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clause {
    Select,
    GroupBy,
    Having,
    Qualify,
    OrderBy,
    /// The arguments of an aggregate.
    Aggregate,
    /// A place that takes no aggregates, no window functions and no names from the select list.
    Other(&'static str),
}

/// One column of a select list.
#[derive(Clone)]
pub(super) struct Item {
    pub name: String,
    pub value: Expr,
}

/// One query, or a part of one that has names of its own, such as the condition of a join.
pub(super) struct Level {
    pub names: Names,
    pub clause: Clause,
    /// The select list, once it is bound.
    pub items: Vec<Item>,
    /// While WHERE is bound, the aliases of the select list that it may use.
    pub aliases: Vec<Alias>,
    pub has_group_by: bool,
    /// The scalar subqueries of the select list that GROUP BY may repeat, and their values.
    pub selected_subqueries: Vec<(ast::Query, Expr)>,
    /// The keys of GROUP BY as they are written, each once.
    pub written_keys: Vec<ast::Expr>,
    /// The keys of GROUP BY, once they are bound.
    pub keys: Option<Vec<Expr>>,
    pub aggregates: Vec<(Column, AggregateCall)>,
    /// The calls of `grouping()`, with their arguments.
    pub groupings: Vec<(Column, Vec<Expr>)>,
    /// The WINDOW clause.
    pub windows: Vec<(String, ast::WindowSpec)>,
    pub deferred: Deferred,
    /// What must hold for a row to reach the branch of CASE that is being bound.
    pub guards: Vec<Expr>,
}

impl Clause {
    /// What a message calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Select => "the select list",
            Self::GroupBy => "GROUP BY",
            Self::Having => "HAVING",
            Self::Qualify => "QUALIFY",
            Self::OrderBy => "ORDER BY",
            Self::Aggregate => "the arguments of an aggregate",
            Self::Other(name) => name,
        }
    }
}

impl Level {
    /// Whether `column` holds the result of one of its aggregates, or of `grouping()`.
    pub fn is_aggregate(&self, column: &Column) -> bool {
        self.aggregates.iter().any(|(own, _)| own == column)
            || self.groupings.iter().any(|(own, _)| own == column)
    }

    /// The position of the select list's column with this name.
    pub fn item_called(&self, name: &Ident) -> Result<Option<usize>> {
        let called = |is_same: fn(&str, &str) -> bool| -> Vec<usize> {
            (0..self.items.len())
                .filter(|&position| is_same(&self.items[position].name, &name.value))
                .collect()
        };
        let is_one_value = |found: &[usize]| {
            found.iter().all(|&other| self.items[other].value == self.items[found[0]].value)
        };
        match (called(same_name), called(|a, b| a == b)) {
            (found, _) if is_one_value(&found) => Ok(found.first().copied()),
            (_, exact) if !exact.is_empty() && is_one_value(&exact) => Ok(Some(exact[0])),
            _ => Err(error_at(name, format!("the column {} is ambiguous; qualify it", name.value))),
        }
    }

    /// The column of the select list that `path` starts with, if that goes before a column of FROM here.
    fn preferred_item(&self, path: &[Ident]) -> Result<Option<&Item>> {
        let is_preferred = match (self.clause, self.names.column(path)) {
            (Clause::Select | Clause::Other(_), _) => false,
            (_, Ok(None)) => true,
            (_, _) if path.len() > 1 => false,
            (Clause::OrderBy, _) => true,
            (Clause::Aggregate, _) => false,
            (_, Err(_)) => true,
            // After grouping, a column that is no key is out of reach.
            (Clause::Having | Clause::Qualify, Ok(Some((named, _)))) => match &self.keys {
                Some(keys) => !keys.iter().any(|key| key.columns().contains(&named.column)),
                None => !self.aggregates.is_empty(),
            },
            (Clause::GroupBy, _) => false,
        };
        Ok(if is_preferred {
            self.item_called(&path[0])?.map(|position| &self.items[position])
        } else {
            None
        })
    }
}

impl Binder<'_> {
    /// The innermost level.
    pub(super) fn level(&mut self) -> &mut Level {
        let last = self.levels.len() - 1;
        &mut self.levels[last]
    }

    /// Runs `bind` at a new level.
    pub(super) fn within<T>(
        &mut self,
        names: Names,
        clause: Clause,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.levels.push(Level {
            names,
            clause,
            items: Vec::new(),
            aliases: Vec::new(),
            has_group_by: false,
            selected_subqueries: Vec::new(),
            written_keys: Vec::new(),
            keys: None,
            aggregates: Vec::new(),
            groupings: Vec::new(),
            windows: Vec::new(),
            deferred: Deferred::default(),
            guards: Vec::new(),
        });
        let bound = bind(self);
        self.levels.pop();
        bound
    }

    /// The value that a dotted name stands for, and its own spelling of the last part.
    pub(super) fn named_value(&mut self, path: &[Ident]) -> Result<(Expr, String)> {
        let (value, name, length) = self.start_of_path(path)?;
        path[length..]
            .iter()
            .try_fold((value, name), |(value, _), field| nested::field(&self.functions, value, &field.value))
    }

    /// What the first parts of `path` stand for, its spelling, and the number of those parts.
    fn start_of_path(&mut self, path: &[Ident]) -> Result<(Expr, String, usize)> {
        if let Some((name, local)) =
            self.lambdas.iter().flatten().rfind(|(name, _)| same_name(name, &path[0].value))
        {
            return Ok((local.clone(), name.clone(), 1));
        }
        if let Some(level) = self.levels.last()
            && let Some(item) = level.preferred_item(path)?
        {
            return Ok((item.value.clone(), item.name.clone(), 1));
        }
        for level in self.levels.iter().rev() {
            if let Some((named, length)) = level.names.column(path)? {
                return Ok((Expr::from(&named.column), named.name.clone(), length));
            }
        }
        if let Some(found) = self.other_value(path)? {
            return Ok(found);
        }
        Err(no_such_column(path, self.levels.iter().rev().flat_map(|level| &level.names.columns)))
    }

    /// Refuses `values` if they use a parameter of an enclosing lambda, since `what` is computed outside it.
    pub(super) fn check_outside_lambdas<'e>(
        &self,
        values: impl IntoIterator<Item = &'e Expr>,
        what: &str,
    ) -> Result<()> {
        let is_parameter = |part: &Expr| matches!(part, Expr::Local(local) if (1..=self.lambdas.len()).contains(&local.level));
        if !self.lambdas.is_empty() && values.into_iter().any(|value| value.any(&is_parameter)) {
            return Err(Error::unsupported(format!("the parameter of a lambda in {what}")));
        }
        Ok(())
    }
}

//! What a name can stand for if no column has it: an argument, an alias, a table's row, or the name of a file.

use lakebed_format::{Error, Result, same_name};
use sqlparser::ast::{self, Ident, SelectItem};

use super::Binder;
use super::level::Clause;
use crate::functions::nested;
use crate::logical::Expr;

/// A value of more nodes gets a column once its alias is used, so that a chain of aliases stays small.
const MAX_COPIED_NODES: usize = 32;

/// An item of the select list that WHERE may name.
pub(super) struct Alias {
    name: String,
    written: ast::Expr,
    value: Option<Expr>,
}

impl Alias {
    /// Those of the select list `projection`.
    pub fn all_of(projection: &[SelectItem]) -> Vec<Self> {
        let alias = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { expr, alias } => {
                Some(Self { name: alias.value.clone(), written: expr.clone(), value: None })
            }
            _ => None,
        };
        projection.iter().filter_map(alias).collect()
    }
}

impl Binder<'_> {
    /// What the first parts of `path` stand for, its spelling, and the number of those parts.
    pub(super) fn other_value(&mut self, path: &[Ident]) -> Result<Option<(Expr, String, usize)>> {
        let name = &path[0];
        let argument = self.arguments.iter().find(|(own, _)| same_name(own, &name.value));
        let value = match argument.map(|(_, value)| value.clone()) {
            Some(value) => Some(value),
            None if self.levels.is_empty() => None,
            None if self.level().clause == Clause::Select => self.earlier_item(name)?,
            None => self.alias_in_filter(name)?,
        };
        if let Some(value) = value {
            return Ok(Some((value, name.value.clone(), 1)));
        }
        if let Some(window) = self.time_window(name) {
            return Ok(Some((self.expression(&window)?, name.value.clone(), 1)));
        }
        let qualifier = Vec::from_iter(path[..path.len() - 1].iter().map(|part| part.value.clone()));
        if same_name(&path[path.len() - 1].value, "filename")
            && let Some(file_name) = self.file_name(&qualifier)?
        {
            return Ok(Some((file_name, "filename".to_owned(), path.len())));
        }
        if let Some(value) = self.function_value(&qualifier, &path[path.len() - 1]) {
            return Ok(Some((value, path[path.len() - 1].value.clone(), path.len())));
        }
        Ok(self.row_of(name)?.filter(|_| path.len() == 1).map(|row| (row, name.value.clone(), 1)))
    }

    /// Spark's `window(time, width)` in GROUP BY, if `name` is `window`.
    fn time_window(&self, name: &Ident) -> Option<ast::Expr> {
        let is_window = |key: &&ast::Expr| matches!(key, ast::Expr::Function(call) if same_name(&call.name.to_string(), "window"));
        self.levels
            .last()
            .filter(|_| same_name(&name.value, "window"))?
            .written_keys
            .iter()
            .find(is_window)
            .cloned()
    }

    /// The one column of a table function, which DuckDB calls by the function's name whatever the table's alias is.
    fn function_value(&self, qualifier: &[String], name: &Ident) -> Option<Expr> {
        ["range", "generate_series", "unnest"]
            .into_iter()
            .find(|function| same_name(function, &name.value))?;
        let names = &self.levels.last()?.names;
        let tables = match qualifier {
            [] => names.tables.iter().map(|table| &**table).filter(|table| table.is_value).collect(),
            _ => Vec::from_iter(names.table(qualifier).ok()?.filter(|table| table.is_value)),
        };
        if let [table] = tables[..] { Some(Expr::from(&table.columns[0].column)) } else { None }
    }

    /// The item before this place in the select list that has the alias `name`.
    fn earlier_item(&mut self, name: &Ident) -> Result<Option<Expr>> {
        let level = self.level();
        let Some(position) = level.item_called(name)? else { return Ok(None) };
        let value = &mut level.items[position].value;
        if value.size() > MAX_COPIED_NODES {
            *value = level.deferred.column_for(value.clone());
        }
        Ok(Some(value.clone()))
    }

    fn alias_in_filter(&mut self, name: &Ident) -> Result<Option<Expr>> {
        let aliases = &mut self.level().aliases;
        let Some(position) = aliases.iter().position(|alias| same_name(&alias.name, &name.value)) else {
            return Ok(None);
        };
        if let Some(value) = aliases[position].value.clone() {
            return Ok(Some(value));
        }
        // An alias sees only those before it.
        let mut later = aliases.split_off(position);
        let value = self.expression(&later[0].written)?;
        if value.is_volatile() {
            return Err(Error::invalid(format!(
                "WHERE cannot use {name}, whose value is random; put the select list in a subquery"
            )));
        }
        let level = self.level();
        let value = if value.size() > MAX_COPIED_NODES { level.deferred.column_for(value) } else { value };
        later[0].value = Some(value.clone());
        level.aliases.append(&mut later);
        Ok(Some(value))
    }

    /// The name of the file that a row of the table `qualifier`, or of the one table of files, is from.
    pub(super) fn file_name(&self, qualifier: &[String]) -> Result<Option<Expr>> {
        for level in self.levels.iter().rev() {
            let tables = match qualifier {
                [] => level.names.tables.iter().map(|table| &**table).collect(),
                _ => Vec::from_iter(level.names.table(qualifier)?),
            };
            match Vec::from_iter(tables.iter().filter_map(|table| table.file_name.as_ref()))[..] {
                [] => {}
                [column] => return Ok(Some(column.into())),
                _ => return Err(Error::invalid("several tables have a filename; qualify it")),
            }
        }
        Ok(None)
    }

    /// The row of the table `name` as a struct, or the one value of a table function.
    fn row_of(&self, name: &Ident) -> Result<Option<Expr>> {
        for level in self.levels.iter().rev() {
            let Some(table) = level.names.table(std::slice::from_ref(&name.value))? else { continue };
            if table.is_value {
                return Ok(Some(Expr::from(&table.columns[0].column)));
            }
            let fields =
                table.columns.iter().map(|named| (Some(named.name.clone()), Expr::from(&named.column)));
            return nested::structure(fields.collect()).map(Some);
        }
        Ok(None)
    }
}

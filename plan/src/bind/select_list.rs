//! The select list, and the references to it from GROUP BY, DISTINCT ON and ORDER BY.

use lakebed_format::{Error, Result, same_name};
use lakebed_syntax::compose;
use sqlparser::ast::{
    self, ExcludeSelectItem, Ident, SelectItem, SelectItemQualifiedWildcardKind, Value,
    WildcardAdditionalOptions,
};

use super::generators::{Generated, generator_call, items_of_struct};
use super::level::{Clause, Item};
use super::names::{NamedColumn, no_such_column, path_of};
use super::{Binder, refuse};
use crate::functions::text;
use crate::logical::Expr;
use crate::types::{element_of, folded};

/// Whether `written` is `generate_series(…)`, or a cast of it to a type that is no array.
fn is_series(written: &ast::Expr) -> bool {
    match written {
        ast::Expr::Nested(inner) => is_series(inner),
        ast::Expr::Function(call) => same_name(&path_of(&call.name).join("."), "generate_series"),
        ast::Expr::Cast { expr, data_type, .. } => {
            !matches!(data_type, ast::DataType::Array(_)) && is_series(expr)
        }
        _ => false,
    }
}

/// `written`, which [`is_series`], with `unnest` around its call.
fn unnested_series(written: &ast::Expr) -> ast::Expr {
    let mut written = written.clone();
    let mut inner = &mut written;
    while let ast::Expr::Cast { expr, .. } | ast::Expr::Nested(expr) = inner {
        inner = expr;
    }
    *inner = compose::call("unnest", vec![inner.clone()]);
    written
}

/// The fields of `item` at every depth, or itself if it is no struct.
fn leaves(item: Item) -> Vec<Item> {
    items_of_struct(&item.value).map_or(vec![item], |fields| fields.into_iter().flat_map(leaves).collect())
}

impl Binder<'_> {
    /// Binds the level's select list, and returns the text of each of its columns that has one.
    pub(super) fn select_list<'q>(
        &mut self,
        projection: &'q [SelectItem],
    ) -> Result<Vec<Option<&'q ast::Expr>>> {
        self.level().clause = Clause::Select;
        let mut written = Vec::new();
        for item in projection {
            let (items, text) = match item {
                SelectItem::UnnamedExpr(expr) => self.items(expr, &[])?,
                SelectItem::ExprWithAlias { expr, alias } => self.items(expr, std::slice::from_ref(alias))?,
                SelectItem::ExprWithAliases { expr, aliases } => self.items(expr, aliases)?,
                SelectItem::Wildcard(options) => (self.wildcard(None, options)?, None),
                SelectItem::QualifiedWildcard(qualifier, options) => {
                    (self.wildcard(Some(qualifier), options)?, None)
                }
            };
            let level = self.level();
            for Item { name, value } in items {
                // Other items and clauses may name an item, and must then see the same value.
                let value = level.deferred.settled(value);
                level.items.push(Item { name, value });
                written.push(text);
            }
        }
        if written.is_empty() {
            return Err(Error::invalid("the select list has no columns"));
        }
        Ok(written)
    }

    /// The columns of `written`, and its text if it has just one.
    fn items<'q>(
        &mut self,
        written: &'q ast::Expr,
        aliases: &[Ident],
    ) -> Result<(Vec<Item>, Option<&'q ast::Expr>)> {
        if let Some(fields) = self.unnested_struct(written)? {
            return Ok((fields, None));
        }
        let mut items = match generator_call(written) {
            Some((entry, arguments)) => self.unnest_here(|binder| binder.generated(entry, arguments))?,
            None if let Some(value) = super::call::argument_of_recursive_unnest(written) => {
                self.unnested_deeply(value)?
            }
            // As in PostgreSQL, a series that is a whole item gives rows.
            None if is_series(written) && self.typing().is_current_edition() => {
                vec![Item {
                    name: "generate_series".to_owned(),
                    value: self.expression(&unnested_series(written))?,
                }]
            }
            None => vec![self.item(written, aliases.first())?],
        };
        if !aliases.is_empty() && aliases.len() != items.len() {
            return Err(Error::invalid(format!(
                "{written} gives {} columns, but {} names are given",
                items.len(),
                aliases.len()
            )));
        }
        items.iter_mut().zip(aliases).for_each(|(item, alias)| item.name.clone_from(&alias.value));
        let text = (items.len() == 1).then_some(written);
        Ok((items, text))
    }

    /// A column keeps its name, and any other expression is named by its text.
    fn item(&mut self, written: &ast::Expr, alias: Option<&Ident>) -> Result<Item> {
        let (value, name) = match written {
            ast::Expr::Identifier(name) => self.named_value(std::slice::from_ref(name))?,
            ast::Expr::CompoundIdentifier(path) => self.named_value(path)?,
            _ => {
                (self.expression(written)?, if alias.is_none() { written.to_string() } else { String::new() })
            }
        };
        Ok(Item { name: alias.map_or(name, |alias| alias.value.clone()), value })
    }

    /// The columns of `unnest(value, recursive := true)`.
    fn unnested_deeply(&mut self, written: &ast::Expr) -> Result<Vec<Item>> {
        let mut value = self.expression(written)?;
        while element_of(value.data_type()).and_then(element_of).is_some() {
            value = self.function("flatten", vec![value])?;
        }
        let name = "unnest".to_owned();
        let items = match element_of(value.data_type()) {
            Some(_) => self.unnest_here(|_| Ok(Generated { list: value, column: Some(name) }))?,
            None => vec![Item { name, value: self.level().deferred.settled(value) }],
        };
        Ok(items.into_iter().flat_map(leaves).collect())
    }

    /// The fields of the struct in `unnest(struct)`.
    fn unnested_struct(&mut self, written: &ast::Expr) -> Result<Option<Vec<Item>>> {
        let Some(argument) = super::call::argument_of_unnest(written) else { return Ok(None) };
        // Binding may defer steps, which only one of the two readings may keep.
        let deferred = self.level().deferred.clone();
        let value = self.expression(argument)?;
        let fields = items_of_struct(&self.level().deferred.settled(value));
        if fields.is_none() {
            self.level().deferred = deferred;
        }
        Ok(fields)
    }

    fn wildcard(
        &mut self,
        qualifier: Option<&SelectItemQualifiedWildcardKind>,
        options: &WildcardAdditionalOptions,
    ) -> Result<Vec<Item>> {
        let WildcardAdditionalOptions {
            wildcard_token: _,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        refuse([(opt_alias.is_some(), "an alias for *")])?;
        let mut columns = self.starred(qualifier)?;
        if let Some(ast::IlikeSelectItem { pattern }) = opt_ilike {
            let is_like =
                |name: &str| text::like(Expr::text(name), Expr::text(pattern), None, true).map(folded);
            columns.retain(|named| is_like(&named.name).is_ok_and(|truth| truth.as_truth() == Some(true)));
        }
        let names = self.level().names.clone();
        let position_of = |path: &[Ident]| {
            let found = match path {
                [name] => names.pick(&columns, name)?,
                _ => {
                    names.column(path)?.filter(|(_, length)| *length == path.len()).map(|(column, _)| column)
                }
            };
            columns
                .iter()
                .position(|column| Some(column) == found)
                .ok_or_else(|| no_such_column(path, columns.iter()))
        };
        let mut items: Vec<Option<Item>> = columns
            .iter()
            .map(|named| Some(Item { name: named.name.clone(), value: Expr::from(&named.column) }))
            .collect();
        let excluded = match opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excluded =
            excluded.iter().map(|name| path_of(name).into_iter().map(Ident::new).collect::<Vec<_>>());
        let excepted = opt_except
            .iter()
            .flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements));
        for path in excluded.chain(excepted.map(|name| vec![name.clone()])) {
            match &path[..] {
                // A name that several tables have is left out of all.
                [name] if names.pick(&columns, name).is_err() => {
                    items.iter_mut().for_each(|item| {
                        drop(item.take_if(|item| lakebed_format::same_name(&item.name, &name.value)))
                    });
                }
                _ => items[position_of(&path)?] = None,
            }
        }
        let mut replaced = Vec::new();
        for replacement in opt_replace.iter().flat_map(|replace| &replace.items) {
            let ast::ReplaceSelectElement { expr, column_name, as_keyword: _ } = &**replacement;
            let position = position_of(std::slice::from_ref(column_name))?;
            let item = items[position].as_mut().filter(|_| !replaced.contains(&position));
            item.ok_or_else(|| {
                Error::invalid(format!("the column {column_name} is left out or replaced already"))
            })?
            .value = self.expression(expr)?;
            replaced.push(position);
        }
        let renamed = match opt_rename {
            Some(ast::RenameSelectItem::Single(pair)) => std::slice::from_ref(pair),
            Some(ast::RenameSelectItem::Multiple(pairs)) => pairs,
            None => &[],
        };
        for ast::IdentWithAlias { ident, alias } in renamed {
            let item = items[position_of(std::slice::from_ref(ident))?].as_mut();
            item.ok_or_else(|| Error::invalid(format!("the column {ident} is left out")))?
                .name
                .clone_from(&alias.value);
        }
        Ok(items.into_iter().flatten().collect())
    }

    /// The columns of `*`, of `table.*` or of `struct.*`.
    fn starred(&mut self, qualifier: Option<&SelectItemQualifiedWildcardKind>) -> Result<Vec<NamedColumn>> {
        let value = match qualifier {
            None if self.level().names.tables.is_empty() => {
                return Err(Error::invalid("SELECT * needs a FROM clause"));
            }
            None => return Ok(self.level().names.columns.clone()),
            Some(SelectItemQualifiedWildcardKind::Expr(value)) => self.expression(value)?,
            Some(SelectItemQualifiedWildcardKind::ObjectName(name)) => {
                let path = path_of(name);
                for level in self.levels.iter().rev() {
                    if let Some(table) = level.names.table(&path)? {
                        return Ok(table.columns.clone());
                    }
                }
                let value = self.named_value(&path.into_iter().map(Ident::new).collect::<Vec<_>>());
                value.map_err(|_| Error::invalid(format!("there is no table {name} in FROM")))?.0
            }
        };
        let value = self.level().deferred.settled(value);
        let items = items_of_struct(&value)
            .ok_or_else(|| Error::invalid(format!("{value} is no table and no struct, so it has no *")))?;
        let named = |Item { name, value }: Item| {
            let column = crate::logical::Column::new(&name, value.data_type().clone());
            self.level().deferred.push(super::deferred::Step::Value(column.clone(), value));
            NamedColumn { name, column }
        };
        Ok(items.into_iter().map(named).collect())
    }

    /// The column of the select list that `key` stands for by its number or its text.
    pub(super) fn item_position(
        &mut self,
        key: &ast::Expr,
        written: &[Option<&ast::Expr>],
    ) -> Result<Option<usize>> {
        let count = self.level().items.len();
        match key {
            ast::Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) => {
                let number = digits.parse::<usize>().ok().filter(|number| (1..=count).contains(number));
                let refusal = || {
                    Error::invalid(format!(
                        "the select list has no column {digits}; its columns are numbered from 1 to {count}"
                    ))
                };
                number.map(|number| Some(number - 1)).ok_or_else(refusal)
            }
            ast::Expr::Identifier(_) => Ok(None),
            ast::Expr::Nested(inner) if !written.contains(&Some(key)) => self.item_position(inner, written),
            _ => Ok(written.iter().position(|item| *item == Some(key))),
        }
    }

    /// A key of ORDER BY or DISTINCT ON.
    pub(super) fn item_or_expression(
        &mut self,
        key: &ast::Expr,
        written: &[Option<&ast::Expr>],
    ) -> Result<Expr> {
        match self.item_position(key, written)? {
            Some(position) => Ok(self.level().items[position].value.clone()),
            None => self.expression(key),
        }
    }
}

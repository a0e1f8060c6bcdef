//! The select list, and the references to it from GROUP BY, DISTINCT ON and ORDER BY.

use arrow::datatypes::DataType;
use lakebed_format::{Error, Result};
use sqlparser::ast::{
    self, ExcludeSelectItem, Ident, SelectItem, SelectItemQualifiedWildcardKind, Value,
    WildcardAdditionalOptions,
};

use super::level::{Clause, Item};
use super::names::{NamedColumn, no_such_column, path_of};
use super::{Binder, refuse};
use crate::logical::Expr;
use crate::types::fields_of_row;

/// One item for each field of `value`, if it is a struct.
fn items_of_struct(value: &Expr) -> Option<Vec<Item>> {
    let DataType::Struct(fields) = value.data_type() else { return None };
    Some(
        fields
            .iter()
            .zip(fields_of_row(value)?)
            .map(|(field, value)| Item { name: field.name().clone(), value })
            .collect(),
    )
}

impl Binder<'_> {
    /// Binds the level's select list, and returns the text of each of its columns that has one.
    pub(super) fn select_list<'q>(
        &mut self,
        projection: &'q [SelectItem],
    ) -> Result<Vec<Option<&'q ast::Expr>>> {
        self.level().clause = Clause::Select;
        let mut items = Vec::new();
        let mut written = Vec::new();
        for item in projection {
            match item {
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, alias: _ } => {
                    if let Some(fields) = self.unnested_struct(expr)? {
                        items.extend(fields);
                    } else {
                        let alias = if let SelectItem::ExprWithAlias { alias, .. } = item {
                            Some(alias)
                        } else {
                            None
                        };
                        items.push(self.item(expr, alias)?);
                        written.push(Some(expr));
                    }
                }
                SelectItem::ExprWithAliases { .. } => {
                    return Err(Error::unsupported("several aliases for one expression"));
                }
                SelectItem::Wildcard(options) => items.extend(self.wildcard(None, options)?),
                SelectItem::QualifiedWildcard(qualifier, options) => {
                    items.extend(self.wildcard(Some(qualifier), options)?)
                }
            }
            written.resize(items.len(), None);
        }
        if items.is_empty() {
            return Err(Error::invalid("the select list has no columns"));
        }
        let level = self.level();
        // Other clauses may name an item, and must then see the same value.
        for item in &mut items {
            item.value = level.deferred.settled(item.value.clone());
        }
        level.items = items;
        Ok(written)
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
        refuse([
            (opt_ilike.is_some(), "* ILIKE"),
            (opt_rename.is_some(), "* RENAME"),
            (opt_alias.is_some(), "an alias for *"),
        ])?;
        let columns = self.starred(qualifier)?;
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

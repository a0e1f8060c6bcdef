//! PIVOT and UNPIVOT.

use std::collections::HashMap;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use lakebed_format::{Error, Result};
use sqlparser::ast::{self, ExprWithAlias, FunctionArguments, Ident, PivotValueSource};

use super::join::Joined;
use super::level::Clause;
use super::names::NamedColumn;
use super::{Binder, Rows, refuse};
use crate::logical::{Column, ColumnSet, Expr, Literal, Operator, Plan, Query, SortKey};
use crate::types::{TEXT, TextAmongNumbers, folded};

const MAX_PIVOT_VALUES: usize = 1000;

/// The values of the pivot's columns that one group of result columns stands for, and its name.
type Heading = (Vec<Expr>, String);

/// The parts of a row, or else the one value.
fn parts(written: &ast::Expr) -> &[ast::Expr] {
    match written {
        ast::Expr::Tuple(values) => values,
        _ => std::slice::from_ref(written),
    }
}

fn heading(values: Vec<Literal>, alias: Option<&Ident>) -> Heading {
    let texts = values
        .iter()
        .map(|value| folded(Expr::Literal(value.clone()).cast(&TEXT)).as_text().unwrap_or("NULL").to_owned());
    let name = alias.map_or_else(|| Vec::from_iter(texts).join("_"), |alias| alias.value.clone());
    (values.into_iter().map(Expr::Literal).collect(), name)
}

/// The keys that DuckDB's PIVOT statement lists after GROUP BY, which the parser has put among the aggregates.
fn listed_keys(aggregate: &ExprWithAlias) -> Option<Vec<&ast::Expr>> {
    let ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) =
        &aggregate.expr
    else {
        return None;
    };
    // The parser drops the quotes of the mark.
    name.0.first()?.as_ident().filter(|name| name.value == "GROUP BY")?;
    super::call::plain_arguments("GROUP BY", &list.args).ok()
}

impl Binder<'_> {
    /// The rows of `columns` in `plan`, which is run now since its values become the names of columns.
    fn headings_of(&mut self, plan: Plan, columns: Vec<Column>) -> Result<Vec<Heading>> {
        refuse([(!plan.is_closed(), "a PIVOT that finds its values and reads an enclosing query")])?;
        self.shared.reads.note_unsteady_but_repeatable("the columns of its PIVOT depend on the rows");
        let root = plan.then(Operator::Limit { skip: 0, take: Some(MAX_PIVOT_VALUES + 1) });
        let mut query = Query {
            definitions: self.shared.definitions.clone(),
            root,
            outputs: columns,
            last_id: self.shared.last_id,
        };
        query.drop_unused_definitions();
        let mut headings = Vec::new();
        for batch in self.planner.operators(query)?.execute(&self.planner.context)? {
            let batch = batch?;
            let row =
                |row: usize| batch.columns().iter().map(|column| Literal(column.slice(row, 1))).collect();
            headings.extend((0..batch.num_rows()).map(|position| heading(row(position), None)));
        }
        Ok(headings)
    }

    fn headings(&mut self, plan: &Plan, pivots: &[Expr], source: &PivotValueSource) -> Result<Vec<Heading>> {
        let headings = match source {
            PivotValueSource::List(listed) => {
                let one = |ExprWithAlias { expr, alias }: &ExprWithAlias| {
                    let value = |value: &ast::Expr| match value {
                        // DuckDB takes a bare word for a string here.
                        ast::Expr::Identifier(word) => crate::lower::evaluate(&Expr::text(&word.value)),
                        _ => self.constant(value, "PIVOT"),
                    };
                    Ok(heading(parts(expr).iter().map(value).collect::<Result<_>>()?, alias.as_ref()))
                };
                listed.iter().map(one).collect::<Result<_>>()?
            }
            PivotValueSource::Subquery(query) => {
                let Rows { plan, columns, .. } = self.query(query)?;
                self.headings_of(plan, columns)?
            }
            PivotValueSource::Any(order) => {
                let order = self.sort_keys(order, Self::expression)?;
                refuse([(
                    order.iter().any(|key| !pivots.contains(&key.value)),
                    "an order of PIVOT's values by anything else",
                )])?;
                let known = pivots.iter().map(|pivot| pivot.clone().is_null().negated()).collect();
                let (plan, columns) = plan.clone().filter(known).with_columns(pivots.iter().cloned());
                let (plan, columns) = plan.distinct(&columns);
                let key = |(pivot, column): (&Expr, &Column)| {
                    let stated = order.iter().find(|key| key.value == *pivot);
                    SortKey {
                        value: column.into(),
                        options: stated.map_or(SortOptions::default(), |key| key.options),
                    }
                };
                self.headings_of(
                    plan.then(Operator::Sort(pivots.iter().zip(&columns).map(key).collect())),
                    columns,
                )?
            }
        };
        if headings.len() > MAX_PIVOT_VALUES {
            return Err(Error::invalid(format!(
                "PIVOT has more than {MAX_PIVOT_VALUES} values; list those that you want after IN"
            )));
        }
        if headings.iter().any(|(values, _)| values.len() != pivots.len()) {
            return Err(Error::invalid("each value of PIVOT needs one part for each column after FOR"));
        }
        Ok(headings)
    }

    /// The table is grouped by the columns that the clause does not name. Each aggregate is computed for each value.
    pub(super) fn pivot(
        &mut self,
        (plan, names): Joined,
        aggregates: &[ExprWithAlias],
        pivots: &[ast::Expr],
        source: &PivotValueSource,
        default: Option<&ast::Expr>,
    ) -> Result<Rows> {
        let stated_keys = aggregates.last().and_then(listed_keys);
        let aggregates = &aggregates[..aggregates.len() - usize::from(stated_keys.is_some())];
        self.within(names, Clause::Select, |binder| {
            let pivots = binder.expressions(pivots.iter().flat_map(parts))?;
            let stated_keys = stated_keys.map(|keys| binder.expressions(keys)).transpose()?;
            refuse([(!binder.level().aggregates.is_empty(), "an aggregate after FOR in PIVOT")])?;
            let mut results = binder.expressions(aggregates.iter().map(|aggregate| &aggregate.expr))?;
            if let Some(default) = default {
                let default = binder.expression(default)?;
                let or_default =
                    |result: Expr| binder.functions.call("coalesce", vec![result, default.clone()]);
                results = results.into_iter().map(or_default).collect::<Result<_>>()?;
            }
            refuse([(
                !binder.level().deferred.columns_of(|_| true).is_empty(),
                "a subquery or a window function in PIVOT",
            )])?;
            let of_table = plan.column_set();
            if results.iter().any(|result| result.reads_any(&of_table)) {
                return Err(Error::invalid("PIVOT needs an aggregate, such as sum(amount), before FOR"));
            }
            let headings = binder.headings(&plan, &pivots, source)?;
            let mut templates = std::mem::take(&mut binder.level().aggregates);
            let mut used: ColumnSet = pivots.iter().flat_map(Expr::columns).collect();
            used.extend(
                templates
                    .iter_mut()
                    .flat_map(|(_, call)| call.expressions_mut())
                    .flat_map(|value| value.columns()),
            );
            let is_key = |named: &&NamedColumn| match &stated_keys {
                Some(keys) => keys.contains(&Expr::from(&named.column)),
                None => !used.contains(&named.column),
            };
            let kept: Vec<NamedColumn> =
                binder.level().names.columns.iter().filter(is_key).cloned().collect();
            refuse([(
                stated_keys.as_ref().is_some_and(|keys| keys.len() != kept.len()),
                "an expression in the GROUP BY of PIVOT",
            )])?;
            let keys: Vec<(Column, Expr)> =
                kept.iter().map(|named| (named.column.twin(), Expr::from(&named.column))).collect();
            let mut names: Vec<String> = kept.into_iter().map(|named| named.name).collect();
            let mut values: Vec<Expr> = keys.iter().map(|(column, _)| column.into()).collect();
            let mut calls = Vec::new();
            for (wanted, title) in headings {
                let tests = pivots
                    .iter()
                    .zip(wanted)
                    .map(|(pivot, value)| binder.typing().not_distinct(pivot.clone(), value));
                let is_wanted = Expr::and(tests.collect::<Result<Vec<_>>>()?);
                let mut twins = HashMap::new();
                for (column, template) in &templates {
                    let mut call = template.clone();
                    call.filter = Some(Expr::and([is_wanted.clone()].into_iter().chain(call.filter)));
                    calls.push((column.twin(), call));
                    twins.insert(column.clone(), Expr::from(&calls[calls.len() - 1].0));
                }
                for (result, ExprWithAlias { expr, alias }) in results.iter().zip(aggregates) {
                    let suffix = alias.as_ref().map_or_else(|| expr.to_string(), |alias| alias.value.clone());
                    names.push(if aggregates.len() > 1 {
                        format!("{title}_{suffix}")
                    } else {
                        title.clone()
                    });
                    values.push(result.substitute(&twins));
                }
            }
            refuse([(values.is_empty(), "a PIVOT without any column")])?;
            let (plan, columns) = plan.aggregate(keys, calls).with_columns(values);
            Ok(Rows { plan, columns, names })
        })
    }

    /// Each row is repeated for each of `sources`, with its name and its values.
    pub(super) fn unpivot(
        &mut self,
        (plan, names): Joined,
        titles: &ast::Expr,
        name: &Ident,
        sources: &[ExprWithAlias],
        keeps_nulls: bool,
    ) -> Result<Rows> {
        let mut listed = Vec::new();
        for source in sources {
            let copies = super::column_patterns::for_each_column(&source.expr, &names)?;
            let copy = |(expr, _)| ExprWithAlias { expr, alias: source.alias.clone() };
            listed
                .extend(copies.map_or(vec![source.clone()], |copies| copies.into_iter().map(copy).collect()));
        }
        let sources = &listed;
        self.within(names, Clause::Other("UNPIVOT"), |binder| {
            let titles = parts(titles);
            let mut rows = Vec::new();
            for ExprWithAlias { expr, alias } in sources {
                let values = binder.expressions(parts(expr))?;
                if values.len() != titles.len() {
                    return Err(Error::invalid(format!("UNPIVOT needs {} columns in {expr}", titles.len())));
                }
                let all = &binder.level().names.columns;
                let name_of = |value: &Expr| {
                    all.iter()
                        .find(|named| value.reads_any(&[named.column.clone()].into()))
                        .map(|named| named.name.as_str())
                };
                let own = Vec::from_iter(values.iter().filter_map(name_of)).join("_");
                rows.push(
                    [vec![Expr::text(alias.as_ref().map_or(&own, |alias| &alias.value))], values].concat(),
                );
            }
            refuse([(!binder.level().deferred.columns_of(|_| true).is_empty(), "a subquery in UNPIVOT")])?;
            let used: ColumnSet = rows.iter().flatten().flat_map(Expr::columns).collect();
            let mut added =
                vec![NamedColumn { name: name.value.clone(), column: Column::new(&name.value, TEXT) }];
            for (title, position) in titles.iter().zip(1..) {
                let ast::Expr::Identifier(title) = title else {
                    return Err(Error::invalid(format!("{title} is no name of a column")));
                };
                let types = rows.iter().map(|row| row[position].data_type());
                let common: DataType =
                    binder.typing().common_type_of(types, TextAmongNumbers::Stays, "UNPIVOT")?;
                rows.iter_mut().for_each(|row| row[position] = row[position].clone().cast(&common));
                added.push(NamedColumn {
                    name: title.value.clone(),
                    column: Column::new(&title.value, common),
                });
            }
            let has_value =
                Expr::or(added[1..].iter().map(|named| Expr::from(&named.column).is_null().negated()));
            let columns = added.iter().map(|named| named.column.clone()).collect();
            let plan = plan
                .then(Operator::Expand { columns, rows })
                .filter(Vec::from_iter((!keeps_nulls).then_some(has_value)));
            let kept =
                binder.level().names.columns.iter().filter(|named| !used.contains(&named.column)).cloned();
            let (names, columns) = kept.chain(added).map(|named| (named.name, named.column)).unzip();
            Ok(Rows { plan, columns, names })
        })
    }
}

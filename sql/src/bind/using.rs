//! Joins with USING or NATURAL. DataFusion keeps one side's copy of a common column, even where
//! that side is padded with NULL.
//!
//! Here the merged column comes first, under a qualifier that nobody can write. Each side's own copy
//! gets a mark after its name. The marked columns are known once the join is bound, and the query is
//! then bound again, with the mark in each `l.k` and the copies left out of `*`.

use datafusion_common::{Column, JoinType, TableReference};
use datafusion_expr::planner::RelationPlannerContext;
use datafusion_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use lakebed_format::{Error, lock};
use sqlparser::ast::{
    self, Join, JoinConstraint, JoinOperator, Select, SelectItem, Spanned, TableFactor, TableWithJoins,
};
use sqlparser::tokenizer::Span;

use super::Shared;
use super::names::{Names, REPEAT_MARK};
use crate::error::external;
use crate::functions::FUNCTIONS;

/// One side's copy of a common column, and the text of the join that hides it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Hidden {
    join: Span,
    table: String,
    column: String,
}

/// The name of `table`'s own copy of `column`. No other column of the join has it.
pub(super) fn marked_name(table: &str, column: &str) -> String {
    format!("{column}{REPEAT_MARK}{table}")
}

fn merging(join: &Join) -> Option<(JoinType, &JoinConstraint)> {
    use JoinOperator::*;
    let (kind, constraint) = match &join.join_operator {
        Join(constraint) | Inner(constraint) => (JoinType::Inner, constraint),
        Left(constraint) | LeftOuter(constraint) => (JoinType::Left, constraint),
        Right(constraint) | RightOuter(constraint) => (JoinType::Right, constraint),
        FullOuter(constraint) => (JoinType::Full, constraint),
        _ => return None,
    };
    matches!(constraint, JoinConstraint::Using(_) | JoinConstraint::Natural).then_some((kind, constraint))
}

/// Puts each such join in brackets of its own, so that it reaches the relation planner.
pub(super) fn isolate(from: &mut TableWithJoins) {
    let bracket = |from: &mut TableWithJoins| {
        let inner =
            TableWithJoins { relation: from.relation.clone(), joins: std::mem::take(&mut from.joins) };
        from.relation = TableFactor::NestedJoin { table_with_joins: Box::new(inner), alias: None };
    };
    for table in [&mut from.relation].into_iter().chain(from.joins.iter_mut().map(|join| &mut join.relation))
    {
        if let TableFactor::NestedJoin { table_with_joins: inner, .. } = table
            && !is_isolated(inner)
        {
            isolate(inner);
        }
    }
    for mut join in std::mem::take(&mut from.joins) {
        match &join.join_operator {
            JoinOperator::Semi(constraint) => join.join_operator = JoinOperator::LeftSemi(constraint.clone()),
            JoinOperator::Anti(constraint) => join.join_operator = JoinOperator::LeftAnti(constraint.clone()),
            _ => {}
        }
        let merges = merging(&join).is_some();
        if merges && !from.joins.is_empty() {
            bracket(from);
        }
        from.joins.push(join);
        if merges {
            bracket(from);
        }
    }
}

pub(super) fn is_isolated(from: &TableWithJoins) -> bool {
    matches!(&from.joins[..], [join] if merging(join).is_some())
}

/// The tables in one FROM clause, and the columns that its joins hide.
#[derive(Default)]
pub(super) struct FromClause {
    tables: Vec<String>,
    hidden: Vec<Hidden>,
}

impl FromClause {
    pub fn of(select: &Select, names: &Names) -> Self {
        let mut clause = Self::default();
        select.from.iter().filter(|_| !names.hidden.is_empty()).for_each(|from| clause.add(from, names));
        clause
    }

    fn add(&mut self, from: &TableWithJoins, names: &Names) {
        if is_isolated(from) {
            let span = from.span();
            self.hidden.extend(names.hidden.iter().filter(|hidden| hidden.join == span).cloned());
        }
        for table in [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation)) {
            match table {
                TableFactor::NestedJoin { table_with_joins, .. } => self.add(table_with_joins, names),
                TableFactor::Table { alias: Some(alias), .. }
                | TableFactor::Derived { alias: Some(alias), .. } => {
                    self.tables.push(names.key(&alias.name.value))
                }
                TableFactor::Table { name, .. } => self.tables.extend(
                    name.0.last().and_then(|last| last.as_ident()).map(|last| names.key(&last.value)),
                ),
                _ => {}
            }
        }
    }

    /// Whether the name is of a hidden column, if the innermost of `clauses` with its table says so.
    pub fn hides(clauses: &[Self], parts: &[ast::Ident], names: &Names) -> bool {
        let [.., table, column] = parts else { return false };
        let (place, table, column) = (column.span.start, names.key(&table.value), names.key(&column.value));
        let is_it = |hidden: &Hidden| {
            hidden.table == table
                && hidden.column == column
                && !(hidden.join.start..hidden.join.end).contains(&place)
        };
        clauses
            .iter()
            .rfind(|clause| clause.tables.contains(&table))
            .is_some_and(|clause| clause.hidden.iter().any(is_it))
    }

    pub fn leave_out_of_wildcards(&self, select: &mut Select) {
        let column = |hidden: &Hidden| ast::Ident::new(marked_name(&hidden.table, &hidden.column)).into();
        for item in select.projection.iter_mut().filter(|_| !self.hidden.is_empty()) {
            let SelectItem::Wildcard(options) = item else { continue };
            let mut all: Vec<ast::ObjectName> = match options.opt_exclude.take() {
                Some(ast::ExcludeSelectItem::Single(name)) => vec![name],
                Some(ast::ExcludeSelectItem::Multiple(names)) => names,
                None => Vec::new(),
            };
            let excepted = options
                .opt_except
                .take()
                .into_iter()
                .flat_map(|except| [except.first_element].into_iter().chain(except.additional_elements));
            all.extend(excepted.map(Into::into).chain(self.hidden.iter().map(column)));
            options.opt_exclude = Some(ast::ExcludeSelectItem::Multiple(all));
        }
    }
}

impl Shared {
    pub(super) fn merging_join(
        &self,
        from: &TableWithJoins,
        context: &mut dyn RelationPlannerContext,
    ) -> datafusion_common::Result<LogicalPlan> {
        // The columns of a subquery without an alias have no qualifier to tell them apart by.
        let qualified = |side: usize, plan: LogicalPlan| {
            let is_nameless = plan.schema().iter().all(|(table, _)| table.is_none());
            if is_nameless {
                LogicalPlanBuilder::from(plan)
                    .alias(TableReference::bare(format!("{REPEAT_MARK}{side}")))?
                    .build()
            } else {
                Ok(plan)
            }
        };
        let sides = [
            qualified(0, context.plan(from.relation.clone())?)?,
            qualified(1, context.plan(from.joins[0].relation.clone())?)?,
        ];
        let [left, right] = sides.each_ref().map(|side| side.schema().columns());
        let table = |column: &Column| column.relation.as_ref().map(|table| table.table().to_owned());
        let right_tables: Vec<_> = right.iter().filter_map(table).collect();
        if let Some(name) = left.iter().filter_map(table).find(|name| right_tables.contains(name)) {
            return Err(external(Error::invalid(format!(
                "the name {name} stands for several tables; give each an alias"
            ))));
        }
        let (kind, common): (_, Vec<String>) = match merging(&from.joins[0]) {
            Some((kind, JoinConstraint::Using(names))) => (
                kind,
                names.iter().filter_map(|name| Some(name.0.last()?.as_ident()?.value.clone())).collect(),
            ),
            other => {
                let is_common = |name: &String| {
                    !name.contains(REPEAT_MARK) && right.iter().any(|column| column.name == *name)
                };
                (
                    other.map_or(JoinType::Inner, |(kind, _)| kind),
                    left.iter().map(|column| column.name.clone()).filter(is_common).collect(),
                )
            }
        };
        let marked = |column: &Column| match common.contains(&column.name) {
            true => {
                let table = column.relation.as_ref().map_or("", TableReference::table);
                Column::new(column.relation.clone(), marked_name(table, &column.name))
            }
            false => column.clone(),
        };
        let place = from.span().end;
        let qualifier = TableReference::bare(format!("{REPEAT_MARK}{}:{}", place.line, place.column));
        let copy = |name: &String, side: usize| match [&left, &right][side]
            .iter()
            .filter(|column| column.name == *name)
            .collect::<Vec<_>>()[..]
        {
            [column] => Ok(Expr::Column(marked(column))),
            _ => Err(external(Error::invalid(format!(
                "each side of the join needs exactly one column {name}"
            )))),
        };
        let (mut merged, mut equalities) = (Vec::new(), Vec::new());
        for name in &common {
            let (a, b) = (copy(name, 0)?, copy(name, 1)?);
            equalities.push(a.clone().eq(b.clone()));
            let value = match kind {
                JoinType::Full => FUNCTIONS.scalar["coalesce"].call(vec![a, b]),
                JoinType::Right => b,
                _ => a,
            };
            merged.push(value.alias_qualified(Some(qualifier.clone()), name));
        }
        let mut inputs = Vec::new();
        for (plan, columns) in sides.into_iter().zip([&left, &right]) {
            let rename = |column: &Column| {
                Expr::Column(column.clone()).alias_qualified(column.relation.clone(), marked(column).name)
            };
            inputs.push(LogicalPlanBuilder::from(plan).project(columns.iter().map(rename))?.build()?);
            for column in columns {
                match (&column.relation, common.contains(&column.name)) {
                    (None, true) => continue,
                    (Some(table), true) if table.table().starts_with(REPEAT_MARK) => continue,
                    (Some(table), true) => lock(&self.names).hide(Hidden {
                        join: from.span(),
                        table: table.table().to_owned(),
                        column: column.name.clone(),
                    }),
                    _ => {}
                }
                merged.push(Expr::Column(marked(column)));
            }
        }
        equalities.extend(equalities.is_empty().then(|| datafusion_expr::lit(true)));
        LogicalPlanBuilder::from(inputs.remove(0))
            .join_on(inputs.remove(0), kind, equalities)?
            .project(merged)?
            .build()
    }
}

//! SELECT, whose clauses take effect in the order of the standard.

use lakebed_format::{Comparison, Error, Result};
use sqlparser::ast::{self, Distinct, SelectFlavor};

use super::aliases::Alias;
use super::column_patterns::{for_all_columns, with_columns_listed};
use super::deferred::Step;
use super::level::Clause;
use super::{Binder, Rows, refuse};
use crate::logical::{Expr, Operator, Plan, SortKey};

/// The expressions of a SELECT that are computed after its grouping.
pub(super) struct Results {
    pub items: Vec<Expr>,
    having: Option<Expr>,
    qualify: Option<Expr>,
    distinct_on: Vec<Expr>,
    order: Vec<SortKey>,
}

impl Results {
    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let keys = self.order.iter_mut().map(|key| &mut key.value);
        self.items
            .iter_mut()
            .chain(&mut self.having)
            .chain(&mut self.qualify)
            .chain(&mut self.distinct_on)
            .chain(keys)
    }
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &ast::Select, order_by: Option<&ast::OrderBy>) -> Result<Rows> {
        let ast::Select {
            select_token: _,
            // Hints are comments, and change no result.
            optimizer_hints: _,
            distinct,
            select_modifiers,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = select;
        refuse([
            (select_modifiers.is_some(), "a modifier of SELECT"),
            (exclude.is_some(), "EXCLUDE after the select list"),
            (into.is_some(), "SELECT INTO"),
            (prewhere.is_some(), "PREWHERE"),
            (!connect_by.is_empty(), "CONNECT BY"),
            (!cluster_by.is_empty(), "CLUSTER BY"),
            (!distribute_by.is_empty(), "DISTRIBUTE BY"),
            (!sort_by.is_empty(), "SORT BY"),
            (value_table_mode.is_some(), "SELECT AS STRUCT or AS VALUE"),
        ])?;
        let everything = [ast::SelectItem::Wildcard(Default::default())];
        let projection =
            if *flavor == SelectFlavor::FromFirstNoSelect { &everything[..] } else { projection };
        let (mut plan, names) = self.from(from, lateral_views)?;
        let projection = &*with_columns_listed(projection, &names)?;
        let selection = selection.as_ref().map(|condition| for_all_columns(condition, &names)).transpose()?;
        let rows = self.within(names, Clause::Other("WHERE"), |binder| {
            binder.level().aliases =
                selection.as_ref().map(|_| Alias::all_of(projection)).unwrap_or_default();
            if let Some(condition) = binder.condition_in(Clause::Other("WHERE"), selection.as_deref())? {
                plan = binder.level().deferred.filter(plan, &condition);
            }
            binder.level().aliases.clear();
            binder.level().has_group_by =
                !matches!(group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty());
            binder.level().written_keys = super::grouping::written_keys(group_by, projection);
            binder.name_windows(named_window)?;
            let written = binder.select_list(projection)?;
            let sets = binder.group_by(group_by, &written)?;
            let having = binder.condition_in(Clause::Having, having.as_ref())?;
            let qualify = binder.condition_in(Clause::Qualify, qualify.as_ref())?;
            binder.level().clause = Clause::OrderBy;
            let distinct_on = match distinct {
                Some(Distinct::On(keys)) => {
                    keys.iter().map(|key| binder.item_or_expression(key, &written)).collect::<Result<_>>()?
                }
                Some(Distinct::Distinct | Distinct::All) | None => Vec::new(),
            };
            let order = binder.order_by(order_by, &written)?;
            let (names, items) =
                binder.level().items.iter().map(|item| (item.name.clone(), item.value.clone())).unzip();
            let mut results = Results { items, having, qualify, distinct_on, order };
            let level = binder.level();
            // As in MySQL, HAVING filters the rows of a query that selects columns and groups nothing.
            let selects_columns =
                level.deferred.reads_of(&results.items).iter().any(|column| level.names.has(column));
            if sets.is_some()
                || (results.having.is_some() && !selects_columns)
                || !level.aggregates.is_empty()
                || !level.groupings.is_empty()
            {
                plan = level.grouped(plan, sets.unwrap_or(vec![Vec::new()]), &mut results)?;
            }
            binder.finish(plan, results, names, *distinct == Some(Distinct::Distinct))
        })?;
        let Some(ast::Top { with_ties, percent, quantity }) = top else { return Ok(rows) };
        refuse([(*percent, "TOP … PERCENT")])?;
        let take = match quantity {
            Some(ast::TopQuantity::Constant(count)) => Some(*count as usize),
            Some(ast::TopQuantity::Expr(count)) => self.row_count(Some(count), "TOP")?,
            None => None,
        };
        Ok(Rows { plan: super::query::first_rows(rows.plan, 0, take, *with_ties)?, ..rows })
    }

    fn condition_in(&mut self, clause: Clause, written: Option<&ast::Expr>) -> Result<Option<Expr>> {
        self.level().clause = clause;
        written.map(|written| self.condition(written, clause.name())).transpose()
    }

    /// All that follows the grouping.
    fn finish(
        &mut self,
        mut plan: Plan,
        results: Results,
        names: Vec<String>,
        is_distinct: bool,
    ) -> Result<Rows> {
        let Results { items, having, qualify, distinct_on, mut order } = results;
        let deferred = &mut self.level().deferred;
        if let Some(having) = having {
            let later = deferred.columns_of(|step| step.is_window() || step.is_unnest());
            if !deferred.reads_of([&having]).is_disjoint(&later) {
                return Err(Error::invalid(
                    "HAVING cannot use a window function or unnest(); filter by a window function in QUALIFY",
                ));
            }
            plan = deferred.filter(plan, &having);
        }
        let windows = deferred.columns_of(Step::is_window);
        if qualify.is_some() && windows.is_empty() {
            return Err(Error::invalid("QUALIFY needs a window function, in itself or in the select list"));
        }
        plan = deferred.provide(plan, windows);
        if let Some(qualify) = qualify {
            plan = deferred.filter(plan, &qualify);
        }
        plan = deferred.provide(plan, deferred.columns_of(Step::is_unnest));
        let (mut plan, mut columns) = deferred.project(plan, items.clone());
        let before = plan.column_set();
        if is_distinct {
            (plan, columns) = plan.distinct(&columns);
        }
        // What is selected is not computed again for the order.
        let selected =
            |value: &Expr| Some(Expr::from(&columns[items.iter().position(|item| item == value)?]));
        let mut reuse =
            |value: &Expr| value.replace(&mut |part| selected(part).filter(|_| part.as_literal().is_none()));
        deferred.rewrite(&mut reuse);
        order.retain(|key| key.value.as_literal().is_none());
        order.iter_mut().for_each(|key| key.value = reuse(&key.value));
        let keys = || order.iter().map(|key| &key.value);
        if is_distinct && let Some(lost) = deferred.reads_of(keys()).intersection(&before).next() {
            return Err(Error::invalid(format!(
                "with SELECT DISTINCT, ORDER BY can use only what is selected, which {} is not",
                lost.label()
            )));
        }
        let distinct_on: Vec<Expr> = distinct_on.iter().map(reuse).collect();
        plan = deferred.provide(plan, keys().chain(&distinct_on).flat_map(Expr::columns).collect());
        if !distinct_on.is_empty() {
            let (numbered, number) = plan.numbered(distinct_on, order.clone());
            plan = numbered.filter(vec![Expr::from(number).compare(Comparison::Equal, Expr::integer(1))]);
        }
        if !order.is_empty() {
            plan = plan.then(Operator::Sort(order));
        }
        Ok(Rows { plan, columns, names })
    }
}

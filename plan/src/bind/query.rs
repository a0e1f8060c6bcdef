//! A query around its body: WITH, ORDER BY and LIMIT.

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use lakebed_format::convert::convert;
use lakebed_format::{Comparison, Error, Result};
use sqlparser::ast::{self, LimitClause, OrderByKind, OrderBySort, SetExpr};

use super::level::{Clause, Item};
use super::names::Names;
use super::{Binder, Rows, refuse};
use crate::logical::{Column, Expr, Literal, Operator, Plan, SortKey, Window, WindowCall, WindowFunction};
use crate::types::interval_length;

/// The direction of a key, and the place of NULL, which is above all values unless the key says otherwise.
fn sort_options(ast::OrderByOptions { sort, nulls_first }: &ast::OrderByOptions) -> Result<SortOptions> {
    refuse([(matches!(sort, Some(OrderBySort::Using(_))), "ORDER BY … USING")])?;
    let descending = matches!(sort, Some(OrderBySort::Desc));
    Ok(SortOptions { descending, nulls_first: nulls_first.unwrap_or(descending) })
}

/// `query` without the brackets around it that hold no clauses.
fn unbracketed(body: &SetExpr) -> &SetExpr {
    match body {
        SetExpr::Query(inner) if is_bare(inner) => unbracketed(&inner.body),
        _ => body,
    }
}

/// At most `take` rows after the first `skip`, and with `keeps_ties` all that are equal to the last in the order.
pub(super) fn first_rows(plan: Plan, skip: usize, take: Option<usize>, keeps_ties: bool) -> Result<Plan> {
    let Some(count @ 1..) = take.filter(|_| keeps_ties) else {
        return Ok(if skip == 0 && take.is_none() {
            plan
        } else {
            plan.then(Operator::Limit { skip, take })
        });
    };
    let Operator::Sort(order) = plan.operator().clone() else {
        return Err(Error::invalid("WITH TIES needs an ORDER BY"));
    };
    let (rows, keys) = plan.input().clone().with_columns(order.iter().map(|key| key.value.clone()));
    let order =
        Vec::from_iter(order.iter().zip(keys).map(|(key, column)| SortKey { value: column.into(), ..*key }));
    let rank = Column::new("rank()", DataType::Int64);
    let calls =
        vec![(rank.clone(), WindowCall { function: WindowFunction::Rank, ..WindowCall::row_number() })];
    let last = Expr::integer(i64::try_from(skip.saturating_add(count)).unwrap_or(i64::MAX));
    let ranked = rows.then(Operator::Window(Window { partition: Vec::new(), order: order.clone(), calls }));
    let kept = ranked.filter(vec![Expr::from(rank).compare(Comparison::LessOrEqual, last)]);
    first_rows(kept.then(Operator::Sort(order)), skip, None, false)
}

fn is_bare(query: &ast::Query) -> bool {
    matches!(query, ast::Query {
        with: None, body: _, order_by: None, limit_clause: None, fetch: None, locks, for_clause: None, settings: None,
        format_clause: None, pipe_operators,
    } if locks.is_empty() && pipe_operators.is_empty())
}

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Rows> {
        self.query_of_cte(query, None)
    }

    /// Binds `query`. If it is that of a CTE which may refer to itself, `itself` is that CTE's name.
    pub(super) fn query_of_cte(
        &mut self,
        query: &ast::Query,
        itself: Option<&ast::TableAlias>,
    ) -> Result<Rows> {
        self.planner.context.resources.cancellation.check()?;
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse([
            (!locks.is_empty(), "FOR UPDATE or FOR SHARE"),
            (for_clause.is_some(), "FOR XML or FOR JSON"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "the operator |>"),
        ])?;
        let outer_ctes = self.ctes.len();
        with.iter().try_for_each(|with| self.with(with))?;
        let rows = match (unbracketed(body), itself) {
            (SetExpr::Select(select), _) => self.select(select, order_by.as_ref())?,
            (body, Some(itself)) => {
                self.recursive_body(body, itself).and_then(|rows| self.sorted(rows, order_by.as_ref()))?
            }
            (body, None) => self.body(body).and_then(|rows| self.sorted(rows, order_by.as_ref()))?,
        };
        let plan = self.limited(rows.plan, limit_clause.as_ref(), fetch.as_ref())?;
        self.ctes.truncate(outer_ctes);
        Ok(Rows { plan, ..rows })
    }

    pub(super) fn body(&mut self, body: &SetExpr) -> Result<Rows> {
        match body {
            SetExpr::Select(select) => self.select(select, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                self.set_operation(left, *op, *set_quantifier, right)
            }
            SetExpr::Values(values) => self.values(values),
            SetExpr::Insert(_)
            | SetExpr::Update(_)
            | SetExpr::Delete(_)
            | SetExpr::Merge(_)
            | SetExpr::Table(_) => Err(Error::unsupported("a statement within a query")),
        }
    }

    /// `rows` in an order that refers to their columns alone.
    fn sorted(&mut self, rows: Rows, order_by: Option<&ast::OrderBy>) -> Result<Rows> {
        if order_by.is_none() {
            return Ok(rows);
        }
        let names = Names::of_table(Vec::new(), false, rows.names.clone(), &rows.columns);
        self.within(names, Clause::Other("the ORDER BY of a set operation"), |binder| {
            let items = rows
                .names
                .iter()
                .zip(&rows.columns)
                .map(|(name, column)| Item { name: name.clone(), value: column.into() });
            binder.level().items = items.collect();
            let keys = binder.order_by(order_by, &[])?;
            let plan = binder
                .level()
                .deferred
                .provide(rows.plan, keys.iter().flat_map(|key| key.value.columns()).collect());
            Ok(Rows { plan: plan.then(Operator::Sort(keys)), ..rows })
        })
    }

    /// The keys of a query's ORDER BY. `written` has the text of those columns of the select list that have one.
    pub(super) fn order_by(
        &mut self,
        order_by: Option<&ast::OrderBy>,
        written: &[Option<&ast::Expr>],
    ) -> Result<Vec<SortKey>> {
        let Some(ast::OrderBy { kind, interpolate }) = order_by else { return Ok(Vec::new()) };
        refuse([(interpolate.is_some(), "INTERPOLATE")])?;
        match kind {
            OrderByKind::All(options) => {
                let options = sort_options(options)?;
                Ok(self
                    .level()
                    .items
                    .iter()
                    .map(|item| SortKey { value: interval_length(item.value.clone()), options })
                    .collect())
            }
            OrderByKind::Expressions(keys) => {
                self.sort_keys(keys, |binder, key| binder.item_or_expression(key, written))
            }
        }
    }

    /// Sort keys whose values `bind` gives.
    pub(super) fn sort_keys(
        &mut self,
        keys: &[ast::OrderByExpr],
        mut bind: impl FnMut(&mut Self, &ast::Expr) -> Result<Expr>,
    ) -> Result<Vec<SortKey>> {
        let key = |ast::OrderByExpr { expr, options, with_fill }: &ast::OrderByExpr| {
            refuse([(with_fill.is_some(), "WITH FILL")])?;
            Ok(SortKey { value: interval_length(bind(self, expr)?), options: sort_options(options)? })
        };
        keys.iter().map(key).collect()
    }

    fn limited(
        &mut self,
        plan: Plan,
        limit: Option<&LimitClause>,
        fetch: Option<&ast::Fetch>,
    ) -> Result<Plan> {
        let (take, skip) = match limit {
            None => (None, None),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse([(!limit_by.is_empty(), "LIMIT BY")])?;
                (limit.as_ref(), offset.as_ref().map(|ast::Offset { value, rows: _ }| value))
            }
        };
        let skip = self.row_count(skip, "OFFSET")?.unwrap_or(0);
        let take = match fetch {
            None => self.row_count(take, "LIMIT")?,
            Some(ast::Fetch { with_ties: _, percent, quantity }) => {
                refuse([(take.is_some(), "FETCH beside LIMIT"), (*percent, "FETCH … PERCENT")])?;
                if quantity.is_some() { self.row_count(quantity.as_ref(), "FETCH")? } else { Some(1) }
            }
        };
        first_rows(plan, skip, take, fetch.is_some_and(|fetch| fetch.with_ties))
    }

    /// The number after LIMIT or OFFSET. NULL means that there is none.
    pub(super) fn row_count(
        &mut self,
        written: Option<&ast::Expr>,
        clause: &'static str,
    ) -> Result<Option<usize>> {
        let Some(written) = written else { return Ok(None) };
        self.infer_count(written);
        let value = self.constant(written, clause)?;
        if value.is_null() {
            return Ok(None);
        }
        let is_number = value.0.data_type().is_numeric() || value.0.data_type().is_string();
        let count = convert(&value.0, &DataType::Int64)
            .ok()
            .filter(|_| is_number)
            .and_then(|count| Literal(count).as_integer());
        let count = count.and_then(|count| usize::try_from(count).ok());
        count.map(Some).ok_or_else(|| {
            Error::invalid(format!("{clause} needs a number of rows that is not negative, not {written}"))
        })
    }

    /// The value of an expression that must be known before the query runs.
    pub(super) fn constant(&mut self, written: &ast::Expr, place: &'static str) -> Result<Literal> {
        let value =
            self.within(Names::default(), Clause::Other(place), |binder| binder.expression(written))?;
        if !value.columns().is_empty() || value.has_scalar() || value.is_volatile() {
            return Err(Error::invalid(format!("{place} needs a constant, not {written}")));
        }
        crate::lower::evaluate(&value)
    }
}

//! Readies a parsed query for DataFusion's planner: names its columns, puts names in lower case,
//! and refuses the clauses that the planner would silently drop.

use std::collections::HashSet;
use std::ops::ControlFlow;

use lakebed_format::{Error, Result};
use sqlparser::ast::*;

use super::names::{Names, REPEAT_MARK};
use super::qualifiers::Qualifiers;
use super::using::{self, FromClause};
use crate::functions::everyday::PARAMETER;

pub(super) fn prepare(tree: &mut impl VisitMut, place: &[String; 2], names: &mut Names) -> Result<()> {
    tree.visit(&mut Prepare(names, Vec::new(), Qualifiers::new(place))).break_value().map_or(Ok(()), Err)
}

/// It holds the FROM clauses around the place that it is at.
struct Prepare<'a>(&'a mut Names, Vec<FromClause>, Qualifiers<'a>);

fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> ControlFlow<Error> {
    match clauses.into_iter().find(|(is_present, _)| *is_present) {
        Some((_, name)) => ControlFlow::Break(Error::unsupported(name)),
        None => ControlFlow::Continue(()),
    }
}

fn stop_at_error(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

/// `name(argument)`.
pub(super) fn call(name: &str, argument: Expr) -> Expr {
    let args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))];
    Expr::Function(Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub(super) fn column_name(expression: &Expr) -> Option<&Ident> {
    match expression {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        _ => None,
    }
}

/// Orders by the position of a selected expression: under DISTINCT, the planner misses one with an alias.
fn order_by_position(query: &mut Query) {
    let (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(keys), .. })) =
        (&*query.body, &mut query.order_by)
    else {
        return;
    };
    let selected = select.projection.iter().map_while(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    });
    for key in keys.iter_mut().filter(|key| {
        select.distinct == Some(Distinct::Distinct)
            && !matches!(key.expr, Expr::Identifier(_) | Expr::Value(_))
    }) {
        if let Some(position) = selected.clone().position(|expression| *expression == key.expr) {
            key.expr = Expr::value(Value::Number((position + 1).to_string(), false));
        }
    }
}

impl Prepare<'_> {
    fn read_from(&self, select: &mut Select) -> FromClause {
        select.from.iter_mut().for_each(using::isolate);
        FromClause::of(select, self.0)
    }
}

impl VisitorMut for Prepare<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        order_by_position(query);
        self.2.ctes.extend(
            query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| cte.alias.name.value.clone()),
        );
        self.2.enter(query.body.as_select());
        // ORDER BY stands outside the SELECT whose tables it names.
        self.1.push(if let SetExpr::Select(select) = &mut *query.body {
            self.read_from(select)
        } else {
            FromClause::default()
        });
        if let Some(with) = &mut query.with {
            with.cte_tables.iter_mut().for_each(|cte| super::cte::prepare(cte, with.recursive));
        }
        if let Some(fetch) = query.fetch.take_if(|fetch| !fetch.percent && !fetch.with_ties) {
            let count = fetch.quantity.unwrap_or_else(|| Expr::value(Value::Number("1".to_owned(), false)));
            match query.limit_clause.get_or_insert(LimitClause::LimitOffset {
                limit: None,
                offset: None,
                limit_by: Vec::new(),
            }) {
                LimitClause::LimitOffset { limit: limit @ None, .. } => *limit = Some(count),
                _ => return refuse([(true, "FETCH beside LIMIT")]),
            }
        }
        refuse([
            (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE"),
            (query.for_clause.is_some(), "FOR XML or FOR JSON"),
            (query.fetch.is_some(), "FETCH … PERCENT or WITH TIES"),
            (
                !matches!(
                    *query.body,
                    SetExpr::Select(_)
                        | SetExpr::Query(_)
                        | SetExpr::SetOperation { .. }
                        | SetExpr::Values(_)
                ),
                "a statement within a query or after WITH (put WITH into the statement's own query)",
            ),
        ])
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.1.pop();
        self.2.leave();
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<Error> {
        self.1.pop();
        self.2.leave();
        ControlFlow::Continue(())
    }

    /// An expression is named by its text. The planner wants names to differ, so repeats get a mark.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        let from = self.read_from(select);
        from.leave_out_of_wildcards(select);
        self.1.push(from);
        self.2.enter(Some(select));
        for item in &mut select.projection {
            if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) = item
            {
                let mut parts = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
                stop_at_error(self.2.complete(&mut parts, 0))?;
                *name = parts.into();
            }
        }
        if let GroupByExpr::Expressions(keys, modifiers) = &mut select.group_by {
            let each = || keys.iter().map(|key| vec![key.clone()]).collect();
            match std::mem::take(modifiers)[..] {
                [] => {}
                [GroupByWithModifier::Rollup] => *keys = vec![Expr::Rollup(each())],
                [GroupByWithModifier::Cube] => *keys = vec![Expr::Cube(each())],
                [ref modifier, ..] => {
                    return ControlFlow::Break(Error::unsupported(format!("GROUP BY … {modifier}")));
                }
            }
        }
        let has_wildcard = select
            .projection
            .iter()
            .any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)));
        let mut taken = HashSet::new();
        for (position, item) in select.projection.iter_mut().enumerate() {
            let (mut name, is_column) = match &*item {
                SelectItem::ExprWithAlias { alias, .. } => (alias.value.clone(), false),
                SelectItem::UnnamedExpr(expression) => column_name(expression)
                    .map_or_else(|| (expression.to_string(), false), |name| (name.value.clone(), true)),
                _ => continue,
            };
            if !taken.insert(self.0.key(&name)) || (is_column && has_wildcard) {
                name = format!("{name}{REPEAT_MARK}{position}");
            } else if is_column
                && !matches!(item, SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) if FromClause::hides(&self.1, parts, self.0))
            {
                continue;
            }
            if !is_column {
                self.0.note(&name);
            }
            if let SelectItem::ExprWithAlias { expr, .. } | SelectItem::UnnamedExpr(expr) = item {
                *item = SelectItem::ExprWithAlias {
                    expr: std::mem::replace(expr, Expr::value(Value::Null)),
                    alias: Ident::with_quote('"', name),
                };
            }
        }
        refuse([
            (select.into.is_some(), "SELECT INTO"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        ])
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. } = table
        {
            alias.columns.iter().for_each(|column| drop(self.0.note(&column.name.value)));
        }
        match table {
            TableFactor::Table { sample, partitions, with_ordinality, .. } => refuse([
                (sample.is_some(), "TABLESAMPLE"),
                (!partitions.is_empty(), "PARTITION (…) after a table"),
                (*with_ordinality, "WITH ORDINALITY"),
            ]),
            TableFactor::Derived { sample, .. } => refuse([(sample.is_some(), "TABLESAMPLE")]),
            _ => ControlFlow::Continue(()),
        }
    }

    /// A number with an exponent, or with more digits than a decimal holds, is a double.
    fn post_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Error> {
        refuse([(matches!(expression, Expr::Collate { .. }), "COLLATE")])?;
        // The value comes in while the query is bound, so that its type counts like a literal's.
        if let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) = expression {
            let Some(number) = name.strip_prefix('$').filter(|number| number.parse::<u16>().is_ok()) else {
                return ControlFlow::Break(Error::unsupported(format!(
                    "the parameter {name} ($1, $2 and so on are)"
                )));
            };
            *expression = call(PARAMETER, Expr::value(Value::Number(number.to_owned(), false)));
        }
        // In a window frame the planner takes only `INTERVAL '2' DAY`.
        if let Expr::Interval(interval) = expression
            && let Expr::Value(ValueWithSpan { value, .. }) = &mut *interval.value
            && let Value::Number(digits, _) = value
        {
            *value = Value::SingleQuotedString(std::mem::take(digits));
        }
        if let Expr::CompoundIdentifier(parts) = expression
            && FromClause::hides(&self.1, parts, self.0)
            && let [.., table, column] = &mut parts[..]
        {
            column.value = using::marked_name(&table.value, &column.value);
        }
        if let Expr::CompoundIdentifier(parts) = expression {
            stop_at_error(self.2.complete(parts, 1))?;
        }
        if let Expr::RLike { negated, expr, pattern, .. } = expression {
            let op = if *negated { BinaryOperator::PGRegexNotMatch } else { BinaryOperator::PGRegexMatch };
            *expression = Expr::BinaryOp { left: expr.clone(), op, right: pattern.clone() };
        }
        if let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) = expression
            && (digits.contains(['e', 'E'])
                || digits.trim_start_matches('0').bytes().filter(u8::is_ascii_digit).count() > 38)
        {
            let value = Value::SingleQuotedString(digits.replace('_', "")).with_empty_span();
            *expression = Expr::TypedString(TypedString {
                data_type: DataType::DoublePrecision,
                value,
                uses_odbc_syntax: false,
            });
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_ident(&mut self, name: &mut Ident) -> ControlFlow<Error> {
        // The keys of a struct literal are in single quotes, and are no names to look up.
        if name.quote_style != Some('\'') {
            name.value = self.0.key(&name.value);
        }
        ControlFlow::Continue(())
    }
}

//! Composes `failed_rows_query`, which must give the rows that a check has counted, in any session and at any later time.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use lakebed_format::Result;
use lakebed_format::convert::convert;
use lakebed_plan::logical::{Expr, Function, Literal, Operator, Plan, in_zone};
use lakebed_plan::{Bound, Planner};
use lakebed_syntax::compose::{reads_anything, string};
use lakebed_syntax::parse_query;
use lakebed_table::engine::EngineTable;
use lakebed_txlog::{Object, RuleDefinition, RuleTest};
use sqlparser::ast;

use super::counting::{Subject, reads_other_tables};
use super::pinning::{Pin, pinned};
use super::queries;

/// The zones that are farthest ahead of UTC and farthest behind it.
const EXTREME_ZONES: [&str; 2] = ["Etc/GMT-14", "Etc/GMT+12"];

/// The text that gives the rows of `subject` which fail `rule`. There is none if those rows cannot be had again.
pub(super) fn failed_rows_query(
    planner: &Planner,
    object: &Object,
    rule: &RuleDefinition,
    subject: &Subject,
) -> Result<Option<String>> {
    let (Some(sql), Some(version)) = (queries::failed_rows(rule, &subject.path), subject.version) else {
        return Ok(None);
    };
    let (search_path, zone) = (&rule.settings.context, &rule.settings.time_zone);
    let planner = planner.with_catalog(planner.catalog.as_owner_of(object)?).for_stored(search_path, zone);
    let sql = pinned(&planner, &sql, Pin { version, is_past: subject.is_past })?;
    let query = parse_query(&sql)?;
    let bound = planner.bind(&query)?;
    if bound.reads.is_unrepeatable || !bound.reads.tables.is_empty() {
        return Ok(None);
    }
    // Rows expire in old versions too. That only shortens the result of a rule which looks at one row at a time, but it
    // could make another rule give rows that it has not counted.
    if queries::row_condition(&rule.test).is_none() || reads_other_tables(&rule.test) {
        for table in &bound.reads.earlier {
            if table.has_ttl()? {
                return Ok(None);
            }
        }
    }
    if matches!(rule.test, RuleTest::NotNull(_) | RuleTest::Unique(_)) {
        return Ok(Some(sql));
    }
    let own = constants(&bound)?;
    let binds_alike = |search_path: &[String; 2], zone: &str| {
        let other = planner.for_stored(search_path, zone).bind(&query);
        other.and_then(|other| constants(&other)).is_ok_and(|other| other == own)
    };
    if !binds_alike(&Default::default(), zone) {
        return Ok(None);
    }
    let needs_zone = computes_with_instants(&bound)
        || computes_a_constant_instant(&planner, &query)
        || !EXTREME_ZONES.iter().all(|zone| binds_alike(search_path, zone));
    Ok(Some(if needs_zone { format!("SET timezone = {}; {sql}", string(zone)) } else { sql }))
}

fn nodes(bound: &Bound) -> impl Iterator<Item = &Plan> {
    bound.query.plans().flat_map(Plan::nodes)
}

/// What binding may have derived from the session: the literals of a plan, with instants in UTC, and the names of its
/// functions, which include their settings.
fn constants(bound: &Bound) -> Result<Vec<Expr>> {
    let expressions = Vec::from_iter(nodes(bound).flat_map(|node| node.operator().expressions()));
    let mut parts = Vec::new();
    for expression in &expressions {
        expression.visit(&mut |part| parts.push(part));
    }
    let constant = |part: &Expr| match (part.as_literal(), part.as_call()) {
        (Some(Literal(value)), _) => {
            let in_utc = convert(value, &in_zone(value.data_type(), &"UTC".into()));
            Some(in_utc.map(|value| Expr::Literal(Literal(value))))
        }
        (_, Some((Function::Routine(routine), _))) => Some(Ok(Expr::text(routine.name()))),
        _ => None,
    };
    parts.into_iter().filter_map(constant).collect()
}

fn has_zone(data_type: &DataType) -> bool {
    in_zone(data_type, &"".into()) != *data_type
}

/// Whether `query` computes an instant from constants, of which its plan has only the result. The day before an instant
/// is the same in the extreme zones, but not in a zone whose clocks were changed on that day.
fn computes_a_constant_instant(planner: &Planner, query: &ast::Query) -> bool {
    let check = |part: &ast::Expr| {
        let is_found = matches!(part, ast::Expr::Function(_) | ast::Expr::BinaryOp { .. })
            && !reads_anything(part)
            && planner.constant(part).is_ok_and(|value| has_zone(value.data_type()));
        if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    ast::visit_expressions(query, check).is_break()
}

/// Whether a plan does more with instants than to compare them and pass them on, so that their zone may matter.
fn computes_with_instants(bound: &Bound) -> bool {
    let has_instants = |value: &Expr| has_zone(value.data_type());
    let computes = |part: &Expr| match part.as_call() {
        None => false,
        Some((function, arguments)) => {
            use Function::{Case, Compare, InList, IsNotDistinct, IsNull, Let, Scalar};
            !matches!(function, Case | Compare(_) | InList | IsNotDistinct | IsNull | Let(_) | Scalar(_))
                && (has_instants(part) || arguments.iter().any(has_instants))
        }
    };
    nodes(bound).any(|node| {
        // The frame of a window may be a range of days.
        let is_window = matches!(node.operator(), Operator::Window(_));
        let mut values = node.operator().expressions().into_iter();
        values.any(|value| value.any(&computes) || (is_window && has_instants(&value)))
    })
}

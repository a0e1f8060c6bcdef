//! Parses a column of JSON once for all the paths that are read of it, by an operator and by the filters and projections
//! beneath it. The paths must be constants without wildcards, and text that is no JSON must give NULL.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::functions::json::{located, plain_path_of};
use crate::logical::{Column, Expr, Operator, Plan};
use crate::types::fields_of_row;

/// The paths that are read of each column.
type Paths = BTreeMap<Column, BTreeSet<String>>;
/// The JSON at a path of a column, where that is parsed already.
type Parts = HashMap<(Column, String), Expr>;

fn paths_in(expressions: &[Expr]) -> Paths {
    let mut paths = Paths::new();
    for expression in expressions {
        expression.visit(&mut |part| {
            if let Some((Expr::Column(column), path)) = plain_path_of(part) {
                paths.entry(column.clone()).or_default().insert(path.to_owned());
            }
        });
    }
    paths
}

pub(super) fn rewrite(plan: &Plan) -> Plan {
    with_parts(plan, &Paths::new()).0
}

/// The new plan, and the parts that its rows have. The operators above it read the paths of `later`.
fn with_parts(plan: &Plan, later: &Paths) -> (Plan, Parts) {
    match plan.operator() {
        Operator::Scan(scan) => {
            let several = paths_in(&scan.filter).into_iter().filter(|(_, paths)| paths.len() > 1);
            let documents = several.map(|(document, _)| document).collect();
            if !scan.filter.iter().any(|condition| condition.reads_any(&documents)) {
                return (plan.clone(), Parts::new());
            }
            // A condition that can fail may rely on one of those that move out of the scan.
            let mut scan = scan.clone();
            let moved = scan
                .filter
                .extract_if(.., |condition| condition.reads_any(&documents) || condition.can_fail())
                .collect();
            parse_once(&Plan::leaf(Operator::Scan(scan)).filter(moved), later)
        }
        Operator::Filter(_) | Operator::Compute(_) => parse_once(plan, later),
        Operator::Aggregate(_) => (parse_once(plan, &Paths::new()).0, Parts::new()),
        _ => (plan.map_inputs(rewrite), Parts::new()),
    }
}

fn parse_once(plan: &Plan, later: &Paths) -> (Plan, Parts) {
    let own = paths_in(&plan.operator().expressions());
    let mut wanted = later.clone();
    for (document, paths) in &own {
        wanted.entry(document.clone()).or_default().extend(paths.iter().cloned());
    }
    let (input, mut parts) = with_parts(plan.input(), &wanted);
    let mut parsed = Vec::new();
    for (document, paths) in wanted {
        let is_parsed = paths.iter().all(|path| parts.contains_key(&(document.clone(), path.clone())));
        if is_parsed || paths.len() == 1 || !own.contains_key(&document) {
            continue;
        }
        let value = located((&document).into(), &Vec::from_iter(paths.iter().map(String::as_str)));
        let column = Column::new(document.label(), value.data_type().clone());
        let fields = fields_of_row(&(&column).into()).unwrap_or_default();
        parts.extend(paths.into_iter().map(|path| (document.clone(), path)).zip(fields));
        parsed.push((column, value));
    }
    if parts.is_empty() {
        return (plan.map_inputs(|_| input.clone()), parts);
    }
    let mut from_part = |call: &Expr| {
        let (document, path) = plain_path_of(call)?;
        let part = parts.get(&(document.as_column()?.clone(), path.to_owned()))?;
        let mut arguments = [part.clone(), Expr::text("$")].into_iter();
        Some(call.map_arguments(|argument| arguments.next().unwrap_or_else(|| argument.clone())))
    };
    let operator = plan.operator().map_expressions(|expression| expression.replace(&mut from_part));
    (input.compute(parsed).then(operator), parts)
}

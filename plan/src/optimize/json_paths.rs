//! Parses a column of JSON once for all the paths that one operator reads of it. The paths must be constants without
//! wildcards, and text that is no JSON must give NULL.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::functions::json::{located, plain_path_of};
use crate::logical::{Column, Expr, Operator, Plan};
use crate::types::fields_of_row;

/// The columns of which `expressions` read several paths, and those paths.
fn shared_paths(expressions: &[Expr]) -> BTreeMap<Column, BTreeSet<String>> {
    let mut paths = BTreeMap::<Column, BTreeSet<String>>::new();
    for expression in expressions {
        expression.visit(&mut |part| {
            if let Some((Expr::Column(column), path)) = plain_path_of(part) {
                paths.entry(column.clone()).or_default().insert(path.to_owned());
            }
        });
    }
    paths.retain(|_, paths| paths.len() > 1);
    paths
}

pub(super) fn rewrite(plan: &Plan) -> Plan {
    let plan = plan.map_inputs(rewrite);
    match plan.operator() {
        Operator::Scan(scan) => {
            let documents = shared_paths(&scan.filter).into_keys().collect();
            if !scan.filter.iter().any(|condition| condition.reads_any(&documents)) {
                return plan;
            }
            // A condition that can fail may rely on one of those that move out of the scan.
            let mut scan = scan.clone();
            let later = scan
                .filter
                .extract_if(.., |condition| condition.reads_any(&documents) || condition.can_fail())
                .collect();
            parse_once(&Plan::leaf(Operator::Scan(scan)).filter(later))
        }
        Operator::Filter(_) | Operator::Compute(_) | Operator::Aggregate(_) => parse_once(&plan),
        _ => plan,
    }
}

fn parse_once(plan: &Plan) -> Plan {
    let (mut parsed, mut parts) = (Vec::new(), HashMap::new());
    for (document, paths) in shared_paths(&plan.operator().expressions()) {
        let value = located((&document).into(), &Vec::from_iter(paths.iter().map(String::as_str)));
        let column = Column::new(document.label(), value.data_type().clone());
        parts.insert(
            document,
            paths
                .into_iter()
                .zip(fields_of_row(&(&column).into()).unwrap_or_default())
                .collect::<HashMap<_, _>>(),
        );
        parsed.push((column, value));
    }
    if parsed.is_empty() {
        return plan.clone();
    }
    let mut from_part = |call: &Expr| {
        let (document, path) = plain_path_of(call)?;
        let mut arguments =
            [parts.get(document.as_column()?)?.get(path)?.clone(), Expr::text("$")].into_iter();
        Some(call.map_arguments(|argument| arguments.next().unwrap_or_else(|| argument.clone())))
    };
    let operator = plan.operator().map_expressions(|expression| expression.replace(&mut from_part));
    plan.input().clone().compute(parsed).then(operator)
}

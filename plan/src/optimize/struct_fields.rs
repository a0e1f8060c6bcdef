//! Reads a flat field of a struct from its own Parquet column, so that the struct's other fields stay unread and a
//! filter on it prunes pages. The struct must be a column of a scan within the same plan.

use std::collections::{BTreeMap, HashMap};

use crate::logical::{Column, Expr, Operator, Plan};
use crate::types::field_position;

/// For each column, the ways down its structs that are taken, and the column for each.
type Members = HashMap<Column, BTreeMap<Vec<usize>, Column>>;

/// The column that `value` is a flat field of, and the way to it.
fn member_of(mut value: &Expr) -> Option<(&Column, Vec<usize>)> {
    (!value.data_type().is_nested()).then_some(())?;
    let mut path = Vec::new();
    while let Some((whole, position)) = field_position(value) {
        path.insert(0, position);
        value = whole;
    }
    value.as_column().filter(|_| !path.is_empty()).map(|column| (column, path))
}

pub(super) fn rewrite(plan: &Plan) -> Plan {
    let mut members = Members::new();
    for expression in plan.nodes().into_iter().flat_map(|node| node.operator().expressions()) {
        expression.visit(&mut |part| {
            if let Some((column, path)) = member_of(part) {
                members.entry(column.clone()).or_default().entry(path).or_insert_with(|| Column::of(part));
            }
        });
    }
    if members.is_empty() { plan.clone() } else { read_members(plan, &members) }
}

fn read_members(plan: &Plan, members: &Members) -> Plan {
    let inputs: Vec<Plan> = plan.inputs().iter().map(|input| read_members(input, members)).collect();
    let mut available: Vec<Column> = inputs.iter().flat_map(Plan::columns).cloned().collect();
    let mut operator = plan.operator().clone();
    let of = |column: &Column| members.get(column).into_iter().flatten();
    match &mut operator {
        Operator::Scan(scan)
            if let Some(width) =
                scan.source.relation.parquet_schema().map(|schema| schema.fields().len()) =>
        {
            for (column, position) in scan.columns.clone() {
                for (path, member) in of(&column) {
                    scan.columns.push((member.clone(), width + scan.members.len()));
                    scan.members.push([&[position], &path[..]].concat());
                    scan.outputs.push(member.clone());
                    available.push(member.clone());
                }
            }
        }
        Operator::Keep(columns) => {
            let kept = columns.iter().flat_map(of).map(|(_, member)| member.clone());
            let kept: Vec<Column> = kept.filter(|member| available.contains(member)).collect();
            columns.extend(kept);
        }
        _ => {}
    }
    let mut column_for = |part: &Expr| {
        let (column, path) = member_of(part)?;
        members.get(column)?.get(&path).filter(|member| available.contains(member)).map(Expr::from)
    };
    Plan::new(operator.map_expressions(|expression| expression.replace(&mut column_for)), inputs)
}

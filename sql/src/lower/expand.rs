//! Lowers what makes several rows of one: grouping sets and UNNEST.

use arrow::array::new_null_array;
use arrow::datatypes::DataType;
use datafusion_common::{NullHandling, ScalarValue};
use datafusion_expr::utils::grouping_set_to_exprlist;
use datafusion_expr::{Expr, GroupingSet, Unnest, lit};
use lakebed_format::{Error, Result};
use lakebed_query::{self as query, Plan};

use super::{Lowering, listed, project};
use crate::error::IntoOurs;

/// Each key has a bit in the number of a grouping set, and the bits above count its repeats.
const MAX_GROUPING_KEYS: usize = 48;
const MAX_CUBE_KEYS: usize = 12;

/// For each set, whether it has each of `keys`.
fn sets(grouping: &GroupingSet, keys: &[&Expr]) -> Result<Vec<Vec<bool>>> {
    let sets: Vec<Vec<&Expr>> = match grouping {
        GroupingSet::Cube(all) if all.len() > MAX_CUBE_KEYS => {
            return Err(Error::unsupported(format!("a CUBE of more than {MAX_CUBE_KEYS} keys")));
        }
        _ if keys.len() > MAX_GROUPING_KEYS => {
            return Err(Error::unsupported(format!("grouping sets of more than {MAX_GROUPING_KEYS} keys")));
        }
        GroupingSet::Rollup(all) => {
            (0..=all.len()).rev().map(|length| all[..length].iter().collect()).collect()
        }
        GroupingSet::Cube(all) => (0..1 << all.len())
            .map(|absent: usize| {
                all.iter().enumerate().filter(|(key, _)| absent >> key & 1 == 0).map(|(_, key)| key).collect()
            })
            .collect(),
        GroupingSet::GroupingSets(sets) => sets.iter().map(|set| set.iter().collect()).collect(),
    };
    Ok(sets.iter().map(|set| keys.iter().map(|key| set.contains(key)).collect()).collect())
}

impl Lowering<'_> {
    /// Each row goes once into each set, with NULL for the keys that the set lacks. The empty set
    /// has its one group even without rows, so it is an aggregate of its own.
    pub(super) fn grouping_sets(
        &self,
        node: &datafusion_expr::Aggregate,
        grouping: &GroupingSet,
    ) -> Result<Plan> {
        let keys = grouping_set_to_exprlist(&node.group_expr).ours()?;
        let (sets, lowered) =
            (sets(grouping, &keys)?, self.expressions(keys.iter().copied(), node.input.schema())?);
        let keys_of = |(position, set): (usize, &Vec<bool>)| {
            let repeats = sets[..position].iter().filter(|earlier| *earlier == set).count() as u64;
            let number = ScalarValue::from(
                set.iter().fold(repeats, |number, &has_key| number << 1 | u64::from(!has_key)),
            );
            let number = number
                .cast_to(node.schema.field(keys.len()).data_type())
                .and_then(|number| number.to_array())
                .ours()?;
            let key = |key: usize| {
                if set[key] {
                    lowered[key].clone()
                } else {
                    query::Expr::Literal(new_null_array(node.schema.field(key).data_type(), 1))
                }
            };
            Ok((
                set.contains(&true),
                (0..keys.len()).map(key).chain([query::Expr::Literal(number)]).collect::<Vec<_>>(),
            ))
        };
        let (keyed, empty): (Vec<_>, Vec<_>) = sets
            .iter()
            .enumerate()
            .map(keys_of)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .partition(|(has_keys, _)| *has_keys);
        let input = self.plan(&node.input)?;
        let (width, mut parts) = (input.types().len(), Vec::new());
        let columns = |range: std::ops::Range<usize>| range.map(query::Expr::Column);
        if !keyed.is_empty() {
            let expanded = input
                .clone()
                .expand(keyed.into_iter().map(|(_, keys)| columns(0..width).chain(keys).collect()).collect());
            parts.push(self.group(
                node,
                expanded.described(listed(keys.iter().copied())),
                columns(width..width + keys.len() + 1).collect(),
            )?);
        }
        if !empty.is_empty() {
            let with_totals = |(_, keys): (bool, Vec<query::Expr>)| {
                keys.into_iter().chain(columns(0..node.aggr_expr.len())).collect()
            };
            parts.push(
                self.group(node, input, Vec::new())?.expand(empty.into_iter().map(with_totals).collect()),
            );
        }
        Ok(parts.remove(0).union(parts))
    }

    pub(super) fn unnest(&self, node: &Unnest) -> Result<Plan> {
        let (schema, inputs) = (node.input.schema(), node.input.schema().columns());
        let (mut columns, mut depths) = (Vec::new(), Vec::new());
        for (position, input) in inputs.into_iter().map(Expr::Column).enumerate() {
            let lists: Vec<usize> = node
                .list_type_columns
                .iter()
                .filter(|(column, _)| *column == position)
                .map(|(_, list)| list.depth)
                .collect();
            match schema.field(position).data_type() {
                DataType::Struct(fields) if node.struct_type_columns.contains(&position) => {
                    for field in fields {
                        columns.push(
                            self.expression(
                                &datafusion_functions::core::get_field()
                                    .call(vec![input.clone(), lit(field.name())]),
                                schema,
                            )?,
                        );
                    }
                }
                _ if lists.is_empty() => columns.push(query::Expr::Column(position)),
                _ => {
                    depths.extend((columns.len()..).zip(lists.iter().copied()));
                    columns.extend(lists.iter().map(|_| query::Expr::Column(position)));
                }
            }
        }
        let pads = [
            node.options.null_handling != NullHandling::Drop,
            node.options.null_handling == NullHandling::PreserveAndExpandEmpty,
        ];
        let mut plan = project(self.plan(&node.input)?, columns, String::new);
        for level in (1..=depths.iter().map(|(_, depth)| *depth).max().unwrap_or(0)).rev() {
            let lists: Vec<usize> =
                depths.iter().filter(|(_, depth)| *depth >= level).map(|(column, _)| *column).collect();
            let as_list = |(position, data_type): (usize, &DataType)| match data_type {
                DataType::LargeList(element)
                | DataType::FixedSizeList(element, _)
                | DataType::ListView(element)
                    if lists.contains(&position) =>
                {
                    DataType::List(element.clone())
                }
                DataType::Null if lists.contains(&position) => DataType::new_list(DataType::Null, true),
                other => other.clone(),
            };
            let types: Vec<DataType> = plan.types().iter().enumerate().map(as_list).collect();
            plan = super::with_types(plan, &types).unnest(lists, pads);
        }
        Ok(plan)
    }
}

//! Common table expressions, recursive ones too.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use lakebed_catalog::Asset;
use lakebed_format::{Error, Result, same_name};
use sqlparser::ast::{self, CteAsMaterialized, SetExpr, SetOperator, SetQuantifier};

use super::relation::renamed;
use super::{Binder, Rows, refuse};
use crate::logical::{Column, DefinitionId, Expr, Operator, Plan};
use crate::types::{TextAmongNumbers, decimal, digits};

/// How often the types of a recursion may grow. The places of a product, for one, never settle.
const MAX_WIDENINGS: usize = 3;

/// Where the rows of a CTE come from.
#[derive(Clone)]
enum Origin {
    Definition(DefinitionId),
    /// A plan that reads an enclosing query, so that each use needs a copy.
    Correlated(Plan),
    /// The last step of the recursion that is being bound.
    WorkTable(DefinitionId),
}

#[derive(Clone)]
pub(super) struct Cte {
    name: String,
    origin: Origin,
    columns: Vec<Column>,
    names: Vec<String>,
    is_used: bool,
    /// What it reads, which counts for lineage only where it is used.
    assets: Vec<Asset>,
}

/// The type of a recursion's column whose first values are of `first`. It has room for what the steps add.
fn widened(first: &DataType) -> DataType {
    match first {
        DataType::Decimal128(_, places) => decimal(38, (*places).into()),
        _ if first.is_integer() => DataType::Int64,
        _ => first.clone(),
    }
}

fn mentions(body: &SetExpr, name: &str) -> bool {
    let check = |relation: &ast::ObjectName| match &relation.0[..] {
        [only] if only.as_ident().is_some_and(|only| same_name(&only.value, name)) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    ast::visit_relations(body, check).is_break()
}

impl Binder<'_> {
    pub(super) fn with(
        &mut self,
        ast::With { with_token: _, recursive, cte_tables }: &ast::With,
    ) -> Result<()> {
        let first = self.ctes.len();
        for ast::Cte { alias, query, from, materialized, closing_paren_token: _ } in cte_tables {
            refuse([(from.is_some(), "FROM after a CTE")])?;
            let name = alias.name.value.clone();
            if self.ctes[first..].iter().any(|other| same_name(&other.name, &name)) {
                return Err(Error::invalid(format!("WITH has the name {name} more than once")));
            }
            let outer_assets = std::mem::take(&mut self.shared.traces.assets);
            let rows = self.query_of_cte(query, recursive.then_some(alias));
            let assets = std::mem::replace(&mut self.shared.traces.assets, outer_assets);
            let Rows { plan, columns, names } = renamed(rows?, alias)?;
            let is_materialized = *materialized == Some(CteAsMaterialized::Materialized);
            let origin = if plan.is_closed() {
                Origin::Definition(self.define(&name, plan, None, is_materialized))
            } else {
                Origin::Correlated(plan)
            };
            self.ctes.push(Cte { name, origin, columns, names, is_used: false, assets });
        }
        Ok(())
    }

    pub(super) fn has_cte(&self, name: &str) -> bool {
        self.ctes.iter().any(|cte| same_name(&cte.name, name))
    }

    /// The rows of the innermost CTE with this name.
    pub(super) fn cte(&mut self, name: &str) -> Result<Option<Rows>> {
        let Some(cte) = self.ctes.iter_mut().rfind(|cte| same_name(&cte.name, name)) else { return Ok(None) };
        let Cte { origin, columns, names, is_used, assets, .. } = cte.clone();
        cte.is_used = true;
        assets.into_iter().for_each(|asset| self.shared.traces.add(asset));
        Ok(Some(match origin {
            Origin::Definition(id) => self.reference(id, &columns, names)?,
            Origin::Correlated(plan) => {
                refuse([(
                    is_used && plan.is_volatile(),
                    "a second use of a CTE that has both an outer column and a random value",
                )])?;
                let (plan, columns) = self.copy(&plan, &columns)?;
                Rows { plan, columns, names }
            }
            Origin::WorkTable(id) => {
                let columns: Vec<Column> = columns.iter().map(Column::twin).collect();
                Rows { plan: Plan::leaf(Operator::WorkTable(id, columns.clone())), columns, names }
            }
        }))
    }

    /// The type of a column of the recursion `name` that is now of `own`, and to which the step gives `given`.
    fn type_that_holds(&self, own: &DataType, given: &DataType, name: &str) -> Result<DataType> {
        // Too many whole digits are an error when they occur, and lose nothing silently.
        if digits(own)
            .zip(digits(given))
            .is_some_and(|((_, own_places), (_, given_places))| given_places <= own_places)
        {
            return Ok(own.clone());
        }
        self.typing()
            .common_type_of([own, given], TextAmongNumbers::Stays, name)
            .map(|common| widened(&common))
    }

    /// The body of a CTE after WITH RECURSIVE, which need not refer to itself.
    pub(super) fn recursive_body(&mut self, body: &SetExpr, alias: &ast::TableAlias) -> Result<Rows> {
        let name = &alias.name.value;
        let (first, quantifier, step) = match body {
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right }
                if mentions(right, name) =>
            {
                (left, set_quantifier, right)
            }
            _ => return self.body(body),
        };
        let is_distinct = match quantifier {
            SetQuantifier::All => false,
            SetQuantifier::Distinct | SetQuantifier::None => true,
            SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName => {
                return Err(Error::unsupported("BY NAME in a recursive CTE"));
            }
        };
        let first = renamed(self.body(first)?, alias)?;
        let id = self.shared.last_id.advance();
        let mut types: Vec<DataType> =
            first.columns.iter().map(|column| widened(column.data_type())).collect();
        let mut widenings = 0..MAX_WIDENINGS;
        let (columns, step) = loop {
            let columns: Vec<Column> = first
                .names
                .iter()
                .zip(&types)
                .map(|(name, data_type)| Column::new(name, data_type.clone()))
                .collect();
            let origin = Origin::WorkTable(id);
            self.ctes.push(Cte {
                name: name.clone(),
                origin,
                columns: columns.clone(),
                names: first.names.clone(),
                is_used: false,
                assets: Vec::new(),
            });
            let step = self.body(step)?;
            self.ctes.pop();
            if step.columns.len() != columns.len() {
                return Err(Error::invalid(format!(
                    "the parts of {name} have {} and {} columns",
                    columns.len(),
                    step.columns.len()
                )));
            }
            // A column whose type cannot hold what the step gives gets a wider one, and the step is bound again.
            let settled = types
                .iter()
                .zip(&step.columns)
                .map(|(own, given)| self.type_that_holds(own, given.data_type(), name));
            let settled = settled.collect::<Result<Vec<_>>>()?;
            let Some(grown) = (0..types.len()).find(|&position| settled[position] != types[position]) else {
                break (columns, step);
            };
            if widenings.next().is_none() {
                return Err(Error::invalid(format!(
                    "the column {} of {name} needs a wider type at every step; cast it in the step",
                    first.names[grown]
                )));
            }
            self.count_copy(&step.plan)?;
            types = settled;
        };
        if !step.plan.work_tables().contains(&id) {
            return self.union(vec![first, step], is_distinct);
        }
        let names = first.names.clone();
        let convert = |rows: Rows| {
            let values = rows
                .columns
                .iter()
                .zip(&types)
                .map(|(column, to)| self.typing().explicit_cast(Expr::from(column), to, false));
            Ok(rows.plan.with_columns(values.collect::<Result<Vec<_>>>()?))
        };
        let (inputs, sources) =
            [first, step].into_iter().map(convert).collect::<Result<(Vec<_>, Vec<_>)>>()?;
        Ok(Rows {
            plan: Plan::new(
                Operator::Recursion { id, columns: columns.clone(), sources, is_distinct },
                inputs,
            ),
            columns,
            names,
        })
    }
}

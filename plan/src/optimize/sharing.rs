//! Lets a rule add definitions to a query.

use crate::logical::{Definition, DefinitionId, Plan, Query};

/// The definitions that come before the plan which is being rewritten.
pub(super) struct Sharing {
    definitions: Vec<Definition>,
    last_id: DefinitionId,
}

impl Sharing {
    /// `query` with what `change` makes of each node, from the leaves up. It leaves a node alone by giving `None`.
    pub fn rewrite(mut query: Query, mut change: impl FnMut(&mut Self, &Plan) -> Option<Plan>) -> Query {
        let mut sharing = Self { definitions: Vec::new(), last_id: query.last_id };
        for mut definition in std::mem::take(&mut query.definitions) {
            definition.plan = sharing.visit(&definition.plan, &mut change);
            sharing.definitions.push(definition);
        }
        let root = sharing.visit(&query.root, &mut change);
        Query { root, definitions: sharing.definitions, last_id: sharing.last_id, outputs: query.outputs }
    }

    fn visit(&mut self, plan: &Plan, change: &mut impl FnMut(&mut Self, &Plan) -> Option<Plan>) -> Plan {
        let plan = plan.map_inputs(|input| self.visit(input, change));
        change(self, &plan).unwrap_or(plan)
    }

    /// A definition of the rows of `plan`, which must be closed.
    pub fn define(&mut self, label: &str, plan: Plan) -> Definition {
        let definition = Definition {
            id: self.last_id.advance(),
            label: label.to_owned(),
            plan,
            scalar: None,
            is_materialized: true,
        };
        self.definitions.push(definition.clone());
        definition
    }
}

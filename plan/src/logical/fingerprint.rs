//! Hashes that are the same for two plans only if they give the same rows, column for column.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use super::{Column, Definition, DefinitionId, Expr, Function, Operator, Plan, Query, Source};

/// A hash of a plan that is long enough to stand for it.
pub type Fingerprint = [u8; 32];

struct Digest(blake3::Hasher);

impl Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        u64::from_le_bytes(self.0.finalize().as_bytes().as_chunks::<8>().0[0])
    }
}

/// Computes the fingerprints of the nodes of one query, each once.
pub struct Fingerprints<'a> {
    definitions: HashMap<DefinitionId, &'a Definition>,
    identify: &'a dyn Fn(&Source) -> String,
    /// By the address of the node, which is held so that no other can take that address.
    known: HashMap<usize, (Plan, Fingerprint)>,
}

impl<'a> Fingerprints<'a> {
    /// For plans that may use `definitions`.
    pub fn new(definitions: &'a [Definition]) -> Self {
        Self::identifying(definitions, &|source| source.identity.clone())
    }

    /// Like [`new`](Self::new), where sources have the same rows if `identify` gives the same text for them.
    pub fn identifying(definitions: &'a [Definition], identify: &'a dyn Fn(&Source) -> String) -> Self {
        let definitions = definitions.iter().map(|definition| (definition.id, definition)).collect();
        Self { definitions, identify, known: HashMap::new() }
    }

    /// The fingerprint of the result of `query`.
    pub fn of_query(&mut self, query: &Query) -> Fingerprint {
        self.of_columns(&query.root, &query.outputs)
    }

    fn of_columns<'c>(&mut self, plan: &Plan, columns: impl IntoIterator<Item = &'c Column>) -> Fingerprint {
        let mut digest = Digest(blake3::Hasher::new());
        self.of(plan).hash(&mut digest);
        let positions: HashMap<&Column, usize> = plan.columns().iter().zip(0..).collect();
        columns.into_iter().for_each(|column| positions.get(column).hash(&mut digest));
        digest.0.finalize().into()
    }

    /// The fingerprint of `plan`.
    pub fn of(&mut self, plan: &Plan) -> Fingerprint {
        if let Some((_, fingerprint)) = self.known.get(&plan.address()) {
            return *fingerprint;
        }
        let mut digest = Digest(blake3::Hasher::new());
        let created = plan.operator().created_columns();
        let visible =
            plan.inputs().iter().flat_map(Plan::columns).chain(&created).chain(plan.outer_columns());
        let positions: HashMap<&Column, usize> = visible.zip(0..).collect();
        let by_position =
            |column: &Column| column.at_position(positions.get(column).copied().unwrap_or_default());
        for input in plan.inputs() {
            self.of(input).hash(&mut digest);
            input.outer_columns().iter().map(by_position).collect::<Vec<_>>().hash(&mut digest);
        }
        created.iter().for_each(|column| column.data_type().hash(&mut digest));
        let operator = plan.operator().map_columns(&by_position);
        match operator.map_expressions(|expression| self.with_scalars_spelled_out(expression)) {
            Operator::Scan(scan) => {
                ((self.identify)(&scan.source), scan.columns, scan.filter, scan.outputs).hash(&mut digest);
            }
            Operator::Reference(id, columns) => {
                let definition = self.definitions[&id];
                self.of_columns(&definition.plan, columns.iter().map(|(_, read)| read)).hash(&mut digest);
            }
            other => other.hash(&mut digest),
        }
        let fingerprint = digest.0.finalize().into();
        self.known.insert(plan.address(), (plan.clone(), fingerprint));
        fingerprint
    }

    /// The ids of definitions differ from query to query, so a scalar subquery is known by its own fingerprint.
    fn with_scalars_spelled_out(&mut self, expression: &Expr) -> Expr {
        expression.replace(&mut |part| {
            let Some((Function::Scalar(id), _)) = part.as_call() else { return None };
            let definition = self.definitions[id];
            let fingerprint = blake3::Hash::from(self.of_columns(&definition.plan, &definition.scalar));
            let spelled = vec![Expr::text(&fingerprint.to_hex())];
            Some(Expr::call(Function::Scalar(DefinitionId::default()), spelled, part.data_type().clone()))
        })
    }
}

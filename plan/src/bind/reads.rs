//! What a query was found to read while it was bound.

use std::collections::{BTreeMap, BTreeSet};

use lakebed_table::Table;
use lakebed_txlog::ObjectId;

/// What a query reads, whether or not its plan needs it in the end.
#[derive(Clone, Default)]
pub struct Reads {
    /// The lake's tables whose present rows it reads.
    pub tables: BTreeMap<ObjectId, Table>,
    /// Those that it reads with AS OF.
    pub earlier: Vec<Table>,
    /// The tables of other lakes that it reads.
    pub foreign: Vec<Table>,
    /// What the names of tables and views stood for.
    pub names: BTreeSet<(String, ObjectId)>,
    /// The columns of the tables and views that the query itself names.
    pub columns: BTreeMap<String, Vec<String>>,
    /// The streams that it reads.
    pub streams: BTreeSet<ObjectId>,
    /// Why its rows may differ while `tables` stay the same.
    pub unsteady: Option<String>,
    /// Whether its rows may differ even while both `tables` and `earlier` stay the same.
    pub is_unrepeatable: bool,
}

impl Reads {
    pub(super) fn note_unsteady(&mut self, why: impl Into<String>) {
        self.is_unrepeatable = true;
        self.note_unsteady_but_repeatable(why);
    }

    /// Notes a reason for `unsteady` that does not apply if all tables are read at fixed versions.
    pub(super) fn note_unsteady_but_repeatable(&mut self, why: impl Into<String>) {
        self.unsteady.get_or_insert_with(|| why.into());
    }
}

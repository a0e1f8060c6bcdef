//! One object that a branch has created, dropped or changed, and what a merge does about it.

use std::sync::Arc;

use lakebed_format::FieldId;
use lakebed_txlog::{Kind, Object};

use super::columns::Columns;
use super::conflict::Conflict;
use super::rows::RowChanges;

/// One object that a branch has created, dropped or changed.
pub struct ObjectChange {
    /// The object when the branch started, unless the branch has created it.
    pub before: Option<Arc<Object>>,
    /// The object on the branch, unless that has dropped it.
    pub after: Option<Arc<Object>>,
    /// Its full name on the branch, or the last that it had there.
    pub path: Vec<String>,
    /// What has changed in its definition, for people.
    pub details: Vec<String>,
    /// What has changed in its rows.
    pub rows: RowChanges,
    /// Where the trunk's changes do not go with those.
    pub conflicts: Vec<Conflict>,
    /// What the merge does to the trunk.
    pub step: MergeStep,
    /// The merged columns of a table that both sides have.
    pub(crate) columns: Option<Columns>,
}

/// What a merge does to one object.
pub enum MergeStep {
    /// The trunk stays as it is.
    Nothing,
    /// The branch's object is created as this, with its rows.
    Create(Object),
    /// The trunk's object is dropped.
    Drop(Arc<Object>),
    /// The trunk's object, the first, becomes the second, and gets the changes of rows.
    Change(Arc<Object>, Object),
}

impl ObjectChange {
    /// The object on the branch, or else as it was before the branch dropped it.
    pub fn object(&self) -> &Arc<Object> {
        match (&self.after, &self.before) {
            (Some(object), _) | (None, Some(object)) => object,
            (None, None) => unreachable!("a change is of an object that the branch has or had"),
        }
    }

    /// The id that one of the table's fields on the branch has on the trunk after the merge.
    pub fn merged_field(&self, id: FieldId) -> FieldId {
        match (&self.step, &self.columns) {
            (MergeStep::Change(..), Some(columns)) => columns.merged_id(id),
            _ => id,
        }
    }

    /// The object that the merge creates or renames for it.
    pub fn newly_placed(&self) -> Option<&Object> {
        match &self.step {
            MergeStep::Create(new) => Some(new),
            MergeStep::Change(old, new) => {
                Some(new).filter(|_| (old.parent, &old.name) != (new.parent, &new.name))
            }
            MergeStep::Nothing | MergeStep::Drop(_) => None,
        }
    }
}

/// Whether it is a catalog or a schema.
pub(crate) fn is_container(object: &Object) -> bool {
    matches!(object.kind, Kind::Catalog | Kind::Schema)
}

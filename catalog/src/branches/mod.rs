//! Branches as a principal sees them. Users and grants are always the trunk's, so a branch gives no access of its own.

mod merging;

use std::sync::Arc;

use arrow::array::RecordBatch;
use lakebed_format::{Error, ErrorKind, Result, same_name};
use lakebed_syntax::{ObjectKind, Path, Privileges};
use lakebed_table::Version;
use lakebed_table::engine::{EngineLake, EngineSnapshot, TRUNK};
use lakebed_txlog::{Branch, BranchDefinition, Kind, Object, ObjectId};

use crate::access::WRITING_ROWS;
use crate::as_of::Point;
use crate::catalog::Catalog;
use crate::gate::Need;
use crate::report::Report;

/// Whoever holds one of these on anything in a catalog or a schema may have branches of it.
const CHANGING: Privileges =
    WRITING_ROWS.and(Privileges::ALTER).and(Privileges::CREATE_TABLE).and(Privileges::CREATE_VIEW);

impl Catalog {
    fn scope_of<'a>(&'a self, branch: &Branch) -> Option<&'a Arc<Object>> {
        self.snapshot
            .log()
            .trunk()
            .object(branch.definition.scope)
            .filter(|scope| self.allows(scope, Need::Sight))
    }

    /// The branch with this name, if the principal sees what it is of. `main` gives none.
    pub fn branch(&self, name: &str) -> Result<Option<&Arc<Branch>>> {
        match self.snapshot.log().find_branch(name).filter(|branch| self.scope_of(branch).is_some()) {
            None if !same_name(name, TRUNK) => Err(self.missing(format_args!("branch {name}"))),
            branch => Ok(branch),
        }
    }

    /// Like [`branch`](Self::branch), for a statement that has no meaning for the trunk.
    pub fn other_branch(&self, name: &str) -> Result<&Arc<Branch>> {
        self.branch(name)?.ok_or_else(|| Error::invalid(format!("{TRUNK} is the trunk, and no branch")))
    }

    /// The id of the branch that it shows, unless that is the trunk.
    pub fn branch_id(&self) -> Option<ObjectId> {
        self.lake().branch_id()
    }

    /// The name of the branch that the statement is on.
    pub fn branch_name(&self) -> &str {
        self.statement.start.log().branch().map_or(TRUNK, |branch| &branch.definition.name)
    }

    /// The same principal on `branch`, or with `None` on the trunk. There it sees only what is committed.
    pub fn on(&self, branch: Option<ObjectId>) -> Result<Self> {
        if branch == self.lake().branch_id() {
            return Ok(self.clone());
        }
        let snapshot = self.base.on(branch)?;
        let moved = Self { base: snapshot.clone(), snapshot, ..self.clone() };
        let actors =
            self.principal.iter().map(|actor| moved.actor(&actor.rights.holder, &actor.rights.workspace));
        Ok(Self { principal: actors.collect::<Result<_>>()?, ..moved })
    }

    /// Fails on a branch. `what` is the subject of "… only on main".
    pub fn check_on_trunk(&self, what: &str) -> Result<()> {
        self.snapshot.log().branch().map_or(Ok(()), |branch| {
            let name = &branch.definition.name;
            Err(Error::invalid(format!(
                "{what} only on {TRUNK}, and not on branch {name}; USE BRANCH {TRUNK} first"
            )))
        })
    }

    /// The rows of SHOW BRANCHES, for a session that is on the branch `current`.
    pub fn branches(&self, current: Option<ObjectId>, time_zone: &Arc<str>) -> Result<RecordBatch> {
        let branches =
            self.snapshot.log().branches().filter_map(|branch| Some((branch, self.scope_of(branch)?)));
        Report::of(branches)
            .text("name", |(branch, _)| branch.definition.name.clone())
            .text("scope_kind", |(_, scope)| scope.kind.noun().to_uppercase())
            .text("scope", |(_, scope)| self.path(scope).join("."))
            .number("base_version", |(branch, _)| branch.base().0)
            .number("last_version", |(branch, _)| branch.last_commit.0)
            .instant("started", time_zone, |(branch, _)| branch.start_micros)
            .text("owner", |(branch, _)| branch.definition.owner.clone())
            .flag("is_current", |(branch, _)| Some(branch.definition.id) == current)
            .finish()
    }

    /// A branch keeps old files, so it is for those who can change something in it.
    fn check_changes_within(&self, scope: &Object) -> Result<()> {
        let mut waiting = vec![scope];
        while let Some(object) = waiting.pop() {
            if self.is_unrestricted()
                || !self.held(&self.subject(object)).privileges.among(CHANGING).is_empty()
            {
                return Ok(());
            }
            if matches!(object.kind, Kind::Catalog | Kind::Schema) {
                waiting.extend(self.children(Some(object.id)).map(|child| &**child));
            }
        }
        let described = format!("anything in {} {}", scope.kind.noun(), self.path(scope).join("."));
        Err(self.refusal("a privilege to write", &described))
    }

    /// Creates a branch of `scope`, or of the current catalog, as that is now or was at `point`.
    pub fn create_branch(
        &self,
        name: &str,
        scope: Option<&(ObjectKind, Path)>,
        point: Option<Point>,
    ) -> Result<()> {
        let scope = match scope {
            Some((kind, path)) => self.find(*kind, path, Need::Sight)?,
            None => self.find(ObjectKind::Catalog, &self.search_path[..1], Need::Sight)?,
        };
        self.check_changes_within(scope)?;
        let as_of = point.map(|point| match point {
            Point::Version(version) if version >= 0 => self.snapshot.at_version(Version(version as u64)),
            Point::Micros(micros) => self.snapshot.at_time(micros),
            _ => Err(Error::invalid("a branch starts at a version or at a time of the lake")),
        });
        let definition = BranchDefinition {
            id: self.lake().log().new_id(),
            name: name.to_owned(),
            scope: scope.id,
            owner: self.lake().user().map(str::to_owned),
            owner_id: self.identity().user.as_ref().map(|user| user.0.to_string()),
            as_of: as_of.transpose()?.map(|then| then.version()),
        };
        self.lake().start_branch(&definition).map_err(|error| match error.kind() {
            // It names a table.
            ErrorKind::Expired if !self.allows(scope, Need::Statistics) => {
                Error::expired("not all tables of the branch are retained at that version")
            }
            _ => error,
        })
    }

    /// Fails unless the principal has created `branch`, or may drop what that is of.
    pub fn check_drops_branch(&self, branch: &Branch) -> Result<()> {
        let user = self.identity().user.as_ref().map(|user| &*user.0);
        let is_allowed = (user.is_some() && user == branch.definition.owner_id.as_deref())
            || self.scope_of(branch).is_some_and(|scope| self.allows(scope, Privileges::DROP));
        let described =
            format!("what branch {} is of, and has not created the branch", branch.definition.name);
        if is_allowed { Ok(()) } else { Err(self.refusal("DROP", &described)) }
    }
}

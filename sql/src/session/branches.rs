//! The statements about branches. They all run on the trunk, whichever branch the session is on.

use lakebed_catalog::{Catalog, functions};
use lakebed_format::{Error, ErrorKind, Result};
use lakebed_plan::Planner;
use lakebed_syntax::{BranchStatement, Statement, Upkeep};
use lakebed_table::OnConflict;
use lakebed_table::engine::{ChangeKind, Comparison, EngineLake, EngineTransaction, MergeStep, TRUNK};
use lakebed_txlog::{Action, BranchAction};

use super::{Choice, Session};
use crate::output::{Output, counted, rows};
use crate::statements::jobs;

/// Refuses what would reach beyond a branch before the log could refuse it.
pub(super) fn check_runs_on_branch(session: &Session, statement: &Statement) -> Result<()> {
    let what = match statement {
        Statement::Administer(_)
        | Statement::Grant(_)
        | Statement::SetOwner { .. }
        | Statement::AlterAccount(_) => "users, grants, owners, connections and clusters are changed",
        Statement::CreateFunction { .. } | Statement::DropFunction { .. } => "functions are changed",
        Statement::ExecuteTask { .. } => "tasks run",
        Statement::Put { .. } | Statement::Remove(_) => "the files of volumes are changed",
        // The branch may be dropped, and the rows with it.
        Statement::CopyIn(copy) if copy.purges => "COPY purges files",
        Statement::Upkeep(Upkeep::Export(_)) => "tables are exported",
        Statement::Branch(BranchStatement::Create { .. }) => "branches are created",
        _ => return Ok(()),
    };
    session.catalog()?.check_on_trunk(what)
}

fn summary(comparison: &Comparison) -> (String, u64) {
    let taken =
        Vec::from_iter(comparison.changes.iter().filter(|change| !matches!(change.step, MergeStep::Nothing)));
    let mut changed_rows = [0; 3];
    for change in &taken {
        let counts = match change.step {
            MergeStep::Change(..) => change.rows.effects(),
            _ => [change.rows.count(ChangeKind::Insert), 0, 0],
        };
        changed_rows.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
    }
    let [inserted, updated, deleted] = changed_rows;
    let objects = counted(taken.len() as u64, "object");
    let mut message = format!(
        "{objects} changed, {} inserted, {updated} updated, {deleted} deleted",
        counted(inserted, "row")
    );
    let conflicts = comparison.changes.iter().filter(|change| !change.conflicts.is_empty()).count() as u64;
    if conflicts > 0 {
        message += &format!("; conflicts decided in {}", counted(conflicts, "object"));
    }
    (message, inserted + updated + deleted)
}

impl Session {
    /// The planner of a statement about branches. It works even if the session's own branch has been dropped.
    fn planner_on_trunk(&self) -> Result<Planner> {
        let trunk = self.lake.with_resources(self.settings.resources.clone());
        Catalog::open(self.caller(), trunk.snapshot()?).map(|catalog| self.planner_of(catalog))
    }

    pub(super) fn use_branch(&mut self, name: &str) -> Result<Output> {
        let planner = self.planner_on_trunk()?;
        let branch = planner.catalog.branch(name)?.map(|branch| &branch.definition);
        self.choose(Choice::Branch(branch.map(|branch| branch.id)))?;
        Ok(Output::done(format!("using branch {}", branch.map_or(TRUNK, |branch| &branch.name))))
    }

    pub(super) fn show_branches(&self) -> Result<Output> {
        let planner = self.planner_on_trunk()?;
        planner.catalog.branches(self.branch, &planner.time_zone).map(rows)
    }

    pub(super) fn run_branch_statement(&mut self, statement: &BranchStatement) -> Result<Output> {
        if self.is_in_transaction() {
            return Err(Error::invalid(
                "CREATE, MERGE and DROP BRANCH commit by themselves; end the transaction first",
            ));
        }
        let own = self.branch.take();
        let outcome = match statement {
            BranchStatement::Create { name, if_not_exists, scope, version } => {
                self.planner_on_trunk().and_then(|planner| {
                    let point = version.as_deref().map(|version| planner.point(version)).transpose()?;
                    match planner.catalog.create_branch(name, scope.as_ref(), point) {
                        Err(error) if *if_not_exists && error.kind() == ErrorKind::AlreadyExists => {
                            Ok(Output::done(format!("branch {name} exists already")))
                        }
                        outcome => outcome.map(|()| {
                            Output::done(format!("branch {name} created; USE BRANCH {name} switches to it"))
                        }),
                    }
                })
            }
            BranchStatement::Merge { name, on_conflict } => self.merge_branch(name, *on_conflict),
            BranchStatement::Drop { name, if_exists } => {
                let dropped = self.drop_branch(name, *if_exists);
                if own.is_some() && dropped.as_ref().is_ok_and(|id| *id == own) {
                    self.choose(Choice::Branch(None))?;
                    return Ok(Output::done(format!("branch {name} dropped; using branch {TRUNK}")));
                }
                dropped.map(|id| {
                    Output::done(
                        id.map_or("nothing to drop".to_owned(), |_| format!("branch {name} dropped")),
                    )
                })
            }
        };
        self.branch = own;
        outcome
    }

    /// Returns the id of the branch, if there was one.
    fn drop_branch(&mut self, name: &str, if_exists: bool) -> Result<Option<lakebed_txlog::ObjectId>> {
        self.change_lake(false, |planner, transaction, _, _| {
            let branch = match planner.catalog.other_branch(name) {
                Err(error) if if_exists && error.kind() == ErrorKind::NotFound => return Ok(None),
                branch => branch?,
            };
            planner.catalog.check_drops_branch(branch)?;
            let id = branch.definition.id;
            transaction.push("DROP BRANCH", vec![Action::Branch(BranchAction::Drop(id))]).map(|()| Some(id))
        })
    }

    fn merge_branch(&mut self, name: &str, on_conflict: OnConflict) -> Result<Output> {
        self.change_lake(false, |planner, transaction, _, _| {
            let comparison = planner.catalog.merge_branch(transaction, name, on_conflict)?;
            for change in &comparison.changes {
                if let MergeStep::Drop(schema) = &change.step
                    && let Some(function) = functions::list(&planner.catalog, schema.id)?.first()
                {
                    let (schema, function) = (&schema.name, &function.name);
                    return Err(Error::invalid(format!(
                        "branch {name} has dropped schema {schema}, which holds the function {function} on {TRUNK}; drop that first"
                    )));
                }
            }
            if comparison.changes.iter().any(|change| change.object().as_rule().is_some()) {
                lakebed_catalog::jobs::prepare(transaction)?;
            }
            jobs::follow_names(&planner.catalog, transaction, 0)?;
            lakebed_catalog::volumes::sweep(transaction)?;
            let (summary, rows) = summary(&comparison);
            Ok(Output::Done { message: format!("branch {name} merged: {summary}"), rows })
        })
    }
}

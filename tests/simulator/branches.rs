//! Histories with one branch that is created, written, merged and dropped, while the lake is vacuumed and backed up.

use std::collections::{BTreeMap, BTreeSet};

use lakebed_compaction::{Optimize, Vacuum, maintain};
use lakebed_table::engine::{Comparison, EngineSnapshot, EngineTransaction};
use lakebed_table::{ErrorKind, Lake, OnConflict, Result, Snapshot};

use crate::model::{Branch, KEYED, Role, Rows};
use crate::process::{Process, Scenario, Step};
use crate::{audit, backups, read, write};

const BRANCH: &str = "b";

pub const BRANCHES: Scenario = Scenario { set_up, steps: &STEPS, audit };

const STEPS: [(&str, [usize; 2], Step); 15] = [
    ("write", [6, 8], write::change_rows),
    ("insert", [1, 6], write::insert),
    ("consume", [2, 1], write::consume),
    ("restore", [1, 0], write::restore),
    ("fork", [3, 2], fork),
    ("write on branch", [10, 10], |process, lake| write::change_rows(process, &lake.on_branch(BRANCH)?)),
    ("merge", [6, 4], merge),
    ("drop branch", [1, 1], |_, lake| lake.drop_branch(BRANCH)),
    ("read branch", [2, 1], |process, lake| compare_branch(process, &lake.snapshot()?)),
    ("optimize", [2, 1], |process, lake| Optimize::new().run(&lake.table(process.table())?).map(drop)),
    ("optimize branch", [2, 1], |process, lake| {
        Optimize::new().run(&lake.on_branch(BRANCH)?.table(process.table())?).map(drop)
    }),
    ("vacuum", [4, 2], |_, lake| Vacuum::lake(lake).run().map(drop)),
    ("maintain", [1, 0], |_, lake| maintain(lake).map(drop)),
    ("backup", [4, 2], backups::back_up),
    ("read backup", [1, 1], backups::read),
];

fn set_up(process: &mut Process, lake: &Lake) -> Result<()> {
    write::set_up(process, lake)?;
    (0..2).try_for_each(|_| write::insert(process, lake))?;
    fork(process, lake)
}

fn fork(process: &mut Process, lake: &Lake) -> Result<()> {
    process.deserved = Some(ErrorKind::AlreadyExists);
    lake.create_branch(BRANCH, "default.default", None).map(drop)
}

/// Holds the branch of `trunk`, now and at its start, to the model.
pub fn compare_branch(process: &mut Process, trunk: &Snapshot) -> Result<()> {
    let expected = process.world.state().model.versions[trunk.version().0 as usize].branch.clone();
    let branch = trunk.log().find_branch(BRANCH);
    assert_eq!(
        branch.map(|branch| branch.start.0),
        expected.map(|branch| branch.start),
        "the start of the branch"
    );
    let Some(branch) = branch else { return Ok(()) };
    let now = trunk.on(Some(branch.definition.id))?;
    for snapshot in [now.at_version(branch.start)?, now] {
        snapshot
            .table_names()
            .into_iter()
            .try_for_each(|name| read::compare(process, &snapshot.table(name)?))?;
    }
    Ok(())
}

/// The rows that a merge takes from a table of the trunk and those that it gives it, and whether any conflict.
fn merged(name: &str, trunk: &Rows, branch: &Branch, on_conflict: OnConflict) -> ([Rows; 2], bool) {
    let (base, own) = (&branch.base[name], &branch.tables[name]);
    if name != KEYED {
        return ([&(base - own) & trunk, own - base], false);
    }
    let ([mut gone, mut come], mut conflicts) = (<[Rows; 2]>::default(), false);
    for key in BTreeSet::from_iter((base ^ own).iter().map(|(key, _)| *key)) {
        let [old, ours, theirs] = [base, trunk, own].map(|rows| rows.iter().find(|row| row.0 == key));
        conflicts |= ours != old && ours != theirs;
        if ours != theirs && (ours == old || on_conflict == OnConflict::KeepBranch) {
            gone.extend(ours);
            come.extend(theirs);
        }
    }
    ([gone, come], conflicts)
}

fn merge(process: &mut Process, lake: &Lake) -> Result<()> {
    let (mut transaction, then, mut intent) = write::begin(process, lake)?;
    let Some(branch) = then.branch else { return Ok(()) };
    let id = transaction.snapshot().log().find_branch(BRANCH).unwrap().definition.id;
    // Without a key, a partition that both sides have replaced conflicts too, which the model leaves out.
    let replaces_rows = |(name, base): (&&str, &Rows)| {
        *name != KEYED && !(&(base - &branch.tables[name]) - &then.tables[name]).is_empty()
    };
    let may_conflict = branch.base.iter().any(replaces_rows);
    let choices = [OnConflict::Fail, OnConflict::KeepMain, OnConflict::KeepBranch];
    let on_conflict = if may_conflict { OnConflict::Fail } else { choices[process.rng.usize(..3)] };
    let outcomes = BTreeMap::from_iter(
        then.tables.iter().map(|(name, trunk)| (*name, merged(name, trunk, &branch, on_conflict))),
    );
    let is_refused = on_conflict == OnConflict::Fail && outcomes.values().any(|(_, conflicts)| *conflicts);
    process.deserved = (is_refused || may_conflict).then_some(ErrorKind::Invalid);
    transaction.merge_branch(&Comparison::new(transaction.snapshot(), id, on_conflict, &|_| true)?)?;
    assert!(!is_refused, "{branch:?} is merged into {:?}", then.tables);
    intent.rows = outcomes.into_iter().map(|(name, (rows, _))| (name, rows)).collect();
    intent.role = Role::Merges(branch.start, branch.tables);
    write::commit(process, transaction, intent)
}

fn audit(process: &mut Process, lake: &Lake) -> Result<()> {
    compare_branch(process, &lake.snapshot()?)?;
    backups::audit(process, lake, compare_branch)?;
    audit::audit(process, lake)
}

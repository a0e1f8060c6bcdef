//! What a new process must find after a last loss of power. No error is allowed.

use lakebed_compaction::check;
use lakebed_table::engine::{EngineSnapshot, EngineTable};
use lakebed_table::{Lake, Result, Version};

use crate::model::KEYED;
use crate::process::Process;
use crate::read::{compare, compare_export};
use crate::write;

pub fn audit(process: &mut Process, lake: &Lake) -> Result<()> {
    let (snapshot, newest) = (lake.snapshot()?, process.world.state().model.newest());
    assert_eq!(snapshot.version().0, newest, "the newest version");
    let problems = check(lake)?;
    assert!(problems.is_empty(), "{problems:?}");
    let names = snapshot.table_names();
    assert_eq!(names.len(), process.world.state().model.versions[newest as usize].tables.len());
    for name in names {
        let table = snapshot.table(name)?;
        compare(process, &table)?;
        compare_export(process, &table)?;
        let changes: Vec<Version> = table.history()?.iter().map(|entry| entry.version).collect();
        let horizons = [Some(table.object().id), None].map(|table| snapshot.log().horizon(table));
        for version in
            changes.into_iter().filter(|version| horizons.iter().all(|horizon| horizon.retains(*version)))
        {
            compare(process, &snapshot.at_version(version)?.table(table.name())?)?;
        }
    }
    let keyed = snapshot.table(KEYED)?;
    keyed.tags().keys().try_for_each(|tag| compare(process, &keyed.at_tag(tag)?))?;
    write::consume(process, lake)
}

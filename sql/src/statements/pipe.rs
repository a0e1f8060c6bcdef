//! CREATE and ALTER of pipes.

use lakebed_files::Setting;
use lakebed_format::Result;
use lakebed_plan::Planner;
use lakebed_syntax::{Create, Privileges, parse_pipe};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineTable, EngineTransaction};
use lakebed_txlog::{Action, Kind, Object, PipeDefinition};

use crate::pipes::{self, PAUSED};

/// A pipe that replaces one into the same table goes on where that stopped.
pub(super) fn create(
    planner: &Planner,
    transaction: &mut Transaction,
    create: &Create,
    sql: &str,
    replaced: Option<&Object>,
) -> Result<()> {
    let table = planner.catalog.writable_table(&parse_pipe(sql)?.table, Privileges::INSERT)?.object().id;
    let continued = replaced
        .and_then(|old| if let Kind::Pipe(pipe) = &old.kind { Some((old.id, pipe)) } else { None })
        .filter(|(_, old)| old.table == table);
    let definition = PipeDefinition {
        sql: sql.to_owned(),
        context: planner.catalog.search_path.clone(),
        time_zone: planner.time_zone.to_string(),
        table,
        is_paused: false,
        error: None,
        offsets: continued.map(|(_, old)| old.offsets.clone()).unwrap_or_default(),
    };
    let mut pipe = Object {
        comment: create.comment.clone(),
        properties: create.properties.iter().cloned().collect(),
        ..transaction.new_object(
            &planner.catalog.name(&create.name, 3),
            3,
            Kind::Pipe(Box::new(definition)),
        )?
    };
    settle(planner, &mut pipe, true)?;
    let actions = match continued {
        Some((id, _)) => vec![Action::Alter(Object { id, ..pipe })],
        None => replaced.map(|old| Action::Drop(old.id)).into_iter().chain([Action::Create(pipe)]).collect(),
    };
    transaction.push("CREATE PIPE", actions)?;
    replaced
        .filter(|_| continued.is_some())
        .map_or(Ok(()), |pipe| planner.catalog.take_over(transaction, pipe))
}

/// Takes the switch out of the properties, and checks the rest. A pipe that cannot run can still be paused.
pub(super) fn settle(planner: &Planner, object: &mut Object, is_new: bool) -> Result<()> {
    let Kind::Pipe(pipe) = &mut object.kind else { return Ok(()) };
    if let Some(value) = object.properties.remove(PAUSED) {
        pipe.is_paused = Setting { name: PAUSED.to_uppercase(), value: &value }.switch()?;
        pipe.error.take_if(|_| !pipe.is_paused);
    }
    if is_new || !pipe.is_paused {
        pipes::check(planner, object, is_new)
    } else {
        pipes::Settings::of(&object.properties).map(drop)
    }
}

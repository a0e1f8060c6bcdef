//! Checks the definition of a sync against its source, and tells of one.

use std::collections::BTreeMap;

use lakebed_catalog::{Catalog, Copying};
use lakebed_connect::changes::ChangeSource;
use lakebed_format::calendar::timestamp_text;
use lakebed_format::{Error, Result, quote_name};
use lakebed_plan::Planner;
use lakebed_syntax::{Privileges, interval_text};
use lakebed_table::Transaction;
use lakebed_table::engine::{EngineTransaction, parse_bytes};
use lakebed_txlog::{Kind, Object, SyncDefinition, SyncMode};

use super::follow::HEARTBEAT_MICROS;
use super::query::examine;
use super::reconcile::{obstacle, shape_of};
use super::state::States;
use super::step::{Shape, Step, as_owner, source_of, takes};
use crate::host::cluster_of;

/// The options of a sync, which are its properties.
pub(crate) struct Settings {
    /// A copy is committed, and can resume, after about so many bytes of the source.
    pub part_bytes: u64,
}

impl Settings {
    pub fn of(properties: &BTreeMap<String, String>) -> Result<Self> {
        let mut settings = Self { part_bytes: 256 << 20 };
        for (name, value) in properties {
            match name.as_str() {
                "vcluster" | "virtual_cluster" => {}
                "copy_part_size" => {
                    let refusal =
                        || Error::invalid("COPY_PART_SIZE takes a size from 1 byte to 1 TB, such as '64 MB'");
                    settings.part_bytes = parse_bytes(value)
                        .filter(|bytes| (1..=1 << 40).contains(bytes))
                        .ok_or_else(refusal)?;
                }
                _ => {
                    return Err(Error::unsupported(format!(
                        "the option {} of a sync (MODE, SCHEDULE, COPY_PART_SIZE and VCLUSTER are)",
                        name.to_uppercase()
                    )));
                }
            }
        }
        Ok(settings)
    }
}

pub(crate) fn definition_of(object: &Object) -> Option<&SyncDefinition> {
    if let Kind::Sync(definition) = &object.kind { Some(definition) } else { None }
}

/// The log that a sync follows, if it follows one. `planner` has the rights of its owner.
pub(super) fn log_of(
    planner: &Planner,
    definition: &SyncDefinition,
) -> Result<Option<Box<dyn ChangeSource>>> {
    let SyncMode::Cdc(follower) = &definition.mode else { return Ok(None) };
    let source = source_of(planner, definition)?;
    // A slot makes the source keep its log, which is more than reading its tables.
    planner.catalog.check(source.object(), Privileges::ALTER)?;
    let refusal = || {
        Error::invalid(
            "only PostgreSQL, MySQL and MariaDB have a log for MODE = CDC; use FULL or INCREMENTAL",
        )
    };
    source.changes(&definition.schema, follower)?.ok_or_else(refusal).map(Some)
}

/// The log at whose source `sync` may hold a slot, to free that.
pub(crate) fn held_log(planner: &Planner, sync: &Object) -> Result<Option<Box<dyn ChangeSource>>> {
    let Some(definition @ SyncDefinition { mode: SyncMode::Cdc(follower), .. }) = definition_of(sync) else {
        return Ok(None);
    };
    // Its owner may have lost the right to the catalog, and the slot must go all the same.
    let catalog = planner.catalog.external_with_id(definition.catalog);
    catalog.map_or(Ok(None), |catalog| catalog.changes(&definition.schema, follower))
}

/// Refuses a sync that the user is defining, if it could not run. It returns what the user should know of it.
pub(crate) fn check(planner: &Planner, transaction: &mut Transaction, sync: &Object) -> Result<Vec<String>> {
    let definition = definition_of(sync).ok_or_else(|| Error::internal("an object is no sync"))?.clone();
    Settings::of(&sync.properties)?;
    cluster_of(sync).map(|name| planner.catalog.cluster_to_use(name)).transpose()?;
    let mut planner = planner.clone();
    planner.catalog.origin.copying = Copying::Asked;
    let (source, schema) = (source_of(&planner, &definition)?, &definition.schema);
    let (mut shapes, mut notes) = (Vec::<(String, Shape)>::new(), Vec::new());
    if let Some(mut log) = log_of(&planner, &definition)? {
        log.check()?;
        for table in log
            .describe()?
            .iter()
            .filter(|own| takes(&definition, &own.name) && source.sees(schema, &own.name))
        {
            source.check_reading(schema, &table.name)?;
            obstacle(schema, table).map_or(Ok(()), Err)?;
            notes.extend(table.omitted.iter().map(|column| {
                format!("the log lacks the generated column {}.{column}, which is left out", table.name)
            }));
            shapes.push((table.name.clone(), shape_of(table)));
        }
        if let Some(name) = definition.tables.iter().find(|name| shapes.iter().all(|(own, _)| own != *name)) {
            return Err(Error::invalid(format!(
                "{schema}.{name} is a view or a partition, and has no log of its own; use MODE = FULL"
            )));
        }
    } else {
        let names = if definition.tables.is_empty() {
            source.base_tables(schema)?
        } else {
            definition.tables.clone()
        };
        for name in names.into_iter().filter(|name| takes(&definition, name)) {
            let table = source.table(schema, &name, Privileges::SELECT)?;
            let (shape, _) = examine(&name, &table, &definition.mode)
                .map_err(|error| error.within(format!("table {schema}.{name}")))?;
            shapes.push((name, shape));
        }
    }
    let (mut states, savepoint) = (States::load(transaction.snapshot(), sync.id)?, transaction.savepoint());
    let planner = planner.with_catalog(planner.catalog.at(transaction.snapshot()));
    let mut step =
        Step { planner, object: sync, definition, states: &mut states, transaction, notes: Vec::new() };
    for (name, shape) in &shapes {
        step.new_stage(name, shape).map_err(|error| error.within(format!("table {name}")))?;
    }
    transaction.roll_back_to(&savepoint);
    Ok(notes)
}

/// `planner` for a runner of `sync`, which nobody has just asked to copy anything.
pub(super) fn for_runner(planner: &Planner, sync: &Object) -> Result<Planner> {
    as_owner(planner, sync, Copying::Unasked)
}

/// The names of the catalog that a sync reads and of the schema that it fills, as far as those exist.
fn ends(catalog: &Catalog, definition: &SyncDefinition) -> (Option<String>, Option<Vec<String>>) {
    let source = catalog.external_with_id(definition.catalog).map(|source| source.name().to_owned());
    let target = catalog.objects().into_iter().find(|object| object.id == definition.target);
    (source, target.map(|schema| catalog.path(schema)))
}

fn mode_text(mode: &SyncMode) -> String {
    match mode {
        SyncMode::Full => "FULL".to_owned(),
        SyncMode::Incremental(column) => format!("INCREMENTAL ({})", quote_name(column)),
        SyncMode::Cdc(_) => "CDC".to_owned(),
    }
}

/// What SHOW SYNCS has of each.
pub(crate) const FACT_NAMES: [&str; 9] =
    ["state", "lag_seconds", "rows", "synced_at", "source", "target", "mode", "slot", "error_message"];

pub(crate) fn facts(catalog: &Catalog, sync: &Object, definition: &SyncDefinition) -> Vec<Option<String>> {
    let (progress, (source, target)) = (&definition.progress, ends(catalog, definition));
    let state = match () {
        () if definition.is_paused => "PAUSED",
        () if definition.error.is_some() => "FAILING",
        () if progress.commits == 0 => "WAITING",
        () if progress.pending_tables > 0 || progress.synced_micros.is_none() => "COPYING",
        () => "RUNNING",
    };
    let slot = if let SyncMode::Cdc(follower) = &definition.mode { Some(follower.clone()) } else { None };
    // A follower with nothing to do commits only now and then, and is as far behind as it was at its last commit.
    let is_following = state == "RUNNING" && slot.is_some() && definition.interval_micros.is_none();
    let lag = progress.synced_micros.map(|synced| match catalog.now_micros - synced {
        age if is_following && age < progress.lag_micros + 2 * HEARTBEAT_MICROS => progress.lag_micros,
        age => age,
    });
    vec![
        Some(state.to_owned()),
        lag.map(|micros| format!("{:.3}", micros.max(0) as f64 / 1e6)),
        Some(progress.rows.to_string()),
        progress.synced_micros.map(|micros| timestamp_text(micros, 1_000_000) + " UTC"),
        source.map(|source| format!("{source}.{}", definition.schema)),
        target.map(|path| path.join(".")),
        Some(mode_text(&definition.mode)),
        slot,
        definition.error.as_ref().map(|message| catalog.recorded_error(sync, message)),
    ]
}

/// The clauses of CREATE SYNC after its name.
pub(crate) fn clauses(catalog: &Catalog, definition: &SyncDefinition) -> String {
    let joined = |names: &[String], separator| {
        Vec::from_iter(names.iter().map(|name| quote_name(name))).join(separator)
    };
    let (source, target) = ends(catalog, definition);
    let mut text = format!(
        "FROM CATALOG {} SCHEMA {}",
        quote_name(&source.unwrap_or_default()),
        quote_name(&definition.schema)
    );
    for (word, names) in [("TABLES", &definition.tables), ("EXCEPT", &definition.except)] {
        text.extend((!names.is_empty()).then(|| format!(" {word} ({})", joined(names, ", "))));
    }
    text += &format!(
        " INTO SCHEMA {} MODE = {}",
        joined(&target.unwrap_or_default(), "."),
        mode_text(&definition.mode)
    );
    text.extend(definition.interval_micros.map(|micros| format!(" SCHEDULE = '{}'", interval_text(micros))));
    text
}

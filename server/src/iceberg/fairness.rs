//! An Iceberg commit fails if the table has changed since it was read, so a busy writer of ours could
//! starve it. After two losses in a row, our writers wait a moment for the next attempt.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use lakebed_format::lock;
use lakebed_table::Lake;
use lakebed_table::engine::EngineLake;
use lakebed_txlog::ObjectId;

const LOSSES_BEFORE_TURN: u32 = 2;
/// Clients are told to wait up to a second before they try again.
const TURN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Losses(Mutex<HashMap<ObjectId, Streak>>);

#[derive(Default)]
struct Streak {
    losses: u32,
    /// A message keeps the table's turn for longer, and dropping this ends it.
    holder: Option<Sender<()>>,
}

impl Losses {
    pub fn note(&self, lake: &Lake, table: ObjectId) {
        let mut tables = lock(&self.0);
        let Streak { losses, holder } = tables.entry(table).or_default();
        *losses += 1;
        if *losses >= LOSSES_BEFORE_TURN && holder.as_ref().is_none_or(|holder| holder.send(()).is_err()) {
            let (lake, (keep, kept)) = (lake.clone(), channel());
            let mut turn = lake.log().ask_for_turn(&table.0.to_string(), TURN);
            *holder = turn.as_ref().map(|_| keep);
            let hold = move || {
                while kept.recv_timeout(TURN).is_ok() {
                    turn.iter_mut().for_each(|turn| lake.log().keep_turn(turn));
                }
            };
            // Without a thread the turn ends at once, and only fairness suffers.
            let _ = std::thread::Builder::new().spawn(hold);
        }
    }

    /// Whether the table's turn is held for the next attempt. If so, it is held for a while longer.
    pub fn has_turn(&self, table: ObjectId) -> bool {
        let tables = lock(&self.0);
        let holder = tables.get(&table).and_then(|streak| streak.holder.as_ref());
        holder.is_some_and(|holder| holder.send(()).is_ok())
    }

    pub fn clear(&self, table: ObjectId) {
        lock(&self.0).remove(&table);
    }
}

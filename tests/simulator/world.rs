//! Lets one process run at a time. Before each operation on the store it may hand over to another,
//! and make something go wrong.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use fastrand::Rng;
use lakebed_format::lock;
use lakebed_format::store::{Fault, MemoryStore, Operation, Store};

use crate::Counts;
use crate::model::Model;

pub const PROCESSES: usize = 4;
const DAY_MICROS: i64 = 86_400_000_000;
const MAX_STEPS: u64 = 200_000;

pub struct World {
    pub store: MemoryStore,
    /// Whether the store is a bucket.
    pub is_remote: bool,
    /// Whether the processes do little else than commit.
    pub is_busy: bool,
    state: Mutex<State>,
    turns: [Condvar; PROCESSES],
    /// Whether the store is being used by the world itself, or with nothing going wrong.
    is_calm: AtomicBool,
}

#[derive(Clone, Copy, Default)]
pub struct Health {
    /// Nothing that it does reaches the store any more.
    pub is_dead: bool,
    /// Whether an operation has failed since it last looked.
    pub has_faults: bool,
    pub skew_micros: i64,
    is_done: bool,
    stalled_until: u64,
    /// Its operations fail in this way for so many more times.
    outage: Option<(Fault, u32)>,
}

pub struct State {
    pub rng: Rng,
    pub model: Model,
    pub health: [Health; PROCESSES],
    pub now_micros: i64,
    /// When each file was last put, by the world's clock.
    pub put_micros: HashMap<String, i64>,
    /// Puts that are still on their way: some got no answer, and some are copies of others that did.
    pub late_puts: Vec<(String, Bytes)>,
    /// The last put that found each path taken. A copy of its request may arrive once the path is free again.
    pub lost_puts: HashMap<String, Bytes>,
    /// What was deleted, and may be back after a loss of power.
    pub deleted: Vec<(String, Bytes)>,
    running: usize,
    step: u64,
    full_until: u64,
    /// One operation in so many is followed by another process's, and one in so many has trouble.
    rates: (u32, u32),
    counts: Counts,
    digest: DefaultHasher,
    failure: Option<String>,
    is_traced: bool,
}

impl State {
    pub fn count(&mut self, what: &str) {
        self.trace(format_args!("== {what}"));
        *self.counts.entry(what.to_owned()).or_default() += 1;
    }

    pub fn trace(&self, what: std::fmt::Arguments<'_>) {
        if self.is_traced {
            println!("{:>5} p{} {what}", self.step, self.running);
        }
    }

    /// Ends the history. A panic would not do, as the code under test contains those.
    pub fn fail(&mut self, why: String) {
        self.failure.get_or_insert(why);
        self.health.iter_mut().for_each(|health| health.is_dead = true);
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// A file has come to be by a put.
    pub fn created(&mut self, path: &str, contents: &[u8]) {
        match self.model.created(path, contents) {
            Ok(what) => what.iter().for_each(|what| self.count(what)),
            Err(why) => self.fail(why),
        }
    }

    /// A stalled process goes on early only if no other can.
    fn pick(&mut self) {
        let waiting = (0..PROCESSES).filter(|number| !self.health[*number].is_done);
        let ready: Vec<_> =
            waiting.clone().filter(|number| self.health[*number].stalled_until <= self.step).collect();
        let soonest = waiting.min_by_key(|number| self.health[*number].stalled_until);
        self.running = self.rng.choice(ready).or(soonest).unwrap_or(0);
    }
}

impl World {
    pub fn new(seed: u64) -> Arc<Self> {
        let (mut rng, is_busy) = (Rng::with_seed(seed), seed % 3 == 1);
        let state = State {
            rates: match is_busy {
                true => ([1, 2, 4][rng.usize(..3)], [100, 400, 1000][rng.usize(..3)]),
                false => ([2, 8, 40][rng.usize(..3)], [25, 100, 100, 1000][rng.usize(..4)]),
            },
            rng,
            model: Model::default(),
            health: Default::default(),
            now_micros: 1_700_000_000_000_000,
            put_micros: HashMap::new(),
            late_puts: Vec::new(),
            lost_puts: HashMap::new(),
            deleted: Vec::new(),
            running: 0,
            step: 0,
            full_until: 0,
            counts: Counts::new(),
            digest: DefaultHasher::new(),
            failure: None,
            is_traced: std::env::var_os("LAKEBED_TRACE").is_some(),
        };
        let (store, state) = (MemoryStore::new(seed), Mutex::new(state));
        Arc::new(Self {
            store,
            is_remote: seed % 3 < 2,
            is_busy,
            state,
            turns: Default::default(),
            is_calm: true.into(),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn start(self: &Arc<Self>) {
        let world = self.clone();
        self.store.inject(move |operation, path| world.before(operation, path));
        self.is_calm.store(false, Ordering::Relaxed);
    }

    pub fn is_calm(&self) -> bool {
        self.is_calm.load(Ordering::Relaxed)
    }

    /// Uses the store with nothing going wrong.
    pub fn calmly<T>(&self, work: impl FnOnce(&MemoryStore) -> T) -> T {
        let was_calm = self.is_calm.swap(true, Ordering::Relaxed);
        let outcome = work(&self.store);
        self.is_calm.store(was_calm, Ordering::Relaxed);
        outcome
    }

    /// Ends all trouble, after a last loss of power.
    pub fn calm_down(&self) {
        let mut state = self.state();
        self.is_calm.store(true, Ordering::Relaxed);
        self.store.inject(|_, _| None);
        while !state.late_puts.is_empty() {
            self.deliver(&mut state);
        }
        self.lose_power(&mut state);
        state.health = Default::default();
    }

    pub fn finish(&self) -> Result<(Counts, u64), String> {
        let state = self.state();
        state.failure.clone().map_or_else(|| Ok((state.counts.clone(), state.digest.finish())), Err)
    }

    pub fn await_turn(&self, number: usize) {
        drop(self.turns[number].wait_while(self.state(), |state| state.running != number));
    }

    pub fn leave(&self, number: usize) {
        let mut state = self.state();
        state.health[number].is_done = true;
        state.pick();
        self.turns[state.running].notify_one();
    }

    fn before(&self, operation: Operation, path: &str) -> Option<Fault> {
        if self.is_calm() {
            return None;
        }
        let mut state = self.state();
        let (number, (switches, troubles)) = (state.running, state.rates);
        state.step += 1;
        if state.step == MAX_STEPS {
            state.fail("it does not end".to_owned());
        }
        // Puts are few, and most can go wrong around them.
        if state.rng.u32(..if operation == Operation::Put { troubles.div_ceil(8) } else { troubles }) == 0 {
            self.make_trouble(&mut state, operation);
        }
        // So can the read of a record that has had a rival, if the log is trimmed meanwhile.
        if operation == Operation::Read && state.lost_puts.contains_key(path) && state.rng.u8(..12) == 0 {
            state.health[number].stalled_until = state.step + state.rng.u64(20..1500);
        }
        if !state.late_puts.is_empty() && state.rng.u8(..40) == 0 {
            self.deliver(&mut state);
        }
        if state.health[number].stalled_until > state.step || state.rng.u32(..switches) == 0 {
            state.pick();
            self.turns[state.running].notify_one();
            state = self.turns[number]
                .wait_while(state, |state| state.running != number)
                .unwrap_or_else(PoisonError::into_inner);
        }
        let is_full =
            state.step < state.full_until && matches!(operation, Operation::Put | Operation::Upload);
        let health = &mut state.health[number];
        let outage = health.outage.take().map(|(fault, times)| {
            health.outage = (times > 1).then_some((fault, times - 1));
            fault
        });
        let fault = health.is_dead.then_some(Fault::Fail).or(is_full.then_some(Fault::DiskFull)).or(outage);
        health.has_faults |= fault.is_some();
        (number, path).hash(&mut state.digest);
        state.trace(format_args!(
            "{operation:?} {path} {}",
            fault.map_or_else(String::new, |fault| format!("{fault:?}"))
        ));
        fault
    }

    fn make_trouble(&self, state: &mut State, operation: Operation) {
        let (number, rng) = (state.running, &mut state.rng);
        let what = match rng.u8(..20) {
            0..7 => {
                state.health[number].stalled_until = state.step + rng.u64(20..1500);
                "stall"
            }
            7..14 => {
                let faults = [Fault::LostRequest, Fault::LostReply, Fault::Fail];
                let fault = faults[rng.usize(if operation == Operation::Put { 0..3 } else { 1..3 })];
                state.health[number].outage = Some((fault, [1, 1, 2, 12][rng.usize(..4)]));
                "outage"
            }
            14 | 15 => {
                state.now_micros += rng.i64(-DAY_MICROS..2 * DAY_MICROS);
                "clock jump"
            }
            16 => {
                state.health[number].skew_micros = rng.i64(-2 * DAY_MICROS..2 * DAY_MICROS);
                "clock jump"
            }
            17 => {
                state.full_until = state.step + rng.u64(1..60);
                "full disk"
            }
            18 => {
                state.health[number].is_dead = true;
                "kill"
            }
            _ => {
                self.lose_power(state);
                "power loss"
            }
        };
        state.count(what);
    }

    /// Says that `path` has been deleted.
    pub fn freed(&self, path: &str) {
        let mut state = self.state();
        if let Some(contents) = state.lost_puts.remove(path).filter(|_| !self.is_calm()) {
            self.land(&mut state, path.to_owned(), contents);
        }
    }

    fn deliver(&self, state: &mut State) {
        let (path, contents) = state.late_puts.swap_remove(state.rng.usize(..state.late_puts.len()));
        self.land(state, path, contents);
    }

    fn land(&self, state: &mut State, path: String, contents: Bytes) {
        if self.calmly(|store| store.read(&path)).unwrap().is_none() {
            self.store.overwrite(&path, contents.to_vec());
            state.put_micros.insert(path.clone(), state.now_micros);
            state.count("late put");
            state.created(&path, &contents);
        }
    }

    /// What was not synced is gone or torn, and what was deleted may be back.
    fn lose_power(&self, state: &mut State) {
        state.health.iter_mut().for_each(|health| health.is_dead = true);
        self.calmly(|store| {
            let read = |path: String| (store.read(&path).unwrap().unwrap(), path);
            let before: Vec<_> = store.paths().into_iter().map(read).collect();
            store.crash();
            let torn = before.into_iter().filter(|(_, path)| !path.ends_with("hint.text"));
            let torn: Vec<_> =
                torn.map(|(bytes, path)| (path, bytes.slice(..state.rng.usize(..=bytes.len())))).collect();
            for (path, contents) in torn.into_iter().chain(state.deleted.drain(..)) {
                if store.read(&path).unwrap().is_none() && state.rng.u8(..3) == 0 {
                    store.overwrite(&path, contents.to_vec());
                }
            }
        });
    }
}

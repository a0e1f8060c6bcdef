//! One process. It takes random steps, and starts again after it is killed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fastrand::Rng;
use lakebed_compaction::{Optimize, Vacuum, maintain};
use lakebed_table::engine::EngineLakeOptions;
use lakebed_table::{ErrorKind, Lake, LakeOptions, Result};
use rayon::ThreadPool;

use crate::model::{KEYED, PLAIN, SINK};
use crate::store::View;
use crate::world::World;
use crate::{read, write};

pub type Step = fn(&mut Process, &Lake) -> Result<()>;

/// One kind of history.
pub struct Scenario {
    pub set_up: Step,
    /// What a process does, how often, and how often in a busy world.
    pub steps: &'static [(&'static str, [usize; 2], Step)],
    pub audit: Step,
}

/// The steps of processes that write, read and maintain tables.
pub const STEPS: [(&str, [usize; 2], Step); 12] = [
    ("write", [16, 14], write::change_rows),
    ("insert", [2, 18], write::insert),
    ("consume", [3, 1], write::consume),
    ("restore", [1, 1], write::restore),
    ("clone", [1, 0], write::clone),
    ("tag", [1, 1], write::tag),
    ("schema", [1, 2], write::pass_a_schema),
    ("read", [4, 2], read::read),
    ("export", [2, 0], read::export),
    ("optimize", [4, 1], |process, lake| Optimize::new().run(&lake.table(process.table())?).map(drop)),
    ("vacuum", [4, 2], |_, lake| Vacuum::lake(lake).run().map(drop)),
    ("maintain", [1, 0], |_, lake| maintain(lake).map(drop)),
];

pub struct Process {
    pub world: Arc<World>,
    pub number: usize,
    pub rng: Rng,
    /// An error that the model has found the present step to deserve.
    pub deserved: Option<ErrorKind>,
    pool: Arc<ThreadPool>,
    lake: Option<Lake>,
}

impl Process {
    pub fn new(world: &Arc<World>, number: usize, pool: &Arc<ThreadPool>) -> Self {
        let rng = world.state().rng.fork();
        Self { world: world.clone(), number, rng, deserved: None, pool: pool.clone(), lake: None }
    }

    pub fn table(&mut self) -> &'static str {
        [KEYED, KEYED, KEYED, PLAIN, PLAIN, SINK][self.rng.usize(..6)]
    }

    pub fn run(&mut self, scenario: &Scenario) {
        self.world.await_turn(self.number);
        let steps: Vec<_> = scenario
            .steps
            .iter()
            .flat_map(|step| std::iter::repeat_n(step, step.1[usize::from(self.world.is_busy)]))
            .collect();
        for _ in 0..self.rng.usize(3..12) {
            let (name, _, step) = steps[self.rng.usize(..steps.len())];
            self.attempt(name, *step);
        }
        self.world.leave(self.number);
    }

    pub fn attempt(&mut self, name: &str, step: Step) {
        let mut state = self.world.state();
        if state.has_failed() {
            return;
        }
        state.trace(format_args!("== begins to {name}"));
        let health = &mut state.health[self.number];
        self.lake.take_if(|_| health.is_dead);
        (health.is_dead, health.has_faults, self.deserved) = (false, false, None);
        drop(state);
        let outcome = catch_unwind(AssertUnwindSafe(|| self.open().and_then(|lake| step(self, &lake))));
        // What a failed scan has left to do is done within this process's turn.
        while rayon::yield_local() == Some(rayon::Yield::Executed) {}
        let mut state = self.world.state();
        match outcome {
            Err(panic) => state
                .fail(format!("{name}: {}", panic.downcast_ref::<String>().map_or("a panic", |text| text))),
            Ok(Ok(())) => state.count(&format!("{name}: ok")),
            Ok(Err(error)) => {
                let (health, has_vacuumed) = (state.health[self.number], !state.model.vacuums.is_empty());
                let is_allowed = match error.kind() {
                    kind if self.deserved == Some(kind) => true,
                    _ if self.world.is_calm() => false,
                    // A VACUUM may take a file that is being written, or an old export's.
                    ErrorKind::Storage => health.has_faults || has_vacuumed,
                    ErrorKind::NotFound if name.ends_with("branch") || name == "merge" => {
                        state.model.versions.iter().any(|lake| lake.branch.is_none())
                    }
                    ErrorKind::NotFound => name == "export" && has_vacuumed,
                    ErrorKind::OutcomeUnknown => health.has_faults,
                    ErrorKind::Expired => has_vacuumed,
                    ErrorKind::Conflict => {
                        ["optimize", "vacuum", "maintain", "export", "optimize branch", "backup"]
                            .contains(&name)
                    }
                    _ => false,
                };
                state.count(&format!("{name}: {:?}", error.kind()));
                state.trace(format_args!("== {error}"));
                if !is_allowed {
                    state.fail(format!("{name} fails with {error:?}"));
                }
            }
        }
    }

    pub fn view(&self) -> View {
        View { world: self.world.clone(), process: self.number }
    }

    pub fn options(&self) -> LakeOptions {
        Lake::options().thread_pool(self.pool.clone()).memory_limit_bytes(1 << 28).user("u")
    }

    fn open(&mut self) -> Result<Lake> {
        let lake = self.lake.take().map_or_else(|| self.options().open_store(Arc::new(self.view())), Ok)?;
        Ok(self.lake.insert(lake).clone())
    }
}

//! Tasks and quality rules, on a simulated clock. `tests/python/test_tasks.py` has what needs real processes.

mod graphs;
mod model;
mod quality;
mod rights;
mod schedules;

use lakebed_format::Environment;
use lakebed_jobs::Scheduler;

use crate::fixture::Fixture;

impl Fixture {
    /// Sets the clock to a time in UTC.
    fn set_clock(&mut self, time: &str) {
        let micros: i64 = self.sql(&format!("SELECT epoch_us(TIMESTAMPTZ '{time}')"))[0].parse().unwrap();
        self.store.clock().jump(micros - self.store.clock().now_micros());
    }

    fn pass_seconds(&self, seconds: i64) {
        self.store.clock().jump(seconds * 1_000_000);
    }

    /// The scheduler of another process.
    fn scheduler(&self) -> Scheduler {
        Scheduler::new(&self.reopened().session, drop).unwrap()
    }

    #[track_caller]
    fn refusal(&mut self, sql: &str) -> String {
        self.try_sql(sql).expect_err(sql).to_string()
    }

    /// The name, the state and the attempt of each row of the history, the oldest first.
    fn task_history(&mut self) -> Vec<String> {
        self.sql("SELECT name, state, attempt FROM system.tasks.runs ORDER BY end_time, name")
    }
}

/// Runs what is due, and what becomes due through that.
fn settle(scheduler: &mut Scheduler) {
    assert!((0..50).any(|_| scheduler.run_due_in_turn().unwrap() == 0), "the scheduler never comes to rest");
}

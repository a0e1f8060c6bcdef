//! Sends a read a second time when it takes much longer than the others have, and takes the first answer.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::time::{Instant, timeout};

use crate::lock;

/// So many reads are remembered.
const SAMPLES: usize = 64;
/// A read is slow once it has taken so many times as long as three in four of those.
const SLOW_FACTOR: u32 = 4;
const MIN_PATIENCE: Duration = Duration::from_millis(100);
/// Before any read has ended, there is nothing to compare with.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
/// A read of so many bytes is expected to take twice as long as one of none.
const BYTES_PER_ROUND_TRIP: f64 = 1e6;
/// One read in so many is repeated at most, so that a store that is slow for all is not asked twice as much.
const READS_PER_REPEAT: u32 = 20;
const MAX_SAVED_REPEATS: u32 = 8;

/// How long the reads of one store take.
pub(super) struct Pace(Mutex<Recent>);

struct Recent {
    /// As if each had been for no bytes.
    times: VecDeque<Duration>,
    /// Each read adds one, and a repeat takes [`READS_PER_REPEAT`].
    credit: u32,
}

impl Default for Pace {
    fn default() -> Self {
        Self(Mutex::new(Recent { times: VecDeque::new(), credit: MAX_SAVED_REPEATS * READS_PER_REPEAT }))
    }
}

impl Pace {
    /// The outcome of `read`, which is for about so many `bytes` and may be run twice.
    pub async fn run<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        bytes: u64,
        read: impl Fn() -> F,
    ) -> Result<T, E> {
        let (start, weight) = (Instant::now(), 1.0 + bytes as f64 / BYTES_PER_ROUND_TRIP);
        let mut first = pin!(read());
        let outcome = loop {
            // The others may have become slower meanwhile, or have set the pace for the first time.
            let left = self.patience().mul_f64(weight).saturating_sub(start.elapsed());
            if left.is_zero() && self.may_repeat() {
                break match select(first, pin!(read())).await {
                    Either::Left((Err(_), second)) => second.await,
                    Either::Right((Err(_), first)) => first.await,
                    Either::Left((outcome, _)) | Either::Right((outcome, _)) => outcome,
                };
            }
            let pause = if left.is_zero() { MIN_PATIENCE } else { left.min(MIN_PATIENCE) };
            if let Ok(outcome) = timeout(pause, &mut first).await {
                break outcome;
            }
        };
        let mut recent = lock(&self.0);
        recent.credit = (recent.credit + 1).min(MAX_SAVED_REPEATS * READS_PER_REPEAT);
        recent.times.truncate(SAMPLES - 1);
        recent.times.push_front(start.elapsed().div_f64(weight));
        outcome
    }

    fn patience(&self) -> Duration {
        let mut times = Vec::from_iter(lock(&self.0).times.iter().copied());
        times.sort_unstable();
        times.get(times.len() * 3 / 4).map_or(FIRST_PATIENCE, |usual| MIN_PATIENCE.max(*usual * SLOW_FACTOR))
    }

    fn may_repeat(&self) -> bool {
        let mut recent = lock(&self.0);
        recent.credit.checked_sub(READS_PER_REPEAT).map(|left| recent.credit = left).is_some()
    }
}

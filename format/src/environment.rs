//! The one door through which time and randomness enter, so that a run can replay from a seed.

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use uuid::Uuid;

use crate::{Id, lock};

/// A clock and a source of random ids.
pub trait Environment: Send + Sync {
    /// Microseconds since 1970, in UTC. The clock may jump either way.
    fn now_micros(&self) -> i64;
    /// An id that nobody has had.
    fn new_id(&self) -> Id;
    /// Lets `duration` pass.
    fn sleep(&self, duration: Duration);

    /// Lets a random part of `duration` pass, so that rivals do not return together.
    fn sleep_up_to(&self, duration: Duration) {
        self.sleep(duration * u32::from(self.new_id().to_bytes()[15]) / 255);
    }
}

/// The operating system's clock and randomness.
#[derive(Debug)]
pub struct SystemEnvironment;

#[expect(clippy::disallowed_methods, reason = "this is the door")]
impl Environment for SystemEnvironment {
    fn now_micros(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
    }

    fn new_id(&self) -> Id {
        // These bytes of a version 4 UUID are all random.
        let random = Uuid::new_v4().into_bytes();
        Id::new(self.now_micros(), [0, 1, 2, 3, 4, 5, 12, 13, 14, 15].map(|place| random[place]))
    }

    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

/// A clock that moves a millisecond each time it is read, and ids that follow from a seed.
#[derive(Debug)]
pub struct SeededEnvironment {
    now_micros: AtomicI64,
    random: Mutex<fastrand::Rng>,
}

impl SeededEnvironment {
    /// Starts at 2024-01-01 00:00:00.
    pub fn new(seed: u64) -> Self {
        Self {
            now_micros: AtomicI64::new(1_704_067_200_000_000),
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
        }
    }

    /// Moves the clock, backwards if `micros` is negative.
    pub fn jump(&self, micros: i64) {
        self.now_micros.fetch_add(micros, Ordering::Relaxed);
    }
}

impl Environment for SeededEnvironment {
    fn now_micros(&self) -> i64 {
        self.now_micros.fetch_add(1000, Ordering::Relaxed)
    }

    fn new_id(&self) -> Id {
        let mut random = lock(&self.random);
        Id::new(self.now_micros.load(Ordering::Relaxed), [(); 10].map(|()| random.u8(..)))
    }

    fn sleep(&self, duration: Duration) {
        self.jump(duration.as_micros() as i64);
        std::thread::yield_now();
    }
}

//! Slows the guessing of passwords. The attempts for one name from one address take turns, and each failure makes the
//! next turn later, so that it helps neither to guess in parallel nor to hang up early.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use lakebed_format::lock;

pub(super) const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(4);
/// An attempt whose turn is further off is refused, whether it is right or not.
const MAX_WAIT: Duration = Duration::from_secs(8);
/// Failures are forgotten after so long.
const MEMORY: Duration = Duration::from_secs(900);
/// Beyond so many, all other names and addresses take turns together.
const MAX_STREAKS: usize = 100_000;

struct Streak {
    delay: Duration,
    next_turn: Instant,
}

type Key = Option<(IpAddr, blake3::Hash)>;

#[derive(Default)]
pub(super) struct Throttle(Mutex<HashMap<Key, Streak>>);

impl Throttle {
    /// How long the answer to an attempt must be held back, unless the attempt is refused.
    pub fn delay(&self, address: IpAddr, name: &str, is_right: bool, now: Instant) -> Option<Duration> {
        let (mut streaks, mut key) =
            (lock(&self.0), Some((address, blake3::hash(name.to_lowercase().as_bytes()))));
        if streaks.len() >= MAX_STREAKS && !streaks.contains_key(&key) {
            key = None;
        }
        let wait = streaks
            .get(&key)
            .map(|streak| streak.next_turn.saturating_duration_since(now))
            .unwrap_or_default();
        if wait > MAX_WAIT {
            return None;
        }
        // A success does not end a streak, or a busy client would end that of a guesser behind the same proxy.
        if is_right {
            return Some(wait);
        }
        let streak = streaks.entry(key).or_insert(Streak { delay: FIRST_DELAY / 2, next_turn: now });
        streak.delay = MAX_DELAY.min(2 * streak.delay);
        streak.next_turn = now + wait + streak.delay;
        Some(wait + streak.delay)
    }

    pub fn forget_old_failures(&self, now: Instant) {
        lock(&self.0).retain(|_, streak| now < streak.next_turn + MEMORY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guesses_take_turns_and_hold_up_no_other_name_or_address() {
        let (throttle, now) = (Throttle::default(), Instant::now());
        let [here, there] = [[127, 0, 0, 1], [127, 0, 0, 2]].map(IpAddr::from);
        let guess = |name| throttle.delay(here, name, false, now).map(|delay| delay.as_millis());
        let delays = ["ann", "ANN", "ann", "ann", "ann", "ann", "ann"].map(guess);
        assert_eq!(delays, [Some(250), Some(750), Some(1750), Some(3750), Some(7750), Some(11750), None]);
        assert_eq!(throttle.delay(here, "ann", true, now), None);
        assert_eq!(throttle.delay(here, "bob", true, now), Some(Duration::ZERO));
        assert_eq!(throttle.delay(there, "ann", true, now), Some(Duration::ZERO));
        assert_eq!(throttle.delay(here, "ann", true, now + 3 * MAX_DELAY), Some(Duration::ZERO));
        throttle.forget_old_failures(now + 2 * MEMORY);
        assert_eq!(guess("ann"), Some(250));
    }
}

//! Where time and randomness come from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::platform;
use crate::value::time::{NEVER, Nanos, nanos};

/// A clock for tests, on which waits take no real time. Clones share one reading.
///
/// A wait moves the clock forward and returns at once, in async and blocking calls
/// alike. Deadlines and open circuits follow it. Skipping never cuts off a running
/// attempt: timeouts still run on the executor's timer.
///
/// ```
/// use std::time::Duration;
/// use undaunted::{Backoff, Policy, TestClock};
///
/// let clock = TestClock::new();
/// let policy = Policy::new().backoff(Backoff::constant(Duration::from_secs(60))).clock(&clock);
///
/// assert!(policy.retry_blocking(|| Err::<(), _>("down")).call().is_err());
/// assert_eq!(clock.elapsed(), Duration::from_secs(4 * 60));
/// ```
#[derive(Clone, Debug, Default)]
pub struct TestClock(Arc<AtomicU64>);

impl TestClock {
    /// A clock that reads zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// The time skipped and advanced so far.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.now())
    }

    /// Moves the clock forward, as a slow attempt or an idle minute would.
    pub fn advance(&self, time: Duration) {
        self.skip(nanos(time));
    }

    #[inline]
    fn now(&self) -> Nanos {
        self.0.load(Relaxed)
    }

    #[inline]
    fn skip(&self, time: Nanos) {
        let later = |now: Nanos| Some(now.saturating_add(time).min(NEVER - 1));
        _ = self.0.fetch_update(Relaxed, Relaxed, later);
    }
}

/// The clock and the random numbers of a policy or of one part of a guard.
#[derive(Clone, Debug, Default)]
pub(crate) struct Env {
    pub(crate) test_clock: Option<TestClock>,
    /// The next seed. Calls share it, so that they differ from each other yet repeat as a whole.
    seeds: Option<Arc<AtomicU64>>,
}

impl Env {
    pub(crate) const SYSTEM: Self = Self { test_clock: None, seeds: None };

    pub(crate) fn seed(&mut self, seed: u64) {
        // Scrambled, or seeds 1 and 2 would give the same draws one step apart.
        self.seeds = Some(Arc::new(fastrand::Rng::with_seed(seed).u64(..).into()));
    }

    /// Takes over whatever is set in `other`.
    pub(crate) fn inherit(&mut self, other: &Self) {
        self.test_clock = other.test_clock.clone().or(self.test_clock.take());
        self.seeds = other.seeds.clone().or(self.seeds.take());
    }

    #[inline]
    pub(crate) fn now(&self) -> Nanos {
        self.test_clock.as_ref().map_or_else(platform::runtime_now, TestClock::now)
    }

    /// The time for a thread that sleeps in real time, whatever a runtime around it reads.
    #[inline]
    pub(crate) fn blocking_now(&self) -> Nanos {
        self.test_clock.as_ref().map_or_else(platform::real_now, TestClock::now)
    }

    /// Starts a wait, and returns how much of it must really pass.
    #[inline]
    pub(crate) fn skip(&self, wait: Nanos) -> Nanos {
        let Some(clock) = &self.test_clock else { return wait };
        clock.skip(wait);
        0
    }

    #[inline]
    pub(crate) fn random(&self) -> u64 {
        let seed = match (&self.seeds, &self.test_clock) {
            (Some(seeds), _) => seeds.fetch_add(0x9E37_79B9_7F4A_7C15, Relaxed),
            // No real wait follows, so there is no other process to stay apart from.
            (None, Some(_)) => return fastrand::u64(..),
            (None, None) => fastrand::u64(..) ^ platform::process_noise(),
        };
        fastrand::Rng::with_seed(seed).u64(..)
    }
}

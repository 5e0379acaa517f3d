//! The pacer.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::line::{Entry, Place};
use super::shared::Shared;
use crate::env::{Env, TestClock};
use crate::machine::Pass;
use crate::machine::pace::{AT_REST, Pace, PaceLimits, THROTTLED, UNCOUNTED};
use crate::value::setting::{BadSetting, above_zero, accept, at_least_one};
use crate::value::time::{Nanos, SECOND, nanos};
use crate::value::verdict::Evidence;

/// Spaces attempts to fit a server's rate limit. Clones share one pacer.
///
/// It does nothing until an answer is [throttled](crate::Verdict::throttled). It then
/// sends a little faster than the server has lately accepted, until the throttling
/// ends. Calls wait in order, for half of their remaining deadline or 60 s without
/// one, and then fail unsent with [`Reason::Throttled`](crate::Reason::Throttled).
///
/// If you know the limits, state them:
///
/// ```
/// use std::time::Duration;
/// use undaunted::{Pacer, Policy, TestClock};
///
/// let clock = TestClock::new();
/// let pacer = Pacer::new().max_rate(10, Duration::from_secs(1)).max_in_flight(4);
/// let policy = Policy::guarded().pacer(pacer).clock(&clock);
///
/// for _ in 0..21 {
///     policy.retry_blocking(|| Ok::<_, String>(())).call().unwrap();
/// }
/// assert_eq!(clock.elapsed(), Duration::from_secs(2));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Pacer(Arc<Shared<Pace>>);

impl Default for Pacer {
    fn default() -> Self {
        Self::new()
    }
}

impl Pacer {
    /// A pacer that finds the server's limit by itself.
    pub fn new() -> Self {
        Self(Shared::new(Pace::default()))
    }

    /// Sends at most `attempts` in each `period`, evenly spaced. Throttling slows it further.
    ///
    /// # Panics
    /// If `attempts` or `period` is zero.
    #[track_caller]
    pub fn max_rate(self, attempts: u32, period: Duration) -> Self {
        accept(self.try_max_rate(attempts, period))
    }

    /// Lets at most `attempts` run at once.
    ///
    /// # Panics
    /// If `attempts` is 0.
    #[track_caller]
    pub fn max_in_flight(self, attempts: u32) -> Self {
        accept(self.try_max_in_flight(attempts))
    }

    /// Sets how long a call waits for its turn, within its deadline. Zero never waits.
    pub fn max_wait(self, wait: Duration) -> Self {
        self.limit(|limits| limits.max_wait = Some(nanos(wait)))
    }

    /// Fails new calls at once while the oldest waiter has waited longer than `age`.
    ///
    /// This suits a server, which would rather shed than queue. It does not suit a
    /// worker pool, which would fail the rest of its work in an instant.
    pub fn shed_after(self, age: Duration) -> Self {
        self.limit(|limits| limits.shed_after = Some(nanos(age)))
    }

    /// Runs on a test clock. A pacer that only one policy holds follows that policy's clock.
    pub fn clock(self, clock: &TestClock) -> Self {
        self.0.configure(|state| state.env.test_clock = Some(clock.clone()));
        self
    }

    /// The limit in attempts per second, as set or as found. `None` while there is none.
    pub fn rate(&self) -> Option<f64> {
        let gap = self.0.update(|pace, line, at| {
            if pace.is_lapsed(at, line.backlog()) { pace.limits.gap } else { pace.gap() }
        });
        gap.filter(|&gap| gap > 0).map(|gap| SECOND as f64 / gap as f64)
    }

    /// How many calls are waiting.
    pub fn waiting(&self) -> usize {
        self.0.update(|_, line, _| line.backlog().len)
    }

    pub(crate) fn try_max_rate(self, attempts: u32, period: Duration) -> Result<Self, BadSetting> {
        let attempts = at_least_one("max_rate", attempts)?;
        let gap = above_zero("period", period)?.div_ceil(attempts.into());
        Ok(self.limit(|limits| limits.gap = Some(gap)))
    }

    pub(crate) fn try_max_in_flight(self, attempts: u32) -> Result<Self, BadSetting> {
        let attempts = at_least_one("max_in_flight", attempts)?;
        Ok(self.limit(|limits| limits.in_flight = Some(attempts)))
    }

    fn limit(self, change: impl FnOnce(&mut PaceLimits)) -> Self {
        self.0.steer(|pace, _| change(&mut pace.limits));
        self
    }

    pub(crate) fn fork(&self) -> Self {
        Self(self.0.fork())
    }

    pub(crate) fn inherit(&self, env: &Env) {
        self.0.inherit(env);
    }

    #[inline]
    pub(crate) fn is_at_rest(&self) -> bool {
        self.0.summary() == AT_REST
    }

    pub(crate) fn is_throttled(&self) -> bool {
        self.0.summary() == THROTTLED
            && !self.0.update(|pace, line, at| pace.is_lapsed(at, line.backlog()))
    }

    pub(crate) fn enter(&self, attempts: u32, time_left: Nanos) -> Entry {
        if self.is_at_rest() { Entry::Go(UNCOUNTED) } else { self.0.enter(attempts, time_left) }
    }

    pub(crate) fn poll(&self, place: Place, waker: Waker) -> Entry {
        self.0.poll(place, waker)
    }

    pub(crate) fn leave(&self, place: Place) {
        if let Some(pass) = self.0.leave(place) {
            self.record(pass, Evidence::None);
        }
    }

    #[inline]
    pub(crate) fn record(&self, pass: Pass, evidence: Evidence) {
        if evidence == Evidence::Busy || !self.is_at_rest() {
            self.record_locked(pass, evidence);
        }
    }

    fn record_locked(&self, pass: Pass, evidence: Evidence) {
        self.0.steer(|pace, at| pace.record(at, pass, evidence));
    }
}

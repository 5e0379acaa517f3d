//! The settings that calls share.

#[cfg(feature = "metrics")]
mod metered;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::env::{Env, TestClock};
use crate::guard::{Breaker, Budget, Pacer};
use crate::machine::backoff::Backoff;
use crate::observe::Observers;
use crate::value::event::{CircuitState, Event};
use crate::value::setting::{BadSetting, accept, at_least_one};
use crate::value::time::{NEVER, Nanos, SECOND, finite, nanos};

pub(crate) const UNLIMITED: u32 = u32::MAX;

/// How calls are retried: attempts, waits, time limits and, if wanted, a guard.
///
/// Build one, keep it, and start calls with [`retry`](Self::retry),
/// [`retry_blocking`](Self::retry_blocking) or [`attempts`](Self::attempts). Clones are
/// cheap and share the guard's state. The order of the setters does not matter.
///
/// ```
/// use std::time::Duration;
/// use undaunted::{Backoff, Policy};
///
/// let policy = Policy::new()
///     .max_attempts(4)
///     .backoff(Backoff::exponential(Duration::from_millis(200)))
///     .attempt_timeout(Duration::from_secs(2))
///     .deadline(Duration::from_secs(10));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Policy(pub(crate) Arc<Settings>);

#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) max_attempts: u32,
    pub(crate) backoff: Backoff,
    pub(crate) attempt_timeout: Nanos,
    pub(crate) deadline: Nanos,
    pub(crate) max_hint: Nanos,
    pub(crate) reset_after: Nanos,
    pub(crate) budget: Option<Budget>,
    pub(crate) breaker: Option<Breaker>,
    pub(crate) pacer: Option<Pacer>,
    pub(crate) env: Env,
    observers: Option<Arc<Observers>>,
    /// Derived: whether a first attempt must read the clock, or be counted, before it starts.
    pub(crate) timed: bool,
    /// Derived: whether a first attempt has neither a clock nor a guard to ask.
    pub(crate) bare: bool,
}

impl Settings {
    pub(crate) const fn with_attempts(max_attempts: u32) -> Self {
        Self {
            max_attempts,
            backoff: Backoff::STANDARD,
            attempt_timeout: NEVER,
            deadline: NEVER,
            max_hint: 120 * SECOND,
            reset_after: NEVER,
            budget: None,
            breaker: None,
            pacer: None,
            env: Env::SYSTEM,
            observers: None,
            timed: false,
            bare: true,
        }
    }

    pub(crate) const fn standard() -> Self {
        Self::with_attempts(5)
    }

    #[inline]
    pub(crate) fn observers(&self) -> &Observers {
        self.observers.as_deref().unwrap_or(Observers::NONE)
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.breaker.as_ref().is_none_or(|breaker| breaker.state() == CircuitState::Closed)
            && self.budget.as_ref().is_none_or(Budget::is_untroubled)
            && !self.pacer.as_ref().is_some_and(Pacer::is_throttled)
    }

    fn observers_mut(&mut self) -> &mut Observers {
        Arc::make_mut(self.observers.get_or_insert_default())
    }

    /// Hands the clock, the seed and the observers to the guard's parts.
    fn connect(&mut self) {
        self.budget.iter().for_each(|budget| budget.inherit(&self.env));
        self.pacer.iter().for_each(|pacer| pacer.inherit(&self.env));
        self.breaker.iter().for_each(|breaker| breaker.attach(&self.env, self.observers.as_ref()));
    }
}

#[cfg(not(feature = "metrics"))]
impl Settings {
    fn is_metered(&self) -> bool {
        false
    }

    fn renew_meter(&mut self) {}

    #[inline]
    pub(crate) fn meter_attempt(&self) {}
}

/// A policy's limits, from [`Policy::limits`]. `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most attempts of one call.
    pub attempts: Option<u32>,
    /// The longest that one attempt runs.
    pub attempt_timeout: Option<Duration>,
    /// The longest that one call takes.
    pub deadline: Option<Duration>,
    /// How long an attempt must last to renew the attempts and the backoff.
    pub reset_after: Option<Duration>,
}

/// The state of a policy's guard, for a health endpoint. `None` is a part that is absent or idle.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Snapshot {
    /// The breaker's state.
    pub circuit: Option<CircuitState>,
    /// The time until the breaker's next probe.
    pub next_probe: Option<Duration>,
    /// The budget's tokens.
    pub tokens: Option<f64>,
    /// The pacer's limit, in attempts per second.
    pub rate: Option<f64>,
    /// How many calls wait for the breaker or the pacer.
    pub waiting: usize,
}

impl Default for Policy {
    fn default() -> Self {
        Self::new()
    }
}

impl Policy {
    /// Five attempts, with jittered waits that double from 1 s up to 30 s, and no time limit.
    pub fn new() -> Self {
        Self(Arc::new(Settings::standard()))
    }

    /// A policy that also protects the dependency, with a [`Budget`], a [`Breaker`] and a [`Pacer`].
    ///
    /// It makes five attempts, with jittered waits that triple from 250 ms up to 10 s.
    /// The guard learns from every call, so keep one for each dependency and share it.
    pub fn guarded() -> Self {
        let policy = Self::new().backoff(Backoff::GUARDED);
        policy.budget(Budget::new()).breaker(Breaker::new()).pacer(Pacer::new())
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        let settings = Arc::make_mut(&mut self.0);
        change(settings);
        settings.timed =
            settings.deadline != NEVER || settings.reset_after != NEVER || settings.is_metered();
        let guarded =
            settings.budget.is_some() || settings.breaker.is_some() || settings.pacer.is_some();
        settings.bare = !settings.timed && !guarded;
        self
    }

    fn set_and_connect(self, change: impl FnOnce(&mut Settings)) -> Self {
        self.set(|settings| {
            change(settings);
            settings.connect();
        })
    }

    /// Changes which dependency the policy stands for: its name, or the state of its guard.
    fn set_identity(self, change: impl FnOnce(&mut Settings)) -> Self {
        self.set_and_connect(|settings| {
            change(settings);
            settings.renew_meter();
        })
    }

    /// Calls the operation at most `attempts` times, the first included.
    ///
    /// # Panics
    /// If `attempts` is 0.
    #[track_caller]
    pub fn max_attempts(self, attempts: u32) -> Self {
        accept(self.try_max_attempts(attempts))
    }

    pub(crate) fn try_max_attempts(self, attempts: u32) -> Result<Self, BadSetting> {
        let attempts = at_least_one("max_attempts", attempts)?;
        Ok(self.set(|settings| settings.max_attempts = attempts))
    }

    /// Calls the operation at most `retries` times after the first.
    pub fn max_retries(self, retries: u32) -> Self {
        self.max_attempts(retries.saturating_add(1))
    }

    /// Keeps trying until another rule ends the call.
    pub fn unlimited_attempts(self) -> Self {
        self.max_attempts(UNLIMITED)
    }

    /// Sets the waits between attempts.
    pub fn backoff(self, backoff: Backoff) -> Self {
        self.set(|settings| settings.backoff = backoff)
    }

    /// Drops an async attempt that has waited for longer than `limit`.
    ///
    /// A blocking attempt cannot be interrupted. It can read this limit from
    /// [`Attempt::time_left`](crate::Attempt::time_left) and pass it on.
    pub fn attempt_timeout(self, limit: Duration) -> Self {
        self.set(|settings| settings.attempt_timeout = nanos(limit))
    }

    /// Ends each call within `limit` of its start, attempts and waits included.
    ///
    /// A wait that would cross the deadline is not begun. A blocking attempt cannot be
    /// interrupted, so there the deadline is checked only between attempts.
    pub fn deadline(self, limit: Duration) -> Self {
        self.set(|settings| settings.deadline = nanos(limit))
    }

    /// Ends the call if the server asks for a wait longer than `limit`. The default is 2 minutes.
    pub fn max_hint(self, limit: Duration) -> Self {
        self.set(|settings| settings.max_hint = nanos(limit))
    }

    /// Starts the backoff and the attempt allowance afresh when an attempt lasted `healthy`
    /// before it failed. This suits long-lived work, such as a connection.
    pub fn reset_after(self, healthy: Duration) -> Self {
        self.set(|settings| settings.reset_after = nanos(healthy))
    }

    /// Sets the retry budget, or removes it with `None`.
    pub fn budget(self, budget: impl Into<Option<Budget>>) -> Self {
        self.set_identity(|settings| settings.budget = budget.into())
    }

    /// Puts a breaker around each attempt, or removes it with `None`.
    pub fn breaker(self, breaker: impl Into<Option<Breaker>>) -> Self {
        self.set_identity(|settings| settings.breaker = breaker.into())
    }

    /// Sets the pacer, or removes it with `None`.
    pub fn pacer(self, pacer: impl Into<Option<Pacer>>) -> Self {
        self.set_and_connect(|settings| settings.pacer = pacer.into())
    }

    /// Names the policy in logs and metrics.
    pub fn name(self, name: &str) -> Self {
        self.set_identity(|settings| settings.observers_mut().name = Some(name.into()))
    }

    /// Calls `listener` with each [`Event`], outside any lock. A panic in it does not reach the call.
    pub fn on_event(self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.set_and_connect(|settings| settings.observers_mut().listeners.push(Arc::new(listener)))
    }

    /// Makes the jitter repeat from run to run. Never give two processes the same seed.
    pub fn seed(self, seed: u64) -> Self {
        self.set_and_connect(|settings| settings.env.seed(seed))
    }

    /// Runs on a test clock.
    ///
    /// The guard's parts follow it unless something else holds them too. A shared part
    /// keeps its own clock: set it there, or start from a [`fork`](Self::fork).
    pub fn clock(self, clock: &TestClock) -> Self {
        self.set_and_connect(|settings| settings.env.test_clock = Some(clock.clone()))
    }

    /// The same settings with a new guard, for another dependency. A clone would share the guard.
    pub fn fork(&self) -> Self {
        self.clone().set_identity(|settings| {
            settings.budget = settings.budget.as_ref().map(Budget::fork);
            settings.breaker = settings.breaker.as_ref().map(Breaker::fork);
            settings.pacer = settings.pacer.as_ref().map(Pacer::fork);
        })
    }

    /// The limits on attempts and time.
    pub fn limits(&self) -> Limits {
        Limits {
            attempts: Some(self.0.max_attempts).filter(|&limit| limit != UNLIMITED),
            attempt_timeout: finite(self.0.attempt_timeout),
            deadline: finite(self.0.deadline),
            reset_after: finite(self.0.reset_after),
        }
    }

    /// The shortest and longest wait before each retry, up to the attempt limit.
    pub fn schedule(&self) -> impl Iterator<Item = RangeInclusive<Duration>> + use<> {
        let backoff = self.0.backoff.clone();
        (1..self.0.max_attempts).scan(0, move |longest, retry| {
            let (low, high) = backoff.range(retry, *longest);
            *longest = high;
            Some(Duration::from_nanos(low)..=Duration::from_nanos(high))
        })
    }

    /// The state of the guard.
    pub fn snapshot(&self) -> Snapshot {
        let Settings { budget, breaker, pacer, .. } = &*self.0;
        Snapshot {
            circuit: breaker.as_ref().map(Breaker::state),
            next_probe: breaker.as_ref().and_then(Breaker::next_probe),
            tokens: budget.as_ref().map(Budget::tokens),
            rate: pacer.as_ref().and_then(Pacer::rate),
            waiting: breaker.as_ref().map_or(0, Breaker::waiting)
                + pacer.as_ref().map_or(0, Pacer::waiting),
        }
    }

    /// The policy's breaker, to open, close or reset it by hand.
    pub fn circuit(&self) -> Option<&Breaker> {
        self.0.breaker.as_ref()
    }

    /// Whether the guard sees no trouble: a closed circuit, a full budget and no throttling.
    ///
    /// One failed retry makes it false until the budget has refilled. To detect an outage, read
    /// the circuit in the [`snapshot`](Self::snapshot).
    pub fn is_healthy(&self) -> bool {
        self.0.is_healthy()
    }
}

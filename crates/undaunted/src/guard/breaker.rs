//! The circuit breaker.

mod member;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

pub use self::member::Member;
use super::line::{Entry, Place};
use super::shared::Shared;
use crate::env::{Env, TestClock};
use crate::machine::circuit::{CLEAN, CLOSED, Circuit, FLAGS, FREE_ENTRY, OUTAGE};
use crate::machine::recovery::Recovery;
use crate::machine::trip::Trip;
use crate::machine::{Admitter, Moment, Pass};
use crate::observe::Observers;
use crate::value::error::Stop;
use crate::value::event::{CircuitState, Event};
use crate::value::setting::{BadSetting, above_zero, accept, at_least_one, check};
use crate::value::time::{NEVER, Nanos, finite, nanos};
use crate::value::verdict::{Evidence, Verdict};

/// The widest window of a failure rate. Each result in it takes a byte.
const WIDEST_WINDOW: u32 = 1_000_000;

/// Stops calls to a dependency that keeps failing. Clones share one circuit.
///
/// Use it around each attempt with [`Policy::breaker`](crate::Policy::breaker), around a
/// whole retry or alone with [`call`](Self::call), or by hand with [`permit`](Self::permit).
///
/// ```
/// use std::time::Duration;
/// use undaunted::{Breaker, CircuitState, Reason};
///
/// let breaker = Breaker::consecutive(2, Duration::from_secs(60));
/// let fail = || breaker.call_blocking(|| Err::<(), _>("down")).call().unwrap_err();
///
/// fail();
/// fail();
/// assert_eq!(breaker.state(), CircuitState::Open);
/// assert_eq!((fail().reason(), fail().attempts()), (Reason::CircuitOpen, 0));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Breaker(Arc<Shared<Circuit>>);

impl Default for Breaker {
    fn default() -> Self {
        Self::new()
    }
}

impl Breaker {
    /// The breaker of [`Policy::guarded`](crate::Policy::guarded): it rides out blips and
    /// fails fast in outages.
    ///
    /// It opens after 10 failures in a row that span 200 ms, and probes about once a
    /// second or once in 20 calls. For the first 12 s up to 10,000 calls wait in order,
    /// unless the failures are timeouts. After a success it lets them back in gradually.
    pub fn new() -> Self {
        Self(Shared::new(Circuit::patient()))
    }

    /// The textbook breaker: `failures` in a row open it, and it refuses calls for `open_for`.
    ///
    /// Then one probe runs. Its success closes the circuit and its failure opens it again.
    /// A probe that has not returned after `open_for` loses its slot to another.
    ///
    /// # Panics
    /// If `failures` or `open_for` is zero.
    #[track_caller]
    pub fn consecutive(failures: u32, open_for: Duration) -> Self {
        accept(Self::try_consecutive(failures, open_for))
    }

    /// As [`consecutive`](Self::consecutive), but opens once `rate` of the last `window`
    /// results are failures. Add [`slower_than`](Self::slower_than) for a slow-call rate.
    ///
    /// # Panics
    /// If `rate` is not above 0 and at most 1, `window` is not from 1 to 1,000,000, or
    /// `open_for` is zero.
    #[track_caller]
    pub fn failure_rate(rate: f64, window: u32, open_for: Duration) -> Self {
        accept(Self::try_failure_rate(rate, window, open_for))
    }

    /// Counts an answer that took longer than `limit` as a failure. The caller still gets it.
    pub fn slower_than(self, limit: Duration) -> Self {
        self.0.configure(|state| state.machine.slow = nanos(limit));
        self
    }

    /// Sets for how long after opening calls wait instead of failing. Zero always fails fast.
    ///
    /// # Panics
    /// If the breaker did not come from [`Breaker::new`]: the others never hold a call.
    #[track_caller]
    pub fn max_wait(self, wait: Duration) -> Self {
        accept(self.try_max_wait(wait))
    }

    /// Doubles the open time after each failed probe, up to `limit`.
    ///
    /// # Panics
    /// If `limit` is below `open_for`, or the breaker came from [`Breaker::new`].
    #[track_caller]
    pub fn max_open_for(self, limit: Duration) -> Self {
        accept(self.try_max_open_for(limit))
    }

    /// Sets how many probes run when half-open. All must succeed to close the circuit.
    ///
    /// # Panics
    /// If `probes` is 0, or the breaker came from [`Breaker::new`].
    #[track_caller]
    pub fn probes(self, probes: u32) -> Self {
        accept(self.try_probes(probes))
    }

    /// Names the breaker in logs. One that a policy holds also reports under the policy's name.
    pub fn name(self, name: &str) -> Self {
        self.observe(|observers| observers.name = Some(name.into()))
    }

    /// Calls `listener` with each [`Event::Circuit`], in order and outside any lock.
    pub fn on_event(self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.observe(|observers| observers.listeners.push(Arc::new(listener)))
    }

    /// Runs on a test clock. A breaker that only one policy holds follows that policy's clock.
    pub fn clock(self, clock: &TestClock) -> Self {
        self.0.configure(|state| state.env.test_clock = Some(clock.clone()));
        self
    }

    /// The state that a call would find now.
    pub fn state(&self) -> CircuitState {
        if self.is_closed() {
            CircuitState::Closed
        } else {
            self.read(|circuit, _| circuit.state()).unwrap_or(CircuitState::Closed)
        }
    }

    /// The time until the next probe may run. `None` unless the circuit is waiting for one.
    pub fn next_probe(&self) -> Option<Duration> {
        finite(self.read(|circuit, at| circuit.next_probe(at))?)
    }

    /// How many calls are waiting.
    pub fn waiting(&self) -> usize {
        self.0.update(|_, line, _| line.backlog().len)
    }

    /// Whether it shares its circuit with a [fleet](crate::fleet). A fork of it does not.
    pub fn is_in_fleet(&self) -> bool {
        self.0.update(|circuit, _, _| circuit.is_in_fleet())
    }

    /// Refuses every call, with no probes, until [`close`](Self::close) or [`reset`](Self::reset).
    pub fn open(&self) {
        self.0.steer(|circuit, _| circuit.hold_open());
    }

    /// Closes the circuit now. New failures open it again, for as long as it had grown to.
    pub fn close(&self) {
        self.0.steer(|circuit, _| circuit.close());
    }

    /// Closes the circuit and forgets its history.
    pub fn reset(&self) {
        self.0.steer(|circuit, _| circuit.reset());
    }

    /// Asks to send one attempt, without waiting. `None` is a refusal.
    ///
    /// ```
    /// # let breaker = undaunted::Breaker::new();
    /// if let Some(permit) = breaker.permit() {
    ///     // Call the dependency, then:
    ///     permit.record(undaunted::Verdict::success());
    /// }
    /// ```
    pub fn permit(&self) -> Option<Permit<'_>> {
        let Entry::Go(pass) = self.enter(0) else { return None };
        Some(Permit { breaker: self, pass, sent_at: self.send_time(), evidence: Evidence::None })
    }

    fn observe(self, change: impl FnOnce(&mut Observers)) -> Self {
        self.0.configure(|state| change(Arc::make_mut(state.audience.own.get_or_insert_default())));
        self
    }

    /// `None` if a call would find the circuit's evidence out of date. Only a call may act on
    /// that: slow attempts can still be out, and a health check must not erase their run of failures.
    fn read<R>(&self, read: impl FnOnce(&Circuit, &super::shared::Now<'_>) -> R) -> Option<R> {
        self.0.update(|circuit, line, at| {
            (!circuit.is_lapsed(at, line.backlog())).then(|| {
                circuit.catch_up(at, line.backlog());
                read(circuit, at)
            })
        })
    }
}

/// Settings that may be refused.
impl Breaker {
    pub(crate) fn try_consecutive(failures: u32, open_for: Duration) -> Result<Self, BadSetting> {
        Self::timed(Trip::run(at_least_one("failures", failures)?, 0), open_for)
    }

    pub(crate) fn try_failure_rate(
        rate: f64,
        window: u32,
        open_for: Duration,
    ) -> Result<Self, BadSetting> {
        let problem = format_args!("must be above 0 and at most 1, not {rate}");
        check(rate > 0.0 && rate <= 1.0, "failure_rate", problem)?;
        let problem = format_args!("must be from 1 to {WIDEST_WINDOW}, not {window}");
        check((1..=WIDEST_WINDOW).contains(&window), "window", problem)?;
        Self::timed(Trip::share(rate, window), open_for)
    }

    fn timed(trip: Trip, open_for: Duration) -> Result<Self, BadSetting> {
        let open_for = above_zero("open_for", open_for)?;
        let recovery = Recovery::Timed { open_for, max_open_for: open_for, probes: 1 };
        Ok(Self(Shared::new(Circuit::new(trip, recovery))))
    }

    pub(crate) fn try_max_wait(self, wait: Duration) -> Result<Self, BadSetting> {
        self.recover(|recovery| recovery.set_max_wait(wait))
    }

    pub(crate) fn try_max_open_for(self, limit: Duration) -> Result<Self, BadSetting> {
        self.recover(|recovery| recovery.set_max_open_for(limit))
    }

    pub(crate) fn try_probes(self, probes: u32) -> Result<Self, BadSetting> {
        self.recover(|recovery| recovery.set_probes(probes))
    }

    fn recover(
        self,
        change: impl FnOnce(&mut Recovery) -> Result<(), BadSetting>,
    ) -> Result<Self, BadSetting> {
        self.0.steer(|circuit, _| change(&mut circuit.recovery)).map(|()| self)
    }
}

/// What a call needs.
impl Breaker {
    pub(crate) fn fork(&self) -> Self {
        Self(self.0.fork())
    }

    pub(crate) fn attach(&self, env: &Env, observers: Option<&Arc<Observers>>) {
        self.0.inherit(env);
        if let Some(observers) = observers {
            self.0.configure(|state| state.audience.join(observers));
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.summary() & CLOSED != 0
    }

    /// Whether the failure of a call's `attempt` should cost no token. In an outage the breaker
    /// limits the load, and the calls that it holds will need the tokens afterwards. Until it has
    /// opened it limits nothing, so only one retry is free.
    pub(crate) fn excuses(&self, attempt: u32) -> bool {
        let summary = self.0.summary();
        summary & OUTAGE != 0 && (summary & CLOSED == 0 || attempt <= 2)
    }

    #[inline]
    pub(crate) fn is_clean(&self) -> bool {
        self.0.summary() & CLEAN != 0
    }

    /// Whether forgetting the circuit would let calls through. It causes no event.
    pub(crate) fn is_protecting(&self) -> bool {
        !self.is_closed() && self.0.update(|circuit, _, at| !circuit.is_stale(at))
    }

    /// The pass, if a call may go with no more ado.
    #[inline]
    pub(crate) fn free_pass(&self) -> Option<Pass> {
        let summary = self.0.summary();
        (summary & FREE_ENTRY != 0).then_some(summary >> FLAGS)
    }

    pub(crate) fn enter(&self, time_left: Nanos) -> Entry {
        self.free_pass().map_or_else(|| self.0.enter(0, time_left), Entry::Go)
    }

    pub(crate) fn poll(&self, place: Place, waker: Waker) -> Entry {
        self.0.poll(place, waker)
    }

    pub(crate) fn leave(&self, place: Place) {
        if let Some(pass) = self.0.leave(place) {
            self.record(pass, NEVER, Evidence::None);
        }
    }

    /// The breaker's time if it watches for slow answers, or else `NEVER`.
    pub(crate) fn send_time(&self) -> Nanos {
        if self.free_pass().is_some() {
            return NEVER;
        }
        self.0.update(|circuit, _, at| if circuit.slow == NEVER { NEVER } else { at.now() })
    }

    /// The refusal that a call is certain to get if it comes back after `delay`.
    pub(crate) fn refusal_after(&self, delay: Nanos) -> Option<Stop> {
        if self.is_closed() {
            return None;
        }
        self.0.update(|circuit, line, at| {
            (circuit.shut_for(at) > delay).then(|| circuit.refusal(at, line.backlog()))
        })
    }

    #[inline]
    pub(crate) fn record(&self, pass: Pass, sent_at: Nanos, evidence: Evidence) {
        let failed = matches!(evidence, Evidence::Failure | Evidence::Timeout);
        if failed || !self.is_clean() {
            self.record_locked(pass, sent_at, evidence);
        }
    }

    fn record_locked(&self, pass: Pass, sent_at: Nanos, evidence: Evidence) {
        self.0.steer(|circuit, at| {
            let slow = || sent_at != NEVER && at.now().saturating_sub(sent_at) > circuit.slow;
            let too_slow = evidence == Evidence::Healthy && slow();
            circuit.record(at, pass, if too_slow { Evidence::Failure } else { evidence });
        });
    }
}

/// Leave to send one attempt, from [`Breaker::permit`].
///
/// Dropping it frees its slot and tells the breaker nothing. Its result is ignored if
/// the circuit has opened or been reset since it was given.
#[derive(Debug)]
#[must_use = "record the result, or the breaker learns nothing"]
pub struct Permit<'a> {
    breaker: &'a Breaker,
    pass: Pass,
    sent_at: Nanos,
    evidence: Evidence,
}

impl Permit<'_> {
    /// Tells the breaker how the attempt went.
    pub fn record(mut self, verdict: Verdict) {
        self.evidence = verdict.evidence;
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.breaker.record(self.pass, self.sent_at, self.evidence);
    }
}

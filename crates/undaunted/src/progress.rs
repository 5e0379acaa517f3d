//! The retry decision: whether an attempt may start, and what follows its result.
//!
//! Every driver and front end goes through here. The order is fixed: deadline, attempt
//! limit, budget, breaker, pacer.

mod gates;
mod plan;

use std::task::Waker;

use self::gates::Holding;
pub use self::plan::Plan;
use self::plan::UNGUARDED;
use crate::guard::{Breaker, Budget};
use crate::machine::Pass;
use crate::machine::pace::UNCOUNTED;
use crate::machine::tokens::{Due, Tally};
use crate::policy::{Settings, UNLIMITED};
use crate::value::attempt::Attempt;
use crate::value::error::{Reason, Stop};
use crate::value::event::FailureKind;
use crate::value::time::{NEVER, Nanos, until};
use crate::value::verdict::{Evidence, Verdict};

/// Who drives the call, which decides the clock and who keeps a pending wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mode {
    pub(crate) blocking: bool,
    pub(crate) looped: bool,
}

/// What a driver does before an attempt.
pub(crate) enum Admission {
    Go(Attempt),
    /// Ask again after this long.
    Pause(Nanos),
    /// Ask again when woken, or after this long in real time.
    Queue(Nanos),
    Stop(Stop),
}

#[derive(Clone, Debug)]
pub(crate) struct Progress {
    pub(crate) mode: Mode,
    holding: Holding,
    /// Whether the deadline has started to run.
    begun: bool,
    /// Whether it had to queue, and so has had less than its whole deadline.
    queued: bool,
    retried: bool,
    /// Whether the current attempt follows a failure, and so draws on the budget.
    is_retry: bool,
    /// Whether the current attempt's time limit is the deadline.
    deadline_first: bool,
    /// Whether the last attempt timed out under a budget, which makes `tally` valid.
    watched: bool,
    /// The last thing that an attempt showed about the dependency.
    pub(crate) evidence: Evidence,
    /// How the latest attempt failed, if it left no error.
    pub(crate) silent_failure: Option<FailureKind>,
    pub(crate) attempts: u32,
    /// Turns taken from the allowance. Progress renews it, and a turn sat out uses it.
    spent: u32,
    tally: Tally,
    deadline: Nanos,
    previous_delay: Nanos,
    /// In a loop, when the pending wait ends. During an attempt, when it started.
    mark: Nanos,
    /// A place in the breaker's line, or its pass.
    at_breaker: u64,
    at_pacer: u64,
    breaker_time: Nanos,
}

impl Progress {
    #[inline]
    pub(crate) const fn new(mode: Mode) -> Self {
        Self {
            mode,
            holding: Holding::Nothing,
            begun: false,
            queued: false,
            retried: false,
            is_retry: false,
            deadline_first: false,
            watched: false,
            evidence: Evidence::None,
            silent_failure: None,
            attempts: 0,
            spent: 0,
            tally: 0,
            deadline: NEVER,
            previous_delay: 0,
            mark: 0,
            at_breaker: 0,
            at_pacer: UNCOUNTED,
            breaker_time: NEVER,
        }
    }

    /// A call that goes on from this one: the same deadline, and the retries that are left.
    pub(crate) fn sequel(&self) -> Self {
        let Self { begun, deadline, attempts, previous_delay, .. } = *self;
        let spent = self.spent.saturating_sub(1);
        Self { begun, deadline, attempts, spent, previous_delay, ..Self::new(self.mode) }
    }

    pub(crate) fn share_deadline(&mut self, inner: &mut Self, settings: &Settings) {
        inner.queued = self.queued;
        if !inner.begun && settings.deadline != NEVER {
            let time_left = inner.begin(settings);
            // The outer call has no test clock, whatever the inner one runs on.
            self.deadline = self.now(&Settings::standard()).saturating_add(time_left);
        }
    }

    /// Starts the deadline if it has not started, and returns the time that is left.
    fn begin(&mut self, settings: &Settings) -> Nanos {
        if std::mem::replace(&mut self.begun, true) || settings.deadline == NEVER {
            return self.time_left(settings);
        }
        self.deadline = self.now(settings).saturating_add(settings.deadline);
        settings.deadline
    }

    /// A call whose first attempt is running on an [easy pass](Plan::easy_pass).
    #[inline]
    pub(crate) const fn on_easy_pass(mode: Mode, pass: Pass) -> Self {
        let holding = if pass == UNGUARDED { Holding::Nothing } else { Holding::Passes };
        Self { holding, begun: true, attempts: 1, spent: 1, at_breaker: pass, ..Self::new(mode) }
    }

    #[inline(always)]
    pub(crate) fn admit(&mut self, plan: Plan<'_>, waker: &dyn Fn() -> Waker) -> Admission {
        let settings = plan.settings;
        if plan.bare && self.deadline == NEVER && self.mark == 0 && !self.is_exhausted(settings) {
            self.begun = true;
            return Admission::Go(self.start(settings, NEVER));
        }
        self.admit_slowly(plan, waker).unwrap_or_else(Admission::Stop)
    }

    fn admit_slowly(
        &mut self,
        plan: Plan<'_>,
        waker: &dyn Fn() -> Waker,
    ) -> Result<Admission, Stop> {
        let settings = plan.settings;
        let time_left = self.begin(settings);
        if self.holding == Holding::Nothing
            && let Some(pause) = self.take_turn(plan, time_left)?
        {
            return Ok(Admission::Pause(pause));
        }
        if let Some(wait) = self.pass_gates(plan, time_left, waker)? {
            self.queued = true;
            return Ok(Admission::Queue(wait));
        }
        if time_left == 0 {
            return Err(Reason::Deadline.into());
        }
        self.breaker_time = plan.breaker.map_or(NEVER, Breaker::send_time);
        if settings.reset_after != NEVER {
            self.mark = self.now(settings);
        }
        settings.meter_attempt();
        Ok(Admission::Go(self.start(settings, time_left)))
    }

    /// The checks before the gates. Returns a pause if the call must not go yet.
    fn take_turn(&mut self, plan: Plan<'_>, time_left: Nanos) -> Result<Option<Nanos>, Stop> {
        let settings = plan.settings;
        // Both happen only when a loop's `run` was dropped, in a wait or in an attempt.
        if self.mode.looped && self.mark != 0 && self.mark > self.now(settings) {
            return Ok(Some(until(self.mark, self.now(settings))));
        }
        if self.is_exhausted(settings) {
            return Err(Reason::Exhausted.into());
        }
        if time_left == 0 {
            return Err(Reason::Deadline.into());
        }
        let Some(budget) = &settings.budget else { return Ok(None) };
        if !self.is_retry {
            budget.arrive();
            return Ok(None);
        }
        match budget.retry_due(self.watched.then_some(self.tally)) {
            Due::Send => Ok(None),
            Due::Spent => Err(Budget::refusal()),
            Due::SitOut => {
                self.spent = self.spent.saturating_add(1);
                let pause = self.plan_wait(plan, NEVER)?;
                budget.watch(pause);
                Ok(Some(pause))
            }
        }
    }

    #[inline]
    fn start(&mut self, settings: &Settings, time_left: Nanos) -> Attempt {
        self.attempts = self.attempts.saturating_add(1);
        self.spent = self.spent.saturating_add(1);
        Attempt { number: self.attempts, time_left: time_left.min(settings.attempt_timeout) }
    }

    /// How long the running attempt may still take.
    #[inline]
    pub(crate) fn attempt_limit(&mut self, settings: &Settings) -> Nanos {
        let time_left = self.time_left(settings);
        self.deadline_first = time_left < settings.attempt_timeout;
        time_left.min(settings.attempt_timeout)
    }

    /// The verdict on an attempt that was cut off, and the reason if that ends the call.
    pub(crate) fn cut(&mut self, settings: &Settings, retry: bool) -> (Verdict, Option<Reason>) {
        let by_deadline = self.deadline_first;
        settings.env.skip(self.attempt_limit(settings));
        let mut verdict = Verdict::timed_out();
        if by_deadline && (self.attempts > 1 || self.queued) {
            // It had only what was left over, so its silence proves nothing.
            verdict.evidence = Evidence::None;
        }
        let reason = if by_deadline { Reason::Deadline } else { Reason::TimedOut };
        (verdict, (by_deadline || !retry).then_some(reason))
    }

    /// Hands back whatever the call holds of the guard, with what the attempt showed.
    #[inline]
    pub(crate) fn report(&mut self, plan: Plan<'_>, evidence: Evidence) {
        if evidence != Evidence::None {
            self.evidence = evidence;
        }
        if self.holds_anything() {
            self.hand_back(plan, evidence);
        }
    }

    #[inline]
    pub(crate) fn has_retried(&self) -> bool {
        self.retried
    }

    #[inline]
    pub(crate) fn holds_anything(&self) -> bool {
        self.holding != Holding::Nothing
    }

    /// Decides what follows a failed attempt: a wait and a retry, or the end.
    #[inline(always)]
    pub(crate) fn after_failure(
        &mut self,
        plan: Plan<'_>,
        verdict: Verdict,
    ) -> Result<Nanos, Stop> {
        let settings = plan.settings;
        if !verdict.retry {
            let permanent = verdict.failure == Some(FailureKind::Permanent);
            return Err(if permanent { Reason::Permanent } else { Reason::Fatal }.into());
        }
        let ran_well = settings.reset_after != NEVER
            && self.now(settings).saturating_sub(self.mark) >= settings.reset_after;
        if verdict.progress || ran_well {
            (self.spent, self.previous_delay) = (1, 0);
        }
        self.is_retry = verdict.evidence != Evidence::Healthy && !ran_well;
        let delay = self.plan_wait(plan, verdict.hint)?;
        self.retried = true;
        self.watched = verdict.evidence == Evidence::Timeout;
        if self.watched
            && let Some(budget) = &settings.budget
        {
            self.tally = budget.watch(delay);
        }
        Ok(delay)
    }

    /// Draws the next wait, unless a rule says that no attempt would follow it.
    #[inline(always)]
    fn plan_wait(&mut self, plan: Plan<'_>, hint: Nanos) -> Result<Nanos, Stop> {
        let settings = plan.settings;
        if self.is_exhausted(settings) {
            return Err(Reason::Exhausted.into());
        }
        let backoff =
            settings.backoff.draw(self.spent, self.previous_delay, || settings.env.random());
        self.previous_delay = backoff;
        let delay = match hint {
            NEVER => backoff,
            hint if hint > settings.max_hint => return Err(Reason::HintTooLong.into()),
            hint => backoff.saturating_add(hint),
        };
        if self.deadline != NEVER && delay >= self.time_left(settings) {
            return Err(Reason::Deadline.into());
        }
        if self.is_retry && settings.budget.as_ref().is_some_and(|budget| !budget.allows_retry()) {
            return Err(Budget::refusal());
        }
        if let Some(stop) = plan.breaker.and_then(|breaker| breaker.refusal_after(delay)) {
            return Err(stop);
        }
        if self.mode.looped {
            self.mark = self.now(settings).saturating_add(delay);
        }
        Ok(delay)
    }

    /// The number of the last attempt that is allowed.
    #[inline]
    pub(crate) fn limit(&self, settings: &Settings) -> Option<u32> {
        let left = settings.max_attempts.saturating_sub(self.spent);
        (settings.max_attempts != UNLIMITED).then(|| self.attempts.saturating_add(left))
    }

    #[inline]
    fn is_exhausted(&self, settings: &Settings) -> bool {
        self.spent >= settings.max_attempts && settings.max_attempts != UNLIMITED
    }

    #[inline]
    fn time_left(&self, settings: &Settings) -> Nanos {
        if self.deadline == NEVER { NEVER } else { until(self.deadline, self.now(settings)) }
    }

    #[inline]
    fn now(&self, settings: &Settings) -> Nanos {
        if self.mode.blocking { settings.env.blocking_now() } else { settings.env.now() }
    }
}

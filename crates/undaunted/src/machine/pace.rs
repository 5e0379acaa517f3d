//! The pacer's rules: when the next attempt may be sent.

use super::rate_finder::RateFinder;
use super::{Admitter, Answer, Applicant, Backlog, Machine, Moment, Pass};
use crate::value::error::{Reason, Stop};
use crate::value::time::{MILLISECOND, NEVER, Nanos, SECOND};
use crate::value::verdict::Evidence;

/// The summary of a pacer that holds nothing back and counts nothing.
pub(crate) const AT_REST: u64 = 1;
/// Summary bit: the server is throttling.
pub(crate) const THROTTLED: u64 = 2;

/// The pass of an attempt that went through a pacer at rest.
pub(crate) const UNCOUNTED: Pass = 0;
const COUNTED: Pass = 1;

/// Timers tick in milliseconds. Sends may catch up by this much, so that late ticks cost no rate.
const CATCH_UP: Nanos = 2 * MILLISECOND;
const WAIT_WITHOUT_DEADLINE: Nanos = 60 * SECOND;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PaceLimits {
    /// The time between sends at a fixed rate.
    pub(crate) gap: Option<Nanos>,
    pub(crate) in_flight: Option<u32>,
    pub(crate) max_wait: Option<Nanos>,
    pub(crate) shed_after: Option<Nanos>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Pace {
    pub(crate) limits: PaceLimits,
    finder: Option<RateFinder>,
    next_slot: Nanos,
    in_flight: u32,
}

impl Pace {
    pub(crate) fn record(&mut self, at: &impl Moment, pass: Pass, evidence: Evidence) {
        if pass == COUNTED {
            self.in_flight -= 1;
        }
        match (evidence, &mut self.finder) {
            (Evidence::Busy, Some(finder)) => finder.throttled(at.now()),
            (Evidence::Busy, None) => self.finder = Some(RateFinder::new(at.now())),
            (Evidence::Healthy, Some(finder)) => finder.succeeded(at.now()),
            _ => {}
        }
    }

    /// Whether a call that arrived now would find the search for the limit out of date.
    pub(crate) fn is_lapsed(&self, at: &impl Moment, backlog: Backlog) -> bool {
        backlog.len == 0 && self.finder.as_ref().is_some_and(|finder| finder.is_stale(at.now()))
    }

    /// The time between sends that is in force, if any.
    pub(crate) fn gap(&self) -> Option<Nanos> {
        self.limits.gap.max(self.finder.as_ref().map(|finder| finder.gap() as Nanos))
    }
}

impl Machine for Pace {
    fn summary(&self) -> u64 {
        match (&self.finder, self.limits) {
            (Some(_), _) => THROTTLED,
            (None, PaceLimits { gap: None, in_flight: None, .. }) => AT_REST,
            (None, _) => 0,
        }
    }

    fn fresh(&self) -> Self {
        Self { limits: self.limits, ..Self::default() }
    }
}

impl Admitter for Pace {
    fn arrive(&mut self, at: &impl Moment, backlog: Backlog, time_left: Nanos) -> Nanos {
        if self.is_lapsed(at, backlog) {
            self.finder = None;
        }
        let oldest_age = backlog.oldest_since.map(|since| at.now().saturating_sub(since));
        if oldest_age.zip(self.limits.shed_after).is_some_and(|(age, limit)| age > limit) {
            return 0;
        }
        match self.limits.max_wait {
            Some(max_wait) => max_wait.min(time_left),
            None if time_left == NEVER => WAIT_WITHOUT_DEADLINE,
            // The other half is for the attempt and its retries.
            None => time_left / 2,
        }
    }

    fn admit(&mut self, at: &impl Moment, first: Applicant) -> Answer {
        if self.limits.in_flight.is_some_and(|limit| self.in_flight >= limit) {
            return Answer::WaitUntil(NEVER);
        }
        let due = self.finder.as_ref().map_or(0, |finder| finder.due(first)).max(self.next_slot);
        if at.now() < due {
            return Answer::WaitUntil(due);
        }
        let sent = due.max(first.since).max(at.now().saturating_sub(CATCH_UP));
        self.next_slot = sent.saturating_add(self.limits.gap.unwrap_or(0));
        if let Some(finder) = &mut self.finder {
            finder.sent(sent);
        }
        if self.limits.in_flight.is_none() {
            return Answer::Go(UNCOUNTED);
        }
        self.in_flight += 1;
        Answer::Go(COUNTED)
    }

    fn refusal(&self, _at: &impl Moment, backlog: Backlog) -> Stop {
        let line = |gap: Nanos| gap.saturating_mul(backlog.len as u64 + 1);
        Stop { reason: Reason::Throttled, retry_after: self.gap().map_or(NEVER, line) }
    }

    fn drained(&mut self, _at: &impl Moment) {
        self.finder.take_if(|finder| finder.is_over());
    }
}

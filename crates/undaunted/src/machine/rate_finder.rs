//! Finds a server's rate limit from its answers.
//!
//! It sends somewhat faster than the server has lately accepted. Against a real limit
//! that settles just above it. Throttling that has nothing to do with our rate lets a
//! fixed share through, so there the rate keeps growing until nobody waits.

use super::{Applicant, EVIDENCE_LIFE};
use crate::value::time::{MILLISECOND, Nanos, SECOND};

/// How much faster than the accepted rate to send, by the attempts that the call has used.
/// The fewer it has left, the less it can afford to be throttled again.
const HEADROOM: [f64; 4] = [1.6, 1.45, 1.25, 1.1];
/// The headroom of a call that is about to give up without ever having been sent. It is wide,
/// so that a wrong estimate does not leave callers worse off than with no retries at all.
const LAST_CHANCE_HEADROOM: f64 = 10.0;
/// The estimate covers about this long, or `FEWEST_ANSWERS` if they take longer.
const MEMORY: Nanos = 2 * SECOND;
const FEWEST_ANSWERS: f64 = 16.0;
/// With no throttling, the rate doubles after this many successes and this much time. It does so
/// only once: answers can lag by seconds, and more would release the whole line before any came.
const SUCCESSES_TO_DOUBLE: f64 = 8.0;
const TIME_TO_DOUBLE: Nanos = 200 * MILLISECOND;

#[derive(Clone, Debug)]
pub(crate) struct RateFinder {
    /// The time that `accepted` and `answers` cover, up to `latest_send`.
    span: Nanos,
    accepted: f64,
    answers: f64,
    latest_send: Nanos,
    throttled_at: Nanos,
    successes_since: u32,
    succeeded_at: Nanos,
}

impl RateFinder {
    /// Starts at the first throttled answer.
    pub(crate) fn new(now: Nanos) -> Self {
        Self {
            span: 0,
            accepted: 0.0,
            answers: 0.0,
            latest_send: now,
            throttled_at: now,
            successes_since: 0,
            succeeded_at: now,
        }
    }

    pub(crate) fn throttled(&mut self, now: Nanos) {
        self.answers += 1.0;
        (self.throttled_at, self.successes_since) = (now, 0);
    }

    pub(crate) fn succeeded(&mut self, now: Nanos) {
        self.answers += 1.0;
        self.accepted += 1.0;
        self.successes_since = self.successes_since.saturating_add(1);
        self.succeeded_at = now;
    }

    /// Whether the server has stopped throttling.
    pub(crate) fn is_over(&self) -> bool {
        self.succeeded_at.saturating_sub(self.throttled_at) >= MEMORY
    }

    /// Whether the last call was so long ago that the estimate says nothing about the next.
    pub(crate) fn is_stale(&self, now: Nanos) -> bool {
        let idle = now.saturating_sub(self.latest_send.max(self.throttled_at));
        idle >= EVIDENCE_LIFE.max(self.gap() as Nanos)
    }

    /// The time between sends at the accepted rate.
    pub(crate) fn gap(&self) -> f64 {
        let calm = self.succeeded_at.saturating_sub(self.throttled_at);
        let doublings = f64::min(
            f64::from(self.successes_since) / SUCCESSES_TO_DOUBLE,
            calm as f64 / TIME_TO_DOUBLE as f64,
        );
        self.span as f64 / (self.accepted + 1.0) / doublings.min(1.0).exp2()
    }

    /// When `first` may be sent.
    pub(crate) fn due(&self, first: Applicant) -> Nanos {
        let after =
            |headroom: f64| self.latest_send.saturating_add((self.gap() / headroom) as Nanos);
        let usual = after(HEADROOM[(first.attempts as usize).min(HEADROOM.len() - 1)]);
        if first.attempts > 0 {
            return usual;
        }
        let nearly_out = first.gives_up_at - (first.gives_up_at - first.since) / 4;
        usual.min(after(LAST_CHANCE_HEADROOM).max(nearly_out))
    }

    pub(crate) fn sent(&mut self, at: Nanos) {
        self.span = self.span.saturating_add(at.saturating_sub(self.latest_send));
        self.latest_send = self.latest_send.max(at);
        let kept = f64::max(MEMORY as f64 / self.span as f64, FEWEST_ANSWERS / self.answers);
        if kept < 1.0 {
            self.span = (self.span as f64 * kept) as Nanos;
            self.accepted *= kept;
            self.answers *= kept;
        }
    }
}

//! The retry budget's rules: retry only while retries work.

use super::{EVIDENCE_LIFE, Machine};
use crate::value::time::Nanos;
use crate::value::verdict::Evidence;

/// Amounts are in thousandths of a token, so that ten tenths make exactly one.
pub(crate) const TOKEN: u64 = 1000;

/// The summary of a budget that a success would not change.
pub(crate) const AT_REST: u64 = 1;

/// Timeouts less successes, as counted at one moment. Only differences mean anything.
pub(crate) type Tally = i32;

#[derive(Clone, Debug)]
pub(crate) struct Tokens {
    pub(crate) capacity: u64,
    pub(crate) per_success: u64,
    missing: u64,
    last_seen: Nanos,
    tally: Tally,
    /// Successes are tallied only while a timed-out call may still ask about them.
    tally_until: Option<Nanos>,
}

/// What a retry that is due may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Due {
    Send,
    SitOut,
    Spent,
}

impl Tokens {
    pub(crate) fn new(capacity: u64, per_success: u64) -> Self {
        Self { capacity, per_success, missing: 0, last_seen: 0, tally: 0, tally_until: None }
    }

    pub(crate) fn left(&self) -> u64 {
        self.capacity.saturating_sub(self.missing)
    }

    pub(crate) fn left_at(&self, now: Nanos) -> u64 {
        if self.is_stale(now) { self.capacity } else { self.left() }
    }

    pub(crate) fn is_untroubled(&self, now: Nanos) -> bool {
        self.left_at(now) == self.capacity && self.tally_until.is_none_or(|until| now > until)
    }

    fn is_stale(&self, now: Nanos) -> bool {
        now.saturating_sub(self.last_seen) >= EVIDENCE_LIFE
    }

    pub(crate) fn arrive(&mut self, now: Nanos) {
        if self.is_stale(now) {
            self.missing = 0;
        }
        self.last_seen = now;
    }

    /// A retry is due. `timed_out_at` is the tally when its last attempt timed out, if it did.
    pub(crate) fn retry_due(&mut self, now: Nanos, timed_out_at: Option<Tally>) -> Due {
        self.arrive(now);
        if self.left() < TOKEN {
            Due::Spent
        } else if timed_out_at.is_some_and(|then| self.tally.wrapping_sub(then) > 0) {
            self.missing += TOKEN;
            Due::SitOut
        } else {
            Due::Send
        }
    }

    /// Keeps the tally going until a timed-out call's retry is due, and returns it.
    pub(crate) fn watch(&mut self, due: Nanos) -> Tally {
        self.tally_until = self.tally_until.max(Some(due));
        self.tally
    }

    pub(crate) fn record(&mut self, now: Nanos, evidence: Evidence, was_retry: bool) {
        self.last_seen = now;
        self.tally_until = self.tally_until.filter(|&until| now <= until);
        match evidence {
            Evidence::Healthy => {
                let earned = if was_retry { 2 * TOKEN } else { self.per_success };
                self.missing = self.missing.saturating_sub(earned);
                self.tally = self.tally.wrapping_sub(1);
            }
            Evidence::Failure | Evidence::Timeout => {
                if was_retry {
                    self.missing = (self.missing + TOKEN).min(self.capacity);
                }
                self.tally = self.tally.wrapping_add((evidence == Evidence::Timeout).into());
            }
            Evidence::Busy | Evidence::None => {}
        }
    }
}

impl Machine for Tokens {
    fn summary(&self) -> u64 {
        if self.missing == 0 && self.tally_until.is_none() { AT_REST } else { 0 }
    }

    fn fresh(&self) -> Self {
        Self::new(self.capacity, self.per_success)
    }
}

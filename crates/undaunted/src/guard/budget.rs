//! The retry budget.

use std::sync::Arc;

use super::shared::Shared;
use crate::env::{Env, TestClock};
use crate::machine::Moment;
use crate::machine::tokens::{AT_REST, Due, TOKEN, Tally, Tokens};
use crate::value::error::{Reason, Stop};
use crate::value::setting::{BadSetting, accept, at_least_one, check};
use crate::value::time::Nanos;
use crate::value::verdict::Evidence;

/// Allows retries only while they work. Clones share one budget.
///
/// It starts full, with 10 tokens. A retry needs one token; first attempts need none.
/// A failed retry costs 1, a successful retry earns 2, and a first-try success earns
/// 0.1. Ten seconds without a call refill it. While timeouts outnumber successes, a
/// timed-out call sits its next turn out instead of adding to the overload.
///
/// ```
/// use undaunted::{Backoff, Budget, Policy, Reason};
///
/// let policy = Policy::new().backoff(Backoff::none()).budget(Budget::new().capacity(2));
/// let error = policy.retry_blocking(|| Err::<(), _>("down")).call().unwrap_err();
/// assert_eq!((error.reason(), error.attempts()), (Reason::BudgetSpent, 3));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Budget(Arc<Shared<Tokens>>);

impl Default for Budget {
    fn default() -> Self {
        Self::new()
    }
}

impl Budget {
    /// A full budget with the default settings.
    pub fn new() -> Self {
        Self(Shared::new(Tokens::new(10 * TOKEN, TOKEN / 10)))
    }

    /// Sets how many tokens it holds, which is how many retries may fail in a row.
    ///
    /// # Panics
    /// If `tokens` is 0.
    #[track_caller]
    pub fn capacity(self, tokens: u32) -> Self {
        accept(self.try_capacity(tokens))
    }

    /// Sets what a first-try success earns, to the nearest thousandth of a token.
    ///
    /// # Panics
    /// If `tokens` is negative or not finite.
    #[track_caller]
    pub fn per_success(self, tokens: f64) -> Self {
        accept(self.try_per_success(tokens))
    }

    /// Runs on a test clock. A budget that only one policy holds follows that policy's clock.
    pub fn clock(self, clock: &TestClock) -> Self {
        self.0.configure(|state| state.env.test_clock = Some(clock.clone()));
        self
    }

    /// The tokens that are left.
    pub fn tokens(&self) -> f64 {
        self.0.update(|tokens, _, at| tokens.left_at(at.now())) as f64 / TOKEN as f64
    }

    pub(crate) fn try_capacity(self, tokens: u32) -> Result<Self, BadSetting> {
        let capacity = u64::from(at_least_one("capacity", tokens)?) * TOKEN;
        self.0.configure(|state| state.machine.capacity = capacity);
        Ok(self)
    }

    pub(crate) fn try_per_success(self, tokens: f64) -> Result<Self, BadSetting> {
        let problem = format_args!("must be a number from 0 up, not {tokens}");
        check(tokens >= 0.0 && tokens.is_finite(), "per_success", problem)?;
        self.0
            .configure(|state| state.machine.per_success = (tokens * TOKEN as f64).round() as u64);
        Ok(self)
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

    /// The tokens that are missing, rounded up.
    #[cfg(feature = "metrics")]
    pub(crate) fn spent(&self) -> u64 {
        if self.is_at_rest() {
            return 0;
        }
        self.0.update(|tokens, _, _| (tokens.capacity - tokens.left()).div_ceil(TOKEN))
    }

    /// Whether it is at rest, or only lacks a call to notice that it is.
    pub(crate) fn is_untroubled(&self) -> bool {
        self.is_at_rest() || self.0.update(|tokens, _, at| tokens.is_untroubled(at.now()))
    }

    /// An attempt that needs no token is about to be sent.
    pub(crate) fn arrive(&self) {
        if !self.is_at_rest() {
            self.0.update(|tokens, _, at| tokens.arrive(at.now()));
        }
    }

    pub(crate) fn allows_retry(&self) -> bool {
        self.is_at_rest() || self.0.update(|tokens, _, _| tokens.left() >= TOKEN)
    }

    pub(crate) fn retry_due(&self, timed_out_at: Option<Tally>) -> Due {
        if self.is_at_rest() && timed_out_at.is_none() {
            return Due::Send;
        }
        self.0.update(|tokens, _, at| tokens.retry_due(at.now(), timed_out_at))
    }

    /// A timed-out call will be back after `delay`, to compare the tally with this one.
    pub(crate) fn watch(&self, delay: Nanos) -> Tally {
        self.0.update(|tokens, _, at| tokens.watch(at.now().saturating_add(delay)))
    }

    pub(crate) fn refusal() -> Stop {
        // By then, other calls have earned tokens back or the silence has refilled them.
        Stop { reason: Reason::BudgetSpent, retry_after: crate::machine::EVIDENCE_LIFE }
    }

    #[inline]
    pub(crate) fn record(&self, evidence: Evidence, was_retry: bool) {
        let costs = was_retry && matches!(evidence, Evidence::Failure | Evidence::Timeout);
        if evidence != Evidence::None && (costs || !self.is_at_rest()) {
            self.record_locked(evidence, was_retry);
        }
    }

    fn record_locked(&self, evidence: Evidence, was_retry: bool) {
        self.0.update(|tokens, _, at| tokens.record(at.now(), evidence, was_retry));
    }
}

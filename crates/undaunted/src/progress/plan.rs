//! What a call runs under, and when it can skip its bookkeeping.

use crate::guard::{Breaker, Budget, Pacer};
use crate::machine::Pass;
use crate::policy::Settings;
use crate::value::attempt::Attempt;

/// What a call runs under. A breaker alone runs under settings that do not hold it.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) breaker: Option<&'a Breaker>,
    /// Whether there is neither a clock nor a guard to ask.
    pub(crate) bare: bool,
}

/// The easy pass of a plan that has no guard.
pub(super) const UNGUARDED: Pass = Pass::MAX;

impl Plan<'_> {
    /// The breaker's pass, if a first attempt can start with no clock and no lock.
    ///
    /// Such a pass holds no slot, so there is nothing to give back if the attempt is dropped.
    #[inline]
    pub(crate) fn easy_pass(self) -> Option<Pass> {
        if self.bare {
            Some(UNGUARDED)
        } else if self.settings.timed || !self.is_at_rest() {
            None
        } else {
            self.breaker.map_or(Some(0), Breaker::free_pass)
        }
    }

    #[inline]
    pub(crate) fn first_attempt(self) -> Attempt {
        Attempt { number: 1, time_left: self.settings.attempt_timeout }
    }

    /// Whether a first-try success would change nothing in the guard.
    #[inline]
    pub(crate) fn ignores_success(self, pass: Pass) -> bool {
        pass == UNGUARDED || (self.is_at_rest() && self.breaker.is_none_or(Breaker::is_clean))
    }

    #[inline]
    fn is_at_rest(self) -> bool {
        self.settings.budget.as_ref().is_none_or(Budget::is_at_rest)
            && self.settings.pacer.as_ref().is_none_or(Pacer::is_at_rest)
    }
}

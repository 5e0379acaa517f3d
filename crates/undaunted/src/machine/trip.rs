//! When a run of results is bad enough to open a circuit.

use super::Moment;
use crate::value::time::Nanos;

#[derive(Clone, Debug)]
pub(crate) enum Trip {
    /// `limit` failures in a row, over at least `span`.
    Run { limit: u32, span: Nanos, failures: u32, since: Nanos },
    /// `limit` failures among the results that fit in `recent`, a ring.
    Share { limit: u32, failures: u32, recent: Box<[bool]>, next: usize },
}

impl Trip {
    pub(crate) fn run(limit: u32, span: Nanos) -> Self {
        Self::Run { limit, span, failures: 0, since: 0 }
    }

    /// Results not seen yet count as successes, so a few early failures trip nothing.
    pub(crate) fn share(share: f64, window: u32) -> Self {
        // 0.07 × 100 is a hair above 7 in binary, and must not round up to 8.
        let limit = (share * f64::from(window) - 1e-9).ceil().max(1.0) as u32;
        Self::Share { limit, failures: 0, recent: vec![false; window as usize].into(), next: 0 }
    }

    pub(crate) fn failures(&self) -> u32 {
        let (Self::Run { failures, .. } | Self::Share { failures, .. }) = self;
        *failures
    }

    /// Whether there are enough failures, so that only a run's span can still be lacking.
    pub(crate) fn is_at_limit(&self) -> bool {
        let (Self::Run { failures, limit, .. } | Self::Share { failures, limit, .. }) = self;
        failures >= limit
    }

    pub(crate) fn clear(&mut self) {
        match self {
            Self::Run { failures, .. } => *failures = 0,
            Self::Share { failures, recent, .. } => {
                *failures = 0;
                recent.fill(false);
            }
        }
    }

    /// Counts a result, and says whether the circuit should open.
    pub(crate) fn record(&mut self, at: &impl Moment, failed: bool) -> bool {
        match self {
            Self::Run { failures, .. } if !failed => {
                *failures = 0;
                false
            }
            Self::Run { limit, span, failures, since } => {
                *failures = failures.saturating_add(1);
                if *failures == 1 && *span > 0 {
                    *since = at.now();
                }
                failures >= limit && (*span == 0 || at.now().saturating_sub(*since) >= *span)
            }
            Self::Share { limit, failures, recent, next } => {
                let forgotten = std::mem::replace(&mut recent[*next], failed);
                *next = if *next + 1 == recent.len() { 0 } else { *next + 1 };
                *failures = *failures + u32::from(failed) - u32::from(forgotten);
                failures >= limit
            }
        }
    }
}

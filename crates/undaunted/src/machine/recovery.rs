//! The settings for a circuit's way back to closed.

use std::time::Duration;

use crate::value::setting::{BadSetting, at_least_one, check};
use crate::value::time::{MILLISECOND, Nanos, nanos};

pub(super) const PROBE_INTERVAL: Nanos = 1500 * MILLISECOND;

/// How a circuit gets from open back to closed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Recovery {
    /// Probe often, hold calls for up to `max_wait`, and let them back in gradually.
    Patient { max_wait: Nanos },
    /// Refuse calls for a time that doubles up to `max_open_for`, then let `probes` through.
    Timed { open_for: Nanos, max_open_for: Nanos, probes: u32 },
}

impl Recovery {
    pub(super) fn probes(self) -> u32 {
        match self {
            Self::Patient { .. } => 1,
            Self::Timed { probes, .. } => probes,
        }
    }

    pub(super) fn max_wait(self) -> Nanos {
        match self {
            Self::Patient { max_wait } => max_wait,
            Self::Timed { .. } => 0,
        }
    }

    /// How long an attempt may keep its slot while the circuit is half-open.
    pub(super) fn slot_life(self) -> Nanos {
        match self {
            Self::Patient { .. } => PROBE_INTERVAL,
            Self::Timed { open_for, .. } => open_for,
        }
    }

    pub(crate) fn set_max_wait(&mut self, wait: Duration) -> Result<(), BadSetting> {
        let Self::Patient { max_wait } = self else {
            return check(false, "max_wait", "applies only to the default breaker");
        };
        *max_wait = nanos(wait);
        Ok(())
    }

    pub(crate) fn set_max_open_for(&mut self, limit: Duration) -> Result<(), BadSetting> {
        let Self::Timed { open_for, max_open_for, .. } = self else {
            return check(false, "max_open_for", NEEDS_OPEN_TIME);
        };
        let first = Duration::from_nanos(*open_for);
        let problem = format_args!("of {limit:?} is below `open_for`, {first:?}");
        check(first <= limit, "max_open_for", problem)?;
        *max_open_for = nanos(limit);
        Ok(())
    }

    pub(crate) fn set_probes(&mut self, count: u32) -> Result<(), BadSetting> {
        let Self::Timed { probes, .. } = self else {
            return check(false, "probes", NEEDS_OPEN_TIME);
        };
        *probes = at_least_one("probes", count)?;
        Ok(())
    }
}

const NEEDS_OPEN_TIME: &str = "applies only to a breaker with an open time, not to the default one";

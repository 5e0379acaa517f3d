//! Time as one integer, which keeps futures small and arithmetic saturating.

use std::time::Duration;

/// A length of time, or a reading of a clock, in nanoseconds.
pub(crate) type Nanos = u64;

/// Later, or longer, than anything: stands for a limit that is not set.
pub(crate) const NEVER: Nanos = Nanos::MAX;
pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1000 * MILLISECOND;

#[inline]
pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

#[inline]
pub(crate) fn finite(time: Nanos) -> Option<Duration> {
    (time != NEVER).then(|| Duration::from_nanos(time))
}

/// The time from `now` to `at`: zero once it has passed, and `NEVER` for `NEVER`.
#[inline]
pub(crate) fn until(at: Nanos, now: Nanos) -> Nanos {
    if at == NEVER { NEVER } else { at.saturating_sub(now) }
}

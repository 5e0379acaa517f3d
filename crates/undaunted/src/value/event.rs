//! What a policy reports.

use std::fmt;
use std::time::Duration;

use super::error::Reason;

/// Something that a policy did, for [`Policy::on_event`](crate::Policy::on_event).
///
/// Events leave out the error, whose text may hold a secret. A success on the
/// first try is no event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// An attempt failed, and another follows.
    #[non_exhaustive]
    Retry {
        /// The attempt that failed, from 1.
        attempt: u32,
        /// The last attempt that is allowed, if there is a limit.
        limit: Option<u32>,
        /// How it failed.
        failure: FailureKind,
        /// The wait before the next one.
        delay: Duration,
    },
    /// A call ended without success.
    #[non_exhaustive]
    GiveUp {
        /// Why.
        reason: Reason,
        /// How many attempts ran.
        attempts: u32,
    },
    /// A call succeeded after at least one retry.
    #[non_exhaustive]
    Recovered {
        /// How many attempts ran.
        attempts: u32,
    },
    /// An attempt was slow, and a [`Hedge`](crate::Hedge) started a second copy of it.
    #[non_exhaustive]
    Hedge {
        /// The attempt that was slow, from 1.
        attempt: u32,
    },
    /// The circuit changed state.
    #[non_exhaustive]
    Circuit {
        /// The state before.
        from: CircuitState,
        /// The state now.
        to: CircuitState,
    },
}

/// How an attempt fell short. Each matches a [`Verdict`](crate::Verdict).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailureKind {
    /// The dependency failed.
    Transient,
    /// No answer came in time.
    TimedOut,
    /// The dependency asked for fewer calls.
    Throttled,
    /// The work was not done yet.
    NotReady,
    /// The answer would be the same again.
    Permanent,
}

impl FailureKind {
    /// A stable `snake_case` name, for logs and labels.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Transient => "transient",
            Self::TimedOut => "timed_out",
            Self::Throttled => "throttled",
            Self::NotReady => "not_ready",
            Self::Permanent => "permanent",
        }
    }
}

/// Whether a [`Breaker`](crate::Breaker) lets calls through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
pub enum CircuitState {
    /// Calls pass.
    Closed,
    /// Calls wait or are refused.
    Open,
    /// A limited number of calls test the dependency.
    HalfOpen,
}

impl CircuitState {
    /// A stable `snake_case` name, for logs and labels.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half_open",
        }
    }
}

impl fmt::Display for CircuitState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::HalfOpen { "half-open" } else { self.as_str() })
    }
}

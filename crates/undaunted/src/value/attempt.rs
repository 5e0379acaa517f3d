//! What operations and hooks learn about the call that they are part of.

use std::fmt;
use std::time::Duration;

use super::cause::Viewer;
use super::event::FailureKind;
use super::time::{Nanos, finite};

/// The attempt that is starting. See [`Policy::retry_with`](crate::Policy::retry_with).
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub(crate) number: u32,
    pub(crate) time_left: Nanos,
}

impl Attempt {
    /// Its number, from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The time that it had when it started: the attempt timeout or the rest of the
    /// deadline, whichever is shorter. `None` when the policy has neither.
    pub fn time_left(&self) -> Option<Duration> {
        finite(self.time_left)
    }
}

/// A retry that is about to be waited for. See [`Retry::on_retry`](crate::Retry::on_retry).
#[derive(Debug)]
pub struct Retrying<'a, E> {
    pub(crate) attempt: u32,
    pub(crate) limit: Option<u32>,
    pub(crate) delay: Nanos,
    pub(crate) failure: Failure<'a, E>,
}

impl<'a, E> Retrying<'a, E> {
    /// The attempt that failed, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The number of the last attempt that is allowed, or `None` without a limit.
    pub fn limit(&self) -> Option<u32> {
        self.limit
    }

    /// The wait before the next attempt, a server's hint included.
    pub fn delay(&self) -> Duration {
        Duration::from_nanos(self.delay)
    }

    /// What went wrong.
    pub fn failure(&self) -> &Failure<'a, E> {
        &self.failure
    }
}

/// What went wrong with an attempt. It prints as the error, or else as a few words.
pub struct Failure<'a, E> {
    pub(crate) kind: FailureKind,
    pub(crate) error: Option<&'a E>,
    pub(crate) viewer: Viewer<E>,
}

impl<'a, E> Failure<'a, E> {
    /// How the attempt fell short.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// The operation's error. `None` if the attempt was cut off or returned `Ok`.
    pub fn error(&self) -> Option<&'a E> {
        self.error
    }
}

impl<E> fmt::Display for Failure<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.error, self.kind) {
            (Some(error), _) => (self.viewer)(error).fmt(f),
            (None, FailureKind::TimedOut) => f.write_str("timed out"),
            (None, FailureKind::NotReady) => f.write_str("not ready"),
            (None, FailureKind::Throttled) => f.write_str("throttled"),
            (None, _) => f.write_str("the answer was a failure"),
        }
    }
}

impl<E: fmt::Debug> fmt::Debug for Failure<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failure").field("kind", &self.kind).field("error", &self.error).finish()
    }
}

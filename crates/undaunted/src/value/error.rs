//! Why a call ended without success.

use std::time::Duration;
use std::{fmt, io};

use super::cause::{Cause, View, Viewer};
use super::event::FailureKind;
use super::time::{MILLISECOND, NEVER, Nanos, finite};

/// The rule that ended a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The classifier said that trying again would not help.
    Permanent,
    /// The classifier said that the call cannot safely be repeated.
    Fatal,
    /// An attempt timed out under a classifier, without [`retry_timeouts`](crate::Retry::retry_timeouts).
    TimedOut,
    /// Every allowed attempt was used.
    Exhausted,
    /// The deadline passed, or the next wait would have crossed it.
    Deadline,
    /// The server asked for a wait longer than [`max_hint`](crate::Policy::max_hint).
    HintTooLong,
    /// The [`Breaker`](crate::Breaker) refused the call.
    CircuitOpen,
    /// The [`Budget`](crate::Budget) had no token for a retry.
    BudgetSpent,
    /// The [`Pacer`](crate::Pacer) had no turn for the call in time.
    Throttled,
    /// A [`Cancel`](crate::Cancel) ended a blocking call.
    Cancelled,
}

impl Reason {
    /// A stable `snake_case` name, for logs and labels.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Permanent => "permanent",
            Self::Fatal => "fatal",
            Self::TimedOut => "timed_out",
            Self::Exhausted => "exhausted",
            Self::Deadline => "deadline",
            Self::HintTooLong => "hint_too_long",
            Self::CircuitOpen => "circuit_open",
            Self::BudgetSpent => "budget_spent",
            Self::Throttled => "throttled",
            Self::Cancelled => "cancelled",
        }
    }
}

/// A decision to end a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stop {
    pub(crate) reason: Reason,
    pub(crate) retry_after: Nanos,
}

impl From<Reason> for Stop {
    fn from(reason: Reason) -> Self {
        Self { reason, retry_after: NEVER }
    }
}

/// A call that ended without success: why, after how many attempts, and the operation's last error.
///
/// The message names the rule that ended the call, then the last error; `{:#}` leaves
/// that error out. `source()` is the last error too.
///
/// ```
/// use undaunted::{Backoff, Policy, Reason};
///
/// let policy = Policy::new().max_attempts(3).backoff(Backoff::none());
/// let error = policy.retry_blocking(|| Err::<(), _>("no route")).call().unwrap_err();
///
/// assert_eq!(error.reason(), Reason::Exhausted);
/// assert_eq!(error.last(), Some(&"no route"));
/// assert_eq!(error.to_string(), "gave up after 3 attempts, the most allowed: no route");
/// ```
#[derive(Clone)]
pub struct Error<E> {
    pub(crate) reason: Reason,
    pub(crate) attempts: u32,
    pub(crate) retry_after: Nanos,
    /// The time limit that `reason` names.
    pub(crate) limit: Nanos,
    /// How the final attempt failed, when it left no error of its own.
    pub(crate) silent_failure: Option<FailureKind>,
    pub(crate) last: Option<E>,
    pub(crate) viewer: Viewer<E>,
}

impl<E> Error<E> {
    /// The rule that ended the call.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// How many attempts started. Only 0 proves that the operation did not run.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The operation's latest error. A timeout, a deadline or a refusal keeps the one before it.
    pub fn last(&self) -> Option<&E> {
        self.last.as_ref()
    }

    /// Takes the error that [`last`](Self::last) shows.
    pub fn into_last(self) -> Option<E> {
        self.last
    }

    /// When it makes sense to call again: the server's hint, or the guard's estimate.
    pub fn retry_after(&self) -> Option<Duration> {
        finite(self.retry_after)
    }

    /// Whether the attempt timeout or the deadline cut the last attempt off, so that
    /// [`last`](Self::last) is the error of an earlier one.
    pub fn was_cut_off(&self) -> bool {
        self.silent_failure == Some(FailureKind::TimedOut)
    }

    /// Converts the last error, and keeps the rest.
    pub fn map<F: Cause<M>, M>(self, convert: impl FnOnce(E) -> F) -> Error<F> {
        let Self { reason, attempts, retry_after, limit, silent_failure, last, .. } = self;
        let last = last.map(convert);
        Error { reason, attempts, retry_after, limit, silent_failure, last, viewer: F::view }
    }

    /// For an adapter: `error` ended the call before its first attempt.
    pub fn unattempted<M>(error: E) -> Self
    where
        E: Cause<M>,
    {
        Self {
            reason: Reason::Permanent,
            attempts: 0,
            retry_after: NEVER,
            limit: NEVER,
            silent_failure: None,
            last: Some(error),
            viewer: E::view,
        }
    }

    fn write_rule(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.attempts {
            0 => f.write_str("not attempted")?,
            1 => f.write_str("gave up after 1 attempt")?,
            n => write!(f, "gave up after {n} attempts")?,
        }
        let limit = readable(self.limit);
        match self.reason {
            Reason::Permanent => f.write_str(", as the failure is not one to retry"),
            Reason::Fatal => f.write_str(", as the call cannot safely be repeated"),
            Reason::TimedOut => write!(
                f,
                ", as the attempt timeout of {limit:?} passed and the attempt may have taken \
                 effect (`retry_timeouts()` retries it)"
            ),
            Reason::Exhausted => f.write_str(", the most allowed"),
            Reason::Deadline => write!(f, ", as the deadline of {limit:?} left no more time"),
            Reason::HintTooLong => {
                write!(f, ", as the server asked for a longer wait than `max_hint`, {limit:?}")
            }
            Reason::CircuitOpen => f.write_str(", as the circuit is open"),
            Reason::BudgetSpent => f.write_str(", as the retry budget is spent"),
            Reason::Throttled => {
                f.write_str(", as the pacer had no turn for it within its `max_wait`")
            }
            Reason::Cancelled => f.write_str(", as the call was cancelled"),
        }
    }
}

/// Rounds up to milliseconds, so that a message does not show nine decimals.
fn readable(time: Nanos) -> Duration {
    Duration::from_millis(time.div_ceil(MILLISECOND))
}

impl<E> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_rule(f)?;
        if self.retry_after != NEVER {
            write!(f, " (try again in {:?})", readable(self.retry_after))?;
        }
        let before_error = match self.silent_failure {
            Some(FailureKind::NotReady) => return f.write_str("; the result was not ready"),
            Some(FailureKind::TimedOut) if self.reason != Reason::TimedOut => {
                f.write_str("; the last attempt timed out")?;
                "; before that: "
            }
            Some(_) => "; before that: ",
            None => ": ",
        };
        match &self.last {
            Some(last) if !f.alternate() => write!(f, "{before_error}{}", (self.viewer)(last)),
            _ => Ok(()),
        }
    }
}

impl<E: fmt::Debug> fmt::Debug for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("reason", &self.reason)
            .field("attempts", &self.attempts)
            .field("retry_after", &self.retry_after())
            .field("last", &self.last)
            .finish()
    }
}

impl<E: fmt::Debug> std::error::Error for Error<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match (self.viewer)(self.last.as_ref()?) {
            View::Error(error) => Some(error),
            View::Text(_) | View::Debug(_) => None,
        }
    }
}

/// Keeps the last error's kind, or `TimedOut` if the last attempt was cut off.
impl From<Error<io::Error>> for io::Error {
    fn from(error: Error<io::Error>) -> Self {
        let kind = match (&error.last, error.silent_failure, error.reason) {
            (_, Some(FailureKind::TimedOut), _) | (None, _, Reason::Deadline) => {
                io::ErrorKind::TimedOut
            }
            (Some(last), ..) => last.kind(),
            (None, ..) => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

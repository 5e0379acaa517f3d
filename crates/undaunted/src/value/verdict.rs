//! What a result means for the call and for the dependency.

use std::io;
use std::time::Duration;

use super::event::FailureKind;
use super::time::{NEVER, Nanos, finite, nanos};

/// A classifier's answer to two questions: may the call be tried again, and what
/// does the result say about the dependency?
///
/// | Verdict | Retried | The guard counts it as |
/// |---|---|---|
/// | [`success`](Self::success) | no | healthy |
/// | [`not_ready`](Self::not_ready) | yes, outside the budget | healthy |
/// | [`transient`](Self::transient) | yes | a failure |
/// | [`timed_out`](Self::timed_out) | yes | a failure, and a sign of overload |
/// | [`throttled`](Self::throttled) | yes, paced | busy |
/// | [`permanent`](Self::permanent) | no | healthy, since it answered |
/// | [`fatal`](Self::fatal) | no | a failure |
///
/// ```
/// use std::time::Duration;
/// use undaunted::Verdict;
///
/// let verdict = Verdict::throttled().after(Duration::from_secs(30));
/// assert!(verdict.is_retried());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Verdict {
    /// `None` for a success.
    pub(crate) failure: Option<FailureKind>,
    pub(crate) evidence: Evidence,
    pub(crate) retry: bool,
    pub(crate) progress: bool,
    pub(crate) hint: Nanos,
}

/// What one attempt showed about the dependency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Evidence {
    None,
    Healthy,
    Busy,
    Failure,
    Timeout,
}

impl Verdict {
    /// A result that says nothing about the dependency and ends the call.
    pub(crate) const UNJUDGED: Self = Self::failed(FailureKind::Permanent, Evidence::None, false);

    const fn failed(kind: FailureKind, evidence: Evidence, retry: bool) -> Self {
        Self { failure: Some(kind), evidence, retry, progress: false, hint: NEVER }
    }

    /// The result is what the caller wanted. Given to an `Err`, it acts as [`permanent`](Self::permanent).
    pub const fn success() -> Self {
        Self { failure: None, ..Self::permanent() }
    }

    /// The dependency answered well, but the work is not done yet.
    pub const fn not_ready() -> Self {
        Self::failed(FailureKind::NotReady, Evidence::Healthy, true)
    }

    /// A failure that may pass, such as a 503 or a reset connection.
    pub const fn transient() -> Self {
        Self::failed(FailureKind::Transient, Evidence::Failure, true)
    }

    /// The operation's own timeout fired, and it is safe to repeat.
    pub const fn timed_out() -> Self {
        Self::failed(FailureKind::TimedOut, Evidence::Timeout, true)
    }

    /// The dependency asked for fewer calls, as with a 429.
    pub const fn throttled() -> Self {
        Self::failed(FailureKind::Throttled, Evidence::Busy, true)
    }

    /// The dependency works and will give the same answer again, as with a 404.
    pub const fn permanent() -> Self {
        Self::failed(FailureKind::Permanent, Evidence::Healthy, false)
    }

    /// The dependency failed and the call is unsafe to repeat, as with a POST that got a 500.
    pub const fn fatal() -> Self {
        Self::transient().without_retry()
    }

    /// Waits at least `hint` before the retry. The backoff's own delay is added to it.
    ///
    /// A hint past the deadline or past [`max_hint`](crate::Policy::max_hint) ends
    /// the call at once, and [`Error::retry_after`](crate::Error::retry_after) returns it.
    #[inline]
    pub fn after(self, hint: Duration) -> Self {
        Self { hint: nanos(hint).min(NEVER - 1), ..self }
    }

    /// Tells the guard the same, but ends the call: this request cannot be sent again.
    pub const fn without_retry(self) -> Self {
        Self { retry: false, ..self }
    }

    /// The attempt got further than any before it, as a resumed download may.
    ///
    /// It counts as healthy, and as the first attempt of a new allowance and backoff.
    pub const fn with_progress(self) -> Self {
        Self { progress: true, evidence: Evidence::Healthy, ..self }
    }

    /// Whether this verdict asks for another attempt.
    pub const fn is_retried(&self) -> bool {
        self.retry
    }

    /// The kind of failure, or `None` for a success.
    pub const fn failure(&self) -> Option<FailureKind> {
        self.failure
    }

    /// The wait given to [`after`](Self::after).
    pub fn hint(&self) -> Option<Duration> {
        finite(self.hint)
    }
}

/// A classifier for [`io::Error`]: network faults and busy resources are retried.
///
/// Everything else, such as a missing file, a refused permission or a full disk, is
/// permanent. So is a failed DNS look-up, to which `std` gives no kind of its own.
///
/// ```
/// use undaunted::{Reason, classify_io, retry_blocking};
///
/// let error = retry_blocking(|| std::fs::read("no such file")).classify(classify_io).call().unwrap_err();
/// assert_eq!((error.reason(), error.attempts()), (Reason::Permanent, 1));
/// ```
pub fn classify_io(error: &io::Error) -> Verdict {
    use io::ErrorKind::*;
    match error.kind() {
        TimedOut => Verdict::timed_out(),
        ConnectionRefused
        | ConnectionReset
        | ConnectionAborted
        | NotConnected
        | BrokenPipe
        | UnexpectedEof
        | HostUnreachable
        | NetworkUnreachable
        | NetworkDown
        | AddrInUse
        | AddrNotAvailable
        | Interrupted
        | WouldBlock
        | ResourceBusy
        | ExecutableFileBusy
        | StaleNetworkFileHandle
        | Deadlock => Verdict::transient(),
        _ => Verdict::permanent(),
    }
}

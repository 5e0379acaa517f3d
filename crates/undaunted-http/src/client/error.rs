//! Why a call ended without success.

use std::error::Error as StdError;
use std::fmt::{self, Write};
use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};
use undaunted::{Policy, Reason};
use url::Url;

use super::failure::BoxError;
use super::{ErrorKind, Failure, address};

/// A call that ended without success: what went wrong, why it was not retried further, and whether
/// the server may have acted on it.
///
/// `Display`, `Debug` and the chain of sources leave out the URL's query and the headers' values.
pub struct Error(Box<Inner>);

struct Inner {
    kind: ErrorKind,
    message: String,
    reason: Reason,
    attempts: u32,
    retry_after: Option<Duration>,
    may_have_applied: bool,
    last: Option<Failure>,
    source: Option<BoxError>,
}

impl Error {
    /// An error that no attempt caused.
    pub(crate) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self(Box::new(Inner {
            kind,
            message: message.to_string(),
            reason: Reason::Permanent,
            attempts: 0,
            retry_after: None,
            may_have_applied: false,
            last: None,
            source: None,
        }))
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn io(error: io::Error) -> Self {
        Self::new(ErrorKind::Io, &error).because(error)
    }

    pub(crate) fn because(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    /// Records that the server answered one of `attempts` attempts before this went wrong.
    pub(crate) fn answered_in(mut self, attempts: u32) -> Self {
        (self.0.attempts, self.0.may_have_applied) = (attempts, true);
        self
    }

    /// A failure that came after the engine had finished with the request.
    pub(crate) fn after_answer(failure: Failure, attempts: u32) -> Self {
        let mut error = Self::new(failure.kind(), &failure).answered_in(attempts);
        error.0.last = Some(failure);
        error
    }

    pub(crate) fn gave_up(
        error: undaunted::Error<Failure>,
        policy: &Policy,
        method: &Method,
        url: &Url,
    ) -> Self {
        let (reason, attempts, retry_after) =
            (error.reason(), error.attempts(), error.retry_after());
        let request = format!("{method} {}", address::redacted(url));
        let (kind, message) = match (error.last(), policy.limits().attempt_timeout) {
            // The engine's own words would suggest `retry_timeouts()`, which is not safe here.
            (_, Some(limit)) if reason == Reason::TimedOut => {
                (ErrorKind::Timeout, format!("{request}: the attempt timeout of {limit:?} ran out"))
            }
            (last, limit) if error.was_cut_off() => {
                let mut message = format!("{request}: {error:#}");
                if let Some(limit) = limit.filter(|_| reason != Reason::Deadline) {
                    let _ = write!(message, " (the attempt timeout is {limit:?})");
                }
                message.extend(last.map(|last| format!("; before that: {}", last.0.message)));
                (ErrorKind::Timeout, message)
            }
            (Some(last), _) if reason == Reason::Permanent => (last.kind(), last.to_string()),
            (Some(last), _) if reason == Reason::Fatal && attempts == 1 => {
                (last.kind(), last.to_string())
            }
            (Some(last), _) => (last.kind(), format!("{last}; {error:#}")),
            (None, _) => (ErrorKind::NotSent, format!("{request}: {error:#}")),
        };
        let last = error.into_last();
        Self(Box::new(Inner { reason, attempts, retry_after, last, ..*Self::new(kind, message).0 }))
    }

    /// Records whether the server may have acted on the request that the user made, and says so
    /// where the reader could not tell: not for a read, and not for a plain refusal.
    pub(crate) fn in_doubt(mut self, in_doubt: bool, method: &Method, repeatable: bool) -> Self {
        self.0.may_have_applied = in_doubt;
        let refused = self.0.attempts == 1
            && self.0.reason == Reason::Permanent
            && self.status().is_some_and(|status| status.is_client_error());
        if in_doubt && !method.is_safe() && !refused {
            let held_back =
                !repeatable && matches!(self.0.reason, Reason::Fatal | Reason::TimedOut);
            let so = if held_back { ", so it was not sent again" } else { "" };
            self = self.note(&format!("the {method} may have been applied{so}"));
        }
        self
    }

    pub(crate) fn note(mut self, note: &str) -> Self {
        self.0.message.extend(["; ", note]);
        self
    }

    /// What went wrong last.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Why there was no further attempt. [`Reason::Fatal`] means that a retry might have helped,
    /// but was not safe.
    pub fn reason(&self) -> Reason {
        self.0.reason
    }

    /// How many attempts started. Each hop of a redirect counts as one.
    pub fn attempts(&self) -> u32 {
        self.0.attempts
    }

    /// Whether the server may have acted on the request, in any attempt or redirect hop.
    ///
    /// False is a promise: every attempt either never left or was turned away by a 429, or by a 503
    /// with `Retry-After`. True is not: after a 400, only the API's own rules can tell.
    pub fn may_have_applied(&self) -> bool {
        self.0.may_have_applied
    }

    /// When it makes sense to call again: the server's wait, or the guard's estimate.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// The status of the [`last`](Self::last) failure, if a response came.
    pub fn status(&self) -> Option<StatusCode> {
        self.last()?.status()
    }

    /// The headers of that response. Empty if there was none.
    pub fn headers(&self) -> &HeaderMap {
        static NONE: LazyLock<HeaderMap> = LazyLock::new(HeaderMap::new);
        self.last().map_or(&NONE, Failure::headers)
    }

    /// The first 64 KiB of that response's body, if it was an error or did not decode.
    pub fn body(&self) -> &[u8] {
        self.last().map_or(&[], Failure::body)
    }

    /// The latest attempt that failed by itself. A timeout of the policy keeps the one before it.
    pub fn last(&self) -> Option<&Failure> {
        self.0.last.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("message", &self.0.message)
            .field("kind", &self.0.kind)
            .field("reason", &self.0.reason)
            .field("attempts", &self.0.attempts)
            .field("may_have_applied", &self.0.may_have_applied)
            .field("source", &self.source())
            .finish()
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match &self.0.source {
            Some(source) => Some(&**source),
            None => self.last()?.source(),
        }
    }
}

//! Whether a request may be sent again, and whether the server may have acted on it.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use undaunted::Verdict;

use super::status::{should_retry, turned_away};
use super::{Fault, status_verdict, with_server_wait};

/// A request extension which says that the request is safe to repeat, whatever its method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Idempotent;

/// The record of one request across its attempts.
///
/// Call [`sending`](Self::sending) as each attempt starts, then one of
/// [`answered`](Self::answered) and [`failed`](Self::failed) when it ends. An attempt that is
/// dropped, by a timeout for instance, needs no call: it stays in doubt. The methods take `&self`,
/// so that attempts can overlap.
///
/// A request with an idempotent method, an `Idempotency-Key` or `X-Idempotency-Key` header, or the
/// [`Idempotent`] mark may always be sent again. Any other may be only if it provably never left,
/// or the server invites the repeat with a 429, a 503 with `Retry-After`, or a should-retry header.
///
/// The record is of one hop. A client that follows redirects below it can report a failure to
/// connect after the first hop was applied.
#[derive(Debug)]
pub struct Delivery {
    idempotent_method: bool,
    /// The caller vouches for repeats, with a key or a mark.
    vouched: bool,
    marked: bool,
    /// Attempts that the server may have acted on.
    in_doubt: AtomicU32,
}

impl Delivery {
    /// The record of a request with this method and these headers.
    pub fn new(method: &Method, headers: &HeaderMap) -> Self {
        let is_key = |(name, key): (&HeaderName, &HeaderValue)| {
            matches!(name.as_str(), "idempotency-key" | "x-idempotency-key")
                && !key.as_bytes().trim_ascii().is_empty()
        };
        Self {
            idempotent_method: method.is_idempotent(),
            vouched: headers.iter().any(is_key),
            marked: false,
            in_doubt: AtomicU32::new(0),
        }
    }

    /// Like [`new`](Self::new), and also honours the [`Idempotent`] extension.
    pub fn of<B>(request: &Request<B>) -> Self {
        let marked = request.extensions().get::<Idempotent>().is_some();
        Self::new(request.method(), request.headers()).idempotent_if(marked)
    }

    /// Marks the request as safe to repeat if `marked` is true.
    #[must_use]
    pub fn idempotent_if(mut self, marked: bool) -> Self {
        self.vouched |= marked;
        self.marked |= marked;
        self
    }

    /// Whether the request may be sent again whatever became of the last attempt. Only such a
    /// request may have its timeouts retried.
    pub fn is_repeatable(&self) -> bool {
        self.idempotent_method || self.vouched
    }

    /// Whether two copies may be in flight at once, as a hedge needs. A key is not enough: it
    /// promises nothing of copies that arrive together.
    pub fn may_overlap(&self) -> bool {
        self.idempotent_method || self.marked
    }

    /// False only if every attempt so far provably never left or was turned away.
    pub fn may_have_applied(&self) -> bool {
        self.in_doubt.load(Relaxed) > 0
    }

    /// Records that an attempt starts.
    pub fn sending(&self) {
        let _ = self.in_doubt.fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
    }

    /// Records the head of a response, and gives the verdict on it: that of [`status_verdict`],
    /// less the retry if a repeat is not safe.
    ///
    /// To a keyed or marked request with an earlier attempt in doubt, a 409 means that the earlier
    /// attempt is still running, and is retried.
    pub fn answered(&self, status: StatusCode, headers: &HeaderMap) -> Verdict {
        let still_running = status == StatusCode::CONFLICT
            && self.vouched
            && self.in_doubt.load(Relaxed) > 1
            && should_retry(headers) != Some(false);
        if still_running {
            return with_server_wait(Verdict::not_ready(), headers);
        }
        if turned_away(status, headers) {
            self.not_applied();
        }
        self.limit(status_verdict(status, headers), self.may_resend_after(status, headers))
    }

    /// Records an attempt that ended before the head of a response, and gives the verdict on it.
    pub fn failed(&self, fault: Fault) -> Verdict {
        if fault.proves_unsent() {
            self.not_applied();
        }
        self.limit(fault.verdict(), self.may_resend_after_fault(fault))
    }

    /// Whether it is safe to send the request again after this response, for a classifier that
    /// overrides the verdict. Pass a refused verdict through `Verdict::without_retry`.
    pub fn may_resend_after(&self, status: StatusCode, headers: &HeaderMap) -> bool {
        self.is_repeatable()
            || turned_away(status, headers)
            || (status.as_u16() >= 400 && should_retry(headers) == Some(true))
    }

    /// Like [`may_resend_after`](Self::may_resend_after), when no response came.
    pub fn may_resend_after_fault(&self, fault: Fault) -> bool {
        self.is_repeatable() || fault.proves_unsent()
    }

    fn limit(&self, verdict: Verdict, may_resend: bool) -> Verdict {
        if may_resend { verdict } else { verdict.without_retry() }
    }

    fn not_applied(&self) {
        let _ = self.in_doubt.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }
}

//! The per-call options, which are the same for every driver.

use std::fmt;

use pin_project_lite::pin_project;

use crate::rules::{Both, Classify, ClassifyResult, OnRetry, OrLast, RetryTimeouts, Until, When};
use crate::value::attempt::Retrying;
use crate::value::verdict::Verdict;

/// How a [`Retry`] runs: as a future, by blocking, or as one turn of a loop.
pub trait Driver {
    /// The operation's `Ok` type.
    type Value;
    /// The operation's `Err` type.
    type Error;
}

pin_project! {
    /// A call that is ready to run. `.await` it, or `.call()` it if it blocks.
    ///
    /// With no options, every `Err` and every timeout is retried.
    ///
    /// ```
    /// # use std::io;
    /// # async fn job_status() -> io::Result<u8> { Ok(100) }
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> io::Result<()> {
    /// let percent = undaunted::retry(job_status)
    ///     .when(|error| error.kind() == io::ErrorKind::ConnectionReset)
    ///     .until(|percent| *percent == 100)
    ///     .on_retry(|retry| eprintln!("{}; next in {:?}", retry.failure(), retry.delay()))
    ///     .await?;
    /// # Ok(()) }
    /// ```
    ///
    /// Dropping the future cancels the call: the running attempt is dropped, and nothing
    /// more is sent.
    #[must_use = "a call does nothing until you `.await` it, or `.call()` it if it blocks"]
    pub struct Retry<D, R = ()> {
        #[pin]
        pub(super) driver: D,
        pub(super) rules: R,
    }
}

impl<D: Driver, R> Retry<D, R> {
    #[inline]
    pub(super) fn and<N>(self, later: N) -> Retry<D, Both<R, N>> {
        Retry { driver: self.driver, rules: Both { earlier: self.rules, later } }
    }

    /// Retries only the errors for which `is_transient` is true.
    ///
    /// Any other error ends the call and tells the guard nothing. As with any classifier,
    /// a timeout now ends the call too, unless [`retry_timeouts`](Self::retry_timeouts) is set.
    #[inline]
    pub fn when<F>(self, is_transient: F) -> Retry<D, Both<R, When<F>>>
    where
        F: FnMut(&D::Error) -> bool,
    {
        self.and(When(is_transient))
    }

    /// Gives each error a [`Verdict`], which can carry a server's hint.
    #[inline]
    pub fn classify<F>(self, classifier: F) -> Retry<D, Both<R, Classify<F>>>
    where
        F: FnMut(&D::Error) -> Verdict,
    {
        self.and(Classify(classifier))
    }

    /// Gives each result a [`Verdict`], for operations whose `Ok` can be a failure, as a 503 is.
    ///
    /// When the retries end on such a value, the call returns it as the operation did, in `Ok`.
    #[inline]
    pub fn classify_result<F>(self, classifier: F) -> Retry<D, Both<R, ClassifyResult<F>>>
    where
        F: FnMut(&Result<D::Value, D::Error>) -> Verdict,
    {
        self.and(ClassifyResult(classifier))
    }

    /// Polls: repeats the operation until `is_done` is true of its value.
    ///
    /// Each poll is an attempt. If it never is true, the call ends with an error.
    #[inline]
    pub fn until<F>(self, is_done: F) -> Retry<D, Both<R, Until<F>>>
    where
        F: FnMut(&D::Value) -> bool,
    {
        self.and(Until(is_done))
    }

    /// Returns the last value, instead of an error, if polling ends before it is ready.
    #[inline]
    pub fn or_last(self) -> Retry<D, Both<R, OrLast>> {
        self.and(OrLast)
    }

    /// Retries attempts that the policy timed out, although the call has a classifier.
    ///
    /// The classifier never sees a timeout, and a write that timed out may have been
    /// applied. So say this only of operations that are safe to repeat.
    #[inline]
    pub fn retry_timeouts(self) -> Retry<D, Both<R, RetryTimeouts>> {
        self.and(RetryTimeouts)
    }

    /// Calls `hook` before each wait. It is not called after the last attempt.
    #[inline]
    pub fn on_retry<F>(self, hook: F) -> Retry<D, Both<R, OnRetry<F>>>
    where
        F: FnMut(&Retrying<'_, D::Error>),
    {
        self.and(OnRetry(hook))
    }
}

impl<D, R> fmt::Debug for Retry<D, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry").finish_non_exhaustive()
    }
}

pin_project! {
    /// A call that returns its attempt count with its value. See [`Retry::with_attempts`].
    #[derive(Debug)]
    #[must_use = "a call does nothing until you `.await` it, or `.call()` it if it blocks"]
    pub struct Counted<C> {
        #[pin]
        pub(super) call: C,
    }
}

/// A driver that runs a whole call, and not one turn of a loop.
pub trait Whole: Driver {}

impl<D: Whole, R> Retry<D, R> {
    /// Returns `(value, attempts)` on success. It comes after the other options.
    ///
    /// ```
    /// let (_, attempts) = undaunted::retry_blocking(std::env::current_dir).with_attempts().call()?;
    /// assert_eq!(attempts, 1);
    /// # Ok::<_, std::io::Error>(())
    /// ```
    pub fn with_attempts(self) -> Counted<Self> {
        Counted { call: self }
    }
}

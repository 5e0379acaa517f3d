//! A breaker alone, or around a whole retry.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::blocking::{self, Blocking};
use super::builder::Retry;
use super::future::{Async, Starts};
use super::operation::{Once, Operation};
use super::waiting::Waiting;
use crate::call::{Call, Source};
use crate::guard::Breaker;
use crate::progress::Mode;
use crate::rules::Rules;
use crate::value::cause::{Cause, Viewer};
use crate::value::error::Error;

impl Breaker {
    /// Runs an async closure once, or a whole [`Retry`], if the circuit allows it.
    ///
    /// Around a closure, every `Err` is a failure unless you add `.when(..)` or
    /// `.classify(..)`. Around a retry, the call counts once, by its last verdict.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # async fn fetch() -> std::io::Result<u32> { Ok(1) }
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> std::io::Result<()> {
    /// use undaunted::{Breaker, classify_io, retry};
    ///
    /// let breaker = Breaker::consecutive(5, Duration::from_secs(60));
    /// breaker.call(|| fetch()).classify(classify_io).await?;
    /// breaker.call(retry(|| fetch()).classify(classify_io)).await?;
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn call<'b, C: Protected<'b, Awaited<M>>, M>(&'b self, call: C) -> C::Call {
        call.behind(self)
    }

    /// As [`call`](Self::call), for a blocking closure or retry. Finish it with `.call()`.
    #[inline]
    pub fn call_blocking<'b, C: Protected<'b, Called<M>>, M>(&'b self, call: C) -> C::Call {
        call.behind(self)
    }
}

/// What [`Breaker::call`] takes: a closure or a [`Retry`]. The compiler infers `Marker`.
#[diagnostic::on_unimplemented(
    message = "a breaker cannot run `{Self}`",
    note = "pass a closure that returns a `Result`, as in `breaker.call(|| fetch(url))`, or a retry",
    note = "`call` is for async work and `call_blocking` for blocking work"
)]
pub trait Protected<'b, Marker> {
    /// The call with the breaker around it.
    type Call;

    #[doc(hidden)]
    fn behind(self, breaker: &'b Breaker) -> Self::Call;
}

pub struct Awaited<M>(M);
pub struct Called<M>(M);

impl<'b, F, Fut, T, E, M> Protected<'b, Awaited<M>> for F
where
    F: FnOnce() -> Fut,
    Fut: Future<Output = Result<T, E>>,
    E: Cause<M>,
{
    type Call = Retry<Async<&'b Breaker, Once<F>, T, E>>;

    #[inline]
    fn behind(self, breaker: &'b Breaker) -> Self::Call {
        Async::retry(breaker, Once::new(self), E::view, ())
    }
}

impl<'b, F, T, E, M> Protected<'b, Called<M>> for F
where
    F: FnOnce() -> Result<T, E>,
    E: Cause<M>,
{
    type Call = Retry<Blocking<'b, &'b Breaker, Once<F>, T, E>>;

    #[inline]
    fn behind(self, breaker: &'b Breaker) -> Self::Call {
        Blocking::retry(breaker, Once::new(self), E::view)
    }
}

impl<'b, S: Source, Op: Starts<T, E>, T, E, R> Protected<'b, Awaited<()>>
    for Retry<Async<S, Op, T, E>, R>
{
    type Call = Around<'b, Self, T, E>;

    fn behind(self, breaker: &'b Breaker) -> Self::Call {
        Around::new(breaker, false, self.driver.call.viewer, self)
    }
}

impl<'b, S: Source, Op, T, E, R> Protected<'b, Called<()>> for Retry<Blocking<'_, S, Op, T, E>, R> {
    type Call = Around<'b, Self, T, E>;

    fn behind(self, breaker: &'b Breaker) -> Self::Call {
        Around::new(breaker, true, self.driver.viewer, self)
    }
}

pin_project! {
    /// A whole retry with a breaker around it. See [`Breaker::call`].
    #[must_use = "a call does nothing until you `.await` it, or `.call()` it if it blocks"]
    pub struct Around<'b, C, T, E> {
        #[pin]
        inner: C,
        outer: Call<&'b Breaker, T, E>,
        #[pin]
        waiting: Waiting,
    }
}

impl<'b, C, T, E> Around<'b, C, T, E> {
    fn new(breaker: &'b Breaker, blocking: bool, viewer: Viewer<E>, inner: C) -> Self {
        let outer = Call::new(breaker, Mode { blocking, looped: false }, viewer);
        Self { inner, outer, waiting: Waiting::new() }
    }
}

impl<S: Source, Op: Starts<T, E>, T, E, R> Future for Around<'_, Retry<Async<S, Op, T, E>, R>, T, E>
where
    Retry<Async<S, Op, T, E>, R>: Future<Output = Result<T, Error<E>>>,
{
    type Output = Result<T, Error<E>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if this.outer.attempts() == 0 && this.outer.start_easily().is_none() {
            // Time in the breaker's line is part of the retry's deadline.
            let inner = this.inner.as_mut().project().driver.project().call;
            this.outer.share_deadline(inner);
            if let Err(stop) = ready!(this.waiting.poll_admit(this.outer, cx)) {
                this.outer.release();
                return Poll::Ready(inner.finish(Some(stop)));
            }
        }
        let result = ready!(this.inner.as_mut().poll(cx));
        this.outer.report(this.inner.driver.call.evidence());
        Poll::Ready(result)
    }
}

impl<S, Op, T, E, R> Around<'_, Retry<Blocking<'_, S, Op, T, E>, R>, T, E>
where
    S: Source,
    Op: Operation<Output = Result<T, E>>,
    R: Rules<T, E>,
{
    /// Runs the call on this thread.
    pub fn call(mut self) -> Result<T, Error<E>> {
        let Retry { driver, rules } = self.inner;
        let mut inner = Call::new(driver.source, blocking::MODE, driver.viewer);
        self.outer.share_deadline(&mut inner);
        if let Err(stop) = blocking::admit(&mut self.outer, driver.cancel) {
            return inner.finish(Some(stop));
        }
        let result = blocking::run(&mut inner, driver.operation, rules, driver.cancel);
        self.outer.report(inner.evidence());
        result
    }
}

impl<C, T, E> fmt::Debug for Around<'_, C, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Around").finish_non_exhaustive()
    }
}

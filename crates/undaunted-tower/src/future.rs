//! One request, handed to the engine as an operation and its rules.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tower_service::Service;
use undaunted::parts::{Async, Hedged, Operation, Rules};
use undaunted::{Attempt, Cause, Hedge, Policy, Retry, Retrying, Verdict};

use crate::BoxError;
use crate::protocol::{Copies, Judge};

type Call<Op, T, E> = Async<Policy, Hedged<Option<Hedge>, Op>, T, Failed<E>>;

pin_project! {
    /// The future of a [`RetryService`](crate::RetryService). Dropping it cancels the call.
    #[must_use = "a request is not sent until its future is polled"]
    pub struct ResponseFuture<S: Clone, C: Copies, J, Fut, T, E> {
        #[pin]
        retry: Retry<Call<Sender<S, C, J, Fut>, T, E>, Judging<S, J, C::Request>>,
    }
}

/// `ready` is a service whose `poll_ready` has just succeeded.
#[inline]
pub(crate) fn start<S, C, J>(
    policy: Policy,
    hedge: Option<Hedge>,
    ready: S,
    copies: C,
    judge: J,
) -> ResponseFuture<S, C, J, S::Future, S::Response, J::Seen>
where
    C: Copies,
    S: Service<C::Request> + Clone,
    J: Judge<S::Response, S::Error>,
{
    let sender =
        Sender { service: ready, call: S::call, is_ready: true, copies, judge: PhantomData };
    let rules = Judging { judge, service: PhantomData };
    ResponseFuture { retry: policy.into_retry_by(sender, rules).hedge(hedge) }
}

impl<S, C, J, T, E> Future for ResponseFuture<S, C, J, S::Future, T, E>
where
    C: Copies,
    S: Service<C::Request, Response = T> + Clone,
    J: Judge<T, S::Error, Seen = E>,
    E: Into<BoxError>,
{
    type Output = Result<T, J::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut retry = self.project().retry;
        match retry.as_mut().poll(cx) {
            Poll::Ready(result) => {
                Poll::Ready(result.map_err(|error| J::report(error.map(Failed::boxed))))
            }
            Poll::Pending => {
                retry.operation_mut().give_up_readiness();
                Poll::Pending
            }
        }
    }
}

impl<S: Clone, C: Copies, J, Fut, T, E> fmt::Debug for ResponseFuture<S, C, J, Fut, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

struct Sender<S, C: Copies, J, Fut> {
    service: S,
    /// `S::call`. With a bound of `Service` in its place, rustc could not prove the future
    /// `Send` around tower's own layers, whose bounds name a boxed error.
    call: fn(&mut S, C::Request) -> Fut,
    is_ready: bool,
    copies: C,
    judge: PhantomData<fn() -> J>,
}

impl<S: Clone, C: Copies, J, Fut> Sender<S, C, J, Fut> {
    /// A call that waits in the guard's line must not keep, say, a concurrency permit:
    /// the calls ahead of it may need that permit to finish.
    #[inline]
    fn give_up_readiness(&mut self) {
        if std::mem::take(&mut self.is_ready) {
            self.service = self.service.clone();
        }
    }
}

impl<S: Clone, C: Copies, J, Fut> Operation for Sender<S, C, J, Fut> {
    type Output = Sending<S, J, C::Request, Fut>;

    #[inline]
    fn start(&mut self, _: Attempt) -> Self::Output {
        match self.copies.next() {
            Some(request) if std::mem::take(&mut self.is_ready) => {
                Sending::Called { future: (self.call)(&mut self.service, request) }
            }
            request => {
                Sending::Readying { service: self.service.clone(), request, judge: PhantomData }
            }
        }
    }

    fn can_overlap(&self) -> bool {
        self.copies.can_overlap()
    }
}

pin_project! {
    /// One attempt. The wait for readiness is part of it, and so of its timeout.
    #[project = Stage]
    enum Sending<S, J, Req, Fut> {
        Readying { service: S, request: Option<Req>, judge: PhantomData<fn() -> J> },
        Called { #[pin] future: Fut },
    }
}

impl<S, J, Req> Future for Sending<S, J, Req, S::Future>
where
    S: Service<Req>,
    J: Judge<S::Response, S::Error>,
{
    type Output = Result<S::Response, Failed<J::Seen>>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let failed = |error| Failed::Service(J::see(error));
        loop {
            match self.as_mut().project() {
                Stage::Called { future } => return future.poll(cx).map_err(failed),
                Stage::Readying { service, request, .. } => {
                    ready!(service.poll_ready(cx)).map_err(failed)?;
                    let future = service.call(request.take().ok_or(Failed::NoCopy)?);
                    self.set(Self::Called { future });
                }
            }
        }
    }
}

enum Failed<E> {
    Service(E),
    /// The request could be copied when the retry was decided on, and now cannot.
    NoCopy,
}

impl<E: Into<BoxError>> Failed<E> {
    fn boxed(self) -> BoxError {
        match self {
            Self::Service(error) => error.into(),
            Self::NoCopy => "the request can no longer be copied".into(),
        }
    }
}

// Nothing prints it: it is boxed before it reaches the caller.
impl<E> Cause for Failed<E> {}

impl<E> fmt::Debug for Failed<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failed").finish_non_exhaustive()
    }
}

struct Judging<S, J, Req> {
    judge: J,
    service: PhantomData<fn(S, Req)>,
}

impl<S, J, Req> Rules<S::Response, Failed<J::Seen>> for Judging<S, J, Req>
where
    S: Service<Req>,
    J: Judge<S::Response, S::Error>,
{
    #[inline]
    fn classify(&mut self, result: &Result<S::Response, Failed<J::Seen>>) -> Option<Verdict> {
        match result {
            Ok(response) => self.judge.verdict(Ok(response)),
            Err(Failed::Service(error)) => self.judge.verdict(Err(error)),
            Err(Failed::NoCopy) => None,
        }
    }

    fn allows(&mut self, error: &Failed<J::Seen>) -> bool {
        matches!(error, Failed::Service(error) if self.judge.allows(error))
    }

    fn retries_timeouts(&self) -> bool {
        self.judge.is_repeatable()
    }

    fn on_retry(&mut self, _: &Retrying<'_, Failed<J::Seen>>) {
        self.judge.will_retry();
    }
}

//! The async driver.

use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::builder::{Counted, Driver, Retry, Whole};
use super::operation::Operation;
use super::waiting::Waiting;
use crate::call::{Call, Next, Source};
use crate::policy::Settings;
use crate::progress::Mode;
use crate::rules::{Rules, judge};
use crate::value::attempt::Attempt;
use crate::value::cause::Viewer;
use crate::value::error::{Error, Stop};
use crate::value::verdict::Verdict;

pub(super) type Judged<T, E> = (Result<T, E>, Verdict);

/// Names the type of a running attempt.
///
/// If that were a parameter of the driver, rustc could not tell that its lifetimes are the
/// closure's, and a `join_all` of calls that borrow would not be `Send`.
pub trait Starts<T, E> {
    type Running;
}

impl<Op: Operation, T, E> Starts<T, E> for Op {
    type Running = Op::Output;
}

/// Starts attempts and drives each to a verdict: a plain operation, or a hedged one.
pub trait Work<T, E>: Starts<T, E> {
    fn start(&mut self, attempt: Attempt) -> Self::Running;

    fn poll(
        &mut self,
        attempt: Pin<&mut Self::Running>,
        settings: &Settings,
        rules: &mut impl Rules<T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Judged<T, E>>;

    /// What stands in for the timeout of an attempt that is cut off.
    #[inline]
    fn salvage(_attempt: Pin<&mut Self::Running>) -> Option<Judged<T, E>> {
        None
    }
}

impl<Op: Operation<Output: Future<Output = Result<T, E>>>, T, E> Work<T, E> for Op {
    #[inline]
    fn start(&mut self, attempt: Attempt) -> Self::Running {
        Operation::start(self, attempt)
    }

    #[inline]
    fn poll(
        &mut self,
        attempt: Pin<&mut Self::Running>,
        _: &Settings,
        rules: &mut impl Rules<T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Judged<T, E>> {
        let result = ready!(attempt.poll(cx));
        let verdict = judge(rules, &result);
        Poll::Ready((result, verdict))
    }
}

pin_project! {
    /// Runs one attempt and the wait after it.
    pub(super) struct Runner<Fut> {
        #[pin]
        attempt: Option<Fut>,
        #[pin]
        waiting: Waiting,
    }
}

impl<Fut> Runner<Fut> {
    #[inline]
    pub(super) fn new() -> Self {
        Self { attempt: None, waiting: Waiting::new() }
    }

    /// Only the way to an easy success is inlined. The rest is out of line, and returns
    /// little, so that such a success need not pass through memory.
    #[inline(always)]
    pub(super) fn poll_turn<S: Source, W: Work<T, E, Running = Fut>, T, E>(
        self: Pin<&mut Self>,
        call: &mut Call<S, T, E>,
        work: &mut W,
        rules: &mut impl Rules<T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Turned<T>> {
        let mut this = self.project();
        if this.attempt.is_none() {
            let attempt = match call.start_easily() {
                Some(attempt) => attempt,
                None if this.waiting.is_resting() => {
                    return this.waiting.poll_pause(cx).map(|()| Turned::Retry);
                }
                None => match ready!(this.waiting.as_mut().poll_admit(call, cx)) {
                    Ok(attempt) => attempt,
                    Err(stop) => return Poll::Ready(Turned::End(Some(stop))),
                },
            };
            this.attempt.set(Some(work.start(attempt)));
        }
        let mut attempt = this.attempt.as_mut().as_pin_mut().expect("it was just set");
        let judged = match work.poll(attempt.as_mut(), call.settings(), rules, cx) {
            Poll::Ready(judged) => Some(judged),
            Poll::Pending => {
                ready!(this.waiting.as_mut().poll_limit(call, cx));
                W::salvage(attempt)
            }
        };
        this.attempt.set(None);
        this.waiting.as_mut().end();
        match judged {
            Some((Ok(value), verdict)) if verdict.failure.is_none() && call.succeeds_easily() => {
                Poll::Ready(Turned::Easy(value))
            }
            judged => settle(this.waiting, call, judged, rules, cx)
                .map(|flow| flow.break_value().map_or(Turned::Retry, Turned::End)),
        }
    }
}

/// Settles an attempt, which was cut off if there is no result, and starts the wait after it.
#[inline(never)]
fn settle<S: Source, T, E>(
    mut waiting: Pin<&mut Waiting>,
    call: &mut Call<S, T, E>,
    judged: Option<Judged<T, E>>,
    rules: &mut impl Rules<T, E>,
    cx: &mut Context<'_>,
) -> Poll<ControlFlow<Option<Stop>>> {
    let next = match judged {
        Some((result, verdict)) => call.settle(result, verdict, rules, false),
        None => call.settle_cut(rules),
    };
    match next {
        Next::End(stop) => Poll::Ready(Break(stop)),
        Next::Pause(wait) => {
            waiting.as_mut().rest(call, wait);
            waiting.poll_pause(cx).map(Continue)
        }
    }
}

/// How a turn ended.
pub(super) enum Turned<T> {
    Easy(T),
    /// [`Call::finish`] has the result.
    End(Option<Stop>),
    Retry,
}

pin_project! {
    /// The driver of an async call under `S`, of an operation `Op`.
    pub struct Async<S: Source, Op: Starts<T, E>, T, E> {
        // First, so that a cancelled attempt is gone before the guard admits another in its place.
        #[pin]
        pub(super) runner: Runner<Op::Running>,
        pub(super) call: Call<S, T, E>,
        pub(super) operation: Op,
    }
}

impl<S: Source, Op: Starts<T, E>, T, E> Async<S, Op, T, E> {
    #[inline]
    pub(super) fn retry<R>(
        source: S,
        operation: Op,
        viewer: Viewer<E>,
        rules: R,
    ) -> Retry<Self, R> {
        let call = Call::new(source, Mode { blocking: false, looped: false }, viewer);
        Retry { driver: Self { call, operation, runner: Runner::new() }, rules }
    }
}

impl<S: Source, Op: Starts<T, E>, T, E> Driver for Async<S, Op, T, E> {
    type Value = T;
    type Error = E;
}

impl<S: Source, Op: Starts<T, E>, T, E> Whole for Async<S, Op, T, E> {}

impl<S, Op, T, E, R> Future for Retry<Async<S, Op, T, E>, R>
where
    S: Source,
    Op: Work<T, E>,
    R: Rules<T, E>,
{
    type Output = Result<T, Error<E>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut driver = this.driver.project();
        loop {
            let turn =
                driver.runner.as_mut().poll_turn(driver.call, driver.operation, this.rules, cx);
            match ready!(turn) {
                Turned::Easy(value) => return Poll::Ready(Ok(value)),
                Turned::End(stop) => return Poll::Ready(driver.call.finish(stop)),
                Turned::Retry => {}
            }
        }
    }
}

impl<S: Source, Op: Starts<T, E>, T, E, R> Future for Counted<Retry<Async<S, Op, T, E>, R>>
where
    Retry<Async<S, Op, T, E>, R>: Future<Output = Result<T, Error<E>>>,
{
    type Output = Result<(T, u32), Error<E>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut retry = self.project().call;
        let value = ready!(retry.as_mut().poll(cx))?;
        Poll::Ready(Ok((value, retry.driver.call.attempts())))
    }
}

//! The async driver.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::attempts::Step;
use super::builder::{Counted, Driver, Retry, Whole};
use super::operation::Operation;
use crate::call::{Call, Next, Source};
use crate::platform::Timer;
use crate::policy::Settings;
use crate::progress::{Admission, Mode};
use crate::rules::{Rules, judge};
use crate::value::attempt::Attempt;
use crate::value::cause::Viewer;
use crate::value::error::{Error, Stop};
use crate::value::time::{NEVER, Nanos};
use crate::value::verdict::Verdict;

pub(super) type Judged<T, E> = (Result<T, E>, Verdict);

/// Starts attempts and drives each to a verdict: a plain operation, or a hedged one.
pub trait Work<Fut, T, E> {
    fn start(&mut self, attempt: Attempt) -> Fut;

    fn poll(
        &mut self,
        attempt: Pin<&mut Fut>,
        settings: &Settings,
        rules: &mut impl Rules<T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Judged<T, E>>;

    /// What stands in for the timeout of an attempt that is cut off.
    #[inline]
    fn salvage(_attempt: Pin<&mut Fut>) -> Option<Judged<T, E>> {
        None
    }
}

impl<Op, Fut, T, E> Work<Fut, T, E> for Op
where
    Op: Operation<Output = Fut>,
    Fut: Future<Output = Result<T, E>>,
{
    #[inline]
    fn start(&mut self, attempt: Attempt) -> Fut {
        Operation::start(self, attempt)
    }

    #[inline]
    fn poll(
        &mut self,
        attempt: Pin<&mut Fut>,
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
    /// Waits until a call may start an attempt.
    pub(super) struct Waiting {
        #[pin]
        timer: Timer,
        pausing: bool,
    }
}

impl Waiting {
    #[inline]
    pub(super) fn new() -> Self {
        Self { timer: Timer::Idle, pausing: false }
    }

    #[inline]
    fn pause<S: Source, T, E>(self: Pin<&mut Self>, call: &Call<S, T, E>, wait: Nanos) {
        let this = self.project();
        *this.pausing = true;
        this.timer.start(call.settings().env.skip(wait));
    }

    #[inline]
    fn poll_pause(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        if *this.pausing {
            ready!(this.timer.as_mut().poll(cx));
            *this.pausing = false;
            this.timer.stop();
        }
        Poll::Ready(())
    }

    pub(super) fn poll_admit<S: Source, T, E>(
        mut self: Pin<&mut Self>,
        call: &mut Call<S, T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Attempt, Stop>> {
        loop {
            ready!(self.as_mut().poll_pause(cx));
            let admission = call.admit(&|| cx.waker().clone());
            let mut timer = self.as_mut().project().timer;
            timer.as_mut().stop();
            match admission {
                Admission::Go(attempt) => return Poll::Ready(Ok(attempt)),
                Admission::Stop(stop) => return Poll::Ready(Err(stop)),
                Admission::Pause(wait) => self.as_mut().pause(call, wait),
                Admission::Queue(wait) => {
                    timer.as_mut().start(wait);
                    ready!(timer.poll(cx));
                }
            }
        }
    }
}

pin_project! {
    /// Runs one attempt and the wait after it.
    pub(super) struct Runner<Fut> {
        #[pin]
        attempt: Option<Fut>,
        #[pin]
        waiting: Waiting,
        resting: bool,
    }
}

impl<Fut> Runner<Fut> {
    #[inline]
    pub(super) fn new() -> Self {
        Self { attempt: None, waiting: Waiting::new(), resting: false }
    }

    #[inline]
    pub(super) fn poll_turn<S: Source, W: Work<Fut, T, E>, T, E>(
        self: Pin<&mut Self>,
        call: &mut Call<S, T, E>,
        work: &mut W,
        rules: &mut impl Rules<T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Step<T>, Error<E>>> {
        let mut this = self.project();
        if this.attempt.is_none() && !*this.resting {
            let attempt = match call.start_healthy() {
                Some(attempt) => attempt,
                None => match ready!(this.waiting.as_mut().poll_admit(call, cx)) {
                    Ok(attempt) => attempt,
                    Err(stop) => return Poll::Ready(call.give_up(stop).map(Step::Done)),
                },
            };
            this.attempt.set(Some(work.start(attempt)));
        }
        if let Some(mut attempt) = this.attempt.as_mut().as_pin_mut() {
            let mut timer = this.waiting.as_mut().project().timer;
            let result = match work.poll(attempt.as_mut(), call.settings(), rules, cx) {
                Poll::Ready(result) => Some(result),
                Poll::Pending => {
                    // Armed only now, so that a result that is ready at once costs no timer.
                    if timer.is_idle() {
                        match call.attempt_limit() {
                            NEVER => return Poll::Pending,
                            limit => timer.as_mut().start(limit),
                        }
                    }
                    ready!(timer.as_mut().poll(cx));
                    W::salvage(attempt)
                }
            };
            this.attempt.set(None);
            timer.stop();
            let next = match result {
                Some((result, verdict)) => call.settle_judged(result, verdict, rules, || false),
                None => call.settle_cut(rules),
            };
            match next {
                Next::End(result) => return Poll::Ready(result.map(Step::Done)),
                Next::Pause(wait) => this.waiting.as_mut().pause(call, wait),
            }
            *this.resting = true;
        }
        ready!(this.waiting.poll_pause(cx));
        *this.resting = false;
        Poll::Ready(Ok(Step::Retry))
    }
}

pin_project! {
    /// The driver of an async call under `S`, of an operation `Op` that returns `Fut`.
    pub struct Async<S: Source, Op, Fut, T, E> {
        pub(super) call: Call<S, T, E>,
        pub(super) operation: Op,
        #[pin]
        pub(super) runner: Runner<Fut>,
    }
}

impl<S: Source, Op, Fut, T, E> Async<S, Op, Fut, T, E> {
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

impl<S: Source, Op, Fut, T, E> Driver for Async<S, Op, Fut, T, E> {
    type Value = T;
    type Error = E;
}

impl<S: Source, Op, Fut, T, E> Whole for Async<S, Op, Fut, T, E> {}

impl<S, Op, Fut, T, E, R> Future for Retry<Async<S, Op, Fut, T, E>, R>
where
    S: Source,
    Op: Work<Fut, T, E>,
    R: Rules<T, E>,
{
    type Output = Result<T, Error<E>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut driver = this.driver.project();
        loop {
            let turn =
                driver.runner.as_mut().poll_turn(driver.call, driver.operation, this.rules, cx);
            if let Step::Done(value) = ready!(turn)? {
                return Poll::Ready(Ok(value));
            }
        }
    }
}

impl<S: Source, Op, Fut, T, E, R> Future for Counted<Retry<Async<S, Op, Fut, T, E>, R>>
where
    Retry<Async<S, Op, Fut, T, E>, R>: Future<Output = Result<T, Error<E>>>,
{
    type Output = Result<(T, u32), Error<E>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut retry = self.project().call;
        let value = ready!(retry.as_mut().poll(cx))?;
        Poll::Ready(Ok((value, retry.driver.call.standing.progress.attempts)))
    }
}

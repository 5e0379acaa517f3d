//! The one timer of an async call, which times its waits and its attempts in turn.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use crate::call::{Call, Source};
use crate::platform::Timer;
use crate::progress::Admission;
use crate::value::attempt::Attempt;
use crate::value::error::Stop;
use crate::value::time::{NEVER, Nanos};

pin_project! {
    pub(super) struct Waiting {
        #[pin]
        timer: Timer,
        pause: Option<Pause>,
    }
}

/// A wait that must run its full length, unlike one in the guard's line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pause {
    BeforeAttempt,
    AfterAttempt,
    /// The call is over. Polling it again must not send anything.
    ForGood,
}

impl Waiting {
    #[inline]
    pub(super) fn new() -> Self {
        Self { timer: Timer::Idle, pause: None }
    }

    #[inline]
    fn stop(self: Pin<&mut Self>) {
        self.project().timer.stop();
    }

    /// Allows no further attempt, unless [`rest`](Self::rest) follows.
    #[inline]
    pub(super) fn end(mut self: Pin<&mut Self>) {
        self.as_mut().stop();
        *self.project().pause = Some(Pause::ForGood);
    }

    /// Starts the wait that ends a turn.
    #[inline]
    pub(super) fn rest<S: Source, T, E>(self: Pin<&mut Self>, call: &Call<S, T, E>, wait: Nanos) {
        self.pause(Pause::AfterAttempt, call.settings().env.skip(wait));
    }

    #[inline]
    pub(super) fn is_resting(&self) -> bool {
        self.pause == Some(Pause::AfterAttempt)
    }

    #[inline]
    fn pause(self: Pin<&mut Self>, pause: Pause, wait: Nanos) {
        let this = self.project();
        *this.pause = Some(pause);
        this.timer.start(wait);
    }

    pub(super) fn poll_pause(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        if let Some(pause) = *this.pause {
            assert!(pause != Pause::ForGood, "a finished call was polled again");
            ready!(this.timer.as_mut().poll(cx));
            *this.pause = None;
            this.timer.stop();
        }
        Poll::Ready(())
    }

    /// Waits until the call may start an attempt.
    #[inline(never)]
    pub(super) fn poll_admit<S: Source, T, E>(
        mut self: Pin<&mut Self>,
        call: &mut Call<S, T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Attempt, Stop>> {
        loop {
            ready!(self.as_mut().poll_pause(cx));
            let admission = call.admit(&|| cx.waker().clone());
            self.as_mut().stop();
            match admission {
                Admission::Go(attempt) => return Poll::Ready(Ok(attempt)),
                Admission::Stop(stop) => {
                    self.end();
                    return Poll::Ready(Err(stop));
                }
                Admission::Pause(wait) => {
                    self.as_mut().pause(Pause::BeforeAttempt, call.settings().env.skip(wait));
                }
                Admission::Queue(wait) => {
                    let mut timer = self.as_mut().project().timer;
                    timer.as_mut().start(wait);
                    ready!(timer.poll(cx));
                }
            }
        }
    }

    /// Times the running attempt. The timer starts only here, once the attempt has had to
    /// wait, so that a result that is ready at once costs none.
    #[inline(never)]
    pub(super) fn poll_limit<S: Source, T, E>(
        self: Pin<&mut Self>,
        call: &mut Call<S, T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let mut timer = self.project().timer;
        if timer.is_idle() {
            match call.attempt_limit() {
                NEVER => return Poll::Pending,
                limit => timer.as_mut().start(limit),
            }
        }
        timer.poll(cx)
    }
}

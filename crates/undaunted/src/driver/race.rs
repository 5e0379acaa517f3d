//! An attempt that is a race between two copies of the operation.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::builder::Retry;
use super::future::{Async, Judged, Runner, Starts, Work};
use super::operation::Operation;
use crate::call::{Source, Standard};
use crate::guard::{Breaker, Budget, Entry, Hedge, Hedging, Pacer};
use crate::machine::Pass;
use crate::platform::Timer;
use crate::policy::{Policy, Settings};
use crate::rules::{Rules, judge};
use crate::value::attempt::Attempt;
use crate::value::event::Event;
use crate::value::time::{NEVER, until};
use crate::value::verdict::{Evidence, Verdict};

/// What a call runs under if its operation can be started again. A breaker alone takes an `FnOnce`.
pub trait Repeating: Source {}
impl Repeating for Standard {}
impl Repeating for Policy {}
impl Repeating for &Policy {}

type HedgedCall<S, H, Op, T, E> = Async<S, Hedged<H, Op>, T, E>;

impl<S: Repeating, Op: Operation, T, E, R> Retry<Async<S, Op, T, E>, R> {
    /// Races each slow attempt against a second copy. See [`Hedge`].
    ///
    /// The two count as one attempt and share its timeout. The classifier sees each
    /// result once, and the attempt fails only when both have failed.
    #[inline]
    pub fn hedge<H: Hedging>(self, hedge: H) -> Retry<HedgedCall<S, H, Op, T, E>, R> {
        let Async { call, operation, .. } = self.driver;
        let driver = Async { call, operation: Hedged { hedge, operation }, runner: Runner::new() };
        Retry { driver, rules: self.rules }
    }
}

impl<S: Source, H, Op: Operation, T, E, R> Retry<HedgedCall<S, H, Op, T, E>, R> {
    /// For an adapter whose operation holds something that a waiting call should give back.
    #[doc(hidden)]
    #[inline]
    pub fn operation_mut(self: Pin<&mut Self>) -> &mut Op {
        &mut self.project().driver.project().operation.operation
    }
}

/// An operation `Op` that is hedged by `H`.
#[derive(Debug)]
pub struct Hedged<H, Op> {
    pub(super) hedge: H,
    pub(super) operation: Op,
}

pin_project! {
    /// One attempt of a [`Hedged`] operation.
    pub struct Race<Fut, T, E> {
        #[pin]
        first: Option<Fut>,
        // Boxed, so that the many calls that are never hedged do not carry room for it.
        second: Option<Box<Second<Fut, T, E>>>,
        #[pin]
        timer: Timer,
        // What the second copy will be told, until its time has come.
        planned: Option<Attempt>,
    }
}

struct Second<Fut, T, E> {
    running: Option<Pin<Box<Fut>>>,
    /// The guard's leave to have two copies out. Whichever fails first hands it back.
    leave: Option<Leave>,
    /// The result of that copy.
    failure: Option<Judged<T, E>>,
}

impl<H, Op: Operation, T, E> Starts<T, E> for Hedged<H, Op> {
    type Running = Race<Op::Output, T, E>;
}

impl<H, Op, Fut, T, E> Work<T, E> for Hedged<H, Op>
where
    H: Hedging,
    Op: Operation<Output = Fut>,
    Fut: Future<Output = Result<T, E>>,
{
    #[inline]
    fn start(&mut self, attempt: Attempt) -> Race<Fut, T, E> {
        let planned = self.hedge.get().and_then(|hedge| {
            if attempt.number == 1 {
                hedge.count_call();
            }
            let time_left = until(attempt.time_left, hedge.delay());
            (time_left > 0).then_some(Attempt { time_left, ..attempt })
        });
        let first = Some(self.operation.start(attempt));
        Race { first, second: None, timer: Timer::Idle, planned }
    }

    #[inline]
    fn poll(
        &mut self,
        race: Pin<&mut Race<Fut, T, E>>,
        settings: &Settings,
        rules: &mut impl Rules<T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Judged<T, E>> {
        let mut this = race.project();
        if let Some(first) = this.first.as_mut().as_pin_mut()
            && let Poll::Ready(result) = first.poll(cx)
        {
            this.first.set(None);
            let verdict = judge(rules, &result);
            let Some(second) = this.second else { return Poll::Ready((result, verdict)) };
            if let Some(outcome) = second.finish(result, verdict) {
                return Poll::Ready(outcome);
            }
        }
        if let (Some(attempt), Some(hedge)) = (*this.planned, self.hedge.get()) {
            if this.timer.is_idle() {
                this.timer.as_mut().start(hedge.delay());
            }
            ready!(this.timer.as_mut().poll(cx));
            *this.planned = None;
            if self.operation.can_overlap()
                && let Some(leave) = hedge.spend_on(|| Leave::ask(settings, attempt))
            {
                settings.observers().emit(|| Event::Hedge { attempt: attempt.number });
                this.timer.as_mut().start(hedge.delay());
                let running = Some(Box::pin(self.operation.start(attempt)));
                *this.second =
                    Some(Box::new(Second { running, leave: Some(leave), failure: None }));
            }
        }
        let Some(second) = this.second else { return Poll::Pending };
        let Some(running) = &mut second.running else { return Poll::Pending };
        let Poll::Ready(result) = running.as_mut().poll(cx) else {
            if !this.timer.is_idle() {
                ready!(this.timer.as_mut().poll(cx));
                this.timer.stop();
                self.hedge.get().into_iter().for_each(Hedge::stand_down);
            }
            return Poll::Pending;
        };
        second.running = None;
        let verdict = judge(rules, &result);
        second.finish(result, verdict).map_or(Poll::Pending, Poll::Ready)
    }

    /// A refusal or a server's hint still holds although the other copy never answered.
    fn salvage(race: Pin<&mut Race<Fut, T, E>>) -> Option<Judged<T, E>> {
        let failure = &mut race.project().second.as_mut()?.failure;
        let (result, verdict) = failure.take_if(|(_, verdict)| weight(verdict) > (false, 0))?;
        Some((result, Verdict { evidence: Evidence::Timeout, ..verdict }))
    }
}

impl<Fut, T, E> Second<Fut, T, E> {
    /// One copy has ended. Returns the outcome of the race, unless the other may still win.
    fn finish(&mut self, result: Result<T, E>, verdict: Verdict) -> Option<Judged<T, E>> {
        if verdict.failure.is_none() {
            return Some((result, verdict));
        }
        if let Some(mut leave) = self.leave.take() {
            leave.evidence = verdict.evidence;
            self.failure = Some((result, verdict));
            return None;
        }
        match self.failure.take() {
            // The guard has heard of the earlier failure already, and not yet of this one.
            Some((earlier, stricter)) if weight(&stricter) > weight(&verdict) => {
                Some((earlier, Verdict { evidence: verdict.evidence, ..stricter }))
            }
            _ => Some((result, verdict)),
        }
    }
}

/// Of two failures, one that forbids a retry stands, and then the one with the longer hint.
fn weight(verdict: &Verdict) -> (bool, u64) {
    (!verdict.retry, if verdict.hint == NEVER { 0 } else { verdict.hint })
}

/// The passes of one more copy in flight. Dropping it hands them back with the evidence.
struct Leave {
    budget: Option<Budget>,
    breaker: Option<(Breaker, Pass)>,
    pacer: Option<(Pacer, Pass)>,
    evidence: Evidence,
}

impl Leave {
    /// A hedge never waits for its turn, and never goes ahead of a call that does.
    fn ask(settings: &Settings, attempt: Attempt) -> Option<Self> {
        if !settings.is_healthy() {
            return None;
        }
        let budget = settings.budget.clone();
        let mut leave = Self { budget, breaker: None, pacer: None, evidence: Evidence::None };
        let pass = |entry| if let Entry::Go(pass) = entry { Some(pass) } else { None };
        if let Some(breaker) = &settings.breaker {
            leave.breaker = Some((breaker.clone(), pass(breaker.enter(0))?));
        }
        if let Some(pacer) = &settings.pacer {
            leave.pacer = Some((pacer.clone(), pass(pacer.enter(attempt.number, 0))?));
        }
        Some(leave)
    }
}

impl Drop for Leave {
    fn drop(&mut self) {
        if let Some((pacer, pass)) = &self.pacer {
            pacer.record(*pass, self.evidence);
        }
        if let Some(budget) = &self.budget {
            budget.record(self.evidence, false);
        }
        if let Some((breaker, pass)) = &self.breaker {
            breaker.record(*pass, NEVER, self.evidence);
        }
    }
}

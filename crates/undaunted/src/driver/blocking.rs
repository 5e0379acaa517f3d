//! The blocking driver.

use std::ops::ControlFlow::{self, Break, Continue};

use super::builder::{Counted, Driver, Retry, Whole};
use super::cancel::{Cancel, park, sleep, unparker};
use super::operation::Operation;
use crate::call::{Call, Next, Source};
use crate::progress::{Admission, Mode};
use crate::rules::{Rules, judge};
use crate::value::attempt::Attempt;
use crate::value::cause::Viewer;
use crate::value::error::{Error, Reason, Stop};
use crate::value::time::Nanos;
use crate::value::verdict::Verdict;

/// Blocks until the call may start an attempt.
#[inline]
pub(super) fn admit<S: Source, T, E>(
    call: &mut Call<S, T, E>,
    cancel: Option<&Cancel>,
) -> Result<Attempt, Stop> {
    loop {
        if cancel.is_some_and(Cancel::is_cancelled) {
            return Err(Reason::Cancelled.into());
        }
        match call.admit(&unparker) {
            Admission::Go(attempt) => return Ok(attempt),
            Admission::Stop(stop) => return Err(stop),
            Admission::Pause(wait) => pause(call, wait, cancel),
            Admission::Queue(wait) => park(wait, cancel),
        }
    }
}

#[inline]
fn pause<S: Source, T, E>(call: &Call<S, T, E>, wait: Nanos, cancel: Option<&Cancel>) {
    match call.settings().env.skip(wait) {
        0 => {}
        wait => sleep(wait, cancel),
    }
}

/// Runs one attempt and the wait after it. It breaks when [`Call::finish`] has the result.
#[inline]
pub(super) fn turn<S: Source, T, E>(
    call: &mut Call<S, T, E>,
    run: impl FnOnce(Attempt) -> Result<T, E>,
    rules: &mut impl Rules<T, E>,
    cancel: Option<&Cancel>,
) -> ControlFlow<Option<Stop>> {
    let result = match admit(call, cancel) {
        Ok(attempt) => run(attempt),
        Err(stop) => return Break(Some(stop)),
    };
    let verdict = judge(rules, &result);
    rest(call, result, verdict, rules, cancel)
}

/// Settles an attempt, and waits if another follows.
#[inline]
fn rest<S: Source, T, E>(
    call: &mut Call<S, T, E>,
    result: Result<T, E>,
    verdict: Verdict,
    rules: &mut impl Rules<T, E>,
    cancel: Option<&Cancel>,
) -> ControlFlow<Option<Stop>> {
    let cancelled = || cancel.is_some_and(Cancel::is_cancelled);
    match call.settle(result, verdict, rules, cancelled()) {
        Next::End(stop) => return Break(stop),
        Next::Pause(wait) => pause(call, wait, cancel),
    }
    if cancelled() { Break(Some(Reason::Cancelled.into())) } else { Continue(()) }
}

/// The driver of a blocking call under `S`, of an operation `Op`.
pub struct Blocking<'c, S: Source, Op, T, E> {
    pub(super) call: Call<S, T, E>,
    operation: Op,
    pub(super) cancel: Option<&'c Cancel>,
}

impl<S: Source, Op, T, E> Blocking<'_, S, Op, T, E> {
    #[inline]
    pub(super) fn retry(source: S, operation: Op, viewer: Viewer<E>) -> Retry<Self> {
        let call = Call::new(source, Mode { blocking: true, looped: false }, viewer);
        Retry { driver: Self { call, operation, cancel: None }, rules: () }
    }
}

impl<S: Source, Op, T, E> Driver for Blocking<'_, S, Op, T, E> {
    type Value = T;
    type Error = E;
}

impl<S: Source, Op, T, E> Whole for Blocking<'_, S, Op, T, E> {}

impl<'c, S, Op, T, E, R> Retry<Blocking<'c, S, Op, T, E>, R>
where
    S: Source,
    Op: Operation<Output = Result<T, E>>,
    R: Rules<T, E>,
{
    /// Ends the call with [`Reason::Cancelled`] once `cancel` is cancelled.
    pub fn cancel_on(mut self, cancel: &'c Cancel) -> Self {
        self.driver.cancel = Some(cancel);
        self
    }

    /// Runs the call on this thread, which sleeps between attempts.
    #[inline]
    pub fn call(mut self) -> Result<T, Error<E>> {
        let Blocking { call, operation, cancel } = &mut self.driver;
        let easy = if cancel.is_none() { call.start_easily() } else { None };
        let Some(attempt) = easy else { return self.go_on(None) };
        let result = operation.start(attempt);
        let verdict = judge(&mut self.rules, &result);
        match result {
            Ok(value) if verdict.failure.is_none() && call.succeeds_easily() => Ok(value),
            result => self.go_on(Some((result, verdict))),
        }
    }

    /// Takes the call by value, so that an easy success never has to build it in memory.
    #[inline(never)]
    fn go_on(mut self, first: Option<(Result<T, E>, Verdict)>) -> Result<T, Error<E>> {
        let Blocking { call, cancel, .. } = &mut self.driver;
        match first.map(|(result, verdict)| rest(call, result, verdict, &mut self.rules, *cancel)) {
            Some(Break(stop)) => call.finish(stop),
            _ => self.run(),
        }
    }

    #[inline]
    pub(super) fn run(&mut self) -> Result<T, Error<E>> {
        let Blocking { call, operation, cancel } = &mut self.driver;
        loop {
            let run = |attempt| operation.start(attempt);
            if let Break(stop) = turn(call, run, &mut self.rules, *cancel) {
                return call.finish(stop);
            }
        }
    }
}

impl<S, Op, T, E, R> Counted<Retry<Blocking<'_, S, Op, T, E>, R>>
where
    S: Source,
    Op: Operation<Output = Result<T, E>>,
    R: Rules<T, E>,
{
    /// Runs the call on this thread, which sleeps between attempts.
    pub fn call(mut self) -> Result<(T, u32), Error<E>> {
        let value = self.call.run()?;
        Ok((value, self.call.driver.call.attempts()))
    }
}

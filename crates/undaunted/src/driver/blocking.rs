//! The blocking driver.

use std::marker::PhantomData;
use std::ops::ControlFlow::{self, Break, Continue};

use super::builder::{Counted, Driver, Retry, Whole};
use super::cancel::{Cancel, park, sleep, unparker};
use super::operation::Operation;
use crate::call::{Call, Next, Source};
use crate::machine::Pass;
use crate::progress::{Admission, Mode};
use crate::rules::{Rules, judge};
use crate::value::attempt::Attempt;
use crate::value::cause::Viewer;
use crate::value::error::{Error, Reason, Stop};
use crate::value::time::Nanos;
use crate::value::verdict::Verdict;

/// Blocks until the call may start an attempt.
#[inline(always)]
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

#[inline(always)]
fn pause<S: Source, T, E>(call: &Call<S, T, E>, wait: Nanos, cancel: Option<&Cancel>) {
    match call.settings().env.skip(wait) {
        0 => {}
        wait => sleep(wait, cancel),
    }
}

/// Runs one attempt and the wait after it. It breaks when [`Call::finish`] has the result.
#[inline(always)]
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
#[inline(always)]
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

/// Runs turns until the call ends.
#[inline(always)]
pub(super) fn run<S: Source, T, E>(
    call: &mut Call<S, T, E>,
    mut operation: impl Operation<Output = Result<T, E>>,
    mut rules: impl Rules<T, E>,
    cancel: Option<&Cancel>,
) -> Result<T, Error<E>> {
    loop {
        if let Break(stop) = turn(call, |attempt| operation.start(attempt), &mut rules, cancel) {
            return call.finish(stop);
        }
    }
}

/// The driver of a blocking call under `S`, of an operation `Op`.
pub struct Blocking<'c, S, Op, T, E> {
    pub(super) source: S,
    pub(super) viewer: Viewer<E>,
    pub(super) operation: Op,
    pub(super) cancel: Option<&'c Cancel>,
    value: PhantomData<fn() -> T>,
}

pub(super) const MODE: Mode = Mode { blocking: true, looped: false };

impl<S: Source, Op, T, E> Blocking<'_, S, Op, T, E> {
    #[inline]
    pub(super) fn retry(source: S, operation: Op, viewer: Viewer<E>) -> Retry<Self> {
        let driver = Self { source, viewer, operation, cancel: None, value: PhantomData };
        Retry { driver, rules: () }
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
    #[inline(always)]
    pub fn call(self) -> Result<T, Error<E>> {
        let Retry { driver: Blocking { source, viewer, mut operation, cancel, .. }, mut rules } =
            self;
        let plan = source.plan();
        let first = match plan.easy_pass().filter(|_| cancel.is_none()) {
            None => None,
            Some(pass) => {
                let result = operation.start(plan.first_attempt());
                let verdict = judge(&mut rules, &result);
                match result {
                    Ok(value) if verdict.failure.is_none() && plan.ignores_success(pass) => {
                        return Ok(value);
                    }
                    result => Some((pass, result, verdict)),
                }
            }
        };
        go_on(source, viewer, operation, rules, cancel, first)
    }
}

/// The rest of a call, after a `first` attempt on an easy pass if there was one.
#[inline(never)]
fn go_on<S: Source, T, E>(
    source: S,
    viewer: Viewer<E>,
    operation: impl Operation<Output = Result<T, E>>,
    mut rules: impl Rules<T, E>,
    cancel: Option<&Cancel>,
    first: Option<(Pass, Result<T, E>, Verdict)>,
) -> Result<T, Error<E>> {
    let mut call = Call::new(source, MODE, viewer);
    if let Some((pass, result, verdict)) = first {
        call.took(pass);
        if let Break(stop) = rest(&mut call, result, verdict, &mut rules, cancel) {
            return call.finish(stop);
        }
    }
    run(&mut call, operation, rules, cancel)
}

impl<S, Op, T, E, R> Counted<Retry<Blocking<'_, S, Op, T, E>, R>>
where
    S: Source,
    Op: Operation<Output = Result<T, E>>,
    R: Rules<T, E>,
{
    /// Runs the call on this thread, which sleeps between attempts.
    pub fn call(self) -> Result<(T, u32), Error<E>> {
        let Retry { driver, rules } = self.call;
        let mut call = Call::new(driver.source, MODE, driver.viewer);
        let value = run(&mut call, driver.operation, rules, driver.cancel)?;
        Ok((value, call.attempts()))
    }
}

//! One call: its progress, its last result, and the errors and events that it gives rise to.

use std::task::Waker;
use std::time::Duration;

use crate::guard::Breaker;
use crate::policy::{Policy, Settings};
use crate::progress::{Admission, Mode, Plan, Progress};
use crate::rules::{Rules, judge};
use crate::value::attempt::{Attempt, Failure, Retrying};
use crate::value::cause::Viewer;
use crate::value::error::{Error, Reason, Stop};
use crate::value::event::{Event, FailureKind};
use crate::value::time::{NEVER, Nanos};
use crate::value::verdict::{Evidence, Verdict};

/// Something that a call can run under.
pub trait Source {
    #[doc(hidden)]
    fn plan(&self) -> Plan<'_>;
}

impl Source for Policy {
    #[inline]
    fn plan(&self) -> Plan<'_> {
        Plan { settings: &self.0, breaker: self.0.breaker.as_ref() }
    }
}

impl Source for Breaker {
    #[inline]
    fn plan(&self) -> Plan<'_> {
        static ONCE: Settings = Settings::with_attempts(1);
        Plan { settings: &ONCE, breaker: Some(self) }
    }
}

impl<S: Source> Source for &S {
    #[inline]
    fn plan(&self) -> Plan<'_> {
        S::plan(self)
    }
}

/// The settings of [`Policy::new`], with nothing to build or to point to.
#[derive(Debug)]
pub struct Standard;

impl Source for Standard {
    #[inline]
    fn plan(&self) -> Plan<'_> {
        Plan { settings: const { &Settings::standard() }, breaker: None }
    }
}

/// What follows an attempt.
pub(crate) enum Next<T, E> {
    End(Result<T, Error<E>>),
    /// Wait this long, then try again.
    Pause(Nanos),
}

/// Gives back what the call holds of the guard when it is dropped, by a panic too.
pub(crate) struct Standing<S: Source> {
    pub(crate) source: S,
    pub(crate) progress: Progress,
}

impl<S: Source> Standing<S> {
    #[inline]
    pub(crate) fn report(&mut self, evidence: Evidence) {
        self.progress.report(self.source.plan(), evidence);
    }

    #[inline]
    pub(crate) fn release(&mut self) {
        if self.progress.holds_anything() {
            self.abandon();
        }
    }

    #[cold]
    fn abandon(&mut self) {
        self.report(Evidence::None);
    }
}

impl<S: Source> Drop for Standing<S> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

pub struct Call<S: Source, T, E> {
    pub(crate) standing: Standing<S>,
    /// The latest error, or the latest value if the caller is to get it when the retries end.
    last: Option<Result<T, E>>,
    /// How the latest attempt failed, if it left no error.
    silent_failure: Option<FailureKind>,
    pub(crate) viewer: Viewer<E>,
}

impl<S: Source, T, E> Call<S, T, E> {
    #[inline]
    pub(crate) fn new(source: S, mode: Mode, viewer: Viewer<E>) -> Self {
        let standing = Standing { source, progress: Progress::new(mode) };
        Self { standing, last: None, silent_failure: None, viewer }
    }

    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        self.standing.source.plan().settings
    }

    pub(crate) fn last_error(&self) -> Option<&E> {
        self.last.as_ref()?.as_ref().err()
    }

    pub(crate) fn restart(&mut self, progress: Progress) {
        (self.standing.progress, self.last, self.silent_failure) = (progress, None, None);
    }

    /// Starts the deadline of `inner`, and holds this call to it too.
    pub(crate) fn share_deadline<I: Source>(&mut self, inner: &mut Call<I, T, E>) {
        let Standing { source, progress } = &mut inner.standing;
        self.standing.progress.share_deadline(progress, source.plan().settings);
    }

    #[inline]
    pub(crate) fn start_healthy(&mut self) -> Option<Attempt> {
        self.standing.progress.start_healthy(self.standing.source.plan())
    }

    #[inline]
    pub(crate) fn admit(&mut self, waker: &dyn Fn() -> Waker) -> Admission {
        self.standing.progress.admit(self.standing.source.plan(), waker)
    }

    #[inline]
    pub(crate) fn attempt_limit(&mut self) -> Nanos {
        self.standing.progress.attempt_limit(self.standing.source.plan().settings)
    }

    /// An attempt returned.
    #[inline]
    pub(crate) fn settle<R: Rules<T, E>>(
        &mut self,
        result: Result<T, E>,
        rules: &mut R,
        cancelled: impl FnOnce() -> bool,
    ) -> Next<T, E> {
        let verdict = judge(rules, &result);
        self.settle_judged(result, verdict, rules, cancelled)
    }

    /// An attempt returned, and `rules` have seen its result.
    #[inline]
    pub(crate) fn settle_judged<R: Rules<T, E>>(
        &mut self,
        result: Result<T, E>,
        verdict: Verdict,
        rules: &mut R,
        cancelled: impl FnOnce() -> bool,
    ) -> Next<T, E> {
        self.standing.report(verdict.evidence);
        match (result, verdict.failure) {
            (Ok(value), None) => {
                let attempts = self.standing.progress.attempts;
                if self.standing.progress.has_retried() {
                    self.settings().observers().emit(|| Event::Recovered { attempts });
                }
                Next::End(Ok(value))
            }
            (result, _) => self.settle_failure(result, verdict, rules, cancelled()),
        }
    }

    fn settle_failure<R: Rules<T, E>>(
        &mut self,
        result: Result<T, E>,
        verdict: Verdict,
        rules: &mut R,
        cancelled: bool,
    ) -> Next<T, E> {
        self.silent_failure = verdict.failure.filter(|_| result.is_ok());
        let unwanted = self.silent_failure == Some(FailureKind::NotReady) && !R::KEEPS_UNREADY;
        self.last = (!unwanted).then_some(result);
        if cancelled && verdict.retry {
            return Next::End(self.give_up(Reason::Cancelled.into()));
        }
        self.retry_or_end(verdict, rules)
    }

    /// An attempt ran out of time and was dropped.
    pub(crate) fn settle_cut<R: Rules<T, E>>(&mut self, rules: &mut R) -> Next<T, E> {
        let Standing { source, progress } = &mut self.standing;
        let retry = !R::CLASSIFIES || rules.retries_timeouts();
        let (verdict, end) = progress.cut(source.plan().settings, retry);
        self.standing.report(verdict.evidence);
        self.silent_failure = verdict.failure;
        // An earlier "try again" answer must not pass for the outcome of an attempt of unknown fate.
        self.last.take_if(|last| last.is_ok() && !R::KEEPS_UNREADY);
        match end {
            Some(reason) => Next::End(self.give_up(reason.into())),
            None => self.retry_or_end(verdict, rules),
        }
    }

    #[inline]
    fn retry_or_end(&mut self, verdict: Verdict, rules: &mut impl Rules<T, E>) -> Next<T, E> {
        let Standing { source, progress } = &mut self.standing;
        let plan = source.plan();
        let delay = match progress.after_failure(plan, verdict) {
            Ok(delay) => delay,
            Err(stop) if verdict.hint == NEVER => return Next::End(self.give_up(stop)),
            Err(stop) => {
                return Next::End(self.give_up(Stop { retry_after: verdict.hint, ..stop }));
            }
        };
        let (attempt, limit) = (progress.attempts, progress.limit(plan.settings));
        let kind = verdict.failure.unwrap_or(FailureKind::Transient);
        plan.settings.observers().emit(|| Event::Retry {
            attempt,
            limit,
            failure: kind,
            delay: Duration::from_nanos(delay),
        });
        let error = self.last_error().filter(|_| self.silent_failure.is_none());
        let failure = Failure { kind, error, viewer: self.viewer };
        rules.on_retry(&Retrying { attempt, limit, delay, failure });
        Next::Pause(delay)
    }

    pub(crate) fn give_up(&mut self, stop: Stop) -> Result<T, Error<E>> {
        self.standing.release();
        let attempts = self.standing.progress.attempts;
        self.settings().observers().emit(|| Event::GiveUp { reason: stop.reason, attempts });
        match self.last.take() {
            Some(Ok(value)) if stop.reason != Reason::Cancelled => Ok(value),
            last => Err(self.error(stop, last.and_then(Result::err))),
        }
    }

    pub(crate) fn error(&self, stop: Stop, last: Option<E>) -> Error<E> {
        let settings = self.settings();
        Error {
            reason: stop.reason,
            attempts: self.standing.progress.attempts,
            retry_after: stop.retry_after,
            limit: match stop.reason {
                Reason::TimedOut => settings.attempt_timeout,
                Reason::HintTooLong => settings.max_hint,
                _ => settings.deadline,
            },
            silent_failure: self.silent_failure,
            last,
            viewer: self.viewer,
        }
    }
}

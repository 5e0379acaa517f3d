//! One call: its progress, its last result, and the errors and events that it gives rise to.

use std::task::Waker;
use std::time::Duration;

use crate::guard::Breaker;
use crate::machine::Pass;
use crate::policy::{Policy, Settings};
use crate::progress::{Admission, Mode, Plan, Progress};
use crate::rules::Rules;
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
        Plan { settings: &self.0, breaker: self.0.breaker.as_ref(), bare: self.0.bare }
    }
}

impl Source for Breaker {
    #[inline]
    fn plan(&self) -> Plan<'_> {
        Plan { settings: const { &Settings::with_attempts(1) }, breaker: Some(self), bare: false }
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
        Plan { settings: const { &Settings::standard() }, breaker: None, bare: true }
    }
}

/// What follows an attempt that was not an easy success.
pub(crate) enum Next {
    /// The call succeeded or stopped, and [`Call::finish`] gives its result.
    End(Option<Stop>),
    /// Wait this long, then try again.
    Pause(Nanos),
}

/// Most calls succeed at once under a healthy guard, and never need a [`Progress`].
enum Phase {
    New(Mode),
    Easy(Mode, Pass),
    Tracked(Progress),
}

/// Gives back what the call holds of the guard when it is dropped, by a panic too.
struct Standing<S: Source> {
    source: S,
    phase: Phase,
}

impl<S: Source> Standing<S> {
    #[inline(always)]
    fn tracked(&mut self) -> (Plan<'_>, &mut Progress) {
        match self.phase {
            Phase::New(mode) => self.phase = Phase::Tracked(Progress::new(mode)),
            Phase::Easy(mode, pass) => {
                self.phase = Phase::Tracked(Progress::on_easy_pass(mode, pass))
            }
            Phase::Tracked(_) => {}
        }
        let Phase::Tracked(progress) = &mut self.phase else { unreachable!() };
        (self.source.plan(), progress)
    }

    #[inline]
    fn release(&mut self) {
        if let Phase::Tracked(progress) = &mut self.phase
            && progress.holds_anything()
        {
            progress.report(self.source.plan(), Evidence::None);
        }
    }
}

impl<S: Source> Drop for Standing<S> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

pub struct Call<S: Source, T, E> {
    standing: Standing<S>,
    /// The latest error, or the latest value if the caller is to get it when the call ends.
    last: Option<Result<T, E>>,
    pub(crate) viewer: Viewer<E>,
}

impl<S: Source, T, E> Call<S, T, E> {
    #[inline]
    pub(crate) fn new(source: S, mode: Mode, viewer: Viewer<E>) -> Self {
        Self { standing: Standing { source, phase: Phase::New(mode) }, last: None, viewer }
    }

    #[inline]
    pub(crate) fn source(&self) -> &S {
        &self.standing.source
    }

    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        self.source().plan().settings
    }

    #[inline]
    fn progress(&self) -> Progress {
        match &self.standing.phase {
            Phase::New(mode) => Progress::new(*mode),
            Phase::Easy(mode, pass) => Progress::on_easy_pass(*mode, *pass),
            Phase::Tracked(progress) => progress.clone(),
        }
    }

    #[inline]
    pub(crate) fn attempts(&self) -> u32 {
        self.progress().attempts
    }

    /// What the call as a whole showed about the dependency, once it has ended.
    pub(crate) fn evidence(&self) -> Evidence {
        let easy_success = matches!(self.standing.phase, Phase::Easy(..));
        if easy_success { Evidence::Healthy } else { self.progress().evidence }
    }

    pub(crate) fn last_error(&self) -> Option<&E> {
        self.last.as_ref()?.as_ref().err()
    }

    pub(crate) fn restart(&mut self, mode: Mode) {
        (self.standing.phase, self.last) = (Phase::New(mode), None);
    }

    pub(crate) fn follow<U, F>(&mut self, earlier: &Call<impl Source, U, F>) {
        (self.standing.phase, self.last) = (Phase::Tracked(earlier.progress().sequel()), None);
    }

    /// Readies a loop for its next turn, whatever became of the last one.
    #[inline]
    pub(crate) fn resume(&mut self, mode: Mode) {
        if let Phase::New(new) = &mut self.standing.phase {
            *new = mode;
        } else {
            self.standing.tracked().1.mode = mode;
            self.release();
        }
    }

    #[inline]
    pub(crate) fn release(&mut self) {
        self.standing.release();
    }

    pub(crate) fn report(&mut self, evidence: Evidence) {
        let (plan, progress) = self.standing.tracked();
        progress.report(plan, evidence);
    }

    /// Starts the deadline of `inner`, and holds this call to it too.
    pub(crate) fn share_deadline<I: Source>(&mut self, inner: &mut Call<I, T, E>) {
        let (plan, progress) = inner.standing.tracked();
        self.standing.tracked().1.share_deadline(progress, plan.settings);
    }

    /// Starts a first attempt, if that takes no clock and no lock.
    #[inline]
    pub(crate) fn start_easily(&mut self) -> Option<Attempt> {
        let Phase::New(_) = self.standing.phase else { return None };
        self.took(self.source().plan().easy_pass()?);
        Some(self.source().plan().first_attempt())
    }

    /// A new call has started its first attempt on an easy pass.
    #[inline]
    pub(crate) fn took(&mut self, pass: Pass) {
        if let Phase::New(mode) = self.standing.phase {
            self.standing.phase = Phase::Easy(mode, pass);
        }
    }

    /// Whether a success now ends the call with nothing to record or report.
    #[inline]
    pub(crate) fn succeeds_easily(&self) -> bool {
        matches!(self.standing.phase, Phase::Easy(_, pass) if self.source().plan().ignores_success(pass))
    }

    #[inline(always)]
    pub(crate) fn admit(&mut self, waker: &dyn Fn() -> Waker) -> Admission {
        let (plan, progress) = self.standing.tracked();
        progress.admit(plan, waker)
    }

    /// How long the running attempt may still take.
    #[inline]
    pub(crate) fn attempt_limit(&mut self) -> Nanos {
        match &mut self.standing.phase {
            Phase::Tracked(progress) => {
                progress.attempt_limit(self.standing.source.plan().settings)
            }
            _ => self.settings().attempt_timeout,
        }
    }

    /// An attempt returned `result`, and `rules` judged it.
    #[inline(always)]
    pub(crate) fn settle<R: Rules<T, E>>(
        &mut self,
        result: Result<T, E>,
        verdict: Verdict,
        rules: &mut R,
        cancelled: bool,
    ) -> Next {
        let (plan, progress) = self.standing.tracked();
        progress.report(plan, verdict.evidence);
        // An answer that the caller leaves unjudged still ends the failures before it.
        progress.evidence = verdict.evidence;
        progress.silent_failure = verdict.failure.filter(|_| result.is_ok());
        let unwanted = progress.silent_failure == Some(FailureKind::NotReady) && !R::KEEPS_UNREADY;
        self.last = (!unwanted).then_some(result);
        match verdict.failure {
            None if progress.has_retried() => {
                plan.settings.observers().emit(|| Event::Recovered { attempts: progress.attempts });
                Next::End(None)
            }
            None => Next::End(None),
            Some(_) if cancelled && verdict.retry => Next::End(Some(Reason::Cancelled.into())),
            Some(_) => self.retry_or_end(verdict, rules),
        }
    }

    /// An attempt ran out of time and was dropped.
    pub(crate) fn settle_cut<R: Rules<T, E>>(&mut self, rules: &mut R) -> Next {
        let (plan, progress) = self.standing.tracked();
        let (verdict, end) =
            progress.cut(plan.settings, !R::CLASSIFIES || rules.retries_timeouts());
        progress.report(plan, verdict.evidence);
        progress.silent_failure = verdict.failure;
        // An earlier "try again" answer must not pass for the outcome of an attempt of unknown fate.
        self.last.take_if(|last| last.is_ok() && !R::KEEPS_UNREADY);
        match end {
            Some(reason) => Next::End(Some(reason.into())),
            None => self.retry_or_end(verdict, rules),
        }
    }

    #[inline(always)]
    fn retry_or_end(&mut self, verdict: Verdict, rules: &mut impl Rules<T, E>) -> Next {
        let (plan, progress) = self.standing.tracked();
        let delay = match progress.after_failure(plan, verdict) {
            Ok(delay) => delay,
            Err(stop) => {
                let advice = [stop.retry_after, verdict.hint].into_iter().filter(|&t| t != NEVER);
                return Next::End(Some(Stop {
                    retry_after: advice.max().unwrap_or(NEVER),
                    ..stop
                }));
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
        let has_error = progress.silent_failure.is_none();
        let error = self.last_error().filter(|_| has_error);
        let failure = Failure { kind, error, viewer: self.viewer };
        rules.on_retry(&Retrying { attempt, limit, delay, failure });
        Next::Pause(delay)
    }

    /// The result of a call that succeeded, or that `stop` ended.
    #[inline(always)]
    pub(crate) fn finish(&mut self, stop: Option<Stop>) -> Result<T, Error<E>> {
        if let Some(stop) = stop
            && let Some(error) = self.give_up(stop)
        {
            return Err(error);
        }
        let Some(Ok(value)) = self.last.take() else { unreachable!("the value was kept") };
        Ok(value)
    }

    /// Returns the error, unless the caller is to get the last value instead.
    #[inline(never)]
    fn give_up(&mut self, stop: Stop) -> Option<Error<E>> {
        self.release();
        let Stop { reason, .. } = stop;
        self.settings().observers().emit(|| Event::GiveUp { reason, attempts: self.attempts() });
        if matches!(self.last, Some(Ok(_))) && reason != Reason::Cancelled {
            return None;
        }
        let last = self.last.take().and_then(Result::err);
        Some(self.error(stop, last))
    }

    #[inline]
    pub(crate) fn error(&self, stop: Stop, last: Option<E>) -> Error<E> {
        let (settings, progress) = (self.settings(), self.progress());
        Error {
            reason: stop.reason,
            attempts: progress.attempts,
            retry_after: stop.retry_after,
            limit: match stop.reason {
                Reason::TimedOut => settings.attempt_timeout,
                Reason::HintTooLong => settings.max_hint,
                _ => settings.deadline,
            },
            silent_failure: progress.silent_failure,
            last,
            viewer: self.viewer,
        }
    }
}

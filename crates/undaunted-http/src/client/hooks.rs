//! The user's closures, and one turn of the engine's loop under them.

use std::future::poll_fn;
use std::pin::Pin;

use undaunted::{Attempts, Retrying, Step, Verdict};

use super::Failure;
use crate::rules::server_wait;

type Classifier = Box<dyn Fn(&Failure) -> Option<Verdict> + Send + Sync>;
type OnRetry = Box<dyn Fn(&Retrying<'_, Failure>) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) classify: Option<Classifier>,
    pub(crate) on_retry: Option<OnRetry>,
}

/// The engine gave up.
pub(crate) struct GaveUp {
    pub(crate) error: undaunted::Error<Failure>,
    /// Whether the policy's timeout or deadline dropped the last attempt.
    pub(crate) cut_off: bool,
}

/// The attempts at one hop, under the hooks of a client and of one of its requests.
pub(crate) struct Turns<'a> {
    judge: Judge<'a>,
    cut_off: bool,
}

#[derive(Clone, Copy)]
struct Judge<'a> {
    client: &'a Hooks,
    request: &'a Hooks,
    repeatable: bool,
}

impl<'a> Turns<'a> {
    pub(crate) fn new(client: &'a Hooks, request: &'a Hooks, repeatable: bool) -> Self {
        Self { judge: Judge { client, request, repeatable }, cut_off: false }
    }

    /// Runs one attempt, and the wait after it if it is to be retried.
    pub(crate) async fn take<T>(
        &mut self,
        attempts: &mut Attempts<'_, T, Failure>,
        attempt: Pin<&mut impl Future<Output = Result<T, Failure>>>,
    ) -> Result<Step<T>, GaveUp> {
        let (judge, cut_off, mut attempt) = (self.judge, &mut self.cut_off, attempt);
        let watched = poll_fn(|cx| {
            let polled = attempt.as_mut().poll(cx);
            *cut_off = polled.is_pending();
            polled
        });
        let turn = attempts.run(watched).classify(|failure| judge.verdict(failure));
        let turn = turn.on_retry(|retry| {
            let hooks = [&judge.client.on_retry, &judge.request.on_retry];
            hooks.into_iter().flatten().for_each(|hook| hook(retry));
        });
        let step = if judge.repeatable { turn.retry_timeouts().await } else { turn.await };
        step.map_err(|error| GaveUp { error, cut_off: self.cut_off })
    }
}

impl Judge<'_> {
    /// The user may say whether a retry is worth it, but not whether it is safe.
    fn verdict(self, failure: &Failure) -> Verdict {
        let classify = self.request.classify.as_ref().or(self.client.classify.as_ref());
        let verdict = match classify.and_then(|classify| classify(failure)) {
            Some(own) if own.is_retried() => own
                .hint()
                .or_else(|| server_wait(failure.headers()))
                .map_or(own, |wait| own.after(wait)),
            Some(own) => own,
            None => failure.0.verdict,
        };
        let verdict = if failure.0.progressed { verdict.with_progress() } else { verdict };
        if self.repeatable || failure.0.may_resend { verdict } else { verdict.without_retry() }
    }
}

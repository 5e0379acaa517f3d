//! The user's closures, and one turn of the engine's loop under them.

use undaunted::{Attempts, Hedge, Retrying, Step, Verdict};

use super::{ErrorKind, Failure};
use crate::rules::with_server_wait;

type Classifier = Box<dyn Fn(&Failure) -> Option<Verdict> + Send + Sync>;
type OnRetry = Box<dyn Fn(&Retrying<'_, Failure>) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) classify: Option<Classifier>,
    pub(crate) on_retry: Option<OnRetry>,
}

pub(crate) type Turn<T> = Result<Step<T>, undaunted::Error<Failure>>;

/// Judges the attempts at one hop, by the hooks of a client and of one of its requests.
#[derive(Clone, Copy)]
pub(crate) struct Judge<'a> {
    pub(crate) client: &'a Hooks,
    pub(crate) request: &'a Hooks,
    /// Whether the request can be sent again whatever became of the last attempt.
    pub(crate) repeatable: bool,
}

impl Judge<'_> {
    /// Runs one attempt, and the wait after it if it is to be retried. With a hedge, `start` may be
    /// called for a second copy.
    pub(crate) async fn race<T, F: Future<Output = Result<T, Failure>>>(
        self,
        attempts: &mut Attempts<'_, T, Failure>,
        hedge: Option<&Hedge>,
        start: impl FnMut() -> F,
    ) -> Turn<T> {
        let turn = attempts.run_hedged(hedge, start).classify(|failure| self.verdict(failure));
        let turn = turn.on_retry(|retry| self.announce(retry));
        if self.repeatable { turn.retry_timeouts().await } else { turn.await }
    }

    /// As [`race`](Self::race), for an attempt of which there can be only one.
    pub(crate) async fn alone<T>(
        self,
        attempts: &mut Attempts<'_, T, Failure>,
        attempt: impl Future<Output = Result<T, Failure>>,
    ) -> Turn<T> {
        let turn = attempts.run(attempt).classify(|failure| self.verdict(failure));
        let turn = turn.on_retry(|retry| self.announce(retry));
        if self.repeatable { turn.retry_timeouts().await } else { turn.await }
    }

    fn announce(self, retry: &Retrying<'_, Failure>) {
        let hooks = [&self.client.on_retry, &self.request.on_retry];
        hooks.into_iter().flatten().for_each(|hook| hook(retry));
    }

    /// The user may say whether a retry is worth it, but not whether it is safe.
    fn verdict(self, failure: &Failure) -> Verdict {
        let classify = self.request.classify.as_ref().or(self.client.classify.as_ref());
        // After a failed write, nobody knows how much of a download has been kept.
        let is_local = matches!(failure.kind(), ErrorKind::Io | ErrorKind::Changed);
        let verdict = match classify.filter(|_| !is_local).and_then(|classify| classify(failure)) {
            Some(own) => with_server_wait(own, failure.headers()),
            None => failure.0.verdict,
        };
        let verdict = if failure.0.progressed { verdict.with_progress() } else { verdict };
        if self.repeatable || failure.0.may_resend { verdict } else { verdict.without_retry() }
    }
}

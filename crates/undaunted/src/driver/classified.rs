//! A policy that carries its classifier.

use std::fmt;
use std::sync::Arc;

use super::blocking::Blocking;
use super::builder::Retry;
use super::future::Async;
use crate::policy::Policy;
use crate::rules::Rules;
use crate::value::cause::{Cause, Viewer};
use crate::value::verdict::Verdict;

/// A [`Policy`] with a classifier for errors of type `E`, so that call sites need not repeat it.
///
/// ```
/// use std::io;
/// use undaunted::{Classified, Policy, classify_io};
///
/// struct Store {
///     disk: Classified<io::Error>,
/// }
///
/// let store = Store { disk: Policy::new().classify(classify_io) };
/// let error = store.disk.retry_blocking(|| std::fs::read("no such file")).call().unwrap_err();
/// assert_eq!(error.attempts(), 1);
/// ```
#[must_use]
pub struct Classified<E> {
    policy: Policy,
    classifier: Arc<dyn Fn(&E) -> Verdict + Send + Sync>,
    retry_timeouts: bool,
    viewer: Viewer<E>,
}

impl Policy {
    /// Binds a classifier that works as [`Retry::classify`] does.
    pub fn classify<E: Cause<M>, M>(
        self,
        classifier: impl Fn(&E) -> Verdict + Send + Sync + 'static,
    ) -> Classified<E> {
        let classifier = Arc::new(classifier);
        Classified { policy: self, classifier, retry_timeouts: false, viewer: E::view }
    }

    /// Binds a condition that works as [`Retry::when`] does.
    pub fn when<E: Cause<M>, M>(
        self,
        is_transient: impl Fn(&E) -> bool + Send + Sync + 'static,
    ) -> Classified<E> {
        self.classify(
            move |e| if is_transient(e) { Verdict::transient() } else { Verdict::UNJUDGED },
        )
    }
}

impl<E> Classified<E> {
    /// Sets [`Retry::retry_timeouts`] for every call.
    pub fn retry_timeouts(self) -> Self {
        Self { retry_timeouts: true, ..self }
    }

    /// As [`Policy::retry`].
    #[inline]
    pub fn retry<F, Fut, T>(&self, operation: F) -> Retry<Async<&Policy, F, T, E>, &Self>
    where
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        Async::retry(&self.policy, operation, self.viewer, self)
    }

    /// As [`Policy::retry_blocking`].
    #[inline]
    pub fn retry_blocking<'c, F, T>(
        &self,
        operation: F,
    ) -> Retry<Blocking<'c, &Policy, F, T, E>, &Self>
    where
        F: FnMut() -> Result<T, E>,
    {
        Retry { driver: Blocking::retry(&self.policy, operation, self.viewer).driver, rules: self }
    }

    /// The policy without its classifier.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The classifier's verdict on `error`, for use in an [`attempts`](Policy::attempts) loop.
    pub fn verdict(&self, error: &E) -> Verdict {
        (self.classifier)(error)
    }
}

impl<T, E> Rules<T, E> for &Classified<E> {
    #[inline]
    fn classify(&mut self, result: &Result<T, E>) -> Option<Verdict> {
        result.as_ref().err().map(|error| self.verdict(error))
    }

    #[inline]
    fn retries_timeouts(&self) -> bool {
        self.retry_timeouts
    }
}

impl<E> Clone for Classified<E> {
    fn clone(&self) -> Self {
        Self { policy: self.policy.clone(), classifier: self.classifier.clone(), ..*self }
    }
}

impl<E> fmt::Debug for Classified<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Classified").field("policy", &self.policy).finish_non_exhaustive()
    }
}

//! Requests of any type, under rules that the user states.

use undaunted::{Policy, Verdict};

use crate::protocol::{Copies, Judge, Protocol};
use crate::{BoxError, Error, RetryLayer};

/// The rules of [`RetryLayer::idempotent`] and [`RetryLayer::copying`]: `C` copies a
/// request and `K` classifies a result.
#[derive(Clone, Debug)]
pub struct Generic<C = Cloned, K = ()> {
    copier: C,
    classifier: K,
}

/// Copies with `Clone`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Cloned;

impl RetryLayer<Generic> {
    /// For a service whose every request is `Clone` and safe to repeat.
    ///
    /// Every error and every timeout is retried, until you add a classifier for the errors.
    /// For HTTP and gRPC, use their own constructors, which know what is safe.
    pub fn idempotent(policy: Policy) -> Self {
        Self::with(policy, Generic { copier: Cloned, classifier: () })
    }
}

impl<C> RetryLayer<Generic<C>> {
    /// For a service where only some requests can be repeated, or may be.
    ///
    /// A request for which `copy` returns `None` is sent once, under the policy's guard and
    /// time limits. Any other is treated as under [`idempotent`](RetryLayer::idempotent).
    pub fn copying<Req>(policy: Policy, copy: C) -> Self
    where
        C: Fn(&Req) -> Option<Req> + Clone,
    {
        Self::with(policy, Generic { copier: copy, classifier: () })
    }

    /// Retries only the errors for which `is_transient` is true, as [`undaunted::Retry::when`] does.
    pub fn when<E, F>(self, is_transient: F) -> RetryLayer<Generic<C, When<F>>>
    where
        F: Fn(&E) -> bool + Clone,
    {
        self.classified_by(When(is_transient))
    }

    /// Gives each error a [`Verdict`].
    pub fn classify<E, F>(self, classifier: F) -> RetryLayer<Generic<C, Classify<F>>>
    where
        F: Fn(&E) -> Verdict + Clone,
    {
        self.classified_by(Classify(classifier))
    }

    /// Gives each result a [`Verdict`]. When the retries end on a response, it is returned.
    pub fn classify_result<T, E, F>(self, classifier: F) -> RetryLayer<Generic<C, Whole<F>>>
    where
        F: Fn(Result<&T, &E>) -> Verdict + Clone,
    {
        self.classified_by(Whole(classifier))
    }

    fn classified_by<K>(self, classifier: K) -> RetryLayer<Generic<C, K>> {
        self.map(|Generic { copier, .. }| Generic { copier, classifier })
    }
}

pub trait Copier<Req>: Clone {
    fn copy(&self, request: &Req) -> Option<Req>;
}

impl<Req: Clone> Copier<Req> for Cloned {
    #[inline]
    fn copy(&self, request: &Req) -> Option<Req> {
        Some(request.clone())
    }
}

impl<Req, F: Fn(&Req) -> Option<Req> + Clone> Copier<Req> for F {
    #[inline]
    fn copy(&self, request: &Req) -> Option<Req> {
        self(request)
    }
}

impl<Req, C: Copier<Req>, K: Clone> Protocol<Req> for Generic<C, K> {
    type Copies = Stock<Req, C>;
    type Judge = Stated<K>;

    #[inline]
    fn begin(&self, request: Req) -> (Self::Copies, Self::Judge) {
        let spare = self.copier.copy(&request);
        let judge = Stated { classifier: self.classifier.clone(), repeatable: spare.is_some() };
        (Stock { original: Some(request), spare, copier: self.copier.clone() }, judge)
    }
}

/// The first attempt gets the original, in case a copy leaves something out.
pub struct Stock<Req, C> {
    original: Option<Req>,
    spare: Option<Req>,
    copier: C,
}

impl<Req, C: Copier<Req>> Copies for Stock<Req, C> {
    type Request = Req;

    #[inline]
    fn next(&mut self) -> Option<Req> {
        self.original.take().or_else(|| {
            let request = self.spare.take()?;
            self.spare = self.copier.copy(&request);
            Some(request)
        })
    }

    fn can_overlap(&self) -> bool {
        self.spare.is_some()
    }
}

pub struct Stated<K> {
    classifier: K,
    repeatable: bool,
}

impl<T, E: Into<BoxError>, K: Classifier<T, E>> Judge<T, E> for Stated<K> {
    type Seen = E;
    type Error = Error;

    #[inline]
    fn see(error: E) -> E {
        error
    }

    fn report(error: Error) -> Error {
        error
    }

    #[inline]
    fn verdict(&mut self, result: Result<&T, &E>) -> Option<Verdict> {
        let verdict =
            self.classifier.verdict(result).or(result.err().map(|_| Verdict::transient()));
        if self.repeatable { verdict } else { verdict.map(Verdict::without_retry) }
    }

    fn allows(&mut self, error: &E) -> bool {
        self.classifier.allows(error)
    }

    #[inline]
    fn is_repeatable(&self) -> bool {
        self.repeatable
    }
}

pub trait Classifier<T, E> {
    #[inline]
    fn verdict(&self, _result: Result<&T, &E>) -> Option<Verdict> {
        None
    }

    fn allows(&self, _error: &E) -> bool {
        true
    }
}

impl<T, E> Classifier<T, E> for () {}

#[derive(Clone, Debug)]
pub struct When<F>(F);

impl<T, E, F: Fn(&E) -> bool> Classifier<T, E> for When<F> {
    fn allows(&self, error: &E) -> bool {
        self.0(error)
    }
}

#[derive(Clone, Debug)]
pub struct Classify<F>(F);

impl<T, E, F: Fn(&E) -> Verdict> Classifier<T, E> for Classify<F> {
    #[inline]
    fn verdict(&self, result: Result<&T, &E>) -> Option<Verdict> {
        result.err().map(&self.0)
    }
}

#[derive(Clone, Debug)]
pub struct Whole<F>(F);

impl<T, E, F: Fn(Result<&T, &E>) -> Verdict> Classifier<T, E> for Whole<F> {
    #[inline]
    fn verdict(&self, result: Result<&T, &E>) -> Option<Verdict> {
        Some(self.0(result))
    }
}

//! The closures that one call adds to its policy. Each wraps the ones before it, unboxed.

use crate::value::attempt::Retrying;
use crate::value::verdict::Verdict;

/// A call's classifiers and hooks, as [`Retry`](crate::Retry)'s methods stack them.
///
/// An adapter that must name its future implements [`classify`](Self::classify) on a
/// type of its own, and passes that to [`Policy::into_retry_by`](crate::Policy::into_retry_by).
pub trait Rules<T, E> {
    #[doc(hidden)]
    const CLASSIFIES: bool = true;
    #[doc(hidden)]
    const KEEPS_UNREADY: bool = false;

    /// Judges a result. `None` leaves it to the default: `Ok` succeeds and `Err` is transient.
    #[inline]
    fn classify(&mut self, _result: &Result<T, E>) -> Option<Verdict> {
        None
    }

    /// Whether an attempt that the policy timed out may be repeated.
    #[inline]
    fn retries_timeouts(&self) -> bool {
        false
    }

    #[doc(hidden)]
    #[inline]
    fn allows(&mut self, _error: &E) -> bool {
        true
    }

    #[doc(hidden)]
    #[inline]
    fn is_ready(&mut self, _value: &T) -> bool {
        true
    }

    /// A retry is about to be waited for.
    #[inline]
    fn on_retry(&mut self, _retry: &Retrying<'_, E>) {}
}

impl<T, E> Rules<T, E> for () {
    const CLASSIFIES: bool = false;
}

/// `later` added to `earlier`. Every condition must hold, every hook runs, and the later
/// classifier has the first word.
#[derive(Debug)]
pub struct Both<A, B> {
    pub(crate) earlier: A,
    pub(crate) later: B,
}

impl<T, E, A: Rules<T, E>, B: Rules<T, E>> Rules<T, E> for Both<A, B> {
    const CLASSIFIES: bool = A::CLASSIFIES || B::CLASSIFIES;
    const KEEPS_UNREADY: bool = A::KEEPS_UNREADY || B::KEEPS_UNREADY;

    #[inline]
    fn classify(&mut self, result: &Result<T, E>) -> Option<Verdict> {
        self.later.classify(result).or_else(|| self.earlier.classify(result))
    }

    #[inline]
    fn retries_timeouts(&self) -> bool {
        self.earlier.retries_timeouts() || self.later.retries_timeouts()
    }

    #[inline]
    fn allows(&mut self, error: &E) -> bool {
        self.earlier.allows(error) && self.later.allows(error)
    }

    #[inline]
    fn is_ready(&mut self, value: &T) -> bool {
        self.earlier.is_ready(value) && self.later.is_ready(value)
    }

    #[inline]
    fn on_retry(&mut self, retry: &Retrying<'_, E>) {
        self.earlier.on_retry(retry);
        self.later.on_retry(retry);
    }
}

#[derive(Debug)]
pub struct When<F>(pub(crate) F);

impl<T, E, F: FnMut(&E) -> bool> Rules<T, E> for When<F> {
    #[inline]
    fn allows(&mut self, error: &E) -> bool {
        self.0(error)
    }
}

#[derive(Debug)]
pub struct Classify<F>(pub(crate) F);

impl<T, E, F: FnMut(&E) -> Verdict> Rules<T, E> for Classify<F> {
    #[inline]
    fn classify(&mut self, result: &Result<T, E>) -> Option<Verdict> {
        result.as_ref().err().map(&mut self.0)
    }
}

#[derive(Debug)]
pub struct ClassifyResult<F>(pub(crate) F);

impl<T, E, F: FnMut(&Result<T, E>) -> Verdict> Rules<T, E> for ClassifyResult<F> {
    #[inline]
    fn classify(&mut self, result: &Result<T, E>) -> Option<Verdict> {
        Some(self.0(result))
    }
}

#[derive(Debug)]
pub struct Until<F>(pub(crate) F);

impl<T, E, F: FnMut(&T) -> bool> Rules<T, E> for Until<F> {
    const CLASSIFIES: bool = false;

    #[inline]
    fn is_ready(&mut self, value: &T) -> bool {
        self.0(value)
    }
}

#[derive(Debug)]
pub struct OnRetry<F>(pub(crate) F);

impl<T, E, F: FnMut(&Retrying<'_, E>)> Rules<T, E> for OnRetry<F> {
    const CLASSIFIES: bool = false;

    #[inline]
    fn on_retry(&mut self, retry: &Retrying<'_, E>) {
        self.0(retry);
    }
}

#[derive(Debug)]
pub struct OrLast;

impl<T, E> Rules<T, E> for OrLast {
    const CLASSIFIES: bool = false;
    const KEEPS_UNREADY: bool = true;
}

#[derive(Debug)]
pub struct RetryTimeouts;

impl<T, E> Rules<T, E> for RetryTimeouts {
    const CLASSIFIES: bool = false;

    #[inline]
    fn retries_timeouts(&self) -> bool {
        true
    }
}

/// What `rules` make of `result`.
#[inline]
pub(crate) fn judge<T, E>(rules: &mut impl Rules<T, E>, result: &Result<T, E>) -> Verdict {
    match result {
        Ok(value) => match rules.classify(result) {
            Some(verdict) if verdict.failure.is_some() => verdict,
            _ if rules.is_ready(value) => Verdict::success(),
            _ => Verdict::not_ready(),
        },
        Err(error) if !rules.allows(error) => Verdict::UNJUDGED,
        Err(_) => match rules.classify(result) {
            Some(verdict) if verdict.failure.is_some() => verdict,
            Some(_) => Verdict::permanent(),
            None => Verdict::transient(),
        },
    }
}

//! What a call repeats.

use crate::value::attempt::Attempt;

/// Starts attempts. Every `FnMut()` is one; an adapter that must name its future implements it.
pub trait Operation {
    /// A future, or the result of a blocking attempt.
    type Output;

    /// Starts one attempt.
    fn start(&mut self, attempt: Attempt) -> Self::Output;

    /// Whether a [`Hedge`](crate::Hedge) may start it now, beside the attempt that is running.
    fn can_overlap(&self) -> bool {
        true
    }
}

impl<F: FnMut() -> O, O> Operation for F {
    type Output = O;

    #[inline]
    fn start(&mut self, _: Attempt) -> O {
        self()
    }
}

/// A closure that is told which attempt it is.
#[derive(Debug)]
pub struct Told<F>(pub(super) F);

impl<F: FnMut(Attempt) -> O, O> Operation for Told<F> {
    type Output = O;

    #[inline]
    fn start(&mut self, attempt: Attempt) -> O {
        self.0(attempt)
    }
}

/// The operation of a driver that makes a single attempt.
#[derive(Debug)]
pub struct Once<F>(Option<F>);

impl<F> Once<F> {
    #[inline]
    pub(super) fn new(operation: F) -> Self {
        Self(Some(operation))
    }

    #[inline]
    pub(super) fn take(&mut self) -> F {
        self.0.take().expect("a finished call was polled again")
    }
}

impl<F: FnOnce() -> O, O> Operation for Once<F> {
    type Output = O;

    #[inline]
    fn start(&mut self, _: Attempt) -> O {
        self.take()()
    }
}

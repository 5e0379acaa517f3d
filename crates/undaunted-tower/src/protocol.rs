//! What the layer must know about a kind of request.

use std::time::Duration;

use undaunted::Verdict;

use crate::{BoxError, Error};

/// Splits a request into the source of its attempts and the judge of their results.
#[diagnostic::on_unimplemented(
    message = "this `RetryLayer` cannot send a `{Req}`",
    note = "`idempotent` needs a request that is `Clone`; use `copying` for one that is not",
    note = "`http` needs a body that is `Clone`; add `.streaming(..)` for one that is not"
)]
pub trait Protocol<Req> {
    type Copies: Copies;
    type Judge;

    fn begin(&self, request: Req) -> (Self::Copies, Self::Judge);
}

/// Gives each attempt its request.
pub trait Copies {
    type Request;

    /// `None` if the request can no longer be sent.
    fn next(&mut self) -> Option<Self::Request>;

    /// Whether two copies could be in flight now.
    fn can_overlap(&self) -> bool {
        true
    }

    /// A deadline that the request itself states.
    fn deadline(&self) -> Option<Duration> {
        None
    }
}

/// Judges the results of one request, from a service that returns `Result<Res, E>`.
pub trait Judge<Res, E> {
    /// The form in which it reads an error.
    type Seen: Into<BoxError>;
    /// The layer's own error.
    type Error;

    fn see(error: E) -> Self::Seen;

    fn report(error: Error) -> Self::Error;

    /// `None` leaves it to the default: `Ok` succeeds and `Err` is transient.
    fn verdict(&mut self, result: Result<&Res, &Self::Seen>) -> Option<Verdict>;

    /// False ends the call and tells the guard nothing.
    fn allows(&mut self, _error: &Self::Seen) -> bool {
        true
    }

    /// Whether the request may be sent again although an attempt's fate is unknown.
    fn is_repeatable(&self) -> bool;

    /// A retry has been decided on.
    fn will_retry(&mut self) {}
}

//! State machines. They are given the time and their random numbers, and never wait or log.

pub(crate) mod backoff;
pub(crate) mod circuit;
pub(crate) mod pace;
pub(crate) mod rate_finder;
pub(crate) mod recovery;
#[cfg(test)]
mod tests;
pub(crate) mod tokens;
pub(crate) mod trip;

use std::task::Waker;

use crate::value::error::Stop;
use crate::value::event::Event;
use crate::value::time::{Nanos, SECOND};

/// After this long with no arrival and no result, what the guard has seen is out of date.
pub(crate) const EVIDENCE_LIFE: Nanos = 10 * SECOND;

/// The present, read only by a machine that needs it.
pub(crate) trait Moment {
    fn now(&self) -> Nanos;
    fn random(&self) -> u64;
}

/// A machine's word to one attempt. It is handed back with the result.
pub(crate) type Pass = u64;

/// A call that asks to send an attempt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Applicant {
    /// Attempts that it has sent already.
    pub(crate) attempts: u32,
    pub(crate) since: Nanos,
    pub(crate) gives_up_at: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Go(Pass),
    /// Not before this time, unless a result comes in.
    WaitUntil(Nanos),
    Refuse,
}

/// The calls that are waiting.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backlog {
    pub(crate) len: usize,
    pub(crate) oldest_since: Option<Nanos>,
}

/// What the guard keeps behind a lock.
pub(crate) trait Machine {
    /// The state that the healthy path reads without the lock.
    fn summary(&self) -> u64;

    /// The same settings, with nothing seen yet.
    fn fresh(&self) -> Self;

    /// The oldest event that has not been taken yet.
    fn take_event(&mut self) -> Option<Event> {
        None
    }

    /// A task, other than a waiting call, that must see what has changed.
    fn take_waker(&mut self) -> Option<Waker> {
        None
    }
}

/// A machine that calls may have to wait for.
pub(crate) trait Admitter: Machine {
    /// A call arrives. Returns how long it may wait if it has to.
    fn arrive(&mut self, at: &impl Moment, backlog: Backlog, time_left: Nanos) -> Nanos;

    /// Answers the call that is first in line.
    fn admit(&mut self, at: &impl Moment, first: Applicant) -> Answer;

    /// What to tell a call that is turned away.
    fn refusal(&self, at: &impl Moment, backlog: Backlog) -> Stop;

    /// Nobody is waiting.
    fn drained(&mut self, at: &impl Moment);
}

//! The queue in which calls wait for the breaker or the pacer.
//!
//! There is no background task. Whoever takes the lock, for an arrival, a result or a
//! timer, answers every waiter that is due, in order. Each waiter times its own limit,
//! and the oldest also times the machine's next step.

use std::collections::BTreeMap;
use std::task::Waker;

use super::shared::{Now, Shared};
use crate::machine::{Admitter, Answer, Applicant, Backlog, Moment, Pass};
use crate::value::error::Stop;
use crate::value::time::{NEVER, Nanos, until};

/// A waiter's number in the line.
pub(crate) type Place = u64;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Entry {
    Go(Pass),
    Refused(Stop),
    /// Ask again with this place when woken, or after this long.
    Wait(Place, Nanos),
}

#[derive(Default)]
pub(super) struct Line {
    next_place: Place,
    waiting: BTreeMap<Place, Waiter>,
    /// Answers that their waiters have not picked up yet.
    answered: BTreeMap<Place, Entry>,
    /// When the machine next wants to be asked.
    next_step: Nanos,
    wakers: Option<Wakers>,
}

struct Waiter {
    applicant: Applicant,
    /// Taken when it is woken.
    waker: Option<Waker>,
    /// When its timer fires.
    alarm: Nanos,
}

/// Waking or dropping a waker can run a task's destructors, so both wait for the unlock.
#[derive(Default)]
pub(super) struct Wakers {
    due: Vec<Waker>,
    unused: Vec<Waker>,
}

impl Wakers {
    pub(super) fn wake(self) {
        self.due.into_iter().for_each(Waker::wake);
    }
}

impl Line {
    #[inline]
    pub(super) fn take_wakers(&mut self) -> Option<Wakers> {
        self.wakers.as_ref()?;
        self.wakers.take()
    }

    pub(super) fn backlog(&self) -> Backlog {
        let oldest = self.waiting.first_key_value();
        Backlog { len: self.waiting.len(), oldest_since: oldest.map(|(_, w)| w.applicant.since) }
    }

    /// Answers the waiters that are due, and makes sure that the oldest one left wakes in time.
    #[inline]
    pub(super) fn serve(&mut self, machine: &mut impl Admitter, at: &Now<'_>) {
        if !self.waiting.is_empty() {
            self.serve_waiters(machine, at);
        }
        if self.waiting.is_empty() {
            machine.drained(at);
        }
    }

    fn serve_waiters(&mut self, machine: &mut impl Admitter, at: &Now<'_>) {
        loop {
            let backlog = self.backlog();
            let Some(mut first) = self.waiting.first_entry() else { return };
            let waiter = first.get_mut();
            let in_time = at.now() < waiter.applicant.gives_up_at;
            let answer = if in_time { machine.admit(at, waiter.applicant) } else { Answer::Refuse };
            let entry = match answer {
                Answer::Go(pass) => Entry::Go(pass),
                Answer::Refuse => Entry::Refused(machine.refusal(at, backlog)),
                Answer::WaitUntil(step) => {
                    self.next_step = step;
                    if let Some(waker) = waiter.waker.take_if(|_| step < waiter.alarm) {
                        self.wakers.get_or_insert_default().due.push(waker);
                    }
                    return;
                }
            };
            let (place, waiter) = first.remove_entry();
            self.wakers.get_or_insert_default().due.extend(waiter.waker);
            self.answered.insert(place, entry);
        }
    }

    /// Takes a waiter's waker, so that it is not woken for what it is about to see anyway.
    fn disarm(&mut self, place: Place) {
        if let Some(waker) = self.waiting.get_mut(&place).and_then(|waiter| waiter.waker.take()) {
            self.wakers.get_or_insert_default().unused.push(waker);
        }
    }
}

impl<M: Admitter> Shared<M> {
    /// Asks to send an attempt. A call that is told to wait goes on with [`Self::poll`].
    pub(super) fn enter(&self, attempts: u32, time_left: Nanos) -> Entry {
        self.update(|machine, line, at| {
            let patience = machine.arrive(at, line.backlog(), time_left);
            let since = at.now();
            let applicant =
                Applicant { attempts, since, gives_up_at: since.saturating_add(patience) };
            line.serve(machine, at);
            let answer = if line.waiting.is_empty() {
                machine.admit(at, applicant)
            } else {
                Answer::WaitUntil(NEVER)
            };
            match answer {
                Answer::Go(pass) => Entry::Go(pass),
                Answer::WaitUntil(_) if patience > 0 => {
                    line.next_place += 1;
                    line.waiting
                        .insert(line.next_place, Waiter { applicant, waker: None, alarm: 0 });
                    Entry::Wait(line.next_place, 0)
                }
                _ => Entry::Refused(machine.refusal(at, line.backlog())),
            }
        })
    }

    pub(super) fn poll(&self, place: Place, waker: Waker) -> Entry {
        let mut waker = Some(waker);
        self.update(|machine, line, at| {
            line.disarm(place);
            line.serve(machine, at);
            if let Some(entry) = line.answered.remove(&place) {
                return entry;
            }
            let is_first = line.waiting.first_key_value().is_some_and(|(&first, _)| first == place);
            let step = if is_first { line.next_step } else { NEVER };
            match line.waiting.get_mut(&place) {
                Some(waiter) if at.now() < waiter.applicant.gives_up_at => {
                    waiter.waker = waker.take();
                    waiter.alarm = step.min(waiter.applicant.gives_up_at);
                    let wait = until(waiter.alarm, at.now());
                    // A test clock skips to the machine's next step, but not past calls in flight.
                    Entry::Wait(place, if step == NEVER { wait } else { at.env.skip(wait) })
                }
                _ => {
                    line.waiting.remove(&place);
                    Entry::Refused(machine.refusal(at, line.backlog()))
                }
            }
        })
    }

    /// Leaves the line. Returns the pass, if one was given in the meantime.
    pub(super) fn leave(&self, place: Place) -> Option<Pass> {
        self.update(|machine, line, at| {
            line.disarm(place);
            line.waiting.remove(&place);
            line.serve(machine, at);
            match line.answered.remove(&place) {
                Some(Entry::Go(pass)) => Some(pass),
                _ => None,
            }
        })
    }

    /// Changes the machine, then lets the waiters see the change.
    #[inline]
    pub(super) fn steer<R>(&self, change: impl FnOnce(&mut M, &Now<'_>) -> R) -> R {
        self.update(|machine, line, at| {
            let result = change(machine, at);
            line.serve(machine, at);
            result
        })
    }
}

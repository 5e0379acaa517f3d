//! Taking passes from the breaker and the pacer, and handing them back.

use std::task::Waker;

use super::{Plan, Progress};
use crate::guard::Entry;
use crate::machine::pace::UNCOUNTED;
use crate::value::error::Stop;
use crate::value::time::{NEVER, Nanos};
use crate::value::verdict::Evidence;

/// What the call holds of the guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Holding {
    Nothing,
    PlaceAtBreaker,
    PlaceAtPacer,
    Passes,
}

impl Progress {
    /// Goes through the breaker, then the pacer. Returns how long to wait if one holds the call.
    pub(super) fn pass_gates(
        &mut self,
        plan: Plan<'_>,
        time_left: Nanos,
        waker: &dyn Fn() -> Waker,
    ) -> Result<Option<Nanos>, Stop> {
        let pacer = plan.settings.pacer.as_ref();
        loop {
            let asked = self.holding;
            let entry = match (asked, plan.breaker, pacer) {
                (Holding::Nothing, Some(breaker), _) => breaker.enter(time_left),
                (Holding::PlaceAtBreaker, Some(breaker), _) => {
                    breaker.poll(self.at_breaker, waker())
                }
                (Holding::PlaceAtPacer, _, Some(pacer)) => pacer.poll(self.at_pacer, waker()),
                (Holding::Passes, ..) => return Ok(None),
                _ => Entry::Go(0),
            };
            let entry = match (asked, entry) {
                (Holding::PlaceAtPacer, entry) => entry,
                (_, Entry::Go(pass)) => {
                    self.at_breaker = pass;
                    pacer
                        .map_or(Entry::Go(UNCOUNTED), |pacer| pacer.enter(self.attempts, time_left))
                }
                (Holding::Nothing, Entry::Wait(place, _)) => {
                    (self.holding, self.at_breaker) = (Holding::PlaceAtBreaker, place);
                    continue;
                }
                (_, Entry::Wait(_, wait)) => return Ok(Some(wait)),
                (_, Entry::Refused(stop)) => {
                    self.holding = Holding::Nothing;
                    return Err(stop);
                }
            };
            match entry {
                Entry::Go(pass) => (self.holding, self.at_pacer) = (Holding::Passes, pass),
                Entry::Wait(_, wait) if asked == Holding::PlaceAtPacer => return Ok(Some(wait)),
                Entry::Wait(place, _) => {
                    (self.holding, self.at_pacer) = (Holding::PlaceAtPacer, place)
                }
                Entry::Refused(stop) => {
                    // The breaker's pass is still held, and goes back when the call ends.
                    (self.holding, self.at_pacer) = (Holding::Passes, UNCOUNTED);
                    return Err(stop);
                }
            }
        }
    }

    pub(super) fn hand_back(&mut self, plan: Plan<'_>, evidence: Evidence) {
        let settings = plan.settings;
        match std::mem::replace(&mut self.holding, Holding::Nothing) {
            Holding::Nothing => {}
            Holding::Passes => {
                // The pacer first: it must know of throttling before the breaker lets calls out.
                if let Some(pacer) = &settings.pacer {
                    pacer.record(self.at_pacer, evidence);
                }
                if let Some(budget) = &settings.budget {
                    let excused = evidence == Evidence::Failure
                        && plan.breaker.is_some_and(|breaker| breaker.excuses(self.attempts));
                    budget.record(evidence, self.is_retry && !excused);
                }
                if let Some(breaker) = plan.breaker {
                    breaker.record(self.at_breaker, self.breaker_time, evidence);
                }
            }
            place => self.leave_line(plan, place),
        }
    }

    #[cold]
    fn leave_line(&self, plan: Plan<'_>, place: Holding) {
        if place == Holding::PlaceAtBreaker {
            return plan.breaker.iter().for_each(|breaker| breaker.leave(self.at_breaker));
        }
        plan.settings.pacer.iter().for_each(|pacer| pacer.leave(self.at_pacer));
        plan.breaker
            .iter()
            .for_each(|breaker| breaker.record(self.at_breaker, NEVER, Evidence::None));
    }
}

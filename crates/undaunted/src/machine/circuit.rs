//! The breaker's states and transitions.

pub(crate) mod fleet;
pub(crate) mod stored;

use std::collections::VecDeque;
use std::task::Waker;

use self::fleet::membership::Membership;
use super::backoff::between;
use super::recovery::{PROBE_INTERVAL, Recovery};
use super::trip::Trip;
use super::{Admitter, Answer, Applicant, Backlog, EVIDENCE_LIFE, Machine, Moment, Pass};
use crate::value::error::{Reason, Stop};
use crate::value::event::{CircuitState, Event};
use crate::value::time::{MILLISECOND, NEVER, Nanos, SECOND, until};
use crate::value::verdict::Evidence;

/// Summary bit: an arriving call may go, with the pass in the bits above `FLAGS`.
pub(crate) const FREE_ENTRY: u64 = 1;
/// Summary bit: a success would change nothing.
pub(crate) const CLEAN: u64 = 2;
/// Summary bit: the circuit is closed.
pub(crate) const CLOSED: u64 = 4;
/// Summary bit: a patient circuit is open, or only waits to see that its failures last.
pub(crate) const OUTAGE: u64 = 8;
pub(crate) const FLAGS: u32 = 4;

const ARRIVALS_PER_PROBE: u32 = 20;
const MOST_WAITERS: usize = 10_000;

#[derive(Clone, Debug)]
enum Stage {
    Closed,
    /// Opened by hand, until closed by hand.
    Held,
    /// Open, under patient recovery.
    Probing {
        since: Nanos,
        probe_at: Nanos,
        arrivals: u32,
        overloaded: bool,
        /// It was opened by the fleet, not by its own failures.
        imposed: bool,
    },
    /// Half-open, under patient recovery.
    Ramping {
        room: u32,
        in_flight: u32,
        widen_at: Nanos,
    },
    /// Open, under timed recovery.
    Resting {
        until: Nanos,
    },
    /// Half-open, under timed recovery. Each probe is listed with the time when its slot expires.
    Testing {
        probes: Vec<(Pass, Nanos)>,
        successes: u32,
    },
}

impl Stage {
    fn probing(at: &impl Moment, overloaded: bool, imposed: bool) -> Self {
        Self::Probing {
            since: at.now(),
            probe_at: probe_time(at),
            arrivals: 0,
            overloaded,
            imposed,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Circuit {
    trip: Trip,
    pub(crate) recovery: Recovery,
    /// An answer that takes longer than this is a failure.
    pub(crate) slow: Nanos,
    stage: Stage,
    /// Passes only grow, so a pass tells in which stage it was given.
    latest_pass: Pass,
    stage_from: Pass,
    /// Results of earlier passes are ignored.
    counted_from: Pass,
    /// Failed recoveries since the circuit last recovered.
    relapses: u32,
    last_seen: Nanos,
    events: VecDeque<Event>,
    fleet: Option<Box<Membership>>,
}

impl Circuit {
    pub(crate) fn new(trip: Trip, recovery: Recovery) -> Self {
        Self {
            trip,
            recovery,
            slow: NEVER,
            stage: Stage::Closed,
            latest_pass: 0,
            stage_from: 0,
            counted_from: 0,
            relapses: 0,
            last_seen: 0,
            events: VecDeque::new(),
            fleet: None,
        }
    }

    pub(crate) fn patient() -> Self {
        Self::new(Trip::run(10, 200 * MILLISECOND), Recovery::Patient { max_wait: 12 * SECOND })
    }

    pub(crate) fn state(&self) -> CircuitState {
        match self.stage {
            Stage::Closed => CircuitState::Closed,
            Stage::Held | Stage::Probing { .. } | Stage::Resting { .. } => CircuitState::Open,
            Stage::Ramping { .. } | Stage::Testing { .. } => CircuitState::HalfOpen,
        }
    }

    /// The time until the next probe: `NEVER` if none is planned.
    pub(crate) fn next_probe(&self, at: &impl Moment) -> Nanos {
        let time = match &self.stage {
            Stage::Closed | Stage::Held | Stage::Ramping { .. } => return NEVER,
            Stage::Probing { probe_at, .. } => match self.open_ruling() {
                Some((_, true)) => 0,
                // Another client probes. This one's turn may come with the next round.
                Some((_, false)) => return fleet::ROUND,
                None => *probe_at,
            },
            Stage::Resting { until } => *until,
            Stage::Testing { probes, .. } if self.has_free_slot() || probes.is_empty() => 0,
            Stage::Testing { probes, .. } => probes[0].1,
        };
        until(time, at.now())
    }

    /// For how long every call is certain to be refused.
    pub(crate) fn shut_for(&self, at: &impl Moment) -> Nanos {
        match self.stage {
            Stage::Held | Stage::Resting { .. } => self.next_probe(at),
            _ => 0,
        }
    }

    /// Whether nothing has happened for so long that the state no longer says much.
    pub(crate) fn is_stale(&self, at: &impl Moment) -> bool {
        self.shut_for(at) == 0
            && self.open_ruling().is_none_or(|(until, _)| at.now() >= until)
            && at.now().saturating_sub(self.last_seen) >= EVIDENCE_LIFE
    }

    /// Makes the transitions that only need time to pass.
    pub(crate) fn catch_up(&mut self, at: &impl Moment, backlog: Backlog) {
        self.expire_ruling(at);
        if backlog.len == 0 {
            self.drained(at);
        }
        match &mut self.stage {
            Stage::Resting { until } if at.now() >= *until => {
                self.enter(Stage::Testing { probes: Vec::new(), successes: 0 });
            }
            Stage::Testing { probes, .. } => probes.retain(|&(_, expiry)| at.now() < expiry),
            Stage::Held | Stage::Resting { .. } => {}
            Stage::Closed | Stage::Probing { .. } | Stage::Ramping { .. } => {
                if self.is_lapsed(at, backlog) {
                    self.trip.clear();
                    if self.state() != CircuitState::Closed {
                        self.enter(Stage::Closed);
                    }
                }
            }
        }
    }

    /// Whether a call that arrived now would wipe the slate of a patient circuit.
    pub(crate) fn is_lapsed(&self, at: &impl Moment, backlog: Backlog) -> bool {
        self.is_patient() && backlog.len == 0 && self.is_stale(at)
    }

    pub(crate) fn record(&mut self, at: &impl Moment, pass: Pass, evidence: Evidence) {
        if pass < self.counted_from {
            return;
        }
        match &mut self.stage {
            Stage::Ramping { in_flight, .. } if pass > self.stage_from => *in_flight -= 1,
            Stage::Testing { probes, .. } => probes.retain(|&(probe, _)| probe != pass),
            _ => {}
        }
        if evidence == Evidence::None {
            return;
        }
        if self.is_patient() {
            self.last_seen = at.now();
        }
        self.expire_ruling(at);
        if let Some(fleet) = &mut self.fleet {
            fleet.note(at, evidence, matches!(self.stage, Stage::Probing { .. }));
        }
        let timed_out = evidence == Evidence::Timeout;
        let failed = timed_out || evidence == Evidence::Failure;
        match &mut self.stage {
            // Throttling is the pacer's business. In any other stage it shows life.
            Stage::Closed if evidence == Evidence::Busy => {}
            Stage::Closed | Stage::Ramping { .. } => {
                if let Stage::Ramping { room, .. } = &mut self.stage {
                    *room = room.saturating_add((!failed).into());
                }
                if self.trip.record(at, failed) {
                    self.open(at, timed_out);
                }
            }
            Stage::Probing { overloaded, .. } if failed => *overloaded = timed_out,
            Stage::Probing { .. } => self.let_back_in(at),
            Stage::Testing { .. } if failed => {
                self.relapses = self.relapses.saturating_add(1);
                self.open(at, timed_out);
            }
            Stage::Testing { successes, .. } => {
                *successes += 1;
                if *successes >= self.recovery.probes() {
                    self.reset();
                }
            }
            Stage::Held | Stage::Resting { .. } => {}
        }
    }

    pub(crate) fn hold_open(&mut self) {
        self.restart(Stage::Held);
    }

    pub(crate) fn close(&mut self) {
        self.restart(Stage::Closed);
    }

    pub(crate) fn reset(&mut self) {
        self.relapses = 0;
        self.close();
    }

    fn open(&mut self, at: &impl Moment, overloaded: bool) {
        self.restart(match self.recovery {
            Recovery::Patient { .. } => Stage::probing(at, overloaded, false),
            Recovery::Timed { open_for, max_open_for, .. } => {
                let grown = open_for.saturating_mul(2u64.saturating_pow(self.relapses));
                Stage::Resting { until: at.now().saturating_add(grown.min(max_open_for)) }
            }
        });
    }

    /// Makes a circuit that is open under patient recovery half-open.
    fn let_back_in(&mut self, at: &impl Moment) {
        if matches!(self.stage, Stage::Probing { .. }) {
            self.enter(Stage::Ramping { room: 2, in_flight: 0, widen_at: probe_time(at) });
        }
    }

    /// While a fleet holds the circuit open: until when, and whether this client may probe.
    fn open_ruling(&self) -> Option<(Nanos, bool)> {
        self.fleet.as_ref()?.open_ruling()
    }

    /// Enters `stage`, and forgets every attempt that was sent before.
    fn restart(&mut self, stage: Stage) {
        self.enter(stage);
        self.counted_from = self.stage_from;
        self.trip.clear();
    }

    fn enter(&mut self, stage: Stage) {
        let from = self.state();
        self.stage = stage;
        self.stage_from = self.next_pass();
        if from != self.state() {
            self.events.push_back(Event::Circuit { from, to: self.state() });
        }
    }

    fn next_pass(&mut self) -> Pass {
        self.latest_pass += 1;
        self.latest_pass
    }

    fn is_patient(&self) -> bool {
        matches!(self.recovery, Recovery::Patient { .. })
    }

    fn has_free_slot(&self) -> bool {
        matches!(&self.stage, Stage::Testing { probes, successes }
            if probes.len() as u32 + successes < self.recovery.probes())
    }
}

fn probe_time(at: &impl Moment) -> Nanos {
    at.now().saturating_add(between(PROBE_INTERVAL / 2, PROBE_INTERVAL, at.random()))
}

impl Machine for Circuit {
    fn summary(&self) -> u64 {
        let flags = match self.stage {
            Stage::Probing { .. } => OUTAGE,
            Stage::Closed if self.trip.is_at_limit() => CLOSED | OUTAGE,
            Stage::Closed if self.slow != NEVER => CLOSED,
            Stage::Closed if self.trip.failures() == 0 => CLOSED | FREE_ENTRY | CLEAN,
            // Patient recovery notes each arrival, to tell when its failures are out of date.
            Stage::Closed if self.is_patient() => CLOSED,
            Stage::Closed => CLOSED | FREE_ENTRY,
            _ => 0,
        };
        let awaited = self.fleet.as_ref().is_some_and(|fleet| fleet.awaits_success());
        self.stage_from << FLAGS | if awaited { flags & !CLEAN } else { flags }
    }

    fn fresh(&self) -> Self {
        let mut trip = self.trip.clone();
        trip.clear();
        Self { slow: self.slow, ..Self::new(trip, self.recovery) }
    }

    fn take_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    #[inline]
    fn take_waker(&mut self) -> Option<Waker> {
        self.fleet.as_mut()?.take_reporter()
    }
}

impl Admitter for Circuit {
    fn arrive(&mut self, at: &impl Moment, backlog: Backlog, time_left: Nanos) -> Nanos {
        self.catch_up(at, backlog);
        self.last_seen = at.now();
        if let Stage::Probing { arrivals, .. } = &mut self.stage {
            *arrivals = arrivals.saturating_add(1);
        }
        if backlog.len < MOST_WAITERS { time_left } else { 0 }
    }

    fn admit(&mut self, at: &impl Moment, _first: Applicant) -> Answer {
        self.expire_ruling(at);
        let ruling = self.open_ruling();
        let pass = self.latest_pass + 1;
        let has_free_slot = self.has_free_slot();
        match &mut self.stage {
            Stage::Closed => return Answer::Go(self.stage_from),
            Stage::Probing { probe_at, arrivals, .. }
                if match ruling {
                    Some((_, has_lease)) => has_lease,
                    None => at.now() >= *probe_at || *arrivals >= ARRIVALS_PER_PROBE,
                } =>
            {
                (*probe_at, *arrivals) = (probe_time(at), 0);
                self.fleet.iter_mut().for_each(|fleet| fleet.use_lease());
            }
            // A backlog would keep an overloaded service overloaded, so nobody waits for one.
            Stage::Probing { since, probe_at, overloaded: false, .. } => {
                let last_call = since.saturating_add(self.recovery.max_wait());
                let in_time = at.now() < last_call;
                return if in_time {
                    Answer::WaitUntil(last_call.min(ruling.map_or(*probe_at, |(until, _)| until)))
                } else {
                    Answer::Refuse
                };
            }
            Stage::Ramping { room, in_flight, widen_at } => {
                if in_flight >= room {
                    if at.now() < *widen_at {
                        return Answer::WaitUntil(*widen_at);
                    }
                    // Attempts that hang must not wedge the line.
                    *room += 1;
                }
                *in_flight += 1;
                *widen_at = at.now().saturating_add(self.recovery.slot_life());
            }
            Stage::Testing { probes, .. } if has_free_slot => {
                probes.push((pass, at.now().saturating_add(self.recovery.slot_life())));
            }
            _ => return Answer::Refuse,
        }
        Answer::Go(self.next_pass())
    }

    fn refusal(&self, at: &impl Moment, _backlog: Backlog) -> Stop {
        let retry_after = match self.stage {
            Stage::Ramping { widen_at, .. } => until(widen_at, at.now()),
            _ => self.next_probe(at),
        };
        Stop { reason: Reason::CircuitOpen, retry_after }
    }

    fn drained(&mut self, _at: &impl Moment) {
        if matches!(self.stage, Stage::Ramping { .. }) {
            self.enter(Stage::Closed);
        }
    }
}

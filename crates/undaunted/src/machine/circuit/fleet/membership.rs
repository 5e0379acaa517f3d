//! One client's side of a shared circuit: what it reports, and how it obeys.

use std::task::Waker;

use super::RULING_LIFE;
use super::wire::{News, Report, Ruling};
use crate::machine::backoff::between;
use crate::machine::circuit::{Circuit, Stage};
use crate::machine::{EVIDENCE_LIFE, Moment};
use crate::value::setting::{BadSetting, check};
use crate::value::time::{MILLISECOND, NEVER, Nanos, SECOND};
use crate::value::verdict::Evidence;

/// A client reports at most this often, except for a probe's success.
const BATCH: Nanos = 250 * MILLISECOND;

/// The store has no timer, so while a ruling stands some client shows it the time about this often.
const TICK: Nanos = 60 * MILLISECOND;

/// After its own probe has succeeded, a client ignores the rulings that were already on their way.
const OWN_EYES: Nanos = SECOND;

const LARGEST_QUORUM: u32 = 1000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Membership {
    client: u64,
    quorum: u32,
    news: News,
    /// When a failure was last added to the news.
    failed_at: Nanos,
    /// It has failed, so the fleet must hear of its next success.
    owes_success: bool,
    standing: Option<Standing>,
    next_report: Nanos,
    trusting_until: Nanos,
    /// The task that sends reports, and the time for which it has set its timer.
    reporter: Option<(Waker, Nanos)>,
}

/// The ruling in force.
#[derive(Clone, Copy, Debug)]
struct Standing {
    until: Nanos,
    members: u64,
    tick_at: Nanos,
    open: bool,
    lease: bool,
}

impl Standing {
    fn plan_tick(&mut self, at: &impl Moment) {
        let wait = between(0, self.members.saturating_mul(TICK), at.random());
        let time = at.now().saturating_add(wait);
        self.tick_at = if time < self.until { time } else { NEVER };
    }
}

impl Membership {
    /// Whether a success would be news.
    pub(crate) fn awaits_success(&self) -> bool {
        self.owes_success || (self.standing.is_some() && !self.news.succeeded)
    }

    pub(crate) fn note(&mut self, at: &impl Moment, evidence: Evidence, is_open: bool) {
        if matches!(evidence, Evidence::Failure | Evidence::Timeout) {
            (self.news.failed, self.owes_success) = (true, true);
            (self.news.timed_out, self.failed_at) = (evidence == Evidence::Timeout, at.now());
            return;
        }
        if is_open {
            (self.next_report, self.trusting_until) = (0, at.now().saturating_add(OWN_EYES));
        }
        if self.awaits_success() {
            (self.news, self.owes_success) = (News { succeeded: true, ..News::default() }, false);
        }
    }

    /// While the fleet's circuit is open: until when, and whether this client may probe.
    pub(crate) fn open_ruling(&self) -> Option<(Nanos, bool)> {
        self.standing.filter(|ruling| ruling.open).map(|ruling| (ruling.until, ruling.lease))
    }

    pub(crate) fn use_lease(&mut self) {
        if let Some(ruling) = self.standing.as_mut().filter(|ruling| ruling.lease) {
            (ruling.lease, self.news.probed) = (false, true);
        }
    }

    /// The reporter's waker, if a report is due sooner than it expects.
    pub(crate) fn take_reporter(&mut self) -> Option<Waker> {
        let due = self.report_due();
        self.reporter.take_if(|(_, alarm)| due < *alarm).map(|(waker, _)| waker)
    }

    fn report_due(&self) -> Nanos {
        let tick_at = self.standing.map_or(NEVER, |ruling| ruling.tick_at);
        self.next_report.max(if self.news == News::default() { tick_at } else { 0 })
    }
}

/// The reporter must learn that there is no circuit left to report on.
impl Drop for Membership {
    fn drop(&mut self) {
        self.reporter.take().into_iter().for_each(|(waker, _)| waker.wake());
    }
}

impl Circuit {
    pub(crate) fn join(&mut self, at: &impl Moment, quorum: u32) -> Result<(), BadSetting> {
        let problem = format_args!("must be from 2 to {LARGEST_QUORUM}, not {quorum}");
        check((2..=LARGEST_QUORUM).contains(&quorum), "quorum", problem)?;
        check(self.is_patient(), "breaker", "must come from `Breaker::new` to join a fleet")?;
        check(!self.is_in_fleet(), "breaker", "has joined a fleet already")?;
        let fleet = self.fleet.insert(Box::default());
        (fleet.client, fleet.quorum) = (at.random(), quorum);
        Ok(())
    }

    pub(crate) fn is_in_fleet(&self) -> bool {
        self.fleet.is_some()
    }

    /// Returns the membership, to be dropped outside the lock.
    pub(crate) fn leave(&mut self, at: &impl Moment) -> Option<Box<Membership>> {
        self.lift_ruling(at);
        self.fleet.take()
    }

    pub(crate) fn hear(&mut self, at: &impl Moment, ruling: &[u8]) {
        let was_stale = self.is_stale(at);
        let (Some(fleet), Some(ruling)) = (&mut self.fleet, Ruling::decode(ruling)) else { return };
        let until = at.now().saturating_add(RULING_LIFE);
        let standing = |members, open, lease| {
            let mut standing = Standing { until, members, tick_at: NEVER, open, lease };
            standing.plan_tick(at);
            Some(standing)
        };
        match ruling {
            Ruling::Recovered => {
                fleet.standing = None;
                self.let_back_in(at);
            }
            Ruling::Suspect { members } => {
                self.lift_ruling(at);
                self.fleet.iter_mut().for_each(|f| f.standing = standing(members, false, false));
            }
            Ruling::Open { members, .. } if at.now() < fleet.trusting_until => {
                fleet.standing = standing(members, false, false);
            }
            Ruling::Open { members, leases, age, overloaded } => {
                fleet.standing = standing(members, true, at.random() % members < leases);
                let own_trip_lapsed = was_stale && matches!(self.stage, Stage::Probing { .. });
                if own_trip_lapsed || matches!(self.stage, Stage::Closed | Stage::Ramping { .. }) {
                    self.restart(Stage::probing(at, overloaded, true));
                }
                if let Stage::Probing { since, overloaded: is_overloaded, .. } = &mut self.stage {
                    *since = at.now().saturating_sub(age).min(*since);
                    *is_overloaded = overloaded;
                }
            }
        }
    }

    /// The report that is due, or else the time at which to ask again.
    pub(crate) fn report(
        &mut self,
        at: &impl Moment,
        waker: &mut Option<Waker>,
    ) -> Result<Vec<u8>, Nanos> {
        self.expire_ruling(at);
        let fleet = self.fleet.as_mut().ok_or(NEVER)?;
        // It waited for a store that was down, and would now pass for a fresh failure.
        if fleet.news.failed && at.now().saturating_sub(fleet.failed_at) >= EVIDENCE_LIFE {
            fleet.news = News::default();
        }
        let due = fleet.report_due();
        if at.now() < due {
            let reporter = waker.take().map(|waker| (waker, due));
            *waker = std::mem::replace(&mut fleet.reporter, reporter).map(|(waker, _)| waker);
            return Err(due);
        }
        fleet.next_report = at.now().saturating_add(BATCH);
        fleet.standing.iter_mut().for_each(|ruling| ruling.plan_tick(at));
        let (news, alerted) = (std::mem::take(&mut fleet.news), fleet.standing.is_some());
        Ok(Report { client: fleet.client, quorum: fleet.quorum, news, alerted }.encode())
    }

    pub(in crate::machine::circuit) fn expire_ruling(&mut self, at: &impl Moment) {
        let standing = self.fleet.as_ref().and_then(|fleet| fleet.standing);
        if standing.is_some_and(|ruling| at.now() >= ruling.until) {
            self.lift_ruling(at);
        }
    }

    /// Goes back to local rules. A circuit that had opened by itself stays open.
    fn lift_ruling(&mut self, at: &impl Moment) {
        let Some(fleet) = &mut self.fleet else { return };
        fleet.standing = None;
        if matches!(self.stage, Stage::Probing { imposed: true, .. }) {
            self.let_back_in(at);
        }
    }
}

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Wake, Waker};

use super::{At, PATIENT, ms};
use crate::machine::circuit::Circuit;
use crate::machine::circuit::fleet::log::Log;
use crate::machine::circuit::fleet::rules::Rules;
use crate::machine::circuit::fleet::wire::{News, Report, Ruling};
use crate::machine::{Admitter, Answer, Machine};
use crate::value::event::CircuitState;
use crate::value::time::NEVER;
use crate::value::verdict::Evidence::{Failure, Healthy};

const TICK: News = News { succeeded: false, failed: false, timed_out: false, probed: false };
const FAILED: News = News { failed: true, ..TICK };
const START: u64 = 60_000;

/// From a client that knows of the trouble, in a fleet of 1,000 with a quorum of 2.
fn tell(rules: &mut Rules, after: u64, client: u64, news: News) -> Option<Ruling> {
    rules.apply(ms(START + after), 1000, Report { client, quorum: 2, news, alerted: true })
}

/// Ten failures under suspicion.
fn suspicious() -> Rules {
    let mut rules = Rules::decode(&[]);
    (0..11).for_each(|client| _ = tell(&mut rules, 0, client, FAILED));
    rules
}

fn leases(ruling: Option<Ruling>) -> Option<u64> {
    let Ruling::Open { leases, overloaded: false, .. } = ruling? else { return None };
    Some(leases)
}

#[test]
fn it_opens_half_a_second_into_a_suspicion_that_has_not_lapsed() {
    for (after, expected) in [(499, None), (500, Some(100)), (1999, Some(100)), (2000, None)] {
        assert_eq!(leases(tell(&mut suspicious(), after, 0, TICK)), expected, "{after}");
    }
}

#[test]
fn the_state_holds_no_more_than_a_quorum_and_is_read_back() {
    let rules = suspicious();
    assert_eq!(rules.encode().len(), (7 + 2) * 8);
    assert_eq!(Rules::decode(&rules.encode()), rules);
}

#[test]
fn a_success_does_not_bring_the_next_ruling_forward() {
    let mut rules = suspicious();
    tell(&mut rules, 10, 0, News { succeeded: true, ..FAILED });
    assert_eq!(tell(&mut rules, 499, 1, FAILED), None);
    assert_eq!(tell(&mut rules, 500, 1, TICK), Some(Ruling::Suspect { members: 1000 }));
}

#[test]
fn leases_move_towards_two_probes_a_round() {
    for (probes, expected) in [(0, 125), (1, 112), (2, 100), (3, 90), (12, 50)] {
        let mut rules = suspicious();
        tell(&mut rules, 500, 0, TICK);
        (0..probes).for_each(|_| _ = tell(&mut rules, 600, 0, News { probed: true, ..TICK }));
        assert_eq!(leases(tell(&mut rules, 1000, 0, TICK)), Some(expected));
    }
}

#[test]
fn every_sixteenth_entry_shortens_the_log_and_a_full_one_takes_no_more() {
    let report = Report { client: 1, quorum: 2, news: TICK, alerted: false }.encode();
    let mut log = Log { folded: 1, ..Log::default() };
    for count in 1..=257 {
        log.append(START, 5, &report);
        let expected = (count % 16 == 15 || count >= 256).then_some(count.min(256) + 1);
        assert_eq!(log.review().map(|checkpoint| checkpoint.folded), expected);
    }
}

fn member() -> Circuit {
    let mut circuit = Circuit::patient();
    circuit.join(&At(0), 2).unwrap();
    circuit
}

fn next_report(circuit: &mut Circuit, now: u64) -> Result<(), u64> {
    circuit.report(&At(now), &mut None).map(drop)
}

#[test]
fn failures_are_reported_four_times_a_second() {
    let mut circuit = member();
    circuit.record(&At(0), 0, Failure);
    assert_eq!(next_report(&mut circuit, 0), Ok(()));
    circuit.record(&At(1), 0, Failure);
    assert_eq!([249, 250].map(|now| next_report(&mut circuit, now)), [Err(ms(250)), Ok(())]);
}

#[test]
fn a_member_shows_the_time_only_while_the_ruling_stands() {
    for (members, expected) in [(33, ms(1980)), (34, NEVER)] {
        let mut circuit = member();
        circuit.hear(&At(0), &Ruling::Suspect { members }.encode());
        assert_eq!(next_report(&mut circuit, 0), Err(expected));
    }
    // Its next turn would fall just as the ruling ends.
    let mut circuit = member();
    circuit.hear(&At(0), &Ruling::Suspect { members: 10 }.encode());
    assert_eq!([1400, 1401].map(|now| next_report(&mut circuit, now)), [Ok(()), Err(NEVER)]);
}

#[test]
fn for_a_second_a_member_trusts_its_own_probe_over_the_fleet() {
    let open = Ruling::Open { members: 1, leases: 1, age: 0, overloaded: false }.encode();
    for (now, expected) in [(999, CircuitState::HalfOpen), (1000, CircuitState::Open)] {
        let mut circuit = member();
        circuit.hear(&At(0), &open);
        let Answer::Go(probe) = circuit.admit(&At(0), PATIENT) else { panic!("it has the lease") };
        circuit.record(&At(0), probe, Healthy);
        circuit.hear(&At(now), &open);
        assert_eq!(circuit.state(), expected);
    }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn the_reporter_is_woken_only_by_news_or_by_the_end_of_the_circuit() {
    let (mut circuit, woken) = (member(), Arc::new(Woken::default()));
    let wait = |circuit: &mut Circuit| {
        circuit.report(&At(0), &mut Some(Waker::from(woken.clone()))).unwrap_err()
    };
    assert_eq!(wait(&mut circuit), NEVER);
    assert!(circuit.take_waker().is_none());
    circuit.record(&At(0), 0, Failure);
    assert!(circuit.take_waker().is_some());

    next_report(&mut circuit, 0).unwrap();
    wait(&mut circuit);
    assert!(!woken.0.load(SeqCst));
    drop(circuit);
    assert!(woken.0.load(SeqCst));
}

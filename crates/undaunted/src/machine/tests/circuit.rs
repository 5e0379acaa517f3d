use std::time::Duration;

use super::{At, NOBODY, PATIENT, ms};
use crate::machine::circuit::stored::{Settings, StoredCircuit};
use crate::machine::circuit::{CLOSED, Circuit, FREE_ENTRY};
use crate::machine::recovery::Recovery;
use crate::machine::trip::Trip;
use crate::machine::{Admitter, Answer, Backlog, Machine, Pass};
use crate::value::verdict::Evidence::{self, Failure, Healthy};

#[track_caller]
fn pass(circuit: &mut Circuit, now: u64) -> Pass {
    match circuit.admit(&At(now), PATIENT) {
        Answer::Go(pass) => pass,
        other => panic!("{other:?}"),
    }
}

fn attempt(circuit: &mut Circuit, now: u64, evidence: Evidence) {
    let pass = pass(circuit, now);
    circuit.record(&At(now), pass, evidence);
}

fn textbook(failures: u32, probes: u32) -> Circuit {
    let recovery = Recovery::Timed { open_for: ms(100), max_open_for: ms(100), probes };
    Circuit::new(Trip::run(failures, 0), recovery)
}

/// Half-open from 4 s with both places taken, and the pass of an earlier probe that is still out.
fn full_ramp() -> (Circuit, Pass) {
    let mut circuit = Circuit::patient();
    (1..=10).for_each(|turn| attempt(&mut circuit, turn * 100, Failure));
    let slow_probe = pass(&mut circuit, 2500);
    attempt(&mut circuit, 4000, Healthy);
    _ = [pass(&mut circuit, 4000), pass(&mut circuit, 4000)];
    (circuit, slow_probe)
}

#[test]
fn a_late_probe_frees_no_place_in_the_ramp() {
    let (mut circuit, slow_probe) = full_ramp();
    circuit.record(&At(4100), slow_probe, Evidence::None);
    assert_eq!(circuit.admit(&At(4100), PATIENT), Answer::WaitUntil(ms(5500)));
    assert_eq!(circuit.refusal(&At(4100), NOBODY).retry_after, ms(1400));
}

#[test]
fn a_place_that_a_stuck_ramp_gained_is_kept() {
    let (mut circuit, _) = full_ramp();
    attempt(&mut circuit, 5500, Evidence::None);
    pass(&mut circuit, 5501);
    assert_eq!(circuit.admit(&At(5501), PATIENT), Answer::WaitUntil(ms(7001)));
}

#[test]
fn ten_thousand_calls_may_wait() {
    let patience = |len| Circuit::patient().arrive(&At(0), Backlog { len, ..NOBODY }, 7);
    assert_eq!([9_999, 10_000].map(patience), [7, 0]);
}

#[test]
fn a_second_probe_is_due_while_the_first_is_out() {
    let mut circuit = textbook(1, 2);
    attempt(&mut circuit, 0, Failure);
    circuit.catch_up(&At(100), NOBODY);
    pass(&mut circuit, 100);
    assert_eq!(circuit.next_probe(&At(100)), 0);
}

#[test]
fn a_textbook_circuit_lets_calls_in_without_the_lock_after_a_failure() {
    let mut circuit = textbook(2, 1);
    attempt(&mut circuit, 0, Failure);
    assert_eq!(circuit.summary(), CLOSED | FREE_ENTRY);
}

#[test]
fn a_fork_watches_for_slow_answers_too() {
    let mut circuit = textbook(1, 1);
    circuit.slow = 7;
    assert_eq!(circuit.fresh().slow, 7);
}

#[test]
fn a_stored_counter_with_no_room_to_grow_starts_again() {
    let mut stored = StoredCircuit { latest_pass: 1 << 63, ..StoredCircuit::default() };
    _ = stored.admit(Duration::ZERO, Settings { trip_after: 1, open_for: Duration::MAX });
    assert_eq!(stored.latest_pass, 0);
}

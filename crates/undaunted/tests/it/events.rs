//! What listeners, snapshots and logs are told.

use undaunted::CircuitState::{Closed, Open};
use undaunted::{Attempt, Breaker, Event, Policy, TestClock, Verdict};

use crate::support::{Log, doubling, once, record, secs};

fn succeed_at(policy: &Policy, lucky: u32) {
    let run = |attempt: Attempt| if attempt.number() == lucky { Ok(()) } else { Err("hunter2") };
    _ = policy.retry_blocking_with(run).call();
}

fn three_attempts() -> Policy {
    doubling().max_attempts(3).breaker(Breaker::consecutive(3, secs(60))).clock(&TestClock::new())
}

#[test]
fn a_policy_tells_of_retries_recoveries_transitions_and_give_ups() {
    let log = Log::new();
    let heard = log.clone();
    let policy = three_attempts().on_event(move |event: &Event| heard.push(format!("{event:?}")));
    let retry = |attempt| {
        format!(
            "Retry {{ attempt: {attempt}, limit: Some(3), failure: Transient, delay: {attempt}s }}"
        )
    };
    succeed_at(&policy, 1);
    assert_eq!(log.len(), 0);
    succeed_at(&policy, 2);
    assert_eq!(log.take(), [&retry(1), "Recovered { attempts: 2 }"]);
    succeed_at(&policy, 9);
    let ending =
        ["Circuit { from: Closed, to: Open }", "GiveUp { reason: Exhausted, attempts: 3 }"];
    assert_eq!(log.take(), [&retry(1), &retry(2), ending[0], ending[1]]);
    succeed_at(&policy, 1);
    assert_eq!(log.take(), ["GiveUp { reason: CircuitOpen, attempts: 0 }"]);
}

#[test]
fn each_listener_of_a_shared_breaker_hears_a_transition_once() {
    let (breaker, logs) = (Breaker::consecutive(1, secs(60)), [(); 4].map(|()| Log::new()));
    let first = once().on_event(logs[0].transitions()).breaker(breaker.clone());
    let _derived = first.clone().name("derived").on_event(logs[1].transitions());
    let _other = once().breaker(breaker.clone()).on_event(logs[2].transitions());
    drop(once().breaker(breaker.clone()).on_event(logs[3].transitions()));
    record(&breaker, 1, Verdict::transient());
    assert_eq!(logs.map(|log| log.take()), [vec![Open], vec![Open], vec![Open], vec![]]);
}

#[test]
fn a_fork_keeps_the_listeners_and_the_settings_but_not_the_state() {
    let log = Log::new();
    let heard = log.clone();
    let policy = three_attempts().on_event(move |event| {
        if let Event::Circuit { to, .. } = event {
            heard.push(*to);
        }
    });
    succeed_at(&policy, 9);
    let fork = policy.fork();
    assert_eq!((fork.limits(), fork.is_healthy()), (policy.limits(), true));
    succeed_at(&fork, 9);
    assert_eq!(log.take(), [Open, Open]);
}

#[test]
fn a_snapshot_shows_the_parts_that_a_policy_has() {
    let parts = |policy: &Policy| {
        let guard = policy.snapshot();
        (guard.circuit, guard.next_probe, guard.tokens, guard.rate, guard.waiting)
    };
    assert_eq!(parts(&Policy::new()), (None, None, None, None, 0));
    assert_eq!(parts(&Policy::guarded()), (Some(Closed), None, Some(10.0), None, 0));
    assert_eq!(parts(&Policy::guarded().breaker(None).budget(None)), parts(&Policy::new()));
    let policy = three_attempts().budget(undaunted::Budget::new());
    succeed_at(&policy, 9);
    assert_eq!(parts(&policy), (Some(Open), Some(secs(60)), Some(8.0), None, 0));
}

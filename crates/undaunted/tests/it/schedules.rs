//! Properties of every backoff, and the contention experiment.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use undaunted::{Attempts, Backoff, Jitter, Policy, TestClock};

use crate::support::{ms, secs};

const JITTERS: [Jitter; 5] =
    [Jitter::None, Jitter::Full, Jitter::Equal, Jitter::Additive, Jitter::Decorrelated];

fn endless(backoff: Backoff, seed: u64) -> Policy {
    Policy::new().unlimited_attempts().backoff(backoff).seed(seed).clock(&TestClock::new())
}

/// Fails once more, and returns the wait that the engine chose.
fn next_wait(call: &mut Attempts<'_, (), ()>) -> Duration {
    let mut wait = None;
    _ = call.run_blocking(|_| Err(())).on_retry(|retry| wait = Some(retry.delay())).call();
    wait.unwrap()
}

fn waits(policy: &Policy, count: usize) -> Vec<Duration> {
    let mut call = policy.attempts();
    (0..count).map(|_| next_wait(&mut call)).collect()
}

/// From nanoseconds to years, evenly over the magnitudes.
fn any_duration() -> impl Strategy<Value = Duration> {
    (any::<u64>(), 8..64).prop_map(|(bits, shift)| Duration::from_nanos(bits >> shift))
}

/// A backoff that never shrinks, with no jitter, and its first delay and cap.
fn any_backoff() -> impl Strategy<Value = (Backoff, Duration, Duration)> {
    let factor = prop_oneof![1.0..4.0, Just(1.0), Just(1e300)];
    (0..6, any_duration(), any_duration(), any_duration(), factor).prop_map(
        |(shape, first, step, room, factor)| {
            let backoff = match shape {
                0 => Backoff::constant(first),
                1 => Backoff::linear(first, step),
                2 => Backoff::exponential(first).factor(factor),
                3 => Backoff::fibonacci(first),
                4 => Backoff::list([first, first + step, Duration::MAX]),
                _ => Backoff::from_fn(move |retry| first * retry),
            };
            (backoff.max_delay(first + room).jitter(Jitter::None), first, first + room)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn plain_waits_grow_from_the_first_delay_to_the_cap((backoff, first, cap) in any_backoff()) {
        let waits = waits(&endless(backoff, 0), 150);
        prop_assert!(waits[0] == first && waits.is_sorted() && waits[149] <= cap, "{waits:?}");
    }

    #[test]
    fn each_jitter_keeps_to_its_range((backoff, first, cap) in any_backoff(), seed: u64) {
        let half = |time: Duration| Duration::from_nanos(time.as_nanos() as u64 / 2);
        let plain = waits(&endless(backoff.clone(), 0), 40);
        for jitter in JITTERS {
            let policy = endless(backoff.clone().jitter(jitter), seed);
            let mut previous = first;
            for ((wait, &d), shown) in waits(&policy, 40).into_iter().zip(&plain).zip(policy.schedule()) {
                let range = match jitter {
                    Jitter::None => d..=d,
                    Jitter::Full => Duration::ZERO..=d,
                    Jitter::Equal => half(d)..=d,
                    Jitter::Additive if 2 * d <= cap => d..=2 * d,
                    Jitter::Decorrelated if first < cap => first..=cap.min(3 * previous),
                    Jitter::Additive | Jitter::Decorrelated => half(cap)..=cap,
                };
                prop_assert!(range.contains(&wait), "{jitter:?}: {wait:?} is outside {range:?}");
                prop_assert!(shown.contains(&wait), "{jitter:?}: {wait:?} is outside {shown:?}");
                prop_assert!(*shown.end() <= cap);
                previous = wait;
            }
        }
    }

    #[test]
    fn a_call_keeps_to_its_limits(
        (backoff, ..) in any_backoff(),
        jitter in proptest::sample::select(&JITTERS[..]),
        attempts in 1..40u32,
        deadline in any_duration(),
    ) {
        let clock = TestClock::new();
        let policy = Policy::new().max_attempts(attempts).backoff(backoff.jitter(jitter));
        let policy = policy.deadline(deadline).seed(1).clock(&clock);
        let mut hooks = 0;
        let call = policy.retry_blocking(|| Err::<(), _>(())).on_retry(|_| hooks += 1).call();
        let made = call.unwrap_err().attempts();
        prop_assert!(made <= attempts && clock.elapsed() <= deadline);
        prop_assert_eq!(hooks, made.saturating_sub(1));
        prop_assert_eq!(policy.schedule().count() as u32, attempts - 1);
    }
}

#[test]
fn the_default_schedules() {
    let ranges = |policy: Policy| -> Vec<_> {
        policy.schedule().map(|wait| (wait.start().as_millis(), wait.end().as_millis())).collect()
    };
    assert_eq!(ranges(Policy::new()), [(500, 1000), (1000, 2000), (2000, 4000), (4000, 8000)]);
    assert_eq!(ranges(Policy::guarded()), [(125, 250), (375, 750), (1125, 2250), (3375, 6750)]);
    assert_eq!(ranges(Policy::new().max_attempts(50))[48], (15_000, 30_000));
    assert_eq!(ranges(Policy::guarded().max_attempts(50))[48], (5000, 10_000));
}

#[test]
fn waits_at_the_cap_stay_spread() {
    let cap = secs(30);
    for jitter in &JITTERS[1..] {
        for first in [secs(1), cap] {
            let policy = endless(Backoff::exponential(first).jitter(*jitter), 3);
            let mut counts = [0; 100];
            for wait in &waits(&policy, 10_020)[20..] {
                assert!(*wait <= cap);
                counts[((wait.div_duration_f64(cap) * 100.0) as usize).min(99)] += 1;
            }
            assert!(counts.iter().all(|&count| count < 500), "{jitter:?}: {counts:?}");
        }
    }
}

#[test]
fn a_seed_repeats_a_run_and_nothing_else_does() {
    let run = |seed| waits(&endless(Backoff::exponential(secs(1)), seed), 8);
    assert_eq!(run(1), run(1));
    let distinct: HashSet<_> = [run(1), run(2)].concat().into_iter().collect();
    assert_eq!(distinct.len(), 16);

    let seeded = endless(Backoff::exponential(secs(1)), 1);
    assert_ne!(waits(&seeded, 8), waits(&seeded, 8), "calls under one policy keep apart");

    // A forked process starts with a copy of its parent's generator.
    let unseeded = Policy::new().unlimited_attempts().backoff(Backoff::exponential(ms(1) / 10));
    let after_fork = || {
        fastrand::seed(1);
        waits(&unseeded, 4)
    };
    assert_ne!(after_fork(), after_fork());
}

/// Each of 100 clients reads a version and then writes, until its write finds that version
/// unchanged. Returns the number of writes.
fn contend(policy: &Policy, random: &mut fastrand::Rng) -> u32 {
    // A message takes |Normal(10, 2)| ms, here in nanoseconds.
    let mut message = || {
        let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
        ((10.0 + 2.0 * radius * (std::f64::consts::TAU * random.f64()).cos()).abs() * 1e6) as u64
    };
    let mut clients: Vec<_> = (0..100).map(|_| policy.attempts()).collect();
    // What reaches the server: when, from whom and, for a write, the version that was read.
    let mut arrivals: BinaryHeap<_> = (0..100).map(|id| Reverse((message(), id, None))).collect();
    let (mut version, mut writes) = (0, 0);
    while let Some(Reverse((now, id, read))) = arrivals.pop() {
        let next = now + message() + message();
        writes += u32::from(read.is_some());
        match read {
            None => arrivals.push(Reverse((next, id, Some(version)))),
            Some(read) if read == version => version += 1,
            Some(_) => {
                let wait = next_wait(&mut clients[id]).as_nanos() as u64;
                arrivals.push(Reverse((next + wait, id, None)));
            }
        }
    }
    writes
}

/// The experiment and the figures of the AWS Architecture Blog's "Exponential Backoff And Jitter".
#[test]
fn contention_is_within_three_percent_of_the_reference() {
    let from = |first, jitter| Backoff::exponential(ms(first)).max_delay(secs(2)).jitter(jitter);
    for (name, backoff, reference) in [
        ("no backoff", Backoff::none(), 2432.0),
        ("no jitter", from(10, Jitter::None), 1843.0),
        ("equal", from(10, Jitter::Equal), 811.0),
        ("full", from(10, Jitter::Full), 797.0),
        ("decorrelated", from(5, Jitter::Decorrelated), 996.0),
    ] {
        let (policy, mut random) = (endless(backoff, 1), fastrand::Rng::with_seed(1));
        let mean = f64::from((0..100).map(|_| contend(&policy, &mut random)).sum::<u32>()) / 100.0;
        println!("{name}: {mean} writes, against {reference}");
        assert!((mean / reference - 1.0).abs() <= 0.03, "{name}: {mean}");
    }
}

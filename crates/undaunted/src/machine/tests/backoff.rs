use std::time::Duration;

use crate::machine::backoff::{Backoff, Jitter, between};
use crate::value::time::{NEVER, SECOND};

#[test]
fn every_growing_shape_holds_its_cap_up_to_the_last_retry() {
    let (second, cap) = (Duration::from_secs(1), Duration::from_secs(300));
    for shape in
        [Backoff::exponential(second), Backoff::linear(second, cap), Backoff::fibonacci(second)]
    {
        let capped = shape.clone().max_delay(cap).jitter(Jitter::None);
        for retry in [64, 129, 1025, 1 << 31, (1 << 31) + 1, u32::MAX] {
            assert_eq!(capped.range(retry, 0), (300 * SECOND, 300 * SECOND));
        }
        let uncapped = shape.max_delay(Duration::MAX);
        for jitter in [Jitter::Equal, Jitter::Additive] {
            assert_eq!(uncapped.clone().jitter(jitter).range(u32::MAX, NEVER), (NEVER / 2, NEVER));
        }
        for jitter in [Jitter::Full, Jitter::Decorrelated] {
            assert!(
                uncapped.clone().jitter(jitter).draw(u32::MAX, NEVER, || u64::MAX) >= NEVER - 1
            );
        }
    }
    assert_eq!(Backoff::exponential(Duration::ZERO).range(u32::MAX, 0), (0, 0));
}

#[test]
fn a_draw_can_reach_both_ends() {
    assert_eq!([0, u64::MAX].map(|random| between(4, 5, random)), [4, 5]);
}

#[test]
fn fibonacci_is_capped_until_told_otherwise() {
    assert_eq!(Backoff::fibonacci(Duration::from_secs(1)).range(20, 0).1, 30 * SECOND);
}

#[test]
fn a_users_function_prints_as_a_gap() {
    assert!(format!("{:?}", Backoff::from_fn(|_| Duration::ZERO)).contains("Custom(..)"));
}

//! Retry numbers that no test could count up to.

use std::time::Duration;

use super::backoff::{Backoff, Jitter};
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

use super::{At, PATIENT, ms};
use crate::machine::pace::{Pace, UNCOUNTED};
use crate::machine::rate_finder::RateFinder;
use crate::machine::{Admitter, Answer, Applicant, Machine};
use crate::value::time::Nanos;
use crate::value::verdict::Evidence::{Busy, Healthy};

/// It began at 0 and has seen these answers by `now`, the last of them throttled.
fn finder(accepted: u32, throttled: u32, now: u64) -> RateFinder {
    let mut finder = RateFinder::new(0);
    (0..accepted).for_each(|_| finder.succeeded(ms(now)));
    (0..throttled).for_each(|_| finder.throttled(ms(now)));
    finder.sent(ms(now));
    finder
}

#[track_caller]
fn assert_near(time: f64, millis: f64) {
    assert!((time / 1e6 - millis).abs() < 1e-3, "{} ms, not {millis}", time / 1e6);
}

#[test]
fn the_estimate_covers_two_seconds_or_sixteen_answers() {
    assert_near(finder(9, 1, 1000).gap(), 100.0);
    // Half is forgotten, which leaves 2 s and 19 accepted.
    let mut busy = finder(38, 26, 4000);
    assert_near(busy.gap(), 100.0);
    // And half again, which still leaves 16 answers.
    busy.sent(ms(14_000));
    assert_near(busy.gap(), 6000.0 / 10.5);
    // Only 16 of these 32 answers can go.
    assert_near(finder(18, 14, 8000).gap(), 400.0);
}

#[test]
fn the_rate_doubles_once_after_eight_successes_and_a_fifth_of_a_second() {
    for (successes, calm, speed) in
        [(8, 200, 2.0), (30, 900, 2.0), (4, 900, 2f64.sqrt()), (8, 100, 2f64.sqrt())]
    {
        let mut finder = finder(9, 1, 1000);
        (0..successes).for_each(|_| finder.succeeded(ms(1000 + calm)));
        assert_near(finder.gap(), 1000.0 / f64::from(10 + successes) / speed);
    }
}

#[test]
fn headroom_shrinks_with_each_attempt_and_is_wide_at_the_last_chance() {
    let finder = finder(9, 1, 1000);
    let due = |attempts, gives_up_at: Nanos| {
        finder.due(Applicant { attempts, since: ms(600), gives_up_at }) as f64
    };
    for (attempts, headroom) in [(0, 1.6), (1, 1.45), (2, 1.25), (3, 1.1), (9, 1.1)] {
        assert_near(due(attempts, ms(9000)), 1000.0 + 100.0 / headroom);
    }
    // The last quarter of its wait begins at 1020 ms, or has begun.
    assert_near(due(0, ms(1160)), 1020.0);
    assert_near(due(0, ms(1100)), 1010.0);
    assert_near(due(1, ms(1100)), 1000.0 + 100.0 / 1.45);
}

#[test]
fn each_throttled_answer_puts_off_the_end_of_pacing() {
    for (throttled_at, paced) in [(0, false), (1, true)] {
        let mut pace = Pace::default();
        pace.record(&At(0), UNCOUNTED, Busy);
        pace.record(&At(throttled_at), UNCOUNTED, Busy);
        pace.record(&At(2000), UNCOUNTED, Healthy);
        pace.drained(&At(2000));
        assert_eq!(pace.gap().is_some(), paced);
    }
}

#[test]
fn a_late_send_catches_up_by_two_milliseconds_in_a_fork_too() {
    let mut pace = Pace::default();
    pace.limits.gap = Some(ms(10));
    let mut pace = pace.fresh();
    assert_eq!(pace.admit(&At(100), PATIENT), Answer::Go(UNCOUNTED));
    assert_eq!(pace.admit(&At(100), PATIENT), Answer::WaitUntil(ms(108)));
}

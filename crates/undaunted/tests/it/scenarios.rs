//! One table of calls, each run through the async, blocking and loop forms.

use undaunted::Reason::*;
use undaunted::{Backoff, Jitter, Policy, Verdict};

use crate::forms::Answer::{Fail, FailAfter, Hang, Status};
use crate::forms::{ASYNC_FORMS, DOWN, EVERY_FORM, Judge, NOT_FOUND, OK, Rig, WORKING};
use crate::support::{doubling, ms, secs};

#[test]
fn a_first_success_is_returned_at_once() {
    Rig::each(EVERY_FORM, async |rig| {
        let call = rig.alone(Policy::guarded(), Judge::Nothing, &[OK]).await;
        assert!(call.gave(200, &[0]).at(0).waits.is_empty());
    });
}

#[test]
fn failures_are_retried_until_a_success() {
    Rig::each(EVERY_FORM, async |rig| {
        let call = rig.alone(doubling(), Judge::Nothing, &[DOWN, NOT_FOUND, OK]).await;
        call.gave(200, &[0, 1000, 3000]).at(3000);
    });
}

#[test]
fn three_attempts_are_three_calls_two_waits_and_two_hooks() {
    Rig::each(EVERY_FORM, async |rig| {
        for policy in [doubling().max_attempts(3), doubling().max_retries(2)] {
            let call = rig.alone(policy, Judge::Nothing, &[DOWN]).await;
            call.failed(Exhausted, &[0, 1000, 3000]).at(3000).keeping(Some(3));
            assert_eq!(call.waits, [1000, 2000]);
        }
        let call = rig.alone(doubling().max_retries(0), Judge::Nothing, &[DOWN]).await;
        call.failed(Exhausted, &[0]).at(0);
    });
}

#[test]
fn each_shape_waits_as_it_says() {
    Rig::each(EVERY_FORM, async |rig| {
        let exact = |first| Backoff::exponential(first).jitter(Jitter::None);
        for (backoff, waits) in [
            (Backoff::none(), [0; 5]),
            (Backoff::constant(ms(70)), [70; 5]),
            (Backoff::linear(secs(1), secs(1)), [1000, 2000, 3000, 4000, 5000]),
            (exact(ms(50)), [50, 100, 200, 400, 800]),
            (exact(ms(16)).factor(1.5).max_delay(ms(60)), [16, 24, 36, 54, 60]),
            (exact(secs(10)), [10_000, 20_000, 30_000, 30_000, 30_000]),
            (exact(secs(60)), [60_000; 5]),
            (Backoff::fibonacci(ms(10)), [10, 10, 20, 30, 50]),
            (Backoff::list([ms(5), ms(0), ms(9)]), [5, 0, 9, 9, 9]),
            (Backoff::from_fn(|n| ms((n * n).into())).max_delay(ms(20)), [1, 4, 9, 16, 20]),
        ] {
            let policy = Policy::new().max_attempts(6).backoff(backoff);
            let call = rig.alone(policy, Judge::Nothing, &[DOWN]).await;
            assert_eq!(call.at(waits.iter().sum()).waits, waits);
        }
    });
}

#[test]
fn unlimited_attempts_keep_to_the_cap() {
    Rig::each(EVERY_FORM, async |rig| {
        let backoff = Backoff::exponential(secs(1)).max_delay(secs(300)).jitter(Jitter::None);
        let policy = Policy::new().unlimited_attempts().backoff(backoff);
        let script = [[DOWN; 129].as_slice(), &[OK]].concat();
        let waits = rig.alone(policy, Judge::Nothing, &script).await.waits;
        let seconds = [1, 2, 3, 4, 64, 129].map(|retry| waits[retry - 1] / 1000);
        assert_eq!(seconds, [1, 2, 4, 8, 300, 300]);
    });
}

#[test]
fn a_wait_that_would_cross_the_deadline_is_not_begun() {
    Rig::each(EVERY_FORM, async |rig| {
        let call = rig.alone(doubling().deadline(secs(5)), Judge::Nothing, &[DOWN]).await;
        call.failed(Deadline, &[0, 1000, 3000]).at(3000).keeping(Some(3));
        assert_eq!(call.waits, [1000, 2000]);
    });
}

#[test]
fn the_deadline_covers_attempts_too() {
    Rig::each(EVERY_FORM, async |rig| {
        let slow = FailAfter(ms(1500), Verdict::transient());
        let call = rig.alone(doubling().deadline(secs(5)), Judge::Nothing, &[slow]).await;
        call.failed(Deadline, &[0, 2500]).at(4000);
        let call = rig.alone(doubling().deadline(ms(0)), Judge::Nothing, &[OK]).await;
        call.failed(Deadline, &[]).keeping(None);
    });
}

#[test]
fn the_deadline_cuts_an_attempt_off_and_keeps_the_error_before_it() {
    Rig::each(ASYNC_FORMS, async |rig| {
        let policy = || doubling().deadline(secs(5)).attempt_timeout(secs(20));
        let call = rig.alone(policy(), Judge::Nothing, &[Hang]).await;
        call.failed(Deadline, &[0]).at(5000).keeping(None);
        let call = rig.alone(policy(), Judge::When, &[DOWN, Hang]).await;
        call.failed(Deadline, &[0, 1000]).at(5000).keeping(Some(1));
    });
}

#[test]
fn a_timeout_is_retried_unless_the_call_has_a_classifier() {
    Rig::each(ASYNC_FORMS, async |rig| {
        let policy = || doubling().attempt_timeout(secs(2));
        for judge in [Judge::Nothing, Judge::Until, Judge::WhenAndTimeouts] {
            rig.alone(policy(), judge, &[Hang, OK]).await.gave(200, &[0, 3000]);
        }
        for judge in [Judge::When, Judge::Classify, Judge::Status] {
            let call = rig.alone(policy(), judge, &[Hang, OK]).await;
            call.failed(TimedOut, &[0]).at(2000);
            assert!(call.error().to_string().contains("`retry_timeouts()`"));
        }
    });
}

#[test]
fn a_classifier_ends_the_call_with_its_reason() {
    Rig::each(EVERY_FORM, async |rig| {
        for (judge, verdict, reason) in [
            (Judge::When, Verdict::permanent(), Permanent),
            (Judge::Classify, Verdict::permanent(), Permanent),
            (Judge::Classify, Verdict::success(), Permanent),
            (Judge::Classify, Verdict::fatal(), Fatal),
            (Judge::Classify, Verdict::throttled().without_retry(), Fatal),
        ] {
            let call = rig.alone(doubling(), judge, &[DOWN, Fail(verdict), OK]).await;
            call.failed(reason, &[0, 1000]).at(1000).keeping(Some(2));
        }
    });
}

#[test]
fn every_retried_verdict_is_retried() {
    Rig::each(EVERY_FORM, async |rig| {
        let script = [Verdict::timed_out(), Verdict::throttled(), Verdict::not_ready()].map(Fail);
        let call = rig.alone(doubling(), Judge::Classify, &[&script[..], &[OK]].concat()).await;
        call.gave(200, &[0, 1000, 3000, 7000]);
    });
}

#[test]
fn a_hint_is_added_to_the_backoff_and_changes_nothing_else() {
    Rig::each(EVERY_FORM, async |rig| {
        for (hint, sent_at) in [(0, [0, 1000, 3000]), (10, [0, 11_000, 23_000])] {
            let busy = Fail(Verdict::throttled().after(secs(hint)));
            let call = rig.alone(doubling().max_attempts(3), Judge::Classify, &[busy]).await;
            call.failed(Exhausted, &sent_at).at(sent_at[2]);
            assert_eq!(call.error().retry_after(), Some(secs(hint)));
        }
    });
}

#[test]
fn a_hint_that_is_too_long_ends_the_call_at_once() {
    Rig::each(EVERY_FORM, async |rig| {
        for (policy, hint, reason) in [
            (doubling(), secs(30 * 60), HintTooLong),
            (doubling(), ms(120_001), HintTooLong),
            (doubling().max_hint(secs(3)), secs(4), HintTooLong),
            (doubling().deadline(secs(20)), secs(30), Deadline),
        ] {
            let busy = Fail(Verdict::throttled().after(hint));
            let call = rig.alone(policy, Judge::Classify, &[busy]).await;
            call.failed(reason, &[0]).at(0).keeping(Some(1));
            assert_eq!(call.error().retry_after(), Some(hint));
        }
        let longest = Fail(Verdict::throttled().after(secs(120)));
        rig.alone(doubling(), Judge::Classify, &[longest, OK]).await.gave(200, &[0, 121_000]);
    });
}

#[test]
fn polling_repeats_until_the_value_is_ready() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = || doubling().max_attempts(3);
        let sent_at = [0, 1000, 3000];
        rig.alone(policy(), Judge::Until, &[WORKING, DOWN, OK]).await.gave(200, &sent_at);
        let call = rig.alone(policy(), Judge::Until, &[DOWN, WORKING]).await;
        call.failed(Exhausted, &sent_at).keeping(None);
        rig.alone(policy(), Judge::UntilOrLast, &[WORKING]).await.gave(202, &sent_at);
        let call = rig.alone(policy(), Judge::UntilOrLast, &[WORKING, DOWN]).await;
        call.failed(Exhausted, &sent_at).keeping(Some(3));
    });
}

#[test]
fn a_failure_that_came_as_ok_goes_back_as_ok() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = || doubling().max_attempts(2);
        rig.alone(policy(), Judge::Status, &[Status(503), OK]).await.gave(200, &[0, 1000]);
        rig.alone(policy(), Judge::Status, &[Status(503)]).await.gave(503, &[0, 1000]);
    });
}

#[test]
fn an_earlier_answer_does_not_stand_in_for_an_attempt_that_was_cut_off() {
    Rig::each(ASYNC_FORMS, async |rig| {
        let policy = doubling().deadline(secs(5));
        rig.alone(policy, Judge::Status, &[Status(503), Hang]).await.failed(Deadline, &[0, 1000]);
    });
}

#[test]
fn progress_or_a_healthy_run_renews_the_allowance_and_the_backoff() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = || doubling().max_attempts(3);
        let further = Fail(Verdict::transient().with_progress());
        let call = rig.alone(policy(), Judge::Classify, &[DOWN, DOWN, further, DOWN]).await;
        call.failed(Exhausted, &[0, 1000, 3000, 4000, 6000]);

        let script = [DOWN, DOWN, FailAfter(secs(60), Verdict::transient()), DOWN];
        let call = rig.alone(policy().reset_after(secs(60)), Judge::Nothing, &script).await;
        call.failed(Exhausted, &[0, 1000, 3000, 64_000, 66_000]);
        let call = rig.alone(policy().reset_after(secs(61)), Judge::Nothing, &script).await;
        call.failed(Exhausted, &[0, 1000, 3000]);
    });
}

//! The table goes on with calls that share a breaker, a budget or a pacer, one after another.

use undaunted::CircuitState::{Closed, HalfOpen, Open};
use undaunted::Reason::*;
use undaunted::{Backoff, Breaker, Budget, Pacer, Policy, Verdict};

use crate::forms::Answer::{Fail, FailAfter, Hang};
use crate::forms::{ASYNC_FORMS, Answer, DOWN, EVERY_FORM, Judge, NOT_FOUND, OK, Rig, WORKING};
use crate::support::{doubling, ms, once, secs};

const BUSY: Answer = Fail(Verdict::throttled());

fn textbook() -> Breaker {
    Breaker::consecutive(5, secs(60))
}

/// Retries at once, as often as the budget allows.
fn budgeted(budget: Budget) -> Policy {
    Policy::new().unlimited_attempts().backoff(Backoff::none()).budget(budget)
}

async fn repeat(rig: &Rig, policy: &Policy, calls: u32, answer: Answer) {
    for _ in 0..calls {
        assert_eq!(rig.call(policy, Judge::Classify, &[answer]).await.sent_at.len(), 1);
    }
}

#[test]
fn five_failures_open_the_circuit_until_a_probe_succeeds() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = rig.timed(once().breaker(textbook()));
        repeat(rig, &policy, 5, DOWN).await;
        for probe in [DOWN, OK] {
            let refused = rig.call(&policy, Judge::Nothing, &[OK]).await;
            refused.failed(CircuitOpen, &[]).at(0);
            assert_eq!(refused.error().retry_after(), Some(secs(60)));
            rig.idle(ms(59_999)).await;
            rig.call(&policy, Judge::Nothing, &[OK]).await.failed(CircuitOpen, &[]);
            rig.idle(ms(1)).await;
            assert_eq!(policy.snapshot().circuit, Some(HalfOpen));
            repeat(rig, &policy, 1, probe).await;
        }
        assert_eq!(policy.snapshot().circuit, Some(Closed));
    });
}

#[test]
fn a_success_ends_a_run_of_failures_and_throttling_does_not() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = rig.timed(once().breaker(textbook()));
        for (calls, answer) in [(4, DOWN), (1, OK), (4, DOWN), (20, BUSY)] {
            repeat(rig, &policy, calls, answer).await;
        }
        assert_eq!(policy.snapshot().circuit, Some(Closed));
        repeat(rig, &policy, 1, Fail(Verdict::fatal())).await;
        assert_eq!(policy.snapshot().circuit, Some(Open));
    });
}

#[test]
fn any_prompt_answer_is_a_healthy_probe() {
    Rig::each(EVERY_FORM, async |rig| {
        for answer in [NOT_FOUND, BUSY, Fail(Verdict::not_ready())] {
            let policy = rig.timed(once().breaker(textbook()));
            repeat(rig, &policy, 5, DOWN).await;
            rig.idle(secs(60)).await;
            repeat(rig, &policy, 1, answer).await;
            assert_eq!(policy.snapshot().circuit, Some(Closed));
        }
    });
}

#[test]
fn a_request_that_is_wrong_never_opens_the_circuit() {
    Rig::each(EVERY_FORM, async |rig| {
        for policy in [Policy::guarded(), doubling().breaker(textbook())] {
            let policy = rig.timed(policy);
            for judge in [Judge::Classify, Judge::When] {
                for _ in 0..30 {
                    rig.call(&policy, judge, &[NOT_FOUND]).await.failed(Permanent, &[0]);
                    rig.idle(ms(50)).await;
                }
            }
            assert!(policy.is_healthy());
        }
    });
}

#[test]
fn calls_that_hang_until_their_deadline_open_the_circuit() {
    Rig::each(ASYNC_FORMS, async |rig| {
        for (policy, calls) in [(doubling().breaker(textbook()), 5), (Policy::guarded(), 10)] {
            let policy = rig.timed(policy.deadline(secs(30)));
            repeat(rig, &policy, calls, Hang).await;
            rig.call(&policy, Judge::Nothing, &[OK]).await.failed(CircuitOpen, &[]).at(0);
        }
    });
}

#[test]
fn an_attempt_that_had_only_the_rest_of_the_deadline_is_no_evidence() {
    Rig::each(ASYNC_FORMS, async |rig| {
        let breaker = Breaker::consecutive(2, secs(60));
        let policy = rig.timed(doubling().deadline(secs(5)).breaker(breaker));
        rig.call(&policy, Judge::Nothing, &[DOWN, Hang]).await.failed(Deadline, &[0, 1000]);
        assert_eq!(policy.snapshot().circuit, Some(Closed));
    });
}

#[test]
fn a_retry_does_not_wait_for_a_circuit_that_will_still_be_open() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = |open_for| doubling().breaker(Breaker::consecutive(2, open_for));
        let call = rig.alone(policy(secs(60)), Judge::Nothing, &[DOWN]).await;
        call.failed(CircuitOpen, &[0, 1000]).at(1000).keeping(Some(2));
        let call = rig.alone(policy(secs(2)), Judge::Nothing, &[DOWN, DOWN, OK]).await;
        call.gave(200, &[0, 1000, 3000]);
    });
}

#[test]
fn the_advice_to_come_back_is_the_later_of_the_hint_and_the_circuit() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = doubling().breaker(Breaker::consecutive(1, secs(60)));
        let hinted = Fail(Verdict::transient().after(secs(2)));
        let call = rig.alone(policy, Judge::Classify, &[hinted]).await;
        assert_eq!(call.failed(CircuitOpen, &[0]).error().retry_after(), Some(secs(60)));
    });
}

#[test]
fn slow_answers_open_a_breaker_that_watches_for_them() {
    Rig::each(EVERY_FORM, async |rig| {
        let breaker = Breaker::failure_rate(0.5, 4, secs(60)).slower_than(secs(1));
        let policy = rig.timed(once().breaker(breaker));
        repeat(rig, &policy, 4, FailAfter(ms(1000), Verdict::permanent())).await;
        assert_eq!(policy.snapshot().circuit, Some(Closed));
        repeat(rig, &policy, 2, FailAfter(ms(1001), Verdict::permanent())).await;
        assert_eq!(policy.snapshot().circuit, Some(Open));
    });
}

#[test]
fn a_lone_call_waits_for_the_default_breaker_and_is_its_probe() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = Policy::new().max_attempts(12).backoff(Backoff::constant(ms(25)));
        let policy = rig.timed(policy.breaker(Breaker::new()));
        let script = [[DOWN; 11].as_slice(), &[OK]].concat();
        let call = rig.call(&policy, Judge::Nothing, &script).await;
        assert_eq!((call.sent_at[9], call.result.ok()), (225, Some(200)));
        for probe in call.sent_at[9..].windows(2) {
            assert!((750..=1501).contains(&(probe[1] - probe[0])), "{:?}", call.sent_at);
        }
        assert!(policy.is_healthy());
    });
}

#[test]
fn the_budget_allows_ten_failed_retries_and_every_first_attempt() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = rig.timed(budgeted(Budget::new()));
        let call = rig.call(&policy, Judge::Nothing, &[DOWN]).await;
        call.failed(BudgetSpent, &[0; 11]).keeping(Some(11));
        assert_eq!(policy.snapshot().tokens, Some(0.0));
        let call = rig.call(&policy, Judge::Nothing, &[DOWN]).await;
        assert!(call.failed(BudgetSpent, &[0]).waits.is_empty());
        assert_eq!(call.error().retry_after(), Some(secs(10)));
    });
}

#[test]
fn successes_earn_tokens_back() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = rig.timed(budgeted(Budget::new()));
        rig.call(&policy, Judge::Nothing, &[DOWN]).await;
        repeat(rig, &policy, 9, OK).await;
        rig.call(&policy, Judge::Nothing, &[DOWN, OK]).await.failed(BudgetSpent, &[0]);
        repeat(rig, &policy, 1, NOT_FOUND).await;
        for tokens in [1.0, 3.0, 5.0, 7.0, 9.0, 10.0, 10.0] {
            assert_eq!(policy.snapshot().tokens, Some(tokens));
            rig.call(&policy, Judge::Nothing, &[DOWN, OK]).await.gave(200, &[0, 0]);
        }
    });
}

#[test]
fn a_budget_can_be_adjusted() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = rig.timed(budgeted(Budget::new().capacity(3).per_success(0.5)));
        rig.call(&policy, Judge::Nothing, &[DOWN]).await.failed(BudgetSpent, &[0; 4]);
        repeat(rig, &policy, 3, OK).await;
        assert_eq!(policy.snapshot().tokens, Some(1.5));
    });
}

#[test]
fn throttling_costs_no_token_and_polling_needs_none() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = rig.timed(budgeted(Budget::new().capacity(1).per_success(0.0)));
        let policy = policy.max_attempts(4);
        rig.call(&policy, Judge::Classify, &[BUSY]).await.failed(Exhausted, &[0; 4]);
        assert_eq!(policy.snapshot().tokens, Some(1.0));
        rig.call(&policy, Judge::Nothing, &[DOWN]).await.failed(BudgetSpent, &[0; 2]);
        rig.call(&policy, Judge::Until, &[WORKING, WORKING, OK]).await.gave(200, &[0; 3]);
    });
}

#[test]
fn a_quiet_client_gets_its_retries_back_after_an_outage() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = rig.timed(budgeted(Budget::new()));
        rig.call(&policy, Judge::Nothing, &[DOWN]).await;
        for _ in 0..2 {
            rig.idle(ms(9999)).await;
            rig.call(&policy, Judge::Nothing, &[DOWN, OK]).await.failed(BudgetSpent, &[0]);
        }
        rig.idle(secs(10)).await;
        assert_eq!(policy.snapshot().tokens, Some(10.0));
        rig.call(&policy, Judge::Nothing, &[DOWN, DOWN, OK]).await.gave(200, &[0; 3]);
    });
}

#[test]
fn a_fixed_rate_spaces_first_attempts_and_retries_alike() {
    Rig::each(EVERY_FORM, async |rig| {
        let policy = Policy::new().backoff(Backoff::none());
        let policy = rig.timed(policy.pacer(Pacer::new().max_rate(4, secs(1))));
        rig.call(&policy, Judge::Nothing, &[DOWN, DOWN, OK]).await.gave(200, &[0, 250, 500]);
        rig.call(&policy, Judge::Nothing, &[OK]).await.gave(200, &[250]);
        // Idle time is not saved up for a burst.
        rig.idle(secs(60)).await;
        rig.call(&policy, Judge::Nothing, &[DOWN, OK]).await.gave(200, &[0, 250]);
        assert_eq!(policy.snapshot().rate, Some(4.0));
    });
}

#[test]
fn a_call_waits_for_the_pacer_for_half_its_deadline_or_a_minute() {
    Rig::each(EVERY_FORM, async |rig| {
        let hourly = || Pacer::new().max_rate(1, secs(3600));
        for (policy, patience) in [
            (once().pacer(hourly()), 60_000),
            (once().pacer(hourly()).deadline(secs(10)), 5000),
            (once().pacer(hourly().max_wait(secs(2))), 2000),
            (once().pacer(hourly().max_wait(secs(99))).deadline(secs(10)), 10_000),
            (once().pacer(hourly().max_wait(ms(0))), 0),
        ] {
            let policy = rig.timed(policy);
            repeat(rig, &policy, 1, OK).await;
            let call = rig.call(&policy, Judge::Nothing, &[OK]).await;
            assert!(call.failed(Throttled, &[]).at(patience).error().retry_after().is_some());
            assert_eq!(policy.snapshot().waiting, 0);
        }
    });
}

#[test]
fn a_guard_that_has_seen_nothing_for_a_while_is_healthy_again() {
    Rig::each(EVERY_FORM, async |rig| {
        let slow_failure = FailAfter(ms(30), Verdict::transient());
        for (policy, answer) in [
            (budgeted(Budget::new()), DOWN),
            (Policy::new().max_attempts(10).breaker(Breaker::new()), slow_failure),
            (Policy::new().pacer(Pacer::new()), BUSY),
        ] {
            let policy = rig.timed(policy.backoff(Backoff::constant(ms(10))));
            let untroubled = policy.snapshot();
            rig.call(&policy, Judge::Classify, &[answer]).await;
            assert!(!policy.is_healthy());
            rig.idle(secs(60)).await;
            assert!(policy.is_healthy());
            assert_eq!(policy.snapshot(), untroubled);
        }
    });
}

//! The budget's rules that take more than one call at a time.

use std::future::{pending, ready};

use futures::future::{join, join_all};
use tokio::time::{Instant, sleep};
use undaunted::{Backoff, Budget, Policy, Reason, TestClock, Verdict};

use crate::support::{Log, doubling, ms, once, record, secs, trip};

#[tokio::test(start_paused = true)]
async fn nothing_is_charged_up_front_so_a_burst_may_all_retry() {
    let policy = doubling().budget(Budget::new());
    let call =
        |_| policy.retry_with(|attempt| ready((attempt.number() > 1).then_some(()).ok_or(())));
    assert!(join_all((0..500).map(call)).await.iter().all(Result::is_ok));
    assert_eq!(policy.snapshot().tokens, Some(10.0));
}

#[tokio::test(start_paused = true)]
async fn a_retry_needs_a_token_again_when_it_is_due() {
    let policy = doubling().budget(Budget::new());
    let calls = join_all((0..500).map(|_| policy.retry(|| ready(Err::<(), _>("down"))))).await;
    let errors: Vec<_> = calls.into_iter().map(Result::unwrap_err).collect();
    assert_eq!(errors.iter().map(|error| error.attempts()).sum::<u32>(), 500 + 10);
    assert!(errors.iter().all(|e| e.reason() == Reason::BudgetSpent && e.last().is_some()));
}

/// A call times out at 1 s and is due again at 2 s. Other calls get `meanwhile`, then successes.
/// Returns the seconds at which it was sent, and the tokens left just after it was due.
async fn after_a_timeout(policy: Policy, meanwhile: &[Verdict]) -> (Vec<u64>, f64) {
    let budget = Budget::new().per_success(0.0);
    let policy = policy.attempt_timeout(secs(1)).budget(budget.clone());
    let (others, began, sent) = (once().budget(budget.clone()), Instant::now(), Log::new());
    let call = policy.retry(|| async {
        sent.push(began.elapsed().as_secs());
        if sent.len() == 1 { pending().await } else { Ok::<_, ()>(()) }
    });
    let answer =
        |verdict| others.retry(|| ready(Ok::<_, ()>(()))).classify_result(move |_| verdict);
    let (_, tokens) = join(call, async {
        sleep(ms(1500)).await;
        join_all(meanwhile.iter().copied().map(answer)).await;
        sleep(secs(1)).await;
        let tokens = budget.tokens();
        join_all([Verdict::success(); 5].map(answer)).await;
        tokens
    })
    .await;
    (sent.take(), tokens)
}

#[tokio::test(start_paused = true)]
async fn a_timed_out_call_sits_its_turn_out_while_timeouts_outnumber_successes() {
    let (timeout, success) = (Verdict::timed_out(), Verdict::success());
    for meanwhile in [&[][..], &[timeout, success], &[Verdict::transient()]] {
        assert_eq!(after_a_timeout(doubling(), meanwhile).await, (vec![0, 2], 10.0));
    }
    for meanwhile in [&[timeout][..], &[success, timeout, timeout]] {
        assert_eq!(after_a_timeout(doubling(), meanwhile).await, (vec![0, 4], 9.0));
    }
    let (sent, _) = after_a_timeout(doubling().max_attempts(2), &[timeout]).await;
    assert_eq!(sent, [0], "the turn sat out was its last");
}

#[test]
fn a_blocking_call_sits_its_turn_out_too() {
    let clock = TestClock::new();
    let policy = doubling().budget(Budget::new()).clock(&clock);
    let time_out = |policy: &Policy, meanwhile: &dyn Fn()| {
        let call =
            policy.retry_blocking(|| Err::<(), _>("slow")).classify(|_| Verdict::timed_out());
        call.on_retry(|_| meanwhile()).call().unwrap_err().attempts()
    };
    let other = policy.clone().max_attempts(1);
    assert_eq!(time_out(&policy, &|| _ = time_out(&other, &|| {})), 1);
    assert_eq!((clock.elapsed(), policy.snapshot().tokens), (secs(15), Some(6.0)));
}

#[tokio::test(start_paused = true)]
async fn failed_probes_cost_nothing_unless_they_time_out() {
    for (verdict, tokens) in [(Verdict::transient(), 10.0), (Verdict::timed_out(), 9.0)] {
        let policy = Policy::guarded().backoff(Backoff::constant(secs(2))).max_attempts(2);
        trip(policy.circuit().unwrap(), Verdict::transient()).await;
        let call = policy.retry(|| ready(Err::<(), _>("down"))).classify(|_| verdict);
        assert_eq!(call.await.unwrap_err().attempts(), 2);
        assert_eq!(policy.snapshot().tokens, Some(tokens));
    }
}

#[test]
fn just_before_a_trip_only_the_first_retry_is_free() {
    for (failures_before, attempts) in [(8, 11), (9, 12)] {
        let policy = Policy::guarded().backoff(Backoff::none()).unlimited_attempts();
        let policy = policy.clock(&TestClock::new());
        record(policy.circuit().unwrap(), failures_before, Verdict::transient());
        let error = policy.retry_blocking(|| Err::<(), _>("down")).call().unwrap_err();
        assert_eq!((error.reason(), error.attempts()), (Reason::BudgetSpent, attempts));
    }
}

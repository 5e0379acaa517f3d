//! Fixed limits, the line in which calls wait for them, and the search for a server's limit.

use std::cell::Cell;
use std::future::{pending, ready};
use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, StreamExt, stream};
use tokio::time::{Instant, sleep};
use undaunted::{Breaker, Cancel, Pacer, Policy, Reason, Verdict};

use crate::support::{Log, doubling, eventually, ms, once, record, secs};

fn one_at_a_time() -> Policy {
    once().pacer(Pacer::new().max_in_flight(1))
}

/// Starts `calls` at once, each taking `time`. Returns the millisecond when each was sent, if it was.
async fn burst(policy: &Policy, calls: usize, time: Duration) -> Vec<Option<u128>> {
    let began = Instant::now();
    let send = move || {
        let sent = began.elapsed().as_millis();
        sleep(time).map(move |()| Ok::<_, ()>(sent))
    };
    let calls: Vec<_> = (0..calls).map(|_| tokio::spawn(policy.clone().into_retry(send))).collect();
    join_all(calls).await.into_iter().map(|call| call.unwrap().ok()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_fixed_rate_serves_a_burst_in_order() {
    let policy = once().pacer(Pacer::new().max_rate(10, secs(1)));
    assert_eq!(burst(&policy, 5, secs(9)).await, [0, 100, 200, 300, 400].map(Some));
}

#[tokio::test(start_paused = true)]
async fn a_rate_finer_than_the_timer_is_still_kept() {
    let policy = once().pacer(Pacer::new().max_rate(4000, secs(1)));
    let sent = burst(&policy, 2001, ms(0)).await;
    assert!(sent.is_sorted());
    assert_eq!(sent[2000], Some(500));
}

#[tokio::test(start_paused = true)]
async fn a_limit_in_flight_serves_a_burst_in_order() {
    let policy = once().pacer(Pacer::new().max_in_flight(2));
    assert_eq!(burst(&policy, 5, ms(70)).await, [0, 0, 70, 70, 140].map(Some));
    let both = once().pacer(Pacer::new().max_in_flight(2).max_rate(100, secs(1)));
    assert_eq!(burst(&both, 5, ms(70)).await, [0, 10, 70, 80, 140].map(Some));
}

#[tokio::test(start_paused = true)]
async fn calls_that_run_out_of_patience_fail_unsent() {
    let policy = once().pacer(Pacer::new().max_in_flight(1).max_wait(ms(250)));
    assert_eq!(burst(&policy, 5, ms(100)).await, [Some(0), Some(100), Some(200), None, None]);
    assert_eq!(burst(&policy, 1, ms(100)).await, [Some(0)]);
}

#[tokio::test(start_paused = true)]
async fn shedding_refuses_new_calls_while_the_line_is_old() {
    let policy = once().pacer(Pacer::new().max_rate(1, secs(1)).shed_after(ms(500)));
    let late = |delay| sleep(ms(delay)).then(|()| burst(&policy, 1, ms(0)));
    let (early, in_time, shed, after) =
        tokio::join!(burst(&policy, 2, ms(0)), late(500), late(501), late(2500));
    assert_eq!(early, [Some(0), Some(1000)]);
    assert_eq!([in_time[0], shed[0], after[0]], [Some(1500), None, Some(500)]);
}

#[tokio::test(start_paused = true)]
async fn a_call_holds_no_place_in_flight_while_it_backs_off() {
    let policy = doubling().pacer(Pacer::new().max_in_flight(1));
    let failing = policy.retry(|| ready(Err::<(), _>("down")));
    assert_eq!(tokio::join!(failing, burst(&policy, 2, ms(5))).1, [Some(0), Some(5)]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_dropped_passes_on_its_turn_even_once_given() {
    let policy = one_at_a_time();
    let hang = || Box::pin(policy.retry(pending::<Result<(), ()>>));
    let [mut running, mut first, mut second] = [hang(), hang(), hang()];
    let mut last = pin!(policy.retry(|| ready(Ok::<_, ()>(()))));
    for call in [&mut running, &mut first, &mut second] {
        assert!(call.now_or_never().is_none());
    }
    assert!(last.as_mut().now_or_never().is_none());
    drop(second);
    drop(running);
    assert_eq!(policy.snapshot().waiting, 1, "the turn went to `first`, which has not looked");
    drop(first);
    assert!(last.now_or_never().is_some_and(|result| result.is_ok()));
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_the_pacer_holds_back_frees_its_slot() {
    for patience in [ms(0), ms(5), secs(60)] {
        let breaker = Breaker::consecutive(1, secs(1));
        let pacer = Pacer::new().max_rate(1, secs(3600)).max_wait(patience);
        let policy = once().breaker(breaker.clone()).pacer(pacer);
        assert_eq!(burst(&policy, 1, ms(0)).await, [Some(0)]);
        record(&breaker, 1, Verdict::transient());
        sleep(secs(1)).await;
        let probe = tokio::time::timeout(ms(10), policy.retry(|| ready(Ok::<_, ()>(())))).await;
        assert!(!matches!(probe, Ok(Ok(()))));
        assert!(breaker.permit().is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_attempt_is_gone_before_its_place_is_free() {
    struct Connection<'a>(&'a Policy, &'a Cell<usize>);
    impl Drop for Connection<'_> {
        fn drop(&mut self) {
            self.1.set(self.0.snapshot().waiting);
        }
    }
    let (policy, waiting) = (one_at_a_time(), Cell::new(0));
    let attempt = || async {
        let _open = Connection(&policy, &waiting);
        pending::<Result<(), ()>>().await
    };
    let mut attempts = policy.attempts();
    for mut running in [
        policy.retry(attempt).map(drop).boxed_local(),
        attempts.run(attempt()).map(drop).boxed_local(),
    ] {
        let mut next = pin!(policy.retry(pending::<Result<(), ()>>));
        assert!((&mut running).now_or_never().is_none() && next.as_mut().now_or_never().is_none());
        drop(running);
        assert_eq!(waiting.take(), 1);
    }
}

#[test]
fn blocked_threads_take_their_turns_in_order_and_can_be_cancelled() {
    let (policy, served, cancel) = (one_at_a_time(), Log::new(), Cancel::new());
    let (policy, served, never) = (&policy, &served, Cancel::new());
    std::thread::scope(|threads| {
        let queue_up = || {
            for number in 0..5 {
                let cancel = if number == 2 { &cancel } else { &never };
                threads.spawn(move || {
                    let serve = || Ok::<_, ()>(number);
                    let call = policy.retry_blocking(|| serve().map(|n| served.push(Ok(n))));
                    if let Err(error) = call.cancel_on(cancel).call() {
                        served.push(Err((error.reason(), error.attempts())));
                    }
                });
                eventually(|| policy.snapshot().waiting == number + 1);
            }
            cancel.cancel();
            eventually(|| served.len() == 1);
            Ok::<_, ()>(())
        };
        policy.retry_blocking(queue_up).call().unwrap();
    });
    assert_eq!(served.take(), [Err((Reason::Cancelled, 0)), Ok(0), Ok(1), Ok(3), Ok(4)]);
}

#[tokio::test(start_paused = true)]
async fn the_pacer_finds_a_rate_limit_and_lets_go_when_it_is_lifted() {
    let (policy, began) = (Policy::guarded().seed(1), Instant::now());
    // The server takes 50 calls a second, counted in tenths of a second.
    let (limited, window, sent) = (Cell::new(true), Cell::new((0, 0)), AtomicU32::new(0));
    let server = || async {
        sent.fetch_add(1, SeqCst);
        let tenth = began.elapsed().as_millis() / 100;
        let used = if window.get().0 == tenth { window.get().1 } else { 0 };
        window.set((tenth, used + 1));
        sleep(ms(10)).await;
        if used < 5 || !limited.get() { Ok(()) } else { Err(429) }
    };
    let work = async |calls| {
        let call = |_| policy.retry(server).classify(|_| Verdict::throttled());
        let results = stream::iter(0..calls).map(call).buffer_unordered(32);
        results.filter(|result| ready(result.is_ok())).count().await
    };
    assert_eq!(policy.snapshot().rate, None);

    let midway = sleep(secs(10)).map(|()| policy.snapshot().rate.unwrap());
    let (served, rate) = tokio::join!(work(1000), midway);
    assert!(served >= 950 && (25.0..100.0).contains(&rate), "{served} served, at {rate} a second");
    assert!(began.elapsed() < secs(30), "20 s at the limit, but it took {:?}", began.elapsed());
    assert!(sent.load(SeqCst) < 2000, "{sent:?} attempts");

    limited.set(false);
    assert_eq!(work(20_000).await, 20_000);
    assert_eq!((policy.snapshot().rate, policy.is_healthy()), (None, true));
}

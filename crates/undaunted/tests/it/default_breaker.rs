//! The breaker of `Policy::guarded`, and the line in which calls wait for it.

use std::future::pending;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::{JoinHandle, yield_now};
use tokio::time::{Instant, sleep};
use undaunted::CircuitState::{Closed, HalfOpen, Open};
use undaunted::{Breaker, Error, Policy, Reason, Verdict};

use crate::support::{Log, eventually, ms, once, record, secs, trip};

const FAILURE: Verdict = Verdict::transient();
type Call = JoinHandle<Result<(), Error<&'static str>>>;

async fn opened(breaker: Breaker) -> (Breaker, Policy) {
    trip(&breaker, FAILURE).await;
    (breaker.clone(), once().breaker(breaker))
}

/// Starts calls numbered from 0, in order. Each notes its number when it is sent, and takes `time`.
async fn start(
    policy: &Policy,
    calls: usize,
    time: Duration,
    answer: Result<(), &'static str>,
) -> (Vec<Call>, Log<usize>) {
    let sent = Log::new();
    let mut started = Vec::new();
    for number in 0..calls {
        let sent = sent.clone();
        started.push(tokio::spawn(policy.clone().into_retry(move || {
            sent.push(number);
            sleep(time).map(move |()| answer)
        })));
        yield_now().await;
    }
    (started, sent)
}

#[tokio::test(start_paused = true)]
async fn it_opens_at_ten_failures_in_a_row_that_span_200_ms() {
    let breaker = Breaker::new();
    record(&breaker, 1000, FAILURE);
    sleep(ms(199)).await;
    record(&breaker, 1, FAILURE);
    record(&breaker, 1, Verdict::success());
    for _ in 0..10 {
        assert_eq!(breaker.state(), Closed);
        record(&breaker, 1, FAILURE);
        sleep(secs(1)).await;
    }
    assert_eq!(breaker.state(), Open);
}

#[tokio::test(start_paused = true)]
async fn ten_seconds_of_silence_forget_failures_and_close_it() {
    let log = Log::new();
    let breaker = Breaker::new().on_event(log.transitions());
    record(&breaker, 9, FAILURE);
    sleep(secs(10)).await;
    trip(&breaker, FAILURE).await;
    sleep(ms(9999)).await;
    assert_eq!(breaker.state(), Open);
    sleep(ms(1)).await;
    assert_eq!((breaker.state(), breaker.next_probe()), (Closed, None));
    record(&breaker, 2, FAILURE);
    assert_eq!(log.take(), [Open, Closed]);
}

#[tokio::test(start_paused = true)]
async fn watching_it_does_not_change_what_it_does() {
    let policy = Policy::guarded().deadline(secs(30));
    let watched = policy.clone();
    tokio::spawn(async move {
        loop {
            _ = (watched.snapshot(), watched.is_healthy());
            sleep(secs(1)).await;
        }
    });
    let call = || policy.retry(pending::<Result<(), ()>>).map(|call| call.unwrap_err().reason());
    for _ in 0..10 {
        assert_eq!(call().await, Reason::Deadline);
    }
    assert_eq!(call().await, Reason::CircuitOpen);
    sleep(secs(2)).await;
    assert_eq!(call().await, Reason::Deadline, "the probe");
    assert_eq!(policy.snapshot().circuit, Some(Open));
}

#[tokio::test(start_paused = true)]
async fn every_twentieth_arrival_is_a_probe() {
    let (_, policy) = opened(Breaker::new().max_wait(ms(0))).await;
    let (calls, sent) = start(&policy, 60, secs(1), Err("down")).await;
    assert_eq!(sent.take(), [19, 39, 59]);
    assert_eq!(calls.iter().filter(|call| call.is_finished()).count(), 57);
}

#[tokio::test(start_paused = true)]
async fn the_oldest_waiter_is_the_probe_and_does_not_wait_for_the_last_one() {
    let (breaker, policy) = opened(Breaker::new()).await;
    let (_calls, sent) = start(&policy, 5, secs(3600), Ok(())).await;
    for number in 0..5 {
        let wait = breaker.next_probe().unwrap();
        assert!((ms(748)..=ms(1500)).contains(&wait), "{wait:?}");
        sleep(wait - ms(2)).await;
        assert_eq!((sent.len(), breaker.waiting()), (0, 5 - number));
        while sent.len() == 0 {
            sleep(ms(1)).await;
        }
        assert_eq!(sent.take(), [number]);
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_go_back_in_order_and_twice_as_many_each_round() {
    let log = Log::new();
    let (breaker, policy) = opened(Breaker::new().on_event(log.transitions())).await;
    let (calls, sent) = start(&policy, 19, ms(100), Ok(())).await;
    while sent.len() == 0 {
        sleep(ms(1)).await;
    }
    sleep(ms(150)).await;
    assert_eq!((sent.len(), breaker.state()), (1 + 2, HalfOpen));
    let (late, sent_late) = start(&policy, 1, ms(100), Ok(())).await;
    for so_far in [1 + 2 + 4, 1 + 2 + 4 + 8] {
        sleep(ms(100)).await;
        assert_eq!((sent.len(), sent_late.len()), (so_far, 0));
    }
    for call in calls.into_iter().chain(late) {
        call.await.unwrap().unwrap();
    }
    assert_eq!(sent.take(), (0..19).collect::<Vec<_>>());
    assert_eq!(log.take(), [Open, HalfOpen, Closed]);
}

/// Opens a breaker, queues `calls` that take `time`, and answers a probe.
async fn ramping(calls: usize, time: Duration) -> (Breaker, Vec<Call>, Log<usize>) {
    let (breaker, policy) = opened(Breaker::new()).await;
    sleep(ms(1500)).await;
    let probe = breaker.permit().unwrap();
    let (calls, sent) = start(&policy, calls, time, Err("down")).await;
    probe.record(Verdict::throttled());
    sleep(ms(1)).await;
    assert_eq!(breaker.state(), HalfOpen);
    (breaker, calls, sent)
}

#[tokio::test(start_paused = true)]
async fn hung_or_dropped_attempts_do_not_wedge_a_half_open_circuit() {
    let (breaker, calls, sent) = ramping(5, secs(3600)).await;
    assert_eq!(sent.take(), [0, 1]);
    calls[0].abort();
    sleep(ms(1)).await;
    assert_eq!(sent.take(), [2]);
    sleep(ms(1500)).await;
    assert_eq!(sent.take(), [3]);
    sleep(ms(1500)).await;
    assert_eq!((sent.take(), breaker.state()), (vec![4], Closed));
}

#[tokio::test(start_paused = true)]
async fn failures_while_half_open_open_it_again() {
    let (breaker, _calls, sent) = ramping(19, ms(100)).await;
    sleep(ms(600)).await;
    assert_eq!(breaker.state(), Open);
    assert!((10..=11).contains(&sent.len()), "{}", sent.len());
}

#[tokio::test(start_paused = true)]
async fn after_max_wait_waiters_and_new_calls_fail() {
    for (breaker, max_wait) in [(Breaker::new(), 12), (Breaker::new().max_wait(secs(3)), 3)] {
        let (_, policy) = opened(breaker).await;
        let opened_at = Instant::now();
        let (mut calls, _) = start(&policy, 19, ms(1), Err("down")).await;
        let error = calls.pop().unwrap().await.unwrap().unwrap_err();
        assert_eq!((error.reason(), error.attempts()), (Reason::CircuitOpen, 0));
        assert!(error.retry_after().is_some_and(|wait| wait <= ms(1500)));
        assert_eq!(opened_at.elapsed(), secs(max_wait));
        let (calls, _) = start(&policy, 2, ms(1), Err("down")).await;
        assert!(calls.iter().any(JoinHandle::is_finished));
        assert_eq!(policy.snapshot().waiting, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_keeps_to_its_own_deadline_wherever_it_stands() {
    let (breaker, policy) = opened(Breaker::new()).await;
    let _ahead = start(&policy, 3, ms(1), Ok(())).await;
    let (hurried, began) = (policy.deadline(ms(300)), Instant::now());
    let direct = hurried.retry(pending::<Result<(), ()>>).await;
    let around = breaker.call(once().deadline(ms(300)).retry(pending::<Result<(), ()>>)).await;
    for error in [direct.unwrap_err(), around.unwrap_err()] {
        assert_eq!((error.reason(), error.attempts()), (Reason::CircuitOpen, 0));
    }
    assert_eq!((began.elapsed(), breaker.waiting()), (ms(600), 3));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_spent_its_deadline_in_line_is_no_sign_of_overload() {
    for around in [false, true] {
        let (breaker, policy) = opened(Breaker::new()).await;
        let hang = pending::<Result<(), ()>>;
        let probe = match around {
            true => breaker.call(once().deadline(secs(2)).retry(hang)).await,
            false => policy.clone().deadline(secs(2)).retry(hang).await,
        };
        assert_eq!(probe.unwrap_err().attempts(), 1);
        let _calls = start(&policy, 3, ms(1), Ok(())).await;
        assert!(breaker.waiting() >= 2, "around: {around}");
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_waits_for_a_service_that_times_out() {
    let (breaker, policy) = opened(Breaker::new()).await;
    sleep(ms(1500)).await;
    let (probe, began) = (breaker.permit().unwrap(), Instant::now());
    let (waiting, _) = start(&policy, 3, ms(1), Ok(())).await;
    probe.record(Verdict::timed_out());
    let (new, _) = start(&policy, 3, ms(1), Ok(())).await;
    for call in waiting.into_iter().chain(new) {
        assert_eq!(call.await.unwrap().unwrap_err().reason(), Reason::CircuitOpen);
    }
    assert_eq!(began.elapsed(), ms(0));
}

#[tokio::test(start_paused = true)]
async fn at_most_ten_thousand_calls_wait() {
    let (breaker, policy) = opened(Breaker::new()).await;
    let (calls, _) = start(&policy, 11_000, secs(1), Ok(())).await;
    assert!((9_999..=10_000).contains(&breaker.waiting()), "{}", breaker.waiting());
    assert!(calls.iter().any(JoinHandle::is_finished));
}

#[tokio::test(start_paused = true)]
async fn when_the_oldest_waiter_is_dropped_the_next_times_the_probe() {
    let (breaker, policy) = opened(Breaker::new()).await;
    let (mut calls, sent) = start(&policy, 4, ms(1), Ok(())).await;
    let began = Instant::now();
    calls.remove(2).abort();
    calls.remove(0).abort();
    for call in calls {
        call.await.unwrap().unwrap();
    }
    assert!(began.elapsed() < ms(1510));
    assert_eq!((sent.take(), breaker.waiting()), (vec![1, 3], 0));
}

#[tokio::test(start_paused = true)]
async fn opening_or_closing_by_hand_answers_the_waiters() {
    for (by_hand, served) in [(Breaker::close as fn(&Breaker), true), (Breaker::open, false)] {
        let (breaker, policy) = opened(Breaker::new()).await;
        let (calls, _) = start(&policy, 5, ms(1), Ok(())).await;
        let began = Instant::now();
        by_hand(&breaker);
        for call in calls {
            assert_eq!(call.await.unwrap().is_ok(), served);
        }
        assert!(began.elapsed() <= ms(1));
    }
}

#[test]
fn blocked_threads_ride_out_a_blip() {
    let breaker = Breaker::new();
    record(&breaker, 9, FAILURE);
    std::thread::sleep(ms(200));
    record(&breaker, 1, FAILURE);
    let (policy, sent) = (once().breaker(breaker.clone()), Log::new());
    let send = || {
        sent.push(breaker.state());
        Ok::<_, ()>(())
    };
    std::thread::scope(|threads| {
        for _ in 0..6 {
            threads.spawn(|| policy.retry_blocking(send).call().unwrap());
        }
        eventually(|| sent.len() == 6);
    });
    assert_eq!((sent.take()[0], breaker.state()), (Open, Closed));
}

//! Hedging, on tokio's paused clock.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};
use undaunted::{
    Backoff, Breaker, CircuitState, Error, Hedge, Pacer, Policy, Reason, Step, Verdict,
};

use crate::support::{ms, secs};

/// Answers with the statuses of a script, each after its time in milliseconds.
struct Script {
    answers: Vec<(u64, u16)>,
    began: Instant,
    /// When each copy started.
    starts: RefCell<Vec<u64>>,
    /// Each running copy holds a clone.
    running: Rc<()>,
    judged: RefCell<Vec<u16>>,
}

const HANG: (u64, u16) = (1_000_000, 200);

impl Script {
    fn new(answers: &[(u64, u16)]) -> Self {
        let (starts, running, judged) = Default::default();
        Self { answers: answers.into(), began: Instant::now(), starts, running, judged }
    }

    fn now(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    async fn send(&self) -> Result<u16, ()> {
        let _running = self.running.clone();
        let (time, status) = self.answers[self.starts.borrow().len() % self.answers.len()];
        self.starts.borrow_mut().push(self.now());
        sleep(ms(time)).await;
        Ok(status)
    }

    fn judge(&self, result: &Result<u16, ()>) -> Verdict {
        self.judged.borrow_mut().push(result.unwrap());
        match result.unwrap() {
            200 => Verdict::success(),
            404 => Verdict::permanent(),
            429 => Verdict::throttled().after(secs(5)),
            _ => Verdict::transient(),
        }
    }

    async fn call(&self, policy: &Policy, hedge: &Hedge) -> Result<u16, Error<()>> {
        let call = policy.retry(|| self.send()).hedge(hedge);
        call.classify_result(|result| self.judge(result)).retry_timeouts().await
    }
}

fn policy() -> Policy {
    Policy::new().backoff(Backoff::constant(ms(100)))
}

/// Hedges every call that takes over 50 ms.
fn eager() -> Hedge {
    Hedge::after(ms(50)).max_share(1.0)
}

#[tokio::test(start_paused = true)]
async fn the_race_goes_to_the_first_success() {
    // The answers; then the status, when it came, and when each copy started.
    type Case<'a> = (&'a [(u64, u16)], u16, u64, &'a [u64]);
    let cases: [Case<'_>; 11] = [
        (&[(49, 200)], 200, 49, &[0]),
        (&[HANG, (20, 200)], 200, 70, &[0, 50]),
        (&[(60, 200), HANG], 200, 60, &[0, 50]),
        // A failure leaves the other copy running.
        (&[(60, 503), (300, 200)], 200, 350, &[0, 50]),
        (&[(300, 200), (10, 404)], 200, 300, &[0, 50]),
        // A quick failure is retried after the backoff, not hedged.
        (&[(10, 503), (10, 200)], 200, 120, &[0, 110]),
        // Of two failures the stricter stands, in either order.
        (&[(60, 404), (50, 503)], 404, 100, &[0, 50]),
        (&[(60, 429), (50, 503), (10, 200)], 200, 5210, &[0, 50, 5200]),
        (&[(60, 503), (50, 429), (10, 200)], 200, 5210, &[0, 50, 5200]),
        // It stands too when the other copy times out.
        (&[HANG, (10, 429), (10, 200)], 200, 6110, &[0, 50, 6100]),
        (&[HANG, HANG, (10, 200)], 200, 1110, &[0, 50, 1100]),
    ];
    for (answers, status, time, starts) in cases {
        let script = Script::new(answers);
        let result = script.call(&policy().attempt_timeout(secs(1)), &eager()).await;
        assert_eq!((result.unwrap(), script.now()), (status, time), "{answers:?}");
        assert_eq!(*script.starts.borrow(), starts, "{answers:?}");
        assert_eq!(Rc::strong_count(&script.running), 1, "{answers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_loop_hedges_and_judges_each_result_once() {
    let (policy, script) = (policy(), Script::new(&[(60, 503), (50, 502), (10, 200)]));
    let (hedge, mut attempts) = (eager(), policy.attempts());
    for expected in [Step::Retry, Step::Done(200)] {
        let turn = attempts.run_hedged(&hedge, || script.send());
        assert_eq!(turn.classify_result(|result| script.judge(result)).await.unwrap(), expected);
    }
    assert_eq!((attempts.count(), script.judged.take()), (2, vec![503, 502, 200]));
}

#[tokio::test(start_paused = true)]
async fn the_copy_shares_the_time_limit_and_none_does_not_hedge() {
    let policy = policy().deadline(ms(200));
    for (hedge, expected) in [(Some(eager()), vec![ms(200), ms(150)]), (None, vec![ms(200)])] {
        let mut told = Vec::new();
        let call = policy.retry_with(|attempt| {
            told.extend(attempt.time_left());
            std::future::pending::<Result<(), ()>>()
        });
        let error = call.hedge(hedge).await.unwrap_err();
        assert_eq!((error.reason(), error.attempts(), told), (Reason::Deadline, 1, expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hedged_call_can_be_spawned_counted_and_put_behind_a_breaker() {
    let fetch = || async { Ok::<_, String>(7) };
    let spawned = tokio::spawn(policy().into_retry(fetch).hedge(eager()).with_attempts());
    assert_eq!(spawned.await.unwrap().unwrap(), (7, 1));
    let borrowing = tokio::spawn(async move {
        let (breaker, hedge) = (Breaker::new(), eager());
        breaker.call(undaunted::retry(fetch).hedge(&hedge)).await
    });
    assert_eq!(borrowing.await.unwrap().unwrap(), 7);
}

/// How many of `calls` calls, which take `time` each, are hedged.
async fn hedges(policy: &Policy, hedge: &Hedge, calls: usize, time: u64) -> usize {
    let script = Script::new(&[(time, 200)]);
    for _ in 0..calls {
        script.call(policy, hedge).await.unwrap();
    }
    script.starts.take().len() - calls
}

#[tokio::test(start_paused = true)]
async fn only_a_share_of_calls_is_hedged() {
    let (policy, hedge) = (policy(), Hedge::after(ms(50)));
    assert_eq!(hedges(&policy, &hedge, 100, 60).await, 1 + 10);
    assert_eq!(hedges(&policy, &hedge, 1000, 10).await, 0);
    assert_eq!(hedges(&policy, &hedge.clone(), 50, 60).await, 10 + 4);
    assert_eq!(hedges(&policy, &hedge.fork(), 5, 60).await, 1);
    assert_eq!(hedges(&policy, &hedge.max_share(0.0), 100, 60).await, 0);
}

#[tokio::test(start_paused = true)]
async fn hedging_stands_down_when_the_copy_is_slow_too() {
    let (policy, hedge) = (policy(), Hedge::after(ms(50)));
    hedges(&policy, &hedge, 1000, 10).await;
    assert_eq!(hedges(&policy, &hedge, 50, 200).await, 1);
    assert_eq!(hedges(&policy, &hedge, 1, 200).await, 1);
    assert_eq!(hedges(&policy, &eager(), 50, 200).await, 50);
}

#[test]
#[should_panic = "`max_share` must be from 0 to 1, not NaN"]
fn a_bad_share_is_refused_by_name() {
    _ = eager().max_share(f64::NAN);
}

#[tokio::test(start_paused = true)]
async fn an_unhealthy_guard_allows_no_hedge() {
    let probing = policy().max_attempts(1).breaker(Breaker::consecutive(1, ms(1)));
    let troubles =
        [(probing, 503), (Policy::guarded(), 503), (Policy::guarded().max_attempts(1), 429)];
    for (policy, status) in troubles {
        assert_eq!(hedges(&policy, &eager(), 1, 60).await, 1);
        Script::new(&[(1, status)]).call(&policy, &eager()).await.unwrap();
        sleep(ms(1)).await;
        assert!(!policy.is_healthy());
        assert_eq!(hedges(&policy, &eager(), 1, 60).await, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_guard_hears_of_a_copy_that_failed() {
    let policy = policy().breaker(Breaker::consecutive(1, secs(60)));
    let script = Script::new(&[(100, 200), (10, 503)]);
    assert_eq!(script.call(&policy, &eager()).await.unwrap(), 200);
    assert_eq!(policy.snapshot().circuit, Some(CircuitState::Open));
}

#[tokio::test(start_paused = true)]
async fn a_hedge_keeps_to_the_pacers_limits() {
    let paced = |pacer| policy().pacer(pacer);
    let cases = [
        (Pacer::new().max_in_flight(1), 0),
        (Pacer::new().max_in_flight(2), 5),
        (Pacer::new().max_rate(1, ms(51)), 0),
        (Pacer::new().max_rate(1, ms(50)), 5),
    ];
    for (pacer, expected) in cases {
        assert_eq!(hedges(&paced(pacer), &eager(), 5, 60).await, expected);
    }

    // A call that is dropped in mid-race frees both places.
    let (policy, hedge) = (paced(Pacer::new().max_in_flight(2)), eager());
    let script = Script::new(&[HANG]);
    tokio::time::timeout(ms(100), script.call(&policy, &hedge)).await.unwrap_err();
    assert_eq!((script.starts.take().len(), hedges(&policy, &hedge, 1, 60).await), (2, 1));
}

/// Starts a call every 10 ms. Returns how long each took, or `None` if it failed.
async fn traffic<F: Future<Output = bool> + 'static>(
    calls: u32,
    call: impl Fn() -> F,
) -> Vec<Option<Duration>> {
    let run = async {
        let mut tasks = Vec::new();
        for _ in 0..calls {
            let (start, call) = (Instant::now(), call());
            tasks.push(spawn_local(async move { call.await.then(|| start.elapsed()) }));
            sleep(ms(10)).await;
        }
        futures::future::try_join_all(tasks).await.unwrap()
    };
    LocalSet::new().run_until(run).await
}

#[tokio::test(start_paused = true)]
async fn a_slow_tail_is_cut_tenfold_for_little_load() {
    let mut p99s = Vec::new();
    for hedge in [None, Some(Hedge::after(ms(50)))] {
        let (policy, sent) = (Policy::guarded(), Rc::new(Cell::new(0)));
        let count = sent.clone();
        let send = move || {
            let draw = fastrand::Rng::with_seed(count.replace(count.get() + 1)).f64();
            async move {
                sleep(if draw < 0.02 { secs(1) } else { ms(20) }).await;
                Ok::<_, ()>(())
            }
        };
        let call = || policy.clone().into_retry(send.clone()).hedge(hedge.clone());
        let mut times = traffic(3000, || futures::FutureExt::map(call(), |r| r.is_ok())).await;
        times.sort();
        p99s.push(times[2970].unwrap());
        assert!(sent.get() <= 3300);
    }
    assert_eq!(p99s, [secs(1), ms(70)]);
}

#[tokio::test(start_paused = true)]
async fn an_overloaded_server_recovers_with_hedging_on() {
    // One queue, served at 125 a second, and at a quarter of that from second 5 to 15.
    let (began, free_at) = (Instant::now(), Rc::new(Cell::new(Instant::now())));
    let send = move || {
        let start = free_at.get().max(Instant::now());
        let is_slow = (secs(5)..secs(15)).contains(&(start - began));
        let done = start + ms(if is_slow { 32 } else { 8 });
        free_at.set(done);
        async move {
            sleep_until(done).await;
            Ok::<_, ()>(())
        }
    };
    let policy = Policy::guarded().attempt_timeout(secs(1)).deadline(secs(30)).seed(1);
    let hedge = Hedge::after(ms(50));
    let call = || policy.clone().into_retry(send.clone()).hedge(hedge.clone());
    let times = traffic(3000, || futures::FutureExt::map(call(), |r| r.is_ok())).await;
    assert!(times[500..1500].contains(&None));
    assert!(times[1700..].iter().all(|time| time.is_some_and(|time| time <= secs(1))));
}

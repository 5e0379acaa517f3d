//! Threads, tasks, dropped futures and panics on one guard, in real time.

use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{sleep, timeout};
use undaunted::{Backoff, Breaker, Cancel, CircuitState, Event, Pacer, Policy, Step, Verdict};

use crate::support::{Log, eventually, ms, record, secs};

const IN_FLIGHT: u32 = 3;
const ROUNDS: u64 = 60;
/// No wait here is long. A call that takes this long has missed its wake-up.
const STUCK: Duration = secs(60);

#[derive(Default)]
struct Service {
    running: AtomicU32,
    most_running: AtomicU32,
    answered: AtomicU32,
}

struct Running<'a>(&'a Service);

impl Service {
    fn enter(&self) -> Running<'_> {
        self.most_running.fetch_max(self.running.fetch_add(1, SeqCst) + 1, SeqCst);
        Running(self)
    }

    fn answer(&self, luck: u8) -> Result<(), u8> {
        self.answered.fetch_add(1, SeqCst);
        match luck % 16 {
            // Unwinds like a panic, without filling the output.
            0 => resume_unwind(Box::new(())),
            1..6 => Err(luck),
            _ => Ok(()),
        }
    }

    async fn serve(&self, luck: u8) -> Result<(), u8> {
        let _running = self.enter();
        match luck / 16 {
            0 => pending().await,
            1 => sleep(ms(1)).await,
            _ => tokio::task::yield_now().await,
        }
        self.answer(luck)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}

fn classify(luck: &u8) -> Verdict {
    [Verdict::transient(), Verdict::timed_out(), Verdict::fatal(), Verdict::permanent()]
        [usize::from(luck % 4)]
}

async fn async_caller(policy: Policy, service: Arc<Service>, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for round in 0..ROUNDS {
        let patience = if random.bool() { ms(random.u64(0..3)) } else { STUCK };
        let mut serve = || service.serve(random.u8(..));
        let call = AssertUnwindSafe(async {
            if round % 2 == 0 {
                _ = policy.retry(serve).classify(classify).retry_timeouts().await;
            } else {
                let mut attempts = policy.attempts();
                while let Ok(Step::Retry) = attempts.run(serve()).classify(classify).await {}
            }
        });
        let ended = timeout(patience, call.catch_unwind()).await;
        assert!(ended.is_ok() || patience < STUCK, "a call missed its wake-up");
        sleep(ms(1)).await;
    }
}

fn blocking_caller(policy: &Policy, service: &Service, watchdog: &Cancel, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..ROUNDS * 2 {
        let serve = || {
            let _running = service.enter();
            std::thread::yield_now();
            service.answer(random.u8(..))
        };
        let call = policy.retry_blocking(serve).classify(classify).cancel_on(watchdog);
        _ = catch_unwind(AssertUnwindSafe(|| call.call()));
        std::thread::sleep(ms(1));
    }
}

fn stress(breaker: Breaker, prepare: impl FnOnce(&Breaker)) {
    let (transitions, service) = (Log::new(), Arc::new(Service::default()));
    let heard = transitions.clone();
    let breaker = breaker.on_event(move |event| {
        if let Event::Circuit { from, to, .. } = *event {
            heard.push((from, to));
            resume_unwind(Box::new(()));
        }
    });
    // Waiters have no time limit, so only a wake-up gets them out.
    let pacer = Pacer::new().max_in_flight(IN_FLIGHT).max_wait(Duration::MAX);
    let policy = Policy::guarded().backoff(Backoff::none()).breaker(breaker.clone()).pacer(pacer);
    let policy = policy.attempt_timeout(ms(3));
    prepare(&breaker);

    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(3).enable_time().build().unwrap();
    let watchdog = Cancel::new();
    let alarm = watchdog.clone();
    runtime.spawn(async move { sleep(STUCK).map(|()| alarm.cancel()).await });
    std::thread::scope(|threads| {
        for seed in 0..4 {
            let (policy, service, watchdog) = (&policy, &service, &watchdog);
            threads.spawn(move || blocking_caller(policy, service, watchdog, seed));
        }
        let task = |seed| runtime.spawn(async_caller(policy.clone(), service.clone(), seed));
        runtime.block_on(futures::future::try_join_all((4..28).map(task))).unwrap();
    });

    assert!(!watchdog.is_cancelled(), "a thread missed its wake-up");
    assert_eq!(service.most_running.load(SeqCst), IN_FLIGHT);
    assert!(service.answered.load(SeqCst) > 100);
    assert_eq!(policy.snapshot().waiting, 0);

    // Healthy calls close the circuit, and every place in flight is still there.
    eventually(|| {
        policy.retry_blocking(|| Ok::<_, ()>(())).call().is_ok()
            && breaker.state() == CircuitState::Closed
    });
    let unhurried = policy.attempt_timeout(STUCK);
    let mut held: Vec<_> =
        (0..=IN_FLIGHT).map(|_| Box::pin(unhurried.retry(pending::<Result<(), ()>>))).collect();
    held.iter_mut().for_each(|call| assert!(call.now_or_never().is_none()));
    assert_eq!(unhurried.snapshot().waiting, 1);

    let transitions = transitions.take();
    assert!(transitions.windows(2).all(|pair| pair[0].1 == pair[1].0), "{transitions:?}");
    assert_eq!(transitions.last().unwrap().1, CircuitState::Closed);
}

#[test]
fn a_textbook_breaker_that_keeps_tripping_ends_sound() {
    stress(Breaker::consecutive(3, ms(2)).probes(2), |breaker| {
        record(breaker, 3, Verdict::transient());
    });
}

#[test]
fn the_default_breaker_coming_out_of_an_outage_ends_sound() {
    stress(Breaker::new(), |breaker| {
        record(breaker, 9, Verdict::transient());
        std::thread::sleep(ms(200));
        record(breaker, 1, Verdict::transient());
    });
}

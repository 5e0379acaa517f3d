//! What the test modules share.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use undaunted::{Backoff, Breaker, CircuitState, Event, Jitter, Policy, Verdict};

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Five attempts, with waits of exactly 1, 2, 4 and 8 s.
pub fn doubling() -> Policy {
    Policy::new().backoff(Backoff::exponential(secs(1)).jitter(Jitter::None))
}

/// One attempt for each call.
pub fn once() -> Policy {
    Policy::new().max_attempts(1)
}

/// Shows a breaker `count` results.
#[track_caller]
pub fn record(breaker: &Breaker, count: u32, verdict: Verdict) {
    for _ in 0..count {
        breaker.permit().expect("the breaker refused").record(verdict);
    }
}

/// Opens a default breaker, which takes 200 ms of tokio's time.
pub async fn trip(breaker: &Breaker, verdict: Verdict) {
    record(breaker, 9, verdict);
    tokio::time::sleep(ms(200)).await;
    record(breaker, 1, verdict);
    assert_eq!(breaker.state(), CircuitState::Open);
}

/// Waits in real time for another thread.
#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < secs(30), "it never happened");
        std::thread::sleep(ms(1));
    }
}

/// A list that closures, tasks and threads add to.
#[derive(Clone)]
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl Log<CircuitState> {
    /// A listener that notes each state that the circuit enters, and any that it was not told of.
    pub fn transitions(&self) -> impl Fn(&Event) + use<> {
        let (log, latest) = (self.clone(), Mutex::new(CircuitState::Closed));
        move |event| {
            if let Event::Circuit { from, to, .. } = *event {
                if std::mem::replace(&mut *latest.lock().unwrap(), to) != from {
                    log.push(from);
                }
                log.push(to);
            }
        }
    }
}

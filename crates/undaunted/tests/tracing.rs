//! What goes into the log. `tracing` caches its filters for the whole process, so this
//! test has a process of its own.
#![cfg(all(feature = "tracing", not(undaunted_loom)))]

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use undaunted::{Backoff, Breaker, Event, Policy, TestClock};

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Writer;

impl io::Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        assert!(!String::from_utf8_lossy(line).contains("explosive"), "a subscriber's own bug");
        LOG.lock().unwrap().write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn logged() -> Vec<String> {
    let text = String::from_utf8(std::mem::take(&mut LOG.lock().unwrap())).unwrap();
    text.lines().map(|line| line.trim().to_owned()).collect()
}

#[test]
fn retries_are_logged_without_the_errors_text() {
    let subscriber = tracing_subscriber::fmt().without_time().with_ansi(false);
    subscriber.with_max_level(tracing::Level::TRACE).with_writer(|| Writer).init();
    let (clock, minute) = (TestClock::new(), Duration::from_secs(60));
    let policy = Policy::new().max_attempts(2).backoff(Backoff::constant(minute)).name("db");
    let policy = policy.breaker(Breaker::consecutive(2, minute)).clock(&clock);
    let succeed_at = |lucky| {
        let run = |n| if n == lucky { Ok(()) } else { Err("password=hunter2") };
        _ = policy.retry_blocking_with(|attempt| run(attempt.number())).call();
        logged()
    };
    let retrying =
        r#"INFO undaunted: retrying policy="db" attempt=1 limit=2 failure="transient" delay=60s"#;

    assert_eq!(succeed_at(1), [""; 0]);
    let recovered = r#"INFO undaunted: succeeded after retrying policy="db" attempts=2"#;
    assert_eq!(succeed_at(2), [retrying, recovered]);
    let opened = r#"WARN undaunted: circuit open policy="db" from=closed"#;
    let gave_up = r#"WARN undaunted: gave up policy="db" attempts=2 reason="exhausted""#;
    assert_eq!(succeed_at(3), [retrying, opened, gave_up]);
    let refused = r#"DEBUG undaunted: gave up policy="db" attempts=0 reason="circuit_open""#;
    assert_eq!(succeed_at(1), [refused]);
    clock.advance(minute);
    let half_open = r#"INFO undaunted: circuit half-open policy="db" from=open"#;
    let closed = r#"INFO undaunted: circuit closed policy="db" from=half-open"#;
    assert_eq!(succeed_at(1), [half_open, closed]);

    // A subscriber that panics must not stop the breaker's events for good.
    let (sender, heard) = std::sync::mpsc::channel::<Event>();
    let breaker = Breaker::new().name("explosive").on_event(move |e| sender.send(*e).unwrap());
    breaker.open();
    breaker.close();
    assert_eq!(heard.try_iter().count(), 2);
}

//! A textbook breaker opens, refuses calls, and closes after a probe.

use std::time::Duration;

use undaunted::{Breaker, Event};

fn main() {
    let open_for = Duration::from_millis(300);
    let breaker = Breaker::consecutive(3, open_for).on_event(|event| {
        if let Event::Circuit { to, .. } = event {
            println!("-- the circuit is {to}");
        }
    });
    let call = |answer: Result<&str, &str>| match breaker.call_blocking(|| answer).call() {
        Ok(value) => println!("{value}"),
        Err(error) => println!("{error}"),
    };

    for _ in 0..5 {
        call(Err("connection refused"));
    }
    std::thread::sleep(open_for);
    call(Ok("the service is back"));
}

//! Retries an operation that fails twice, and shows each wait.

use std::io;
use std::time::Duration;

use undaunted::{Attempt, Backoff, Policy, classify_io};

async fn connect(attempt: Attempt) -> io::Result<&'static str> {
    match attempt.number() {
        1 => Err(io::ErrorKind::ConnectionRefused.into()),
        2 => std::future::pending().await,
        _ => Ok("connected"),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let policy = Policy::new()
        .backoff(Backoff::exponential(Duration::from_millis(100)))
        .attempt_timeout(Duration::from_millis(200));

    let (greeting, attempts) = policy
        .retry_with(connect)
        .classify(classify_io)
        .retry_timeouts()
        .on_retry(|retry| {
            let (attempt, failure, delay) = (retry.attempt(), retry.failure(), retry.delay());
            println!("attempt {attempt}: {failure}; next in {delay:.0?}");
        })
        .with_attempts()
        .await?;
    println!("{greeting} after {attempts} attempts");
    Ok(())
}

//! Polls a job until it is done, with no async runtime.

use std::io;
use std::time::Duration;

use undaunted::{Backoff, Policy};

fn main() -> io::Result<()> {
    let job = std::thread::spawn(|| std::thread::sleep(Duration::from_millis(300)));

    let policy = Policy::new()
        .unlimited_attempts()
        .backoff(Backoff::constant(Duration::from_millis(100)))
        .deadline(Duration::from_secs(60));
    policy
        .retry_blocking(|| io::Result::Ok(job.is_finished()))
        .until(|&finished| finished)
        .on_retry(|retry| println!("poll {}: {}", retry.attempt(), retry.failure()))
        .call()?;
    println!("done");
    Ok(())
}

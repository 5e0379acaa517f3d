//! Sends 100 calls a second into a 10 s outage, with plain backoff and then with the guard.
//! Time is simulated, so it ends at once.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};
use undaunted::Policy;

const CALLS: u32 = 1000;

async fn run(name: &str, policy: Policy) {
    let back_at = Instant::now() + Duration::from_secs(10);
    let sent_in_outage = Cell::new(0);
    let service = || async {
        sleep(Duration::from_millis(10)).await;
        let is_down = Instant::now() < back_at;
        sent_in_outage.set(sent_in_outage.get() + u32::from(is_down));
        if is_down { Err("unavailable") } else { Ok(()) }
    };
    let call = async |number| {
        sleep(Duration::from_millis(10) * number).await;
        policy.retry(service).await
    };

    let succeeded = join_all((0..CALLS).map(call)).await.into_iter().flatten().count();
    let sent = sent_in_outage.get();
    println!("{name}: {succeeded} of {CALLS} calls succeeded, {sent} attempts hit the outage");
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() {
    run("plain backoff", Policy::new()).await;
    run("guarded", Policy::guarded()).await;
}

//! Heap per task with a million tasks asleep in backoff.
//!
//! It is a program of its own because counting allocations would slow the timed rows.

use std::alloc::System;
use std::io;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::{Layer, ServiceExt};
use undaunted::{Backoff, Policy};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const TASKS: usize = 1_000_000;
const WAIT: Duration = Duration::from_secs(3600);

async fn fail() -> io::Result<u64> {
    Err(io::ErrorKind::ConnectionReset.into())
}

fn bytes_per_task<Fut: Future<Output: Send> + Send + 'static>(call: impl Fn() -> Fut) -> usize {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let region = Region::new(HEAP);
        (0..TASKS).for_each(|_| drop(tokio::spawn(call())));
        // Paused time moves only once every task is asleep.
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), TASKS);
        let change = region.change();
        (change.bytes_allocated - change.bytes_deallocated) / TASKS
    })
}

fn main() {
    let policy = Policy::new().backoff(Backoff::constant(WAIT));
    let waits = tokio_retry::strategy::FixedInterval::new(WAIT).take(4);
    let layer = tower_resilience::retry::RetryLayer::<(), u64, io::ErrorKind>::builder();
    let service = tower::service_fn(|()| async { fail().await.map_err(|error| error.kind()) });
    let service = layer.max_attempts(5).fixed_backoff(WAIT).build().layer(service);

    let ours = bytes_per_task(|| policy.clone().into_retry(fail));
    let backon = bytes_per_task(|| fail.retry(ConstantBuilder::default().with_delay(WAIT)));
    let tokio_retry = bytes_per_task(|| tokio_retry::Retry::start(waits.clone(), fail));
    let resilience = bytes_per_task(|| service.clone().oneshot(()));
    println!(
        "| Work | undaunted | backon | tokio-retry | tower-resilience |\n|---|---|---|---|---|"
    );
    println!(
        "| heap per task, a million asleep in backoff | {ours} B | {backon} B | {tokio_retry} B | {resilience} B |"
    );
}

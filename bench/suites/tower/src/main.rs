//! The cost of the tower layer beside its peers, and of hedging, logs and metrics.
//!
//! Words on the command line choose the rows that contain them.

mod layers;
mod observing;
#[path = "../../calls/src/table.rs"]
mod table;

use std::hint::black_box;
use std::task::Poll;

use tokio::runtime::{Builder, Runtime};

fn main() {
    println!("| Work | undaunted | Others (their time over ours) |\n|---|---|---|");
    layers::rows();
    observing::rows();
}

/// Each thread runs its calls on a runtime of its own.
fn block_on(work: impl Future<Output = ()>) {
    thread_local! {
        static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
    }
    RUNTIME.with(|runtime| runtime.block_on(work));
}

/// The dependency. It answers at once, or after one turn of the executor.
fn answer<const YIELDS: bool>(request: u64) -> impl Future<Output = Result<u64, String>> {
    let mut yields = YIELDS;
    std::future::poll_fn(move |cx| {
        if std::mem::take(&mut yields) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(black_box(Ok(request)))
    })
}

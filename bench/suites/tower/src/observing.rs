//! What hedging, logs and metrics add to a call of a closure, each beside the same call without.

use std::hint::black_box;
use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use undaunted::{Backoff, Hedge, Policy};

use crate::table::row;
use crate::{answer, block_on};

pub fn rows() {
    let plain = Policy::guarded().name("catalog").backoff(Backoff::none());
    hedging::<false>("closure with a hedge not needed, ready at once", &plain);
    hedging::<true>("closure with a hedge not needed, yields once", &plain);

    let recorder = PrometheusBuilder::new().set_buckets(&[0.1, 1.0, 10.0]).unwrap();
    let scraper = recorder.install_recorder().unwrap();
    let metered = plain.fork().metrics();
    for (path, failures) in [("first-try success", 0), ("one retry", 1)] {
        let off = ("off", &(|n| calls(&plain, n, failures)) as _);
        let counted = |n| {
            calls(&metered, n, failures);
            scraper.run_upkeep();
        };
        row(&format!("metrics on, {path}"), 1, &[("on", &counted), off]);
        let logged = |n| {
            // Each line is formatted, and then thrown away.
            let subscriber = tracing_subscriber::fmt().with_writer(std::io::sink).finish();
            tracing::subscriber::with_default(subscriber, || calls(&plain, n, failures));
            tracing::callsite::rebuild_interest_cache();
        };
        row(&format!("tracing on at INFO, {path}"), 1, &[("on", &logged), off]);
    }
}

fn calls(policy: &Policy, count: u64, failures: u32) {
    block_on(async {
        for _ in 0..count {
            let call = policy.retry_with(|attempt| {
                std::future::ready(black_box(if attempt.number() > failures {
                    Ok(())
                } else {
                    Err(())
                }))
            });
            call.await.unwrap();
        }
    });
}

fn hedging<const YIELDS: bool>(work: &str, policy: &Policy) {
    let hedge = Hedge::after(Duration::from_secs(1));
    let hedged = |count| {
        block_on(async {
            for n in 0..count {
                policy.retry(|| answer::<YIELDS>(n)).hedge(&hedge).await.unwrap();
            }
        })
    };
    let unhedged = |count| {
        block_on(async {
            for n in 0..count {
                policy.retry(|| answer::<YIELDS>(n)).await.unwrap();
            }
        })
    };
    row(work, 1, &[("hedged", &hedged), ("no hedge", &unhedged)]);
}

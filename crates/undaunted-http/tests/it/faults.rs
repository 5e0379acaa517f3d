//! Many POSTs through random faults, checked against the server's own ledger.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::stream::{self, StreamExt};
use undaunted::Backoff;

use crate::server::*;
use crate::support::*;

const POSTS: u64 = 10_000;

#[derive(Default, Clone, Copy)]
struct Entry {
    arrivals: u64,
    applied: u32,
}

/// Drawn from the order and its arrival count alone, so that scheduling cannot change the run.
fn fate(order: u64, arrival: u64) -> (bool, Reply) {
    let mut random =
        fastrand::Rng::with_seed((order << 8 | arrival).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let maybe = random.bool();
    match random.u8(..16) {
        0 => (maybe, silence(End::Reset)),
        1 => (maybe, silence(End::Close)),
        2 => (maybe, silence(End::Close).body("HTTP/1.1 20")),
        3 => (true, ok("\"done\"").cut_at(random.usize(..6))),
        4 | 5 => (maybe, status(random.choice([500, 502, 503, 504]).unwrap())),
        6 => (maybe, status(500).body("half an explanation").cut_at(4).then(End::Reset)),
        7..=9 => (false, status(429)),
        10 => (false, status(503).header("retry-after", "0")),
        _ => (true, ok("\"done\"")),
    }
}

#[tokio::test]
async fn no_post_is_applied_twice_or_wrongly_reported_unapplied() {
    let ledger = Arc::new(Mutex::new(HashMap::<u64, Entry>::new()));
    let shared = ledger.clone();
    let server = Server::start(move |seen, _| {
        let order = serde_json::from_slice(&seen.body).unwrap();
        let mut ledger = shared.lock().unwrap();
        let entry = ledger.entry(order).or_default();
        let (applies, reply) = fate(order, entry.arrivals);
        let duplicate_key = seen.header("idempotency-key").is_some() && entry.applied > 0;
        entry.arrivals += 1;
        entry.applied += u32::from(applies && !duplicate_key);
        reply
    });
    let client = builder().policy(quick().backoff(Backoff::none())).base_url(server.url("/"));
    let client = client.build().unwrap();
    let posts = stream::iter(0..POSTS).map(|order| {
        let request = client.post("orders").json(&order);
        let request = if order % 5 == 0 { request.idempotency_key(order) } else { request };
        async move { (order, request.send_json::<String>().await) }
    });
    let results: Vec<_> = posts.buffer_unordered(16).collect().await;

    let ledger = ledger.lock().unwrap();
    let (mut after_retries, mut applied_yet_failed, mut certainly_unapplied) = (0, 0, 0);
    for (order, result) in results {
        let Entry { arrivals, applied } = ledger.get(&order).copied().unwrap_or_default();
        assert!(applied <= 1, "order {order} was applied {applied} times");
        match result {
            Ok(_) => {
                assert_eq!(applied, 1, "order {order} was reported done");
                after_retries += u32::from(arrivals > 1);
            }
            Err(error) if error.may_have_applied() => applied_yet_failed += applied,
            Err(error) => {
                assert_eq!(applied, 0, "order {order} was reported unapplied: {error}");
                certainly_unapplied += 1;
            }
        }
    }
    // A run that never met these cases would prove nothing.
    assert!(after_retries > 1000 && applied_yet_failed > 1000 && certainly_unapplied > 50);
}

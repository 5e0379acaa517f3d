//! The time of a call that succeeds at once.

use std::hint::black_box;
use std::time::Instant;

use undaunted::Policy;

use crate::Fleet;

const CALLS: u32 = 100_000;
const ROUNDS: usize = 301;

pub async fn report() {
    let fleet = Fleet::of(1);
    let policies = [Policy::guarded(), fleet.clients[0].clone()];
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (policy, times) in policies.iter().zip(&mut times) {
            times.push(nanoseconds_per_call(policy).await);
        }
    }
    fleet.assert_connected();
    let [local, shared] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    println!("| Healthy call | Median time | Against local |\n|---|--:|--:|");
    for (name, time) in [("local circuit", local), ("shared circuit", shared)] {
        println!("| {name} | {time:.1} ns | {:.2}x |", time / local);
    }
}

async fn nanoseconds_per_call(policy: &Policy) -> f64 {
    let start = Instant::now();
    for number in 0..CALLS {
        let call = black_box(policy).retry(|| async move { black_box(Ok::<_, String>(number)) });
        black_box(call.await.unwrap());
    }
    start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
}

//! The server's own counters, while real members call a service that fails to order.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use redis::InfoDict;
use tokio::time::{Instant, sleep, sleep_until};
use undaunted::{CircuitState, Policy};

use crate::Fleet;
use crate::server::Server;

/// Name, percentage of attempts that fail, calls per client and second, and seconds.
const PHASES: [(&str, u8, f64, u64); 7] = [
    // Long enough for each client's heartbeat.
    ("healthy", 0, 1.0, 31),
    ("1% fail", 1, 1.0, 6),
    ("30% fail", 30, 1.0, 6),
    ("30% fail, 10 calls/s each", 30, 10.0, 6),
    (REST, 0, 1.0, 4),
    ("outage, first 2 s", 100, 1.0, 2),
    ("outage, next 15 s", 100, 1.0, 15),
];
const REST: &str = "";

pub async fn report() {
    let fleets = [100, 1000].map(Fleet::of);
    let [small, large] = fleets.each_ref().map(measure);
    let (small, large) = tokio::join!(small, large);
    println!(
        "\n| Clients | Service | Commands/s | With those in scripts | Dropped/s | Rulings/s | Redis CPU | Open |"
    );
    println!("|--:|---|--:|--:|--:|--:|--:|--:|\n{small}{large}");
}

async fn measure(fleet: &Fleet) -> String {
    let Fleet { clients, server, .. } = fleet;
    let (mut rows, failing) = (String::new(), Arc::new(AtomicU8::new(0)));
    for (name, percent, rate, seconds) in PHASES {
        failing.store(percent, Relaxed);
        let (before, start) = (Counters::read(server), Instant::now());
        make_calls(clients, &failing, rate, Duration::from_secs(seconds)).await;
        let (after, seconds) = (Counters::read(server), start.elapsed().as_secs_f64());
        let per_second = |count: fn(&Counters) -> f64| (count(&after) - count(&before)) / seconds;
        let is_open = |policy: &&Policy| policy.snapshot().circuit == Some(CircuitState::Open);
        if name != REST {
            rows += &format!(
                "| {} | {name} | {:.0} | {:.0} | {:.0} | {:.1} | {:.1}% | {} |\n",
                clients.len(),
                per_second(|counters| counters.sent),
                per_second(|counters| counters.all),
                per_second(|counters| counters.dropped),
                per_second(|counters| counters.rulings),
                per_second(|counters| counters.cpu_seconds) * 100.0,
                clients.iter().filter(is_open).count(),
            );
        }
    }
    fleet.assert_connected();
    rows
}

/// Poisson arrivals. An answer takes 20 ms.
async fn make_calls(clients: &[Policy], failing: &Arc<AtomicU8>, rate: f64, length: Duration) {
    let (mut due, end) = (Instant::now(), Instant::now() + length);
    while due < end {
        due += Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / rate / clients.len() as f64);
        if due > Instant::now() {
            sleep_until(due).await;
        }
        let (policy, failing) = (fastrand::choice(clients).unwrap().clone(), Arc::clone(failing));
        tokio::spawn(async move {
            let attempt = || async {
                sleep(Duration::from_millis(20)).await;
                if fastrand::u8(..100) < failing.load(Relaxed) { Err("down") } else { Ok(()) }
            };
            _ = policy.retry(attempt).await;
        });
    }
}

struct Counters {
    /// Commands that clients sent.
    sent: f64,
    /// The same, and those that scripts ran.
    all: f64,
    /// Reports that found the log full, and so did not count its listeners.
    dropped: f64,
    rulings: f64,
    cpu_seconds: f64,
}

impl Counters {
    fn read(server: &Server) -> Self {
        let info: InfoDict = server.query(&["INFO", "all"]);
        let number = |key: &str| info.get::<f64>(key).unwrap();
        let calls = |command: &str| {
            let stats = info.get::<String>(&format!("cmdstat_{command}"));
            stats.map_or(0.0, |stats| stats.split(['=', ',']).nth(1).unwrap().parse().unwrap())
        };
        Self {
            sent: ["evalsha", "exists", "script|load", "subscribe"].map(calls).iter().sum(),
            all: number("total_commands_processed"),
            dropped: calls("expire") - calls("pubsub|numsub"),
            rulings: calls("publish"),
            cpu_seconds: number("used_cpu_sys") + number("used_cpu_user"),
        }
    }
}

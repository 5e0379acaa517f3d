//! Metrics, read back as Prometheus would get them.

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use undaunted::{Attempt, Backoff, Breaker, Budget, Hedge, Policy, PolicyMap, TestClock};

use crate::support::{ms, secs};

/// The one name that these tests use. The limit on names is shared by the whole process.
const NAME: &str = "shop";

struct Scrape(PrometheusHandle);

impl Scrape {
    /// The value of the one series of `undaunted_<metric>` that has `label`.
    fn get(&self, metric: &str, label: &str) -> f64 {
        let (text, start) = (self.0.render(), format!("undaunted_{metric}{{"));
        let found: Vec<_> =
            text.lines().filter(|l| l.starts_with(&start) && l.contains(label)).collect();
        let [line] = found[..] else { panic!("{metric} {label} in:\n{text}") };
        line.rsplit(' ').next().unwrap().parse().unwrap()
    }

    fn circuits(&self) -> [f64; 3] {
        ["\"closed", "\"open", "\"half_open"].map(|state| self.get("circuits", state))
    }
}

fn recorded(test: impl FnOnce(&Scrape)) {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || test(&Scrape(recorder.handle())));
}

fn policy() -> Policy {
    Policy::new().max_attempts(3).backoff(Backoff::constant(secs(2))).clock(&TestClock::new())
}

fn call(policy: &Policy, failures: u32) {
    let fails = |attempt: Attempt| if attempt.number() > failures { Ok(()) } else { Err(()) };
    _ = policy.retry_blocking_with(fails).call();
}

#[test]
fn a_policy_that_did_not_ask_reports_nothing() {
    recorded(|scrape| {
        call(&Policy::guarded().name(NAME).clock(&TestClock::new()), 9);
        let _unused = policy().metrics();
        assert_eq!(scrape.0.render().trim(), "");
    });
}

#[test]
fn calls_are_counted() {
    for policy in [policy().name(NAME).metrics(), policy().metrics().name(NAME).metrics()] {
        recorded(|scrape| {
            [0, 0, 1, 9].into_iter().for_each(|failures| call(&policy, failures));
            assert_eq!(scrape.get("attempts_total", "policy=\"shop\""), 7.0);
            assert_eq!(scrape.get("retries_total", "failure=\"transient\""), 3.0);
            assert_eq!(scrape.get("wait_seconds_sum", NAME), 6.0);
            assert_eq!(scrape.get("recoveries_total", NAME), 1.0);
            assert_eq!(scrape.get("give_ups_total", "reason=\"exhausted\""), 1.0);
        });
    }
}

#[test]
fn async_calls_loops_and_hedges_are_counted() {
    recorded(|scrape| {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(async {
            let policy = Policy::guarded().metrics();
            let slow = || async {
                tokio::time::sleep(ms(50)).await;
                Ok::<_, ()>(())
            };
            policy.retry(slow).hedge(Hedge::after(ms(10))).await.unwrap();
            _ = policy.attempts().run(slow()).await.unwrap();
        });
        assert_eq!(scrape.get("attempts_total", "unnamed"), 2.0);
        assert_eq!(scrape.get("hedges_total", "unnamed"), 1.0);
    });
}

#[test]
fn gauges_add_up_over_the_keys_of_a_map() {
    recorded(|scrape| {
        let guarded = policy().budget(Budget::new()).breaker(Breaker::consecutive(3, secs(60)));
        let map = PolicyMap::<u32>::new(guarded.name(NAME).metrics()).capacity(10);
        (0..1000).for_each(|key| call(&map.get(&key), 0));
        assert_eq!(scrape.circuits(), [10.0, 0.0, 0.0]);

        let sick = map.get(&0);
        call(&sick, 9);
        call(&map.get(&1), 9);
        assert_eq!(scrape.circuits(), [8.0, 2.0, 0.0]);
        assert_eq!(scrape.get("circuit_transitions_total", "to=\"open\""), 2.0);

        // Each is as of its latest attempt: two tokens here, and one for the other key.
        sick.circuit().unwrap().close();
        call(&sick, 0);
        assert_eq!(scrape.get("budget_spent_tokens", NAME), 3.0);

        drop((map, sick));
        assert_eq!(scrape.circuits(), [0.0; 3]);
        assert_eq!(scrape.get("budget_spent_tokens", NAME), 0.0);
    });
}

#[test]
fn policies_made_from_one_count_their_circuit_once() {
    recorded(|scrape| {
        let base = policy().breaker(Breaker::consecutive(1, secs(60))).name(NAME).metrics();
        let (brief, heard) = (base.clone().max_attempts(1), base.clone().on_event(|_| {}));
        [(&base, 0), (&heard, 0), (&brief, 1)].into_iter().for_each(|(policy, n)| call(policy, n));
        assert_eq!(scrape.circuits(), [0.0, 1.0, 0.0]);
        assert_eq!(scrape.get("circuit_transitions_total", NAME), 1.0);
    });
}

#[test]
fn names_made_from_keys_are_bounded() {
    recorded(|scrape| {
        call(&policy().name(NAME).metrics(), 0);
        let map = PolicyMap::<u32>::from_fn(|key| policy().metrics().name(&key.to_string()));
        (0..5000).for_each(|key| call(&map.get(&key), 0));
        assert_eq!(scrape.0.render().matches("undaunted_attempts_total{").count(), 257);
        assert_eq!(scrape.get("attempts_total", "other"), f64::from(5000 - 255));
    });
}

//! `Policy::guarded()` meets each target with a fifth of the traffic.

use undaunted_sim::Simulation;
use undaunted_sim::targets::CASES;

fn meets_targets(name: &str, scale: f64, seeds: u64) {
    let case = CASES.iter().find(|case| case.name() == name).unwrap();
    let scenario = case.scenario().scaled(scale);
    for seed in 0..seeds {
        let simulation = Simulation::new(&scenario).unwrap().seed(seed);
        let mut report = case.run(&simulation).unwrap();
        report.timeline.clear();
        for target in case.targets {
            assert!(target.is_met_by(&report), "seed {seed} misses {target}: {report:#?}");
        }
    }
}

macro_rules! fleet_tests {
    ($($test:ident: $name:literal,)*) => {$(
        #[test]
        fn $test() {
            meets_targets(concat!($name, "/busy"), 0.2, 1);
            meets_targets(concat!($name, "/quiet"), 0.2, 1);
        }
    )*};
}

fleet_tests! {
    flaky: "flaky",
    half_broken: "half-broken",
    blip: "blip",
    outage: "outage",
    overload: "overload",
    dead_shard: "dead-shard",
    throttled: "throttled",
    random_429: "random-429",
}

#[test]
fn hedging() {
    for name in ["slow-tail/busy", "slow-tail/quiet", "overload/busy"] {
        meets_targets(&format!("{name}/hedged"), 0.2, 1);
    }
}

#[test]
fn batch() {
    meets_targets("batch", 1.0, 1);
}

#[test]
fn strict_limit() {
    meets_targets("strict-limit", 1.0, 1);
}

#[test]
fn fast_batch() {
    meets_targets("fast-batch", 0.2, 1);
}

#[test]
fn paced_workers() {
    meets_targets("paced-workers", 1.0, 1);
}

#[test]
fn workers() {
    meets_targets("workers", 0.2, 1);
}

#[test]
fn lone() {
    meets_targets("lone", 1.0, 100);
    meets_targets("lone-hang", 1.0, 100);
}

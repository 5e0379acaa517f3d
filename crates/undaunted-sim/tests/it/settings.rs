//! Reading and checking scenarios.

use std::time::Duration;

use undaunted_sim::targets::CASES;
use undaunted_sim::{Fleet, Scenario, Simulation};

#[test]
fn every_built_in_is_valid_has_a_case_and_survives_a_file() {
    for (name, _) in Scenario::built_ins() {
        let scenario = Scenario::built_in(name).unwrap();
        assert_eq!(Simulation::new(&scenario).err(), None);
        assert!(CASES.iter().any(|case| case.scenario() == scenario), "{name}");
        assert_eq!(Scenario::from_toml(&scenario.to_toml()), Ok(scenario));
    }
}

#[test]
fn names_ignore_case_and_a_wrong_one_lists_the_rest() {
    assert_eq!(Scenario::built_in("Dead_Shard"), Scenario::built_in("dead-shard"));
    assert_eq!("QUIET".parse(), Ok(Fleet::Quiet));
    assert!(Scenario::built_in("overlord").unwrap_err().to_string().contains("overload"));
}

#[test]
fn the_sparse_fleet_keeps_the_server_as_busy() {
    let sparse = Scenario::built_in("overload").unwrap().with_fleet(Fleet::Sparse);
    assert_eq!((sparse.clients, sparse.rate, sparse.capacity), (10_000, 200.0, Some(250.0)));
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let clean = Scenario::from_toml("rate = 50.0\nlatency = '1.5s'\n").unwrap();
    assert_eq!(clean.latency, Duration::from_millis(1500));
    assert_eq!(Scenario::from_toml("\u{feff}rate = 50\r\nlatency = \"1500 ms\"\r\n"), Ok(clean));
}

#[test]
fn a_mistake_in_a_file_is_shown_with_its_line() {
    for line in ["rte = 5", "latency = 5", "latency = '5'", "latency = '-1s'", "clients = -1"] {
        let error = Scenario::from_toml(&format!("rate = 1\n{line}")).unwrap_err().to_string();
        assert!(error.contains("line 2") && error.contains(line), "{error}");
    }
}

#[test]
fn set_changes_one_field_or_nothing() {
    let mut expected = Scenario::built_in("throttled").unwrap();
    let mut scenario = expected.clone();
    scenario.set("Fault-Length", " 1.5 s").unwrap();
    scenario.set("latency_spread", "250us").unwrap();
    scenario.set("burst", "none").unwrap();
    scenario.set("workers", "none").unwrap();
    scenario.set("failure_share", ".5").unwrap();
    for (key, value) in [("rte", "5"), ("rte", "none"), ("rate", "fast"), ("rate", "1\nclients=2")]
    {
        assert!(scenario.set(key, value).unwrap_err().to_string().contains(key));
    }
    expected.fault_length = Some(Duration::from_millis(1500));
    expected.latency_spread = Duration::from_micros(250);
    expected.burst = None;
    expected.failure_share = 0.5;
    assert_eq!(scenario, expected);
}

#[test]
fn impossible_or_oversized_scenarios_are_refused_by_name() {
    for (file, expected) in [
        ("clients = 0", "clients must be at least 1"),
        ("rate = nan", "rate must be from"),
        ("limit = 0", "limit must be from"),
        ("failure_share = 30", "failure_share must be from 0 to 1"),
        ("failure_share = 0.6\nhang_share = 0.6", "more than 1"),
        ("latency = '0s'", "latency must be from 1ms"),
        ("fault_length = '25h'", "fault_length must be from"),
        ("workers = 4", "workers needs calls"),
        ("calls = 4\nrate = 4", "do not apply"),
        ("burst = 4", "burst needs limit"),
        ("capacity_share = 0.5", "capacity_share needs capacity"),
        ("count_from = '9s'\ncount_until = '9s'", "count_until must be later"),
        ("clients = 2000000", "the limit is 1000000;"),
        ("rate = 1e6", "110000000 calls, and the limit is 10000000;"),
        ("calls = 3000000", "the limit is 2000000;"),
        ("rate = 1\nfault_length = '24h'", "the limit is 86400;"),
    ] {
        let error = Simulation::new(&Scenario::from_toml(file).unwrap()).err().expect(file);
        assert!(error.to_string().contains(expected), "{error}");
    }
}

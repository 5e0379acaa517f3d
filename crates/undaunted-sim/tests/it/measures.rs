//! Results that can be worked out on paper.

use std::cell::RefCell;
use std::time::Duration;

use undaunted::{Backoff, Policy};
use undaunted_sim::{Call, Caller, Fleet, Recovery, Scenario, Simulation};

use crate::{no_retry, run, scenario};

fn small(name: &str) -> Scenario {
    Scenario::built_in(name).unwrap().scaled(0.1)
}

fn at_once(attempts: u32) -> Policy {
    Policy::new().max_attempts(attempts).backoff(Backoff::none())
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not {expected} ± {tolerance}");
}

#[test]
fn a_healthy_service_answers_in_its_latency() {
    let report = run(&scenario(&["rate = 100"]), &Policy::guarded());
    assert_eq!((report.success, report.load, report.recovery), (1.0, 1.0, None));
    assert_near(report.calls as f64, 6000.0, 300.0);
    // 10 ms plus the quantiles of Exp(10 ms), rounded up to a timer tick.
    assert_near(report.p50_ms.into(), 17.4, 1.0);
    assert_near(report.p99_ms.into(), 56.6, 5.0);
    assert_near(report.finished_s, 20.0 + 60.0 + 30.0, 0.2);
}

#[test]
fn independent_failures_multiply() {
    let report = run(&small("half-broken"), &at_once(3));
    assert_near(report.success, 1.0 - 0.5 * 0.5 * 0.5, 0.02);
    assert_near(report.load, 1.0 + 0.5 + 0.25, 0.04);
}

#[test]
fn a_dead_key_fails_every_attempt() {
    let report = run(&small("dead-shard"), &at_once(3));
    assert_near(report.success, 0.8, 0.02);
    assert_near(report.load, 1.0 + 2.0 * (1.0 - report.success), 0.005);
}

#[test]
fn shares_of_each_fault_are_shares_of_all_attempts() {
    let mixed = ["rate = 100", "failure_share = 0.2", "hang_share = 0.3", "throttle_share = 0.4"];
    let report = run(&scenario(&mixed), &no_retry());
    assert_near(report.success, 0.1, 0.015);
    assert_eq!(report.p99_ms, 10_000);
}

#[test]
fn load_covers_the_fault_and_success_covers_the_count() {
    let report = run(&small("blip"), &at_once(2));
    assert_near(report.success, 20.0 / 30.0, 0.03);
    assert_near(report.load, 2.0, 0.01);
    assert_eq!(report.recovery, Some(Recovery::After(0)));
}

#[test]
fn a_backlog_drains_at_the_spare_capacity() {
    // The fault leaves 6,875 requests queued. At 250 a second they fall to 1,225, which is under
    // the 1 s timeout, in 22.6 s.
    let report = run(&Scenario::built_in("overload").unwrap(), &no_retry());
    assert_near(report.recovery.unwrap().seconds().unwrap().into(), 23.0, 2.0);
    assert_near(report.success, 1.0 - (9.5 + 22.6) / 130.0, 0.02);
}

#[test]
fn plain_backoff_keeps_an_overloaded_server_down() {
    let report = run(&small("overload"), &Policy::new());
    assert_eq!(report.recovery, Some(Recovery::Never));
    assert!(report.success < 0.01, "{}", report.success);
}

#[test]
fn a_stalled_server_resumes_when_the_fault_ends() {
    let stall =
        ["capacity = 10", "capacity_share = 0", "fault_start = '0s'", "fault_length = '3s'"];
    let mut stall = scenario(&stall);
    stall.calls = Some(10);
    let report = run(&stall, &no_retry());
    assert_eq!(report.success, 1.0);
    assert_near(report.finished_s, 3.0 + 1.0, 0.1);

    stall.fault_length = None;
    assert_eq!(run(&stall, &no_retry()).success, 0.0);
}

#[test]
fn late_successes_are_no_recovery() {
    let slow = ["rate = 20", "latency = '1001ms'", "failure_share = 1", "fault_length = '1s'"];
    assert_eq!(run(&scenario(&slow), &no_retry()).recovery, Some(Recovery::Never));
}

#[test]
fn thin_traffic_still_recovers_and_no_traffic_is_an_error() {
    let thin = scenario(&[
        "rate = 0.1",
        "failure_share = 1",
        "fault_length = '60s'",
        "count_until = '60s'",
    ]);
    assert_eq!(run(&thin, &no_retry()).recovery, Some(Recovery::After(0)));

    let none = scenario(&["rate = 0.001", "count_until = '1ms'"]);
    let error = Simulation::new(&none).unwrap().run(&no_retry()).unwrap_err();
    assert!(error.to_string().contains("no call arrived"), "{error}");
}

#[test]
fn a_rate_limit_admits_its_burst_and_then_its_rate() {
    assert_eq!(run(&Scenario::built_in("batch").unwrap(), &no_retry()).success, 100.0 / 5000.0);
    assert_eq!(run(&small("strict-limit"), &no_retry()).success, 1.0 / 500.0);
    assert_near(run(&small("throttled"), &no_retry()).success, 0.667, 0.03);
}

#[test]
fn workers_take_one_call_at_a_time() {
    let job = ["calls = 100", "workers = 4", "latency = '100ms'", "latency_spread = '0s'"];
    let report = run(&scenario(&job), &no_retry());
    assert_eq!((report.calls, report.finished_s, report.p99_ms), (100, 2.5, 100));
}

#[test]
fn the_slow_tail_sets_p99_and_not_p50() {
    let report = run(&small("slow-tail"), &no_retry());
    assert_eq!((report.p50_ms, report.p99_ms), (20, 1000));
}

#[test]
fn a_hung_attempt_costs_one_timeout() {
    let report = run(&Scenario::built_in("lone-hang").unwrap(), &at_once(2));
    assert_eq!((report.success, report.load), (1.0, 2.0));
    assert_near(report.finished_s, 10.0, 0.1);

    let impatient = at_once(2).attempt_timeout(Duration::from_secs(1));
    assert_near(run(&Scenario::built_in("lone-hang").unwrap(), &impatient).finished_s, 1.0, 0.1);
}

#[test]
fn fairness_is_one_over_n_when_one_client_gets_everything() {
    struct Sends(bool);
    impl Caller for Sends {
        async fn call(&self, call: Call) -> bool {
            self.0 && call.attempt().await.is_ok()
        }
    }
    let healthy = scenario(&["clients = 4", "rate = 10"]);
    let report = Simulation::new(&healthy).unwrap().run_with(|c| Sends(c.index == 0)).unwrap();
    assert_eq!((report.fairness, report.worst_client), (0.25, 0.0));
}

#[test]
fn the_timeline_shows_circuits_open_during_an_outage() {
    let timeline = run(&small("outage"), &Policy::guarded()).timeline;
    assert_eq!([10, 50, 100].map(|second| timeline[second].circuits_open), [0.0, 1.0, 0.0]);
    assert_eq!([10, 50, 100].map(|second| timeline[second].successes > 0), [true, false, true]);
}

#[test]
fn a_seed_fixes_the_report_and_every_policy_meets_the_same_arrivals() {
    for name in ["blip", "overload", "throttled"] {
        let scenario = Scenario::built_in(name).unwrap().with_fleet(Fleet::Quiet).scaled(0.02);
        let run =
            |seed, policy| Simulation::new(&scenario).unwrap().seed(seed).run(&policy).unwrap();
        let first = run(1, Policy::guarded());
        assert_eq!(first, run(1, Policy::guarded()));
        assert_ne!(first, run(2, Policy::guarded()));

        let unguarded = run(1, no_retry());
        assert!(
            first.timeline.iter().zip(unguarded.timeline).all(|(a, b)| a.arrivals == b.arrivals)
        );
    }
}

#[test]
fn progress_rises_to_the_end() {
    let seen = RefCell::new(Vec::new());
    let record = |share| seen.borrow_mut().push(share);
    let job = scenario(&["calls = 1000", "workers = 4"]);
    Simulation::new(&job).unwrap().on_progress(&record).run(&no_retry()).unwrap();
    let seen = seen.into_inner();
    assert!(seen.is_sorted() && seen[0] < 0.5 && seen.last() == Some(&1.0), "{seen:?}");
}

#[test]
fn a_run_that_never_ends_is_stopped() {
    struct Waits;
    impl Caller for Waits {
        async fn call(&self, _: Call) -> bool {
            tokio::time::sleep(Duration::MAX).await;
            true
        }
    }
    let error =
        Simulation::new(&scenario(&["calls = 1"])).unwrap().run_with(|_| Waits).unwrap_err();
    assert!(error.to_string().contains("24 hours"), "{error}");
}

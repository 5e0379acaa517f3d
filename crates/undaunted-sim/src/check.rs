//! Refuses scenarios that are impossible, or too large to run.

use std::time::Duration;

use crate::{Error, Scenario};

const MAX_CLIENTS: u32 = 1_000_000;
const MAX_CALLS: f64 = 10_000_000.0;
/// Each call in progress is a task, so this bounds memory.
pub(crate) const MAX_CALLS_AT_ONCE: u32 = 2_000_000;
/// How many attempts a policy makes is known only once it runs.
pub(crate) const MAX_ATTEMPTS: u64 = 100_000_000;
pub(crate) const MAX_TIME: Duration = Duration::from_secs(24 * 60 * 60);
/// The resolution of the virtual clock's timers.
const TICK: Duration = Duration::from_millis(1);

pub(crate) fn check(scenario: &Scenario) -> Result<(), Error> {
    values(scenario)?;
    combinations(scenario)?;
    size(scenario)
}

fn require(holds: bool, otherwise: impl Into<String>) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::new(otherwise)) }
}

fn values(s: &Scenario) -> Result<(), Error> {
    for (key, count) in [
        ("clients", Some(s.clients)),
        ("calls", s.calls),
        ("workers", s.workers),
        ("burst", s.burst),
    ] {
        require(count != Some(0), format!("{key} must be at least 1"))?;
    }
    for (key, rate) in [("rate", Some(s.rate)), ("capacity", s.capacity), ("limit", s.limit)] {
        let Some(rate) = rate else { continue };
        let message = format!("{key} must be from 0.001 to 10000000 a second, not {rate}");
        require((1e-3..=1e7).contains(&rate), message)?;
    }
    for (key, share) in [
        ("slow_share", s.slow_share),
        ("failure_share", s.failure_share),
        ("hang_share", s.hang_share),
        ("throttle_share", s.throttle_share),
        ("dead_share", s.dead_share),
        ("capacity_share", s.capacity_share),
    ] {
        let message = format!("{key} must be from 0 to 1 (0.3 is 30%), not {share}");
        require((0.0..=1.0).contains(&share), message)?;
    }
    for (key, duration, least) in [
        ("deadline", Some(s.deadline), TICK),
        ("timeout", Some(s.timeout), TICK),
        ("latency", Some(s.latency), TICK),
        ("latency_spread", Some(s.latency_spread), Duration::ZERO),
        ("slow_latency", Some(s.slow_latency), TICK),
        ("fault_start", Some(s.fault_start), Duration::ZERO),
        ("fault_length", s.fault_length, TICK),
        ("count_from", Some(s.count_from), Duration::ZERO),
        ("count_until", s.count_until, TICK),
    ] {
        let Some(duration) = duration else { continue };
        let message = format!("{key} must be from {least:?} to 24 hours, not {duration:?}");
        require((least..=MAX_TIME).contains(&duration), message)?;
    }
    Ok(())
}

fn combinations(s: &Scenario) -> Result<(), Error> {
    require(s.workers.is_none() || s.calls.is_some(), "workers needs calls, the size of the job")?;
    require(s.burst.is_none() || s.limit.is_some(), "burst needs limit, the rate of the bucket")?;
    require(s.capacity_share == 1.0 || s.capacity.is_some(), "capacity_share needs capacity")?;
    let steady = |s: &Scenario| (s.rate, s.count_from, s.count_until);
    require(
        s.calls.is_none() || steady(s) == steady(&Scenario::default()),
        "calls makes a job, to which rate, count_from and count_until do not apply",
    )?;
    require(!s.counted().is_empty(), "count_until must be later than count_from")?;
    require(
        s.failure_share + s.hang_share + s.throttle_share <= 1.0 + 1e-9,
        "failure_share, hang_share and throttle_share add up to more than 1",
    )
}

fn size(s: &Scenario) -> Result<(), Error> {
    let calls = s.expected_calls();
    let at_once = match s.calls {
        Some(_) => s.workers.map_or(calls, f64::from),
        None => s.rate * s.deadline.as_secs_f64(),
    };
    let seconds = if s.calls.is_some() { 0.0 } else { s.last_arrival().as_secs_f64() };
    for (size, limit, what, remedy) in [
        (f64::from(s.clients), f64::from(MAX_CLIENTS), "clients", "clients"),
        (seconds, MAX_TIME.as_secs_f64(), "seconds of traffic", "fault_length or count_until"),
        (calls, MAX_CALLS, "calls", "rate, calls or count_until"),
        (
            at_once.min(calls),
            f64::from(MAX_CALLS_AT_ONCE),
            "calls at once",
            "rate, deadline or workers",
        ),
    ] {
        let message = format!(
            "the scenario is too large: {size:.0} {what}, and the limit is {limit}; lower {remedy}"
        );
        require(size <= limit, message)?;
    }
    Ok(())
}

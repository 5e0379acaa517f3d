//! What [`Policy::guarded`](undaunted::Policy::guarded) is held to in the built-in scenarios.
//!
//! ```
//! use undaunted_sim::{Simulation, targets};
//!
//! let case = targets::CASES.iter().find(|case| case.name() == "batch").unwrap();
//! let report = case.run(&Simulation::new(&case.scenario())?)?;
//! assert!(case.targets.iter().all(|target| target.is_met_by(&report)));
//! # Ok::<(), undaunted_sim::Error>(())
//! ```

use std::fmt;
use std::time::Duration;

use undaunted::{Hedge, Policy};

use crate::Fleet::{self, Busy, Quiet, Sparse};
use crate::{Error, Report, Scenario, SharedStore, Simulation};
use Target::{Finish, Load, P99, Recovery, Success};

/// About the 98th percentile of the usual latency.
const HEDGE_AFTER: Duration = Duration::from_millis(50);

/// A bound on one measure of a [`Report`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Target {
    /// At least this percentage of calls succeed.
    Success(f64),
    /// The load is at most this.
    Load(f64),
    /// Recovery takes at most this many seconds.
    Recovery(u32),
    /// The 99th percentile of latency is at most this many milliseconds.
    P99(u32),
    /// The job ends within this many seconds.
    Finish(u32),
}

impl Target {
    /// Whether the report is within the bound.
    pub fn is_met_by(self, report: &Report) -> bool {
        match self {
            Success(percent) => report.success * 100.0 >= percent,
            Load(most) => report.load <= most,
            Recovery(most) => report.recovery.and_then(|r| r.seconds()).is_some_and(|s| s <= most),
            P99(most) => report.p99_ms <= most,
            Finish(most) => report.finished_s <= f64::from(most),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Success(percent) => write!(f, "success ≥ {percent}%"),
            Load(most) => write!(f, "load ≤ {most}"),
            Recovery(most) => write!(f, "recovery ≤ {most} s"),
            P99(most) => write!(f, "p99 ≤ {most} ms"),
            Finish(most) => write!(f, "done in ≤ {most} s"),
        }
    }
}

/// A built-in scenario with one fleet, and its targets.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    built_in: &'static str,
    /// `None` for a job.
    pub fleet: Option<Fleet>,
    /// Whether calls are hedged after 50 ms.
    pub hedged: bool,
    /// Whether the clients share a circuit, through a [`SharedStore`].
    pub shared: bool,
    /// Empty for a case that is measured and has no bound.
    pub targets: &'static [Target],
}

impl Case {
    /// The scenario and the fleet, as in `overload/quiet` or `slow-tail/busy/hedged`.
    pub fn name(&self) -> String {
        match self.fleet {
            Some(fleet) if self.hedged => format!("{}/{fleet}/hedged", self.built_in),
            Some(fleet) if self.shared => format!("{}/{fleet}/shared", self.built_in),
            Some(fleet) => format!("{}/{fleet}", self.built_in),
            None => self.built_in.to_owned(),
        }
    }

    /// The scenario at full size.
    pub fn scenario(&self) -> Scenario {
        let scenario = Scenario::built_in(self.built_in).expect("cases name built-in scenarios");
        self.fleet.into_iter().fold(scenario, Scenario::with_fleet)
    }

    /// Runs the guard in a simulation of this case's scenario, or of a variation on it.
    pub fn run(&self, simulation: &Simulation<'_>) -> Result<Report, Error> {
        if self.hedged {
            simulation.run_hedged(&Policy::guarded(), &Hedge::after(HEDGE_AFTER))
        } else if self.shared {
            simulation.run_shared(&Policy::guarded(), SharedStore::new())
        } else {
            simulation.run(&Policy::guarded())
        }
    }
}

const fn case(built_in: &'static str, fleet: Fleet, targets: &'static [Target]) -> Case {
    Case { built_in, fleet: Some(fleet), hedged: false, shared: false, targets }
}

const fn hedged(built_in: &'static str, fleet: Fleet, targets: &'static [Target]) -> Case {
    Case { hedged: true, ..case(built_in, fleet, targets) }
}

const fn shared(built_in: &'static str, fleet: Fleet, targets: &'static [Target]) -> Case {
    Case { shared: true, ..case(built_in, fleet, targets) }
}

const fn job(built_in: &'static str, targets: &'static [Target]) -> Case {
    Case { built_in, fleet: None, hedged: false, shared: false, targets }
}

/// Every case.
pub const CASES: &[Case] = &[
    case("flaky", Busy, &[Success(99.5)]),
    case("flaky", Quiet, &[Success(99.5)]),
    case("half-broken", Busy, &[Success(93.0)]),
    case("half-broken", Quiet, &[Success(93.0)]),
    case("blip", Busy, &[Success(97.0), Load(0.15)]),
    case("blip", Quiet, &[Success(93.0), Load(1.7)]),
    case("outage", Busy, &[Load(0.1), Recovery(1)]),
    case("outage", Quiet, &[Load(0.8), Recovery(2)]),
    case("outage", Sparse, &[]),
    case("overload", Busy, &[Success(91.0), Recovery(2)]),
    case("overload", Quiet, &[Success(81.0), Recovery(15)]),
    case("overload", Sparse, &[]),
    case("dead-shard", Busy, &[Success(79.5), Load(1.15)]),
    case("dead-shard", Quiet, &[Success(79.5), Load(1.3)]),
    case("throttled", Busy, &[Success(65.0), Load(1.15)]),
    case("throttled", Quiet, &[Success(65.0), Load(1.8)]),
    case("random-429", Busy, &[Success(95.0)]),
    case("random-429", Quiet, &[Success(95.0)]),
    case("slow-tail", Busy, &[]),
    case("slow-tail", Quiet, &[]),
    hedged("slow-tail", Busy, &[P99(100), Load(1.1)]),
    hedged("slow-tail", Quiet, &[P99(100), Load(1.1)]),
    hedged("overload", Busy, &[Success(91.0), Recovery(2)]),
    hedged("overload", Quiet, &[Success(81.0), Recovery(15)]),
    shared("outage", Sparse, &[Load(0.1), Recovery(2)]),
    shared("overload", Sparse, &[Success(90.0), Recovery(3)]),
    shared("overload", Quiet, &[Success(91.0), Recovery(3)]),
    job("batch", &[Success(99.0), Finish(60), Load(2.7)]),
    job("strict-limit", &[Success(95.0)]),
    job("fast-batch", &[Success(99.0)]),
    job("paced-workers", &[Success(99.0)]),
    job("workers", &[Success(99.5)]),
    job("lone", &[Success(100.0)]),
    job("lone-hang", &[Success(100.0)]),
];

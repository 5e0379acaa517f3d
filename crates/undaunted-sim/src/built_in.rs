//! The scenarios and fleets that ship with the simulator.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Scenario};

/// Name, summary, and the scenario file.
const BUILT_IN: &[(&str, &str, &str)] = &[
    ("flaky", "30% of attempts fail", "failure_share = 0.3"),
    ("half-broken", "50% of attempts fail", "failure_share = 0.5"),
    (
        "blip",
        "every attempt fails for 10 s",
        "failure_share = 1
         fault_length = '10s'
         count_until = '30s'",
    ),
    (
        "outage",
        "every attempt fails for 60 s",
        "failure_share = 1
         fault_length = '60s'",
    ),
    (
        "overload",
        "a server that is 80% busy runs at a quarter of its speed for 10 s",
        "capacity = 1250
         capacity_share = 0.25
         fault_length = '10s'
         timeout = '1s'
         count_until = '130s'",
    ),
    ("dead-shard", "20% of keys always fail", "dead_share = 0.2"),
    (
        "throttled",
        "a rate limit admits two thirds of the traffic",
        "limit = 667
         burst = 667
         count_from = '60s'",
    ),
    ("random-429", "30% of answers are 429, whatever the rate", "throttle_share = 0.3"),
    (
        "slow-tail",
        "2% of answers take 1 s, the rest 20 ms",
        "latency = '20ms'
         latency_spread = '0s'
         slow_share = 0.02",
    ),
    (
        "batch",
        "5,000 calls at once meet a limit of 100/s, burst 100",
        "clients = 1
         calls = 5000
         fault_start = '0s'
         limit = 100
         burst = 100
         deadline = '120s'",
    ),
    (
        "strict-limit",
        "5,000 calls at once meet a limit of 100/s, burst 1",
        "clients = 1
         calls = 5000
         fault_start = '0s'
         limit = 100
         burst = 1
         deadline = '120s'",
    ),
    (
        "fast-batch",
        "100,000 calls at once meet a limit of 5,000/s, burst 500",
        "clients = 1
         calls = 100000
         fault_start = '0s'
         limit = 5000
         burst = 500
         deadline = '120s'",
    ),
    (
        "paced-workers",
        "2,000 calls through 64 workers meet a limit of 20/s",
        "clients = 1
         calls = 2000
         workers = 64
         fault_start = '0s'
         limit = 20",
    ),
    (
        "workers",
        "50,000 calls through 64 workers meet a 5 s outage",
        "clients = 1
         calls = 50000
         workers = 64
         fault_start = '5s'
         fault_length = '5s'
         failure_share = 1",
    ),
    (
        "lone",
        "one call meets a 5 s outage",
        "clients = 1
         calls = 1
         fault_start = '0s'
         fault_length = '5s'
         failure_share = 1",
    ),
    (
        "lone-hang",
        "one call's first attempt is never answered",
        "clients = 1
         calls = 1
         fault_start = '0s'
         fault_length = '1ms'
         hang_share = 1",
    ),
];

impl Scenario {
    /// The built-in scenario of this name. Unless it is a job, its fleet is [`Fleet::Busy`].
    pub fn built_in(name: &str) -> Result<Self, Error> {
        let wanted = name.trim().replace('_', "-");
        match BUILT_IN.iter().find(|(name, ..)| name.eq_ignore_ascii_case(&wanted)) {
            Some((.., file)) => Self::from_toml(file),
            None => {
                let names: Vec<_> = Self::built_ins().map(|(name, _)| name).collect();
                let names = names.join(", ");
                Err(Error::new(format!("no scenario is named `{name}`; there are: {names}")))
            }
        }
    }

    /// The name and a one-line summary of each built-in scenario.
    pub fn built_ins() -> impl Iterator<Item = (&'static str, &'static str)> {
        BUILT_IN.iter().map(|&(name, summary, _)| (name, summary))
    }

    /// The same scenario with this fleet's clients and rate. Capacity and limits follow the rate.
    /// A job takes only the clients.
    #[must_use]
    pub fn with_fleet(self, fleet: Fleet) -> Self {
        let (clients, rate) = match fleet {
            Fleet::Busy => (10, 1000.0),
            Fleet::Quiet => (1000, 1000.0),
            Fleet::Sparse => (10_000, 200.0),
        };
        if self.calls.is_some() {
            return Self { clients, ..self };
        }
        let factor = rate / self.rate;
        Self { clients, rate, ..self.scaled(factor) }
    }
}

/// How calls are spread over clients. The fewer calls a client makes, the less its guard learns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fleet {
    /// 10 clients, each making 100 calls a second.
    Busy,
    /// 1,000 clients, each making a call a second.
    Quiet,
    /// 10,000 clients, each making a call every 50 seconds.
    Sparse,
}

impl fmt::Display for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Busy => "busy",
            Self::Quiet => "quiet",
            Self::Sparse => "sparse",
        })
    }
}

impl FromStr for Fleet {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        [Self::Busy, Self::Quiet, Self::Sparse]
            .into_iter()
            .find(|fleet| fleet.to_string().eq_ignore_ascii_case(name.trim()))
            .ok_or_else(|| Error::new(format!("a fleet is busy, quiet or sparse, not `{name}`")))
    }
}

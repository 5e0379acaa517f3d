//! The results of a run.

use std::fmt;

use serde::Serialize;

/// How one policy did in one scenario. Shares run from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How many calls were counted.
    pub calls: u64,
    /// The share of them that succeeded.
    pub success: f64,
    /// Attempts during the fault for each call that arrived in it, so 1 without retries.
    ///
    /// If the fault never ends, it is taken over the counted time. For a job, over the whole job.
    pub load: f64,
    /// How soon service came back. `None` for a job, and if the fault never ends.
    pub recovery: Option<Recovery>,
    /// The median time a counted call took, failed ones included, in milliseconds.
    pub p50_ms: u32,
    /// The 99th percentile of the same.
    pub p99_ms: u32,
    /// Jain's index of the clients' success shares: 1 when they are equal, 1/n when one of n
    /// clients gets everything.
    pub fairness: f64,
    /// The success share of the client that did worst.
    pub worst_client: f64,
    /// When the last call ended, in seconds from the start of the run.
    pub finished_s: f64,
    /// Each second of the run.
    pub timeline: Vec<Second>,
}

/// The time from the fault's end until 95% of new calls succeed within a second, in each of ten
/// 1 s windows in a row.
///
/// It serializes as a number of seconds, or as `"never"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Recovery {
    /// Not while calls kept arriving.
    Never,
    /// After this many seconds.
    #[serde(untagged)]
    After(u32),
}

impl Recovery {
    /// The seconds it took, if it happened.
    pub fn seconds(self) -> Option<u32> {
        match self {
            Self::After(seconds) => Some(seconds),
            Self::Never => None,
        }
    }
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::After(seconds) => f.pad(&format!("{seconds} s")),
            Self::Never => f.pad("never"),
        }
    }
}

/// One second of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Second {
    /// Calls that arrived.
    pub arrivals: u32,
    /// Calls that ended in success: the goodput.
    pub successes: u32,
    /// Requests that reached the service.
    pub attempts: u32,
    /// The share of clients whose circuit was open or half-open as the second ended.
    pub circuits_open: f64,
}

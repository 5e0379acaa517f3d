//! What is simulated: the clients, the service and the fault.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toml::Value;

use crate::Error;

/// Calls keep arriving for this long after the count, so the last counted ones meet real traffic.
const RUN_ON: Duration = Duration::from_secs(30);

const OPTIONAL_KEYS: [&str; 7] =
    ["calls", "workers", "capacity", "fault_length", "limit", "burst", "count_until"];

/// Clients, a service, and a fault that the service suffers.
///
/// The default is a healthy service called by 10 clients, 1,000 times a second in all. Each
/// field is also a key of a [scenario file](Self::from_toml). Shares run from 0 to 1.
///
/// ```
/// use std::time::Duration;
/// use undaunted_sim::Scenario;
///
/// let mut restart = Scenario::default();
/// restart.failure_share = 1.0;
/// restart.fault_length = Some(Duration::from_secs(20));
///
/// assert_eq!(restart, Scenario::from_toml("failure_share = 1\nfault_length = '20s'")?);
/// # Ok::<(), undaunted_sim::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Scenario {
    /// How many clients share the calls. Each has its own guard.
    pub clients: u32,
    /// Calls per second from all clients together, arriving at random (Poisson).
    pub rate: f64,
    /// A job of this many calls, all ready at the start, in place of `rate`. All of them count.
    pub calls: Option<u32>,
    /// How many of the job's calls run at a time. Unset, they all start at once.
    pub workers: Option<u32>,
    /// The limit on a whole call, for a policy that sets none.
    #[serde(with = "text")]
    pub deadline: Duration,
    /// The limit on one attempt, for a policy that sets none. Timeouts are retried.
    #[serde(with = "text")]
    pub timeout: Duration,

    /// The least time an answer takes.
    #[serde(with = "text")]
    pub latency: Duration,
    /// The mean of an exponentially distributed time added to `latency`.
    #[serde(with = "text")]
    pub latency_spread: Duration,
    /// The share of answers that take `slow_latency` instead, fault or no fault.
    pub slow_share: f64,
    /// How long a slow answer takes.
    #[serde(with = "text")]
    pub slow_latency: Duration,
    /// Requests per second served from one FIFO queue, abandoned ones too. Unset, there is no queue.
    pub capacity: Option<f64>,

    /// How long the service is healthy before the fault.
    #[serde(with = "text")]
    pub fault_start: Duration,
    /// How long the fault lasts. Unset, it never ends.
    #[serde(with = "optional_text")]
    pub fault_length: Option<Duration>,
    /// During the fault, the share of attempts that fail.
    pub failure_share: f64,
    /// During the fault, the share of attempts that are never answered.
    pub hang_share: f64,
    /// During the fault, the share of attempts answered 429 whatever the rate.
    pub throttle_share: f64,
    /// During the fault, the share of calls whose every attempt fails.
    pub dead_share: f64,
    /// During the fault, the share of `capacity` that is left.
    pub capacity_share: f64,
    /// During the fault, a token bucket of this many requests per second answers the rest 429.
    pub limit: Option<f64>,
    /// The size of that bucket. Unset, it holds one second's worth.
    pub burst: Option<u32>,

    /// Calls count if they arrive at least this long after the fault starts.
    #[serde(with = "text")]
    pub count_from: Duration,
    /// The count ends this long after the fault starts. Unset, it ends 60 s after the later of
    /// `count_from` and the fault's end.
    #[serde(with = "optional_text")]
    pub count_until: Option<Duration>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            clients: 10,
            rate: 1000.0,
            calls: None,
            workers: None,
            deadline: Duration::from_secs(30),
            timeout: Duration::from_secs(10),
            latency: Duration::from_millis(10),
            latency_spread: Duration::from_millis(10),
            slow_share: 0.0,
            slow_latency: Duration::from_secs(1),
            capacity: None,
            fault_start: Duration::from_secs(20),
            fault_length: None,
            failure_share: 0.0,
            hang_share: 0.0,
            throttle_share: 0.0,
            dead_share: 0.0,
            capacity_share: 1.0,
            limit: None,
            burst: None,
            count_from: Duration::ZERO,
            count_until: None,
        }
    }
}

impl Scenario {
    /// Reads a scenario file. Keys that it leaves out keep their defaults.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        toml::from_str(text).map_err(|error| in_plain_words(&error.to_string()))
    }

    /// The scenario as a file that [`from_toml`](Self::from_toml) reads back.
    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("every field has a TOML form")
    }

    /// Sets one field from text, as a command line gives it. `none` unsets an optional one.
    ///
    /// ```
    /// let mut blip = undaunted_sim::Scenario::built_in("blip")?;
    /// blip.set("fault_length", "4s")?;
    /// assert!(blip.set("rate", "fast").is_err());
    /// # Ok::<(), undaunted_sim::Error>(())
    /// ```
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Error> {
        let (key, value) = (key.trim().to_lowercase().replace('-', "_"), value.trim());
        let invalid = |error: toml::de::Error| {
            in_plain_words(&format!("{key} = {value}: {}", error.message()))
        };
        let mut table = toml::Table::try_from(&*self).expect("every field has a TOML form");
        if value.eq_ignore_ascii_case("none") && OPTIONAL_KEYS.contains(&key.as_str()) {
            table.remove(&key);
        } else {
            let number =
                value.parse::<i64>().map(Value::from).or(value.parse::<f64>().map(Value::from));
            table.insert(key.clone(), number.unwrap_or_else(|_| value.into()));
        }
        *self = table.try_into().map_err(invalid)?;
        Ok(())
    }

    /// The same scenario with `factor` times the clients, calls, capacity and rate limit.
    #[must_use]
    pub fn scaled(mut self, factor: f64) -> Self {
        let scale = |count: u32| (f64::from(count) * factor).round().max(1.0) as u32;
        if self.calls.is_none() {
            self.clients = scale(self.clients);
            self.rate *= factor;
        }
        self.calls = self.calls.map(scale);
        self.workers = self.workers.map(scale);
        self.capacity = self.capacity.map(|capacity| capacity * factor);
        self.limit = self.limit.map(|limit| limit * factor);
        self.burst = self.burst.map(scale);
        self
    }

    /// When the service is faulty, from the start of the run.
    pub(crate) fn fault(&self) -> Range<Duration> {
        let length = self.fault_length.unwrap_or(Duration::MAX);
        self.fault_start..self.fault_start.saturating_add(length)
    }

    /// The arrival times of the calls that count.
    pub(crate) fn counted(&self) -> Range<Duration> {
        if self.calls.is_some() {
            return Duration::ZERO..Duration::MAX;
        }
        let settled = self.count_from.max(self.fault_length.unwrap_or_default());
        let until = self.count_until.unwrap_or(settled + Duration::from_secs(60));
        self.fault_start + self.count_from..self.fault_start + until
    }

    /// When load is measured: during the fault, or during the count if the fault has no end.
    pub(crate) fn load_window(&self) -> Range<Duration> {
        if self.has_recovery() { self.fault() } else { self.counted() }
    }

    /// Whether the fault changes anything.
    #[cfg(feature = "charts")]
    pub(crate) fn has_fault(&self) -> bool {
        let harm = self.failure_share + self.hang_share + self.throttle_share + self.dead_share;
        harm > 0.0 || self.capacity_share < 1.0 || self.limit.is_some()
    }

    /// Whether the fault ends while calls still arrive.
    pub(crate) fn has_recovery(&self) -> bool {
        self.calls.is_none() && self.fault_length.is_some()
    }

    /// When calls stop arriving at `rate`.
    pub(crate) fn last_arrival(&self) -> Duration {
        self.counted().end.max(self.load_window().end).saturating_add(RUN_ON)
    }

    pub(crate) fn expected_calls(&self) -> f64 {
        self.calls.map_or(self.rate * self.last_arrival().as_secs_f64(), f64::from)
    }
}

/// Serde names Rust types, which mean nothing to someone who typed a flag.
fn in_plain_words(message: &str) -> Error {
    let message = message.replace("expected f64", "expected a number such as 0.3 or 1000");
    Error::new(message.replace("expected u32", "expected a whole number such as 1000").trim_end())
}

/// Durations as people write them: `"1.5s"`, `"250 ms"`.
mod text {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};
    use std::time::Duration;

    pub fn serialize<S: Serializer>(duration: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{duration:?}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        // A bare number is read as text too, for the message that asks for a unit.
        let value = toml::Value::deserialize(from)?;
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        undaunted::parse_duration(&text).map_err(D::Error::custom)
    }
}

mod optional_text {
    use serde::{Deserializer, Serializer};
    use std::time::Duration;

    pub fn serialize<S: Serializer>(duration: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        match duration {
            Some(duration) => super::text::serialize(duration, to),
            None => to.serialize_none(),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        super::text::deserialize(from).map(Some)
    }
}

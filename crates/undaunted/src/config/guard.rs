//! The tables that describe the guard. A table's presence turns its part on.

use std::time::Duration;

use serde::Deserialize;

use super::values::{duration, number};
use super::{set, try_set};
use crate::guard::{Breaker, Budget, Pacer};
use crate::value::setting::{BadSetting, check};

/// The settings of a [`Budget`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { enabled = false }")]
#[non_exhaustive]
pub struct BudgetConfig {
    /// `false` removes the budget.
    pub enabled: Option<bool>,
    /// See [`Budget::capacity`].
    #[serde(deserialize_with = "number")]
    pub capacity: Option<u32>,
    /// See [`Budget::per_success`].
    #[serde(deserialize_with = "number")]
    pub per_success: Option<f64>,
}

/// The settings of a [`Breaker`]: that of [`Breaker::new`], unless a rule for opening is given.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { enabled = false }")]
#[non_exhaustive]
pub struct BreakerConfig {
    /// `false` removes the breaker.
    pub enabled: Option<bool>,
    /// Opens after this many failures in a row. See [`Breaker::consecutive`].
    #[serde(deserialize_with = "number")]
    pub failures: Option<u32>,
    /// Opens at this share of failures in the `window`. See [`Breaker::failure_rate`].
    #[serde(deserialize_with = "number")]
    pub failure_rate: Option<f64>,
    /// How many of the latest results `failure_rate` looks at.
    #[serde(deserialize_with = "number")]
    pub window: Option<u32>,
    /// How long `failures` or `failure_rate` keeps the circuit open.
    #[serde(deserialize_with = "duration")]
    pub open_for: Option<Duration>,
    /// See [`Breaker::max_open_for`].
    #[serde(deserialize_with = "duration")]
    pub max_open_for: Option<Duration>,
    /// See [`Breaker::probes`].
    #[serde(deserialize_with = "number")]
    pub probes: Option<u32>,
    /// See [`Breaker::slower_than`].
    #[serde(deserialize_with = "duration")]
    pub slower_than: Option<Duration>,
    /// See [`Breaker::max_wait`].
    #[serde(deserialize_with = "duration")]
    pub max_wait: Option<Duration>,
}

/// The settings of a [`Pacer`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { enabled = false }")]
#[non_exhaustive]
pub struct PacerConfig {
    /// `false` removes the pacer.
    pub enabled: Option<bool>,
    /// The most attempts in each `period`. See [`Pacer::max_rate`].
    #[serde(deserialize_with = "number")]
    pub max_rate: Option<u32>,
    /// The period of `max_rate`. The default is a second.
    #[serde(deserialize_with = "duration")]
    pub period: Option<Duration>,
    /// See [`Pacer::max_in_flight`].
    #[serde(deserialize_with = "number")]
    pub max_in_flight: Option<u32>,
    /// See [`Pacer::max_wait`].
    #[serde(deserialize_with = "duration")]
    pub max_wait: Option<Duration>,
    /// See [`Pacer::shed_after`].
    #[serde(deserialize_with = "duration")]
    pub shed_after: Option<Duration>,
}

/// The full keys of the settings that a part can refuse.
const KEYS: [&str; 12] = [
    "budget.capacity",
    "budget.per_success",
    "breaker.failures",
    "breaker.failure_rate",
    "breaker.window",
    "breaker.open_for",
    "breaker.max_open_for",
    "breaker.probes",
    "breaker.max_wait",
    "pacer.max_rate",
    "pacer.period",
    "pacer.max_in_flight",
];

/// Builds a part unless it is turned off, and names a refusal by its full key.
fn part<T>(
    table: &str,
    enabled: Option<bool>,
    build: impl FnOnce() -> Result<T, BadSetting>,
) -> Result<Option<T>, BadSetting> {
    (enabled != Some(false)).then(build).transpose().map_err(|bad| {
        let key = KEYS.into_iter().find(|key| key.split_once('.') == Some((table, bad.name)));
        BadSetting { name: key.unwrap_or(bad.name), ..bad }
    })
}

impl BudgetConfig {
    pub(super) fn or(self, lower: Self) -> Self {
        Self {
            enabled: self.enabled.or(lower.enabled),
            capacity: self.capacity.or(lower.capacity),
            per_success: self.per_success.or(lower.per_success),
        }
    }

    pub(super) fn build(&self) -> Result<Option<Budget>, BadSetting> {
        part("budget", self.enabled, || {
            let budget = try_set(Budget::new(), self.capacity, Budget::try_capacity)?;
            try_set(budget, self.per_success, Budget::try_per_success)
        })
    }
}

impl BreakerConfig {
    pub(super) fn or(self, mut lower: Self) -> Self {
        if self.failures.is_some() {
            (lower.failure_rate, lower.window, lower.max_wait) = (None, None, None);
        }
        if self.failure_rate.is_some() {
            (lower.failures, lower.max_wait) = (None, None);
        }
        Self {
            enabled: self.enabled.or(lower.enabled),
            failures: self.failures.or(lower.failures),
            failure_rate: self.failure_rate.or(lower.failure_rate),
            window: self.window.or(lower.window),
            open_for: self.open_for.or(lower.open_for),
            max_open_for: self.max_open_for.or(lower.max_open_for),
            probes: self.probes.or(lower.probes),
            slower_than: self.slower_than.or(lower.slower_than),
            max_wait: self.max_wait.or(lower.max_wait),
        }
    }

    pub(super) fn build(&self) -> Result<Option<Breaker>, BadSetting> {
        part("breaker", self.enabled, || {
            let mut breaker = self.opening_rule()?;
            breaker = try_set(breaker, self.max_open_for, Breaker::try_max_open_for)?;
            breaker = try_set(breaker, self.probes, Breaker::try_probes)?;
            breaker = try_set(breaker, self.max_wait, Breaker::try_max_wait)?;
            Ok(set(breaker, self.slower_than, Breaker::slower_than))
        })
    }

    fn opening_rule(&self) -> Result<Breaker, BadSetting> {
        let refuse = |name, problem: &str| Err(BadSetting { name, problem: problem.to_owned() });
        match (self.failures, self.failure_rate, self.window, self.open_for) {
            (None, None, None, None) => Ok(Breaker::new()),
            (Some(failures), None, None, Some(time)) => Breaker::try_consecutive(failures, time),
            (None, Some(rate), Some(window), Some(time)) => {
                Breaker::try_failure_rate(rate, window, time)
            }
            (Some(_), Some(_), ..) => {
                refuse("failures", "cannot be set together with `failure_rate`")
            }
            (_, None, Some(_), _) => refuse("window", "needs `failure_rate`"),
            (Some(_), ..) => refuse("failures", "needs `open_for`"),
            (_, Some(_), ..) => refuse("failure_rate", "needs `window` and `open_for`"),
            _ => refuse("open_for", "needs `failures` or `failure_rate`"),
        }
    }
}

impl PacerConfig {
    pub(super) fn or(self, lower: Self) -> Self {
        Self {
            enabled: self.enabled.or(lower.enabled),
            max_rate: self.max_rate.or(lower.max_rate),
            period: self.period.or(lower.period),
            max_in_flight: self.max_in_flight.or(lower.max_in_flight),
            max_wait: self.max_wait.or(lower.max_wait),
            shed_after: self.shed_after.or(lower.shed_after),
        }
    }

    pub(super) fn build(&self) -> Result<Option<Pacer>, BadSetting> {
        part("pacer", self.enabled, || {
            check(self.period.is_none() || self.max_rate.is_some(), "period", "needs `max_rate`")?;
            let period = self.period.unwrap_or(Duration::from_secs(1));
            let mut pacer = try_set(Pacer::new(), self.max_rate, |p, n| p.try_max_rate(n, period))?;
            pacer = try_set(pacer, self.max_in_flight, Pacer::try_max_in_flight)?;
            pacer = set(pacer, self.max_wait, Pacer::max_wait);
            Ok(set(pacer, self.shed_after, Pacer::shed_after))
        })
    }
}

//! A policy as data, for TOML, JSON, YAML or any other self-describing serde format.

mod guard;
mod locate;
mod values;

use std::time::Duration;

use serde::Deserialize;

pub use self::guard::{BreakerConfig, BudgetConfig, PacerConfig};
pub use self::values::{BadValue, Shape, parse_duration};
use self::values::{attempts, duration, durations, number};
use crate::machine::backoff::{Backoff, Jitter};
use crate::policy::Policy;
use crate::value::setting::{BadSetting, above_zero, check};

/// The settings of a [`Policy`]. Every field is optional, and an unknown key is an error.
///
/// ```
/// let config: undaunted::Config = toml::from_str(r#"
///     attempts = 4
///     delay = "200ms"
///     deadline = "1.5 min"
///     breaker = { failures = 5, open_for = "30s" }
/// "#)?;
/// let policy = config.build()?;
/// assert_eq!(policy.limits().attempts, Some(4));
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of policy settings")]
#[non_exhaustive]
pub struct Config {
    /// The policy's name in logs and metrics.
    pub name: Option<String>,
    /// Whether to start from [`Policy::guarded`] instead of [`Policy::new`].
    pub guarded: Option<bool>,
    /// Calls in all, or [`UNLIMITED`](Self::UNLIMITED), which a file writes as `"unlimited"`.
    #[serde(deserialize_with = "attempts")]
    pub attempts: Option<u32>,
    /// Calls after the first, in place of `attempts`.
    #[serde(deserialize_with = "attempts")]
    pub retries: Option<u32>,
    /// How the waits grow. The default is exponential.
    pub backoff: Option<Shape>,
    /// The first wait.
    #[serde(deserialize_with = "duration")]
    pub delay: Option<Duration>,
    /// The growth of an exponential backoff.
    #[serde(deserialize_with = "number")]
    pub factor: Option<f64>,
    /// The growth of a linear backoff. The default is `delay`.
    #[serde(deserialize_with = "duration")]
    pub step: Option<Duration>,
    /// Each wait in turn, in place of `backoff` and `delay`. See [`Backoff::list`].
    #[serde(deserialize_with = "durations")]
    pub delays: Option<Vec<Duration>>,
    /// See [`Backoff::max_delay`].
    #[serde(deserialize_with = "duration")]
    pub max_delay: Option<Duration>,
    /// See [`Backoff::jitter`].
    pub jitter: Option<Jitter>,
    /// See [`Policy::seed`].
    #[serde(deserialize_with = "number")]
    pub seed: Option<u64>,
    /// See [`Policy::attempt_timeout`].
    #[serde(deserialize_with = "duration")]
    pub timeout: Option<Duration>,
    /// See [`Policy::deadline`].
    #[serde(deserialize_with = "duration")]
    pub deadline: Option<Duration>,
    /// See [`Policy::max_hint`].
    #[serde(deserialize_with = "duration")]
    pub max_hint: Option<Duration>,
    /// See [`Policy::reset_after`].
    #[serde(deserialize_with = "duration")]
    pub reset_after: Option<Duration>,
    /// Adds, adjusts or removes the retry budget.
    pub budget: Option<BudgetConfig>,
    /// Adds, adjusts or removes the circuit breaker.
    pub breaker: Option<BreakerConfig>,
    /// Adds, adjusts or removes the pacer.
    pub pacer: Option<PacerConfig>,
}

impl Config {
    /// The value of `attempts` that sets no limit.
    pub const UNLIMITED: u32 = crate::policy::UNLIMITED;

    /// Fills what is unset here from `lower`, as flags are laid over a file.
    ///
    /// What these settings replace is dropped: `attempts` here hides `retries` there, and a
    /// constant `backoff` here hides a `factor` there.
    ///
    /// ```
    /// let mut flags = undaunted::Config::default();
    /// flags.attempts = Some(2);
    /// let file = toml::from_str("retries = 9\ntimeout = '5s'")?;
    ///
    /// let limits = flags.or(file).build()?.limits();
    /// assert_eq!(limits.attempts, Some(2));
    /// assert!(limits.attempt_timeout.is_some());
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn or(self, mut lower: Self) -> Self {
        if self.attempts.is_some() || self.retries.is_some() {
            (lower.attempts, lower.retries) = (None, None);
        }
        if self.delays.is_some() || self.backoff == Some(Shape::None) {
            (lower.backoff, lower.delay) = (None, None);
        }
        if self.delay.is_some() {
            lower.backoff.take_if(|shape| *shape == Shape::None);
        }
        if self.backoff.is_some() || self.delay.is_some() {
            lower.delays = None;
        }
        let hides = |shape| self.delays.is_some() || self.backoff.is_some_and(|own| own != shape);
        lower.factor.take_if(|_| hides(Shape::Exponential));
        lower.step.take_if(|_| hides(Shape::Linear));
        Self {
            name: self.name.or(lower.name),
            guarded: self.guarded.or(lower.guarded),
            attempts: self.attempts.or(lower.attempts),
            retries: self.retries.or(lower.retries),
            backoff: self.backoff.or(lower.backoff),
            delay: self.delay.or(lower.delay),
            factor: self.factor.or(lower.factor),
            step: self.step.or(lower.step),
            delays: self.delays.or(lower.delays),
            max_delay: self.max_delay.or(lower.max_delay),
            jitter: self.jitter.or(lower.jitter),
            seed: self.seed.or(lower.seed),
            timeout: self.timeout.or(lower.timeout),
            deadline: self.deadline.or(lower.deadline),
            max_hint: self.max_hint.or(lower.max_hint),
            reset_after: self.reset_after.or(lower.reset_after),
            budget: merge(self.budget, lower.budget, BudgetConfig::or),
            breaker: merge(self.breaker, lower.breaker, BreakerConfig::or),
            pacer: merge(self.pacer, lower.pacer, PacerConfig::or),
        }
    }

    /// Builds the policy, with a new guard if it has one.
    ///
    /// # Errors
    /// A value that cannot work. Its [`name`](BadSetting::name) is the key, such as
    /// `breaker.open_for`, and [`locate`](BadSetting::locate) finds its line.
    pub fn build(&self) -> Result<Policy, BadSetting> {
        let base = if self.guarded == Some(true) { Policy::guarded() } else { Policy::new() };
        let backoff = self.build_backoff(&base.0.backoff)?;
        let mut policy = base.backoff(backoff);

        let both = self.attempts.is_some() && self.retries.is_some();
        check(!both, "retries", "cannot be set together with `attempts`")?;
        policy = try_set(policy, self.attempts, Policy::try_max_attempts)
            .map_err(|bad| BadSetting { name: "attempts", ..bad })?;
        policy = set(policy, self.retries, Policy::max_retries);

        // Elsewhere a limit of zero often means "no limit", so here it must not mean "no time".
        let limit = |name, time: Option<Duration>| {
            time.map(|time| above_zero(name, time).map(|_| time)).transpose()
        };
        policy = set(policy, limit("timeout", self.timeout)?, Policy::attempt_timeout);
        policy = set(policy, limit("deadline", self.deadline)?, Policy::deadline);
        policy = set(policy, limit("reset_after", self.reset_after)?, Policy::reset_after);
        policy = set(policy, self.max_hint, Policy::max_hint);
        policy = set(policy, self.seed, Policy::seed);
        policy = set(policy, self.name.as_deref(), Policy::name);

        policy = try_set(policy, self.budget.as_ref(), |p, part| Ok(p.budget(part.build()?)))?;
        policy = try_set(policy, self.breaker.as_ref(), |p, part| Ok(p.breaker(part.build()?)))?;
        try_set(policy, self.pacer.as_ref(), |p, part| Ok(p.pacer(part.build()?)))
    }

    /// `base` is the exponential backoff that supplies the defaults.
    fn build_backoff(&self, base: &Backoff) -> Result<Backoff, BadSetting> {
        let nominal = |retry| Duration::from_nanos(base.range(retry, 0).1);
        let first = self.delay.unwrap_or(nominal(1));
        let shape = self.backoff.unwrap_or(Shape::Exponential);
        let shaped = self.backoff.is_some() || self.delay.is_some();
        let problem = "cannot be set together with `backoff` or `delay`";
        check(self.delays.is_none() || !shaped, "delays", problem)?;
        let problem = "applies only to a linear backoff";
        check(self.step.is_none() || shape == Shape::Linear, "step", problem)?;
        let problem = "does not apply when the backoff is `none`";
        check(self.delay.is_none() || shape != Shape::None, "delay", problem)?;

        let mut backoff = match (&self.delays, shape) {
            (Some(delays), _) => Backoff::try_list(delays.iter().copied())?,
            (_, Shape::None) => Backoff::none(),
            (_, Shape::Constant) => Backoff::constant(first),
            (_, Shape::Linear) => Backoff::linear(first, self.step.unwrap_or(first)),
            (_, Shape::Fibonacci) => Backoff::fibonacci(first),
            (_, Shape::Exponential) => Backoff::exponential(first)
                .try_factor(nominal(2).div_duration_f64(nominal(1)))?
                .try_max_delay(nominal(u32::MAX).max(first))?,
        };
        backoff = try_set(backoff, self.factor, Backoff::try_factor)?;
        backoff = try_set(backoff, self.max_delay, Backoff::try_max_delay)?;
        Ok(set(backoff, self.jitter, Backoff::jitter))
    }
}

fn set<T, V>(target: T, value: Option<V>, setter: impl FnOnce(T, V) -> T) -> T {
    match value {
        Some(value) => setter(target, value),
        None => target,
    }
}

fn try_set<T, V>(
    target: T,
    value: Option<V>,
    setter: impl FnOnce(T, V) -> Result<T, BadSetting>,
) -> Result<T, BadSetting> {
    match value {
        Some(value) => setter(target, value),
        None => Ok(target),
    }
}

fn merge<T>(upper: Option<T>, lower: Option<T>, or: fn(T, T) -> T) -> Option<T> {
    match upper {
        Some(upper) => Some(set(upper, lower, or)),
        None => lower,
    }
}

#[cfg(test)]
mod tests;

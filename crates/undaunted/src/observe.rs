//! Delivery of events to logs, metrics and listeners.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use crate::value::event::Event;

pub(crate) type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// The name and the listeners of a policy or a breaker.
#[derive(Clone, Default)]
pub(crate) struct Observers {
    pub(crate) name: Option<Arc<str>>,
    pub(crate) listeners: Vec<Listener>,
    #[cfg(feature = "metrics")]
    pub(crate) meter: Option<Arc<crate::meter::Meter>>,
}

impl Observers {
    pub(crate) const NONE: &Self = &Self {
        name: None,
        listeners: Vec::new(),
        #[cfg(feature = "metrics")]
        meter: None,
    };

    /// Builds the event only if something may want it.
    #[inline]
    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        #[cfg(feature = "metrics")]
        if self.meter.is_some() {
            return self.deliver(&event(), &[]);
        }
        if !self.listeners.is_empty() || logging::is_on() {
            self.deliver(&event(), &[]);
        }
    }

    /// Tells each log and listener once, though policies cloned from one another share some.
    #[cold]
    fn deliver(&self, event: &Event, told: &[Arc<Self>]) {
        if told.iter().all(|other| other.name != self.name) {
            contain(|| logging::log(self.name.as_deref(), event));
        }
        #[cfg(feature = "metrics")]
        if let Some(meter) = &self.meter {
            let counts = |other: &Arc<Self>| other.meter.is_some() && other.name == self.name;
            contain(|| meter.record(event, told.iter().any(counts)));
        }
        let heard = || told.iter().flat_map(|other| &other.listeners);
        for listener in &self.listeners {
            if !heard().any(|other| Arc::ptr_eq(other, listener)) {
                contain(|| listener(event));
            }
        }
    }
}

/// Stops an observer's panic, which the panic hook has reported. The call that happens to
/// deliver is not at fault, and later events must still go out.
fn contain(observer: impl FnOnce()) {
    _ = catch_unwind(AssertUnwindSafe(observer));
}

impl fmt::Debug for Observers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observers").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Who hears of a breaker's transitions: its own observers, and those of each policy that holds it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Audience {
    pub(crate) own: Option<Arc<Observers>>,
    policies: Vec<Weak<Observers>>,
}

impl Audience {
    pub(crate) fn join(&mut self, policy: &Arc<Observers>) {
        let policy = Arc::downgrade(policy);
        self.policies.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&policy));
        self.policies.push(policy);
    }

    pub(crate) fn without_policies(&self) -> Self {
        Self { own: self.own.clone(), policies: Vec::new() }
    }

    pub(crate) fn tell(&self, event: &Event) {
        let policies = self.policies.iter().filter_map(Weak::upgrade);
        let all: Vec<_> = self.own.iter().cloned().chain(policies).collect();
        if all.is_empty() {
            Observers::NONE.deliver(event, &[]);
        }
        for (index, observers) in all.iter().enumerate() {
            observers.deliver(event, &all[..index]);
        }
    }
}

#[cfg(feature = "tracing")]
mod logging {
    use tracing::level_filters::LevelFilter;
    use tracing::{debug, info, warn};

    use crate::value::error::Reason;
    use crate::value::event::{CircuitState, Event, FailureKind};

    const TARGET: &str = "undaunted";

    #[inline]
    pub(super) fn is_on() -> bool {
        LevelFilter::current() >= LevelFilter::WARN
    }

    pub(super) fn log(policy: Option<&str>, event: &Event) {
        match *event {
            Event::Retry { attempt, limit, failure: FailureKind::NotReady, delay } => {
                debug!(target: TARGET, policy, attempt, limit, ?delay, "not ready");
            }
            Event::Retry { attempt, limit, failure, delay } => {
                let failure = failure.as_str();
                info!(target: TARGET, policy, attempt, limit, failure, ?delay, "retrying");
            }
            // The caller gets these at once, and an outage would fill the log with them.
            Event::GiveUp { reason, attempts } if attempts <= 1 || reason == Reason::Permanent => {
                debug!(target: TARGET, policy, attempts, reason = reason.as_str(), "gave up");
            }
            Event::GiveUp { reason, attempts } => {
                warn!(target: TARGET, policy, attempts, reason = reason.as_str(), "gave up");
            }
            Event::Recovered { attempts } => {
                info!(target: TARGET, policy, attempts, "succeeded after retrying");
            }
            Event::Hedge { attempt } => debug!(target: TARGET, policy, attempt, "hedging"),
            Event::Circuit { from, to: CircuitState::Open } => {
                warn!(target: TARGET, policy, %from, "circuit open");
            }
            Event::Circuit { from, to } => info!(target: TARGET, policy, %from, "circuit {to}"),
        }
    }
}

#[cfg(not(feature = "tracing"))]
mod logging {
    pub(super) fn is_on() -> bool {
        false
    }

    pub(super) fn log(_policy: Option<&str>, _event: &super::Event) {}
}

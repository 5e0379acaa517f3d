//! Policies that report metrics.

use std::sync::Arc;

use super::{Policy, Settings};
use crate::guard::Budget;
use crate::meter::Meter;

impl Policy {
    /// Reports attempts, retries, give-ups, waits, the circuit and the budget to the recorder
    /// of the `metrics` crate, labelled with the policy's [`name`](Self::name).
    ///
    /// Install the recorder before the policy's first call.
    ///
    /// ```
    /// let catalog = undaunted::Policy::guarded().name("catalog").metrics();
    /// ```
    #[cfg_attr(docsrs, doc(cfg(feature = "metrics")))]
    pub fn metrics(self) -> Self {
        if self.0.is_metered() { self } else { self.set_and_connect(Settings::start_meter) }
    }
}

impl Settings {
    pub(super) fn is_metered(&self) -> bool {
        self.observers().meter.is_some()
    }

    /// A meter stands for one guard under one name, so a change of either needs a new one.
    pub(super) fn renew_meter(&mut self) {
        if self.is_metered() {
            self.start_meter();
        }
    }

    fn start_meter(&mut self) {
        let observers = self.observers_mut();
        observers.meter = Some(Arc::new(Meter::new(observers.name.clone())));
    }

    #[inline]
    pub(crate) fn meter_attempt(&self) {
        if let Some(meter) = &self.observers().meter {
            let circuit = self.breaker.as_ref().map(|breaker| || breaker.state());
            meter.attempt(circuit, self.budget.as_ref().map(Budget::spent));
        }
    }
}

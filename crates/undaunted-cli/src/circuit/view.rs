//! A circuit at one moment, in words and as JSON.

use std::time::Duration;

use serde_json::{Value, json};
use undaunted::CircuitState;
use undaunted::stored::{Phase, StoredCircuit};

use super::name::Name;
use crate::report::Readable;

#[derive(Clone, Copy)]
pub struct View {
    pub circuit: StoredCircuit,
    /// Unix time, by the store's clock.
    pub now: Duration,
    /// A circuit with no record is closed.
    pub is_stored: bool,
}

impl View {
    pub fn state(&self) -> CircuitState {
        self.circuit.state(self.now)
    }

    /// Such as `circuit "api" is closed: 2 failed runs in a row`.
    pub fn sentence(&self, name: &Name) -> String {
        format!("{name} is {}: {}", self.state(), self.detail())
    }

    pub fn detail(&self) -> String {
        match (self.circuit.phase, self.circuit.next_probe(self.now)) {
            _ if !self.is_stored => "nothing is stored under this name".into(),
            (Phase::Closed { failures: 0 }, _) => "no failed runs".into(),
            (Phase::Closed { failures: 1 }, _) => "1 failed run".into(),
            (Phase::Closed { failures }, _) => format!("{failures} failed runs in a row"),
            (_, None) => "no probe is due until `undaunted circuit close`".into(),
            (_, Some(Duration::ZERO)) => "the next run is the probe".into(),
            (phase, Some(wait)) => {
                let at = self.time_after(wait).map(|time| format!(" ({time:.0})"));
                let due = format!("is due in {}{}", Readable(wait), at.unwrap_or_default());
                match phase {
                    Phase::Probing(_) => format!("a probe has started, and the next {due}"),
                    _ => format!("the next probe {due}"),
                }
            }
        }
    }

    pub fn json(&self, name: &Name) -> Value {
        let (phase, wait) = (self.circuit.phase, self.circuit.next_probe(self.now));
        json!({
            "name": name.as_str(),
            "state": self.state().as_str(),
            "held": phase == Phase::Held,
            "failures": if let Phase::Closed { failures } = phase { Some(failures) } else { None },
            "next_probe_in_ms": wait.map(|wait| wait.as_micros().div_ceil(1000)),
        })
    }

    /// Rounded up to a second, so that a run at this time is not too early.
    fn time_after(&self, wait: Duration) -> Option<jiff::Timestamp> {
        let time = self.now.checked_add(wait)?;
        let seconds = time.as_nanos().div_ceil(1_000_000_000);
        jiff::Timestamp::from_second(seconds.try_into().ok()?).ok()
    }
}

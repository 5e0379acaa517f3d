//! `--circuit`: one visit to the store before a run, and one after. Nothing is held in between.

use std::time::Duration;

use undaunted::stored::{Settings, StoredCircuit};
use undaunted::{CircuitState, Verdict};

use super::name::Name;
use super::store::{Store, StoreArgs};
use super::time_span;
use super::view::View;
use crate::exit::Failure;
use crate::report;

#[derive(clap::Args)]
#[command(next_help_heading = "Circuit")]
#[command(group = clap::ArgGroup::new("circuit_settings").multiple(true).requires("circuit")
    .args(["trip_after", "open_for", "store", "store_timeout"]))]
pub struct CircuitArgs {
    /// Share a circuit breaker with every run that gives this name. While it is open,
    /// nothing is tried and the exit code is 75
    #[arg(long, value_name = "NAME")]
    circuit: Option<String>,

    /// Open the circuit after N failed runs in a row [default: 5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    trip_after: Option<u32>,

    /// Keep it open this long, then let one run through as a probe [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = time_span, allow_hyphen_values = true)]
    open_for: Option<Duration>,

    #[command(flatten)]
    store: StoreArgs,
}

pub enum Admission {
    Go(Ticket),
    /// The circuit is open, with a line that says until when.
    Refused(String),
}

/// Leave to run. Without `--circuit` it is empty.
#[must_use = "a probe keeps its slot until it is recorded"]
pub struct Ticket(Option<Box<(Gate, u64)>>);

struct Gate {
    name: Name,
    settings: Settings,
    store: Store,
    /// Redis has failed, and `store` is the local one.
    fell_back: bool,
}

impl CircuitArgs {
    pub fn admit(&self) -> Result<Admission, Failure> {
        let Some(name) = &self.circuit else { return Ok(Admission::Go(Ticket(None))) };
        let settings = Settings {
            trip_after: self.trip_after.unwrap_or(5),
            open_for: self.open_for.unwrap_or(Duration::from_secs(60)),
        };
        let (name, store) = (Name::new(name)?, self.store.open()?);
        let mut gate = Gate { name, settings, store, fell_back: false };
        let admit =
            move |circuit: &mut StoredCircuit, view: View| circuit.admit(view.now, settings);
        Ok(match gate.visit(admit, admit)? {
            Some((Some(pass), _)) => Admission::Go(Ticket(Some(Box::new((gate, pass))))),
            Some((None, view)) => {
                Admission::Refused(format!("nothing was tried, as {}", view.sentence(&gate.name)))
            }
            None => Admission::Go(Ticket(None)),
        })
    }
}

impl Ticket {
    /// Tells the circuit what the run showed about the dependency, if anything.
    ///
    /// Returns a line for the user if that opened or closed it. The work is done by now,
    /// so trouble here is only reported.
    pub fn record(self, verdict: Option<Verdict>) -> Option<String> {
        let (mut gate, pass) = *self.0?;
        let settings = gate.settings;
        let step = move |pass: Option<u64>| {
            move |circuit: &mut StoredCircuit, before: View| {
                // A pass means nothing to a record that did not give it, so ask that for another.
                let pass = pass.filter(|_| before.is_stored);
                if let Some(pass) = pass.or_else(|| circuit.admit(before.now, settings)) {
                    circuit.record(before.now, settings, pass, verdict);
                }
                before
            }
        };
        let visited = gate.visit(step(Some(pass)), step(None)).inspect_err(|failure| {
            report::error(format_args!("this run was not counted: {}", failure.message));
        });
        let (before, after) = visited.ok()??;
        if !before.is_stored && !gate.fell_back {
            let name = &gate.name;
            report::error(format_args!(
                "{name} was reset or lost during the run; it starts afresh"
            ));
        }
        let is_news = after.state() != before.state() && after.state() != CircuitState::HalfOpen;
        is_news.then(|| format!("{} is now {}: {}", gate.name, after.state(), after.detail()))
    }
}

impl Gate {
    /// Applies `step`. If Redis fails, warns and applies `local_step` to the local circuit,
    /// which then serves for the rest of the run. `None` means that that failed too.
    fn visit<R: Send + 'static, F: Fn(&mut StoredCircuit, View) -> R + Send + 'static>(
        &mut self,
        step: F,
        local_step: F,
    ) -> Result<Option<(R, View)>, Failure> {
        let cause = match (self.store.update(&self.name, step), &self.store) {
            (Err(failure), Store::Redis { .. }) => failure.message,
            (result, _) => return result.map(Some),
        };
        let local = Store::fallback().and_then(|store| {
            (self.store, self.fell_back) = (store, true);
            self.store.update(&self.name, local_step)
        });
        // Many hosts that use Redis have no writable home, and its outage must not stop them.
        report::error(match &local {
            Ok(_) => format!("{cause}; going on with this machine's own circuit"),
            Err(local) => format!("{cause}; going on with no circuit, since {}", local.message),
        });
        Ok(local.ok())
    }
}

//! A policy's events and state, reported through the `metrics` crate.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use metrics::{Counter, Gauge, Unit, counter, gauge, histogram};

use crate::value::event::{CircuitState, Event};

const ATTEMPTS: &str = "undaunted_attempts_total";
const RETRIES: &str = "undaunted_retries_total";
const WAIT: &str = "undaunted_wait_seconds";
const GIVE_UPS: &str = "undaunted_give_ups_total";
const RECOVERIES: &str = "undaunted_recoveries_total";
const HEDGES: &str = "undaunted_hedges_total";
const TRANSITIONS: &str = "undaunted_circuit_transitions_total";
const CIRCUITS: &str = "undaunted_circuits";
const SPENT: &str = "undaunted_budget_spent_tokens";

/// A recorder never forgets a series, so names made from keys must not go on without end.
const MOST_NAMES: usize = 256;

const STATES: [CircuitState; 3] =
    [CircuitState::Closed, CircuitState::Open, CircuitState::HalfOpen];
const NO_STATE: usize = STATES.len();

/// Reports for one guard.
///
/// The forks of a policy have one name, and so share their series. Each therefore adds
/// its part to a gauge and takes it back when it is dropped; none sets one.
pub(crate) struct Meter {
    name: Option<Arc<str>>,
    /// Made at the first use, so that a template or a half-built policy leaves no series.
    series: OnceLock<Series>,
    /// What it has added: an index into `STATES`, and a number of tokens.
    circuit: AtomicUsize,
    spent: AtomicU64,
}

/// The series that are written on a healthy path or in a drop. The rest are looked up.
struct Series {
    label: Arc<str>,
    attempts: Counter,
    circuits: OnceLock<[Gauge; 3]>,
    spent: OnceLock<Gauge>,
}

impl Meter {
    pub(crate) fn new(name: Option<Arc<str>>) -> Self {
        Self { name, series: OnceLock::new(), circuit: NO_STATE.into(), spent: 0.into() }
    }

    /// An attempt starts. `circuit` is asked only until a state is known: events keep it current.
    pub(crate) fn attempt(
        &self,
        circuit: Option<impl FnOnce() -> CircuitState>,
        spent_tokens: Option<u64>,
    ) {
        let series = self.series();
        series.attempts.increment(1);
        if let Some(read) = circuit.filter(|_| self.circuit.load(Relaxed) == NO_STATE) {
            let index = index_of(read());
            if self.circuit.compare_exchange(NO_STATE, index, Relaxed, Relaxed).is_ok() {
                series.circuits()[index].increment(1);
            }
        }
        if let Some(spent) = spent_tokens {
            let gauge =
                series.spent.get_or_init(|| gauge!(SPENT, "policy" => series.label.clone()));
            if self.spent.load(Relaxed) != spent {
                gauge.increment(spent as f64 - self.spent.swap(spent, Relaxed) as f64);
            }
        }
    }

    /// `counted` says that another policy of this name, with the same breaker, had the event.
    pub(crate) fn record(&self, event: &Event, counted: bool) {
        let series = self.series();
        let policy = || series.label.clone();
        match *event {
            Event::Retry { failure, delay, .. } => {
                counter!(RETRIES, "policy" => policy(), "failure" => failure.as_str()).increment(1);
                histogram!(WAIT, "policy" => policy()).record(delay);
            }
            Event::GiveUp { reason, .. } => {
                counter!(GIVE_UPS, "policy" => policy(), "reason" => reason.as_str()).increment(1);
            }
            Event::Recovered { .. } => counter!(RECOVERIES, "policy" => policy()).increment(1),
            Event::Hedge { .. } => counter!(HEDGES, "policy" => policy()).increment(1),
            Event::Circuit { to, .. } => {
                let transitions = counter!(TRANSITIONS, "policy" => policy(), "to" => to.as_str());
                transitions.increment((!counted).into());
                self.leave(self.circuit.swap(index_of(to), Relaxed));
                series.circuits()[index_of(to)].increment(1);
            }
        }
    }

    fn leave(&self, state: usize) {
        if state != NO_STATE {
            self.series().circuits()[state].decrement(1);
        }
    }

    fn series(&self) -> &Series {
        self.series.get_or_init(|| {
            describe();
            let label = label_for(self.name.clone());
            let attempts = counter!(ATTEMPTS, "policy" => label.clone());
            Series { label, attempts, circuits: OnceLock::new(), spent: OnceLock::new() }
        })
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.leave(self.circuit.load(Relaxed));
        if let Some(gauge) = self.series.get().and_then(|series| series.spent.get()) {
            gauge.decrement(self.spent.load(Relaxed) as f64);
        }
    }
}

impl Series {
    fn circuits(&self) -> &[Gauge; 3] {
        self.circuits.get_or_init(|| {
            STATES.map(
                |state| gauge!(CIRCUITS, "policy" => self.label.clone(), "state" => state.as_str()),
            )
        })
    }
}

fn index_of(state: CircuitState) -> usize {
    match state {
        CircuitState::Closed => 0,
        CircuitState::Open => 1,
        CircuitState::HalfOpen => 2,
    }
}

fn label_for(name: Option<Arc<str>>) -> Arc<str> {
    static NAMES: Mutex<BTreeSet<Arc<str>>> = Mutex::new(BTreeSet::new());
    let Some(name) = name else { return "unnamed".into() };
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    if names.len() < MOST_NAMES {
        names.insert(name.clone());
    }
    if names.contains(&name) { name } else { "other".into() }
}

fn describe() {
    use metrics::{describe_counter, describe_gauge, describe_histogram};
    describe_counter!(ATTEMPTS, "Attempts started, first tries included and hedges not");
    describe_counter!(RETRIES, "Retries decided on, by how the attempt before them failed");
    describe_histogram!(WAIT, Unit::Seconds, "The wait before each retry, server hints included");
    describe_counter!(GIVE_UPS, "Calls that ended without success, by the rule that ended them");
    describe_counter!(RECOVERIES, "Calls that succeeded after at least one retry");
    describe_counter!(HEDGES, "Second copies started beside a slow attempt");
    describe_counter!(TRANSITIONS, "Changes of circuit state, by the new state");
    describe_gauge!(CIRCUITS, "How many circuits are in each state");
    describe_gauge!(SPENT, "Tokens missing from retry budgets; 0 when all are full");
}

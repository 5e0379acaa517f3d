//! The simulator's own behaviour, and the guard's targets at a smaller size.

#[cfg(feature = "charts")]
mod charts;
mod measures;
mod settings;
mod shared;
mod targets;

use undaunted::Policy;
use undaunted_sim::{Report, Scenario, Simulation};

fn run(scenario: &Scenario, policy: &Policy) -> Report {
    Simulation::new(scenario).unwrap().seed(1).run(policy).unwrap()
}

fn scenario(settings: &[&str]) -> Scenario {
    Scenario::from_toml(&settings.join("\n")).unwrap()
}

fn no_retry() -> Policy {
    Policy::new().max_attempts(1)
}

//! The library, tested through its public API.
#![cfg(not(undaunted_loom))]

mod forms;
mod support;

mod breaker;
mod budget;
mod cost;
mod default_breaker;
mod drivers;
mod edges;
mod errors;
mod events;
mod fleet;
mod guarded_scenarios;
mod hedging;
mod metrics;
mod pacer;
mod policy_map;
mod scenarios;
mod schedules;
mod settings;
mod spawning;
mod stress;

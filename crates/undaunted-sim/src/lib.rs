//! Runs retry policies against a simulated service, in virtual time.
//!
//! A [`Scenario`] describes the clients, the service and a fault. A [`Simulation`] runs the real
//! [`Policy`](undaunted::Policy) code through it on tokio's paused clock, so minutes of traffic
//! take a moment, and returns a [`Report`]. The same seed gives the same report.
//!
//! ```
//! use undaunted::Policy;
//! use undaunted_sim::{Scenario, Simulation};
//!
//! let overload = Scenario::built_in("overload")?.scaled(0.1);
//! let simulation = Simulation::new(&overload)?.seed(7);
//!
//! assert_eq!(simulation.run(&Policy::new())?.recovery.and_then(|r| r.seconds()), None);
//! assert!(simulation.run(&Policy::guarded())?.success > 0.9);
//! # Ok::<(), undaunted_sim::Error>(())
//! ```
//!
//! To try other retry code, implement [`Caller`].
#![cfg_attr(docsrs, feature(doc_cfg))]

mod built_in;
mod caller;
#[cfg(feature = "charts")]
mod chart;
mod check;
mod comparison;
mod error;
#[cfg(feature = "charts")]
mod page;
mod report;
mod scenario;
mod service;
mod shared;
mod simulation;
mod tally;
pub mod targets;

pub use built_in::Fleet;
pub use caller::{Call, Caller, Client};
pub use comparison::Comparison;
pub use error::Error;
pub use report::{Recovery, Report, Second};
pub use scenario::Scenario;
pub use service::Failure;
pub use shared::SharedStore;
pub use simulation::Simulation;

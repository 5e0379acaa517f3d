//! Retries, backoff and circuit breaking that protect the service you call.
//!
//! ```
//! # async fn fetch_user(id: u32) -> std::io::Result<String> { Ok(format!("user {id}")) }
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use undaunted::{Policy, retry, retry_blocking};
//!
//! // Five attempts, with jittered waits that double from one second.
//! let user = retry(|| fetch_user(7)).await?;
//! let here = retry_blocking(std::env::current_dir).call()?;
//!
//! // Keep one guarded policy per dependency. It adds a retry budget, a circuit
//! // breaker and a pacer, which all of its calls and clones share.
//! let users = Policy::guarded();
//! let user = users.retry(|| fetch_user(7)).classify(undaunted::classify_io).await?;
//! # Ok(()) }
//! ```
//!
//! | To | See |
//! |---|---|
//! | set attempts, waits and time limits | [`Policy`], [`Backoff`] |
//! | choose what is retried, or poll | [`Retry`], [`Verdict`] |
//! | retry something that borrows `&mut` | [`Attempts`] |
//! | find out why a call ended | [`Error`], [`Reason`] |
//! | protect a dependency | [`Policy::guarded`], [`Budget`], [`Breaker`], [`Pacer`], [`PolicyMap`] |
//! | cut the slow tail | [`Hedge`] |
//! | test code that retries | [`TestClock`] |
//!
//! Async calls use tokio's timer inside a tokio runtime, which must have time
//! enabled, and a timer thread under any other executor.
#![cfg_attr(docsrs, feature(doc_cfg))]

// Each module imports only from those listed after it.
#[cfg(feature = "serde")]
pub mod config;
mod driver;

mod call;
mod policy_map;
mod progress;
mod rules;

mod policy;

mod guard;

mod machine;

mod env;
mod observe;

#[cfg(feature = "metrics")]
mod meter;
mod platform;

mod value;

#[cfg(feature = "serde")]
pub use config::{Config, parse_duration};
pub use driver::{Attempts, Cancel, Classified, Retry, Step, retry, retry_blocking};
pub use env::TestClock;
pub use guard::{Breaker, Budget, Hedge, Pacer, Permit};
pub use machine::backoff::{Backoff, Jitter};
pub use policy::{Limits, Policy, Snapshot};
pub use policy_map::PolicyMap;
pub use value::attempt::{Attempt, Failure, Retrying};
pub use value::cause::Cause;
pub use value::error::{Error, Reason};
pub use value::event::{CircuitState, Event, FailureKind};
pub use value::setting::BadSetting;
pub use value::verdict::{Verdict, classify_io};

/// The parts from which a store for fleet circuits is built. To use one, see `undaunted-redis`.
///
/// A store keeps a [`Log`](fleet::Log) and passes messages on; it decides nothing. For each
/// breaker, a background task hands a [`Member`](fleet::Member)'s reports to the store, reviews
/// the log that comes back, and brings the member each ruling that the store publishes.
pub mod fleet {
    pub use crate::guard::Member;
    pub use crate::machine::circuit::fleet::log::{Checkpoint, Log};
    pub use crate::machine::circuit::fleet::wire::FORMAT;
}

/// A circuit to keep outside the process, so that short-lived programs can share it.
pub mod stored {
    pub use crate::machine::circuit::stored::{Pause, Phase, Settings, StoredCircuit};
}

/// The parts of a [`Retry`]'s type. Only adapters that must name their future need them.
pub mod parts {
    pub use crate::driver::{
        Around, Async, Blocking, Counted, Driver, Hedged, Operation, Protected, Race, Turn,
    };
    pub use crate::guard::Hedging;
    pub use crate::rules::Rules;
}

//! The parts that share state across all calls to one dependency.

mod breaker;
mod budget;
mod hedge;
mod line;
mod pacer;
mod shared;

pub use breaker::{Breaker, Member, Permit};
pub use budget::Budget;
pub use hedge::{Hedge, Hedging};
pub(crate) use line::Entry;
pub use pacer::Pacer;

//! The parts that share state across all calls to one dependency.

mod breaker;
mod budget;
mod line;
mod pacer;
mod shared;

pub use breaker::{Breaker, Permit};
pub use budget::Budget;
pub(crate) use line::Entry;
pub use pacer::Pacer;

//! Plain values that every layer shares.

pub(crate) mod attempt;
pub(crate) mod cause;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod setting;
pub(crate) mod time;
pub(crate) mod verdict;

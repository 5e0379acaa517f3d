//! A circuit that many clients share: what they tell each other, and what follows from it.

pub(crate) mod log;
pub(crate) mod membership;
pub(crate) mod rules;
pub(crate) mod wire;

use crate::value::time::{MILLISECOND, Nanos, SECOND};

/// How often a ruling is renewed, and probes are leased anew.
pub(super) const ROUND: Nanos = 500 * MILLISECOND;

/// A ruling that has not been renewed for this long binds nobody.
const RULING_LIFE: Nanos = 2 * SECOND;

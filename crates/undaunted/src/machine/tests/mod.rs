//! The machines' exact numbers and edges, which calls show only in the aggregate.

mod backoff;
mod circuit;
mod fleet;
mod pace;

use super::tokens::{TOKEN, Tokens};
use super::{Applicant, Backlog, Moment};
use crate::value::time::{MILLISECOND, NEVER, Nanos};

const NOBODY: Backlog = Backlog { len: 0, oldest_since: None };
const PATIENT: Applicant = Applicant { attempts: 0, since: 0, gives_up_at: NEVER };

const fn ms(millis: u64) -> Nanos {
    millis * MILLISECOND
}

/// A time in milliseconds, at which every draw is the longest.
struct At(u64);

impl Moment for At {
    fn now(&self) -> Nanos {
        ms(self.0)
    }

    fn random(&self) -> u64 {
        u64::MAX
    }
}

#[test]
fn a_budget_is_troubled_until_a_timed_out_call_is_due() {
    let mut tokens = Tokens::new(TOKEN, 0);
    tokens.watch(50);
    assert_eq!([49, 50, 51].map(|now| tokens.is_untroubled(now)), [false, false, true]);
}

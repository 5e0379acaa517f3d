//! `undaunted run`: the engine decides on retries, and this runs the attempts.

mod args;
mod conditions;
mod events;
mod input;
mod output;
mod runner;
mod scanner;
mod spool;

use std::cell::RefCell;

pub use args::Args;
pub use input::Supply;
pub use output::Tap;
use runner::{Miss, Runner};
pub use spool::{CHUNK, Spool};
use undaunted::Cancel;

use crate::exit::{Exit, Failure};
use crate::policy_args::Base;

pub fn execute(args: Args) -> Result<Exit, Failure> {
    let policy = args.policy.policy(Base::Plain)?;
    let cancel = Cancel::new();
    let runner = RefCell::new(Runner::new(&args, policy.limits(), &cancel)?);
    let result = policy
        .retry_blocking_with(|attempt| runner.borrow_mut().attempt(attempt))
        .classify(Miss::verdict)
        .on_retry(|retry| runner.borrow_mut().before_wait(retry))
        .cancel_on(&cancel)
        .call();
    runner.into_inner().finish(result)
}

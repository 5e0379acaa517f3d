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

use crate::circuit::Admission;
use crate::exit::{Exit, Failure};
use crate::policy_args::Base;
use crate::report::Reporter;

pub fn execute(args: Args) -> Result<Exit, Failure> {
    let policy = args.policy.policy(Base::Plain)?;
    let cancel = Cancel::new();
    let runner = RefCell::new(Runner::new(&args, policy.limits(), &cancel)?);
    let ticket = match args.circuit.admit()? {
        Admission::Go(ticket) => ticket,
        Admission::Refused(why) => return Ok(runner.into_inner().refuse(&why)),
    };
    let result = policy
        .retry_blocking_with(|attempt| runner.borrow_mut().attempt(attempt))
        .classify(Miss::verdict)
        .on_retry(|retry| runner.borrow_mut().before_wait(retry))
        .cancel_on(&cancel)
        .call();
    let mut runner = runner.into_inner();
    // Before the output is delivered, which a slow reader can hold up.
    let news = ticket.record(runner.evidence(&result));
    let outcome = runner.finish(result);
    news.into_iter().for_each(|line| Reporter::new(args.quiet).note(line));
    outcome
}

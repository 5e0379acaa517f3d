//! The flags of `undaunted run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;

use super::conditions::Conditions;
use crate::circuit::CircuitArgs;
use crate::policy_args::{PolicyArgs, duration};

const AFTER_HELP: &str = "\
By default there are 5 attempts, with jittered waits that double from
1s up to 30s. Every attempt reads the same input, and sees
UNDAUNTED_ATTEMPT, from 1. Stdout gets only the last attempt's output;
earlier attempts' goes to stderr.

Exit codes:
  the last attempt's, or
  1        it exited with 0, but a retry condition still held
  75       --circuit is open, and the command did not run
  124      it timed out
  125      undaunted itself failed
  126/127  the command cannot run, or was not found
  128+n    it was killed by signal n

Examples:
  undaunted run -- apt-get update
  undaunted run --timeout 30s -- curl -fsS example.com | wc -c
  undaunted run --forever --deadline 2min -- pg_isready
  undaunted run --retry-on 1,75 --stop-if-output denied -- ./deploy
  undaunted run --circuit billing --trip-after 3 -- ./sync
  undaunted run --forever --reset-after 1min -- ssh -N tunnel";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The command to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,

    /// Print only undaunted's own errors
    #[arg(short, long)]
    pub quiet: bool,

    /// Give the command no input
    #[arg(long)]
    pub no_stdin: bool,

    /// Pass on every attempt's stdout as it comes
    #[arg(long)]
    pub stream: bool,

    /// After a timeout's TERM, send KILL this much later [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    kill_after: Option<Duration>,

    /// Run this line of shell before each wait, with UNDAUNTED_ATTEMPT,
    /// UNDAUNTED_MAX_ATTEMPTS, UNDAUNTED_EXIT_CODE, UNDAUNTED_TIMED_OUT and
    /// UNDAUNTED_DELAY_MS set
    #[arg(long, value_name = "CMD", value_hint = ValueHint::CommandString)]
    pub on_retry: Option<OsString>,

    /// Append what happens to this file, as JSON Lines
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub events: Option<PathBuf>,

    #[command(flatten)]
    pub policy: PolicyArgs,

    #[command(flatten)]
    pub conditions: Conditions,

    #[command(flatten)]
    pub circuit: CircuitArgs,
}

impl Args {
    /// Not a default of the flag, which would be parsed at every start.
    pub fn kill_after(&self) -> Duration {
        self.kill_after.unwrap_or(Duration::from_secs(5))
    }
}

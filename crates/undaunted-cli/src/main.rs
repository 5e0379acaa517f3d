//! The `undaunted` command.

mod circuit;
mod cli;
mod config_file;
mod exit;
mod explain;
mod fetch;
mod login;
mod manual;
mod policy_args;
mod report;
mod run;
mod simulate;
mod sys;

use cli::Command;
use exit::{Exit, Failure};

fn main() {
    let exit = dispatch(cli::parse()).unwrap_or_else(|failure| {
        report::error(&failure.message);
        Exit::Code(failure.code)
    });
    match exit {
        Exit::Code(code) => std::process::exit(code),
        Exit::Signal(signal) => sys::die_by(signal),
    }
}

fn dispatch(command: Command) -> Result<Exit, Failure> {
    match command {
        Command::Run(args) => run::execute(args),
        Command::Fetch(args) => fetch::execute(args),
        Command::Explain(args) => explain::execute(&args),
        Command::Circuit(args) => circuit::execute(&args),
        Command::Simulate(args) => simulate::execute(&args),
        Command::Completions(args) => manual::completions(&args),
        Command::Man(args) => manual::man(&args),
    }
}

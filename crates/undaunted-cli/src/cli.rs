//! The command line. Help, completions and the manual all come from this one definition.

use std::io::{self, Write};

use clap::error::ContextKind::Suggested;
use clap::error::{ContextValue, ErrorKind};
use clap::{Parser, Subcommand};

use crate::{circuit, exit, explain, fetch, login, manual, run, simulate};

/// Retries, backoff and circuit breaking for any command
#[derive(Parser)]
#[command(name = "undaunted", version, args_override_self = true, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  undaunted run --attempts 5 --timeout 30s -- apt-get update
  undaunted fetch https://example.com/big.iso -o big.iso
  undaunted explain --attempts 6 --delay 1s --max-delay 30s
  undaunted simulate --scenario overload --html report.html";

// Deferred, so that start-up builds the flags of one subcommand only.
#[derive(Subcommand)]
#[command(defer = true)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
pub enum Command {
    /// Run a command, and retry it if it fails
    Run(run::Args),
    /// Send an HTTP request or download a file, retrying what is safe to retry
    Fetch(fetch::Args),
    /// Show the waits that a policy would make, and its worst case
    Explain(explain::Args),
    /// See and steer the circuits that runs share
    Circuit(circuit::Args),
    /// Compare policies against a simulated outage, overload or rate limit
    Simulate(simulate::Args),
    /// Print a completion script for a shell
    Completions(manual::CompletionsArgs),
    /// Print or install the manual pages
    Man(manual::ManArgs),
}

/// Exits after `--help`, `--version` or a bad flag.
pub fn parse() -> Command {
    Cli::try_parse().map(|cli| cli.command).unwrap_or_else(|mut error| {
        if error.kind() == ErrorKind::InvalidSubcommand && error.get(Suggested).is_none() {
            let tip = "to retry a command, write `undaunted run -- COMMAND`";
            error.insert(Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        print_without_logins(&error);
        // Clap's own code, 2, could be taken for the command's.
        std::process::exit(if error.use_stderr() { exit::OWN_FAILURE } else { 0 })
    })
}

/// Clap quotes the argument that it refuses, which may be a URL with a password.
fn print_without_logins(error: &clap::Error) {
    let text = error.to_string();
    let safe = login::hide(text.clone());
    _ = if safe == text { error.print() } else { io::stderr().write_all(safe.as_bytes()) };
}

#[test]
fn the_definition_is_consistent() {
    let abouts = |root: &clap::Command| -> Vec<_> {
        root.get_subcommands().map(|command| command.get_about().cloned()).collect()
    };
    let mut root = <Cli as clap::CommandFactory>::command().disable_help_subcommand(true);
    let declared = abouts(&root);
    root.build();
    assert_eq!(abouts(&root), declared, "an `Args` struct's doc comment replaced a summary");
    root.debug_assert();
}

//! `undaunted circuit`: see and steer circuits. It never falls back from Redis to a file.

use std::fmt::Display;
use std::io::{self, Write};

use super::name::Name;
use super::store::{Store, StoreArgs};
use super::view::View;
use crate::exit::{self, Exit, Failure};
use crate::report;

const AFTER_HELP: &str = "\
A circuit is made by the first `undaunted run --circuit NAME` or `undaunted fetch --circuit NAME`.

Examples:
  undaunted circuit list
  undaunted circuit status billing --json
  undaunted circuit open billing --store redis://cache.internal";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, mut_args = |flag: clap::Arg| flag.global(true))]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    store: StoreArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show every circuit
    List(Layout),
    /// Show one circuit
    Status {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        layout: Layout,
    },
    /// Refuse every run, with no probes, until `close` or `reset`
    Open(Target),
    /// Let runs through again, and count failures from zero
    Close(Target),
    /// Delete a circuit's record, even a damaged one
    Reset(Target),
}

#[derive(clap::Args)]
struct Target {
    /// The name that was given to --circuit
    name: String,
}

#[derive(clap::Args)]
struct Layout {
    /// Print a line of JSON for each circuit
    #[arg(long)]
    json: bool,
}

pub fn execute(args: &Args) -> Result<Exit, Failure> {
    let store = args.store.open()?;
    match &args.action {
        Action::List(layout) => list(&store, layout),
        Action::Status { target, layout } => {
            let name = Name::new(&target.name)?;
            let view = store.read(&name)?;
            print(if layout.json { view.json(&name).to_string() } else { view.sentence(&name) })
        }
        Action::Open(target) => {
            let name = Name::new(&target.name)?;
            let (was_stored, view) = store.update(&name, |circuit, before| {
                circuit.open();
                before.is_stored
            })?;
            let caution = if was_stored { "" } else { " (this name is new)" };
            print(format_args!("{}{caution}", view.sentence(&name)))
        }
        Action::Close(target) => {
            let name = Name::new(&target.name)?;
            // After a typing mistake, the circuit that was meant is still open.
            if !store.read(&name)?.is_stored {
                let message = format!("there is no {name}; see `undaunted circuit list`");
                return Err(Failure { code: exit::GAVE_UP, message });
            }
            let ((), view) = store.update(&name, |circuit, _| circuit.close())?;
            print(view.sentence(&name))
        }
        Action::Reset(target) => {
            let name = Name::new(&target.name)?;
            let outcome = if store.delete(&name)? { "was deleted" } else { "did not exist" };
            print(format_args!("{name} is reset: its record {outcome}"))
        }
    }
}

/// A record that cannot be read is reported, and hides none of the others.
fn list(store: &Store, layout: &Layout) -> Result<Exit, Failure> {
    let mut rows: Vec<(Name, View)> = Vec::new();
    let mut complete = true;
    for name in store.names()? {
        match store.read(&name) {
            Ok(view) => rows.extend(view.is_stored.then_some((name, view))),
            Err(failure) => {
                report::error(failure.message);
                complete = false;
            }
        }
    }
    let width = rows.iter().map(|(name, _)| name.as_str().chars().count()).max().unwrap_or(0);
    let mut stdout = io::stdout().lock();
    let written = rows.iter().try_for_each(|(name, view)| {
        if layout.json {
            writeln!(stdout, "{}", view.json(name))
        } else {
            writeln!(stdout, "{:width$}  {:9}  {}", name.as_str(), view.state(), view.detail())
        }
    });
    let exit = Exit::after_writing(written)?;
    Ok(if complete { exit } else { Exit::Code(exit::OWN_FAILURE) })
}

fn print(line: impl Display) -> Result<Exit, Failure> {
    Exit::after_writing(writeln!(io::stdout(), "{line}"))
}

//! `undaunted completions` and `undaunted man`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::CommandFactory;

use crate::cli::Cli;
use crate::exit::{Context, Exit, Failure};

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell that will load the script
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Print the page of this subcommand instead of the main page
    subcommand: Option<String>,

    /// Write every page into this directory
    #[arg(long, conflicts_with = "subcommand", value_hint = clap::ValueHint::DirPath)]
    dir: Option<PathBuf>,
}

pub fn completions(args: &CompletionsArgs) -> Result<Exit, Failure> {
    // The generator panics on a failed write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "undaunted", &mut script);
    Exit::after_writing(io::stdout().write_all(&script))
}

pub fn man(args: &ManArgs) -> Result<Exit, Failure> {
    let mut root = Cli::command().disable_help_subcommand(true);
    if let Some(dir) = &args.dir {
        let written =
            std::fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(root, dir));
        return written.map(|()| Exit::SUCCESS).context(format_args!("--dir {}", dir.display()));
    }
    root.build();
    let page = match &args.subcommand {
        Some(name) => root.find_subcommand(name).cloned(),
        None => Some(root),
    };
    let page = page.ok_or_else(|| Failure::new("no such subcommand; see `undaunted --help`"))?;
    Exit::after_writing(clap_mangen::Man::new(page).render(&mut io::stdout()))
}

//! `undaunted simulate`: a policy beside three others, against a simulated service.

mod progress;
mod scenario_args;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;
use undaunted::{Hedge, Policy};
use undaunted_sim::{Comparison, Scenario, SharedStore, Simulation};

use self::progress::Progress;
use self::scenario_args::ScenarioArgs;
use crate::exit::{Context, Exit, Failure};
use crate::policy_args::{Base, PolicyArgs, duration};

const SHARED: &str = "shared circuit";

const EXAMPLES: &str = "\
Any policy flag adds a row for your own policy.

Examples:
  undaunted simulate --scenario overload --html report.html
  undaunted simulate --scenario blip --fleet quiet --attempts 8 --delay 500ms
  undaunted simulate --rate 200 --failure-share 1 --fault-length 20s --config policy.toml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("seed", |seed| seed.help("Simulate other luck [default: 0]")))]
pub struct Args {
    /// List the built-in scenarios
    #[arg(long, exclusive = true)]
    list: bool,

    /// Add a row for guarded clients that share a circuit through a store 100 to 250 ms away
    #[arg(long)]
    shared: bool,

    /// Print JSON, with each second of the run, in place of the table
    #[arg(long)]
    json: bool,

    /// Also write a self-contained page with charts
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,

    /// Also write the charts as an image
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    svg: Option<PathBuf>,

    /// Show no progress
    #[arg(short, long)]
    quiet: bool,

    /// Start your policy from the guarded defaults, as the HTTP client does
    #[arg(long, help_heading = "Policy")]
    guarded: bool,

    /// Race an attempt that has taken this long against a second copy
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = "Policy")]
    hedge: Option<Duration>,

    #[command(flatten)]
    scenario: ScenarioArgs,

    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn execute(args: &Args) -> Result<Exit, Failure> {
    if args.list {
        let line = |(name, summary)| format!("{name:<15}{summary}\n");
        let list: String = Scenario::built_ins().map(line).collect();
        return Exit::after_writing(io::stdout().write_all(list.as_bytes()));
    }
    let comparison = compare(args)?;
    let text = match args.json {
        true => serde_json::to_string(&comparison).context("cannot write JSON")?,
        false => comparison.to_string(),
    };
    // Neither a closed pipe nor a bad path may cost the other output.
    let printed = writeln!(io::stdout(), "{text}");
    let saved =
        [save(&args.html, || comparison.to_html()), save(&args.svg, || comparison.to_svg())];
    saved.into_iter().collect::<Result<(), _>>()?;
    Exit::after_writing(printed)
}

fn compare(args: &Args) -> Result<Comparison, Failure> {
    let (title, scenario) = args.scenario.scenario()?;
    let seed = args.policy.seed().unwrap_or_default();
    let simulation = || Simulation::new(&scenario).map(|s| s.seed(seed)).map_err(Failure::new);
    let mut comparison = Comparison::new(title, &simulation()?);

    let mut policies = vec![
        ("no retry", Policy::new().max_attempts(1), None),
        ("plain backoff", Policy::new(), None),
        ("guarded", Policy::guarded(), None),
    ];
    if args.shared {
        policies.push((SHARED, Policy::guarded(), None));
    }
    if args.guarded || args.hedge.is_some() || args.policy.has_more_than_a_seed() {
        let policy = args.policy.policy(if args.guarded { Base::Guarded } else { Base::Plain })?;
        policies.push(("yours", policy, args.hedge.map(Hedge::after)));
    }

    let progress = Progress::new(args.quiet);
    for (number, (name, policy, hedge)) in (1..).zip(&policies) {
        let label = format!("{name} ({number} of {})", policies.len());
        let show = |share| progress.show(&label, share);
        let simulation = simulation()?.on_progress(&show);
        let report = match hedge {
            Some(hedge) => simulation.run_hedged(policy, hedge),
            None if *name == SHARED => simulation.run_shared(policy, SharedStore::new()),
            None => simulation.run(policy),
        };
        comparison.add(*name, report.context(name)?);
    }
    Ok(comparison)
}

fn save(path: &Option<PathBuf>, content: impl FnOnce() -> String) -> Result<(), Failure> {
    let Some(path) = path else { return Ok(()) };
    fs::write(path, content()).context(format_args!("cannot write {}", path.display()))
}

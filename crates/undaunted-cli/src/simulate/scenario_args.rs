//! The flags that choose a scenario and change it.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, Command, FromArgMatches, ValueHint};
use undaunted_sim::{Fleet, Scenario};

use crate::config_file::read_text;
use crate::exit::{Context, Failure};
use crate::policy_args::duration;

#[derive(clap::Args)]
#[command(next_help_heading = "Scenario")]
pub struct ScenarioArgs {
    /// A name from --list, or a TOML file [default: overload; a healthy service if flags describe one]
    #[arg(long, value_name = "NAME|FILE", value_hint = ValueHint::FilePath)]
    scenario: Option<PathBuf>,

    /// busy: 10 clients at 100 calls/s; quiet: 1,000 at 1/s; sparse: 10,000 at 0.02/s
    #[arg(long)]
    fleet: Option<Fleet>,

    #[command(flatten)]
    changes: Changes,
}

impl ScenarioArgs {
    /// A title, and the scenario: the flags, over the fleet, over the name or file.
    pub fn scenario(&self) -> Result<(String, Scenario), Failure> {
        let Changes(changes) = &self.changes;
        let (name, mut scenario) = match &self.scenario {
            Some(name) => (name.display().to_string(), find(name)?),
            None if changes.is_empty() => ("overload".to_owned(), find(Path::new("overload"))?),
            None => ("your scenario".to_owned(), Scenario::default()),
        };
        if let Some(fleet) = self.fleet {
            scenario = scenario.with_fleet(fleet);
        }
        for (flag, value) in changes {
            scenario.set(flag.trim_start_matches("default-"), value).map_err(Failure::new)?;
        }

        let flags: String = changes.iter().map(|(f, value)| format!(" --{f} {value}")).collect();
        let title = match Scenario::built_ins().find(|&(built_in, _)| built_in == name) {
            // A summary has figures that flags may have changed.
            _ if !flags.is_empty() => format!("{name}, with{flags}"),
            Some((_, summary)) => format!("{name}: {summary}"),
            None => name,
        };
        Ok((title, scenario))
    }
}

fn find(name: &Path) -> Result<Scenario, Failure> {
    Scenario::built_in(&name.to_string_lossy()).or_else(|unknown| {
        if name.extension().is_none() && !name.exists() {
            return Err(Failure::new(unknown));
        }
        Scenario::from_toml(&read_text("--scenario", name)?).context(name.display())
    })
}

/// One flag for each key of a scenario: its name, its kind of value and its help.
const FLAGS: &[(&str, &str, &str)] = &[
    ("clients", "N", "Clients, each with its own guard"),
    ("rate", "PER_SECOND", "Calls from all clients together"),
    ("calls", "N", "Run a job of N calls, in place of a rate"),
    ("workers", "N", "Run N of the job's calls at a time"),
    ("default-timeout", "TIME", "The attempt timeout of policies that set none"),
    ("default-deadline", "TIME", "The deadline of policies that set none"),
    ("latency", "TIME", "The least time an answer takes"),
    ("latency-spread", "TIME", "The mean of a random time added to that"),
    ("slow-share", "SHARE", "Answers that take --slow-latency instead, from 0 to 1"),
    ("slow-latency", "TIME", "How long a slow answer takes"),
    ("capacity", "PER_SECOND", "Requests that the service's one queue can serve"),
    ("fault-start", "TIME", "How long the service is healthy first"),
    ("fault-length", "TIME", "How long the fault lasts; none is for ever"),
    ("failure-share", "SHARE", "Fault: attempts that fail"),
    ("hang-share", "SHARE", "Fault: attempts that are never answered"),
    ("throttle-share", "SHARE", "Fault: attempts answered 429 at random"),
    ("dead-share", "SHARE", "Fault: calls whose every attempt fails"),
    ("capacity-share", "SHARE", "Fault: what is left of the capacity"),
    ("limit", "PER_SECOND", "Fault: a rate limit, past which the answer is 429"),
    ("burst", "N", "Fault: requests that the rate limit admits at once"),
    ("count-from", "TIME", "Count calls from this long after the fault starts"),
    ("count-until", "TIME", "Count calls until this long after the fault starts"),
];

/// The flags of [`FLAGS`] that were given, and their values. The scenario reads the values.
struct Changes(Vec<(&'static str, String)>);

impl clap::Args for Changes {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.iter().map(|&(flag, kind, help)| {
            Arg::new(flag).long(flag).value_name(kind).help(help).allow_negative_numbers(true)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Changes {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = FLAGS.iter().filter_map(|&(flag, kind, _)| {
            let value = matches.get_one::<String>(flag)?;
            // A flag may be bare seconds, which a scenario would refuse.
            let time = duration(value).ok().filter(|_| kind == "TIME");
            Some((flag, time.map_or_else(|| value.clone(), |time| format!("{time:?}"))))
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|changes| *self = changes)
    }
}

#[test]
fn every_key_of_a_scenario_has_a_flag() {
    let scenario = serde_json::to_value(Scenario::default()).unwrap();
    let mut keys: Vec<_> = scenario.as_object().unwrap().keys().cloned().collect();
    let key = |(flag, ..): &(&str, _, _)| flag.trim_start_matches("default-").replace('-', "_");
    let mut flags: Vec<_> = FLAGS.iter().map(key).collect();
    keys.sort();
    flags.sort();
    assert_eq!(flags, keys);
}

//! The flags that describe a policy, for every subcommand that has one.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use undaunted::config::{BadValue, Shape};
use undaunted::{Config, Jitter, Policy, parse_duration};

use crate::config_file::ConfigFile;
use crate::exit::Failure;

/// The policy that supplies whatever neither a flag nor the file sets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    /// `Policy::new()`
    Plain,
    /// `Policy::guarded()`
    Guarded,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Policy", allow_negative_numbers = true)]
pub struct PolicyArgs {
    /// Try at most N times, the first included [default: 5]
    #[arg(long, value_name = "N")]
    attempts: Option<u32>,

    /// Try at most N times after the first
    #[arg(long, value_name = "N", conflicts_with = "attempts")]
    retries: Option<u32>,

    /// Set no limit on attempts
    #[arg(long, conflicts_with_all = ["attempts", "retries"])]
    forever: bool,

    /// How the waits grow [default: exponential]
    #[arg(long, value_name = "SHAPE", ignore_case = true,
        value_parser = PossibleValuesParser::new(Shape::NAMES).try_map(|s| s.parse::<Shape>()))]
    backoff: Option<Shape>,

    /// The first wait, such as 500ms, 1.5s, 2min or bare seconds
    #[arg(long, value_name = "TIME", value_parser = duration, allow_hyphen_values = true)]
    delay: Option<Duration>,

    /// Multiply each exponential wait by X
    #[arg(long, value_name = "X")]
    factor: Option<f64>,

    /// Add this to each linear wait [default: the first wait]
    #[arg(long, value_name = "TIME", value_parser = duration, allow_hyphen_values = true)]
    step: Option<Duration>,

    /// Make exactly these waits, such as 1s,5s,1min; the last repeats
    #[arg(long, value_name = "TIMES", value_parser = duration, value_delimiter = ',')]
    delays: Option<Vec<Duration>>,

    /// Never wait longer than this
    #[arg(long, value_name = "TIME", value_parser = duration, allow_hyphen_values = true)]
    max_delay: Option<Duration>,

    /// How to spread the waits [default: equal if exponential, else none]
    #[arg(long, value_name = "MODE", ignore_case = true,
        value_parser = PossibleValuesParser::new(Jitter::NAMES).try_map(|s| s.parse::<Jitter>()))]
    jitter: Option<Jitter>,

    /// Make the jitter the same in every run
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Stop each attempt after this long
    #[arg(long, value_name = "TIME", value_parser = duration, allow_hyphen_values = true)]
    timeout: Option<Duration>,

    /// Stop after this long in all, waits included
    #[arg(long, value_name = "TIME", value_parser = duration, allow_hyphen_values = true)]
    deadline: Option<Duration>,

    /// Renew the attempts and the backoff after an attempt that lasted this long
    #[arg(long, value_name = "TIME", value_parser = duration, allow_hyphen_values = true)]
    reset_after: Option<Duration>,

    /// Read the policy from a TOML, JSON or YAML file; flags override it
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    config: Option<PathBuf>,
}

/// The value parser for any flag that takes a time. Unlike a file, a flag may be bare seconds.
pub fn duration(text: &str) -> Result<Duration, BadValue> {
    parse_duration(text).or_else(|error| match text.trim().parse::<f64>() {
        Ok(_) => parse_duration(&format!("{text}s")).map_err(|_| error),
        Err(_) => Err(error),
    })
}

impl PolicyArgs {
    /// The flags, over the file, over `base`.
    pub fn policy(&self, base: Base) -> Result<Policy, Failure> {
        let mut defaults = Config::default();
        defaults.guarded = Some(base == Base::Guarded);
        self.policy_over(defaults)
    }

    /// The flags, over the file, over a subcommand's own `defaults`.
    pub fn policy_over(&self, defaults: Config) -> Result<Policy, Failure> {
        let file = self.config.as_deref().map(ConfigFile::read).transpose()?;
        let from_file = file.as_ref().map(ConfigFile::parse).transpose()?.unwrap_or_default();
        self.flags().or(from_file).or(defaults).build().map_err(|bad| {
            // Flags win, so a key that was also given as a flag is not the file's fault.
            let in_file = file.filter(|_| !self.sets(bad.name())).and_then(|file| file.blame(&bad));
            let flag = bad.name().replace('_', "-");
            in_file.unwrap_or_else(|| Failure::new(format_args!("--{flag} {}", bad.problem())))
        })
    }

    /// The value of `--seed`.
    pub fn seed(&self) -> Option<u64> {
        self.seed
    }

    /// Whether any flag but `--seed` was given.
    pub fn has_more_than_a_seed(&self) -> bool {
        let mut flags = self.flags();
        flags.seed = None;
        self.config.is_some() || flags != Config::default()
    }

    fn flags(&self) -> Config {
        let mut config = Config::default();
        config.attempts = self.attempts.or(self.forever.then_some(Config::UNLIMITED));
        config.retries = self.retries;
        config.backoff = self.backoff;
        config.delay = self.delay;
        config.factor = self.factor;
        config.step = self.step;
        config.delays.clone_from(&self.delays);
        config.max_delay = self.max_delay;
        config.jitter = self.jitter;
        config.seed = self.seed;
        config.timeout = self.timeout;
        config.deadline = self.deadline;
        config.reset_after = self.reset_after;
        config
    }

    fn sets(&self, key: &str) -> bool {
        match key {
            "attempts" => self.attempts.is_some(),
            "delay" => self.delay.is_some(),
            "factor" => self.factor.is_some(),
            "step" => self.step.is_some(),
            "delays" => self.delays.is_some(),
            "max_delay" => self.max_delay.is_some(),
            "timeout" => self.timeout.is_some(),
            "deadline" => self.deadline.is_some(),
            "reset_after" => self.reset_after.is_some(),
            _ => false,
        }
    }
}

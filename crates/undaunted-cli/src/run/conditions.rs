//! Which endings of a command are worth another attempt.

use std::fmt;
use std::ops::RangeInclusive;

use regex::bytes::Regex;
use undaunted::Verdict;

use crate::exit;
use crate::sys::Ending;

#[derive(clap::Args)]
#[command(next_help_heading = "Conditions")]
pub struct Conditions {
    /// Retry only these exit codes, such as 1,70-78 (a timeout is 124)
    #[arg(long, value_name = "CODES", value_parser = Codes::parse_retryable)]
    retry_on: Vec<Codes>,

    /// Never retry these exit codes
    #[arg(long, value_name = "CODES", value_parser = Codes::parse)]
    stop_on: Vec<Codes>,

    /// Retry only if a line of stdout or stderr matches, even after exit code 0
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    pub retry_if_output: Option<Regex>,

    /// Never retry if a line of stdout or stderr matches
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    pub stop_if_output: Option<Regex>,
}

/// Which of the output patterns an attempt matched.
#[derive(Clone, Copy)]
pub struct Matched {
    pub retry: bool,
    pub stop: bool,
}

/// What the conditions make of one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    Success,
    Retry,
    Stop(Stop),
}

/// Why a failed attempt may not be retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    CannotRun,
    Code,
    Output,
    NoRetryCondition,
}

impl Conditions {
    pub fn read_output(&self) -> bool {
        self.retry_if_output.is_some() || self.stop_if_output.is_some()
    }

    pub fn rule(&self, ending: Ending, matched: Matched) -> Ruling {
        let code = ending.code();
        let listed = |lists: &[Codes]| lists.iter().any(|codes| codes.contain(code));
        let asked = listed(&self.retry_on) || matched.retry;
        let selective = !self.retry_on.is_empty() || self.retry_if_output.is_some();
        let stopped = matched.stop || listed(&self.stop_on);
        match code {
            0 if stopped || !asked => Ruling::Success,
            exit::CANNOT_RUN | exit::NOT_FOUND => Ruling::Stop(Stop::CannotRun),
            _ if matched.stop => Ruling::Stop(Stop::Output),
            _ if stopped => Ruling::Stop(Stop::Code),
            _ if selective && !asked => Ruling::Stop(Stop::NoRetryCondition),
            _ => Ruling::Retry,
        }
    }
}

impl Ruling {
    pub fn verdict(self, ending: Ending) -> Verdict {
        match (self, ending) {
            (Self::Success, _) => Verdict::success(),
            (Self::Retry, Ending::TimedOut) => Verdict::timed_out(),
            (Self::Retry, Ending::Exited(0)) => Verdict::not_ready(),
            (Self::Retry, _) => Verdict::transient(),
            (Self::Stop(_), Ending::TimedOut) => Verdict::timed_out().without_retry(),
            (Self::Stop(_), _) => Verdict::permanent(),
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CannotRun => "not retrying, as the command cannot run",
            Self::Code => "not retrying, as the code is in --stop-on",
            Self::Output => "not retrying, as the output matches --stop-if-output",
            Self::NoRetryCondition => {
                "not retrying, as no --retry-on or --retry-if-output condition holds"
            }
        })
    }
}

/// A list of exit codes and ranges of them.
#[derive(Clone)]
struct Codes(Vec<RangeInclusive<i32>>);

impl Codes {
    fn parse(text: &str) -> Result<Self, String> {
        let highest = if cfg!(unix) { 255 } else { i32::MAX };
        let code = |text: &str| text.trim().parse().ok().filter(|n| (0..=highest).contains(n));
        let range = |item: &str| {
            let (low, high) = item.split_once('-').unwrap_or((item, item));
            match (code(low), code(high)) {
                (Some(low), Some(high)) if low <= high => Ok(low..=high),
                _ => Err(format!(
                    "`{}` is not an exit code from 0 to {highest}, or a rising range like 70-78",
                    item.trim()
                )),
            }
        };
        text.split(',').map(range).collect::<Result<_, _>>().map(Self)
    }

    fn parse_retryable(text: &str) -> Result<Self, String> {
        let codes = Self::parse(text)?;
        let never = exit::CANNOT_RUN..=exit::NOT_FOUND;
        if codes.0.iter().any(|r| never.contains(r.start()) && never.contains(r.end())) {
            return Err(
                "126 and 127 mean that the command cannot run, and are never retried".into()
            );
        }
        Ok(codes)
    }

    fn contain(&self, code: i32) -> bool {
        self.0.iter().any(|range| range.contains(&code))
    }
}

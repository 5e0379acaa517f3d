//! `undaunted explain`: a policy's schedule, from the engine's own ranges.

use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::time::Duration;

use undaunted::Policy;

use crate::exit::{Exit, Failure};
use crate::policy_args::{Base, PolicyArgs};
use crate::report::Readable;

const MOST_ROWS: usize = 30;
/// A longer schedule is not added up.
const MOST_WAITS: usize = 1_000_000;

const EXAMPLES: &str = "\
Examples:
  undaunted explain --attempts 6 --delay 1s --max-delay 30s
  undaunted explain --config policy.toml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Start from the guarded defaults, as the HTTP client does
    #[arg(long)]
    guarded: bool,

    #[command(flatten)]
    policy: PolicyArgs,
}

type Span = RangeInclusive<Duration>;

/// Attempts in a row that have the same wait before them.
struct Row {
    attempts: RangeInclusive<u32>,
    wait: Span,
    waited: Span,
}

struct Schedule {
    rows: Vec<Row>,
    attempts: u32,
    longest_wait: Duration,
    /// Whether it goes on past what was added up.
    endless: bool,
}

pub fn execute(args: &Args) -> Result<Exit, Failure> {
    let policy = args.policy.policy(if args.guarded { Base::Guarded } else { Base::Plain })?;
    let schedule = Schedule::of(&policy);
    let mut text = schedule.table();
    text.extend(schedule.summary(&policy).into_iter().map(|line| line + "\n"));
    Exit::after_writing(io::stdout().write_all(text.as_bytes()))
}

impl Schedule {
    fn of(policy: &Policy) -> Self {
        let deadline = policy.limits().deadline.unwrap_or(Duration::MAX);
        let (mut rows, mut attempts) = (Vec::<Row>::new(), 1);
        let (mut least, mut most) = (Duration::ZERO, Duration::ZERO);
        let mut waits = policy.schedule();
        for wait in waits.by_ref().take(MOST_WAITS) {
            least = least.saturating_add(*wait.start());
            if least >= deadline {
                return Self { rows, attempts, longest_wait: most, endless: false };
            }
            most = most.saturating_add(*wait.end()).min(deadline);
            attempts += 1;
            let (full, waited) = (rows.len() == MOST_ROWS, least..=most);
            match rows.last_mut() {
                Some(row) if row.wait == wait && *row.attempts.end() == attempts - 1 => {
                    (row.attempts, row.waited) = (*row.attempts.start()..=attempts, waited);
                }
                _ if full => {}
                _ => rows.push(Row { attempts: attempts..=attempts, wait, waited }),
            }
        }
        Self { rows, attempts, longest_wait: most, endless: waits.next().is_some() }
    }

    fn table(&self) -> String {
        let mut cells = vec![["Attempt", "Wait before it", "Waited so far"].map(String::from)];
        cells.push(["1", "none", ""].map(String::from));
        for Row { attempts, wait, waited } in &self.rows {
            cells.push(match (attempts.start(), *attempts.end()) {
                (first, last) if self.endless && last == self.attempts => {
                    [format!("{first} on"), span(wait), String::new()]
                }
                (first, last) if *first == last => [first.to_string(), span(wait), span(waited)],
                (first, last) => [format!("{first}-{last}"), span(wait), span(waited)],
            });
        }
        if self.rows.last().is_some_and(|row| *row.attempts.end() < self.attempts) {
            cells.push(["...", "", ""].map(String::from));
        }
        let [a, b] =
            [0, 1].map(|column| cells.iter().map(|row| row[column].len()).max().unwrap_or(0));
        let line = |[attempt, wait, waited]: &[String; 3]| {
            format!("{attempt:a$}  {wait:b$}  {waited}").trim_end().to_owned() + "\n"
        };
        cells.iter().map(line).collect::<String>() + "\n"
    }

    fn summary(&self, policy: &Policy) -> Vec<String> {
        let limits = policy.limits();
        let waiting = Readable(self.longest_wait);
        let attempts = match self.attempts {
            1 => "1 attempt".to_owned(),
            count => format!("{count} attempts"),
        };
        let mut lines = vec![match (self.endless, limits.attempts) {
            (false, _) => format!("At most {attempts}, and {waiting} of waiting."),
            (true, Some(limit)) => format!("At most {limit} attempts, too many to add up."),
            (true, None) => "No limit on attempts.".to_owned(),
        }];
        let running = limits.attempt_timeout.filter(|_| !self.endless);
        let total = running
            .map(|each| each.saturating_mul(self.attempts).saturating_add(self.longest_wait));
        lines.push(match (total, limits.deadline) {
            (Some(total), deadline) if deadline.is_none_or(|deadline| total < deadline) => {
                format!("Worst case: {} in all, if every attempt times out.", Readable(total))
            }
            (_, Some(deadline)) => {
                format!("Worst case: {} in all, the deadline.", Readable(deadline))
            }
            _ if self.endless => "Worst case: no limit; --deadline sets one.".to_owned(),
            _ => {
                format!("Worst case: {waiting} plus the attempts' own time; --timeout limits that.")
            }
        });
        if let Some(healthy) = limits.reset_after {
            lines.push(format!(
                "An attempt that lasts {} starts the schedule again.",
                Readable(healthy)
            ));
        }
        let guard = policy.snapshot();
        if guard.circuit.is_some() || guard.tokens.is_some() {
            lines.push("The guard may hold a call back, or end it sooner.".to_owned());
        }
        lines
    }
}

fn span(span: &Span) -> String {
    let [low, high] = [span.start(), span.end()].map(|&time| Readable(time));
    if low.0 == high.0 { low.to_string() } else { format!("{low} to {high}") }
}

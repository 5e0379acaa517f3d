//! Several policies' results in one scenario, side by side.

use std::fmt;

use serde::Serialize;

use crate::{Report, Scenario};

/// Reports of several policies in one scenario. It displays as a table.
///
/// ```
/// use undaunted::Policy;
/// use undaunted_sim::{Comparison, Scenario, Simulation};
///
/// let flaky = Scenario::built_in("flaky")?.scaled(0.1);
/// let simulation = Simulation::new(&flaky)?;
/// let mut comparison = Comparison::new("flaky", &simulation);
/// comparison.add("twice", simulation.run(&Policy::new().max_attempts(2))?);
/// comparison.add("guarded", simulation.run(&Policy::guarded())?);
/// println!("{comparison}");
/// # Ok::<(), undaunted_sim::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub(crate) title: String,
    pub(crate) seed: u64,
    pub(crate) scenario: Scenario,
    pub(crate) policies: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Entry {
    pub name: String,
    #[serde(flatten)]
    pub report: Report,
}

impl Comparison {
    /// An empty comparison of runs of `simulation`.
    pub fn new(title: impl Into<String>, simulation: &crate::Simulation<'_>) -> Self {
        let (scenario, seed) = (simulation.scenario.clone(), simulation.seed);
        Self { title: title.into(), seed, scenario, policies: Vec::new() }
    }

    /// Adds a row.
    pub fn add(&mut self, name: impl Into<String>, report: Report) {
        self.policies.push(Entry { name: name.into(), report });
    }

    /// Who calls, and how much.
    pub(crate) fn traffic(&self) -> String {
        let count = |n: u32, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
        let calls = match self.scenario.calls {
            Some(calls) => count(calls, "call"),
            None => format!("{} calls/s", self.scenario.rate),
        };
        format!("{calls} from {}, seed {}", count(self.scenario.clients, "client"), self.seed)
    }

    /// The headings and then each policy's cells, in the columns that this scenario has.
    pub(crate) fn rows(&self) -> Vec<Vec<String>> {
        type Cell = fn(&Entry) -> String;
        let scenario = &self.scenario;
        let columns: [(&str, bool, Cell); 8] = [
            ("policy", true, |entry| entry.name.clone()),
            ("success", true, |entry| percent(entry.report.success)),
            ("load", true, |entry| format!("{:.2}", entry.report.load)),
            ("recovery", scenario.has_recovery(), |entry| {
                entry.report.recovery.map(|recovery| recovery.to_string()).unwrap_or_default()
            }),
            ("done in", scenario.calls.is_some(), |entry| {
                format!("{:.1} s", entry.report.finished_s)
            }),
            ("p50", true, |entry| latency(entry.report.p50_ms)),
            ("p99", true, |entry| latency(entry.report.p99_ms)),
            ("fairness", scenario.clients > 1 && scenario.limit.is_some(), |entry| {
                format!("{:.2}", entry.report.fairness)
            }),
        ];
        let shown = || columns.iter().filter(|(_, applies, _)| *applies);
        let headings = shown().map(|(heading, ..)| heading.to_string()).collect();
        let cells = |entry| shown().map(|(.., cell)| cell(entry)).collect();
        std::iter::once(headings).chain(self.policies.iter().map(cells)).collect()
    }
}

/// Rounds down, so that 100% means every call.
fn percent(share: f64) -> String {
    format!("{:.1}%", (share * 1000.0 + 1e-9).floor() / 10.0)
}

fn latency(ms: u32) -> String {
    if ms < 1000 { format!("{ms} ms") } else { format!("{:.1} s", f64::from(ms) / 1000.0) }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}\n", self.title, self.traffic())?;
        let rows = self.rows();
        let width = |column: usize| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
        };
        for row in &rows {
            write!(f, "\n{:<1$}", row[0], width(0))?;
            for (column, cell) in row.iter().enumerate().skip(1) {
                write!(f, "   {cell:>0$}", width(column))?;
            }
        }
        Ok(())
    }
}

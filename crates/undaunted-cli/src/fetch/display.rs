//! The progress bar and the lines about retries, which take turns on stderr.

use std::io::{self, IsTerminal};

use indicatif::{ProgressBar, ProgressStyle};
use undaunted::Retrying;
use undaunted_http::{Failure, Progress};

use crate::report::Reporter;
use crate::sys;

const WITH_TOTAL: &str = "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left";
const WITHOUT_TOTAL: &str = "{bytes}, {bytes_per_sec}";

pub struct Display {
    pub reporter: Reporter,
    wants_bar: bool,
    bar: Option<ProgressBar>,
}

impl Display {
    pub fn new(quiet: bool, to_stdout: bool) -> Self {
        // A bar would write over a body that goes to the same terminal.
        let is_free = io::stderr().is_terminal() && !(to_stdout && io::stdout().is_terminal());
        Self { reporter: Reporter::new(quiet), wants_bar: is_free && !quiet, bar: None }
    }

    pub fn progress(&mut self, progress: Progress) {
        // A short body may be printed by the next program in the pipe at any moment.
        let is_long = progress.total().unwrap_or(progress.received()) >= 1 << 20;
        if !(self.wants_bar && is_long && sys::in_foreground()) {
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            self.reporter.clear_countdown();
            let template = if progress.total().is_some() { WITH_TOTAL } else { WITHOUT_TOTAL };
            let style = ProgressStyle::with_template(template).expect("the templates are valid");
            let bar = ProgressBar::new(progress.total().unwrap_or(0)).with_style(style);
            // The bytes from before a resume are no part of the speed.
            let bar = bar.with_position(progress.received());
            bar.reset_eta();
            bar
        });
        bar.set_position(progress.received());
    }

    pub fn retry(&mut self, retry: &Retrying<'_, Failure>) {
        self.clear();
        self.reporter.retry(retry);
        self.reporter.count_down(retry.delay());
    }

    pub fn clear(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
        self.reporter.clear_countdown();
    }
}

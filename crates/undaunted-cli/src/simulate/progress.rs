//! Shows how far a long simulation has come.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::report::{self, Reporter};

/// A run that ends sooner shows nothing.
const FIRST_SHOWN: Duration = Duration::from_secs(2);
const REDRAWN_EVERY: Duration = Duration::from_millis(100);
const LOGGED_EVERY: Duration = Duration::from_secs(5);

/// One line that changes on a terminal, and a line now and then in a log. Dropping it erases it.
pub struct Progress {
    /// When to show it next; never, if quiet.
    due: Cell<Option<Instant>>,
    drawn: Cell<bool>,
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        let due = (!quiet).then(|| Instant::now() + FIRST_SHOWN);
        Self { due: Cell::new(due), drawn: Cell::new(false) }
    }

    pub fn show(&self, label: &str, share: f64) {
        let now = Instant::now();
        if self.due.get().is_none_or(|due| now < due) {
            return;
        }
        let text = format!("{label}: {:.0}%", share * 100.0);
        if report::can_draw() {
            report::draw(&text);
            self.drawn.set(true);
            self.due.set(Some(now + REDRAWN_EVERY));
        } else {
            Reporter::new(false).note(text);
            self.due.set(Some(now + LOGGED_EVERY));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.drawn.get() {
            report::draw("");
        }
    }
}

//! Our own lines on stderr, and the countdown on a terminal.

use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};
use undaunted::Retrying;

use crate::{login, sys};

/// Prints a failure of our own, which `--quiet` does not hide.
pub fn error(message: impl Display) {
    line(AnsiColor::Red, login::hide(message.to_string()));
}

fn line(colour: AnsiColor, message: impl Display) {
    let style = match AutoStream::choice(&io::stderr()) {
        ColorChoice::Never => Style::new(),
        _ => colour.on_default().bold(),
    };
    write(&format!("{style}undaunted:{style:#} {message}\n"));
}

/// One write, so that parallel runs do not mix their lines. A lost line stops nothing.
fn write(text: &str) {
    _ = AutoStream::always(io::stderr()).write_all(text.as_bytes());
}

/// Tells the user about retries. Dropping it erases the countdown.
pub struct Reporter {
    quiet: bool,
    /// Dropping the sender ends the thread.
    countdown: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Reporter {
    pub fn new(quiet: bool) -> Self {
        Self { quiet, countdown: None }
    }

    pub fn note(&mut self, message: impl Display) {
        self.clear_countdown();
        if !self.quiet {
            line(AnsiColor::Yellow, message);
        }
    }

    /// The one line for a retry. Follow it with `count_down`.
    pub fn retry<E>(&mut self, retry: &Retrying<'_, E>) {
        let of = retry.limit().map(|limit| format!(" of {limit}")).unwrap_or_default();
        let when = match retry.delay() {
            Duration::ZERO => "now".to_owned(),
            delay => format!("in {}", Readable(delay)),
        };
        let (attempt, failure) = (retry.attempt(), retry.failure());
        self.note(format_args!("attempt {attempt}{of} failed ({failure}); retrying {when}"));
    }

    /// On a terminal, shows the rest of `delay` until it is over or something else is printed.
    pub fn count_down(&mut self, delay: Duration) {
        self.clear_countdown();
        if self.quiet || delay < Duration::from_secs(1) || !can_draw() {
            return;
        }
        let (started, (stopper, stop)) = (Instant::now(), mpsc::channel());
        let tick = move || {
            while let left @ 1.. = delay.saturating_sub(started.elapsed()).as_millis() as u64 {
                let seconds = left.div_ceil(1000);
                draw(&format!("next attempt in {}", Readable(Duration::from_secs(seconds))));
                let to_next_second = Duration::from_millis(left - (seconds - 1) * 1000);
                if stop.recv_timeout(to_next_second) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
            draw("");
        };
        self.countdown = thread::Builder::new().spawn(tick).ok().map(|thread| (stopper, thread));
    }

    pub fn clear_countdown(&mut self) {
        if let Some((stopper, thread)) = self.countdown.take() {
            drop(stopper);
            _ = thread.join();
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.clear_countdown();
    }
}

/// Whether stderr is a terminal on which a line can be drawn again.
pub fn can_draw() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Overwrites the current line with no escape codes, unless we are a background job.
pub fn draw(text: &str) {
    if sys::in_foreground() {
        write(&format!("\r{:32}\r{text}", ""));
    }
}

/// A duration for people: `734ms`, `1.62s`, `2m 5s`, `3h 20m`.
pub struct Readable(pub Duration);

impl Display for Readable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exact = self.0.as_secs_f64();
        let hundredths = |value: f64| (value * 100.0).round() / 100.0;
        let text = match exact {
            0.0 => "0s".to_owned(),
            ..0.01 => format!("{}ms", hundredths(exact * 1e3)),
            ..0.9995 => format!("{:.0}ms", exact * 1e3),
            ..59.995 => format!("{}s", hundredths(exact)),
            _ => {
                let s = exact.round() as u64;
                let parts =
                    [(s / 86_400, 'd'), (s / 3600 % 24, 'h'), (s / 60 % 60, 'm'), (s % 60, 's')];
                let shown = parts.iter().filter(|(count, _)| *count > 0);
                shown.map(|(count, unit)| format!("{count}{unit}")).collect::<Vec<_>>().join(" ")
            }
        };
        f.pad(&text)
    }
}

#[test]
fn durations_are_short_and_never_round_to_a_full_unit() {
    for (micros, text) in [
        (0, "0s"),
        (2500, "2.5ms"),
        (734_400, "734ms"),
        (999_900, "1s"),
        (1_620_000, "1.62s"),
        (59_999_000, "1m"),
        (90_061_000_000, "1d 1h 1m 1s"),
    ] {
        assert_eq!(Readable(Duration::from_micros(micros)).to_string(), text);
    }
}

//! Routes each attempt's output, so that stdout gets only the last attempt's.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, Write};
use std::process::Command;

use super::conditions::{Conditions, Matched};
use super::scanner::Scanner;
use super::spool::Spool;
use crate::sys::{self, Patient};

/// Decides, once for the run, which streams must pass through us.
pub struct Output {
    /// Stdout is kept until it is known whether the attempt is the last.
    hold: bool,
    /// Stdout and stderr are one file, so their order matters.
    merged: bool,
}

impl Output {
    pub fn new(stream: bool) -> Self {
        let merged = sys::stdout_is_stderr();
        let live = stream || merged || io::stdout().is_terminal() || sys::stdout_is_discarded();
        Self { hold: !live, merged }
    }

    /// Sets the stdout and stderr of the next attempt. A stream with no tap is inherited.
    pub fn connect(&self, command: &mut Command, conditions: &Conditions) -> io::Result<Taps> {
        let scan = conditions.read_output();
        let mut taps = Vec::new();
        if self.hold || scan {
            let (reader, writer) = io::pipe()?;
            if self.merged {
                command.stderr(writer.try_clone()?);
            }
            command.stdout(writer);
            let held = self.hold.then(Spool::default);
            taps.push(Tap::new(reader, sys::duplicate(io::stdout())?, held, conditions));
        }
        if scan && !self.merged {
            let (reader, writer) = io::pipe()?;
            command.stderr(writer);
            taps.push(Tap::new(reader, sys::duplicate(io::stderr())?, None, conditions));
        }
        Ok(Taps(taps))
    }
}

/// One stream of one attempt, on its way through us.
pub struct Tap {
    /// `None` once the stream has ended or nobody wants it.
    pub pipe: Option<PipeReader>,
    pub destination: File,
    held: Option<Spool>,
    retry: Option<Scanner>,
    stop: Option<Scanner>,
}

impl Tap {
    fn new(pipe: PipeReader, destination: File, held: Option<Spool>, on: &Conditions) -> Self {
        let retry = on.retry_if_output.as_ref().map(Scanner::new);
        let stop = on.stop_if_output.as_ref().map(Scanner::new);
        Self { pipe: Some(pipe), destination, held, retry, stop }
    }

    #[allow(dead_code, reason = "not every system's supervisor needs it")]
    pub fn is_live(&self) -> bool {
        self.held.is_none()
    }

    /// Takes what a read of the pipe gave; no bytes means the end.
    pub fn accept(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.retry.iter_mut().chain(&mut self.stop).for_each(|scanner| scanner.feed(bytes));
        let passed_on = match &mut self.held {
            Some(spool) => spool.append(bytes),
            None => Patient(&self.destination).write_all(bytes),
        };
        match passed_on {
            // Closing our end shows the command the same broken pipe.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.pipe = None,
            Ok(()) if bytes.is_empty() => self.pipe = None,
            other => return other,
        }
        Ok(())
    }
}

/// All the taps of one attempt.
#[derive(Default)]
pub struct Taps(pub Vec<Tap>);

impl Taps {
    pub fn matched(&self) -> Matched {
        let found = |scanner: &Option<Scanner>| scanner.as_ref().is_some_and(Scanner::found);
        Matched {
            retry: self.0.iter().any(|tap| found(&tap.retry)),
            stop: self.0.iter().any(|tap| found(&tap.stop)),
        }
    }

    /// Shows on stderr the held output of an attempt that is to be retried.
    pub fn divert(&mut self) {
        for tap in &mut self.0 {
            tap.pipe = None;
            if let (Some(spool), Ok(stderr)) = (&tap.held, sys::duplicate(io::stderr())) {
                // This copy is only a diagnostic, and there is nowhere to report its loss.
                _ = spool.copy_to(&stderr);
            }
        }
    }

    /// Writes the held output of the last attempt to stdout.
    pub fn deliver(self) -> io::Result<()> {
        for tap in self.0 {
            if let Some(spool) = &tap.held {
                spool.copy_to(&tap.destination)?;
            }
            if let Some(pipe) = tap.pipe {
                sys::relay_after_exit(pipe, tap.destination)?;
            }
        }
        Ok(())
    }
}

//! One run: its attempts, what happens between them, and how it ends.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fmt, io};

use serde_json::json;
use undaunted::{Attempt, Cancel, Error, Limits, Reason, Retrying, Verdict};

use super::Args;
use super::conditions::{Ruling, Stop};
use super::events::Events;
use super::input::{Input, one_shot_argument};
use super::output::{Output, Taps};
use crate::exit::{self, Context, Exit, Failure};
use crate::report::Reporter;
use crate::sys::{self, Ending, Supervisor};

pub struct Runner<'a> {
    args: &'a Args,
    limits: Limits,
    cancel: &'a Cancel,
    started: Instant,
    supervisor: Supervisor,
    input: Input,
    output: Output,
    events: Events,
    reporter: Reporter,
    attempts: u32,
    /// The output of the latest attempt.
    taps: Taps,
    /// A failure of our own, which ends the run.
    failure: Option<Failure>,
}

/// An attempt that did not succeed.
#[derive(Debug)]
pub enum Miss {
    Ended(Ending, Ruling),
    /// We failed or were told to stop, which says nothing about the command.
    Aborted,
}

impl Miss {
    pub fn verdict(&self) -> Verdict {
        match *self {
            Self::Ended(ending, ruling) => ruling.verdict(ending),
            Self::Aborted => Verdict::permanent(),
        }
    }
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ended(Ending::Exited(0), _) => {
                f.write_str("exit code 0, but a retry condition holds")
            }
            Self::Ended(ending, _) => ending.fmt(f),
            Self::Aborted => f.write_str("aborted"),
        }
    }
}

impl std::error::Error for Miss {}

impl<'a> Runner<'a> {
    pub fn new(args: &'a Args, limits: Limits, cancel: &'a Cancel) -> Result<Self, Failure> {
        let input = if args.no_stdin { Ok(Input::Nothing) } else { Input::from_stdin() };
        Ok(Self {
            args,
            limits,
            cancel,
            events: Events::open(args.events.as_deref())?,
            supervisor: Supervisor::new(args.kill_after()).context("cannot handle signals")?,
            input: input.context("cannot use stdin")?,
            output: Output::new(args.stream),
            reporter: Reporter::new(args.quiet),
            started: Instant::now(),
            attempts: 0,
            taps: Taps::default(),
            failure: None,
        })
    }

    pub fn attempt(&mut self, attempt: Attempt) -> Result<(), Miss> {
        self.reporter.clear_countdown();
        if self.supervisor.stopped_by().is_some() {
            return Err(Miss::Aborted);
        }
        let number = attempt.number();
        self.attempts = number;
        self.events.log("attempt_start", || json!({ "attempt": number }));
        let ran = self.run_command(attempt);
        let ending =
            ran.as_ref().map_or_else(|failure| Ending::Exited(failure.code), |&ending| ending);
        self.events.log("attempt_end", || {
            let timed_out = ending == Ending::TimedOut;
            json!({ "attempt": number, "exit_code": ending.code(), "timed_out": timed_out })
        });
        self.failure = ran.err();
        if self.failure.is_some() {
            return Err(Miss::Aborted);
        }
        match self.args.conditions.rule(ending, self.taps.matched()) {
            Ruling::Success => Ok(()),
            ruling => {
                if self.supervisor.stopped_by().is_some() || sys::reader_is_gone() {
                    self.cancel.cancel();
                }
                Err(Miss::Ended(ending, ruling))
            }
        }
    }

    fn run_command(&mut self, attempt: Attempt) -> Result<Ending, Failure> {
        let mut command = Command::new(&self.args.command[0]);
        command
            .args(&self.args.command[1..])
            .env("UNDAUNTED_ATTEMPT", attempt.number().to_string());
        let supply = self.input.connect(&mut command).context("cannot replay the input")?;
        let taps = self.output.connect(&mut command, &self.args.conditions);
        self.taps = taps.context("cannot capture the output")?;
        self.supervisor.run(command, attempt.time_left(), supply, &mut self.taps.0)
    }

    pub fn before_wait(&mut self, retry: &Retrying<'_, Miss>) {
        self.failure = self.prepare_retry(retry).err();
        if self.failure.is_some() {
            self.cancel.cancel();
        }
    }

    fn prepare_retry(&mut self, retry: &Retrying<'_, Miss>) -> Result<(), Failure> {
        let (attempt, delay) = (retry.attempt(), retry.delay());
        self.supervisor.end_leftovers()?;
        self.watch()?;
        self.taps.divert();
        self.events.log("retry", || json!({ "attempt": attempt, "delay_ms": delay.as_millis() }));
        self.reporter.retry(retry);
        if let (1, Some(pipe)) = (attempt, one_shot_argument(&self.args.command)) {
            crate::report::error(format_args!(
                "{pipe} is a pipe that every attempt shares, so it is not replayed; \
                 use a file, or move the substitution inside `bash -c`"
            ));
        }
        if let Some(line) = &self.args.on_retry {
            if self.supervisor.stopped_by().is_some() {
                self.cancel.cancel();
                return Ok(());
            }
            let ending = self.run_hook(line, retry)?;
            self.watch()?;
            match ending {
                Ending::Exited(0) => {}
                ending => self.reporter.note(format_args!("--on-retry failed ({ending})")),
            }
        }
        self.reporter.count_down(delay);
        Ok(())
    }

    fn watch(&mut self) -> Result<(), Failure> {
        self.supervisor.watch(self.cancel).context("cannot watch for signals")
    }

    fn run_hook(&mut self, line: &OsStr, retry: &Retrying<'_, Miss>) -> Result<Ending, Failure> {
        let mut hook = sys::shell(line);
        hook.stdin(Stdio::null()).stdout(io::stderr());
        hook.env("UNDAUNTED_ATTEMPT", retry.attempt().to_string());
        hook.env(
            "UNDAUNTED_MAX_ATTEMPTS",
            retry.limit().map(|n| n.to_string()).unwrap_or_default(),
        );
        hook.env("UNDAUNTED_DELAY_MS", retry.delay().as_millis().to_string());
        if let Some(&Miss::Ended(ending, _)) = retry.failure().error() {
            hook.env("UNDAUNTED_EXIT_CODE", ending.code().to_string());
            hook.env("UNDAUNTED_TIMED_OUT", if ending == Ending::TimedOut { "1" } else { "0" });
        }
        // The wait comes after the hook, and both must fit within the deadline.
        let spoken_for = self.started.elapsed().saturating_add(retry.delay());
        let left = self.limits.deadline.map(|deadline| deadline.saturating_sub(spoken_for));
        let limit = left.into_iter().chain(self.limits.attempt_timeout).min();
        self.supervisor.run(hook, limit, None, &mut [])
    }

    /// What the whole run showed about the dependency, if anything.
    pub fn evidence(&mut self, result: &Result<(), Error<Miss>>) -> Option<Verdict> {
        if self.supervisor.stopped_by().is_some() || self.cancel.is_cancelled() {
            return None;
        }
        let Err(error) = result else { return Some(Verdict::success()) };
        let &Miss::Ended(ending, ruling) = error.last()? else { return None };
        match ruling {
            _ if ending == Ending::TimedOut => Some(Verdict::timed_out()),
            Ruling::Stop(Stop::CannotRun | Stop::NoRetryCondition) => None,
            Ruling::Stop(Stop::Code | Stop::Output) => Some(Verdict::permanent()),
            // Even with exit code 0, a run that used up its retries has failed.
            Ruling::Retry | Ruling::Success => Some(Verdict::transient()),
        }
    }

    /// Ends a run that its circuit does not let start.
    pub fn refuse(mut self, why: &str) -> Exit {
        self.reporter.note(why);
        self.log_finish(exit::CIRCUIT_OPEN, Reason::CircuitOpen.as_str());
        Exit::Code(exit::CIRCUIT_OPEN)
    }

    pub fn finish(mut self, result: Result<(), Error<Miss>>) -> Result<Exit, Failure> {
        self.reporter.clear_countdown();
        let (outcome, reason) = self.conclude(&result);
        self.log_finish(outcome.as_ref().map_or_else(|f| f.code, |e| e.code()), reason);
        outcome
    }

    fn log_finish(&mut self, code: i32, reason: &str) {
        let attempts = self.attempts;
        self.events
            .log("finish", || json!({ "attempts": attempts, "exit_code": code, "reason": reason }));
    }

    /// Delivers the output, and gives the outcome with its name for `--events`.
    fn conclude(
        &mut self,
        result: &Result<(), Error<Miss>>,
    ) -> (Result<Exit, Failure>, &'static str) {
        let signal = self.supervisor.stopped_by();
        if let Some(signal) = signal {
            sys::die_later(signal, self.args.kill_after());
        }
        let delivered = match self.failure.take() {
            Some(failure) => Err(failure),
            None => Exit::after_writing(std::mem::take(&mut self.taps).deliver()),
        };
        match (signal, delivered, result) {
            (Some(signal), delivered, _) => {
                _ = delivered.inspect_err(|failure| crate::report::error(&failure.message));
                (Ok(Exit::Signal(signal)), "signal")
            }
            (_, Err(failure), _) => (Err(failure), "error"),
            (_, Ok(Exit::READER_GONE), _) => (Ok(Exit::READER_GONE), "reader_gone"),
            (.., Ok(())) => (Ok(Exit::SUCCESS), "success"),
            (.., Err(error)) => {
                let (code, reason) = self.give_up(error);
                (Ok(Exit::Code(code)), reason)
            }
        }
    }

    fn give_up(&mut self, error: &Error<Miss>) -> (i32, &'static str) {
        let Some(miss @ &Miss::Ended(ending, ruling)) = error.last() else {
            self.reporter.note(error);
            return (exit::GAVE_UP, error.reason().as_str());
        };
        let code = if ending.code() == 0 { exit::GAVE_UP } else { ending.code() };
        match ruling {
            _ if self.cancel.is_cancelled() => (code, "reader_gone"),
            Ruling::Stop(why) => {
                self.reporter
                    .note(format_args!("attempt {} failed ({miss}); {why}", self.attempts));
                (code, "permanent")
            }
            _ => {
                self.reporter.note(format_args!("{error:#} ({miss})"));
                (code, error.reason().as_str())
            }
        }
    }
}

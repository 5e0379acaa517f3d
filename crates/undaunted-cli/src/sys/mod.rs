//! Everything that differs between operating systems. Both modules export the same names.

use std::time::Duration;
use std::{fmt, thread};

use crate::exit;

#[cfg(not(unix))]
mod portable;
#[cfg(unix)]
mod unix;

#[cfg(not(unix))]
pub use portable::*;
#[cfg(unix)]
pub use unix::*;

/// How one run of a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    #[cfg_attr(not(unix), expect(dead_code))]
    Killed(i32),
    /// We stopped it, so its own status says nothing.
    TimedOut,
}

impl Ending {
    pub fn code(self) -> i32 {
        match self {
            Self::Exited(code) => code,
            Self::Killed(signal) => exit::Exit::Signal(signal).code(),
            Self::TimedOut => exit::TIMED_OUT,
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exit code {code}"),
            Self::Killed(signal) => write!(f, "killed by signal {signal}"),
            Self::TimedOut => f.write_str("timed out"),
        }
    }
}

fn cannot_start(command: &std::process::Command, error: &std::io::Error) -> exit::Failure {
    use std::io::ErrorKind::{NotFound, OutOfMemory, WouldBlock};

    let program = command.get_program().to_string_lossy();
    let (code, cause) = match error.kind() {
        NotFound if program.contains(' ') => (
            exit::NOT_FOUND,
            "command not found; to run a line of shell, put `sh -c` before it".to_owned(),
        ),
        NotFound => (exit::NOT_FOUND, "command not found".to_owned()),
        OutOfMemory | WouldBlock => (exit::OWN_FAILURE, error.to_string()),
        _ => (exit::CANNOT_RUN, error.to_string()),
    };
    exit::Failure { code, message: format!("cannot run {program:?}: {cause}") }
}

const INPUT_FAILED: &str = "cannot record the input";
const OUTPUT_FAILED: &str = "cannot keep the output";

/// How long output may trail the command's exit, from a filter such as `>(sort)`.
const LINGER: Duration = Duration::from_millis(100);

/// We have been told to stop, so a reader that has stalled must not keep us alive.
pub fn die_later(signal: i32, grace: Duration) {
    _ = thread::Builder::new().spawn(move || {
        thread::sleep(grace.max(Duration::from_secs(1)));
        die_by(signal)
    });
}

//! How the process ends: the exit codes and failures that every subcommand shares.

use std::fmt::Display;
use std::io;

/// The work was tried and did not succeed, and no command's own code says so.
pub const GAVE_UP: i32 = 1;
/// The circuit is open, so nothing was tried: `EX_TEMPFAIL`.
pub const CIRCUIT_OPEN: i32 = 75;
/// The last attempt ran out of time.
pub const TIMED_OUT: i32 = 124;
/// A bad flag or file, or a failure of our own such as a full disk.
pub const OWN_FAILURE: i32 = 125;
/// The command exists but cannot be run.
pub const CANNOT_RUN: i32 = 126;
/// The command does not exist.
pub const NOT_FOUND: i32 = 127;

/// How a subcommand that ran its course ends the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    /// Die by this signal, so that a calling shell stops its script too.
    Signal(i32),
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);
    /// The quiet end of a writer whose reader has gone: SIGPIPE.
    pub const READER_GONE: Self = Self::Signal(13);

    /// The number that a shell shows for this ending.
    pub fn code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 + signal,
        }
    }

    /// The ending after writing a result to stdout.
    pub fn after_writing(written: io::Result<()>) -> Result<Self, Failure> {
        match written {
            Ok(()) => Ok(Self::SUCCESS),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Self::READER_GONE),
            Err(error) => Err(Failure::new(format_args!("cannot write the output: {error}"))),
        }
    }
}

/// An error that `main` prints before it exits with `code`.
#[derive(Debug)]
pub struct Failure {
    pub code: i32,
    pub message: String,
}

impl Failure {
    /// A failure with the code [`OWN_FAILURE`].
    pub fn new(message: impl Display) -> Self {
        Self { code: OWN_FAILURE, message: message.to_string() }
    }
}

/// Turns any error into a [`Failure`] that says what was being done.
pub trait Context<T> {
    fn context(self, doing: impl Display) -> Result<T, Failure>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T, Failure> {
        self.map_err(|error| Failure::new(format_args!("{doing}: {error}")))
    }
}

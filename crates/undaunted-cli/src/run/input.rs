//! Gives every attempt the same standard input.

use std::fs::File;
use std::io::{self, IsTerminal, PipeWriter, Seek, SeekFrom};
use std::process::{Command, Stdio};

use crate::sys;

pub enum Input {
    Nothing,
    Terminal,
    /// Shares its position with the command, so rewinding ours rewinds theirs.
    File {
        file: File,
        start: u64,
    },
    Stream(sys::Recording),
}

/// The pipe to one attempt, and what to send down it.
pub struct Supply<'a> {
    pub recording: &'a mut sys::Recording,
    pub pipe: PipeWriter,
}

impl Input {
    pub fn from_stdin() -> io::Result<Self> {
        if io::stdin().is_terminal() {
            return Ok(Self::Terminal);
        }
        let file = sys::duplicate(io::stdin())?;
        Ok(match sys::position(&file) {
            Some(start) => Self::File { file, start },
            None => Self::Stream(sys::Recording::new(file)),
        })
    }

    /// Sets the stdin of the next attempt, from the first byte.
    pub fn connect(&mut self, command: &mut Command) -> io::Result<Option<Supply<'_>>> {
        match self {
            Self::Terminal => {}
            Self::Nothing => _ = command.stdin(Stdio::null()),
            Self::File { file, start } => _ = file.seek(SeekFrom::Start(*start))?,
            Self::Stream(recording) => {
                let (reader, pipe) = io::pipe()?;
                command.stdin(reader);
                return Ok(Some(Supply { recording, pipe }));
            }
        }
        Ok(None)
    }
}

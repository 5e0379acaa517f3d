//! Gives every attempt the same standard input.

use std::ffi::OsString;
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

/// An argument such as the shell's `<(command)`: a pipe that is not ours to replay.
pub fn one_shot_argument(arguments: &[OsString]) -> Option<&str> {
    arguments.iter().filter_map(|argument| argument.to_str()).find_map(|argument| {
        let path = &argument[argument.find("/dev/fd/").or(argument.find("/proc/self/fd/"))?..];
        let descriptor: u32 = path.rsplit('/').next()?.parse().ok()?;
        (descriptor > 2 && !std::fs::metadata(path).ok()?.is_file()).then_some(path)
    })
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

//! Unix: signals, process trees, pipes and the terminal.

mod family;
mod feed;
mod pumps;
mod signals;
mod streams;
mod supervisor;
mod terminal;

use std::ffi::OsStr;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::process::Command;

pub use feed::Recording;
pub use signals::{die_by, stop_signal};
pub use streams::{
    Patient, duplicate, position, reader_is_gone, relay_after_exit, resize_pipe, send_file,
    stdout_is_discarded, stdout_is_stderr,
};
pub use supervisor::Supervisor;
pub use terminal::in_foreground;

/// Creates `path` and its missing parents, for this user alone.
pub fn private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// As `File::create`, for this user alone.
pub fn private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// A command that runs `line` in the system's shell.
pub fn shell(line: &OsStr) -> Command {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(line);
    command
}

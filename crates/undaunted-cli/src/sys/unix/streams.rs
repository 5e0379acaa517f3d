//! Questions about the standard streams, and waiting on them.

use std::fs::File;
use std::io::{self, PipeReader, Seek, Write};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{FileType, fstat, stat};
use rustix::io::Errno;

/// An unbuffered handle on a standard stream.
pub fn duplicate(stream: impl AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

/// Where a file that can be rewound stands.
pub fn position(mut file: &File) -> Option<u64> {
    file.stream_position().ok()
}

pub fn stdout_is_stderr() -> bool {
    matches!((fstat(io::stdout()), fstat(io::stderr())),
        (Ok(out), Ok(err)) if (out.st_dev, out.st_ino) == (err.st_dev, err.st_ino))
}

pub fn stdout_is_discarded() -> bool {
    matches!((fstat(io::stdout()), stat("/dev/null")),
        (Ok(out), Ok(null)) if (out.st_dev, out.st_ino) == (null.st_dev, null.st_ino))
}

/// Whether another process is at the far end, which may go away.
pub(super) fn is_channel(stream: impl AsFd) -> bool {
    let kind = fstat(stream).map(|stat| FileType::from_raw_mode(stat.st_mode));
    matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

/// Whether stdout is a pipe or socket that nobody reads any more.
pub fn reader_is_gone() -> bool {
    is_channel(io::stdout()) && ready(io::stdout(), PollFlags::empty(), Some(Duration::ZERO))
}

/// Waits for any of `fds`. A signal ends the wait early.
pub(super) fn poll(fds: &mut [PollFd<'_>], limit: Option<Duration>) -> io::Result<()> {
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    match rustix::event::poll(fds, limit.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Whether `fd` shows `events`, an error or a hang-up within `limit`.
pub(super) fn ready(fd: impl AsFd, events: PollFlags, limit: Option<Duration>) -> bool {
    let mut fds = [PollFd::new(&fd, events)];
    poll(&mut fds, limit).is_ok() && !fds[0].revents().is_empty()
}

/// Trades memory for fewer context switches, where the system allows it.
pub fn resize_pipe(pipe: impl AsFd, bytes: usize) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, bytes);
    #[cfg(not(target_os = "linux"))]
    let _ = (pipe, bytes);
}

/// Moves bytes from `offset` on inside the kernel. `None` leaves the work, and any error, to plain
/// reads and writes.
pub fn send_file(file: &File, offset: u64, to: &File) -> Option<usize> {
    #[cfg(target_os = "linux")]
    let moved = rustix::fs::sendfile(to, file, Some(&mut { offset }), 1 << 30).ok();
    #[cfg(not(target_os = "linux"))]
    let (moved, _) = (None, (file, offset, to));
    moved.filter(|&count| count > 0)
}

/// A writer that waits for room even if another program left the stream non-blocking.
pub struct Patient<'a>(pub &'a File);

impl Write for Patient<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.0.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    ready(self.0, PollFlags::OUT, None);
                }
                other => return other,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Keeps a pipe flowing for a background process that the command left behind.
///
/// Waiting for it would hang the caller, and closing the pipe would kill it.
pub fn relay_after_exit(pipe: PipeReader, destination: File) -> io::Result<()> {
    let cat = Command::new("cat").stdin(pipe).stdout(destination).stderr(Stdio::null()).spawn();
    cat.map(drop).map_err(|error| {
        io::Error::other(format!("a background process holds it, and `cat` did not start: {error}"))
    })
}

//! Feeds piped input to an attempt, taking from the source only what the command reads.
//!
//! The command's pipe holds one page. We lend it a copy of the source's next page, and
//! the pipe turning writable says that all of it was read. Only then do we take those
//! bytes from the source and record them. The rest stays for the next reader, such as
//! the `while read` loop around us.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use super::streams::{ready, resize_pipe};
use crate::run::{CHUNK, Spool, Supply};

const PAGE: usize = 4096;
/// Lending is slow, so a command that has read this much is fed ahead of its reads.
const LEND_UP_TO: u64 = 1 << 20;

/// Input that can be read only once, and what has been taken from it.
pub struct Recording {
    source: File,
    taken: Spool,
    ended: bool,
}

impl Recording {
    pub fn new(source: File) -> Self {
        Self { source, taken: Spool::default(), ended: false }
    }

    fn take(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.ended = count == 0;
        self.taken.append(&buffer[..count])?;
        Ok(count)
    }
}

pub struct Feed<'a> {
    recording: &'a mut Recording,
    pipe: Option<File>,
    /// How much of the recording has gone into the pipe.
    sent: u64,
    /// How much is in the pipe and still in the source too.
    lent: usize,
    lending: bool,
    awaiting_source: bool,
}

impl<'a> Feed<'a> {
    pub fn new(Supply { recording, pipe }: Supply<'a>) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        resize_pipe(&pipe, PAGE);
        let pipe = Some(OwnedFd::from(pipe).into());
        Ok(Self { recording, pipe, sent: 0, lent: 0, lending: true, awaiting_source: false })
    }

    /// What must be ready before the next `step`.
    pub fn interest(&self) -> Option<PollFd<'_>> {
        let pipe = self.pipe.as_ref()?;
        Some(match self.awaiting_source {
            true => PollFd::new(&self.recording.source, PollFlags::IN),
            false => PollFd::new(pipe, PollFlags::OUT),
        })
    }

    /// After an error the pipe stays open, or the command would take it for the end.
    pub fn step(&mut self, events: PollFlags, buffer: &mut [u8]) -> io::Result<()> {
        let stepped = if std::mem::take(&mut self.awaiting_source) {
            self.fetch(buffer)
        } else if events.intersects(PollFlags::ERR | PollFlags::HUP) {
            Err(ErrorKind::BrokenPipe.into())
        } else {
            self.send(buffer)
        };
        match stepped.as_ref().map_err(io::Error::kind) {
            Err(ErrorKind::BrokenPipe) => self.close(buffer),
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(()),
            _ => stepped,
        }
    }

    /// Takes from the source the part of the loan that the command read.
    pub fn close(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        if let Some(pipe) = self.pipe.as_ref().filter(|_| self.lent > 0) {
            self.lent = self.lent.saturating_sub(rustix::io::ioctl_fionread(pipe)? as usize);
            self.settle(buffer)?;
        }
        self.pipe = None;
        Ok(())
    }

    fn settle(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        let mut owed = std::mem::take(&mut self.lent);
        // Another reader of the source may have got there first; never block on it.
        while owed > 0
            && !self.recording.ended
            && ready(&self.recording.source, PollFlags::IN, Some(Duration::ZERO))
        {
            let count = self.recording.take(&mut buffer[..owed])?;
            self.sent += count as u64;
            owed -= count;
        }
        Ok(())
    }

    fn send(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        self.settle(buffer)?;
        if self.recording.taken.len() >= LEND_UP_TO {
            self.stop_lending();
        }
        let Some(pipe) = &mut self.pipe else { return Ok(()) };
        if let Some(count) = self.recording.taken.send_direct(self.sent, pipe) {
            self.sent += count as u64;
            return Ok(());
        }
        match self.recording.taken.read_at(self.sent, buffer)? {
            [] if self.recording.ended => self.pipe = None,
            [] => self.awaiting_source = true,
            bytes => self.sent += pipe.write(bytes)? as u64,
        }
        Ok(())
    }

    fn fetch(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        if let Some(pipe) = self.pipe.as_ref().filter(|_| self.lending) {
            match lend(&self.recording.source, pipe, &mut buffer[..PAGE])? {
                Some(count) => (self.lent, self.recording.ended) = (count, count == 0),
                None => self.stop_lending(),
            }
            return Ok(());
        }
        self.recording.take(buffer).map(drop)
    }

    fn stop_lending(&mut self) {
        if let (true, Some(pipe)) = (std::mem::take(&mut self.lending), &self.pipe) {
            resize_pipe(pipe, 2 * CHUNK);
        }
    }
}

/// Copies up to a page into `pipe` without consuming it, if the source allows that.
#[cfg(target_os = "linux")]
fn lend(source: &File, mut pipe: &File, page: &mut [u8]) -> io::Result<Option<usize>> {
    use rustix::io::Errno;
    use rustix::net::{RecvFlags, recv};
    use rustix::pipe::{SpliceFlags, tee};

    match tee(source, pipe, page.len(), SpliceFlags::NONBLOCK) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::PERM) => {}
        other => return Ok(Some(other?)),
    }
    match recv(source, &mut *page, RecvFlags::PEEK | RecvFlags::DONTWAIT) {
        Err(Errno::NOTSOCK) => Ok(None),
        other => pipe.write(&page[..other?.0]).map(Some),
    }
}

#[cfg(not(target_os = "linux"))]
fn lend(_: &File, _: &File, _: &mut [u8]) -> io::Result<Option<usize>> {
    Ok(None)
}

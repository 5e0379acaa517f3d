//! Moves an attempt's input and output without ever blocking on one stream, so that a
//! stalled reader cannot hold up a timeout or a signal.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::feed::Feed;
use super::streams::{is_channel, poll, ready, resize_pipe};
use crate::exit::{Context, Failure};
use crate::run::{CHUNK, Supply, Tap};
use crate::sys::{INPUT_FAILED, LINGER, OUTPUT_FAILED};

/// A stream that polls writable takes this much without blocking.
const SAFE_WRITE: usize = 4096;

#[derive(Default)]
pub struct Pumps<'a> {
    feed: Option<Feed<'a>>,
    drains: Vec<Drain<'a>>,
    buffer: Vec<u8>,
}

struct Drain<'a> {
    tap: &'a mut Tap,
    /// A live tap reads only when its destination has room.
    awaiting_room: bool,
    /// A held tap writes nothing yet, so it must watch for its reader leaving.
    watch_reader: bool,
    enlarged: bool,
}

#[derive(Clone, Copy)]
enum Job {
    Feed,
    Drain(usize),
    ReaderLeft(usize),
}

impl<'a> Pumps<'a> {
    pub fn new(supply: Option<Supply<'a>>, taps: &'a mut [Tap]) -> Result<Self, Failure> {
        let feed = supply.map(Feed::new).transpose().context(INPUT_FAILED)?;
        let drain = |tap: &'a mut Tap| Drain {
            awaiting_room: tap.is_live(),
            watch_reader: !tap.is_live() && is_channel(&tap.destination),
            enlarged: false,
            tap,
        };
        let size = if feed.is_none() && taps.is_empty() { 0 } else { CHUNK };
        Ok(Self { feed, drains: taps.iter_mut().map(drain).collect(), buffer: vec![0; size] })
    }

    /// Waits until a stream or `doorbell` is ready, or `limit` passes, and serves the streams.
    pub fn turn(&mut self, doorbell: impl AsFd, limit: Duration) -> Result<(), Failure> {
        let mut wanted = Vec::new();
        wanted.extend(self.feed.as_ref().and_then(Feed::interest).map(|fd| (Job::Feed, fd)));
        for (index, drain) in self.drains.iter().enumerate() {
            let (Some(pipe), to) = (&drain.tap.pipe, &drain.tap.destination) else { continue };
            wanted.push(match drain.awaiting_room {
                true => (Job::Drain(index), PollFd::new(to, PollFlags::OUT)),
                false => (Job::Drain(index), PollFd::new(pipe, PollFlags::IN)),
            });
            if drain.watch_reader {
                wanted.push((Job::ReaderLeft(index), PollFd::new(to, PollFlags::empty())));
            }
        }
        let (jobs, mut fds): (Vec<_>, Vec<_>) = wanted.into_iter().unzip();
        fds.push(PollFd::new(&doorbell, PollFlags::IN));
        poll(&mut fds, Some(limit)).context("cannot wait for the command")?;

        let events: Vec<_> = fds.iter().map(PollFd::revents).collect();
        for (job, events) in jobs.into_iter().zip(events).filter(|(_, events)| !events.is_empty()) {
            match (job, &mut self.feed) {
                (Job::Feed, Some(feed)) => {
                    feed.step(events, &mut self.buffer).context(INPUT_FAILED)?;
                }
                (Job::Feed, None) => {}
                (Job::Drain(i), _) => {
                    self.drains[i].step(&mut self.buffer).context(OUTPUT_FAILED)?
                }
                (Job::ReaderLeft(i), _) => self.drains[i].tap.pipe = None,
            }
        }
        Ok(())
    }

    /// Settles the input and collects the rest of the output, once the command has ended.
    pub fn finish(mut self) -> Result<(), Failure> {
        if let Some(feed) = &mut self.feed {
            feed.close(&mut self.buffer).context(INPUT_FAILED)?;
        }
        self.drains.iter_mut().try_for_each(|d| d.finish(&mut self.buffer)).context(OUTPUT_FAILED)
    }
}

impl Drain<'_> {
    fn step(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        if std::mem::take(&mut self.awaiting_room) {
            return Ok(());
        }
        self.awaiting_room = self.tap.is_live();
        let size = if self.tap.is_live() { SAFE_WRITE } else { buffer.len() };
        let count = self.read(&mut buffer[..size])?;
        // Large pipes count against a quota for each user, so only heavy output gets one.
        if let Some(pipe) = self.tap.pipe.as_ref().filter(|_| count > SAFE_WRITE && !self.enlarged)
        {
            resize_pipe(pipe, 1 << 20);
            self.enlarged = true;
        }
        Ok(())
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(pipe) = &mut self.tap.pipe else { return Ok(0) };
        let count = pipe.read(buffer)?;
        self.tap.accept(&buffer[..count])?;
        Ok(count)
    }

    /// Reads all that the command wrote, however long that takes, and then lingers.
    fn finish(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        let Some(pipe) = &self.tap.pipe else { return Ok(()) };
        let mut waiting = rustix::io::ioctl_fionread(pipe)? as usize;
        while waiting > 0 && self.tap.pipe.is_some() {
            waiting = waiting.saturating_sub(self.read(buffer)?);
        }
        let started = Instant::now();
        while let Some(pipe) = &self.tap.pipe {
            let left = LINGER.saturating_sub(started.elapsed());
            if ready(pipe, PollFlags::IN, Some(left)) {
                self.read(buffer)?;
            }
            if left.is_zero() {
                break;
            }
        }
        Ok(())
    }
}

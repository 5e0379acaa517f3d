//! Runs one command at a time to its end, under a time limit and the user's signals.

use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getegid};
use undaunted::Cancel;

use super::family::Family;
use super::pumps::Pumps;
use super::signals::{Forward, Signals};
use super::streams::{is_channel, poll, reader_is_gone};
use super::terminal::Modes;
use crate::exit::Failure;
use crate::run::{Supply, Tap};
use crate::sys::{Ending, cannot_start, die_later};

/// How often to look for processes whose end no signal tells us of.
const RECHECK: Duration = Duration::from_millis(20);
/// The longest sleep, in case our caller left SIGCHLD blocked.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long a process may outlast KILL before we give up on it.
const TIME_TO_DIE: Duration = Duration::from_secs(5);

pub struct Supervisor {
    /// Held by the watcher between attempts.
    signals: Arc<Mutex<Signals>>,
    /// Closing the pipe ends the thread.
    watcher: Option<(PipeWriter, JoinHandle<()>)>,
    family: Family,
    kill_after: Duration,
}

impl Supervisor {
    pub fn new(kill_after: Duration) -> io::Result<Self> {
        let signals = Arc::new(Mutex::new(Signals::install()?));
        Ok(Self { signals, watcher: None, family: Family::new(), kill_after })
    }

    /// Runs `command` until it ends. After a timeout, all that it started has ended too.
    pub fn run(
        &mut self,
        command: Command,
        limit: Option<Duration>,
        supply: Option<Supply<'_>>,
        taps: &mut [Tap],
    ) -> Result<Ending, Failure> {
        self.stop_watching();
        let mut pumps = Pumps::new(supply, taps)?;
        let modes = limit.and_then(|_| Modes::save());
        self.family.disown();
        let ending = self.catching(|family, signals, kill_after| {
            family.start(spawn(command)?);
            let ending = follow(family, signals, &mut pumps, limit);
            match ending {
                Ok(Ending::TimedOut) => terminate(family, signals, &mut pumps, kill_after)?,
                // The pipes stay open meanwhile, so that cut input never looks complete.
                Err(_) => terminate(family, signals, &mut Pumps::default(), kill_after)?,
                Ok(_) => {}
            }
            ending
        })?;
        if let (Ending::TimedOut, Some(modes)) = (ending, modes) {
            modes.restore();
        }
        pumps.finish().map(|()| ending)
    }

    /// Ends whatever the last command left running, so that attempts never overlap.
    pub fn end_leftovers(&mut self) -> Result<(), Failure> {
        self.catching(|family, signals, kill_after| {
            terminate(family, signals, &mut Pumps::default(), kill_after)
        })
    }

    /// Until the next use, cancels the wait on a stopping signal or if stdout's reader leaves.
    pub fn watch(&mut self, cancel: &Cancel) -> io::Result<()> {
        self.stop_watching();
        let (stop, stopper) = io::pipe()?;
        let (signals, cancel) = (self.signals.clone(), cancel.clone());
        let grace = self.kill_after;
        lock(&signals).catch(true);
        let thread = thread::Builder::new().spawn(move || {
            let (mut signals, stdout) = (lock(&signals), io::stdout());
            loop {
                signals.take();
                if let Some(signal) = signals.stopped_by() {
                    die_later(signal, grace);
                }
                if signals.stopped_by().is_some() || reader_is_gone() {
                    cancel.cancel();
                    break;
                }
                let mut fds = vec![PollFd::new(&stop, PollFlags::IN)];
                fds.push(PollFd::new(signals.doorbell(), PollFlags::IN));
                fds.extend(is_channel(&stdout).then(|| PollFd::new(&stdout, PollFlags::empty())));
                if poll(&mut fds, None).is_err() || !fds[0].revents().is_empty() {
                    break;
                }
            }
            signals.catch(false);
        })?;
        self.watcher = Some((stopper, thread));
        Ok(())
    }

    /// The signal that asked us to stop, if one has.
    pub fn stopped_by(&mut self) -> Option<i32> {
        self.stop_watching();
        let mut signals = lock(&self.signals);
        signals.take();
        signals.stopped_by()
    }

    fn stop_watching(&mut self) {
        if let Some((stopper, thread)) = self.watcher.take() {
            drop(stopper);
            _ = thread.join();
        }
    }

    fn catching<T>(&mut self, work: impl FnOnce(&mut Family, &mut Signals, Duration) -> T) -> T {
        let mut signals = lock(&self.signals);
        signals.catch(true);
        let result = work(&mut self.family, &mut signals, self.kill_after);
        signals.catch(false);
        if let Some(signal) = signals.stopped_by() {
            die_later(signal, self.kill_after);
        }
        result
    }
}

fn lock(signals: &Mutex<Signals>) -> MutexGuard<'_, Signals> {
    signals.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Consumes `command`, and with it our copies of the child's ends of the pipes.
fn spawn(mut command: Command) -> Result<Pid, Failure> {
    let spawned = match command.spawn() {
        // Shells run a script that has no `#!` line, and so does `execvp`, which std uses
        // in place of `posix_spawn` when asked to set a group ID.
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
            command.gid(getegid().as_raw()).spawn()
        }
        spawned => spawned,
    };
    spawned.map(|child| Pid::from_child(&child)).map_err(|error| cannot_start(&command, &error))
}

/// Serves the command until it ends or its time is up.
fn follow(
    family: &mut Family,
    signals: &mut Signals,
    pumps: &mut Pumps<'_>,
    limit: Option<Duration>,
) -> Result<Ending, Failure> {
    let started = Instant::now();
    let left = || limit.map_or(HEARTBEAT, |limit| limit.saturating_sub(started.elapsed()));
    loop {
        pumps.turn(signals.doorbell(), left().min(HEARTBEAT))?;
        forward(family, signals);
        match family.reap() {
            Some(ending) => return Ok(ending),
            None if left().is_zero() => return Ok(Ending::TimedOut),
            None => {}
        }
    }
}

/// Sends TERM, then KILL after `kill_after`, and succeeds when the whole family is gone.
fn terminate(
    family: &mut Family,
    signals: &mut Signals,
    pumps: &mut Pumps<'_>,
    kill_after: Duration,
) -> Result<(), Failure> {
    if family.is_gone() {
        return Ok(());
    }
    family.signal_all(Signal::TERM);
    let started = Instant::now();
    let (mut checked, mut pumped) = (started, Ok(()));
    loop {
        match pumped {
            Ok(()) => pumped = pumps.turn(signals.doorbell(), RECHECK),
            Err(_) => thread::sleep(RECHECK),
        }
        forward(family, signals);
        if checked.elapsed() >= RECHECK {
            if family.is_gone() {
                return pumped;
            }
            if started.elapsed() >= kill_after.saturating_add(TIME_TO_DIE) {
                return Err(Failure::new(format_args!(
                    "cannot stop the processes {:?}, so there will be no further attempt; \
                     if they are another user's, put `sudo` before undaunted",
                    family.members()
                )));
            }
            if started.elapsed() >= kill_after {
                family.signal_all(Signal::KILL);
            }
            checked = Instant::now();
        }
    }
}

fn forward(family: &mut Family, signals: &mut Signals) {
    for forward in signals.take() {
        match forward {
            Forward::ToFamily(signal) => family.signal_all(signal),
            Forward::ToCommand(signal) => family.signal_command(signal),
        }
    }
}

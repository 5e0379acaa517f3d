//! The controlling terminal. The command shares our process group, so prompts, Ctrl-C
//! and Ctrl-Z need no help; only the damage done by a timeout does.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use rustix::io::Errno;
use rustix::process::{getpgrp, test_kill_process_group};
use rustix::termios::{
    LocalModes, OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr, tcsetpgrp,
};

use super::streams::is_channel;

/// Whether this job owns the terminal on stderr.
pub fn in_foreground() -> bool {
    owns(io::stderr())
}

fn owns(terminal: impl AsFd) -> bool {
    tcgetpgrp(terminal).is_ok_and(|group| group == getpgrp())
}

/// The terminal's settings before an attempt.
pub struct Modes {
    terminal: File,
    saved: Termios,
}

impl Modes {
    pub fn save() -> Option<Self> {
        let terminal = File::open("/dev/tty").ok().filter(|terminal| owns(terminal))?;
        Some(Self { saved: tcgetattr(&terminal).ok()?, terminal })
    }

    /// Undoes what a killed command could not, such as turning echo off for a password.
    pub fn restore(self) {
        self.reclaim();
        let raw = tcgetattr(&self.terminal)
            .is_ok_and(|now| !now.local_modes.contains(LocalModes::ICANON));
        let pager_may_own_it = raw && is_channel(io::stdout());
        if owns(&self.terminal) && !pager_may_own_it {
            _ = tcsetattr(&self.terminal, OptionalActions::Now, &self.saved);
        }
    }

    /// An interactive shell takes the terminal for a group of its own, and keeps it if killed.
    fn reclaim(&self) {
        let abandoned = tcgetpgrp(&self.terminal)
            .is_ok_and(|group| test_kill_process_group(group) == Err(Errno::SRCH));
        // Unless it is blocked, asking from the background would suspend us.
        let suspend = SigSet::from(Signal::SIGTTOU);
        if abandoned && let Ok(mask) = suspend.thread_swap_mask(SigmaskHow::SIG_BLOCK) {
            _ = tcsetpgrp(&self.terminal, getpgrp());
            _ = mask.thread_set_mask();
        }
    }
}

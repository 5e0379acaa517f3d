//! The controlling terminal. The command shares our process group, so prompts, Ctrl-C
//! and Ctrl-Z need no help; only the damage done by a timeout does.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use rustix::process::getpgrp;
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};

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
        let raw = tcgetattr(&self.terminal)
            .is_ok_and(|now| !now.local_modes.contains(LocalModes::ICANON));
        let pager_may_own_it = raw && is_channel(io::stdout());
        if owns(&self.terminal) && !pager_may_own_it {
            _ = tcsetattr(&self.terminal, OptionalActions::Now, &self.saved);
        }
    }
}

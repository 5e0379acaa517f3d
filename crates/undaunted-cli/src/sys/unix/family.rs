//! The processes of one attempt: the command and all that it started.
//!
//! A process group of its own would be simpler to signal, but would cut the command off
//! from the terminal, and from a KILL sent to the caller's group. So the command stays in
//! our group, and we find its descendants in the process table.

use std::collections::{HashMap, HashSet};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};

use crate::sys::Ending;

/// Whether orphans become our children, so that having no child means having no family.
const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");

#[derive(Default)]
pub struct Family {
    command: Option<Pid>,
    ending: Option<Ending>,
    childless: bool,
    /// Children that belong to no attempt: a shell's `>(tee log)`, or what a hook started.
    outsiders: HashSet<i32>,
    /// The members last seen, to follow orphans where they are not adopted.
    last_seen: Vec<i32>,
}

/// A live process.
struct Row {
    pid: i32,
    parent: i32,
    session: i32,
}

impl Family {
    pub fn new() -> Self {
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(getpid()));
        Self::default()
    }

    /// Leaves alone, from now on, every process that is already running.
    pub fn disown(&mut self) {
        self.last_seen.clear();
        self.reap();
        if !self.childless {
            let present = self.members();
            self.outsiders.extend(present);
            self.last_seen.clear();
        }
    }

    pub fn start(&mut self, command: Pid) {
        (self.command, self.ending, self.childless) = (Some(command), None, false);
    }

    /// Collects every child that has ended, and says how the command did, if it has.
    pub fn reap(&mut self) -> Option<Ending> {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if Some(pid) == self.running_command() => {
                    let killed = status.terminating_signal().map(Ending::Killed);
                    self.ending = killed.or(status.exit_status().map(Ending::Exited));
                }
                Ok(Some((pid, _))) => _ = self.outsiders.remove(&pid.as_raw_pid()),
                other => {
                    self.childless = matches!(other, Err(Errno::CHILD));
                    return self.ending;
                }
            }
        }
    }

    pub fn is_gone(&mut self) -> bool {
        self.reap();
        (self.childless && ADOPTS_ORPHANS) || self.members().is_empty()
    }

    pub fn signal_command(&self, signal: Signal) {
        if let Some(pid) = self.running_command() {
            _ = kill_process(pid, signal);
        }
    }

    pub fn signal_all(&mut self, signal: Signal) {
        for pid in self.members().into_iter().filter_map(Pid::from_raw) {
            // It may have just ended. A stopped process acts on nothing until it continues.
            _ = kill_process(pid, signal);
            _ = kill_process(pid, Signal::CONT);
        }
    }

    fn running_command(&self) -> Option<Pid> {
        self.command.filter(|_| self.ending.is_none())
    }

    /// Parents come first, so that a shell is stopped before it can start its next line.
    /// A daemon, which has left for a session of its own, is not a member.
    pub fn members(&mut self) -> Vec<i32> {
        let table = process_table().unwrap_or_default();
        let us = getpid().as_raw_pid();
        let our_session = table.iter().find(|row| row.pid == us).map(|row| row.session);
        let sessions = [our_session, self.command.map(Pid::as_raw_pid)];
        let mut members = Vec::from_iter(self.running_command().map(Pid::as_raw_pid));
        let mut children = HashMap::<i32, Vec<i32>>::new();
        for row in table {
            if sessions.contains(&Some(row.session)) && !self.outsiders.contains(&row.pid) {
                let adopted = !ADOPTS_ORPHANS && self.last_seen.contains(&row.pid);
                children.entry(if adopted { us } else { row.parent }).or_default().push(row.pid);
            }
        }
        let mut ours = children.remove(&us).unwrap_or_default();
        ours.retain(|pid| !members.contains(pid));
        members.extend(ours);
        let mut next = 0;
        while let Some(parent) = members.get(next) {
            members.extend(children.remove(parent).unwrap_or_default());
            next += 1;
        }
        self.last_seen.clone_from(&members);
        members
    }
}

#[cfg(target_os = "linux")]
fn process_table() -> Option<Vec<Row>> {
    use std::fs;

    // The /proc of another PID namespace would name the wrong processes.
    if fs::read_link("/proc/self").ok()?.to_str()? != std::process::id().to_string() {
        return None;
    }
    let row = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name, in brackets, may hold any byte. Then: state, parent, group, session.
        let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let mut fields = after_name.split_whitespace();
        fields.next().filter(|&state| state != "Z")?;
        let parent = fields.next()?.parse().ok()?;
        Some(Row { pid, parent, session: fields.nth(1)?.parse().ok()? })
    };
    Some(fs::read_dir("/proc").ok()?.flatten().filter_map(row).collect())
}

#[cfg(not(target_os = "linux"))]
fn process_table() -> Option<Vec<Row>> {
    let columns = ["-A", "-o", "pid=", "-o", "ppid=", "-o", "stat="];
    let listing = std::process::Command::new("ps").args(columns).output().ok()?.stdout;
    let row = |line: &str| {
        let mut fields = line.split_whitespace();
        let (pid, parent) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        fields.next().filter(|state| !state.starts_with('Z'))?;
        // This also drops `ps` itself, which has ended. The kernel's own processes are in
        // session 0, which rustix's `Pid` cannot hold.
        let session = nix::unistd::getsid(Some(nix::unistd::Pid::from_raw(pid))).ok()?.as_raw();
        Some(Row { pid, parent, session })
    };
    Some(String::from_utf8_lossy(&listing).lines().filter_map(row).collect())
}

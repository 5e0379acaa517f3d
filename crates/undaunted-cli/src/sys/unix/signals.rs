//! Catches signals while there is a command to pass them to or a wait to end.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

/// These are forwarded and end the run.
const STOPPING: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
/// These mean whatever the command says they mean.
const PASSING: [i32; 2] = [SIGUSR1, SIGUSR2];

/// A signal that the command has yet to get.
pub enum Forward {
    ToFamily(Signal),
    ToCommand(Signal),
}

pub struct Signals {
    delivery: SignalDelivery<UnixStream, WithRawSiginfo>,
    /// While set, a stopping signal kills us at once, even in a blocked write.
    fatal: Arc<AtomicBool>,
    stopped_by: Option<i32>,
}

impl Signals {
    pub fn install() -> io::Result<Self> {
        let wanted = not_ignored();
        let fatal = Arc::new(AtomicBool::new(true));
        for signal in STOPPING.into_iter().filter(wanted) {
            signal_hook::flag::register_conditional_default(signal, fatal.clone())?;
        }
        let caught = STOPPING.into_iter().chain(PASSING).filter(wanted).chain([SIGCHLD]);
        let (read, write) = UnixStream::pair()?;
        let delivery = SignalDelivery::with_pipe(read, write, WithRawSiginfo, caught)?;
        Ok(Self { delivery, fatal, stopped_by: None })
    }

    /// Readable when a signal has come, a child's exit included.
    pub fn doorbell(&self) -> &UnixStream {
        self.delivery.get_read()
    }

    pub fn catch(&self, catching: bool) {
        self.fatal.store(!catching, Ordering::SeqCst);
    }

    /// The signals since the last call.
    pub fn take(&mut self) -> Vec<Forward> {
        let mut forwards = Vec::new();
        for info in self.delivery.pending() {
            let Some(signal) = Signal::from_named_raw(info.si_signo) else { continue };
            if PASSING.contains(&info.si_signo) {
                forwards.push(Forward::ToCommand(signal));
            } else if STOPPING.contains(&info.si_signo) {
                self.stopped_by.get_or_insert(info.si_signo);
                #[cfg(target_os = "linux")]
                let from_kernel = info.si_code > 0;
                #[cfg(not(target_os = "linux"))]
                let from_kernel = info.si_pid == 0;
                // The terminal sends a key's signal to the whole group, and many programs
                // take a second Ctrl-C as "skip the clean-up".
                if !(from_kernel && matches!(info.si_signo, SIGINT | SIGQUIT)) {
                    forwards.push(Forward::ToFamily(signal));
                }
            }
        }
        forwards
    }

    /// The first stopping signal that `take` saw.
    pub fn stopped_by(&self) -> Option<i32> {
        self.stopped_by
    }
}

/// The signals that ask this process to end.
fn stopping_signals() -> impl Iterator<Item = i32> {
    STOPPING.into_iter().filter(not_ignored())
}

/// What `nohup` or a shell's `&` ignores must stay ignored, for the command too.
fn not_ignored() -> impl Fn(&i32) -> bool + Copy {
    let ignored = ignored_mask().unwrap_or(0);
    move |signal| ignored & (1 << (signal - 1)) == 0
}

/// The signals that were ignored when we started. Only Linux tells without `unsafe`.
fn ignored_mask() -> Option<u64> {
    let mut status = String::with_capacity(4096);
    std::fs::File::open("/proc/self/status").ok()?.read_to_string(&mut status).ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

/// Ends the process by `signal`.
pub fn die_by(signal: i32) -> ! {
    // The first process of a container cannot be killed by its own signal.
    if !rustix::process::getpid().is_init() {
        _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    std::process::exit(crate::exit::Exit::Signal(signal).code())
}

/// Waits, under tokio, for a signal that asks us to stop.
pub async fn stop_signal() -> i32 {
    use std::task::Poll;

    use tokio::signal::unix::{SignalKind, signal};

    let listen = |number| Some((number, signal(SignalKind::from_raw(number)).ok()?));
    let mut listeners: Vec<_> = stopping_signals().filter_map(listen).collect();
    std::future::poll_fn(|cx| {
        let mut listeners = listeners.iter_mut();
        let caught = listeners
            .find_map(|(number, listener)| listener.poll_recv(cx).is_ready().then_some(*number));
        caught.map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

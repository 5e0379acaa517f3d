//! Blocking waits, and how to end them early.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::platform::real_now;
use crate::value::time::{Nanos, until};

/// Ends blocking calls from another thread. Clones share one switch.
///
/// A wait ends at once and no further attempt starts. An attempt that is running cannot
/// be interrupted. An async call needs none of this: drop it.
///
/// ```
/// use undaunted::{Cancel, Reason, retry_blocking};
///
/// let shutdown = Cancel::new();
/// let result = std::thread::scope(|threads| {
///     threads.spawn(|| shutdown.cancel());
///     retry_blocking(|| Err::<(), _>("down")).cancel_on(&shutdown).call()
/// });
/// assert_eq!(result.unwrap_err().reason(), Reason::Cancelled);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<Switch>);

#[derive(Debug, Default)]
struct Switch {
    cancelled: AtomicBool,
    parked: Mutex<Vec<Thread>>,
}

impl Cancel {
    /// A switch that has not been thrown.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends every call that has this switch, now and from now on.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, SeqCst);
        self.parked(|threads| threads.iter().for_each(Thread::unpark));
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(SeqCst)
    }

    fn parked(&self, change: impl FnOnce(&mut Vec<Thread>)) {
        change(&mut self.0.parked.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

/// Blocks for at most `wait`. It returns early when woken or cancelled, and sometimes for no reason.
pub(super) fn park(wait: Nanos, cancel: Option<&Cancel>) {
    let wait = Duration::from_nanos(wait);
    let Some(cancel) = cancel else { return thread::park_timeout(wait) };
    let me = thread::current();
    cancel.parked(|threads| threads.push(me.clone()));
    if !cancel.is_cancelled() {
        thread::park_timeout(wait);
    }
    cancel.parked(|threads| threads.retain(|thread| thread.id() != me.id()));
}

/// Blocks for all of `wait`, unless cancelled.
pub(super) fn sleep(wait: Nanos, cancel: Option<&Cancel>) {
    let Some(switch) = cancel else { return thread::sleep(Duration::from_nanos(wait)) };
    let end = real_now().saturating_add(wait);
    while !switch.is_cancelled() && real_now() < end {
        park(until(end, real_now()), cancel);
    }
}

/// A waker that ends this thread's [`park`].
pub(super) fn unparker() -> Waker {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    Arc::new(Unpark(thread::current())).into()
}

//! A timer that works under any executor.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;

use crate::value::time::{NEVER, Nanos};

// Unconstrained, or an operation that uses up tokio's poll budget would starve its own timeout.
#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
type RuntimeSleep = tokio::task::coop::Unconstrained<tokio::time::Sleep>;
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
type RuntimeSleep = std::future::Pending<()>;

pin_project! {
    #[project = Projected]
    pub(crate) enum Timer {
        Idle,
        Yield { yielded: bool },
        Forever,
        Runtime { #[pin] sleep: RuntimeSleep },
        Portable { #[pin] delay: futures_timer::Delay },
    }
}

impl Timer {
    /// A zero wait skips the timer, which would cost a millisecond, but still yields once.
    #[inline]
    pub(crate) fn start(mut self: Pin<&mut Self>, wait: Nanos) {
        match wait {
            0 => self.set(Self::Yield { yielded: false }),
            NEVER => self.set(Self::Forever),
            _ => self.start_real(Duration::from_nanos(wait)),
        }
    }

    fn start_real(mut self: Pin<&mut Self>, wait: Duration) {
        #[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
        if tokio::runtime::Handle::try_current().is_ok() {
            let sleep = tokio::task::coop::unconstrained(tokio::time::sleep(wait));
            return self.set(Self::Runtime { sleep });
        }
        // A browser fires at once when asked for more than an `i32` of milliseconds.
        #[cfg(target_family = "wasm")]
        let wait = wait.min(Duration::from_millis(i32::MAX as u64));
        self.set(Self::Portable { delay: futures_timer::Delay::new(wait) });
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        matches!(self, Self::Idle)
    }

    #[inline]
    pub(crate) fn stop(mut self: Pin<&mut Self>) {
        if !self.is_idle() {
            self.set(Self::Idle);
        }
    }

    #[inline]
    pub(crate) fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        match self.project() {
            Projected::Idle | Projected::Yield { yielded: true } => Poll::Ready(()),
            Projected::Yield { yielded } => {
                *yielded = true;
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Projected::Forever => Poll::Pending,
            Projected::Runtime { sleep } => sleep.poll(cx),
            Projected::Portable { delay } => delay.poll(cx),
        }
    }
}

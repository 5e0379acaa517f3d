//! What differs between native targets, the browser and the model checker.

#[cfg(all(test, not(undaunted_loom)))]
mod clock_tests;
mod timer;

pub(crate) use timer::Timer;

use std::sync::{LazyLock, PoisonError};

#[cfg(undaunted_loom)]
pub(crate) use loom::sync::{Mutex, MutexGuard, atomic::AtomicU64};
#[cfg(not(undaunted_loom))]
pub(crate) use std::sync::{Mutex, MutexGuard, atomic::AtomicU64};

use crate::value::time::{Nanos, nanos};

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
mod imp {
    pub(super) use std::time::Instant;

    pub(super) fn runtime_now() -> Instant {
        tokio::time::Instant::now().into_std()
    }

    pub(super) fn process_id() -> u32 {
        if cfg!(target_family = "wasm") { 0 } else { std::process::id() }
    }
}

#[cfg(all(target_family = "wasm", target_os = "unknown"))]
mod imp {
    pub(super) use web_time::Instant;

    pub(super) fn runtime_now() -> Instant {
        Instant::now()
    }

    pub(super) fn process_id() -> u32 {
        0
    }
}

/// No user code runs under our locks, so a poisoned one still holds sound state.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The runtime's time, which follows `tokio::time::pause`.
pub(crate) fn runtime_now() -> Nanos {
    reading(imp::runtime_now())
}

/// Real time, on the same scale as [`runtime_now`].
pub(crate) fn real_now() -> Nanos {
    reading(imp::Instant::now())
}

fn reading(instant: imp::Instant) -> Nanos {
    static ORIGIN: LazyLock<imp::Instant> = LazyLock::new(imp::Instant::now);
    // A paused runtime can be behind the origin, so the origin reads as about two years.
    const AT_ORIGIN: Nanos = 1 << 56;
    #[cfg(all(test, not(undaunted_loom)))]
    clock_tests::count_reading();
    match instant.checked_duration_since(*ORIGIN) {
        Some(since) => AT_ORIGIN.saturating_add(nanos(since)),
        None => AT_ORIGIN.saturating_sub(nanos(ORIGIN.duration_since(instant))),
    }
}

/// Bits that differ between copies of a process, whose generators a fork or a snapshot duplicates.
pub(crate) fn process_noise() -> u64 {
    real_now() ^ (u64::from(imp::process_id()) << 40)
}

//! A state machine behind a lock, with a summary that the healthy path reads without it.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::line::Line;
use crate::env::Env;
use crate::machine::{Machine, Moment};
use crate::observe::Audience;
use crate::platform::{AtomicU64, Mutex, lock};
use crate::value::time::Nanos;

pub(super) struct Shared<M> {
    summary: AtomicU64,
    state: Mutex<State<M>>,
}

pub(super) struct State<M> {
    pub(super) machine: M,
    pub(super) line: Line,
    pub(super) env: Env,
    pub(super) audience: Audience,
    /// One thread at a time delivers events, which keeps them in order.
    delivering: bool,
}

/// Reads the clock at most once, and only if asked.
pub(super) struct Now<'a> {
    pub(super) env: &'a Env,
    reading: Cell<Option<Nanos>>,
}

impl Moment for Now<'_> {
    #[inline]
    fn now(&self) -> Nanos {
        let now = self.reading.get().unwrap_or_else(|| self.env.now());
        self.reading.set(Some(now));
        now
    }

    fn random(&self) -> u64 {
        self.env.random()
    }
}

impl<M: Machine> Shared<M> {
    pub(super) fn new(machine: M) -> Arc<Self> {
        Self::with(machine, Env::SYSTEM, Audience::default())
    }

    fn with(machine: M, env: Env, audience: Audience) -> Arc<Self> {
        let summary = AtomicU64::new(machine.summary());
        let state = State { machine, line: Line::default(), env, audience, delivering: false };
        Arc::new(Self { summary, state: Mutex::new(state) })
    }

    pub(super) fn fork(&self) -> Arc<Self> {
        let state = lock(&self.state);
        Self::with(state.machine.fresh(), state.env.clone(), state.audience.without_policies())
    }

    #[inline]
    pub(super) fn summary(&self) -> u64 {
        self.summary.load(Acquire)
    }

    /// A part that only one policy holds follows that policy's clock and seed.
    pub(super) fn inherit(self: &Arc<Self>, env: &Env) {
        if Arc::strong_count(self) == 1 {
            self.configure(|state| state.env.inherit(env));
        }
    }

    pub(super) fn configure<R>(&self, change: impl FnOnce(&mut State<M>) -> R) -> R {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        self.summary.store(state.machine.summary(), Release);
        result
    }

    /// Runs `change` under the lock. Wakers and listeners run after it is released.
    #[inline]
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut M, &mut Line, &Now<'_>) -> R) -> R {
        let mut guard = lock(&self.state);
        let State { machine, line, env, delivering, .. } = &mut *guard;
        let before = machine.summary();
        let result = change(machine, line, &Now { env, reading: Cell::new(None) });
        if machine.summary() != before {
            self.summary.store(machine.summary(), Release);
        }
        let (wakers, task) = (line.take_wakers(), machine.take_waker());
        let event = if *delivering { None } else { machine.take_event() };
        *delivering |= event.is_some();
        drop(guard);

        if let Some(wakers) = wakers {
            wakers.wake();
        }
        if let Some(task) = task {
            task.wake();
        }
        if let Some(event) = event {
            self.deliver(event);
        }
        result
    }

    #[cold]
    fn deliver(&self, first: crate::value::event::Event) {
        let audience = lock(&self.state).audience.clone();
        let mut next = Some(first);
        while let Some(event) = next {
            audience.tell(&event);
            let mut state = lock(&self.state);
            next = state.machine.take_event();
            state.delivering = next.is_some();
        }
    }
}

impl<M: fmt::Debug + Clone> fmt::Debug for Shared<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Copied out first: the formatter's writer is the user's code.
        let machine = lock(&self.state).machine.clone();
        machine.fmt(f)
    }
}

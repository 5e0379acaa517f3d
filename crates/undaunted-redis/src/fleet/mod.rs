//! Joining a fleet's circuit, and the background thread that keeps in touch with it.

mod session;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use undaunted::fleet::{FORMAT, Member};
use undaunted::{Backoff, Policy};

use self::session::Session;
use crate::{Error, Store};

type Listener = Arc<dyn Fn(&str, Result<(), &Error>) + Send + Sync>;

/// A [`Store`]'s settings for the circuits that are joined through it.
#[derive(Clone)]
pub(crate) struct Settings {
    quorum: u32,
    listener: Option<Listener>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { quorum: Member::QUORUM, listener: None }
    }
}

impl Store {
    /// Puts `policy`'s breaker into the fleet circuit `name`, and returns the policy.
    ///
    /// It returns at once and needs no runtime. A thread of its own connects, reconnects, and ends
    /// when the last clone of the policy is dropped. While the store is out of reach the breaker
    /// follows its local rules.
    ///
    /// Clones of the policy are in the fleet, and its [forks](Policy::fork) are not.
    ///
    /// ```no_run
    /// let store = undaunted_redis::Store::new("redis://cache.internal")?;
    /// let payments = store.join("payments", undaunted::Policy::guarded())?;
    /// # Ok::<(), undaunted_redis::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the name is empty or longer than 256 bytes, the quorum is not from 2 to 1,000, or the
    /// policy lacks a [`Breaker::new`](undaunted::Breaker::new) that is in no other fleet.
    pub fn join(&self, name: &str, policy: Policy) -> Result<Policy, Error> {
        let key = self.key(&format!("fleet:{FORMAT}"), name)?;
        let refusal = |cause: &dyn std::fmt::Display| {
            Error::new(format_args!("cannot join the circuit {name:?}: {cause}"))
        };
        let breaker = policy
            .circuit()
            .ok_or_else(|| refusal(&"the policy has no breaker; start from `Policy::guarded()`"))?;
        let member = Member::join(breaker, self.fleet.quorum).map_err(|bad| refusal(&bad))?;
        let link = Link {
            store: self.clone(),
            name: name.into(),
            key,
            member: Arc::new(member),
            connected: Cell::new(None),
        };
        let (tell_started, started) = std::sync::mpsc::channel();
        // The runtime is made on its thread, since one must never be dropped inside another.
        let run = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                drop(tell_started);
                runtime.block_on(link.keep_connected());
            }
            Err(cause) => _ = tell_started.send(cause),
        };
        let thread = std::thread::Builder::new().name("undaunted-fleet".into()).spawn(run);
        match thread.err().or_else(|| started.recv().ok()) {
            Some(cause) => Err(refusal(&cause)),
            None => Ok(policy),
        }
    }

    /// Sets how many clients must fail, with no success from any, to open a fleet's circuit.
    ///
    /// The default is 10. A smaller fleet must lower it, or its circuit never opens.
    #[must_use]
    pub fn quorum(mut self, clients: u32) -> Self {
        self.fleet.quorum = clients;
        self
    }

    /// Calls `listener` with a circuit's name each time it gains (`Ok`) or loses the store.
    ///
    /// It runs on the circuit's thread, and should not block. Both changes also go to `tracing`.
    #[must_use]
    pub fn on_connection(
        mut self,
        listener: impl Fn(&str, Result<(), &Error>) + Send + Sync + 'static,
    ) -> Self {
        self.fleet.listener = Some(Arc::new(listener));
        self
    }
}

struct Link {
    store: Store,
    name: String,
    key: String,
    member: Arc<Member>,
    /// What was announced last.
    connected: Cell<Option<bool>>,
}

impl Link {
    async fn keep_connected(&self) {
        let longest = Duration::from_secs(5);
        let reconnect = Policy::new()
            .name("undaunted-redis")
            .unlimited_attempts()
            .backoff(Backoff::exponential(Duration::from_millis(250)).max_delay(longest))
            .reset_after(longest + self.store.timeout);
        let session = || async {
            if self.member.is_abandoned() {
                return Ok(());
            }
            self.run_session().await.inspect_err(|error| self.announce(Err(error)))
        };
        _ = reconnect.retry(session).await;
    }

    async fn run_session(&self) -> Result<(), Error> {
        let session = Session::open(&self.store, &self.key, &self.member).await?;
        self.announce(Ok(()));
        session.serve().await
    }

    fn announce(&self, state: Result<(), &Error>) {
        if self.connected.replace(Some(state.is_ok())) == Some(state.is_ok()) {
            return;
        }
        let (circuit, store) = (&*self.name, &self.store);
        match state {
            Ok(()) => tracing::info!(target: "undaunted", circuit, %store, "sharing the circuit"),
            Err(error) => tracing::warn!(target: "undaunted", circuit, %error, "using local rules"),
        }
        if let Some(listener) = &store.fleet.listener {
            listener(circuit, state);
        }
    }
}

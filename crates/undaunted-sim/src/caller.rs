//! The retry code under test, and what it is given.

use std::rc::Rc;

use undaunted::{CircuitState, Hedge, Policy, Verdict};

use crate::simulation::World;
use crate::{Failure, Scenario};

/// One client's retry code. [`Policy`] is a caller; implement this to try any other.
///
/// A caller must take its time from `tokio::time`, and apply the scenario's `deadline` and
/// `timeout` itself.
///
/// ```
/// use std::time::Duration;
/// use undaunted_sim::{Call, Caller, Scenario, Simulation};
///
/// struct Twice(Duration);
///
/// impl Caller for Twice {
///     async fn call(&self, call: Call) -> bool {
///         let attempt = || tokio::time::timeout(self.0, call.attempt());
///         attempt().await == Ok(Ok(())) || attempt().await == Ok(Ok(()))
///     }
/// }
///
/// let flaky = Scenario::built_in("flaky")?.scaled(0.1);
/// let report = Simulation::new(&flaky)?.run_with(|client| Twice(client.scenario.timeout))?;
/// assert!((0.9..0.92).contains(&report.success));
/// # Ok::<(), undaunted_sim::Error>(())
/// ```
pub trait Caller: 'static {
    /// Makes one call, in any number of attempts, and says whether it succeeded.
    fn call(&self, call: Call) -> impl Future<Output = bool>;

    /// Whether this client's circuit is open or half-open, for the timeline.
    fn circuit_is_open(&self) -> bool {
        false
    }
}

impl Caller for Policy {
    async fn call(&self, call: Call) -> bool {
        self.retry(|| call.attempt()).classify(verdict).retry_timeouts().await.is_ok()
    }

    fn circuit_is_open(&self) -> bool {
        self.snapshot().circuit.is_some_and(|state| state != CircuitState::Closed)
    }
}

/// A policy whose calls are hedged.
pub(crate) struct Hedged(pub Policy, pub Hedge);

impl Caller for Hedged {
    async fn call(&self, call: Call) -> bool {
        let Self(policy, hedge) = self;
        policy
            .retry(|| call.attempt())
            .hedge(hedge)
            .classify(verdict)
            .retry_timeouts()
            .await
            .is_ok()
    }

    fn circuit_is_open(&self) -> bool {
        self.0.circuit_is_open()
    }
}

fn verdict(failure: &Failure) -> Verdict {
    match failure {
        Failure::Unavailable => Verdict::transient(),
        Failure::Throttled => Verdict::throttled(),
    }
}

/// A client that needs a [`Caller`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Client<'a> {
    /// Which client this is, from 0.
    pub index: u32,
    /// A seed of this client's own, drawn from the simulation's.
    pub seed: u64,
    /// The scenario being run.
    pub scenario: &'a Scenario,
}

impl Client<'_> {
    /// This client's copy of `policy`, with its own guard and seed. A time limit that the policy
    /// lacks is taken from the scenario.
    pub fn fork(&self, policy: &Policy) -> Policy {
        let limits = policy.limits();
        policy
            .fork()
            .seed(self.seed)
            .deadline(limits.deadline.unwrap_or(self.scenario.deadline))
            .attempt_timeout(limits.attempt_timeout.unwrap_or(self.scenario.timeout))
    }
}

/// One call to the simulated service.
#[derive(Clone)]
pub struct Call {
    pub(crate) world: Rc<World>,
    /// Where the call's data lives, from 0 to 1. All its attempts go to the same shard.
    pub(crate) key: f64,
}

impl Call {
    /// Sends one request and waits for its answer. Dropping the future does not recall it.
    pub async fn attempt(&self) -> Result<(), Failure> {
        let Some((answered_at, result)) = self.world.request(self.key) else {
            return std::future::pending().await;
        };
        tokio::time::sleep_until(answered_at).await;
        result
    }
}

//! Clients that share a circuit through a simulated store.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, sleep_until};
use undaunted::Policy;
use undaunted::fleet::{Checkpoint, Log, Member};

use crate::{Client, Error, Report, Simulation};

/// A store through which one run's clients share a circuit.
///
/// It only keeps the log and passes messages on, as Redis does. The clients run the rules, with
/// the code that `undaunted-redis` runs.
///
/// ```
/// use undaunted::Policy;
/// use undaunted_sim::{Fleet, Scenario, SharedStore, Simulation};
///
/// let outage = Scenario::built_in("outage")?.with_fleet(Fleet::Sparse).scaled(0.05);
/// let simulation = Simulation::new(&outage)?;
///
/// assert!(simulation.run(&Policy::guarded())?.load > 4.0);
/// assert!(simulation.run_shared(&Policy::guarded(), SharedStore::new())?.load < 1.0);
/// # Ok::<(), undaunted_sim::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SharedStore {
    distance: RangeInclusive<Duration>,
    quorum: u32,
    hub: Rc<OnceCell<Rc<Hub>>>,
}

impl Default for SharedStore {
    fn default() -> Self {
        Self::new()
    }
}

impl SharedStore {
    /// A store that each message takes 100 to 250 ms to reach, and each answer as long to leave.
    pub fn new() -> Self {
        let distance = Duration::from_millis(100)..=Duration::from_millis(250);
        Self { distance, quorum: Member::QUORUM, hub: Rc::default() }
    }

    /// Sets the one-way times to the store. Each client gets its own, in whole milliseconds.
    pub fn distance(self, one_way: RangeInclusive<Duration>) -> Self {
        Self { distance: one_way, ..self }
    }

    /// Sets how many clients must fail to open the circuit. The default is 10.
    pub fn quorum(self, quorum: u32) -> Self {
        Self { quorum, ..self }
    }

    /// Makes `client`'s [fork](Client::fork) of `policy`, as a member of the fleet. Call it from
    /// [`Simulation::run_with`], with a new store for each run.
    pub fn join(&self, client: Client<'_>, policy: &Policy) -> Result<Policy, Error> {
        let policy = client.fork(policy);
        let member = Rc::new(self.member(&policy)?);
        let [near, far] =
            [self.distance.start(), self.distance.end()].map(|d| d.as_millis() as u64);
        let distance = Duration::from_millis(Rng::with_seed(client.seed).u64(near..=far.max(near)));
        let hub = Rc::clone(self.hub.get_or_init(Hub::new));
        hub.subscribe(distance, Rc::clone(&member));
        spawn_local(async move {
            while let Some(report) = member.report().await {
                sleep(distance).await;
                let log = hub.append(&report);
                sleep(distance).await;
                if let Some(checkpoint) = log.review() {
                    sleep(distance).await;
                    hub.commit(checkpoint);
                    sleep(distance).await;
                }
            }
        });
        Ok(policy)
    }

    fn member(&self, policy: &Policy) -> Result<Member, Error> {
        let breaker = policy.circuit().ok_or_else(|| Error::new("the policy has no breaker"))?;
        Member::join(breaker, self.quorum).map_err(|bad| Error::new(bad.to_string()))
    }
}

impl Simulation<'_> {
    /// As [`run`](Self::run), with every client's breaker in one fleet circuit.
    pub fn run_shared(&self, policy: &Policy, store: SharedStore) -> Result<Report, Error> {
        let store = SharedStore { hub: Rc::default(), ..store };
        store.member(&policy.fork())?;
        self.run_with(|client| store.join(client, policy).expect("a fork has joined already"))
    }
}

/// What the server does. `undaunted-redis` has the same two steps as scripts.
#[derive(Debug)]
struct Hub {
    start: Instant,
    state: RefCell<State>,
}

#[derive(Debug, Default)]
struct State {
    log: Log,
    /// The checkpoint whose ruling was published last.
    published: u64,
    members: u64,
    by_distance: BTreeMap<Duration, Vec<Rc<Member>>>,
}

impl Hub {
    fn new() -> Rc<Self> {
        Rc::new(Self { start: Instant::now(), state: RefCell::default() })
    }

    /// A server's clock does not start at zero.
    fn now_ms(&self) -> u64 {
        1_800_000_000_000 + self.start.elapsed().as_millis() as u64
    }

    fn subscribe(&self, distance: Duration, member: Rc<Member>) {
        let mut state = self.state.borrow_mut();
        state.members += 1;
        state.by_distance.entry(distance).or_default().push(member);
    }

    fn append(&self, report: &[u8]) -> Log {
        let State { log, members, .. } = &mut *self.state.borrow_mut();
        log.append(self.now_ms(), *members, report);
        log.clone()
    }

    fn commit(self: &Rc<Self>, checkpoint: Checkpoint) {
        let State { log, published, .. } = &mut *self.state.borrow_mut();
        if checkpoint.folded > log.folded {
            log.entries.drain(..(checkpoint.folded - log.folded) as usize * Log::ENTRY_SIZE);
            (log.folded, log.state) = (checkpoint.folded, checkpoint.state);
        }
        let is_current = checkpoint.folded > *published && self.now_ms() < checkpoint.expires_ms;
        if let Some(ruling) = checkpoint.ruling.filter(|_| is_current) {
            *published = checkpoint.folded;
            spawn_local(Rc::clone(self).publish(ruling));
        }
    }

    async fn publish(self: Rc<Self>, ruling: Vec<u8>) {
        let sent = Instant::now();
        let distances: Vec<_> = self.state.borrow().by_distance.keys().copied().collect();
        for distance in distances {
            sleep_until(sent + distance).await;
            let state = self.state.borrow();
            state.by_distance[&distance].iter().for_each(|member| member.hear(&ruling));
        }
    }
}

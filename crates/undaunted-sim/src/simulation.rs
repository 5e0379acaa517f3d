//! Drives clients and the service on tokio's paused clock.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};
use undaunted::{Hedge, Policy};

use crate::caller::Hedged;
use crate::check::{MAX_ATTEMPTS, MAX_CALLS_AT_ONCE, MAX_TIME, check};
use crate::service::{Service, exponential};
use crate::tally::Tally;
use crate::{Call, Caller, Client, Error, Failure, Report, Scenario};

/// Clients are alike, so in a larger fleet this many stand for all in the timeline.
const WATCHED_CIRCUITS: usize = 1000;

/// A checked scenario and a seed. Every run of it meets the same calls at the same times.
///
/// A run starts a tokio runtime of its own, so from async code use `spawn_blocking`.
pub struct Simulation<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) seed: u64,
    on_progress: Option<&'a dyn Fn(f64)>,
}

impl<'a> Simulation<'a> {
    /// Refuses a scenario that is impossible or too large. The seed starts as 0.
    pub fn new(scenario: &'a Scenario) -> Result<Self, Error> {
        check(scenario)?;
        Ok(Self { scenario, seed: 0, on_progress: None })
    }

    /// Chooses the arrivals, the service's luck and each client's jitter.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Reports the share of calls that have ended, from 0 to 1, once per simulated second.
    #[must_use]
    pub fn on_progress(self, report: &'a dyn Fn(f64)) -> Self {
        Self { on_progress: Some(report), ..self }
    }

    /// Runs with a [fork](Client::fork) of `policy` in each client.
    ///
    /// Fails if no call arrives to be measured, or if the run passes
    /// 100 million attempts, 2 million calls at once or 24 simulated hours.
    pub fn run(&self, policy: &Policy) -> Result<Report, Error> {
        self.run_with(|client| client.fork(policy))
    }

    /// Like [`run`](Self::run), and each client hedges its calls with its own fork of `hedge`.
    pub fn run_hedged(&self, policy: &Policy, hedge: &Hedge) -> Result<Report, Error> {
        self.run_with(|client| Hedged(client.fork(policy), hedge.fork()))
    }

    /// Runs with the caller that `caller_for` makes for each client.
    ///
    /// It is called inside the runtime, so it may spawn tasks. They end with the run.
    pub fn run_with<C: Caller>(
        &self,
        mut caller_for: impl FnMut(Client<'_>) -> C,
    ) -> Result<Report, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .map_err(|error| Error::new(format!("cannot start a runtime: {error}")))?;
        LocalSet::new().block_on(&runtime, async {
            let scenario = self.scenario;
            // Separate streams, so that a policy's attempts cannot shift the arrivals.
            let mut rng = Rng::with_seed(self.seed);
            let (arrivals, luck) = (rng.fork(), rng.fork());
            let traffic = Rc::new(Traffic {
                world: Rc::new(World {
                    start: Instant::now(),
                    service: RefCell::new(Service::new(scenario.clone(), luck)),
                    tally: RefCell::new(Tally::new(scenario)),
                }),
                callers: (0..scenario.clients)
                    .map(|index| caller_for(Client { index, seed: rng.u64(..), scenario }))
                    .collect(),
                rng: RefCell::new(arrivals),
                tasks: Cell::new(0),
            });
            match scenario.calls {
                Some(calls) => traffic.start_job(calls, scenario.workers.unwrap_or(calls)),
                None => traffic.start_arrivals(scenario.rate, scenario.last_arrival()),
            }
            self.watch(&traffic).await?;
            traffic.world.tally.borrow_mut().report()
        })
    }

    /// Looks in once a second until every call has ended.
    async fn watch<C: Caller>(&self, traffic: &Traffic<C>) -> Result<(), Error> {
        let watched = &traffic.callers[..traffic.callers.len().min(WATCHED_CIRCUITS)];
        while traffic.tasks.get() > 0 {
            let second = traffic.world.now();
            sleep(Duration::from_secs(1)).await;
            let open = watched.iter().filter(|caller| caller.circuit_is_open()).count();
            let mut tally = traffic.world.tally.borrow_mut();
            tally.circuits_open(second, open as f64 / watched.len() as f64);
            if let Some(report) = self.on_progress {
                report((tally.ended_calls() as f64 / self.scenario.expected_calls()).min(1.0));
            }
            if tally.attempts() >= MAX_ATTEMPTS {
                let limit = format!("the policy reached the limit of {MAX_ATTEMPTS} attempts");
                return Err(Error::new(format!("{limit}; give it fewer or longer waits")));
            }
            if traffic.tasks.get() > MAX_CALLS_AT_ONCE {
                let limit =
                    format!("the policy passed the limit of {MAX_CALLS_AT_ONCE} calls at once");
                return Err(Error::new(format!("{limit}; give it a shorter deadline")));
            }
            if second > MAX_TIME {
                return Err(Error::new("calls were still running at the limit of 24 hours"));
            }
        }
        Ok(())
    }
}

/// What calls act on.
pub(crate) struct World {
    start: Instant,
    service: RefCell<Service>,
    tally: RefCell<Tally>,
}

impl World {
    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    /// Sends a request, and returns when and how it will be answered, if it will be.
    pub fn request(&self, key: f64) -> Option<(Instant, Result<(), Failure>)> {
        let mut tally = self.tally.borrow_mut();
        // Silence stops a runaway policy until the run is next looked at, and ended.
        if tally.attempts() >= MAX_ATTEMPTS {
            return None;
        }
        let now = self.now();
        tally.attempted(now);
        let answer = self.service.borrow_mut().request(now, key)?;
        Some((self.start.checked_add(answer.at)?, answer.result))
    }
}

/// Makes the calls.
struct Traffic<C> {
    world: Rc<World>,
    callers: Vec<C>,
    rng: RefCell<Rng>,
    /// How many tasks are making calls, or will.
    tasks: Cell<u32>,
}

impl<C: Caller> Traffic<C> {
    fn start_arrivals(self: &Rc<Self>, rate: f64, until: Duration) {
        self.spawn(async move |traffic| {
            let mut due = Duration::ZERO;
            loop {
                due += Duration::from_secs_f64(exponential(&mut traffic.rng.borrow_mut()) / rate);
                if due >= until {
                    return;
                }
                if due > traffic.world.now() {
                    sleep_until(traffic.world.start + due).await;
                }
                let client = traffic.rng.borrow_mut().u32(..traffic.callers.len() as u32);
                let call = traffic.new_call();
                traffic.spawn(async move |traffic| traffic.make(client as usize, call).await);
            }
        });
    }

    fn start_job(self: &Rc<Self>, calls: u32, workers: u32) {
        let left = Rc::new(Cell::new(calls));
        for worker in 0..workers.min(calls) as usize {
            let left = Rc::clone(&left);
            self.spawn(async move |traffic| {
                while let Some(rest) = left.get().checked_sub(1) {
                    left.set(rest);
                    traffic.make(worker % traffic.callers.len(), traffic.new_call()).await;
                }
            });
        }
    }

    fn new_call(&self) -> Call {
        Call { world: Rc::clone(&self.world), key: self.rng.borrow_mut().f64() }
    }

    async fn make(&self, client: usize, call: Call) {
        let arrival = self.world.now();
        let succeeded = self.callers[client].call(call).await;
        self.world.tally.borrow_mut().ended(client, arrival, self.world.now(), succeeded);
    }

    fn spawn(self: &Rc<Self>, task: impl AsyncFnOnce(&Rc<Self>) + 'static) {
        let traffic = Rc::clone(self);
        self.tasks.update(|tasks| tasks + 1);
        spawn_local(async move {
            task(&traffic).await;
            traffic.tasks.update(|tasks| tasks - 1);
        });
    }
}

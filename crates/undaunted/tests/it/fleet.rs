//! Shared circuits, through a store that answers at once.

use futures::FutureExt;
use undaunted::CircuitState::{Closed, Open};
use undaunted::fleet::{Log, Member};
use undaunted::{Breaker, CircuitState, TestClock, Verdict};

use crate::support::ms;

struct Fleet {
    clock: TestClock,
    clients: Vec<(Breaker, Member)>,
    log: Log,
    reports: usize,
    store_is_up: bool,
}

impl Fleet {
    /// Five clients, with a quorum of three.
    fn new() -> Self {
        let clock = TestClock::new();
        let client = |seed| {
            let policy = undaunted::Policy::guarded().clock(&clock).seed(seed);
            let breaker = policy.circuit().unwrap().clone();
            let member = Member::join(&breaker, 3).unwrap();
            (breaker, member)
        };
        let clients = (0..5).map(client).collect();
        Self { clock, clients, log: Log::default(), reports: 0, store_is_up: true }
    }

    fn opened() -> Self {
        let mut fleet = Self::new();
        (0..3).for_each(|client| assert!(fleet.attempt(client, Verdict::transient())));
        fleet.pass(1500);
        assert_eq!(fleet.states(), [Open; 5]);
        fleet
    }

    /// Whether the breaker let the attempt go.
    fn attempt(&self, client: usize, verdict: Verdict) -> bool {
        self.clients[client].0.permit().map(|permit| permit.record(verdict)).is_some()
    }

    fn pass(&mut self, millis: u64) {
        for _ in 0..millis / 10 {
            self.clock.advance(ms(10));
            let due =
                self.clients.iter().filter_map(|(_, member)| member.report().now_or_never()?);
            for report in due.filter(|_| self.store_is_up).collect::<Vec<_>>() {
                self.exchange(&report);
            }
        }
    }

    fn exchange(&mut self, report: &[u8]) {
        self.reports += 1;
        self.log.append(1_000_000 + self.clock.elapsed().as_millis() as u64, 5, report);
        let Some(checkpoint) = self.log.review() else { return };
        self.log = Log { folded: checkpoint.folded, state: checkpoint.state, entries: Vec::new() };
        for ruling in checkpoint.ruling.iter() {
            self.clients.iter().for_each(|(_, member)| member.hear(ruling));
        }
    }

    fn states(&self) -> Vec<CircuitState> {
        self.clients.iter().map(|(breaker, _)| breaker.state()).collect()
    }
}

#[test]
fn a_success_is_reported_only_after_a_failure() {
    let mut fleet = Fleet::new();
    for (verdict, reports) in [
        (Verdict::success(), 0),
        (Verdict::throttled(), 0),
        (Verdict::transient(), 1),
        (Verdict::success(), 2),
        (Verdict::success(), 2),
    ] {
        (0..5).for_each(|_| assert!(fleet.attempt(0, verdict)));
        fleet.pass(1000);
        assert_eq!(fleet.reports, reports);
    }
}

#[test]
fn it_takes_a_quorum_and_half_a_second() {
    let mut fleet = Fleet::new();
    for _ in 0..4 {
        assert!(fleet.attempt(0, Verdict::transient()) && fleet.attempt(1, Verdict::transient()));
        fleet.pass(1000);
    }
    assert_eq!(fleet.states(), [Closed; 5]);

    let mut fleet = Fleet::new();
    (0..5).for_each(|client| assert!(fleet.attempt(client, Verdict::transient())));
    fleet.pass(490);
    assert_eq!(fleet.states(), [Closed; 5]);
    fleet.pass(600);
    assert_eq!(fleet.states(), [Open; 5]);
}

#[test]
fn anyones_success_clears_the_suspicion() {
    for answer in [Verdict::success(), Verdict::throttled(), Verdict::permanent()] {
        let mut fleet = Fleet::new();
        (0..4).for_each(|client| assert!(fleet.attempt(client, Verdict::transient())));
        fleet.pass(100);
        fleet.attempt(4, answer);
        fleet.pass(2000);
        assert_eq!(fleet.states(), [Closed; 5]);
    }
}

#[test]
fn failures_far_apart_make_no_quorum() {
    let mut fleet = Fleet::new();
    for client in 0..5 {
        assert!(fleet.attempt(client, Verdict::transient()));
        fleet.pass(2000);
        assert_eq!(fleet.states(), [Closed; 5]);
        fleet.pass(8100);
    }
}

#[test]
fn failures_that_waited_long_for_the_store_are_not_reported() {
    for (waited, reports) in [(9_900, 5), (10_000, 0)] {
        let mut fleet = Fleet::new();
        (0..5).for_each(|client| assert!(fleet.attempt(client, Verdict::transient())));
        fleet.clock.advance(ms(waited));
        fleet.pass(10);
        assert_eq!(fleet.reports, reports);
    }
}

#[tokio::test]
async fn calls_wait_for_a_new_opening_although_an_old_trip_was_never_cleared() {
    let mut fleet = Fleet::new();
    while fleet.attempt(0, Verdict::transient()) {
        fleet.pass(30);
    }
    fleet.pass(60_000);
    (1..4).for_each(|client| assert!(fleet.attempt(client, Verdict::transient())));
    fleet.pass(1500);
    // This takes the lease, if the client has one.
    let _probe = fleet.clients[0].0.permit();
    let mut call = std::pin::pin!(fleet.clients[0].0.call(|| async { Ok::<_, ()>(()) }));
    assert!(call.as_mut().now_or_never().is_none());
}

#[tokio::test(start_paused = true)]
async fn using_a_lease_wakes_the_reporter() {
    let breaker = Breaker::new();
    let member = Member::join(&breaker, 2).unwrap();
    // Open, with so many members that its own tick is far off, and a lease for each.
    member.hear(&[2, 1 << 40, 1 << 40, 0, 0].map(u64::to_be_bytes).concat());
    let reporter = tokio::spawn(async move { member.report().await });
    tokio::task::yield_now().await;
    let _hanging_probe = breaker.permit().unwrap();
    assert!(tokio::time::timeout(ms(1), reporter).await.unwrap().unwrap().is_some());
}

#[test]
fn leases_replace_local_probes_and_one_success_closes_all() {
    let mut fleet = Fleet::opened();
    let mut probes = 0;
    for _ in 0..2000 {
        probes += (0..5).filter(|&client| fleet.attempt(client, Verdict::transient())).count();
        fleet.pass(10);
    }
    // In 20 s, local rules would let one in 20 of these 10,000 calls through.
    assert!((20..100).contains(&probes), "{probes}");

    while !fleet.attempt(0, Verdict::success()) {
        fleet.pass(10);
    }
    fleet.pass(10);
    assert_eq!(fleet.states(), [Closed; 5]);
}

#[test]
fn a_fleet_that_stops_calling_closes_and_falls_silent() {
    let mut fleet = Fleet::opened();
    fleet.pass(10_000);
    assert_eq!(fleet.states(), [Closed; 5]);
    let reports = fleet.reports;
    fleet.pass(5000);
    assert_eq!(fleet.reports, reports);
}

#[test]
fn a_ruling_expires_with_no_help_from_the_task() {
    let fleet = Fleet::opened();
    fleet.clock.advance(ms(2000));
    assert!((0..5).all(|client| fleet.attempt(client, Verdict::success())));
    assert_eq!(fleet.states(), [Closed; 5]);
}

#[test]
fn a_store_that_comes_back_does_not_repeat_its_old_ruling() {
    let mut fleet = Fleet::opened();
    fleet.store_is_up = false;
    fleet.pass(3000);
    fleet.store_is_up = true;
    assert!(fleet.attempt(0, Verdict::transient()));
    fleet.pass(1500);
    assert_eq!(fleet.states(), [Closed; 5]);
}

#[test]
fn a_circuit_that_tripped_by_itself_outlasts_the_ruling() {
    let mut fleet = Fleet::new();
    while fleet.attempt(0, Verdict::transient()) {
        fleet.pass(30);
    }
    assert_eq!(fleet.states(), [Open, Closed, Closed, Closed, Closed]);
    (1..3).for_each(|client| assert!(fleet.attempt(client, Verdict::transient())));
    fleet.pass(1500);
    assert_eq!(fleet.states(), [Open; 5]);

    let (breakers, members): (Vec<_>, Vec<_>) = fleet.clients.into_iter().unzip();
    drop(members);
    assert_eq!([breakers[0].state(), breakers[1].state()], [Open, Closed]);
    assert!(!breakers[0].is_in_fleet());
}

#[test]
fn the_fleet_does_not_close_a_circuit_that_is_held_open() {
    let mut fleet = Fleet::opened();
    fleet.clients[4].0.open();
    while !fleet.attempt(0, Verdict::success()) {
        assert!(!fleet.attempt(4, Verdict::success()));
        fleet.pass(10);
    }
    fleet.pass(3000);
    assert_eq!(fleet.states(), [Closed, Closed, Closed, Closed, Open]);
}

#[test]
fn a_breaker_is_in_one_fleet_and_its_member_ends_with_it() {
    let breaker = Breaker::new();
    let member = Member::join(&breaker, 2).unwrap();
    assert_eq!(Member::join(&breaker, 2).unwrap_err().name(), "breaker");
    drop(breaker);
    assert_eq!(member.report().now_or_never(), Some(None));
}

#[test]
fn damaged_bytes_cause_no_panic() {
    let fleet = Fleet::opened();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut bytes = |most| {
        let words =
            (0..rng.usize(..most)).map(|_| [0, 1, 2, u64::MAX, rng.u64(..)][rng.usize(..5)]);
        words.flat_map(u64::to_be_bytes).collect::<Vec<_>>()
    };
    for _ in 0..5000 {
        let log = Log { folded: u64::MAX - 2, state: bytes(12), entries: bytes(30) };
        let ruling = log.review().and_then(|checkpoint| checkpoint.ruling);
        fleet.clients[0].1.hear(&ruling.unwrap_or_else(|| bytes(7)));
    }
    fleet.clock.advance(ms(2000));
    assert_eq!(fleet.states(), [Closed; 5]);
}

/// Clients of different releases share a log, so these bytes hold for as long as `FORMAT` does.
#[test]
fn the_format_is_fixed() {
    let words =
        |words: &[u64]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>();
    let mut log = Log::default();
    // With a quorum of 2: one client fails, one times out, and one shows the time.
    for (now_ms, client, flags) in [(60_000, 7, 0b10), (60_000, 8, 0b10110), (60_500, 9, 0b10000)] {
        log.append(now_ms, 40, &words(&[client, 2 << 32 | flags]));
    }
    let checkpoint = log.review().unwrap();
    let (first, last) = (60_000_000_000, 60_500_000_000);
    assert_eq!(undaunted::fleet::FORMAT, "v1");
    assert_eq!(checkpoint.state, words(&[first, last, first, last, 40, 0, 1, 7, 8]));
    assert_eq!(checkpoint.ruling, Some(words(&[2, 40, 40, 0, 1])));
    assert_eq!((checkpoint.folded, checkpoint.expires_ms), (3, 61_500));
}

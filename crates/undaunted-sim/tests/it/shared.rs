//! Shared circuits, with the store 100 to 250 ms away in each direction.

use std::cell::Cell;
use std::rc::Rc;

use undaunted::{Event, Policy};
use undaunted_sim::targets::CASES;
use undaunted_sim::{Call, Caller, Report, SharedStore, Simulation};

use crate::scenario;

/// The fleet probes as often whatever its size, so these targets hold only at full traffic.
fn meets_targets(name: &str) {
    let case = CASES.iter().find(|case| case.name() == name).unwrap();
    let mut report = case.run(&Simulation::new(&case.scenario()).unwrap()).unwrap();
    report.timeline.clear();
    for target in case.targets {
        assert!(target.is_met_by(&report), "misses {target}: {report:#?}");
    }
}

#[test]
fn outage_sparse() {
    meets_targets("outage/sparse/shared");
}

#[test]
fn overload_sparse() {
    meets_targets("overload/sparse/shared");
}

#[test]
fn overload_quiet() {
    meets_targets("overload/quiet/shared");
}

/// Beside each call of its own it makes one that fails, through the next of the sick clients.
struct BesideSick {
    own: Policy,
    sick: Rc<[Policy]>,
    turn: Rc<Cell<usize>>,
}

impl Caller for BesideSick {
    async fn call(&self, call: Call) -> bool {
        let sick = self.sick[self.turn.replace(self.turn.get() + 1) % self.sick.len()].clone();
        tokio::task::spawn_local(
            async move { sick.retry(|| async { Err::<(), _>("sick") }).await },
        );
        self.own.call(call).await
    }
}

/// 200 healthy clients make half the traffic. It panics if one of their circuits moves.
fn run_beside(sick_clients: u64) -> Report {
    let healthy = scenario(&["clients = 200", "rate = 100", "count_until = '10s'"]);
    let (store, turn, moves) = (SharedStore::new(), Rc::default(), std::sync::mpsc::channel());
    let mut sick = None;
    let report = Simulation::new(&healthy).unwrap().run_with(|client| {
        let join = |seed| {
            let mut client = client;
            client.seed = seed;
            store.join(client, &Policy::guarded()).unwrap()
        };
        let sick = Rc::clone(sick.get_or_insert_with(|| (0..sick_clients).map(join).collect()));
        let moved = moves.0.clone();
        let own = join(client.seed).on_event(move |event| {
            if let Event::Circuit { to, .. } = event {
                _ = moved.send(*to);
            }
        });
        BesideSick { own, sick, turn: Rc::clone(&turn) }
    });
    assert_eq!(moves.1.try_recv().ok(), None);
    report.unwrap()
}

#[test]
fn one_sick_client_with_half_the_traffic_harms_nobody() {
    assert_eq!(run_beside(1).success, 1.0);
}

#[test]
fn more_sick_clients_than_the_quorum_harm_nobody() {
    assert_eq!(run_beside(50).success, 1.0);
}

#[test]
fn a_policy_that_cannot_join_is_refused() {
    let healthy = scenario(&[]);
    let error = Simulation::new(&healthy).unwrap().run_shared(&Policy::new(), SharedStore::new());
    assert_eq!(error.unwrap_err().to_string(), "the policy has no breaker");
}

//! One guard for each key, in bounded memory.

use undaunted::CircuitState::{Closed, Open};
use undaunted::{Breaker, Policy, PolicyMap, TestClock};

use crate::support::{Log, once, secs};

fn touchy() -> Policy {
    once().breaker(Breaker::consecutive(1, secs(60))).clock(&TestClock::new())
}

fn fail(policy: &Policy) {
    policy.retry_blocking(|| Err::<(), _>("down")).call().unwrap_err();
}

#[test]
fn each_key_has_its_own_guard_and_clones_share_them() {
    let template = touchy();
    let hosts = PolicyMap::<String>::new(template.clone());
    fail(&hosts.clone().get("a"));
    let circuits = [hosts.get("a"), hosts.get("b"), template].map(|p| p.snapshot().circuit);
    assert_eq!(circuits, [Open, Closed, Closed].map(Some));
    assert_eq!(hosts.entries().len(), 2);
}

#[test]
fn a_full_map_keeps_open_circuits_and_policies_in_use() {
    for capacity in [8, 200] {
        let hosts = PolicyMap::new(touchy()).capacity(capacity);
        fail(&hosts.get(&0));
        let _in_use = hosts.get(&1);
        (2..5000).for_each(|host| drop(hosts.get(&host)));
        let kept: Vec<_> = hosts.entries().into_iter().map(|(host, _)| host).collect();
        assert!(kept.len() == capacity && kept.contains(&0) && kept.contains(&1), "{kept:?}");
        assert_eq!(hosts.get(&0).snapshot().circuit, Some(Open));
    }
}

#[test]
fn a_map_full_of_open_circuits_still_takes_a_new_key() {
    let hosts = PolicyMap::new(touchy()).capacity(4);
    (0..100).for_each(|host| fail(&hosts.get(&host)));
    assert_eq!((hosts.entries().len(), hosts.get(&99).snapshot().circuit), (4, Some(Open)));
}

#[test]
fn a_million_hosts_that_fail_once_each_take_bounded_memory() {
    let hosts = PolicyMap::new(once().breaker(Breaker::consecutive(5, secs(60))).name("hosts"));
    let memory = allocation_counter::measure(|| {
        (0..1_000_000).for_each(|host| fail(&hosts.get(&host)));
    });
    assert_eq!(hosts.entries().len(), 1024);
    assert!(memory.bytes_max < 2 << 20, "{memory:?}");
}

#[test]
fn threads_that_race_for_a_new_key_get_the_same_guard() {
    let (making, policies) = (std::sync::Barrier::new(4), Log::new());
    let hosts = PolicyMap::from_fn(move |_: &u8| {
        making.wait();
        touchy()
    });
    std::thread::scope(|threads| {
        (0..4).for_each(|_| _ = threads.spawn(|| policies.push(hosts.get(&7))));
    });
    fail(&hosts.get(&7));
    assert!(policies.take().iter().all(|policy| !policy.is_healthy()));
}

//! Members in this process, each with a connection of its own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use undaunted::{Breaker, CircuitState, Policy, Reason, Verdict};
use undaunted_redis::Store;

use crate::server::{Server, free_port, wait_until};

/// Joins, and returns once the first connection has been made or refused.
pub fn try_join(store: &Store, name: &str, policy: Policy) -> Result<Policy, String> {
    let (tell, told) = mpsc::channel();
    let store = store.clone().quorum(2).timeout(Duration::from_secs(10));
    let store = store.on_connection(move |_, state| _ = tell.send(state.map_err(Clone::clone)));
    let policy = store.join(name, policy).unwrap();
    let state = told.recv_timeout(Duration::from_secs(20)).unwrap();
    state.map(|()| policy).map_err(|error| format!("{error}"))
}

pub fn join(store: &Store, name: &str) -> Policy {
    try_join(store, name, Policy::guarded()).unwrap()
}

pub fn state(policy: &Policy) -> CircuitState {
    policy.circuit().unwrap().state()
}

fn record(policy: &Policy, verdict: Verdict) {
    policy.circuit().unwrap().permit().into_iter().for_each(|permit| permit.record(verdict));
}

/// Two new members fail once each, and are returned to keep the circuit open.
pub fn open_circuit(store: &Store, name: &str) -> [Policy; 2] {
    let failing = [join(store, name), join(store, name)];
    failing.iter().for_each(|policy| record(policy, Verdict::transient()));
    wait_until("the circuit opens", || failing.iter().all(|p| state(p) == CircuitState::Open));
    failing
}

/// A member that made no call is stopped by the others' failures, and let go by their success.
pub fn shares_a_circuit(store: &Store, name: &str) {
    let bystander = join(store, name);
    let [prober, _] = &open_circuit(store, name);
    wait_until("the bystander's circuit opens", || state(&bystander) == CircuitState::Open);
    wait_until("a probe closes it", || {
        record(prober, Verdict::success());
        state(&bystander) == CircuitState::Closed
    });
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    let store = Store::new(&format!("redis://127.0.0.1:{}", free_port())).unwrap();
    let refusal = |store: &Store, name, policy| store.join(name, policy).unwrap_err().to_string();
    let textbook = Policy::new().breaker(Breaker::consecutive(5, Duration::from_secs(1)));

    assert!(refusal(&store, "", Policy::guarded()).contains("name"));
    assert!(refusal(&store, "api", Policy::new()).contains("has no breaker"));
    assert!(refusal(&store, "api", textbook).contains("`Breaker::new`"));
    assert!(refusal(&store.quorum(1), "api", Policy::guarded()).contains("`quorum`"));
}

#[test]
#[ignore = "needs redis-server"]
fn a_circuit_opens_and_closes_for_all() {
    let server = Server::start();
    shares_a_circuit(&Store::new(&server.url()).unwrap(), "pay ments/{eu}");

    let key = "undaunted:fleet:v1:{pay%20ments/%7Beu%7D}";
    assert_eq!(server.query::<Vec<String>>(&["KEYS", "*"]), [key]);
    assert!((1..=60).contains(&server.query::<i64>(&["TTL", key])));
}

#[test]
#[ignore = "needs redis-server"]
fn names_prefixes_and_databases_keep_fleets_apart() {
    let server = Server::start();
    let store = Store::new(&server.url()).unwrap();
    let others = [
        join(&store, "search"),
        join(&store.clone().prefix("staging"), "api"),
        join(&Store::new(&format!("{}/1", server.url())).unwrap(), "api"),
    ];
    let _failing = open_circuit(&store, "api");
    let latecomer = join(&store, "api");
    wait_until("a renewal opens it", || state(&latecomer) == CircuitState::Open);
    assert!(others.iter().all(|policy| state(policy) == CircuitState::Closed));
}

#[test]
#[ignore = "needs redis-server"]
fn a_healthy_member_sends_nothing_and_leaves_when_dropped() {
    let server = Server::start();
    let policy = join(&Store::new(&server.url()).unwrap(), "api");
    server.query::<()>(&["CONFIG", "RESETSTAT"]);
    (0..1000).for_each(|_| record(&policy, Verdict::success()));
    std::thread::sleep(Duration::from_millis(600));
    assert!(!server.query::<String>(&["INFO", "commandstats"]).contains("eval"));

    drop(policy);
    let clients = || server.query::<String>(&["CLIENT", "LIST"]).lines().count();
    wait_until("only the asking connection is left", || clients() == 1);
}

#[test]
#[ignore = "needs redis-server"]
fn an_http_client_joins_with_one_call() {
    let server = Server::start();
    let store = Store::new(&server.url()).unwrap();
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", service.local_addr().unwrap());
    let client = || {
        let impatient =
            Policy::guarded().max_attempts(1).breaker(Breaker::new().max_wait(Duration::ZERO));
        let policy = try_join(&store, "api", impatient).unwrap();
        (undaunted_http::Client::builder().policy(policy.clone()).build().unwrap(), policy)
    };
    let [(first, _), (second, _), (bystander, circuit)] = [client(), client(), client()];
    std::thread::spawn(move || {
        for mut stream in service.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            _ = stream.write_all(b"HTTP/1.1 503 Down\r\nconnection: close\r\n\r\n");
        }
    });

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let get = |client: &undaunted_http::Client| {
        runtime.block_on(client.get(&url).send()).err().map(|error| error.reason())
    };
    assert_ne!(get(&first), Some(Reason::CircuitOpen));
    assert_ne!(get(&second), Some(Reason::CircuitOpen));
    wait_until("the bystander's circuit opens", || state(&circuit) == CircuitState::Open);
    // One request may be its turn to probe.
    wait_until("it sends nothing", || get(&bystander) == Some(Reason::CircuitOpen));
}

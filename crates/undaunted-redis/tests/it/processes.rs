//! Real client processes, a real service and a real store. Each client is this program again.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use undaunted::{Event, Policy};
use undaunted_redis::Store;

use crate::server::{Server, wait_until};

const CLIENT: &str = "UNDAUNTED_TEST_CLIENT";

/// Calls twice a second, far too seldom to trip its own breaker within 2 s.
const CALLING: &str = "calling";
const IDLE: &str = "idle";
/// Every first attempt fails, so it always has something to report.
const SHAKY: &str = "shaky";
/// Every attempt fails, and it calls as often as 25 others.
const SICK: &str = "sick";

fn run_client(settings: &str) -> ! {
    let [role, url, service] = settings.split(' ').collect::<Vec<_>>()[..] else { panic!() };
    let store = Store::new(url).unwrap().on_connection(|_, state| {
        eprintln!("{}", if state.is_ok() { "connected" } else { "lost" });
    });
    let policy = Policy::guarded().max_attempts(if role == SICK { 1 } else { 5 });
    let policy = store.join("api", policy).unwrap().on_event(|event| {
        if let Event::Circuit { to, .. } = event {
            eprintln!("{to}");
        }
    });
    let ask = |first: bool| {
        let mut answer = [0];
        TcpStream::connect(service)?.read_exact(&mut answer)?;
        let fails = answer == [0] || role == SICK || (role == SHAKY && first);
        if fails { Err(io::Error::other("down")) } else { Ok(()) }
    };
    // It ends with the test, however that ends.
    spawn(|| std::process::exit(io::stdin().lines().count() as i32));
    loop {
        sleep(Duration::from_millis(if role == SICK { 20 } else { 500 }));
        if role != IDLE {
            let start = Instant::now();
            let result = policy.retry_blocking_with(|attempt| ask(attempt.number() == 1)).call();
            // Waiting for the store would take its timeout of 2 s.
            let slow = start.elapsed() > Duration::from_millis(1900);
            eprintln!("{}", result.map_or("failed", |()| if slow { "slow" } else { "ok" }));
        }
    }
}

struct Client {
    process: Child,
    lines: Arc<Mutex<Vec<(String, Instant)>>>,
}

impl Client {
    fn start(role: &str, server: &Server, service: SocketAddr) -> Self {
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "processes::an_outage_opens_every_circuit_within_2_s"])
            .args(["--ignored", "--nocapture"])
            .env(CLIENT, format!("{role} {} {service}", server.url()))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (output, lines) = (process.stderr.take().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let heard = Arc::clone(&lines);
        spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                heard.lock().unwrap().push((line, Instant::now()));
            }
        });
        Self { process, lines }
    }

    fn times(&self, said: &str) -> Vec<Instant> {
        self.lines.lock().unwrap().iter().filter(|line| line.0 == said).map(|line| line.1).collect()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        _ = self.process.wait();
    }
}

struct Fleet {
    clients: Vec<Client>,
    server: Server,
    service: SocketAddr,
    is_up: Arc<AtomicBool>,
}

impl Fleet {
    /// Twelve clients, two more than the default quorum.
    fn of(role: &str) -> Self {
        let (listener, is_up) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(true.into()));
        let (server, service) = (Server::start(), listener.local_addr().unwrap());
        let clients = (0..12).map(|_| Client::start(role, &server, service)).collect();
        let fleet = Self { clients, server, service, is_up: Arc::clone(&is_up) };
        spawn(move || {
            for mut stream in listener.incoming().flatten() {
                _ = stream.write_all(&[is_up.load(Relaxed).into()]);
            }
        });
        fleet.all_say("connected", 1);
        fleet
    }

    fn add(&self, role: &str) -> Client {
        let client = Client::start(role, &self.server, self.service);
        wait_until("it connects", || !client.times("connected").is_empty());
        client
    }

    #[track_caller]
    fn all_say(&self, line: &str, times: usize) {
        let done = || self.clients.iter().all(|client| client.times(line).len() >= times);
        wait_until(&format!("all say {line:?} {times} times"), done);
    }

    #[track_caller]
    fn all_make_calls(&self, calls: usize) {
        let most = self.clients.iter().map(|client| client.times("ok").len()).max().unwrap();
        self.all_say("ok", most + calls);
    }

    #[track_caller]
    fn none_said(&self, lines: &[&str]) {
        for line in lines {
            assert!(self.clients.iter().all(|client| client.times(line).is_empty()), "{line}");
        }
    }
}

#[test]
#[ignore = "needs redis-server"]
fn an_outage_opens_every_circuit_within_2_s() {
    if let Ok(settings) = std::env::var(CLIENT) {
        run_client(&settings);
    }
    let mut fleet = Fleet::of(CALLING);
    fleet.all_make_calls(1);
    fleet.clients.push(fleet.add(IDLE));

    let outage = Instant::now();
    fleet.is_up.store(false, Relaxed);
    fleet.all_say("open", 1);
    let took = fleet.clients.iter().map(|client| client.times("open")[0] - outage).max().unwrap();
    println!("the last circuit opened after {took:?}");
    assert!(took < Duration::from_secs(2), "{took:?}");

    fleet.is_up.store(true, Relaxed);
    fleet.all_say("closed", 1);
}

#[test]
#[ignore = "needs redis-server"]
fn one_sick_client_opens_nobodys_circuit() {
    let fleet = Fleet::of(CALLING);
    let sick = fleet.add(SICK);
    wait_until("its own circuit opens", || !sick.times("open").is_empty());
    fleet.all_make_calls(4);
    fleet.none_said(&["open", "failed"]);
    assert!(sick.times("closed").is_empty());
}

#[test]
#[ignore = "needs redis-server"]
fn a_store_that_is_killed_frozen_or_emptied_blocks_and_fails_no_call() {
    let mut fleet = Fleet::of(SHAKY);
    fleet.server.freeze();
    fleet.all_say("lost", 1);
    fleet.server.thaw();
    fleet.all_say("connected", 2);
    fleet.server.kill();
    fleet.all_say("lost", 2);
    fleet.all_make_calls(1);
    fleet.server.restart_empty();
    fleet.all_say("connected", 3);
    fleet.all_make_calls(1);
    fleet.none_said(&["failed", "slow"]);

    fleet.is_up.store(false, Relaxed);
    let idle = fleet.add(IDLE);
    wait_until("the new store opens a circuit", || !idle.times("open").is_empty());
}

#[test]
#[ignore = "needs redis-server"]
fn a_store_that_freezes_in_an_outage_leaves_no_circuit_open() {
    let fleet = Fleet::of(CALLING);
    fleet.is_up.store(false, Relaxed);
    fleet.all_say("open", 1);
    fleet.server.freeze();
    fleet.is_up.store(true, Relaxed);
    fleet.all_say("closed", 1);
    fleet.all_make_calls(1);

    fleet.server.thaw();
    let idle = fleet.add(IDLE);
    fleet.all_make_calls(2);
    fleet.none_said(&["failed"]);
    assert!(idle.times("open").is_empty());
}

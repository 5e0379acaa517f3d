//! A real server on a free loopback port. `REDIS_SERVER` names another program, such as Valkey's.

use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub struct Server {
    pub port: u16,
    process: Child,
    options: Vec<String>,
    dir: TempDir,
}

impl Server {
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// `PORT` among the options stands for the server's port.
    pub fn with(options: &[&str]) -> Self {
        let start = |_| {
            let (port, dir) = (free_port(), TempDir::new().unwrap());
            let options = ["--port", "PORT"].iter().chain(options);
            let options: Vec<_> = options
                .map(|&option| if option == "PORT" { port.to_string() } else { option.into() })
                .collect();
            Some(Self { process: launch(&options, &dir)?, port, options, dir })
        };
        (0..5).find_map(start).expect("the server ends as it starts")
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn query<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection).unwrap()
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    pub fn restart_empty(&mut self) {
        self.kill();
        wait_until("the port is free again", || {
            launch(&self.options, &self.dir).map(|process| self.process = process).is_some()
        });
    }

    pub fn freeze(&self) {
        self.signal("-STOP");
    }

    pub fn thaw(&self) {
        self.signal("-CONT");
    }

    fn signal(&self, signal: &str) {
        let id = self.process.id().to_string();
        assert!(Command::new("kill").args([signal, &id]).status().unwrap().success());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// `None` if it ends at once, as it does when another test has just taken its port. For the same
/// reason only its log can show that it listens.
fn launch(options: &[String], dir: &TempDir) -> Option<Child> {
    let program = std::env::var("REDIS_SERVER").unwrap_or_else(|_| "redis-server".into());
    let log = dir.path().join("log");
    let mut process = Command::new(&program)
        .args(["--bind", "127.0.0.1", "--save", ""])
        .args(options)
        .current_dir(dir)
        .stdout(fs::File::create(&log).unwrap())
        .spawn()
        .unwrap_or_else(|error| panic!("cannot start {program}: {error}"));
    let is_ready = || fs::read_to_string(&log).unwrap().contains("Ready to accept connections");
    wait_until("the server listens", || is_ready() || process.try_wait().unwrap().is_some());
    is_ready().then_some(process)
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(20), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

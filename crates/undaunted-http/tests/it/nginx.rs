//! The default policy against a real server.
#![cfg(unix)]

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use undaunted_http::Client;

use crate::server::{ClosedPort, noise};
use crate::support::*;

struct Nginx {
    root: tempfile::TempDir,
    address: SocketAddr,
    process: Child,
}

impl Nginx {
    fn start(location: &str, file: &[u8]) -> Self {
        let (root, address) = (tempfile::tempdir().unwrap(), ClosedPort::new().address());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary.map(|kind| format!("{kind}_temp_path temporary;")).concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{
                 {temporary}
                 log_format brief '$status $http_range';
                 access_log access.log brief;
                 limit_req_zone $binary_remote_addr zone=all:1m rate=100r/s;
                 limit_req_status 429;
                 server {{ listen {address}; root .; location / {{ {location} }} }}
             }}"
        );
        fs::write(root.path().join("nginx.conf"), config).unwrap();
        fs::write(root.path().join("file"), file).unwrap();
        Self { process: spawn(root.path(), address), root, address }
    }

    fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    fn client(&self) -> Client {
        let builder = Client::builder().reqwest(loopback);
        builder.base_url(format!("http://{}", self.address)).build().unwrap()
    }

    /// The number of log lines that start with `start`, once there are `at_least` of them. A line
    /// is written after its response, so it can lag.
    fn logged(&self, start: &str, at_least: usize) -> usize {
        let count = || {
            let log = fs::read_to_string(self.root.path().join("access.log")).unwrap();
            log.lines().filter(|line| line.starts_with(start)).count()
        };
        wait_for(start, || count() >= at_least);
        count()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(root: &std::path::Path, address: SocketAddr) -> Child {
    // Debian installs it outside an ordinary user's PATH.
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default());
    let mut nginx = Command::new("nginx");
    nginx.env("PATH", path).arg("-p").arg(root).args(["-c", "nginx.conf", "-e", "error.log"]);
    let process = nginx.spawn().expect("nginx is installed");
    wait_for("nginx to listen", || TcpStream::connect(address).is_ok());
    process
}

fn wait_for(what: &str, done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(20), "waited in vain for {what}");
        std::thread::sleep(ms(10));
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_batch_completes_under_limit_req() {
    let nginx = Nginx::start("limit_req zone=all burst=20 nodelay;", b"item");
    let client = nginx.client();
    let calls = (0..300).map(|_| client.get("file").send_text());
    for result in futures_util::future::join_all(calls).await {
        assert_eq!(result.unwrap(), "item");
    }
    assert_eq!(nginx.logged("200", 300), 300);
    let refused = nginx.logged("429", 1);
    assert!(refused < 600, "{refused} requests were refused");
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_download_survives_nginx_being_killed_and_restarted() {
    let file = noise(1, 24 << 20);
    let mut nginx = Nginx::start("limit_rate 12m;", &file);
    let path = nginx.root.path().join("copy");
    let (progress, mut received) = tokio::sync::watch::channel(0);
    let request =
        nginx.client().get("file").on_progress(move |now| _ = progress.send(now.received()));
    let download = tokio::spawn(request.download_to(path.clone()));

    received.wait_for(|&bytes| bytes > 1 << 20).await.unwrap();
    nginx.kill();
    tokio::time::sleep(ms(400)).await;
    nginx.process = spawn(nginx.root.path(), nginx.address);

    download.await.unwrap().unwrap();
    assert!(fs::read(path).unwrap() == file);
    assert_eq!((nginx.logged("206 bytes=", 1), nginx.logged("200", 0)), (1, 0));
}

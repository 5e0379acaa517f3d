//! Serves a policy's metrics to Prometheus while it calls a service that fails now and then.
//!
//! ```console
//! $ cargo run -p undaunted --features metrics --example prometheus -- 127.0.0.1:9000
//! $ curl 127.0.0.1:9000/metrics
//! ```

use std::error::Error;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use metrics_exporter_prometheus::PrometheusBuilder;
use undaunted::Policy;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1);
    let address: SocketAddr = address.as_deref().unwrap_or("127.0.0.1:9000").parse()?;
    PrometheusBuilder::new()
        .with_http_listener(address)
        .set_buckets(&[0.1, 0.3, 1.0, 3.0, 10.0])?
        .install()?;
    println!("serving http://{address}/metrics; stop with Ctrl-C");

    let catalog = Policy::guarded().name("catalog").metrics();
    let start = Instant::now();
    loop {
        tokio::spawn(catalog.clone().into_retry(move || price(start)));
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Fails one call in ten, and every call for 5 s out of 20.
async fn price(start: Instant) -> Result<u32, &'static str> {
    let is_down = start.elapsed().as_secs() % 20 >= 15;
    if is_down || fastrand::u8(..10) == 0 { Err("unavailable") } else { Ok(7) }
}

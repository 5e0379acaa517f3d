//! The layer, tested through its public API.

#[expect(dead_code, reason = "it serves the HTTP client's tests too")]
#[path = "../../../undaunted-http/tests/it/server.rs"]
mod server;

mod generic;
mod grpc;
mod http;
mod replay;

use std::time::Duration;

use undaunted::{Backoff, Policy};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Three attempts, with no waits of its own.
fn quick() -> Policy {
    Policy::new().max_attempts(3).backoff(Backoff::none())
}

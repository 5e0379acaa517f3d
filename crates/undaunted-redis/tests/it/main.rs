//! The tests that are ignored by default start their own `redis-server` on loopback.

mod records;
#[allow(dead_code)]
mod server;
mod urls;

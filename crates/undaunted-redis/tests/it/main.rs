//! The tests that are ignored by default start their own `redis-server` on loopback.

mod connections;
mod fleet;
mod processes;
mod records;
mod scripts;
mod server;
mod urls;

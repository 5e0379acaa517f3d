//! The client against real sockets on loopback. Each test counts what its server received.

mod server;
mod support;

mod adapters;
mod downloads;
mod faults;
mod hedging;
mod http2;
mod nginx;
mod redirects;
mod requests;
mod resending;
mod responses;
mod rules;
mod tls;
mod uploads;

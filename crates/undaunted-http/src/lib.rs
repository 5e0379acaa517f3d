//! An HTTP client that retries what is safe to retry, and nothing else.
//!
//! ```no_run
//! # async fn run() -> Result<(), undaunted_http::Error> {
//! let client = undaunted_http::Client::builder().base_url("https://api.example.com/v1").build()?;
//!
//! let users: Vec<String> = client.get("/users").send_json().await?;
//! let id: u64 = client.post("/orders").json(&["tea"]).idempotency_key("o-17").send_json().await?;
//! client.get("/exports/big.tar").download_to("big.tar").await?;
//! # Ok(()) }
//! ```
//!
//! With no settings it backs off, waits as long as the server asks, resumes downloads, and keeps a
//! retry budget, a circuit breaker and a pacer for each origin. A `POST` that the server may have
//! acted on is not repeated unless it has an idempotency key, and the [`Error`] says so.
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `client` | yes | [`Client`] and [`classify`], on reqwest |
//! | `rustls` | yes | HTTPS |
//! | `tracing` | yes | the engine's log of retries |
//! | `blocking` | no | the client for programs that are not async |
//! | `middleware` | no | `RetryMiddleware`, for `reqwest-middleware` |
//! | `hyper` | with `client` | [`rules::Fault::of`] |
//!
//! With no features, the crate is just [`rules`].
#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod rules;

#[cfg(feature = "client")]
mod client;
#[cfg(feature = "client")]
pub use client::*;

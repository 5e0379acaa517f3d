//! A [tower](https://docs.rs/tower) layer that runs each request under an [`undaunted::Policy`].
//!
//! One [`RetryLayer`] gives retries, timeouts, a retry budget, a circuit breaker, pacing and
//! hedging, in an order that cannot be got wrong. Its future is not boxed.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), tower::BoxError> {
//! # async fn look_up(id: u32) -> std::io::Result<u32> { Ok(id) }
//! use tower::{ServiceBuilder, ServiceExt};
//! use undaunted::{Policy, classify_io};
//! use undaunted_tower::RetryLayer;
//!
//! let layer = RetryLayer::idempotent(Policy::guarded()).classify(classify_io);
//! let user = ServiceBuilder::new().layer(layer).service_fn(look_up).oneshot(7).await?;
//! # Ok(()) }
//! ```
//!
//! The constructor says which requests may be sent again:
//!
//! | Constructor | Feature | Sent again |
//! |---|---|---|
//! | [`RetryLayer::http`] | `http`, on by default | what HTTP allows |
//! | `RetryLayer::grpc` | `grpc` | methods that you name, and calls that never left |
//! | [`RetryLayer::idempotent`] | | every request |
//! | [`RetryLayer::copying`] | | each request that your function copies |
#![cfg_attr(docsrs, feature(doc_cfg))]

mod future;
mod generic;
#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "http")]
mod http;
mod layer;
mod protocol;
#[cfg(feature = "http")]
mod replay;

pub use future::ResponseFuture;
pub use generic::{Cloned, Generic};
#[cfg(feature = "grpc")]
pub use grpc::{Grpc, classify_grpc};
#[cfg(feature = "http")]
pub use http::{Http, Streamed};
pub use layer::{RetryLayer, RetryService};
#[cfg(feature = "http")]
pub use replay::Replay;
#[cfg(feature = "http")]
pub use undaunted_http::rules::Idempotent;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// How a call ended without a response. Its [`last`](undaunted::Error::last) is the inner
/// service's error, boxed as in tower's own layers.
pub type Error = undaunted::Error<BoxError>;

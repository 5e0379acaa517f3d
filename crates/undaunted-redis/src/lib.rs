//! Circuits that a fleet of machines shares through Redis or Valkey.
//!
//! A client that seldom calls learns little from its own failures. In a fleet it learns from
//! everyone's, and the store is never on the path of a call.
//!
//! ```no_run
//! # async fn charge() -> std::io::Result<()> { Ok(()) }
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use undaunted::Policy;
//! use undaunted_redis::Store;
//!
//! let store = Store::new("redis://cache.internal")?;
//! let payments = store.join("payments", Policy::guarded())?;
//!
//! payments.retry(|| charge()).await?;
//! # Ok(()) }
//! ```
#![cfg_attr(docsrs, feature(doc_cfg))]

mod error;
mod fleet;
mod key;
mod record;
mod store;
#[cfg(feature = "rustls")]
mod tls;

pub use error::Error;
pub use record::Records;
pub use store::Store;

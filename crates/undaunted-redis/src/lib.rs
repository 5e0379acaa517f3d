//! Circuits that a fleet of machines shares through Redis or Valkey.
#![cfg_attr(docsrs, feature(doc_cfg))]

mod error;
mod key;
mod record;
mod store;

pub use error::Error;
pub use record::Records;
pub use store::Store;

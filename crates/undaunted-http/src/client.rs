//! Everything that stands on reqwest.

#[cfg(feature = "blocking")]
pub mod blocking;
pub mod classify;
#[cfg(feature = "middleware")]
mod middleware;

mod builder;
mod call;
mod download;
mod handle;
mod request;

mod hooks;
mod hop;
mod policies;
mod redirect;
mod transport;

mod body;
mod idle;
mod multipart;
mod response;

mod address;
mod error;
mod failure;
mod headers;
mod secrets;

pub use body::Body;
pub use builder::ClientBuilder;
pub use download::Progress;
pub use error::Error;
pub use failure::{ErrorKind, Failure};
pub use handle::Client;
#[cfg(feature = "middleware")]
pub use middleware::RetryMiddleware;
pub use multipart::Multipart;
pub use request::RequestBuilder;
pub use response::Response;
pub use {http, reqwest};

//! What HTTP allows a retrying client to do, stated on the types of the `http` crate.
//!
//! Nothing here needs reqwest or a runtime. The client, the middleware and `undaunted-tower` all
//! decide with these rules, and so can a client of your own:
//!
//! ```
//! use http::{HeaderMap, Method, StatusCode};
//! use undaunted::Verdict;
//! use undaunted_http::rules::{Delivery, Fault};
//!
//! let headers = HeaderMap::new();
//! let delivery = Delivery::new(&Method::POST, &headers);
//!
//! delivery.sending();
//! assert_eq!(delivery.failed(Fault::Connect), Verdict::transient());
//! assert!(!delivery.may_have_applied());
//!
//! delivery.sending();
//! assert_eq!(delivery.answered(StatusCode::BAD_GATEWAY, &headers), Verdict::fatal());
//! assert!(delivery.may_have_applied());
//! ```

mod delivery;
mod fault;
mod status;
mod wait;

pub use delivery::{Delivery, Idempotent};
pub use fault::Fault;
pub use status::status_verdict;
pub use wait::{server_wait, with_server_wait};

/// A header's first value without the spaces around it, if it is text.
pub(crate) fn header_text(
    headers: &http::HeaderMap,
    name: impl http::header::AsHeaderName,
) -> Option<&str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

pub(crate) fn header_date(
    headers: &http::HeaderMap,
    name: impl http::header::AsHeaderName,
) -> Option<std::time::SystemTime> {
    httpdate::parse_http_date(header_text(headers, name)?).ok()
}

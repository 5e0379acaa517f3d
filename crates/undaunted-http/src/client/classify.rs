//! Classifiers for plain reqwest inside [`undaunted::retry`].
//!
//! A result does not say which method it answers, so the choice of classifier does.
//!
//! ```no_run
//! # async fn run(client: reqwest::Client) -> Result<(), Box<dyn std::error::Error>> {
//! use undaunted::retry;
//! use undaunted_http::classify;
//!
//! let url = "https://api.example.com/orders";
//! let list = retry(|| client.get(url).send()).classify_result(classify::idempotent).await?;
//! let created = retry(|| client.post(url).body("order").send())
//!     .classify_result(classify::non_idempotent(url))
//!     .await?;
//! # Ok(()) }
//! ```
//!
//! As with reqwest alone, a final answer is returned in `Ok` whatever its status, and an error
//! prints its whole URL.

use http::{HeaderMap, StatusCode};
use reqwest::Response;
use undaunted::Verdict;
use url::{Position, Url};

use crate::rules::{Fault, status_verdict};

/// For a request that is safe to repeat: an idempotent method, or one with an idempotency key.
pub fn idempotent(result: &reqwest::Result<Response>) -> Verdict {
    match result {
        Ok(response) => status_verdict(response.status(), response.headers()),
        Err(error) => match error.status() {
            Some(status) => status_verdict(status, &HeaderMap::new()),
            None => Fault::of(error).verdict(),
        },
    }
}

/// For any other request to `url`, query included. It is retried only on a 429 from that URL.
///
/// reqwest follows redirects by itself, so any other failure, even one to connect, may come from a
/// later hop, after the first was applied.
pub fn non_idempotent(url: impl AsRef<str>) -> impl Fn(&reqwest::Result<Response>) -> Verdict {
    let own = Url::parse(url.as_ref()).ok();
    move |result| {
        let answer = match result {
            Ok(response) => Some((response.status(), response.url())),
            Err(error) => error.status().zip(error.url()),
        };
        match own.as_ref().zip(answer) {
            Some((own, (status, from))) if is_own_429(own, status, from) => idempotent(result),
            _ => idempotent(result).without_retry(),
        }
    }
}

pub(crate) fn is_own_429(own: &Url, status: StatusCode, from: &Url) -> bool {
    let place = Position::BeforeHost..Position::AfterQuery;
    status == StatusCode::TOO_MANY_REQUESTS
        && own.scheme() == from.scheme()
        && own[place.clone()] == from[place]
}

//! What a response's status and headers say about the server.

use http::{HeaderMap, StatusCode};
use undaunted::Verdict;

use super::header_text;
use super::wait::{retry_after, server_wait};

/// The verdict on a response to a request that is safe to repeat, with the server's wait attached.
/// For any other request, ask [`Delivery::answered`](super::Delivery::answered).
///
/// | Response | Verdict |
/// |---|---|
/// | below 400 | success |
/// | 429; 403 with a wait | throttled |
/// | 408; 5xx except 501 and 505 | transient |
/// | any other | permanent |
///
/// From 400 up, `x-should-retry` or `stripe-should-retry` overrides the status.
pub fn status_verdict(status: StatusCode, headers: &HeaderMap) -> Verdict {
    if status.as_u16() < 400 {
        return Verdict::success();
    }
    let (wait, told) = (server_wait(headers), should_retry(headers));
    let verdict = match status.as_u16() {
        429 => Verdict::throttled(),
        403 if wait.is_some() => Verdict::throttled(),
        408 | 500 | 502..=504 | 506..=599 => Verdict::transient(),
        _ if told == Some(true) => Verdict::transient(),
        _ => return Verdict::permanent(),
    };
    let verdict = wait.map_or(verdict, |wait| verdict.after(wait));
    if told == Some(false) { verdict.without_retry() } else { verdict }
}

/// Whether the server declined the request without acting on it. A bare 503 promises nothing: a
/// proxy sends one when its upstream dies in mid-request, too.
pub(super) fn turned_away(status: StatusCode, headers: &HeaderMap) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS
        || (status == StatusCode::SERVICE_UNAVAILABLE && retry_after(headers).is_some())
}

pub(super) fn should_retry(headers: &HeaderMap) -> Option<bool> {
    ["x-should-retry", "stripe-should-retry"]
        .into_iter()
        .find_map(|name| header_text(headers, name)?.to_ascii_lowercase().parse().ok())
}

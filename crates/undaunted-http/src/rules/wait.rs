//! How long a server asks its caller to wait.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};
use undaunted::Verdict;

use super::{header_date, header_text};

/// A reset from here up is a point in time (September 2001 or later), not a span of 31 years.
const EPOCH_SECONDS: f64 = 1e9;
const EPOCH_MILLIS: f64 = 1e12;

/// The wait that a response asks for, if it states one.
///
/// The first of these that holds a usable value wins:
///
/// 1. `retry-after-ms`;
/// 2. `Retry-After`, in seconds (decimals too) or as an HTTP date;
/// 3. `RateLimit`, `RateLimit-Reset` or `x-ratelimit-reset`, when the remaining quota is 0.
///
/// A point in time is measured against the response's `Date`, so that a wrong local clock does no
/// harm. Junk, a negative number and a time in the past are no wait.
///
/// ```
/// # use std::time::Duration;
/// let mut headers = http::HeaderMap::new();
/// headers.insert("retry-after", "1.5".parse().unwrap());
/// assert_eq!(undaunted_http::rules::server_wait(&headers), Some(Duration::from_millis(1500)));
/// ```
pub fn server_wait(headers: &HeaderMap) -> Option<Duration> {
    retry_after(headers)
        .or_else(|| spent_quotas(headers))
        .or_else(|| quota_reset(headers, "ratelimit-remaining", "ratelimit-reset"))
        .or_else(|| quota_reset(headers, "x-ratelimit-remaining", "x-ratelimit-reset"))
}

/// A verdict of your own, with the response's [wait](server_wait) if it asks for a retry and names
/// no wait itself.
pub fn with_server_wait(verdict: Verdict, headers: &HeaderMap) -> Verdict {
    let is_open = verdict.is_retried() && verdict.hint().is_none();
    is_open.then(|| server_wait(headers)).flatten().map_or(verdict, |wait| verdict.after(wait))
}

/// A wait that the server attached to this answer, as opposed to the state of a quota.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number_in = |name: &str| header_text(headers, name).and_then(number);
    let stated = number_in("retry-after-ms").map(|millis| millis / 1e3);
    match stated.or_else(|| number_in("retry-after")) {
        Some(stated) => Some(seconds(stated)),
        None => until(header_date(headers, RETRY_AFTER)?.duration_since(UNIX_EPOCH).ok()?, headers),
    }
}

/// The IETF drafts have spelt `RateLimit` in two ways: `limit=100, remaining=0, reset=30`, and a
/// list of quotas such as `"minute";r=0;t=30, "day";r=5;t=900`. Every spent quota must recover.
fn spent_quotas(headers: &HeaderMap) -> Option<Duration> {
    let lines = headers.get_all("ratelimit").into_iter().filter_map(|line| line.to_str().ok());
    let quotas = lines.flat_map(|line| {
        let listed = line.split(',').map(|quota| (quota, "r", "t"));
        listed.chain([(line, "remaining", "reset")])
    });
    quotas
        .filter(|(quota, remaining, _)| parameter(quota, remaining) == Some(0.0))
        .filter_map(|(quota, _, reset)| reset_wait(parameter(quota, reset)?, headers))
        .max()
}

fn parameter(list: &str, name: &str) -> Option<f64> {
    let mut pairs = list.split([',', ';']).filter_map(|pair| pair.split_once('='));
    number(pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?.1.trim())
}

fn quota_reset(headers: &HeaderMap, remaining: &str, reset: &str) -> Option<Duration> {
    if number(header_text(headers, remaining)?)? != 0.0 {
        return None;
    }
    reset_wait(number(header_text(headers, reset)?)?, headers)
}

fn reset_wait(reset: f64, headers: &HeaderMap) -> Option<Duration> {
    match reset {
        EPOCH_MILLIS.. => until(seconds(reset / 1e3), headers),
        EPOCH_SECONDS.. => until(seconds(reset), headers),
        _ => Some(seconds(reset)),
    }
}

fn until(since_epoch: Duration, headers: &HeaderMap) -> Option<Duration> {
    let now = header_date(headers, DATE).unwrap_or_else(SystemTime::now);
    since_epoch.checked_sub(now.duration_since(UNIX_EPOCH).ok()?)
}

/// Digits and a decimal point only: Rust's parser would also take `+1`, `1e9`, `inf` and `nan`.
fn number(text: &str) -> Option<f64> {
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.').then(|| text.parse().ok())?
}

fn seconds(count: f64) -> Duration {
    Duration::try_from_secs_f64(count).unwrap_or(Duration::MAX)
}

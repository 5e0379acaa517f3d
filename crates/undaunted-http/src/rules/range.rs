//! What it takes to continue a body from the middle: RFC 9110, sections 13.1.5 and 14.4.

use std::time::Duration;

use http::header::{CONTENT_ENCODING, CONTENT_RANGE, DATE, ETAG, LAST_MODIFIED};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{header_date, header_text};

/// The part of a body that a 206 response carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentRange {
    /// The offset of the first byte.
    pub start: u64,
    /// The offset after the last byte. It is above `start`, and not above `total`.
    pub end: u64,
    /// The length of the whole body, if the server knows it.
    pub total: Option<u64>,
}

impl ContentRange {
    /// Reads `Content-Range`. A value that is malformed or contradicts itself gives `None`.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let (unit, rest) = header_text(headers, CONTENT_RANGE)?.split_once(' ')?;
        let (range, total) = rest.split_once('/')?;
        let (first, last) = range.split_once('-')?;
        let (start, end) = (offset(first)?, offset(last)?.checked_add(1)?);
        let total = if total == "*" { None } else { Some(offset(total)?) };
        let sound = start < end && total.is_none_or(|total| end <= total);
        (unit.eq_ignore_ascii_case("bytes") && sound).then_some(Self { start, end, total })
    }
}

fn offset(text: &str) -> Option<u64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// A strong validator: proof that two responses carry the same bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Validator {
    name: HeaderName,
    value: HeaderValue,
}

impl Validator {
    /// The validator by which a response can be resumed: a strong `ETag` or, when there is no
    /// `ETag` at all, a `Last-Modified` at least a second before `Date`. An encoded body has none,
    /// since ranges count encoded bytes and an encoder need not repeat its output.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let (name, strong) = if headers.contains_key(ETAG) {
            (ETAG, header_text(headers, ETAG)?.starts_with('"'))
        } else {
            let modified = header_date(headers, LAST_MODIFIED)?;
            let age = header_date(headers, DATE)?.duration_since(modified).ok()?;
            (LAST_MODIFIED, age >= Duration::from_secs(1))
        };
        let value = headers.get(&name)?.clone();
        (strong && is_unencoded(headers)).then_some(Self { name, value })
    }

    /// The value for `If-Range`.
    pub fn if_range(&self) -> &HeaderValue {
        &self.value
    }

    /// Whether a later response is of the same bytes. A server may ignore `If-Range`, so a 206
    /// proves nothing by itself.
    pub fn matches(&self, headers: &HeaderMap) -> bool {
        headers.get(&self.name) == Some(&self.value) && is_unencoded(headers)
    }
}

fn is_unencoded(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(CONTENT_ENCODING).into_iter();
    codings.all(|coding| coding.as_bytes().eq_ignore_ascii_case(b"identity"))
}

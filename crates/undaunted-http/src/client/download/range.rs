//! What it takes to continue a body from the middle: RFC 9110, sections 13.1.5 and 14.4.

use std::time::Duration;

use http::header::{CONTENT_ENCODING, CONTENT_RANGE, DATE, ETAG, LAST_MODIFIED};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::rules::{header_date, header_text};

/// The part of a body that a 206 response carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ContentRange {
    /// The offset of the first byte.
    pub(super) start: u64,
    /// The offset after the last byte. It is above `start`, and not above `total`.
    pub(super) end: u64,
    /// The length of the whole body, if the server knows it.
    pub(super) total: Option<u64>,
}

impl ContentRange {
    /// Reads `Content-Range`. A value that is malformed or contradicts itself gives `None`.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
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
pub(super) struct Validator {
    name: HeaderName,
    value: HeaderValue,
}

impl Validator {
    /// The validator by which a response can be resumed: a strong `ETag` or, when there is no
    /// `ETag` at all, a `Last-Modified` at least a second before `Date`. An encoded body has none,
    /// since ranges count encoded bytes and an encoder need not repeat its output.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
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
    pub(super) fn if_range(&self) -> &HeaderValue {
        &self.value
    }

    /// Whether a later response is of the same bytes. A server may ignore `If-Range`, so a 206
    /// proves nothing by itself.
    pub(super) fn matches(&self, headers: &HeaderMap) -> bool {
        headers.get(&self.name) == Some(&self.value) && is_unencoded(headers)
    }
}

fn is_unencoded(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(CONTENT_ENCODING).into_iter();
    codings.all(|coding| coding.as_bytes().eq_ignore_ascii_case(b"identity"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    type Headers<'a> = &'a [(&'static str, &'a str)];

    const DATE: (&str, &str) = ("date", "Sun, 06 Nov 1994 08:49:07 GMT");

    fn headers(pairs: Headers) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn content_range_must_be_sound() {
        let read = |text| ContentRange::of(&headers(&[("content-range", text)]));
        assert_eq!(read("bytes 5-9/10"), Some(ContentRange { start: 5, end: 10, total: Some(10) }));
        assert_eq!(read("Bytes 0-0/*"), Some(ContentRange { start: 0, end: 1, total: None }));
        let overflow = "bytes 0-18446744073709551615/*";
        for text in
            ["bytes 5-10/10", "bytes 6-5/10", "bytes */10", "items 0-1/2", "bytes +0-1/2", overflow]
        {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn only_a_strong_validator_of_an_unencoded_body_counts() {
        let strong = |pairs: Headers| Validator::of(&headers(pairs)).is_some();
        let old = ("last-modified", "Sun, 06 Nov 1994 08:49:06 GMT");
        assert!(strong(&[("etag", "\"a\"")]));
        assert!(strong(&[old, DATE]));
        assert!(!strong(&[old]));
        assert!(!strong(&[("last-modified", DATE.1), DATE]));
        assert!(!strong(&[("etag", "W/\"a\""), old, DATE]));
        assert!(!strong(&[("etag", "\"a\""), ("content-encoding", "gzip")]));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1500,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_content_range_is_sound_or_refused(
            bytes in prop_oneof![
                3 => r"bytes ([0-9]{0,21}-[0-9]{0,21}|\*)/([0-9]{0,21}|\*)".prop_map(String::into_bytes),
                1 => prop::collection::vec(prop_oneof![32..127u8, 128..=255u8], 0..40),
            ],
            validator in prop::sample::select(vec![ETAG, LAST_MODIFIED]),
        ) {
            let (mut headers, value) = (headers(&[DATE]), HeaderValue::from_bytes(&bytes).unwrap());
            headers.extend([(CONTENT_RANGE, value.clone()), (validator, value)]);
            prop_assert!(Validator::of(&headers).is_none() || bytes.trim_ascii().starts_with(b"\""));
            if let Some(ContentRange { start, end, total }) = ContentRange::of(&headers) {
                prop_assert!(start < end && end <= total.unwrap_or(u64::MAX));
            }
        }

        #[test]
        fn a_stated_range_is_read_back(start: u32, more: u32) {
            let (start, last) = (u64::from(start), u64::from(start) + u64::from(more));
            let text = format!("bytes {start}-{last}/*");
            let range = ContentRange::of(&headers(&[("content-range", &text)]));
            prop_assert_eq!(range, Some(ContentRange { start, end: last + 1, total: None }));
        }
    }
}

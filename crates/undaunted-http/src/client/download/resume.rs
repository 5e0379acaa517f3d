//! Where in the body a response starts, and whether it can be trusted to continue the last one.

use http::header::{IF_RANGE, RANGE};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::range::{ContentRange, Validator};
use crate::Response;

/// What is known of the body being downloaded.
#[derive(Default)]
pub(super) struct Resume {
    /// Without one, the next attempt starts from the beginning.
    validator: Option<Validator>,
    pub(super) total: Option<u64>,
    /// A validator holds for one resource only. Mirrors and signed links keep the path.
    path: String,
}

/// What a response is, to a download that holds some bytes already.
pub(super) enum Start {
    /// The body from its first byte.
    Over,
    /// The rest of the same body, after `skip` bytes that are held already.
    Continue { skip: u64 },
    /// A part that may belong to another body.
    Unusable,
}

impl Resume {
    /// The headers that ask for what follows `held` bytes. Empty if that would not be safe.
    pub(super) fn headers(&self, held: u64, path: &str) -> HeaderMap {
        let Some(validator) = self.validator.as_ref().filter(|_| held > 0 && path == self.path)
        else {
            return HeaderMap::new();
        };
        // With no known total, `held` may be the end. Asking from the byte before it gets a 206
        // that states the total and the validator, where asking from the end gets a bare 416.
        let from = if self.total.is_some() { held } else { held - 1 };
        let range = HeaderValue::try_from(format!("bytes={from}-")).expect("digits are valid");
        HeaderMap::from_iter([(RANGE, range), (IF_RANGE, validator.if_range().clone())])
    }

    /// Judges a successful response to a request that was `resuming`, or else asked for everything.
    pub(super) fn start(&mut self, response: &Response, held: u64, resuming: bool) -> Start {
        if self.path != response.url().path() {
            *self = Self { path: response.url().path().into(), ..Self::default() };
        }
        let (headers, length) = (response.headers(), response.content_length());
        let known = self.validator.take().filter(|validator| validator.matches(headers));
        match response.status() {
            StatusCode::PARTIAL_CONTENT => self.start_part(headers, length, held, known),
            // Some servers send the part that was asked for, and call it a 200.
            StatusCode::OK if resuming && ContentRange::of(headers).is_some() => {
                self.start_part(headers, length, held, known)
            }
            StatusCode::OK => {
                let earlier = self.total.filter(|_| known.is_some());
                (self.validator, self.total) = (Validator::of(headers), length.or(earlier));
                let resized = earlier.is_some() && earlier != self.total;
                if resuming && resized { Start::Unusable } else { Start::Over }
            }
            _ if resuming => Start::Unusable,
            _ => self.start_alone(length),
        }
    }

    /// Starts a body that cannot be resumed.
    pub(super) fn start_alone(&mut self, length: Option<u64>) -> Start {
        (self.validator, self.total) = (None, length);
        Start::Over
    }

    /// `known` is the earlier validator, if this response has it too.
    fn start_part(
        &mut self,
        headers: &HeaderMap,
        length: Option<u64>,
        held: u64,
        known: Option<Validator>,
    ) -> Start {
        let Some(ContentRange { start, end, total }) = ContentRange::of(headers) else {
            return Start::Unusable;
        };
        // Without a total, nothing shows that a part reaches the end of the body.
        let Some(total) = total.or(self.total.filter(|_| known.is_some())) else {
            return Start::Unusable;
        };
        if end > total || length.is_some_and(|length| length != end - start) {
            Start::Unusable
        } else if known.is_some()
            && self.total.is_none_or(|earlier| earlier == total)
            && (start..=total).contains(&held)
        {
            (self.validator, self.total) = (known, Some(total));
            Start::Continue { skip: held - start }
        } else if start == 0 {
            (self.validator, self.total) = (Validator::of(headers), Some(total));
            Start::Over
        } else {
            Start::Unusable
        }
    }
}

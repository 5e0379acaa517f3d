//! Where in the body a response starts, and whether it can be trusted to continue the last one.

use http::header::{IF_RANGE, RANGE};
use http::{HeaderMap, HeaderValue, StatusCode};

use crate::rules::{ContentRange, Validator};

/// What is known of the body being downloaded.
#[derive(Default)]
pub(super) struct Resume {
    /// Without one, the next attempt starts from the beginning.
    validator: Option<Validator>,
    pub(super) total: Option<u64>,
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
    pub(super) fn headers(&self, held: u64) -> HeaderMap {
        let Some(validator) = self.validator.as_ref().filter(|_| held > 0) else {
            return HeaderMap::new();
        };
        // With no known total, `held` may be the end. Asking from the byte before it gets a 206
        // that states the total and the validator, where asking from the end gets a bare 416.
        let from = if self.total.is_some() { held } else { held - 1 };
        let range = HeaderValue::try_from(format!("bytes={from}-")).expect("digits are valid");
        HeaderMap::from_iter([(RANGE, range), (IF_RANGE, validator.if_range().clone())])
    }

    /// Judges a successful response. `length` is that of the response's own body.
    pub(super) fn start(
        &mut self,
        status: StatusCode,
        headers: &HeaderMap,
        length: Option<u64>,
        held: u64,
    ) -> Start {
        if status != StatusCode::PARTIAL_CONTENT {
            let validator = Validator::of(headers).filter(|_| status == StatusCode::OK);
            *self = Self { validator, total: length };
            return Start::Over;
        }
        let known = self.validator.take().filter(|validator| validator.matches(headers));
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
            *self = Self { validator: known, total: Some(total) };
            Start::Continue { skip: held - start }
        } else if start == 0 {
            *self = Self { validator: Validator::of(headers), total: Some(total) };
            Start::Over
        } else {
            Start::Unusable
        }
    }
}

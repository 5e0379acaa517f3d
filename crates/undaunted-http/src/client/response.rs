//! A response whose body has yet to be read.

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, Stream};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, Method, StatusCode, Version};
use mime_guess::mime::{CHARSET, Mime};
use serde::de::DeserializeOwned;
use undaunted::Verdict;
use url::Url;

use super::idle::Idle;
use super::{Error, ErrorKind, Failure, address, secrets};
use crate::rules::Fault;

/// How much of an error's body is kept.
pub(crate) const ERROR_BODY_SIZE: usize = 64 * 1024;
/// An explanation that trickles in must not hold up the retry.
pub(crate) const ERROR_BODY_TIME: Duration = Duration::from_secs(5);

/// A 2xx response, with its body still to come.
///
/// The call is over by now, so a body that breaks is not retried. To have it retried, use
/// [`send_json`](crate::RequestBuilder::send_json) and its kin, or a download.
pub struct Response {
    inner: reqwest::Response,
    method: Method,
    idle: Idle,
    max_size: usize,
    length: Option<u64>,
    received: u64,
    /// Bytes that were taken from `inner` and handed back.
    unread: Bytes,
    pub(crate) attempts: u32,
}

impl Response {
    pub(crate) fn new(
        inner: reqwest::Response,
        method: Method,
        idle: Idle,
        max_size: usize,
    ) -> Self {
        let bodiless = method == Method::HEAD || matches!(inner.status().as_u16(), 204 | 304);
        let length = if bodiless { Some(0) } else { inner.content_length() };
        Self {
            inner,
            method,
            idle,
            max_size,
            length,
            received: 0,
            unread: Bytes::new(),
            attempts: 1,
        }
    }

    /// The status.
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &Url {
        self.inner.url()
    }

    /// The version of HTTP.
    pub fn version(&self) -> Version {
        self.inner.version()
    }

    /// The length of the body, if it is known in advance.
    pub fn content_length(&self) -> Option<u64> {
        self.length
    }

    /// How many attempts the call took.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The next piece of the body, or `None` at its end. The idle timeout applies; no size limit.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        self.next_chunk().await.map_err(|failure| Error::after_answer(failure, self.attempts))
    }

    /// The body as a stream of [`chunk`](Self::chunk)s.
    pub fn bytes_stream(self) -> impl Stream<Item = Result<Bytes, Error>> + Send + Unpin {
        Box::pin(stream::try_unfold(self, |mut response| async move {
            Ok(response.chunk().await?.map(|chunk| (chunk, response)))
        }))
    }

    /// The whole body, up to `max_body_size`.
    pub async fn bytes(mut self) -> Result<Bytes, Error> {
        self.read_bytes().await.map_err(|failure| Error::after_answer(failure, self.attempts))
    }

    /// The whole body as text, decoded as [`send_text`](crate::RequestBuilder::send_text) does.
    pub async fn text(mut self) -> Result<String, Error> {
        self.read_text().await.map_err(|failure| Error::after_answer(failure, self.attempts))
    }

    /// The whole body as JSON, decoded as [`send_json`](crate::RequestBuilder::send_json) does.
    pub async fn json<T: DeserializeOwned>(mut self) -> Result<T, Error> {
        self.read_json().await.map_err(|failure| Error::after_answer(failure, self.attempts))
    }

    #[cold]
    pub(crate) fn failure(&self, kind: ErrorKind, message: impl ToString) -> Failure {
        Failure::new(kind, message, &self.method, self.url())
            .answered(self.status(), self.headers())
    }

    pub(crate) fn cut_short(&self) -> Failure {
        self.failure(ErrorKind::Interrupted, "the body was cut short").judged(Verdict::transient())
    }

    #[cfg(feature = "blocking")]
    pub(crate) fn put_back(&mut self, unread: Bytes) {
        self.received -= unread.len() as u64;
        self.unread = unread;
    }

    pub(crate) async fn next_chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        if !self.unread.is_empty() {
            self.received += self.unread.len() as u64;
            return Ok(Some(std::mem::take(&mut self.unread)));
        }
        let read = self.idle.watch(pin!(self.inner.chunk())).await;
        match read {
            Some(Ok(Some(chunk))) => {
                self.received += chunk.len() as u64;
                Ok(Some(chunk))
            }
            // What becomes of the connection after the last byte does not matter.
            _ if self.length.is_some_and(|length| self.received >= length) => Ok(None),
            Some(Ok(None)) if self.length.is_none() => Ok(None),
            Some(Ok(None)) => Err(self.cut_short()),
            Some(Err(error)) => Err(self.broken(Some(error))),
            None => Err(self.broken(None)),
        }
    }

    /// With no error, it was the idle timeout that ended the body.
    #[cold]
    fn broken(&self, error: Option<reqwest::Error>) -> Failure {
        let failure = match error {
            Some(error) => Failure::transport(Fault::of(&error), error, &self.method, self.url()),
            None => Failure::idle(self.idle.limit, &self.method, self.url()),
        };
        failure.answered(self.status(), self.headers())
    }

    pub(crate) async fn read_bytes(&mut self) -> Result<Bytes, Failure> {
        let expected = self.length.map_or(0, |length| length.saturating_sub(self.received));
        let expected = usize::try_from(expected).unwrap_or(usize::MAX);
        self.check_size(expected)?;
        let (mut only_chunk, mut body) = (None, Vec::new());
        while let Some(chunk) = self.next_chunk().await? {
            self.check_size(body.len() + chunk.len())?;
            if chunk.len() == expected && body.is_empty() && expected > 0 {
                only_chunk = Some(chunk);
                continue;
            }
            // The stated length is only a claim, so a failure to reserve it is no error.
            let _ = body.try_reserve(expected.saturating_sub(body.len()));
            body.extend_from_slice(&chunk);
        }
        Ok(only_chunk.unwrap_or_else(|| body.into()))
    }

    fn check_size(&self, size: usize) -> Result<(), Failure> {
        if size <= self.max_size {
            return Ok(());
        }
        let message = format!(
            "the body is larger than {} bytes; raise `max_body_size`, or download it",
            self.max_size
        );
        Err(self.failure(ErrorKind::TooLarge, message))
    }

    pub(crate) async fn read_text(&mut self) -> Result<String, Failure> {
        let body = self.read_bytes().await?;
        let encoding = self.stated_encoding().unwrap_or(encoding_rs::UTF_8);
        Ok(encoding.decode(&body).0.into_owned())
    }

    fn stated_encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        let media_type: Mime = self.headers().get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()?;
        encoding_rs::Encoding::for_label(media_type.get_param(CHARSET)?.as_str().as_bytes())
    }

    pub(crate) async fn read_json<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        let body = self.read_bytes().await?;
        let json = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&body);
        let json = if json.is_empty() { b"null" } else { json };
        serde_json::from_slice(json).map_err(|error| self.undecodable(&error, &body))
    }

    #[cold]
    fn undecodable(&self, error: &serde_json::Error, body: &[u8]) -> Failure {
        let mut failure = if (error.is_eof() || body.is_empty()) && self.ends_by_closing() {
            self.cut_short()
        } else if body.is_empty() {
            self.failure(ErrorKind::Decode, "the body is empty, where JSON was expected")
        } else {
            let mistake = secrets::json_mistake(error);
            self.failure(ErrorKind::Decode, format!("the body is not the expected JSON: {mistake}"))
        };
        failure.0.body = Bytes::copy_from_slice(&body[..body.len().min(ERROR_BODY_SIZE)]);
        failure
    }

    /// Whether only the close of the connection marks the end of the body, so that a cut shows in
    /// nothing but its contents.
    fn ends_by_closing(&self) -> bool {
        let framed = [CONTENT_LENGTH, TRANSFER_ENCODING].map(|h| self.headers().contains_key(h));
        self.length.is_none() && self.version() <= Version::HTTP_11 && !framed.contains(&true)
    }

    /// The failure that this response is, with as much of its explanation as arrives in good time.
    pub(crate) async fn read_rejection(&mut self, request_headers: &HeaderMap) -> Failure {
        let mut body = Vec::new();
        let read = async {
            while body.len() < ERROR_BODY_SIZE
                && let Ok(Some(chunk)) = self.next_chunk().await
            {
                body.extend_from_slice(&chunk[..chunk.len().min(ERROR_BODY_SIZE - body.len())]);
            }
        };
        let _ = tokio::time::timeout(ERROR_BODY_TIME, read).await;
        Failure::rejected(&self.inner, body.into(), &self.method, request_headers)
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("url", &address::redacted(self.url()))
            .field("status", &self.status())
            .finish_non_exhaustive()
    }
}

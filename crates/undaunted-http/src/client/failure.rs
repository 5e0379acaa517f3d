//! What went wrong in one attempt.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use undaunted::Verdict;
use url::Url;

use super::{address, secrets};
use crate::rules::Fault;

pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// The kind of thing that went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, URL, header or body was not valid.
    Invalid,
    /// The name did not resolve, or the connection or its handshake failed.
    Connect,
    /// The connect timeout ran out.
    ConnectTimeout,
    /// A certificate was not accepted.
    Certificate,
    /// The connection or stream broke, or the body was cut short.
    Interrupted,
    /// No byte moved in either direction for the whole idle timeout.
    IdleTimeout,
    /// Another limit ran out: the policy's attempt timeout or deadline, or one set on reqwest.
    Timeout,
    /// The answer was not a 2xx.
    Status,
    /// A redirect could not be followed.
    Redirect,
    /// The answer was not valid HTTP, or its compression or its ranges were broken.
    Protocol,
    /// The body was not the JSON that was expected.
    Decode,
    /// The body was larger than `max_body_size`.
    TooLarge,
    /// The body changed on the server after part of it had been written to a writer.
    Changed,
    /// Reading the request body, or writing a download, failed.
    Io,
    /// The policy let no attempt out: its circuit is open, for instance.
    NotSent,
}

/// One failed attempt, as a classifier or an `on_retry` hook sees it.
///
/// `Display` and `Debug` leave out the URL's query and the headers' values.
pub struct Failure(pub(crate) Box<Details>);

pub(crate) struct Details {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
    pub(crate) source: Option<BoxError>,
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) status: Option<StatusCode>,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    explanation: String,
    pub(crate) verdict: Verdict,
    /// Whether the request may be sent again even if it is not repeatable in general.
    pub(crate) may_resend: bool,
    /// Whether a download got further than ever before.
    pub(crate) progressed: bool,
}

impl Failure {
    /// A permanent failure.
    pub(crate) fn new(kind: ErrorKind, message: impl ToString, method: &Method, url: &Url) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.to_string(),
            source: None,
            method: method.clone(),
            url: url.clone(),
            status: None,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            explanation: String::new(),
            verdict: Verdict::permanent(),
            may_resend: false,
            progressed: false,
        }))
    }

    pub(crate) fn transport(
        fault: Fault,
        error: reqwest::Error,
        method: &Method,
        url: &Url,
    ) -> Self {
        // reqwest parses a `Location` even when it is not to follow it.
        let bad_location = error.source().is_some_and(|cause| cause.is::<url::ParseError>());
        let kind = match fault {
            Fault::Connect => ErrorKind::Connect,
            Fault::ConnectTimeout => ErrorKind::ConnectTimeout,
            Fault::Certificate => ErrorKind::Certificate,
            Fault::Refused | Fault::Interrupted => ErrorKind::Interrupted,
            Fault::Timeout => ErrorKind::Timeout,
            Fault::Other if error.is_redirect() || bad_location => ErrorKind::Redirect,
            Fault::Other if error.is_builder() => ErrorKind::Invalid,
            Fault::Other => ErrorKind::Protocol,
        };
        let error = error.without_url();
        // The outer layers say only "error sending request"; the last one says what happened.
        let causes = std::iter::successors(Some(&error as &dyn StdError), |&e| e.source());
        let message = format!("{fault} ({})", causes.last().unwrap_or(&error));
        Self::new(kind, message, method, url).because(error).judged(fault.verdict())
    }

    pub(crate) fn idle(limit: Duration, method: &Method, url: &Url) -> Self {
        let message = format!("no byte moved for {limit:?}, which is the idle timeout");
        Self::new(ErrorKind::IdleTimeout, message, method, url).judged(Fault::Timeout.verdict())
    }

    /// A response that is not a 2xx, with as much of its body as was read.
    pub(crate) fn rejected(
        response: &reqwest::Response,
        body: Bytes,
        method: &Method,
        request_headers: &HeaderMap,
    ) -> Self {
        let (status, url) = (response.status(), response.url());
        let name = format!("{} {}", status.as_str(), status.canonical_reason().unwrap_or(""));
        let explanation = secrets::explanation(&body, url, request_headers);
        let message = match secrets::excerpt(&explanation) {
            excerpt if excerpt.is_empty() => name.trim_end().into(),
            excerpt => format!("{}: {excerpt}", name.trim_end()),
        };
        let mut failure = Self::new(ErrorKind::Status, message, method, url);
        (failure.0.body, failure.0.explanation) = (body, explanation);
        failure.answered(status, response.headers())
    }

    pub(crate) fn resendable_if(mut self, safe: bool) -> Self {
        self.0.may_resend = safe;
        self
    }

    pub(crate) fn because(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    pub(crate) fn judged(mut self, verdict: Verdict) -> Self {
        self.0.verdict = verdict;
        self
    }

    pub(crate) fn answered(mut self, status: StatusCode, headers: &HeaderMap) -> Self {
        self.0.status = Some(status);
        self.0.headers = headers.clone();
        self
    }

    /// The kind of thing that went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The method of the request, after any redirects.
    pub fn method(&self) -> &Method {
        &self.0.method
    }

    /// The URL of the request, after any redirects. It includes the query, which may be secret.
    pub fn url(&self) -> &Url {
        &self.0.url
    }

    /// The status of the response, if its head arrived. It is a 2xx when the body failed.
    pub fn status(&self) -> Option<StatusCode> {
        self.0.status
    }

    /// The headers of the response. Empty if there was none.
    pub fn headers(&self) -> &HeaderMap {
        &self.0.headers
    }

    /// The first 64 KiB of a body that was an error or did not decode, as the server sent it.
    pub fn body(&self) -> &[u8] {
        &self.0.body
    }

    /// The body of a non-2xx answer as text that is safe to log: without control characters, and
    /// with the request's query values and private headers blotted out. Messages quote its start.
    pub fn explanation(&self) -> &str {
        &self.0.explanation
    }

    /// What the built-in rules make of this failure.
    pub fn verdict(&self) -> Verdict {
        self.0.verdict
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.0.method, address::redacted(&self.0.url), self.0.message)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failure")
            .field("kind", &self.0.kind)
            .field("message", &self.to_string())
            .field("source", &self.0.source)
            .finish_non_exhaustive()
    }
}

impl StdError for Failure {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

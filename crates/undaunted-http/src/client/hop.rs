//! One request to one URL, and a single attempt at it.

use std::pin::Pin;

use http::Method;
use http::header::{ACCEPT, CONTENT_LENGTH, HeaderMap, HeaderValue, TRANSFER_ENCODING};
use undaunted::{Policy, Reason};
use url::Url;

use super::body::Body;
use super::handle::Limits;
use super::idle::Idle;
use super::transport::Wire;
use super::{Error, ErrorKind, Failure, Response, redirect};
use crate::rules::{Delivery, Fault};

/// What is sent. A redirect changes it.
pub(crate) struct Message {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Body,
    /// What the caller will read, for when `headers` has no `Accept`.
    pub(crate) accept: Option<&'static str>,
    pub(crate) marked_idempotent: bool,
}

impl Message {
    #[cold]
    pub(crate) fn gave_up(&self, error: undaunted::Error<Failure>, policy: &Policy) -> Error {
        let error = Error::gave_up(error, policy, &self.method, &self.url);
        if error.reason() == Reason::Fatal && self.body.is_spent() {
            return error.note("the request body can be sent only once");
        }
        error
    }
}

pub(crate) struct Hop<'a> {
    pub(crate) message: &'a Message,
    pub(crate) delivery: Delivery,
    /// Whether redirects led here from a request that can be made again.
    pub(crate) can_rewind: bool,
    wire: &'a Wire,
    limits: Limits,
}

pub(crate) enum Answer<T> {
    Final(T),
    Detour(Detour),
}

/// An answer that sends the call to another URL.
pub(crate) enum Detour {
    /// The head of a redirect, as the failure that it will be if it cannot be followed.
    Redirect(Failure),
    /// The link that redirects led to has lapsed, so ask the first URL for another.
    Rewind,
}

impl<'a> Hop<'a> {
    pub(crate) fn new(
        message: &'a Message,
        wire: &'a Wire,
        limits: Limits,
        can_rewind: bool,
    ) -> Self {
        let delivery = Delivery::new(&message.method, &message.headers);
        let delivery = delivery.idempotent_if(message.marked_idempotent);
        Self { message, delivery, can_rewind, wire, limits }
    }

    /// Whether it can be sent again whatever became of the last attempt.
    pub(crate) fn is_repeatable(&self) -> bool {
        self.delivery.is_repeatable() && !self.message.body.is_one_shot()
    }

    /// Whether two copies of it can be in flight at once.
    pub(crate) fn can_overlap(&self) -> bool {
        self.is_repeatable() && self.delivery.may_overlap()
    }

    /// Sends the request once, with `extra` headers. Anything but a 2xx or a redirect is a failure.
    /// The response is boxed because it is large, and is handed up through several futures.
    pub(crate) async fn send(&self, extra: HeaderMap) -> Result<Answer<Box<Response>>, Failure> {
        let mut idle = Idle::new(self.limits.idle_timeout);
        self.delivery.sending();
        let mut sent = self.wire.send(self.request(extra, &mut idle));
        let response = match idle.watch(Pin::new(&mut sent)).await {
            Some(Ok(response)) => {
                let method = self.message.method.clone();
                Box::new(Response::new(response, method, idle, self.limits.max_body_size))
            }
            Some(Err(error)) => return Err(self.unanswered(Some(error), &idle)),
            None => return Err(self.unanswered(None, &idle)),
        };
        if response.status().is_success() {
            return Ok(Answer::Final(response));
        }
        Box::pin(self.unsuccessful(response)).await.map(Answer::Detour)
    }

    async fn unsuccessful(&self, mut response: Box<Response>) -> Result<Detour, Failure> {
        let (status, head) = (response.status(), response.headers());
        if redirect::is_redirect(status, head) {
            return Ok(Detour::Redirect(response.failure(ErrorKind::Redirect, "")));
        }
        let verdict = self.delivery.answered(status, head);
        let safe = self.delivery.may_resend_after(status, head) && !self.message.body.is_one_shot();
        let failure = response.read_rejection(&self.message.headers).await;
        Err(failure.judged(verdict).resendable_if(safe))
    }

    /// With no error, it was the idle timeout that ended the attempt.
    #[cold]
    fn unanswered(&self, error: Option<reqwest::Error>, idle: &Idle) -> Failure {
        let Message { method, url, body, .. } = self.message;
        if let Some(error) = idle.take_upload_error() {
            let message = format!("the request body could not be read ({error})");
            return Failure::new(ErrorKind::Io, message, method, url).because(error);
        }
        let fault = error.as_ref().map_or(Fault::Timeout, |error| Fault::of(error));
        let failure = match error {
            Some(error) => Failure::transport(fault, error, method, url),
            None => Failure::idle(idle.limit, method, url),
        };
        let safe = self.delivery.may_resend_after_fault(fault) && !body.is_spent();
        failure.judged(self.delivery.failed(fault)).resendable_if(safe)
    }

    fn request(&self, extra: HeaderMap, idle: &mut Idle) -> reqwest::Request {
        let Message { method, url, headers, body, .. } = self.message;
        let mut request = reqwest::Request::new(method.clone(), url.clone());
        *request.body_mut() = body.start(idle);
        let sent = request.headers_mut();
        sent.clone_from(headers);
        if !extra.is_empty() {
            sent.extend(extra);
        }
        if let Some(accept) = self.message.accept {
            sent.entry(ACCEPT).or_insert(HeaderValue::from_static(accept));
        }
        match body.length() {
            // hyper states no length for an empty body, and some servers then answer 411.
            Some(0) if matches!(*method, Method::POST | Method::PUT | Method::PATCH) => {
                sent.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
            }
            // Unless told, hyper drops a GET's body of unknown length.
            None if !sent.contains_key(CONTENT_LENGTH) => {
                sent.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
            _ => {}
        }
        request
    }
}

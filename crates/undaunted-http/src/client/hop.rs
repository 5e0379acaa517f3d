//! One request to one URL, and a single attempt at it.

use std::pin::pin;

use http::Method;
use http::header::{ACCEPT, CONTENT_LENGTH, HeaderMap, HeaderValue, TRANSFER_ENCODING};
use url::Url;

use super::body::Body;
use super::handle::Limits;
use super::idle::Idle;
use super::transport::Wire;
use super::{ErrorKind, Failure, Response, redirect};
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

pub(crate) struct Hop<'a> {
    pub(crate) message: &'a Message,
    pub(crate) delivery: Delivery,
    wire: &'a Wire,
    limits: Limits,
}

pub(crate) enum Answer<T> {
    Final(T),
    /// The head of a redirect, as the failure that it will be if it cannot be followed.
    Redirect(Failure),
}

impl<'a> Hop<'a> {
    pub(crate) fn new(message: &'a Message, wire: &'a Wire, limits: Limits) -> Self {
        let delivery = Delivery::new(&message.method, &message.headers);
        Self { message, delivery: delivery.idempotent_if(message.marked_idempotent), wire, limits }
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
    pub(crate) async fn send(&self, extra: HeaderMap) -> Result<Answer<Response>, Failure> {
        let Message { method, url, headers, body, .. } = self.message;
        let mut idle = Idle::new(self.limits.idle_timeout);
        let sent = pin!(self.wire.send(self.request(extra, &mut idle)));
        self.delivery.sending();
        let (fault, failure) = match idle.watch(sent).await {
            Some(Ok(response)) => {
                let response =
                    Response::new(response, method.clone(), idle, self.limits.max_body_size);
                let (status, head) = (response.status(), response.headers());
                if status.is_success() {
                    return Ok(Answer::Final(response));
                }
                if redirect::is_redirect(status, head) {
                    return Ok(Answer::Redirect(response.failure(ErrorKind::Redirect, "")));
                }
                let verdict = self.delivery.answered(status, head);
                let safe = self.delivery.may_resend_after(status, head) && !body.is_one_shot();
                let failure = Box::pin(response.into_rejection(headers)).await;
                return Err(failure.judged(verdict).resendable_if(safe));
            }
            Some(Err(error)) => match idle.take_upload_error() {
                Some(error) => {
                    let message = format!("the request body could not be read ({error})");
                    return Err(Failure::new(ErrorKind::Io, message, method, url).because(error));
                }
                None => {
                    let fault = Fault::of(&error);
                    (fault, Failure::transport(fault, error, method, url))
                }
            },
            None => (Fault::Timeout, Failure::idle(idle.limit, method, url)),
        };
        let safe = self.delivery.may_resend_after_fault(fault) && !body.is_spent();
        Err(failure.judged(self.delivery.failed(fault)).resendable_if(safe))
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

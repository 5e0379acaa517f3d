//! Requests of the `http` crate, under the rules of `undaunted-http`.

use std::fmt;
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Body;
use undaunted::{Policy, Verdict};
use undaunted_http::rules::{Delivery, Fault, with_server_wait};

use crate::protocol::{Copies, Judge, Protocol};
use crate::replay::{DEFAULT_LIMIT, Replay, Tape};
use crate::{BoxError, Cloned, Error, RetryLayer};

type Override = Arc<dyn Fn(StatusCode, &HeaderMap) -> Option<Verdict> + Send + Sync>;

/// The rules of [`RetryLayer::http`]. `B` copies a body: [`Cloned`] or [`Streamed`].
#[derive(Clone)]
pub struct Http<B = Cloned> {
    bodies: B,
    classifier: Option<Override>,
}

/// Copies a body by recording it, and hands it on as a `B`. See [`RetryLayer::streaming`].
#[derive(Debug)]
pub struct Streamed<B> {
    wrap: fn(Replay) -> B,
    pub(crate) limit: usize,
}

impl RetryLayer<Http> {
    /// For an HTTP client, such as hyper's, whose request bodies are `Clone`.
    ///
    /// It retries a 408, a 429, most 5xx and failures of the connection, and keeps to
    /// `Retry-After`. A `POST` or `PATCH` that the server may have acted on is not sent
    /// again, unless it has an `Idempotency-Key` header or the [`Idempotent`](crate::Idempotent)
    /// extension. When the retries end on a response, that response is returned.
    pub fn http(policy: Policy) -> Self {
        Self::with(policy, Http { bodies: Cloned, classifier: None })
    }

    /// Takes bodies that are not `Clone`, and records up to 4 MiB of each as it is sent.
    ///
    /// `wrap` makes the inner service's body of a [`Replay`]: `axum::body::Body::new`, for
    /// instance, or `std::convert::identity`. A request whose body has outgrown the limit
    /// is not sent again.
    pub fn streaming<B>(self, wrap: fn(Replay) -> B) -> RetryLayer<Http<Streamed<B>>> {
        self.map(|Http { classifier, .. }| Http { bodies: Streamed::new(wrap), classifier })
    }
}

impl<B> RetryLayer<Http<Streamed<B>>> {
    /// Sets how many bytes of each body are kept for a retry. The default is 4 MiB.
    pub fn max_replay(self, bytes: usize) -> Self {
        self.map(|http| Http { bodies: Streamed { limit: bytes, ..http.bodies }, ..http })
    }
}

impl<B> RetryLayer<Http<B>> {
    /// Overrides the verdict on a response. `None` keeps the usual one.
    ///
    /// Whatever it says, a request is sent again only if that is safe. The server's wait is kept
    /// unless the verdict has its own.
    pub fn classify(
        self,
        classifier: impl Fn(StatusCode, &HeaderMap) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.map(|http| Http { classifier: Some(Arc::new(classifier)), ..http })
    }
}

impl<B> fmt::Debug for Http<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").finish_non_exhaustive()
    }
}

impl<B> Streamed<B> {
    pub(crate) fn new(wrap: fn(Replay) -> B) -> Self {
        Self { wrap, limit: DEFAULT_LIMIT }
    }
}

impl<B> Clone for Streamed<B> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

/// A way to send a body of type `B` more than once.
pub trait Bodies<B> {
    type Copies: Copies;

    fn keep(&self, body: B) -> (Self::Copies, Option<Tape>);
}

pub struct Clones<B>(B);

impl<B: Clone> Bodies<B> for Cloned {
    type Copies = Clones<B>;

    fn keep(&self, body: B) -> (Clones<B>, Option<Tape>) {
        (Clones(body), None)
    }
}

impl<B: Clone> Copies for Clones<B> {
    type Request = B;

    fn next(&mut self) -> Option<B> {
        Some(self.0.clone())
    }
}

pub struct Replays<B> {
    tape: Tape,
    wrap: fn(Replay) -> B,
}

impl<B: Body<Error: Into<BoxError>> + Send + 'static, Sent> Bodies<B> for Streamed<Sent> {
    type Copies = Replays<Sent>;

    fn keep(&self, body: B) -> (Replays<Sent>, Option<Tape>) {
        let tape = Tape::new(body, self.limit);
        (Replays { tape: tape.clone(), wrap: self.wrap }, Some(tape))
    }
}

impl<B> Copies for Replays<B> {
    type Request = B;

    fn next(&mut self) -> Option<B> {
        self.tape.play().map(self.wrap)
    }

    fn can_overlap(&self) -> bool {
        self.tape.is_complete()
    }
}

impl<B> Drop for Replays<B> {
    fn drop(&mut self) {
        self.tape.stop_recording();
    }
}

pub struct Requests<C> {
    head: Parts,
    bodies: C,
    delivery: Arc<Delivery>,
}

impl<C: Copies> Copies for Requests<C> {
    type Request = Request<C::Request>;

    fn next(&mut self) -> Option<Self::Request> {
        let body = self.bodies.next()?;
        self.delivery.sending();
        Some(Request::from_parts(self.head.clone(), body))
    }

    fn can_overlap(&self) -> bool {
        self.delivery.may_overlap() && self.bodies.can_overlap()
    }
}

/// Whether one request may be sent again, and whether it can be.
pub(crate) struct Exchange {
    pub(crate) delivery: Arc<Delivery>,
    tape: Option<Tape>,
}

impl Exchange {
    pub(crate) fn begin<B, K: Bodies<B>>(
        request: Request<B>,
        marked_idempotent: bool,
        bodies: &K,
    ) -> (Requests<K::Copies>, Self) {
        let delivery = Arc::new(Delivery::of(&request).idempotent_if(marked_idempotent));
        let (head, body) = request.into_parts();
        let (bodies, tape) = bodies.keep(body);
        (Requests { head, bodies, delivery: delivery.clone() }, Self { delivery, tape })
    }

    /// `verdict`, less its retry unless that is `safe` and the body is still at hand.
    pub(crate) fn limit(&self, verdict: Verdict, safe: bool) -> Verdict {
        let stands = !verdict.is_retried() || (safe && self.has_body());
        if stands { verdict } else { verdict.without_retry() }
    }

    pub(crate) fn is_repeatable(&self) -> bool {
        self.delivery.is_repeatable() && self.has_body()
    }

    /// The failed attempt may still be uploading, and would use up the recording's room.
    pub(crate) fn stop_sending(&self) {
        self.tape.iter().for_each(|tape| _ = tape.take_over());
    }

    fn has_body(&self) -> bool {
        self.tape.as_ref().is_none_or(Tape::can_replay)
    }
}

impl<B, K: Bodies<B>> Protocol<Request<B>> for Http<K> {
    type Copies = Requests<K::Copies>;
    type Judge = HttpJudge;

    fn begin(&self, request: Request<B>) -> (Self::Copies, HttpJudge) {
        let (requests, exchange) = Exchange::begin(request, false, &self.bodies);
        (requests, HttpJudge { exchange, classifier: self.classifier.clone() })
    }
}

pub struct HttpJudge {
    exchange: Exchange,
    classifier: Option<Override>,
}

impl<B, E: Into<BoxError>> Judge<Response<B>, E> for HttpJudge {
    type Seen = BoxError;
    type Error = Error;

    fn see(error: E) -> BoxError {
        error.into()
    }

    fn report(error: Error) -> Error {
        error
    }

    fn verdict(&mut self, result: Result<&Response<B>, &BoxError>) -> Option<Verdict> {
        let delivery = &self.exchange.delivery;
        let (status, headers) = match result {
            Ok(response) => (response.status(), response.headers()),
            Err(error) => {
                return Some(self.exchange.limit(delivery.failed(Fault::of(&**error)), true));
            }
        };
        let usual = delivery.answered(status, headers);
        Some(match self.classifier.as_ref().and_then(|classify| classify(status, headers)) {
            Some(own) => {
                let safe = delivery.may_resend_after(status, headers);
                self.exchange.limit(with_server_wait(own, headers), safe)
            }
            None => self.exchange.limit(usual, true),
        })
    }

    fn is_repeatable(&self) -> bool {
        self.exchange.is_repeatable()
    }

    fn will_retry(&mut self) {
        self.exchange.stop_sending();
    }
}

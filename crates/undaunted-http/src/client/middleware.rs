//! The same rules as a layer of a `reqwest-middleware` client.

use std::borrow::Cow;
use std::fmt;
use std::pin::pin;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http::Extensions;
use reqwest::{Request, Response, ResponseBuilderExt};
use reqwest_middleware::{Middleware, Next};
use undaunted::{Policy, Retrying, Step, Verdict};

use super::classify::is_own_429;
use super::hooks::{Hooks, Judge};
use super::policies::Policies;
use super::response::{ERROR_BODY_SIZE, ERROR_BODY_TIME};
use super::{Error, ErrorKind, Failure, address};
use crate::rules::{Delivery, Fault, Idempotent, status_verdict};

/// Retries for a `reqwest-middleware` client, with a guard for each origin.
///
/// ```no_run
/// let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
///     .with(undaunted_http::RetryMiddleware::new())
///     .build();
/// ```
///
/// The last response is returned in `Ok`, whatever its status. With no response, the error is a
/// `reqwest_middleware::Error::Middleware` that downcasts to [`Error`].
///
/// The wrapped client may follow redirects unseen, so no failure proves a `POST` or `PATCH` unsent.
/// One is repeated only with an `Idempotency-Key`, with the [`Idempotent`] extension, or on a 429
/// from its own URL. A streamed body is sent once. A [`Policy`] among a request's extensions
/// replaces the origin's.
#[derive(Default)]
pub struct RetryMiddleware {
    policies: Policies,
    hooks: Hooks,
}

impl RetryMiddleware {
    /// Gives each origin a [`Policy::guarded`].
    pub fn new() -> Self {
        Self::default()
    }

    /// As [`ClientBuilder::policy`](crate::ClientBuilder::policy).
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policies: Policies::forks_of(policy), ..self }
    }

    /// As [`ClientBuilder::shared_policy`](crate::ClientBuilder::shared_policy).
    #[must_use]
    pub fn shared_policy(self, policy: Policy) -> Self {
        Self { policies: Policies::shared(policy), ..self }
    }

    /// As [`ClientBuilder::policy_per_origin`](crate::ClientBuilder::policy_per_origin).
    #[must_use]
    pub fn policy_per_origin(self, make: impl Fn(&str) -> Policy + Send + Sync + 'static) -> Self {
        Self { policies: Policies::made_by(make), ..self }
    }

    /// As [`ClientBuilder::classify`](crate::ClientBuilder::classify).
    #[must_use]
    pub fn classify(
        mut self,
        classify: impl Fn(&Failure) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.classify = Some(Box::new(classify));
        self
    }

    /// Calls `hook` before each wait for a retry.
    #[must_use]
    pub fn on_retry(
        mut self,
        hook: impl Fn(&Retrying<'_, Failure>) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.on_retry = Some(Box::new(hook));
        self
    }
}

#[async_trait::async_trait]
impl Middleware for RetryMiddleware {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        let policy = match extensions.get::<Policy>() {
            Some(own) => Cow::Owned(own.clone()),
            None => self.policies.named(&address::origin(request.url())),
        };
        let marked = extensions.get::<Idempotent>().is_some();
        let mut call = Call::new(request, marked, self.hooks.classify.is_some());
        let repeatable = call.delivery.is_repeatable() && !call.streamed;
        let judge = Judge { client: &self.hooks, request: &Hooks::default(), repeatable };
        let mut attempts = policy.attempts();
        let gave_up = loop {
            match judge.alone(&mut attempts, pin!(call.attempt(extensions, next.clone()))).await {
                Ok(Step::Done(())) => break None,
                Ok(Step::Retry) => {}
                Err(gave_up) => break Some(gave_up),
            }
        };
        call.outcome.take().unwrap_or_else(|| {
            let gave_up = gave_up.expect("a success has a response");
            let (method, url) = (call.request.method(), call.request.url());
            let error = Error::gave_up(gave_up, &policy, method, url);
            let error = error.in_doubt(call.delivery.may_have_applied(), method, repeatable);
            Err(reqwest_middleware::Error::middleware(error))
        })
    }
}

struct Call {
    request: Request,
    delivery: Delivery,
    streamed: bool,
    reads_errors: bool,
    /// What the caller gets, unchanged, if the latest attempt turns out to be the last.
    outcome: Option<reqwest_middleware::Result<Response>>,
}

impl Call {
    fn new(request: Request, marked: bool, reads_errors: bool) -> Self {
        let delivery = Delivery::new(request.method(), request.headers()).idempotent_if(marked);
        let streamed = request.body().is_some_and(|body| body.as_bytes().is_none());
        Self { request, delivery, streamed, reads_errors, outcome: None }
    }

    async fn attempt(
        &mut self,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<(), Failure> {
        self.outcome = None;
        let stream = self.request.body_mut().take_if(|_| self.streamed);
        let mut request = self.request.try_clone().expect("only a stream cannot be cloned");
        if stream.is_some() {
            *request.body_mut() = stream;
        }
        self.delivery.sending();
        match next.run(request, extensions).await {
            Ok(response) if response.status().as_u16() < 400 => {
                self.outcome = Some(Ok(response));
                Ok(())
            }
            failed => Err(Box::pin(self.failure(failed)).await),
        }
    }

    async fn failure(&mut self, failed: reqwest_middleware::Result<Response>) -> Failure {
        let (method, url) = (self.request.method(), self.request.url());
        let response = match failed {
            Ok(response) => response,
            Err(reqwest_middleware::Error::Reqwest(error)) => {
                return Failure::transport(Fault::of(&error), error, method, url);
            }
            Err(foreign) => {
                self.outcome = Some(Err(foreign));
                return Failure::new(ErrorKind::Invalid, "another middleware failed", method, url);
            }
        };
        let (status, headers) = (response.status(), response.headers());
        let turned_away = is_own_429(url, status, response.url());
        // `answered` would take any 429 or 503 for proof that nothing was applied.
        let verdict = if turned_away || status == http::StatusCode::CONFLICT {
            self.delivery.answered(status, headers)
        } else {
            status_verdict(status, headers)
        };
        let (response, body) =
            if self.reads_errors { peek(response).await } else { (response, Bytes::new()) };
        let failure = Failure::rejected(&response, body, method, self.request.headers());
        self.outcome = Some(Ok(response));
        failure.judged(verdict).resendable_if(turned_away && !self.streamed)
    }
}

/// Reads the start of a body, and leaves the response able to give all of it.
async fn peek(response: Response) -> (Response, Bytes) {
    let url = response.url().clone();
    let (mut head, body) = http::Response::from(response).into_parts();
    let mut rest = Response::from(http::Response::new(body)).bytes_stream().fuse();
    let (mut chunks, mut start) = (Vec::new(), Vec::new());
    let read = async {
        while start.len() < ERROR_BODY_SIZE
            && chunks.last().is_none_or(Result::is_ok)
            && let Some(chunk) = rest.next().await
        {
            start.extend_from_slice(chunk.as_deref().unwrap_or_default());
            chunks.push(chunk);
        }
    };
    let _ = tokio::time::timeout(ERROR_BODY_TIME, read).await;
    start.truncate(ERROR_BODY_SIZE);
    let with_url = http::Response::builder().url(url).body(()).expect("nothing else is set");
    head.extensions.extend(with_url.into_parts().0.extensions);
    let body = reqwest::Body::wrap_stream(stream::iter(chunks).chain(rest));
    (http::Response::from_parts(head, body).into(), start.into())
}

impl fmt::Debug for RetryMiddleware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RetryMiddleware").finish_non_exhaustive()
    }
}

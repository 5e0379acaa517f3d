//! The layer and its service.

use std::fmt;
use std::task::{Context, Poll};

use tower_layer::Layer;
use tower_service::Service;
use undaunted::{Hedge, Policy};

use crate::future::{self, ResponseFuture};
use crate::protocol::{Copies, Judge, Protocol};

/// Runs each request under a [`Policy`]. `P` holds the rules for a kind of request.
///
/// Every service that it makes shares the policy's guard. For a guard of its own, give
/// each dependency a layer made from a [`fork`](Policy::fork).
#[derive(Clone)]
#[must_use]
pub struct RetryLayer<P> {
    policy: Policy,
    hedge: Option<Hedge>,
    protocol: P,
}

impl<P> RetryLayer<P> {
    /// Races a slow attempt against a second copy, if the request is safe to repeat.
    pub fn hedge(self, hedge: Hedge) -> Self {
        Self { hedge: Some(hedge), ..self }
    }

    pub(crate) fn with(policy: Policy, protocol: P) -> Self {
        Self { policy, hedge: None, protocol }
    }

    pub(crate) fn map<Q>(self, change: impl FnOnce(P) -> Q) -> RetryLayer<Q> {
        RetryLayer { policy: self.policy, hedge: self.hedge, protocol: change(self.protocol) }
    }
}

impl<S, P: Clone> Layer<S> for RetryLayer<P> {
    type Service = RetryService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        RetryService { inner, layer: self.clone() }
    }
}

/// A service with a [`RetryLayer`] around it.
///
/// It is ready when the inner service is. Each later attempt goes to a clone of the inner
/// service, once that clone is ready.
#[derive(Clone)]
pub struct RetryService<S, P> {
    inner: S,
    layer: RetryLayer<P>,
}

impl<S, P> RetryService<S, P> {
    /// The policy, to read its [`snapshot`](Policy::snapshot) for instance.
    pub fn policy(&self) -> &Policy {
        &self.layer.policy
    }
}

impl<S, P, Req, C, J> Service<Req> for RetryService<S, P>
where
    P: Protocol<Req, Copies = C, Judge = J>,
    C: Copies,
    S: Service<C::Request> + Clone,
    J: Judge<S::Response, S::Error>,
{
    type Response = S::Response;
    type Error = J::Error;
    type Future = ResponseFuture<S, C, J, S::Future, S::Response, J::Seen>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        let report = |error| J::report(undaunted::Error::unattempted(J::see(error).into()));
        self.inner.poll_ready(cx).map_err(report)
    }

    #[inline]
    fn call(&mut self, request: Req) -> Self::Future {
        let RetryLayer { policy, hedge, protocol } = &self.layer;
        let (copies, judge) = protocol.begin(request);
        let hedge = hedge.as_ref().filter(|_| judge.is_repeatable()).cloned();
        let policy = match copies.deadline() {
            Some(own) if policy.limits().deadline.is_none_or(|limit| own < limit) => {
                policy.clone().deadline(own)
            }
            _ => policy.clone(),
        };
        // Readiness belongs to the value that was polled, and not to its clones.
        let unready = self.inner.clone();
        future::start(policy, hedge, std::mem::replace(&mut self.inner, unready), copies, judge)
    }
}

impl<P> fmt::Debug for RetryLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut layer = f.debug_struct("RetryLayer");
        layer.field("policy", &self.policy).field("hedge", &self.hedge).finish_non_exhaustive()
    }
}

impl<S: fmt::Debug, P> fmt::Debug for RetryService<S, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut service = f.debug_struct("RetryService");
        service.field("inner", &self.inner).field("layer", &self.layer).finish()
    }
}

//! A whole call: redirects on the outside, and the engine's retry loop around each hop.

use std::borrow::Cow;
use std::sync::OnceLock;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::de::DeserializeOwned;
use undaunted::{Attempts, Hedge, Policy, Step};

use super::handle::Shared;
use super::hooks::{Judge, Turn};
use super::hop::{Answer, Detour, Hop};
use super::redirect::Trail;
use super::request::Draft;
use super::transport::Wire;
use super::{Error, Failure, RequestBuilder, Response, address, headers};

impl RequestBuilder {
    /// Sends the request, and returns once the head of a 2xx response is in. Any other final
    /// answer is an error. A body that breaks afterwards is not retried.
    pub async fn send(self) -> Result<Response, Error> {
        let (mut response, attempts) = self.read(None, |response| async { Ok(response) }).await?;
        response.attempts = attempts;
        Ok(*response)
    }

    /// Sends the request and decodes the body as JSON. A body that breaks is retried; one that is
    /// malformed is not. An empty one reads as `null`, and so as `()` or `None`.
    pub async fn send_json<T: DeserializeOwned + Send>(self) -> Result<T, Error> {
        let read = |mut response: Box<Response>| async move { response.read_json().await };
        Ok(self.read(Some("application/json"), read).await?.0)
    }

    /// Sends the request and reads the body as text, retrying if it breaks. The encoding is that of
    /// a byte-order mark or of `charset`, or else UTF-8; what does not decode becomes U+FFFD.
    pub async fn send_text(self) -> Result<String, Error> {
        Ok(self.read(None, |mut response| async move { response.read_text().await }).await?.0)
    }

    /// Sends the request and reads the body, retrying if it breaks.
    pub async fn send_bytes(self) -> Result<Bytes, Error> {
        Ok(self.read(None, |mut response| async move { response.read_bytes().await }).await?.0)
    }

    async fn read<T: Send, F: Future<Output = Result<T, Failure>> + Send>(
        self,
        accept: Option<&'static str>,
        read: impl Fn(Box<Response>) -> F + Send + Sync,
    ) -> Result<(T, u32), Error> {
        let shared = &*self.client.0;
        let mut draft = prepare(shared, self.draft).await?;
        draft.message.accept = accept;
        let own_hedge = draft.hedge.take();
        let hedge = own_hedge.as_ref().unwrap_or(&shared.hedge).as_ref();
        run(shared, &shared.transport.usual, &mut draft, &mut InMemory { read, hedge }).await
    }
}

/// What a call does with a response.
pub(crate) trait Reader: Send {
    type Output: Send;

    /// Takes one turn of the engine's loop.
    fn turn(
        &mut self,
        hop: &Hop<'_>,
        judge: Judge<'_>,
        policy: &Policy,
        attempts: &mut Attempts<'_, Answer<Self::Output>, Failure>,
    ) -> impl Future<Output = Turn<Answer<Self::Output>>> + Send;
}

/// Makes a value of the response, and keeps nothing from one attempt to the next.
struct InMemory<'a, R> {
    read: R,
    hedge: Option<&'a Hedge>,
}

impl<R, F, T> Reader for InMemory<'_, R>
where
    R: Fn(Box<Response>) -> F + Send + Sync,
    F: Future<Output = Result<T, Failure>> + Send,
    T: Send,
{
    type Output = T;

    fn turn(
        &mut self,
        hop: &Hop<'_>,
        judge: Judge<'_>,
        _: &Policy,
        attempts: &mut Attempts<'_, Answer<T>, Failure>,
    ) -> impl Future<Output = Turn<Answer<T>>> + Send {
        let read = &self.read;
        judge.race(attempts, self.hedge.filter(|_| hop.can_overlap()), move || async move {
            let reading = match hop.send(HeaderMap::new()).await? {
                Answer::Final(response) => read(response),
                Answer::Detour(detour) => return Ok(Answer::Detour(detour)),
            };
            reading.await.map(Answer::Final)
        })
    }
}

/// Completes the request from the client's settings, and opens its files.
pub(crate) async fn prepare(
    shared: &Shared,
    draft: Result<Box<Draft>, String>,
) -> Result<Box<Draft>, Error> {
    let mut draft = draft.map_err(Error::invalid)?;
    let message = &mut draft.message;
    if let Some(userinfo) = address::take_userinfo(&mut message.url) {
        message.headers.entry(AUTHORIZATION).or_insert(headers::basic(&userinfo));
    }
    if let Some(implied) = draft.content_type {
        message.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(implied));
    }
    headers::fill(&mut message.headers, &shared.headers);
    message.body.prepare().await.map_err(Error::io)?;
    Ok(draft)
}

/// The policies of a call's hops. Each hop's loop borrows its own, and the next continues from that
/// loop, so the list has to grow while it is borrowed.
struct Chain<'a> {
    policy: Cow<'a, Policy>,
    next: OnceLock<Box<Chain<'a>>>,
}

impl<'a> Chain<'a> {
    fn new(policy: Cow<'a, Policy>) -> Self {
        Self { policy, next: OnceLock::new() }
    }
}

/// Runs the call, and returns its output with the number of attempts.
pub(crate) async fn run<R: Reader>(
    shared: &Shared,
    wire: &Wire,
    draft: &mut Draft,
    reader: &mut R,
) -> Result<(R::Output, u32), Error> {
    let Draft { message, limits, policy: own, hooks, .. } = draft;
    let first = Chain::new(
        own.as_ref()
            .map_or_else(|| shared.policies.named(&address::origin(&message.url)), Cow::Borrowed),
    );
    let (mut current, mut attempts) = (&first, first.policy.attempts());
    let mut trail = None;
    loop {
        let can_rewind = trail.as_ref().is_some_and(Trail::can_rewind);
        let (hop, policy) = (Hop::new(message, wire, *limits, can_rewind), &*current.policy);
        let repeatable = hop.is_repeatable();
        let judge = Judge { client: &shared.hooks, request: hooks, repeatable };
        let ended = loop {
            match reader.turn(&hop, judge, policy, &mut attempts).await {
                Ok(Step::Done(Answer::Final(output))) => return Ok((output, attempts.count())),
                Ok(Step::Done(Answer::Detour(detour))) => break Ok(detour),
                Ok(Step::Retry) => {}
                Err(gave_up) => break Err(gave_up),
            }
        };
        let in_doubt = hop.delivery.may_have_applied();
        let trail = trail.get_or_insert_with(|| Trail::new(message, repeatable));
        let followed = match ended {
            Ok(Detour::Rewind) => {
                trail.rewind(message);
                Ok(())
            }
            Ok(Detour::Redirect(head)) => {
                trail.follow(message, head, limits.max_redirects, attempts.count())
            }
            Err(error) => Err(message.gave_up(error, policy)),
        };
        followed.map_err(|error| trail.explain(error, in_doubt))?;

        let policy = match (address::origin(&message.url), &own) {
            (origin, _) if origin == trail.origin => first.policy.clone(),
            (_, Some(own)) => Cow::Owned(own.fork()),
            (origin, None) => shared.policies.own(&origin),
        };
        current = current.next.get_or_init(|| Box::new(Chain::new(policy)));
        attempts = current.policy.attempts().continuing(&attempts);
    }
}

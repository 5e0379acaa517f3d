//! Describing a request.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use http::Method;
use http::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::Serialize;
use undaunted::{Hedge, Policy, Retrying, Verdict};

use super::download::OnProgress;
use super::handle::{Limits, Shared};
use super::hooks::Hooks;
use super::hop::Message;
use super::{Body, Client, Failure, Multipart, Progress, address, builder, headers};

/// A request being put together. A mistake in it is reported when it is sent.
#[must_use = "a request does nothing until it is sent"]
pub struct RequestBuilder<C = Client> {
    pub(crate) client: C,
    pub(crate) draft: Result<Box<Draft>, String>,
}

pub(crate) struct Draft {
    pub(crate) message: Message,
    /// The type that the body implies, for when the request states none.
    pub(crate) content_type: Option<&'static str>,
    pub(crate) limits: Limits,
    pub(crate) policy: Option<Policy>,
    pub(crate) hooks: Hooks,
    /// `None` leaves it to the client.
    pub(crate) hedge: Option<Option<Hedge>>,
    pub(crate) on_progress: Option<OnProgress>,
}

impl<C> RequestBuilder<C> {
    pub(crate) fn new(client: C, shared: &Shared, method: Method, url: &str) -> Self {
        let draft = shared.resolver.resolve(url).map(|url| {
            let (headers, body) = Default::default();
            Box::new(Draft {
                message: Message {
                    method,
                    url,
                    headers,
                    body,
                    accept: None,
                    marked_idempotent: false,
                },
                content_type: None,
                limits: shared.limits,
                policy: None,
                hooks: Hooks::default(),
                hedge: None,
                on_progress: None,
            })
        });
        Self { client, draft }
    }

    fn try_edit(mut self, edit: impl FnOnce(&mut Draft) -> Result<(), String>) -> Self {
        self.draft = self.draft.and_then(|mut draft| edit(&mut draft).map(|()| draft));
        self
    }

    fn edit(self, edit: impl FnOnce(&mut Draft)) -> Self {
        self.try_edit(|draft| {
            edit(draft);
            Ok(())
        })
    }

    /// Adds one segment to the path, escaped so that it stays one segment. An empty one, `.` and
    /// `..` are refused.
    pub fn segment(self, segment: impl ToString) -> Self {
        self.try_edit(|draft| address::push_segment(&mut draft.message.url, &segment.to_string()))
    }

    /// Adds pairs to the query, escaped: a slice of pairs, a map or a flat struct.
    pub fn query(self, pairs: &(impl Serialize + ?Sized)) -> Self {
        self.try_edit(|draft| {
            let pairs = serde_urlencoded::to_string(pairs)
                .map_err(|error| format!("the query is not a list of pairs: {error}"))?;
            address::push_query(&mut draft.message.url, &pairs);
            Ok(())
        })
    }

    /// Adds a header. It hides the client's headers of the same name.
    pub fn header(self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Self {
        self.try_edit(|draft| {
            headers::append(&mut draft.message.headers, name.as_ref(), value.as_ref())
        })
    }

    /// Sets headers, in place of earlier ones of the same names.
    pub fn headers(self, headers: HeaderMap) -> Self {
        self.edit(|draft| draft.message.headers.extend(headers))
    }

    /// Sets `Authorization: Bearer`.
    pub fn bearer_auth(self, token: impl AsRef<str>) -> Self {
        self.try_edit(|draft| headers::set_bearer(&mut draft.message.headers, token.as_ref()))
    }

    /// Sets `Authorization: Basic`.
    pub fn basic_auth(self, user: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        self.try_edit(|draft| {
            headers::set_basic(&mut draft.message.headers, user.as_ref(), password.as_ref())
        })
    }

    /// Sets the body: bytes, text or a [`Body`].
    pub fn body(self, body: impl Into<Body>) -> Self {
        self.edit(|draft| (draft.message.body, draft.content_type) = (body.into(), None))
    }

    /// Sends the contents of a file as the body. See [`Body::file`].
    pub fn file(self, path: impl Into<PathBuf>) -> Self {
        self.body(Body::file(path))
    }

    /// Sends a value as JSON.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        self.try_edit(|draft| {
            let json = serde_json::to_vec(value)
                .map_err(|error| format!("the body cannot be written as JSON: {error}"))?;
            (draft.message.body, draft.content_type) = (json.into(), Some("application/json"));
            Ok(())
        })
    }

    /// Sends pairs as `application/x-www-form-urlencoded`.
    pub fn form(self, pairs: &(impl Serialize + ?Sized)) -> Self {
        self.try_edit(|draft| {
            let form = serde_urlencoded::to_string(pairs)
                .map_err(|error| format!("the form is not a list of pairs: {error}"))?;
            (draft.message.body, draft.content_type) =
                (form.into(), Some("application/x-www-form-urlencoded"));
            Ok(())
        })
    }

    /// Sends a form as `multipart/form-data`.
    pub fn multipart(self, form: Multipart) -> Self {
        let (content_type, body) = form.finish();
        let content_type = HeaderValue::try_from(content_type).expect("a boundary is hexadecimal");
        self.body(body).edit(|draft| _ = draft.message.headers.insert(CONTENT_TYPE, content_type))
    }

    /// Sets `Idempotency-Key`, which lets a `POST` or `PATCH` be repeated after any transient
    /// failure. Use it only with a server that honours the header, and give each operation a key of
    /// its own.
    pub fn idempotency_key(self, key: impl ToString) -> Self {
        self.try_edit(|draft| {
            let (name, key) = headers::parse("idempotency-key", key.to_string().as_bytes())?;
            if key.is_empty() {
                return Err("the idempotency key is empty".into());
            }
            draft.message.headers.insert(name, key);
            Ok(())
        })
    }

    /// Says that the request is safe to repeat whatever its method: a search sent as a `POST`, say.
    pub fn idempotent(self) -> Self {
        self.edit(|draft| draft.message.marked_idempotent = true)
    }

    /// Runs this request under `policy` as it is, with its guard if it has one, in place of the
    /// origin's. A redirect to another origin runs under a fork of it.
    pub fn policy(self, policy: Policy) -> Self {
        self.edit(|draft| draft.policy = Some(policy))
    }

    /// Judges this request's failures, in place of the client's
    /// [classifier](crate::ClientBuilder::classify).
    pub fn classify(
        self,
        classify: impl Fn(&Failure) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.edit(|draft| draft.hooks.classify = Some(Box::new(classify)))
    }

    /// Calls `hook` before each wait for a retry, after the client's own hook.
    pub fn on_retry(self, hook: impl Fn(&Retrying<'_, Failure>) + Send + Sync + 'static) -> Self {
        self.edit(|draft| draft.hooks.on_retry = Some(Box::new(hook)))
    }

    /// This request's [hedge](crate::ClientBuilder::hedge), or `None` for none. Give a clone of one
    /// that you keep, since its clones share the allowance.
    pub fn hedge(self, hedge: impl Into<Option<Hedge>>) -> Self {
        self.edit(|draft| draft.hedge = Some(hedge.into()))
    }

    /// Calls `hook` as a download's bytes come in.
    pub fn on_progress(self, hook: impl FnMut(Progress) + Send + 'static) -> Self {
        self.edit(|draft| draft.on_progress = Some(Box::new(hook)))
    }

    /// This request's [idle timeout](crate::ClientBuilder::idle_timeout).
    pub fn idle_timeout(self, limit: Duration) -> Self {
        self.try_edit(|draft| {
            builder::positive("idle_timeout", limit).map(|limit| draft.limits.idle_timeout = limit)
        })
    }

    /// This request's [size limit](crate::ClientBuilder::max_body_size).
    pub fn max_body_size(self, bytes: usize) -> Self {
        self.edit(|draft| draft.limits.max_body_size = bytes)
    }
}

impl<C> fmt::Debug for RequestBuilder<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut output = f.debug_struct("RequestBuilder");
        match &self.draft {
            Ok(draft) => output
                .field("method", &draft.message.method)
                .field("url", &address::redacted(&draft.message.url)),
            Err(mistake) => output.field("mistake", mistake),
        }
        .finish_non_exhaustive()
    }
}

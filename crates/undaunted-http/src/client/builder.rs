//! A client's settings.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, HeaderMap};
use undaunted::{Hedge, Policy, Retrying, Verdict};

use super::address::Resolver;
use super::handle::{Limits, Shared};
use super::hooks::Hooks;
use super::policies::Policies;
use super::transport::{Configure, Transport};
use super::{Client, Error, Failure, address, headers};

/// Settings for a [`Client`]. A mistake in them is reported by `build`.
#[must_use = "a builder does nothing until it is built"]
pub struct ClientBuilder<C = Client> {
    resolver: Resolver,
    headers: HeaderMap,
    limits: Limits,
    policies: Option<Policies>,
    hooks: Hooks,
    hedge: Option<Hedge>,
    configure: Configure,
    decompress: bool,
    mistake: Option<String>,
    builds: PhantomData<fn() -> C>,
}

impl ClientBuilder {
    /// Makes the client, or says which setting is wrong.
    pub fn build(self) -> Result<Client, Error> {
        self.finish(false)
    }
}

impl<C> ClientBuilder<C> {
    pub(crate) fn new() -> Self {
        Self {
            resolver: Resolver::default(),
            headers: HeaderMap::new(),
            limits: Limits::default(),
            policies: None,
            hooks: Hooks::default(),
            hedge: None,
            configure: Box::new(|builder| builder),
            decompress: true,
            mistake: None,
            builds: PhantomData,
        }
    }

    pub(crate) fn finish(self, blocking: bool) -> Result<Client, Error> {
        let Self {
            mut resolver,
            mut headers,
            limits,
            policies,
            hooks,
            hedge,
            configure,
            mistake,
            ..
        } = self;
        if let Some(mistake) = mistake {
            return Err(Error::invalid(mistake));
        }
        if let Some(userinfo) = resolver.base.as_mut().and_then(address::take_userinfo) {
            headers.entry(AUTHORIZATION).or_insert(headers::basic(&userinfo));
        }
        let (policies, transport) =
            (policies.unwrap_or_default(), Transport::new(configure, self.decompress, blocking)?);
        Ok(Client(Arc::new(Shared {
            resolver,
            headers,
            limits,
            policies,
            hooks,
            hedge,
            transport,
        })))
    }

    fn try_edit(mut self, edit: impl FnOnce(&mut Self) -> Result<(), String>) -> Self {
        let mistake = edit(&mut self).err();
        self.mistake = self.mistake.or(mistake);
        self
    }

    /// The URL under which every request's path lies. Its own path and query are kept, and no
    /// request can leave it except by a redirect.
    pub fn base_url(self, url: impl AsRef<str>) -> Self {
        self.try_edit(|this| address::parse(url.as_ref()).map(|url| this.resolver.base = Some(url)))
    }

    /// Adds a header to every request. Unless it is known to be harmless, as `Accept` is, it does
    /// not follow a redirect to another origin.
    pub fn header(self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Self {
        self.try_edit(|this| headers::append(&mut this.headers, name.as_ref(), value.as_ref()))
    }

    /// Like [`header`](Self::header), in place of earlier headers of the same names.
    pub fn default_headers(mut self, headers: HeaderMap) -> Self {
        self.headers.extend(headers);
        self
    }

    /// Sets `Authorization: Bearer` on every request.
    pub fn bearer_auth(self, token: impl AsRef<str>) -> Self {
        self.try_edit(|this| headers::set_bearer(&mut this.headers, token.as_ref()))
    }

    /// Sets `Authorization: Basic` on every request.
    pub fn basic_auth(self, user: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        self.try_edit(|this| {
            headers::set_basic(&mut this.headers, user.as_ref(), password.as_ref())
        })
    }

    /// The policy of which each origin gets a fork: the same settings, and a guard of its own.
    /// The default is [`Policy::guarded`]. One that has joined a fleet is
    /// [shared](Self::shared_policy) instead.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.policies = Some(Policies::forks_of(policy));
        self
    }

    /// Runs every request under `policy` as it is, so that its guard is shared with the policy's
    /// other users. Only a redirect to another origin runs under a fork.
    pub fn shared_policy(mut self, policy: Policy) -> Self {
        self.policies = Some(Policies::shared(policy));
        self
    }

    /// Makes each origin's policy when the origin is first called, and again if it has been
    /// forgotten since. `make` gets text such as `https://example.com:8443`.
    pub fn policy_per_origin(
        mut self,
        make: impl Fn(&str) -> Policy + Send + Sync + 'static,
    ) -> Self {
        self.policies = Some(Policies::made_by(make));
        self
    }

    /// Judges failures before the built-in rules do; `None` leaves one to them.
    ///
    /// The classifier says whether a failure is worth a retry, and never whether one is safe: a
    /// `POST` that may have been applied is still not repeated. The server's wait is kept unless
    /// the verdict has its own.
    pub fn classify(
        mut self,
        classify: impl Fn(&Failure) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.classify = Some(Box::new(classify));
        self
    }

    /// Calls `hook` before each wait for a retry.
    pub fn on_retry(
        mut self,
        hook: impl Fn(&Retrying<'_, Failure>) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.on_retry = Some(Box::new(hook));
        self
    }

    /// Races a slow attempt against a second copy, and takes the first good answer.
    ///
    /// Only a request with an idempotent method or the [`idempotent`](crate::RequestBuilder::idempotent)
    /// mark is hedged, and never a download. A key is not enough: it promises nothing of two copies
    /// that arrive together.
    pub fn hedge(mut self, hedge: Hedge) -> Self {
        self.hedge = Some(hedge);
        self
    }

    /// The limit on looking up, connecting and shaking hands. The default is 10 s.
    pub fn connect_timeout(self, limit: Duration) -> Self {
        self.try_edit(|_| positive("connect_timeout", limit).map(drop))
            .reqwest(move |builder| builder.connect_timeout(limit))
    }

    /// How long an attempt may go without a byte moving in either direction, from its very start.
    /// The default is 60 s. For a limit on the whole, give the policy a timeout or a deadline.
    pub fn idle_timeout(self, limit: Duration) -> Self {
        self.try_edit(|this| {
            positive("idle_timeout", limit).map(|limit| this.limits.idle_timeout = limit)
        })
    }

    /// The largest body that is read into memory, counted after decompression. The default is
    /// 256 MiB. Streams and downloads have no limit.
    pub fn max_body_size(mut self, bytes: usize) -> Self {
        self.limits.max_body_size = bytes;
        self
    }

    /// How many redirects one call follows. The default is 10.
    pub fn max_redirects(mut self, count: u32) -> Self {
        self.limits.max_redirects = count;
        self
    }

    /// Leaves every body as it was sent, as downloads do. They can then share one reqwest client,
    /// with its connections and cookies, with the other requests.
    pub fn no_decompression(mut self) -> Self {
        self.decompress = false;
        self
    }

    /// Adjusts the reqwest client underneath: proxies, root certificates, HTTP/2 and so on.
    ///
    /// reqwest's own redirects and retries stay off. Headers set here go to every host, so give
    /// credentials to [`header`](Self::header). `configure` runs a second time, for the client that
    /// downloads use; to share cookies with that one, set a `cookie_provider` or
    /// [`no_decompression`](Self::no_decompression).
    pub fn reqwest(
        mut self,
        configure: impl Fn(reqwest::ClientBuilder) -> reqwest::ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        let earlier = self.configure;
        self.configure = Box::new(move |builder| configure(earlier(builder)));
        self
    }
}

pub(crate) fn positive(setting: &str, limit: Duration) -> Result<Duration, String> {
    if limit.is_zero() {
        return Err(format!("`{setting}` must be above zero; for no limit, give `Duration::MAX`"));
    }
    Ok(limit)
}

impl<C> fmt::Debug for ClientBuilder<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("limits", &self.limits).finish_non_exhaustive()
    }
}

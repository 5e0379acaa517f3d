//! The client, and what its clones share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method};
use undaunted::{Hedge, Policy};

use super::address::Resolver;
use super::hooks::Hooks;
use super::policies::Policies;
use super::transport::Transport;
use super::{ClientBuilder, Error, RequestBuilder, address};

/// An HTTP client that retries what is safe to retry, and guards each origin that it calls.
///
/// Clones are cheap, and share connections and guards. Make one and keep it: a guard learns
/// nothing from a client that lives for one call.
///
/// ```no_run
/// # async fn run() -> Result<(), undaunted_http::Error> {
/// let client = undaunted_http::Client::builder().base_url("https://api.example.com/v1").build()?;
/// let names: Vec<String> = client.get("/users").send_json().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) resolver: Resolver,
    /// Kept outside reqwest, which would send them to every host that a redirect names.
    pub(crate) headers: HeaderMap,
    pub(crate) limits: Limits,
    pub(crate) policies: Policies,
    pub(crate) hooks: Hooks,
    pub(crate) hedge: Option<Hedge>,
    pub(crate) transport: Transport,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) idle_timeout: Duration,
    pub(crate) max_body_size: usize,
    pub(crate) max_redirects: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { idle_timeout: Duration::from_secs(60), max_body_size: 256 << 20, max_redirects: 10 }
    }
}

/// The methods that start a request, for both kinds of client.
macro_rules! request_methods {
    () => {
        request_methods!(get GET, head HEAD, post POST, put PUT, patch PATCH, delete DELETE);
    };
    ($($name:ident $method:ident),*) => {$(
        #[doc = concat!("Starts a `", stringify!($method), "`. See [`request`](Self::request).")]
        pub fn $name(&self, url: impl AsRef<str>) -> $crate::RequestBuilder<Self> {
            self.request(http::Method::$method, url)
        }
    )*};
}
#[cfg(feature = "blocking")]
pub(crate) use request_methods;

impl Client {
    /// A client with the default settings. It fails if TLS cannot be set up.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// A builder, for a client with other settings.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::new()
    }

    request_methods!();

    /// Starts a request. Without a base URL, `url` is a whole URL. With one, it is a path under the
    /// base, or a whole URL that lies under it. Add users' text with
    /// [`segment`](RequestBuilder::segment) and [`query`](RequestBuilder::query).
    pub fn request(&self, method: Method, url: impl AsRef<str>) -> RequestBuilder {
        RequestBuilder::new(self.clone(), &self.0, method, url.as_ref())
    }

    /// The policy that a request to `url` runs under, with its live guard: for a health check, say.
    pub fn policy_for(&self, url: impl AsRef<str>) -> Result<Policy, Error> {
        let url = self.0.resolver.resolve(url.as_ref()).map_err(Error::invalid)?;
        Ok(self.0.policies.named(&address::origin(&url)).into_owned())
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("base_url", &self.0.resolver.base.as_ref().map(address::redacted))
            .field("limits", &self.0.limits)
            .finish_non_exhaustive()
    }
}

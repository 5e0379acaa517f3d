//! The client, and what its clones share.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{HeaderMap, Method};
use url::Url;

use super::hooks::Hooks;
use super::policies::Policies;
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
    pub(crate) base: Option<Url>,
    /// Kept outside reqwest, which would send them to every host that a redirect names.
    pub(crate) headers: HeaderMap,
    pub(crate) limits: Limits,
    pub(crate) policies: Policies,
    pub(crate) hooks: Hooks,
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

pub(crate) type Configure =
    Box<dyn Fn(reqwest::ClientBuilder) -> reqwest::ClientBuilder + Send + Sync>;

/// The reqwest clients underneath. Downloads need their own, since reqwest cannot turn
/// decompression off for one request.
pub(crate) struct Transport {
    configure: Configure,
    pub(crate) decoding: reqwest::Client,
    raw: OnceLock<reqwest::Client>,
}

impl Transport {
    pub(crate) fn new(configure: Configure) -> Result<Self, Error> {
        Ok(Self { decoding: build(configure(defaults()))?, configure, raw: OnceLock::new() })
    }

    pub(crate) fn raw(&self) -> Result<&reqwest::Client, Error> {
        if let Some(raw) = self.raw.get() {
            return Ok(raw);
        }
        let raw = build((self.configure)(defaults()).no_decompression())?;
        Ok(self.raw.get_or_init(|| raw))
    }
}

fn defaults() -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("undaunted/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10));
    // reqwest's 30 s would end a stalled upload before the idle timeout does.
    #[cfg(any(target_os = "android", target_os = "fuchsia", target_os = "linux"))]
    let builder = builder.tcp_user_timeout(None);
    builder
}

/// Every request that reqwest sent by itself would be one that the rules never saw.
fn build(builder: reqwest::ClientBuilder) -> Result<reqwest::Client, Error> {
    let builder =
        builder.redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never());
    builder
        .build()
        .map_err(|e| Error::invalid("reqwest refused its settings").because(e.without_url()))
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
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("base_url", &self.0.base.as_ref().map(address::redacted))
            .field("limits", &self.0.limits)
            .finish_non_exhaustive()
    }
}

//! The reqwest clients underneath.

use std::future::poll_fn;
use std::sync::OnceLock;
use std::task::{Poll, ready};
use std::time::Duration;

use futures_util::future::Either;
use tokio::task::JoinSet;

use super::Error;

pub(crate) type Configure =
    Box<dyn Fn(reqwest::ClientBuilder) -> reqwest::ClientBuilder + Send + Sync>;

/// Downloads need a client of their own, since reqwest cannot turn decompression off for one
/// request.
pub(crate) struct Transport {
    configure: Configure,
    pub(crate) usual: Wire,
    raw: OnceLock<Wire>,
}

impl Transport {
    pub(crate) fn new(configure: Configure, decompress: bool, spawns: bool) -> Result<Self, Error> {
        let builder = configure(defaults());
        let builder = if decompress { builder } else { builder.no_decompression() };
        let usual = Wire { http: build(builder)?, spawns };
        let raw = if decompress { OnceLock::new() } else { usual.clone().into() };
        Ok(Self { usual, configure, raw })
    }

    pub(crate) fn raw(&self) -> Result<&Wire, Error> {
        if let Some(raw) = self.raw.get() {
            return Ok(raw);
        }
        let http = build((self.configure)(defaults()).no_decompression())?;
        Ok(self.raw.get_or_init(|| Wire { http, spawns: self.usual.spawns }))
    }
}

#[derive(Clone)]
pub(crate) struct Wire {
    http: reqwest::Client,
    /// Whether a request runs as a task beside its connection's. For a blocking call that saves
    /// several trips between threads.
    spawns: bool,
}

impl Wire {
    pub(crate) fn send(
        &self,
        request: reqwest::Request,
    ) -> impl Future<Output = reqwest::Result<reqwest::Response>> + Unpin + use<> {
        let sent = tower_service::Service::call(&mut &self.http, request);
        if !self.spawns {
            return Either::Left(sent);
        }
        // Dropping the set cancels the task.
        let mut task = JoinSet::new();
        task.spawn(sent);
        Either::Right(poll_fn(move |cx| {
            let joined = ready!(task.poll_join_next(cx)).expect("one task was spawned");
            Poll::Ready(
                joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())),
            )
        }))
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
        .map_err(|e| Error::invalid("the HTTP client cannot be set up").because(e.without_url()))
}

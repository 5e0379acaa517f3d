//! The reqwest clients underneath.

use std::sync::OnceLock;
use std::time::Duration;

use super::Error;

pub(crate) type Configure =
    Box<dyn Fn(reqwest::ClientBuilder) -> reqwest::ClientBuilder + Send + Sync>;

/// Downloads need a client of their own, since reqwest cannot turn
/// decompression off for one request.
pub(crate) struct Transport {
    configure: Configure,
    pub(crate) decoding: Wire,
    raw: OnceLock<Wire>,
}

impl Transport {
    pub(crate) fn new(configure: Configure, spawns: bool) -> Result<Self, Error> {
        let decoding = Wire { http: build(configure(defaults()))?, spawns };
        Ok(Self { decoding, configure, raw: OnceLock::new() })
    }

    pub(crate) fn raw(&self) -> Result<&Wire, Error> {
        if let Some(raw) = self.raw.get() {
            return Ok(raw);
        }
        let http = build((self.configure)(defaults()).no_decompression())?;
        Ok(self.raw.get_or_init(|| Wire { http, spawns: self.decoding.spawns }))
    }
}

pub(crate) struct Wire {
    http: reqwest::Client,
    /// Whether a request runs as a task beside its connection's. For a blocking call that saves
    /// several trips between threads.
    spawns: bool,
}

impl Wire {
    pub(crate) async fn send(
        &self,
        request: reqwest::Request,
    ) -> reqwest::Result<reqwest::Response> {
        let sent = self.http.execute(request);
        if !self.spawns {
            return sent.await;
        }
        // Dropping the set cancels the task.
        let mut task = tokio::task::JoinSet::new();
        task.spawn(sent);
        let joined = task.join_next().await.expect("one task was spawned");
        joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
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

//! The same client for programs that are not async.
//!
//! ```no_run
//! let client = undaunted_http::blocking::Client::new()?;
//! let page = client.get("https://example.com/").send_text()?;
//! # Ok::<(), undaunted_http::Error>(())
//! ```
//!
//! A call runs on the calling thread. One thread in the background tends the connections, so that
//! one which the server has closed is not used for the next request.
//!
//! # Panics
//!
//! Sending panics inside an async task. Use [`crate::Client`] there, or `spawn_blocking`.

use std::io::{self, Read, Write};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes};
use http::{HeaderMap, Method, StatusCode, Version};
use serde::de::DeserializeOwned;
use tokio::io::AsyncWrite;
use url::Url;

use super::handle::request_methods;
use super::{ClientBuilder, Error, ErrorKind, RequestBuilder};

/// A blocking [`crate::Client`]. Clones share connections and guards.
#[derive(Clone, Debug)]
pub struct Client {
    inner: crate::Client,
    runtime: Arc<Runtime>,
}

/// A runtime that may be dropped anywhere, even in an async task.
#[derive(Debug)]
struct Runtime(Option<tokio::runtime::Runtime>);

impl Runtime {
    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.as_ref().expect("taken only by drop").block_on(future)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl ClientBuilder<Client> {
    /// Makes the client, or says which setting is wrong.
    pub fn build(self) -> Result<Client, Error> {
        let inner = self.finish(true)?;
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).thread_name("undaunted-http").enable_all().build();
        Ok(Client { inner, runtime: Arc::new(Runtime(Some(runtime.map_err(Error::io)?))) })
    }
}

impl Client {
    /// A client with the default settings. It fails if TLS cannot be set up.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// A builder, for a client with other settings.
    pub fn builder() -> ClientBuilder<Self> {
        ClientBuilder::new()
    }

    request_methods!();

    /// Starts a request, as [`crate::Client::request`] does.
    pub fn request(&self, method: Method, url: impl AsRef<str>) -> RequestBuilder<Self> {
        RequestBuilder::new(self.clone(), &self.inner.0, method, url.as_ref())
    }

    /// As [`crate::Client::policy_for`].
    pub fn policy_for(&self, url: impl AsRef<str>) -> Result<undaunted::Policy, Error> {
        self.inner.policy_for(url)
    }
}

/// Each of these is its async namesake, waited for.
impl RequestBuilder<Client> {
    fn wait<F: Future>(self, send: impl FnOnce(RequestBuilder) -> F) -> F::Output {
        let Client { inner, runtime } = self.client;
        runtime.block_on(send(RequestBuilder { client: inner, draft: self.draft }))
    }

    /// Sends the request, and returns once the head of a 2xx response is in.
    pub fn send(self) -> Result<Response, Error> {
        let runtime = self.client.runtime.clone();
        Ok(Response { inner: self.wait(|request| request.send())?, runtime, unread: Bytes::new() })
    }

    /// Sends the request and decodes the body as JSON, retrying if it breaks.
    pub fn send_json<T: DeserializeOwned + Send>(self) -> Result<T, Error> {
        self.wait(|request| request.send_json())
    }

    /// Sends the request and reads the body as text, retrying if it breaks.
    pub fn send_text(self) -> Result<String, Error> {
        self.wait(|request| request.send_text())
    }

    /// Sends the request and reads the body, retrying if it breaks.
    pub fn send_bytes(self) -> Result<Bytes, Error> {
        self.wait(|request| request.send_bytes())
    }

    /// Saves the body to a file, resuming if it breaks, and returns its length.
    pub fn download_to(self, path: impl AsRef<Path>) -> Result<u64, Error> {
        self.wait(|request| request.download_to(path))
    }

    /// Writes the body to `writer`, resuming if it breaks, and returns its length.
    pub fn download_into(self, writer: impl Write + Send) -> Result<u64, Error> {
        self.wait(|request| request.download_into(Inline(Box::new(writer))))
    }
}

/// A blocking writer called in place, which holds up only the caller's own thread.
struct Inline<W>(Box<W>);

impl<W: Write> AsyncWrite for Inline<W> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(self.0.write_all(bytes).map(|()| bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.0.flush())
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

/// A blocking [`crate::Response`]. Its body can be streamed through [`Read`].
pub struct Response {
    inner: crate::Response,
    runtime: Arc<Runtime>,
    unread: Bytes,
}

impl Response {
    /// The status.
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &Url {
        self.inner.url()
    }

    /// The version of HTTP.
    pub fn version(&self) -> Version {
        self.inner.version()
    }

    /// The length of the body, if it is known in advance.
    pub fn content_length(&self) -> Option<u64> {
        self.inner.content_length()
    }

    /// How many attempts the call took.
    pub fn attempts(&self) -> u32 {
        self.inner.attempts()
    }

    /// The rest of the body, up to `max_body_size`.
    pub fn bytes(self) -> Result<Bytes, Error> {
        self.wait(crate::Response::bytes)
    }

    /// The rest of the body as text.
    pub fn text(self) -> Result<String, Error> {
        self.wait(crate::Response::text)
    }

    /// The rest of the body as JSON.
    pub fn json<T: DeserializeOwned>(self) -> Result<T, Error> {
        self.wait(crate::Response::json)
    }

    fn wait<F: Future>(mut self, read: impl FnOnce(crate::Response) -> F) -> F::Output {
        self.inner.put_back(self.unread);
        self.runtime.block_on(read(self.inner))
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.runtime.block_on(self.inner.chunk()) {
                Ok(Some(chunk)) => self.unread = chunk,
                Ok(None) => break,
                Err(e) if e.kind() == ErrorKind::IdleTimeout => {
                    return Err(io::Error::new(io::ErrorKind::TimedOut, e));
                }
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        (&mut self.unread).reader().read(buffer)
    }
}

impl std::fmt::Debug for Response {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.inner.fmt(f)
    }
}

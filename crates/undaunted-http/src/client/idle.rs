//! The idle timeout, which a byte in either direction restarts.
//!
//! reqwest's `read_timeout` cannot serve: it runs from the start of a request to the head of the
//! response, and so ends an upload that is still moving.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use http_body::{Frame, SizeHint};
use tokio::time::{Instant, Sleep, sleep};

use super::body::Chunks;

/// A body is handed to the connection in slices of this size, and each one counts as activity.
pub(crate) const SLICE: usize = 64 * 1024;

/// Watches one attempt.
pub(crate) struct Idle {
    pub(crate) limit: Duration,
    upload: Option<Arc<Mutex<Activity>>>,
    /// Set once, and moved on only when it rings, so that a chunk costs no timer of its own.
    alarm: Option<Pin<Box<Sleep>>>,
}

struct Activity {
    last_slice: Instant,
    /// Kept here because HTTP/2 reports a failed body as a reset stream, without the cause.
    error: Option<io::Error>,
}

impl Idle {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { limit, upload: None, alarm: None }
    }

    /// A request body whose progress restarts this timeout.
    pub(crate) fn upload(&mut self, chunks: Chunks, length: Option<u64>) -> reqwest::Body {
        let activity = Arc::new(Mutex::new(Activity { last_slice: Instant::now(), error: None }));
        self.upload = Some(activity.clone());
        let chunks = Mutex::new(chunks);
        reqwest::Body::wrap(Upload { chunks, held: Bytes::new(), left: length, activity })
    }

    /// The error that the request body's source gave, if it gave one.
    pub(crate) fn take_upload_error(&self) -> Option<io::Error> {
        lock(self.upload.as_ref()?).error.take()
    }

    /// Awaits `future`, or gives `None` once nothing has moved for the whole limit.
    pub(crate) fn watch<F: Future>(
        &mut self,
        mut future: Pin<&mut F>,
    ) -> impl Future<Output = Option<F::Output>> {
        let mut waiting_since = None;
        poll_fn(move |cx| match future.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => {
                self.poll_expiry(*waiting_since.get_or_insert_with(Instant::now), cx).map(|()| None)
            }
        })
    }

    fn poll_expiry(&mut self, waiting_since: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let alarm = self.alarm.get_or_insert_with(|| Box::pin(sleep(self.limit)));
        loop {
            ready!(alarm.as_mut().poll(cx));
            let last_slice = self.upload.as_ref().map(|upload| lock(upload).last_slice);
            let quiet = waiting_since.max(last_slice.unwrap_or(waiting_since)).elapsed();
            if quiet >= self.limit {
                return Poll::Ready(());
            }
            alarm.set(sleep(self.limit - quiet));
        }
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Upload {
    /// In a mutex only because reqwest wants a body that is `Sync`.
    chunks: Mutex<Chunks>,
    held: Bytes,
    left: Option<u64>,
    activity: Arc<Mutex<Activity>>,
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        while this.held.is_empty() {
            match ready!(lock(&this.chunks).poll_next_unpin(cx)) {
                None => return Poll::Ready(None),
                Some(Ok(chunk)) => this.held = chunk,
                Some(Err(error)) => {
                    lock(&this.activity).error = Some(error);
                    return Poll::Ready(Some(Err(io::Error::other("the request body failed"))));
                }
            }
        }
        let slice = this.held.split_to(this.held.len().min(SLICE));
        this.left = this.left.map(|left| left.saturating_sub(slice.len() as u64));
        lock(&this.activity).last_slice = Instant::now();
        Poll::Ready(Some(Ok(Frame::data(slice))))
    }

    fn is_end_stream(&self) -> bool {
        self.left == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

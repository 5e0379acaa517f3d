//! Downloads that resume.

mod range;
mod resume;
mod sink;
mod target;

use std::path::Path;
use std::pin::pin;

use bytes::{Buf, Bytes};
use http::Method;
use http::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue, RANGE};
use tokio::io::AsyncWrite;
use tokio::task::spawn_blocking;
use undaunted::{Attempts, Policy, Verdict};

use super::body::at;
use super::call::{self, Reader};
use super::handle::Shared;
use super::hooks::{Judge, Turn};
use super::hop::{Answer, Detour, Hop};
use super::request::Draft;
use super::{Error, ErrorKind, Failure, RequestBuilder, Response};
use resume::{Resume, Start};
use sink::{FileSink, Sink, SinkError, WriterSink};
use target::Target;

pub(crate) type OnProgress = Box<dyn FnMut(Progress) + Send>;

/// How far a download has come. See [`RequestBuilder::on_progress`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    received: u64,
    total: Option<u64>,
}

impl Progress {
    /// The bytes of the body that are in. It falls back to 0 if the download has to start over.
    pub fn received(&self) -> u64 {
        self.received
    }

    /// The length of the whole body, if the server has said.
    pub fn total(&self) -> Option<u64> {
        self.total
    }
}

impl RequestBuilder {
    /// Saves the body to a file, and returns its length.
    ///
    /// A body that breaks is resumed if the server can prove that it has not changed, and started
    /// over otherwise. The bytes go to a temporary file beside `path`, which takes its place only
    /// when it is whole. A symbolic link is followed. A device or a FIFO is written to as
    /// [`download_into`](Self::download_into) would.
    pub async fn download_to(self, path: impl AsRef<Path>) -> Result<u64, Error> {
        let (shared, path) = (&*self.client.0, path.as_ref().to_owned());
        let draft = call::prepare(shared, self.draft).await?;
        let failed = |error| Error::io(at(&path, error));
        let opened = path.clone();
        let (file, rename) = match blocking(move || target::open(&opened)).await.map_err(failed)? {
            Target::Replace(file, rename) => (file, rename),
            Target::Through(file) => {
                let mut sink = WriterSink::new(tokio::fs::File::from_std(file));
                return Ok(download(shared, draft, &mut sink).await?.0);
            }
        };
        let mut sink = FileSink::new(file);
        let (length, attempts) = download(shared, draft, &mut sink).await?;
        let file = sink.into_file().await;
        let committed = blocking(move || rename.commit(file)).await;
        committed.map(|()| length).map_err(|error| failed(error).answered_in(attempts))
    }

    /// Writes the body to `writer`, each byte once, and returns its length.
    ///
    /// The first 4 MiB are held back, so a body of that size is written whole or not at all. If a
    /// larger one has to start over, the part that was written is compared and skipped; if it
    /// differs, the call fails with [`ErrorKind::Changed`].
    pub async fn download_into(self, writer: impl AsyncWrite + Unpin + Send) -> Result<u64, Error> {
        let draft = call::prepare(&self.client.0, self.draft).await?;
        Ok(download(&self.client.0, draft, &mut WriterSink::new(writer)).await?.0)
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    spawn_blocking(work).await?
}

/// Returns the body's length and the number of attempts.
async fn download(
    shared: &Shared,
    mut draft: Box<Draft>,
    sink: &mut impl Sink,
) -> Result<(u64, u32), Error> {
    let headers = &mut draft.message.headers;
    headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
    let mut download = Download {
        sink,
        own_range: headers.contains_key(RANGE),
        resume: Resume::default(),
        held: 0,
        most_held: 0,
        most_at_rewind: 0,
        on_progress: draft.on_progress.take(),
    };
    let ((), attempts) =
        call::run(shared, shared.transport.raw()?, &mut draft, &mut download).await?;
    match download.sink.finish().await {
        Ok(()) => Ok((download.held, attempts)),
        Err(error) => Err(Error::new(error.kind(), &error).because(error).answered_in(attempts)),
    }
}

struct Download<'a, S> {
    sink: &'a mut S,
    /// The caller asked for a range, and so the answer to that is the whole of what they want.
    own_range: bool,
    resume: Resume,
    /// How much of the body the sink has.
    held: u64,
    most_held: u64,
    /// A new link must bring progress before another is asked for.
    most_at_rewind: u64,
    on_progress: Option<OnProgress>,
}

impl<S: Sink> Reader for Download<'_, S> {
    type Output = ();

    async fn turn(
        &mut self,
        hop: &Hop<'_>,
        judge: Judge<'_>,
        policy: &Policy,
        attempts: &mut Attempts<'_, Answer<()>, Failure>,
    ) -> Turn<Answer<()>> {
        judge.alone(attempts, pin!(self.attempt(hop, policy))).await
    }
}

impl<S: Sink> Download<'_, S> {
    async fn attempt(&mut self, hop: &Hop<'_>, policy: &Policy) -> Result<Answer<()>, Failure> {
        let (message, most_before) = (hop.message, self.most_held);
        // This timer starts just ahead of the policy's own, which would drop the attempt without
        // a word about its progress.
        let limit = policy.limits().attempt_timeout.unwrap_or(std::time::Duration::MAX);
        let result = tokio::time::timeout(limit, self.transfer(hop)).await.unwrap_or_else(|_| {
            let what = format!("the attempt timeout of {limit:?} ran out");
            let failure = Failure::new(ErrorKind::Timeout, what, &message.method, &message.url);
            Err(failure.judged(Verdict::timed_out()))
        });
        match result {
            // What became of the connection after the last byte does not matter.
            Err(_) if self.held > 0 && self.resume.total == Some(self.held) => {
                Ok(Answer::Final(()))
            }
            Err(mut failure) => {
                failure.0.progressed = self.most_held > most_before;
                Err(failure)
            }
            answer => answer,
        }
    }

    async fn transfer(&mut self, hop: &Hop<'_>) -> Result<Answer<()>, Failure> {
        let resumable = hop.message.method == Method::GET && !self.own_range;
        let range = if resumable {
            self.resume.headers(self.held, hop.message.url.path())
        } else {
            HeaderMap::new()
        };
        let resuming = !range.is_empty();
        let mut response = match hop.send(range).await {
            Ok(Answer::Final(response)) => response,
            Ok(Answer::Detour(detour)) => return Ok(Answer::Detour(detour)),
            Err(failure)
                if resuming && matches!(failure.status().map(u16::from), Some(412 | 416)) =>
            {
                self.resume = Resume::default();
                return Err(failure.judged(Verdict::not_ready()));
            }
            // A signed link lapses within minutes, which a long download can outlast.
            Err(failure)
                if hop.can_rewind
                    && self.most_held > self.most_at_rewind
                    && failure.verdict() == Verdict::permanent() =>
            {
                self.most_at_rewind = self.most_held;
                return Ok(Answer::Detour(Detour::Rewind));
            }
            Err(failure) => return Err(failure),
        };
        let start = if self.own_range {
            self.resume.start_alone(response.content_length())
        } else {
            self.resume.start(&response, self.held, resuming)
        };
        let mut skip = match start {
            Start::Continue { skip } => skip,
            Start::Over => {
                self.held = 0;
                self.sink.start_over();
                0
            }
            Start::Unusable => return Err(self.unusable(&response)),
        };
        self.report();
        while let Some(mut chunk) = response.next_chunk().await? {
            let skipped = skip.min(chunk.len() as u64);
            chunk.advance(skipped as usize);
            skip -= skipped;
            if self.resume.total.is_some_and(|total| self.held + chunk.len() as u64 > total) {
                return Err(self.unusable(&response));
            }
            self.write(chunk)
                .await
                .map_err(|error| response.failure(error.kind(), &error).because(error))?;
        }
        if self.resume.total.is_some_and(|total| self.held < total) {
            return Err(response.cut_short());
        }
        Ok(Answer::Final(()))
    }

    async fn write(&mut self, mut chunk: Bytes) -> Result<(), SinkError> {
        while !chunk.is_empty() {
            let count = self.sink.write(&chunk).await?;
            chunk.advance(count);
            self.held += count as u64;
            self.most_held = self.most_held.max(self.held);
        }
        self.report();
        Ok(())
    }

    /// The server is well, so this is no mark against it; the next attempt asks for the whole body.
    fn unusable(&mut self, response: &Response) -> Failure {
        self.resume = Resume::default();
        let message = "the server sent a part that does not continue the body";
        response.failure(ErrorKind::Protocol, message).judged(Verdict::not_ready())
    }

    fn report(&mut self) {
        if let Some(hook) = &mut self.on_progress {
            hook(Progress { received: self.held, total: self.resume.total });
        }
    }
}

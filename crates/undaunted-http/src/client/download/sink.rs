//! Where a download's bytes go.
//!
//! A policy's timeout can drop an attempt at any `await`, so each method leaves its sink in a state
//! from which the next attempt can go on.

use std::fmt;
use std::io::{self, SeekFrom};

use tokio::fs::File;
use tokio::io::{AsyncSeekExt, AsyncWrite, AsyncWriteExt, BufWriter};
use xxhash_rust::xxh3::Xxh3Default;

use crate::ErrorKind;

#[derive(Debug)]
pub(super) enum SinkError {
    Io(io::Error),
    /// The body started over with other bytes than those that were passed on.
    Changed,
}

impl SinkError {
    pub(super) fn kind(&self) -> ErrorKind {
        match self {
            Self::Io(_) => ErrorKind::Io,
            Self::Changed => ErrorKind::Changed,
        }
    }
}

impl fmt::Display for SinkError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => write!(f, "the download could not be written ({error})"),
            Self::Changed => f.write_str("the body changed after part of it had been written"),
        }
    }
}

impl std::error::Error for SinkError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Io(error) => Some(error),
            Self::Changed => None,
        }
    }
}

impl From<io::Error> for SinkError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub(super) trait Sink: Send {
    /// The bytes that follow are the body from its beginning.
    fn start_over(&mut self);
    /// Takes some of `bytes` and says how many. If it is dropped, it has taken none.
    fn write(&mut self, bytes: &[u8]) -> impl Future<Output = Result<usize, SinkError>> + Send;
    fn finish(&mut self) -> impl Future<Output = Result<(), SinkError>> + Send;
}

/// A file of our own, which can be emptied.
pub(super) struct FileSink {
    file: BufWriter<File>,
    stale: bool,
}

impl FileSink {
    pub(super) fn new(file: std::fs::File) -> Self {
        // Every write to the file is a trip to the blocking pool, and TLS gives 16 KiB at a time.
        Self { file: BufWriter::with_capacity(1 << 20, file.into()), stale: false }
    }

    pub(super) async fn into_file(self) -> std::fs::File {
        self.file.into_inner().into_std().await
    }

    async fn empty_if_stale(&mut self) -> io::Result<()> {
        if self.stale {
            self.file.seek(SeekFrom::Start(0)).await?;
            self.file.get_ref().set_len(0).await?;
            self.stale = false;
        }
        Ok(())
    }
}

impl Sink for FileSink {
    fn start_over(&mut self) {
        self.stale = true;
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<usize, SinkError> {
        self.empty_if_stale().await?;
        Ok(self.file.write(bytes).await?)
    }

    async fn finish(&mut self) -> Result<(), SinkError> {
        self.empty_if_stale().await?;
        Ok(self.file.flush().await?)
    }
}

/// A body up to this size reaches a writer whole or not at all.
const HELD_BACK: usize = 4 << 20;

/// A writer, from which nothing can be taken back.
///
/// The start of the body is held in memory, so that starting over is free at first. After that, a
/// body that starts over is compared by hash with what was passed on, and only its rest is written.
pub(super) struct WriterSink<W> {
    writer: W,
    /// `None` once the body has outgrown it and all of it has been passed on.
    held: Option<Vec<u8>>,
    written: Digest,
    /// The part of a restarted body that has come so far, while it is shorter than `written`.
    replay: Option<Digest>,
}

#[derive(Default)]
struct Digest {
    length: u64,
    hash: Box<Xxh3Default>,
}

impl Digest {
    fn add(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.hash.update(bytes);
    }
}

impl<W: AsyncWrite + Unpin + Send> WriterSink<W> {
    pub(super) fn new(writer: W) -> Self {
        Self { writer, held: Some(Vec::new()), written: Digest::default(), replay: None }
    }

    async fn release_held(&mut self) -> io::Result<()> {
        while let Some(held) = &self.held {
            match &held[self.written.length as usize..] {
                [] => self.held = None,
                rest => _ = pass_on(&mut self.writer, &mut self.written, rest).await?,
            }
        }
        Ok(())
    }
}

async fn pass_on(
    writer: &mut (impl AsyncWrite + Unpin),
    written: &mut Digest,
    bytes: &[u8],
) -> io::Result<usize> {
    match writer.write(bytes).await? {
        0 => Err(io::ErrorKind::WriteZero.into()),
        count => {
            written.add(&bytes[..count]);
            Ok(count)
        }
    }
}

impl<W: AsyncWrite + Unpin + Send> Sink for WriterSink<W> {
    fn start_over(&mut self) {
        let untouched = self.written.length == 0;
        self.held = untouched.then(Vec::new);
        self.replay = (!untouched).then(Digest::default);
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<usize, SinkError> {
        if let Some(replay) = &mut self.replay {
            let count = (self.written.length - replay.length).min(bytes.len() as u64) as usize;
            replay.add(&bytes[..count]);
            if replay.length == self.written.length {
                if replay.hash.digest128() != self.written.hash.digest128() {
                    return Err(SinkError::Changed);
                }
                self.replay = None;
            }
            return Ok(count);
        }
        if let Some(held) = self.held.as_mut().filter(|held| held.len() + bytes.len() <= HELD_BACK)
        {
            held.extend_from_slice(bytes);
            return Ok(bytes.len());
        }
        self.release_held().await?;
        Ok(pass_on(&mut self.writer, &mut self.written, bytes).await?)
    }

    async fn finish(&mut self) -> Result<(), SinkError> {
        if self.replay.is_some() {
            return Err(SinkError::Changed);
        }
        self.release_held().await?;
        Ok(self.writer.flush().await?)
    }
}

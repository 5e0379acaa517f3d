//! Request bodies that can be sent again, byte for byte.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::SystemTime;
use std::{fmt, mem};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::task::spawn_blocking;

use super::failure::BoxError;
use super::idle::{Idle, SLICE, lock};

pub(crate) type Chunks = BoxStream<'static, io::Result<Bytes>>;

/// How much of a file one trip to the blocking pool reads.
const READ_SIZE: u64 = 512 * 1024;

/// The body of a request: bytes or text (through `From`), a file, or a stream.
#[derive(Default)]
pub struct Body {
    pieces: Vec<Piece>,
}

enum Piece {
    Bytes(Bytes),
    /// A file that [`Body::prepare`] has yet to open.
    Path(PathBuf),
    File(Arc<OpenFile>),
    Factory(Box<dyn Fn() -> Chunks + Send + Sync>),
    /// Emptied by the first attempt that reads from it.
    Once(Arc<Mutex<Option<Chunks>>>),
}

impl Body {
    /// The contents of a file, streamed in flat memory. If the file changes before it has been
    /// sent, the request fails rather than deliver other bytes. A pipe or a device is sent once.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Piece::Path(path.into()).into()
    }

    /// A stream that `make` starts anew for each attempt. It must give the same bytes each time.
    pub fn from_fn<S, B, E>(make: impl Fn() -> S + Send + Sync + 'static) -> Self
    where
        S: Stream<Item = Result<B, E>> + Send + 'static,
        B: Into<Bytes>,
        E: Into<BoxError>,
    {
        Piece::Factory(Box::new(move || chunks(make()))).into()
    }

    /// A stream that cannot be started again. Once any of it has been read, the request is not
    /// retried, and a redirect that would need the body is not followed.
    pub fn once<B: Into<Bytes>, E: Into<BoxError>>(
        stream: impl Stream<Item = Result<B, E>> + Send + 'static,
    ) -> Self {
        Piece::once(chunks(stream)).into()
    }

    pub(crate) fn append(&mut self, other: impl Into<Body>) {
        self.pieces.extend(other.into().pieces);
    }

    pub(crate) fn length(&self) -> Option<u64> {
        let length = |piece: &Piece| match piece {
            Piece::Bytes(bytes) => Some(bytes.len() as u64),
            Piece::File(file) => Some(file.state.0),
            _ => None,
        };
        self.pieces.iter().map(length).sum()
    }

    pub(crate) fn is_one_shot(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Once(_)))
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Once(slot) if lock(slot).is_none()))
    }

    /// Opens the files, so that a missing one fails before anything is sent.
    pub(crate) async fn prepare(&mut self) -> io::Result<()> {
        for piece in &mut self.pieces {
            if let Piece::Path(path) = piece {
                let path = mem::take(path);
                *piece = spawn_blocking(move || open(&path).map_err(|e| at(&path, e))).await??;
            }
        }
        Ok(())
    }

    /// The body for one attempt.
    pub(crate) fn start(&self, idle: &mut Idle) -> Option<reqwest::Body> {
        match &self.pieces[..] {
            [] => None,
            [Piece::Bytes(bytes)] if bytes.len() <= SLICE => Some(bytes.clone().into()),
            pieces => {
                let streams: Vec<_> = pieces.iter().map(Piece::start).collect();
                Some(idle.upload(stream::iter(streams).flatten().boxed(), self.length()))
            }
        }
    }
}

impl Piece {
    fn once(chunks: Chunks) -> Self {
        Self::Once(Arc::new(Mutex::new(Some(chunks))))
    }

    fn start(&self) -> Chunks {
        match self {
            Self::Bytes(bytes) => stream::iter([Ok(bytes.clone())]).boxed(),
            Self::Path(_) => unreachable!("a body is prepared before it is sent"),
            Self::File(file) => {
                let (file, mut offset) = (file.clone(), 0);
                read_blocking(move || {
                    let chunk = file.read_at(offset).map_err(|e| at(&file.path, e))?;
                    offset += chunk.len() as u64;
                    Ok(chunk)
                })
            }
            Self::Factory(make) => make(),
            // Taken at the first read, so that an attempt which never connects leaves it whole.
            Self::Once(slot) => {
                let (slot, mut taken) = (slot.clone(), None);
                stream::poll_fn(move |cx| {
                    taken = taken.take().or_else(|| lock(&slot).take());
                    match &mut taken {
                        Some(chunks) => chunks.poll_next_unpin(cx),
                        None => Poll::Ready(Some(Err(io::Error::other("the stream is spent")))),
                    }
                })
                .boxed()
            }
        }
    }
}

fn chunks<B: Into<Bytes>, E: Into<BoxError>>(
    stream: impl Stream<Item = Result<B, E>> + Send + 'static,
) -> Chunks {
    stream.map(|chunk| chunk.map(Into::into).map_err(io::Error::other)).boxed()
}

/// The chunks that `read` gives on the blocking pool, up to its first empty one.
fn read_blocking(read: impl FnMut() -> io::Result<Vec<u8>> + Send + 'static) -> Chunks {
    stream::try_unfold(read, |mut read| async move {
        let (chunk, read) = spawn_blocking(move || (read(), read)).await?;
        Ok(Some(chunk?).filter(|chunk| !chunk.is_empty()).map(|chunk| (chunk.into(), read)))
    })
    .boxed()
}

fn open(path: &Path) -> io::Result<Piece> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    if !metadata.is_file() {
        return Ok(Piece::once(read_blocking(move || {
            let mut chunk = vec![0; SLICE];
            let count = file.read(&mut chunk)?;
            chunk.truncate(count);
            Ok(chunk)
        })));
    }
    // Reading a small file now also covers those in /proc and /sys, whose stated size is not real.
    if metadata.len() <= SLICE as u64 {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        return Ok(Piece::Bytes(bytes.into()));
    }
    let state = state(&file)?;
    Ok(Piece::File(Arc::new(OpenFile { path: path.into(), file: Mutex::new(file), state })))
}

struct OpenFile {
    path: PathBuf,
    file: Mutex<File>,
    state: (u64, Option<SystemTime>),
}

impl OpenFile {
    fn read_at(&self, offset: u64) -> io::Result<Vec<u8>> {
        let mut file = lock(&self.file);
        let mut chunk = vec![0; READ_SIZE.min(self.state.0 - offset) as usize];
        file.seek(SeekFrom::Start(offset))?;
        let read = file.read_exact(&mut chunk);
        if state(&file)? != self.state {
            return Err(io::Error::other("the file changed while it was being sent"));
        }
        read.map(|()| chunk)
    }
}

fn state(file: &File) -> io::Result<(u64, Option<SystemTime>)> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

/// The same error, with the path that it concerns.
pub(crate) fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

impl From<Piece> for Body {
    fn from(piece: Piece) -> Self {
        Self { pieces: vec![piece] }
    }
}

macro_rules! body_from_bytes {
    ($($source:ty),*) => {$(
        impl From<$source> for Body {
            fn from(bytes: $source) -> Self {
                Piece::Bytes(bytes.into()).into()
            }
        }
    )*};
}
body_from_bytes!(Bytes, Vec<u8>, String, &'static [u8], &'static str);

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("length", &self.length()).finish_non_exhaustive()
    }
}

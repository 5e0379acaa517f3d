//! A request body that is a stream, recorded as it is sent so that it can be sent again.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use bytes::{Buf, Bytes};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;

use crate::BoxError;

pub(crate) const DEFAULT_LIMIT: usize = 4 << 20;

/// One attempt's reading of a streamed body: what earlier attempts read, and then the rest.
///
/// If a later attempt takes the stream over, this one ends with an error, so that a
/// server never takes part of a body for the whole.
pub struct Replay {
    tape: Tape,
    /// It may read from the source while this is the tape's turn.
    turn: u64,
    frames_read: usize,
    bytes_read: u64,
}

#[derive(Clone)]
pub struct Tape(Arc<Mutex<Recording>>);

struct Recording {
    /// `None` once it has ended or failed.
    source: Option<UnsyncBoxBody<Bytes, BoxError>>,
    size: SizeHint,
    /// Every frame so far. `None` once one is missing.
    kept: Option<Vec<Kept>>,
    /// How many more bytes may be kept.
    room: usize,
    frames_read: usize,
    failed: bool,
    turn: u64,
    /// The task that waits for the source.
    reader: Option<Waker>,
}

#[derive(Clone)]
enum Kept {
    Data(Bytes),
    Trailers(Box<HeaderMap>),
}

impl Tape {
    pub(crate) fn new<B>(body: B, limit: usize) -> Self
    where
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        let size = body.size_hint();
        let source = (!body.is_end_stream()).then(|| {
            let into_bytes = |mut data: B::Data| data.copy_to_bytes(data.remaining());
            body.map_frame(move |frame| frame.map_data(into_bytes))
                .map_err(Into::into)
                .boxed_unsync()
        });
        let (kept, room) = (Some(Vec::new()), limit);
        let (frames_read, failed, turn, reader) = Default::default();
        let recording = Recording { source, size, kept, room, frames_read, failed, turn, reader };
        Self(Arc::new(Mutex::new(recording)))
    }

    /// A new reading from the start, if nothing is missing.
    pub(crate) fn play(&self) -> Option<Replay> {
        Some(Replay { tape: self.clone(), turn: self.take_over()?, frames_read: 0, bytes_read: 0 })
    }

    /// Takes the source from the reading that has it, if a new one could start.
    pub(crate) fn take_over(&self) -> Option<u64> {
        let mut recording = self.lock().filter(|recording| recording.kept.is_some())?;
        recording.turn += 1;
        let (turn, reader) = (recording.turn, recording.reader.take());
        drop(recording);
        reader.into_iter().for_each(Waker::wake);
        Some(turn)
    }

    pub(crate) fn can_replay(&self) -> bool {
        self.lock().is_some_and(|recording| recording.kept.is_some())
    }

    /// Whether it holds the whole body, so that readings do not get in each other's way.
    pub(crate) fn is_complete(&self) -> bool {
        self.lock().is_some_and(|recording| recording.kept.is_some() && recording.source.is_none())
    }

    /// No attempt will follow, so the next frame frees what has been kept.
    pub(crate) fn stop_recording(&self) {
        self.lock().into_iter().for_each(|mut recording| recording.room = 0);
    }

    /// `None` after the source has panicked.
    fn lock(&self) -> Option<MutexGuard<'_, Recording>> {
        self.0.lock().ok()
    }
}

type Polled = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

impl Recording {
    fn poll_frame(&mut self, index: usize, turn: u64, cx: &mut Context<'_>) -> Polled {
        match self.kept.as_ref().and_then(|kept| kept.get(index)).cloned() {
            Some(Kept::Data(data)) => return Poll::Ready(Some(Ok(Frame::data(data)))),
            Some(Kept::Trailers(map)) => return Poll::Ready(Some(Ok(Frame::trailers(*map)))),
            None if self.ends_at(index) => return Poll::Ready(None),
            None => {}
        }
        let Some(source) = self.source.as_mut().filter(|_| turn == self.turn) else {
            return Poll::Ready(Some(Err("the rest of the body is not for this attempt".into())));
        };
        let polled = Pin::new(&mut *source).poll_frame(cx);
        match &polled {
            Poll::Pending => self.reader = Some(cx.waker().clone()),
            Poll::Ready(None) => self.source = None,
            Poll::Ready(Some(Err(_))) => (self.source, self.kept, self.failed) = (None, None, true),
            Poll::Ready(Some(Ok(frame))) => {
                // A client stops polling at either sign, and would never see the `None`.
                self.source.take_if(|source| frame.is_trailers() || source.is_end_stream());
                self.keep(frame);
            }
        }
        polled
    }

    fn keep(&mut self, frame: &Frame<Bytes>) {
        self.frames_read += 1;
        let Some(kept) = &mut self.kept else { return };
        let data = frame.data_ref().cloned().unwrap_or_default();
        // A stream of tiny frames must not outgrow the limit through its bookkeeping.
        match self.room.checked_sub(data.len().max(size_of::<Kept>())) {
            Some(room) => {
                self.room = room;
                let trailers = frame.trailers_ref().map(|map| Box::new(map.clone()));
                kept.push(trailers.map_or(Kept::Data(data), Kept::Trailers));
            }
            None => self.kept = None,
        }
    }

    fn ends_at(&self, index: usize) -> bool {
        self.source.is_none() && !self.failed && index == self.frames_read
    }
}

impl Body for Replay {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let polled = match self.tape.lock() {
            Some(mut recording) => recording.poll_frame(self.frames_read, self.turn, cx),
            None => Poll::Ready(Some(Err("the body panicked".into()))),
        };
        if let Poll::Ready(Some(Ok(frame))) = &polled {
            self.frames_read += 1;
            self.bytes_read += frame.data_ref().map_or(0, Bytes::len) as u64;
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.tape.lock().is_some_and(|recording| recording.ends_at(self.frames_read))
    }

    fn size_hint(&self) -> SizeHint {
        let whole = self.tape.lock().map(|recording| recording.size).unwrap_or_default();
        let mut rest = SizeHint::new();
        rest.set_lower(whole.lower().saturating_sub(self.bytes_read));
        if let Some(upper) = whole.upper() {
            rest.set_upper(upper.saturating_sub(self.bytes_read));
        }
        rest
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("bytes_read", &self.bytes_read).finish_non_exhaustive()
    }
}

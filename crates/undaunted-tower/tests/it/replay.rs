//! Recorded bodies, read by hand at the awkward moments.

use std::convert::identity;
use std::io;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tower::{Layer, ServiceExt, service_fn};
use undaunted::{Backoff, Hedge};
use undaunted_tower::{Error, Replay, RetryLayer};

use crate::{ms, quick};

/// A `PUT` in progress. The test plays the source of the body, and the server.
struct Upload {
    source: mpsc::UnboundedSender<io::Result<Frame<Bytes>>>,
    attempts: mpsc::UnboundedReceiver<(Replay, oneshot::Sender<u16>)>,
    call: JoinHandle<Result<Response<()>, Error>>,
}

impl Upload {
    fn start() -> Self {
        let (source, mut frames) = mpsc::unbounded_channel();
        let (arrivals, attempts) = mpsc::unbounded_channel();
        let server = service_fn(move |request: Request<Replay>| {
            let (answer, status) = oneshot::channel();
            arrivals.send((request.into_body(), answer)).unwrap();
            async { Response::builder().status(status.await.unwrap()).body(()) }
        });
        let body = StreamBody::new(futures_util::stream::poll_fn(move |cx| frames.poll_recv(cx)));
        let policy = quick().backoff(Backoff::constant(ms(10)));
        let layer = RetryLayer::http(policy).streaming(identity).max_replay(1000);
        let service = layer.hedge(Hedge::after(ms(100))).layer(server);
        let call = tokio::spawn(service.oneshot(Request::put("/").body(body).unwrap()));
        Self { source, attempts, call }
    }

    fn write(&self, data: impl Into<Bytes>) {
        self.source.send(Ok(Frame::data(data.into()))).unwrap();
    }

    fn finish(&self) {
        let trailers = HeaderMap::from_iter([("sum".parse().unwrap(), 7.into())]);
        self.source.send(Ok(Frame::trailers(trailers))).unwrap();
    }

    async fn attempt(&mut self) -> (Replay, oneshot::Sender<u16>) {
        self.attempts.recv().await.unwrap()
    }

    async fn status(self) -> u16 {
        self.call.await.unwrap().unwrap().status().as_u16()
    }
}

async fn read(body: &mut Replay) -> Bytes {
    body.frame().await.unwrap().unwrap().into_data().unwrap()
}

async fn read_all(body: Replay) -> Bytes {
    let whole = body.collect().await.unwrap();
    assert_eq!(whole.trailers().unwrap()["sum"], "7");
    whole.to_bytes()
}

#[tokio::test(start_paused = true)]
async fn a_retry_takes_over_in_mid_stream() {
    let mut upload = Upload::start();
    let (mut first, answer) = upload.attempt().await;
    upload.write("one ");
    assert_eq!(read(&mut first).await, "one ");
    let still_sending = tokio::spawn(first.collect());
    answer.send(503).unwrap();
    assert!(still_sending.await.unwrap().is_err(), "a part passed for the whole");

    upload.write("two");
    upload.finish();
    let (second, answer) = upload.attempt().await;
    assert_eq!(read_all(second).await, "one two");
    answer.send(503).unwrap();
    let (third, answer) = upload.attempt().await;
    assert_eq!(read_all(third).await, "one two");
    answer.send(200).unwrap();
    assert_eq!(upload.status().await, 200);
}

#[tokio::test(start_paused = true)]
async fn the_body_goes_on_after_the_answer() {
    let mut upload = Upload::start();
    let (mut first, answer) = upload.attempt().await;
    upload.write("one ");
    read(&mut first).await;
    answer.send(503).unwrap();
    let (second, answer) = upload.attempt().await;
    answer.send(200).unwrap();
    (&mut upload.call).await.unwrap().unwrap();

    upload.write(vec![b'x'; 5000]);
    upload.finish();
    assert_eq!(read_all(second).await, format!("one {}", "x".repeat(5000)));
}

#[tokio::test(start_paused = true)]
async fn a_body_that_failed_is_not_sent_again() {
    let mut upload = Upload::start();
    let (first, answer) = upload.attempt().await;
    upload.write("one ");
    upload.source.send(Err(io::ErrorKind::UnexpectedEof.into())).unwrap();
    assert!(first.collect().await.unwrap_err().is::<io::Error>());
    answer.send(503).unwrap();
    assert_eq!(upload.status().await, 503);
}

#[tokio::test(start_paused = true)]
async fn empty_frames_use_up_the_limit_too() {
    let mut upload = Upload::start();
    let (first, answer) = upload.attempt().await;
    (0..1000).for_each(|_| upload.write(""));
    upload.finish();
    read_all(first).await;
    answer.send(503).unwrap();
    assert_eq!(upload.status().await, 503);
}

#[tokio::test(start_paused = true)]
async fn only_a_whole_body_is_hedged() {
    let mut unfinished = Upload::start();
    let _first = unfinished.attempt().await;
    assert!(tokio::time::timeout(ms(1000), unfinished.attempt()).await.is_err());

    let mut upload = Upload::start();
    upload.write("one");
    upload.finish();
    let (first, _unanswered) = upload.attempt().await;
    read_all(first).await;
    let (second, answer) = upload.attempt().await;
    assert_eq!(read_all(second).await, "one");
    answer.send(200).unwrap();
    assert_eq!(upload.status().await, 200);
}

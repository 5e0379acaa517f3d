//! hyper's client against a server on loopback.

use std::convert::{Infallible, identity};

use bytes::Bytes;
use http::{Request, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use tower::{Layer, ServiceExt};
use undaunted::{Hedge, Reason, TestClock, Verdict};
use undaunted_tower::{Error, Http, Idempotent, RetryLayer};

use crate::server::{ClosedPort, End, Server, noise, ok, silence, status};
use crate::{ms, quick};

fn client<B: http_body::Body<Data: Send> + Send>() -> Client<HttpConnector, B> {
    Client::builder(TokioExecutor::new()).build_http()
}

fn request(method: &str, url: String) -> http::request::Builder {
    Request::builder().method(method).uri(url)
}

async fn send(layer: &RetryLayer<Http>, request: http::request::Builder) -> Result<u16, Error> {
    let request = request.body(Full::new(Bytes::from("body"))).unwrap();
    let call = layer.layer(client()).oneshot(request);
    Ok(tokio::spawn(call).await.unwrap()?.status().as_u16())
}

#[tokio::test]
async fn the_method_and_the_answer_decide_what_is_sent_again() {
    let layer = RetryLayer::http(quick());
    let cases = [
        ("GET", status(503), Some(200)),
        ("PUT", status(500), Some(200)),
        ("GET", silence(End::Reset), Some(200)),
        ("GET", status(404), Some(404)),
        ("POST", status(500), Some(500)),
        ("POST", status(503), Some(503)),
        ("PATCH", silence(End::Close), None),
        ("POST", silence(End::Reset), None),
        ("POST", status(429), Some(200)),
        ("POST", status(503).header("retry-after", "0"), Some(200)),
    ];
    for (case, (method, first, expected)) in cases.into_iter().enumerate() {
        let server = Server::script([first, ok("")]);
        let answer = send(&layer, request(method, server.url("/"))).await.ok();
        let sent = if expected == Some(200) { 2 } else { 1 };
        assert_eq!((answer, server.count()), (expected, sent), "case {case}");
        assert!(server.seen().iter().all(|seen| seen.body == b"body"));
    }
}

#[tokio::test]
async fn a_key_or_a_mark_makes_a_post_repeatable() {
    let (layer, server) = (RetryLayer::http(quick()), Server::script([status(500)]));
    let post = || request("POST", server.url("/"));
    assert_eq!(send(&layer, post().header("idempotency-key", "k1")).await.unwrap(), 500);
    assert!(server.seen().iter().all(|seen| seen.header("idempotency-key") == Some("k1")));
    assert_eq!(send(&layer, post().extension(Idempotent)).await.unwrap(), 500);
    assert_eq!(server.count(), 6);
}

#[tokio::test]
async fn a_post_that_never_left_is_retried() {
    let port = ClosedPort::new();
    let error = send(&RetryLayer::http(quick()), request("POST", port.url("/"))).await.unwrap_err();
    assert_eq!((error.reason(), error.attempts()), (Reason::Exhausted, 3));
}

#[tokio::test]
async fn only_a_repeatable_request_is_retried_after_a_timeout() {
    let layer = RetryLayer::http(quick().attempt_timeout(ms(50)));
    let server = Server::script([silence(End::Hang)]);
    for (method, attempts) in [("POST", 1), ("GET", 3)] {
        let error = send(&layer, request(method, server.url("/"))).await.unwrap_err();
        assert_eq!(error.attempts(), attempts);
    }
}

#[tokio::test]
async fn retry_after_is_kept_to_unless_a_classifier_names_its_own_wait() {
    let throttled = Verdict::throttled();
    for (own, wait) in [(None, 7000), (Some(throttled), 7000), (Some(throttled.after(ms(5))), 5)] {
        let clock = TestClock::new();
        let server = Server::script([status(429).header("retry-after", "7"), ok("")]);
        let layer = RetryLayer::http(quick().clock(&clock));
        let layer = layer.classify(move |status, _| own.filter(|_| status == 429));
        assert_eq!(send(&layer, request("GET", server.url("/"))).await.unwrap(), 200);
        assert_eq!(clock.elapsed(), ms(wait));
    }
}

#[tokio::test]
async fn a_classifier_cannot_repeat_a_post() {
    let layer = RetryLayer::http(quick())
        .classify(|status, _| (status == StatusCode::NOT_FOUND).then(Verdict::transient));
    for (method, sent) in [("POST", 1), ("GET", 3)] {
        let server = Server::script([status(404)]);
        assert_eq!(send(&layer, request(method, server.url("/"))).await.unwrap(), 404);
        assert_eq!(server.count(), sent);
    }
}

#[tokio::test]
async fn a_get_is_hedged_and_a_post_is_not() {
    let layer = RetryLayer::http(quick().deadline(ms(10_000))).hedge(Hedge::after(ms(10)));
    let slow = Server::start(|_, _| {
        std::thread::sleep(ms(100));
        ok("")
    });
    let post = || request("POST", slow.url("/"));
    assert_eq!(send(&layer, post()).await.unwrap(), 200);
    assert_eq!(send(&layer, post().header("idempotency-key", "k1")).await.unwrap(), 200);
    assert_eq!(slow.count(), 2);

    let stuck = Server::script([silence(End::Hang), ok("")]);
    assert_eq!(send(&layer, request("GET", stuck.url("/"))).await.unwrap(), 200);
}

#[tokio::test]
async fn a_stream_is_sent_again_if_it_fits() {
    let file = Bytes::from(noise(1, 100_000));
    for (limit, answer, sent) in [(100_000, 200, 2), (99_999, 503, 1), (0, 503, 1)] {
        let server = Server::script([status(503), ok("")]);
        let chunks =
            file.chunks(1000).map(|chunk| Ok::<_, Infallible>(Frame::data(file.slice_ref(chunk))));
        let body = StreamBody::new(futures_util::stream::iter(chunks.collect::<Vec<_>>()));
        let request = request("PUT", server.url("/")).body(body.boxed_unsync()).unwrap();
        let layer = RetryLayer::http(quick()).streaming(identity).max_replay(limit);
        let response = layer.layer(client()).oneshot(request).await.unwrap();
        assert_eq!((response.status().as_u16(), server.count()), (answer, sent));
        assert!(server.seen().iter().all(|seen| seen.body == file));
    }
}

#[tokio::test]
async fn a_recorded_body_keeps_its_length() {
    let server = Server::script([status(503), ok("")]);
    let body = Full::new(Bytes::from("body")).boxed_unsync();
    let layer = RetryLayer::http(quick()).streaming(identity);
    let request = request("PUT", server.url("/")).body(body).unwrap();
    layer.layer(client()).oneshot(request).await.unwrap();
    let seen = server.seen();
    assert_eq!(
        seen.iter().map(|seen| seen.header("content-length")).collect::<Vec<_>>(),
        [Some("4"); 2]
    );
}

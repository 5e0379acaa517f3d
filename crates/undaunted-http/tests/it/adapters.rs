//! The blocking client, the middleware and the classifiers for plain reqwest.

use std::io::Read;

use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use undaunted::{Breaker, Reason, Verdict};
use undaunted_http::rules::Idempotent;
use undaunted_http::{Error, RetryMiddleware, blocking, classify};

use crate::server::*;
use crate::support::*;

fn blocking_client() -> blocking::Client {
    blocking::Client::builder().reqwest(loopback).policy(quick()).build().unwrap()
}

#[test]
fn the_blocking_client_keeps_the_same_rules() {
    let client = blocking_client();
    let server = Server::script([status(503), ok("[1]").cut_at(1), ok("[1]"), silence(End::Reset)]);
    assert_eq!(client.get(server.url("/")).send_json::<Vec<u8>>().unwrap(), [1]);
    assert!(client.post(server.url("/")).send_text().unwrap_err().may_have_applied());
    assert_eq!(server.count(), 4);
}

#[test]
fn the_blocking_client_streams_and_downloads() {
    let (client, file) = (blocking_client(), noise(1, 3000));
    let served = file.clone();
    let server = Server::start(move |seen, _| file_reply(seen, &served, "\"1\"").cut_at(2000));
    let (directory, mut written) = (tempfile::tempdir().unwrap(), Vec::new());
    client.get(server.url("/")).download_into(&mut written).unwrap();
    client.get(server.url("/")).download_to(directory.path().join("file")).unwrap();
    assert!(written == file && std::fs::read(directory.path().join("file")).unwrap() == file);
    assert!(client.get(server.url("/")).send().unwrap().read_to_end(&mut written).is_err());

    let server = Server::script([ok("abcdef")]);
    let (mut response, mut start) = (client.get(server.url("/")).send().unwrap(), [0; 2]);
    response.read_exact(&mut start).unwrap();
    assert_eq!((&start, &*response.text().unwrap()), (b"ab", "cdef"));
}

#[test]
fn a_connection_closed_between_blocking_calls_does_not_cost_a_post() {
    let (client, server) = (blocking_client(), Server::script([ok("a").then(End::Close)]));
    for _ in 0..2 {
        client.post(server.url("/")).send_text().unwrap();
        std::thread::sleep(ms(500));
    }
    assert_eq!(server.count(), 2);
}

#[tokio::test]
async fn a_blocking_client_can_be_made_and_dropped_in_a_task() {
    let (client, server) = (blocking_client(), Server::script([ok("a")]));
    let request = client.get(server.url("/"));
    assert_eq!(tokio::task::spawn_blocking(|| request.send_text()).await.unwrap().unwrap(), "a");
}

fn layered(middleware: RetryMiddleware) -> ClientWithMiddleware {
    ClientBuilder::new(plain_reqwest()).with(middleware).build()
}

fn retrying() -> ClientWithMiddleware {
    layered(RetryMiddleware::new().policy(quick()))
}

fn ours(error: reqwest_middleware::Error) -> Error {
    let reqwest_middleware::Error::Middleware(error) = error else { panic!("{error}") };
    error.downcast().unwrap()
}

#[tokio::test]
async fn the_middleware_retries_and_returns_the_last_response() {
    let server = Server::script([silence(End::Reset), status(503), status(500).body("why")]);
    let response = retrying().put(server.url("/")).body("x").send().await.unwrap();
    assert_eq!((response.status().as_u16(), &*response.text().await.unwrap()), (500, "why"));
    assert!(server.count() == 3 && server.seen().iter().all(|seen| seen.body == b"x"));
}

#[tokio::test]
async fn the_middleware_repeats_a_post_only_with_a_key_a_mark_or_its_own_429() {
    let sent = async |replies: &[Reply], adjust: fn(reqwest_middleware::RequestBuilder) -> _| {
        let server = Server::script(replies.to_vec());
        let request: reqwest_middleware::RequestBuilder =
            adjust(retrying().post(server.url("/a?b")));
        let _ = request.send().await;
        server.seen().iter().filter(|seen| seen.method == "POST").count()
    };
    assert_eq!(sent(&[silence(End::Reset)], |post| post).await, 1);
    assert_eq!(sent(&[status(503).header("retry-after", "0")], |post| post).await, 1);
    assert_eq!(sent(&[redirect(303, "/c"), status(429)], |post| post).await, 1);
    assert_eq!(sent(&[status(429)], |post| post).await, 3);
    assert_eq!(
        sent(&[status(500), status(409)], |post| post.header("idempotency-key", "k")).await,
        3
    );
    assert_eq!(sent(&[status(500)], |post| post.with_extension(Idempotent)).await, 3);
    assert_eq!(sent(&[status(429)], |post| post.with_extension(quick().max_attempts(2))).await, 2);
    let streamed = |post: reqwest_middleware::RequestBuilder| {
        post.with_extension(Idempotent).body(reqwest::Body::wrap("x".to_string()))
    };
    assert_eq!(sent(&[status(429)], streamed).await, 1);
}

#[tokio::test]
async fn under_reqwests_redirects_a_connect_error_does_not_prove_a_post_unsent() {
    let closed = ClosedPort::new();
    let server = Server::script([redirect(303, &closed.url("/"))]);
    let url = server.url("/?key=hunter2");
    assert!(plain_reqwest().post(&url).send().await.unwrap_err().is_connect());

    let error = ours(retrying().post(&url).send().await.unwrap_err());
    assert!(error.may_have_applied() && !format!("{error:?}").contains("hunter2"), "{error:?}");
    let (policy, plain) = (quick(), plain_reqwest());
    let call =
        policy.retry(|| plain.post(&url).send()).classify_result(classify::non_idempotent(&url));
    assert_eq!(call.await.unwrap_err().reason(), Reason::Fatal);
    assert_eq!(server.count(), 3);
}

#[tokio::test]
async fn the_middlewares_classifier_reads_a_body_that_the_caller_still_gets() {
    let body = [&b"no credit"[..], &noise(1, 200_000)].concat();
    let server = Server::script([status(429).body(&body)]);
    let client = layered(RetryMiddleware::new().classify(|failure| {
        (failure.body().starts_with(b"no credit") && failure.body().len() == 65_536)
            .then(Verdict::permanent)
    }));
    let response = client.get(server.url("/a")).send().await.unwrap();
    assert_eq!((response.url().as_str(), server.count()), (&*server.url("/a"), 1));
    assert!(response.status() == 429 && response.bytes().await.unwrap() == body);
}

#[tokio::test]
async fn the_middleware_guards_each_origin() {
    let (down, up) = (Server::script([status(503)]), Server::script([ok("")]));
    let client = layered(
        RetryMiddleware::new().policy(quick().breaker(Breaker::consecutive(3, ms(60_000)))),
    );
    client.get(down.url("/")).send().await.unwrap();
    let error = ours(client.get(down.url("/")).send().await.unwrap_err());
    assert_eq!((error.reason(), down.count()), (Reason::CircuitOpen, 3));
    client.get(up.url("/")).send().await.unwrap();
}

#[tokio::test]
async fn plain_reqwest_is_classified_by_the_same_rules() {
    let (policy, plain) = (quick(), plain_reqwest());
    let server =
        Server::script([silence(End::Reset), status(503), status(404), status(429), ok("")]);
    let url = server.url("/");
    let get = policy.retry(|| plain.get(&url).send()).classify_result(classify::idempotent);
    assert_eq!((get.await.unwrap().status().as_u16(), server.count()), (404, 3));
    let post = policy.retry(|| async { plain.post(&url).send().await?.error_for_status() });
    post.classify_result(classify::non_idempotent(&url)).await.unwrap();
    assert_eq!(server.count(), 5);
}

/// What the client works around. If one of these fails, a part of it may no longer be needed.
#[tokio::test]
async fn reqwest_alone_leaks_keys_decodes_unasked_and_confuses_cuts_with_bad_json() {
    let other =
        Server::script([ok(crate::responses::gzip(b"a")).header("content-encoding", "gzip")]);
    let server = Server::script([redirect(302, &other.url("/")), ok("[1]").cut_at(1)]);
    let get = || plain_reqwest().get(server.url("/?key=1")).header("x-api-key", "k");
    let response = get().header("accept-encoding", "identity").send().await.unwrap();
    assert_eq!(response.text().await.unwrap(), "a");
    assert_eq!(other.seen()[0].header("x-api-key"), Some("k"));
    assert!(other.seen()[0].header("referer").unwrap().ends_with("?key=1"));
    assert!(get().send().await.unwrap().bytes().await.unwrap_err().is_decode());

    let closed = ClosedPort::new();
    let error = plain_reqwest().get(closed.url("/?key=1")).send().await.unwrap_err();
    assert!(error.to_string().contains("key=1"));
}

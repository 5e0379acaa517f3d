//! What is sent again, and what is not.

use std::io::Read;
use std::sync::Mutex;

use undaunted::{Reason, Verdict};
use undaunted_http::ErrorKind;

use crate::server::*;
use crate::support::*;

#[tokio::test]
async fn a_post_that_was_applied_and_then_dropped_is_sent_once() {
    for end in [End::Reset, End::Close] {
        let server = Server::script([silence(end), ok("")]);
        let error = client().post(server.url("/orders")).body("order").send().await.unwrap_err();
        assert_eq!(server.count(), 1);
        assert_eq!((error.kind(), error.attempts()), (ErrorKind::Interrupted, 1));
        assert!(error.may_have_applied());
        assert!(
            error.to_string().contains("may have been applied, so it was not sent again"),
            "{error}"
        );
        assert_eq!(server.seen()[0].header("idempotency-key"), None);
    }
}

#[tokio::test]
async fn with_a_key_it_is_resent_with_the_same_key_and_bytes() {
    let server = Server::script([silence(End::Reset), status(500), ok("7")]);
    let request = client().post(server.url("/")).json(&[1, 2]).idempotency_key("k1");
    assert_eq!(request.send_json::<u8>().await.unwrap(), 7);
    assert_eq!(server.count(), 3);
    for seen in server.seen() {
        assert_eq!((seen.header("idempotency-key"), &seen.body[..]), (Some("k1"), &b"[1,2]"[..]));
    }
}

#[tokio::test]
async fn each_method_is_repeated_only_if_it_is_idempotent() {
    let client = client();
    let methods = [("GET", 3), ("HEAD", 3), ("PUT", 3), ("DELETE", 3), ("OPTIONS", 3)];
    for (method, sent) in methods.into_iter().chain([("POST", 1), ("PATCH", 1), ("PURGE", 1)]) {
        let server = Server::script([status(503)]);
        client.request(method.parse().unwrap(), server.url("/")).send().await.unwrap_err();
        assert_eq!(server.count(), sent, "{method}");
    }
}

#[tokio::test]
async fn a_post_marked_idempotent_is_repeated() {
    let server = Server::script([status(502), ok("")]);
    let response = client().post(server.url("/search")).idempotent().send().await.unwrap();
    assert_eq!((response.attempts(), server.count()), (2, 2));
}

#[tokio::test]
async fn a_post_that_the_server_turns_away_is_repeated() {
    let invitations = [
        (status(429), false),
        (status(503).header("retry-after", "0"), false),
        (status(400).header("x-should-retry", "true"), true),
    ];
    for (reply, in_doubt) in invitations {
        let server = Server::script([reply]);
        let error = client().post(server.url("/")).send().await.unwrap_err();
        assert_eq!((server.count(), error.may_have_applied()), (3, in_doubt), "{error}");
        assert!(!error.to_string().contains("not sent again"), "{error}");
    }
}

#[tokio::test]
async fn a_post_that_never_left_is_repeated_and_reported_unapplied() {
    let closed = ClosedPort::new();
    for url in [closed.url("/"), "http://mock-resolver.invalid/".into()] {
        let error = client().post(url).body("x").send().await.unwrap_err();
        assert_eq!((error.kind(), error.attempts()), (ErrorKind::Connect, 3));
        assert_eq!(error.reason(), Reason::Exhausted);
        assert!(!error.may_have_applied() && !error.to_string().contains("applied"), "{error}");
    }
}

#[tokio::test]
async fn a_post_arrives_once_when_the_server_comes_up() {
    let closed = ClosedPort::new();
    let (url, closed) = (closed.url("/"), Mutex::new(Some(closed)));
    let server = std::sync::Arc::new(Mutex::new(None));
    let slot = server.clone();
    let request = client().post(url).body("x").on_retry(move |_| {
        let port = closed.lock().unwrap().take().unwrap();
        *slot.lock().unwrap() = Some(Server::listen(port, |_, _| ok("")));
    });
    assert_eq!(request.send().await.unwrap().attempts(), 2);
    assert_eq!(server.lock().unwrap().as_ref().unwrap().count(), 1);
}

#[tokio::test]
async fn doubt_outlasts_a_later_refusal() {
    let server = Server::script([silence(End::Reset), status(429)]);
    let error = client().post(server.url("/")).idempotency_key(1).send().await.unwrap_err();
    assert_eq!((server.count(), error.may_have_applied()), (3, true));
}

#[tokio::test]
async fn a_409_means_in_flight_only_after_an_attempt_of_unknown_fate() {
    let post = |server: &Server| client().post(server.url("/")).idempotency_key("k").send();
    let server = Server::script([silence(End::Reset), status(409), ok("")]);
    post(&server).await.unwrap();
    assert_eq!(server.count(), 3);

    let server = Server::script([status(429), status(409), ok("")]);
    assert_eq!(post(&server).await.unwrap_err().status().unwrap(), 409);
    assert_eq!(server.count(), 2);
}

#[tokio::test]
async fn a_get_on_a_connection_that_the_server_closes_as_it_is_reused_is_retried() {
    let listener = ClosedPort::new().listen();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        for closes_on_reuse in [true, false] {
            let mut stream = listener.accept().unwrap().0;
            read_head(&mut std::io::BufReader::new(&stream)).unwrap();
            std::io::Write::write_all(&mut stream, b"HTTP/1.1 204 X\r\n\r\n").unwrap();
            if closes_on_reuse {
                stream.read_exact(&mut [0]).unwrap();
            }
        }
    });
    let client = client();
    assert_eq!(client.get(&url).send().await.unwrap().attempts(), 1);
    // Lets the connection's task hand it back to the pool.
    tokio::time::sleep(ms(20)).await;
    assert_eq!(client.get(&url).send().await.unwrap().attempts(), 2);
    server.join().unwrap();
}

#[tokio::test]
async fn a_post_whose_answer_is_cut_is_not_repeated() {
    let server = Server::script([status(201).body("[1, 2]").cut_at(3), ok("[]")]);
    let error = client().post(server.url("/")).send_json::<Vec<u8>>().await.unwrap_err();
    assert_eq!((server.count(), error.may_have_applied()), (1, true));
    assert_eq!(error.status().unwrap(), 201);
}

#[tokio::test]
async fn a_policy_timeout_is_retried_for_a_get_and_not_for_a_post() {
    let client = builder().policy(quick().attempt_timeout(ms(300))).build().unwrap();
    let server = Server::script([silence(End::Hang), ok("")]);
    client.get(server.url("/")).send().await.unwrap();

    let server = Server::script([silence(End::Hang), ok("")]);
    let error = client.post(server.url("/")).send().await.unwrap_err();
    assert_eq!((error.kind(), error.attempts(), server.count()), (ErrorKind::Timeout, 1, 1));
    assert!(error.may_have_applied());
    let message = error.to_string();
    assert!(
        message.contains("may have been applied") && !message.contains("retry_timeouts"),
        "{message}"
    );
}

#[tokio::test]
async fn a_classifier_sees_the_request_and_the_body() {
    let server = Server::script([status(429).header("x-plan", "free").body("no credit left")]);
    let client = builder().classify(|failure| {
        assert_eq!((failure.method().as_str(), failure.url().path()), ("GET", "/chat"));
        assert_eq!(failure.headers()["x-plan"], "free");
        (failure.body() == b"no credit left").then(Verdict::permanent)
    });
    let error = client.build().unwrap().get(server.url("/chat")).send().await.unwrap_err();
    assert_eq!((error.reason(), server.count()), (Reason::Permanent, 1));
}

#[tokio::test]
async fn a_classifier_can_add_retries_but_not_unsafe_ones() {
    let client = builder().classify(|_| Some(Verdict::transient())).build().unwrap();
    let server = Server::script([status(404)]);
    client.get(server.url("/")).send().await.unwrap_err();
    assert_eq!(server.count(), 3);
    client.post(server.url("/")).send().await.unwrap_err();
    assert_eq!(server.count(), 4);
    client.get(server.url("/")).classify(|_| None).send().await.unwrap_err();
    assert_eq!(server.count(), 5);
}

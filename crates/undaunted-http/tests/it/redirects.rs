use undaunted::{Breaker, Reason};
use undaunted_http::{Body, ErrorKind};

use crate::server::*;
use crate::support::*;

#[tokio::test]
async fn a_post_is_not_repeated_when_the_hop_after_its_303_fails() {
    let closed = ClosedPort::new();
    let server = Server::script([redirect(303, &closed.url("/receipt"))]);
    let error = client().post(server.url("/orders")).body("x").send().await.unwrap_err();
    assert_eq!((server.count(), error.kind()), (1, ErrorKind::Connect));
    assert!(
        error.may_have_applied() && error.to_string().contains("may have been applied"),
        "{error}"
    );
}

#[tokio::test]
async fn each_hop_is_retried_on_its_own_method() {
    let server = Server::script([redirect(303, "receipt?id=1"), status(500), ok("paid")]);
    let response = client().post(server.url("/a/orders")).json(&1).send().await.unwrap();
    assert_eq!(response.url().as_str(), server.url("/a/receipt?id=1"));
    let seen = server.seen();
    assert_eq!(seen.iter().map(|seen| &seen.method).collect::<Vec<_>>(), ["POST", "GET", "GET"]);
    assert!(seen[2].body.is_empty() && seen[2].header("content-type").is_none());
}

#[tokio::test]
async fn the_status_decides_the_next_method() {
    let cases = [
        ("POST", 301, "GET"),
        ("POST", 302, "GET"),
        ("PUT", 302, "PUT"),
        ("PUT", 303, "GET"),
        ("POST", 307, "POST"),
        ("POST", 308, "POST"),
    ];
    for (method, code, next) in cases {
        let server = Server::script([redirect(code, "/b"), ok("")]);
        client().request(method.parse().unwrap(), server.url("/a")).body("x").send().await.unwrap();
        let second = &server.seen()[1];
        assert_eq!((&*second.method, second.body.len()), (next, usize::from(next != "GET")));
    }
}

#[tokio::test]
async fn hops_share_one_attempt_allowance() {
    let server = Server::script([status(503), redirect(302, "/b"), status(503)]);
    let error = client().get(server.url("/a")).send().await.unwrap_err();
    assert_eq!((error.reason(), error.attempts(), server.count()), (Reason::Exhausted, 4, 4));

    let server = Server::script([redirect(302, "/b"), redirect(302, "/c"), ok("")]);
    client().get(server.url("/a")).policy(quick().max_attempts(1)).send().await.unwrap();
}

#[tokio::test]
async fn hops_share_one_deadline() {
    let server = Server::start(|_, _| {
        std::thread::sleep(ms(100));
        redirect(302, "/again")
    });
    let error =
        client().get(server.url("/")).policy(quick().deadline(ms(350))).send().await.unwrap_err();
    assert_eq!(error.reason(), Reason::Deadline);
    assert!(server.count() <= 4);
}

#[tokio::test]
async fn a_failing_hop_counts_against_its_own_host() {
    let policy = || quick().breaker(Breaker::consecutive(3, ms(60_000)));
    for client in [builder().policy(policy()), builder().shared_policy(policy())] {
        let cdn = Server::script([status(503)]);
        let api = Server::script([redirect(302, &cdn.url("/"))]);
        let client = client.build().unwrap();
        client.get(api.url("/")).send().await.unwrap_err();
        let error = client.get(api.url("/")).send().await.unwrap_err();
        assert_eq!((error.reason(), api.count(), cdn.count()), (Reason::CircuitOpen, 2, 3));
    }
}

#[tokio::test]
async fn only_harmless_headers_cross_to_another_origin() {
    let other = Server::script([ok("")]);
    let server = Server::script([redirect(307, "/same"), redirect(307, &other.url("/"))]);
    let client = builder().bearer_auth("t").header("x-api-key", "k").build().unwrap();
    let request =
        client.get(server.url("/?key=1")).header("cookie", "c").header("range", "bytes=1-");
    request.header("accept", "a/b").send().await.unwrap();
    assert_eq!(server.seen()[1].header("x-api-key"), Some("k"));
    let mut names: Vec<_> = other.seen()[0].headers.iter().map(|(name, _)| name.clone()).collect();
    names.retain(|name| name != "accept-encoding");
    names.sort();
    assert_eq!(names, ["accept", "host", "range", "user-agent"]);
}

#[tokio::test]
async fn a_post_that_loses_its_key_on_the_way_is_not_repeated() {
    let other = Server::script([silence(End::Reset)]);
    let server = Server::script([redirect(307, &other.url("/"))]);
    let request = client().post(server.url("/")).idempotency_key("k").idempotent();
    request.send().await.unwrap_err();
    assert_eq!(other.count(), 1);
}

#[tokio::test]
async fn a_redirect_that_cannot_be_followed_says_why() {
    let once = || Body::once(futures_util::stream::iter([Ok::<_, String>("x")]));
    let cases = [
        (redirect(307, "/b"), once(), "only once", 1),
        (redirect(307, "file:///nowhere"), Body::default(), "not an HTTP URL", 1),
        (redirect(307, "/again"), Body::default(), "more than 10 redirects", 11),
    ];
    for (reply, body, cause, sent) in cases {
        let server = Server::script([reply]);
        let error = client().put(server.url("/")).body(body).send().await.unwrap_err();
        assert_eq!((error.kind(), server.count()), (ErrorKind::Redirect, sent));
        assert!(error.to_string().contains(cause) && error.status().unwrap() == 307, "{error}");
    }
}

#[tokio::test]
async fn a_broken_location_is_the_servers_fault_and_proves_nothing() {
    let server = Server::script([redirect(303, "http://127.0.0.1:99999/")]);
    let error = client().post(server.url("/")).send().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.may_have_applied(), server.count()),
        (ErrorKind::Redirect, true, 1)
    );
}

#[tokio::test]
async fn a_3xx_that_is_not_followed_is_an_error_with_its_headers() {
    let server = Server::script([redirect(302, "/b"), status(304)]);
    let client = builder().max_redirects(0).build().unwrap();
    let error = client.get(server.url("/")).send().await.unwrap_err();
    assert_eq!(error.headers()["location"], "/b");
    let error = client.get(server.url("/")).send().await.unwrap_err();
    assert_eq!((error.status().unwrap().as_u16(), error.reason()), (304, Reason::Permanent));
    assert_eq!(server.count(), 2);
}

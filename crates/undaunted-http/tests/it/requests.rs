//! Building requests, and the policy that each one runs under.

use undaunted::{Breaker, Policy, Reason};
use undaunted_http::{Client, ErrorKind};

use crate::server::*;
use crate::support::*;

#[tokio::test]
async fn base_path_segments_and_query_reach_the_server_as_text() {
    let server = Server::script([ok("")]);
    for base in ["/api", "/api/"] {
        let client = builder().base_url(server.url(base)).build().unwrap();
        for path in ["users", "/users"] {
            let request = client.get(path).segment("a/b c").segment(7).query(&[("q", "x&y=z")]);
            request.query(&[("page", 2)]).send().await.unwrap();
        }
    }
    let targets: Vec<_> = server.seen().into_iter().map(|seen| seen.target).collect();
    assert_eq!(targets, ["/api/users/a%2Fb%20c/7?q=x%26y%3Dz&page=2"; 4]);
}

#[tokio::test]
async fn a_bad_request_is_refused_unsent_with_its_cause() {
    let (server, other) = (Server::script([ok("")]), Server::script([ok("")]));
    let client = builder().base_url(server.url("/api")).build().unwrap();
    let unkeyed = std::collections::HashMap::from([((1, 2), 3)]);
    let cases = [
        (client.get("../admin"), "`..` segment"),
        (client.get("users").segment(""), "empty segment"),
        (client.get(other.url("/api")), "outside the base URL"),
        (crate::support::client().get("example.invalid/a"), "must start with http"),
        (crate::support::client().get("/a"), "needs a base URL"),
        (client.get("").header("a b", "c"), "name is not valid"),
        (client.get("").header("x-a", "b\r\nx-c: d"), "`x-a` has a line break"),
        (client.get("").query(&7), "query"),
        (client.get("").basic_auth("a:b", "c"), "colon"),
        (client.get("").idle_timeout(ms(0)), "idle_timeout"),
        (client.post("").json(&unkeyed), "JSON"),
        (client.post("").idempotency_key(" "), "key is empty"),
    ];
    for (request, cause) in cases {
        let error = request.send().await.unwrap_err();
        assert_eq!((error.kind(), error.attempts()), (ErrorKind::Invalid, 0), "{error}");
        assert!(error.to_string().contains(cause) && !error.may_have_applied(), "{error}");
    }
    assert_eq!(server.count() + other.count(), 0);
    for bad in
        [builder().base_url("/api"), builder().header("", ""), builder().connect_timeout(ms(0))]
    {
        assert_eq!(bad.build().unwrap_err().kind(), ErrorKind::Invalid);
    }
}

#[tokio::test]
async fn a_requests_headers_replace_the_clients() {
    let server = Server::script([ok("1")]);
    let client = builder().bearer_auth("token\r\n").header("x-a", "1").header("x-b", "1");
    let client = client.build().unwrap();
    client.post(server.url("/")).header("x-a", "2").form(&[("a", "b c")]).send().await.unwrap();
    let typed = client.put(server.url("/")).json(&1).header("content-type", "application/x+json");
    typed.basic_auth("me", "pw").send_json::<u8>().await.unwrap();
    client.post(server.url("/").replace("://", "://me:p%77@")).send().await.unwrap();

    let [form, json, empty] = &server.seen()[..] else { panic!("three requests") };
    assert_eq!(form.headers.iter().filter(|(name, _)| name == "x-a").count(), 1);
    assert_eq!((form.header("x-a"), form.header("x-b")), (Some("2"), Some("1")));
    assert_eq!(form.header("authorization"), Some("Bearer token"));
    assert_eq!(form.header("content-type"), Some("application/x-www-form-urlencoded"));
    assert_eq!(form.body, b"a=b+c");
    assert!(form.header("user-agent").unwrap().starts_with("undaunted/"));
    assert_eq!(json.header("content-type"), Some("application/x+json"));
    assert_eq!(json.header("accept"), Some("application/json"));
    assert_eq!(json.header("authorization"), Some("Basic bWU6cHc="));
    assert_eq!(empty.header("authorization"), Some("Basic bWU6cHc="));
    assert_eq!(empty.header("content-length"), Some("0"));
}

#[tokio::test]
async fn reqwests_own_settings_are_kept() {
    let proxy = Server::script([status(502), ok("through the proxy")]);
    let url = proxy.url("");
    let client = builder().reqwest(move |b| b.proxy(reqwest::Proxy::http(&url).unwrap()));
    let text = client.build().unwrap().get("http://behind.invalid/a").send_text().await.unwrap();
    assert_eq!(
        (&*text, &*proxy.seen()[1].target),
        ("through the proxy", "http://behind.invalid/a")
    );
}

fn tripping() -> Policy {
    quick().breaker(Breaker::consecutive(3, ms(60_000)))
}

#[tokio::test]
async fn each_origin_has_its_own_guard() {
    let (down, up) = (Server::script([status(503)]), Server::script([ok("")]));
    let client = builder().policy(tripping()).build().unwrap();
    client.get(down.url("/a")).send().await.unwrap_err();
    let error = client.clone().post(down.url("/b")).send().await.unwrap_err();
    assert_eq!((error.reason(), error.kind()), (Reason::CircuitOpen, ErrorKind::NotSent));
    assert_eq!((error.attempts(), error.may_have_applied(), down.count()), (0, false, 3));
    client.get(up.url("/")).send().await.unwrap();
    let is_healthy = |server: &Server| client.policy_for(server.url("/")).unwrap().is_healthy();
    assert!(is_healthy(&up) && !is_healthy(&down));
}

#[tokio::test]
async fn the_default_policy_is_guarded() {
    let down = Server::script([status(503)]);
    let client = Client::builder().reqwest(loopback).build().unwrap();
    (0..30).for_each(|_| drop(tokio::spawn(client.get(down.url("/")).send())));
    let guard = || client.policy_for(down.url("/")).unwrap().snapshot();
    let held = async {
        while guard().waiting == 0 {
            tokio::time::sleep(ms(10)).await;
        }
    };
    tokio::time::timeout(ms(10_000), held).await.unwrap();
    assert_eq!(guard().circuit, Some(undaunted::CircuitState::Open));
    assert!(guard().tokens.is_some());
}

#[tokio::test]
async fn a_shared_policy_is_used_as_it_is() {
    let (down, policy) = (Server::script([status(503)]), tripping());
    let sharing = || builder().shared_policy(policy.clone()).build().unwrap();
    sharing().get(down.url("/")).send().await.unwrap_err();
    assert_eq!(
        sharing().get(down.url("/")).send().await.unwrap_err().reason(),
        Reason::CircuitOpen
    );
    assert_eq!(down.count(), 3);
}

#[tokio::test]
async fn each_origins_policy_can_be_made_from_the_origin() {
    let (server, origins) = (Server::script([status(503)]), Log::new());
    let log = origins.writer();
    let client = builder().policy_per_origin(move |origin| {
        log(origin.to_string());
        quick().max_attempts(2)
    });
    let client = client.build().unwrap();
    client.get(server.url("/a")).send().await.unwrap_err();
    client.get(server.url("/b?c")).send().await.unwrap_err();
    assert_eq!((origins.items(), server.count()), (vec![server.url("")], 4));
}

#[tokio::test]
async fn a_request_can_bring_its_own_policy_and_hook() {
    let (server, seen) = (Server::script([status(503)]), Log::new());
    let (by_client, by_request) = (seen.writer(), seen.writer());
    let client = builder().on_retry(move |retry| by_client(("client", retry.attempt())));
    let request = client.build().unwrap().get(server.url("/")).policy(quick().max_attempts(2));
    request
        .on_retry(move |retry| by_request(("request", retry.attempt())))
        .send()
        .await
        .unwrap_err();
    assert_eq!((seen.items(), server.count()), (vec![("client", 1), ("request", 1)], 2));
}

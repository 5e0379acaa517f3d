//! Reading bodies, reporting errors, and waiting as the server asks.

use std::error::Error as _;
use std::io::Write;
use std::time::Duration;

use futures_util::TryStreamExt;
use undaunted::{Policy, Reason, TestClock};
use undaunted_http::{Client, ErrorKind};

use crate::server::*;
use crate::support::*;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn a_json_body_that_is_cut_is_retried() {
    let json = b"[1, 2, 3]";
    let cuts = [
        ok(json).cut_at(4),
        ok(json).cut_at(4).then(End::Reset),
        ok(json).framing(Framing::Chunked).cut_at(4),
        ok(json).framing(Framing::UntilClose).cut_at(4),
        ok(json).framing(Framing::UntilClose).cut_at(0),
        ok(gzip(json)).header("content-encoding", "gzip").cut_at(12),
    ];
    for cut in cuts {
        let server = Server::script([cut, ok(json)]);
        assert_eq!(client().get(server.url("/")).send_json::<Vec<u8>>().await.unwrap(), [1, 2, 3]);
        assert_eq!(server.count(), 2);
    }
}

#[tokio::test]
async fn a_malformed_answer_is_not_retried() {
    let cases = [
        (ok("<html>"), ErrorKind::Decode),
        (ok("[1, 2"), ErrorKind::Decode),
        (ok(""), ErrorKind::Decode),
        (ok("this is not gzip at all").header("content-encoding", "gzip"), ErrorKind::Protocol),
        (silence(End::Close).body("SSH-2.0-server\r\n"), ErrorKind::Protocol),
    ];
    for (reply, kind) in cases {
        let server = Server::script([reply, ok("[]")]);
        let error = client().get(server.url("/")).send_json::<Vec<u8>>().await.unwrap_err();
        assert_eq!((error.kind(), error.reason(), server.count()), (kind, Reason::Permanent, 1));
    }
}

#[tokio::test]
async fn the_error_holds_the_servers_explanation() {
    let server = Server::script([status(500).header("x-request-id", "r7").body("disk\nfull")]);
    let error = client().get(server.url("/")).send().await.unwrap_err();
    assert_eq!((error.reason(), error.attempts(), server.count()), (Reason::Exhausted, 3, 3));
    assert_eq!((error.status().unwrap().as_u16(), error.body()), (500, &b"disk\nfull"[..]));
    assert_eq!(error.headers()["x-request-id"], "r7");
    assert!(error.to_string().contains("500 Internal Server Error: disk full"), "{error}");
}

#[tokio::test]
async fn an_explanation_is_bounded_and_survives_a_cut() {
    let server = Server::script([
        status(400).body(vec![b'x'; 1 << 20]),
        status(400).body("abcdef").cut_at(3),
    ]);
    let error = client().get(server.url("/")).send().await.unwrap_err();
    assert_eq!(error.body().len(), 64 * 1024);
    assert!(error.to_string().len() < 500);
    let error = client().get(server.url("/")).send().await.unwrap_err();
    assert_eq!((error.body(), server.count()), (&b"abc"[..], 2));
}

#[tokio::test]
async fn an_empty_204_reads_as_unit_or_none() {
    let server = Server::script([status(204)]);
    client().delete(server.url("/")).send_json::<()>().await.unwrap();
    assert_eq!(client().get(server.url("/")).send_json::<Option<u8>>().await.unwrap(), None);
}

#[tokio::test]
async fn head_has_no_body_whatever_its_length_says() {
    let server = Server::script([ok("12345")]);
    assert_eq!(client().head(server.url("/")).max_body_size(1).send_bytes().await.unwrap(), "");
}

#[tokio::test]
async fn text_follows_its_charset_and_a_bom_is_dropped() {
    let latin1 = ok(b"caf\xE9").header("content-type", "text/plain; charset=\"ISO-8859-1\"");
    let server = Server::script([latin1, ok("\u{feff}café"), ok("\u{feff}\"café\"")]);
    let get = || client().get(server.url("/"));
    assert_eq!(get().send_text().await.unwrap(), "café");
    assert_eq!(get().send_text().await.unwrap(), "café");
    assert_eq!(get().send_json::<String>().await.unwrap(), "café");
}

#[tokio::test]
async fn the_size_limit_counts_decompressed_bytes() {
    let client = builder().max_body_size(10_000).build().unwrap();
    let over = [0; 10_001];
    let replies = [
        ok(over).cut_at(0).then(End::Hang),
        ok(over).framing(Framing::Chunked),
        ok(gzip(&over)).header("content-encoding", "gzip"),
    ];
    for reply in replies {
        let server = Server::script([reply]);
        let error = client.get(server.url("/")).send_bytes().await.unwrap_err();
        assert_eq!((error.kind(), server.count()), (ErrorKind::TooLarge, 1));
    }
    let server = Server::script([ok(&over[1..]), ok(over)]);
    client.get(server.url("/")).send_bytes().await.unwrap();
    client.get(server.url("/")).max_body_size(10_001).send_bytes().await.unwrap();
}

#[tokio::test]
async fn without_decompression_one_reqwest_client_serves_every_request() {
    let (server, builds) =
        (Server::script([ok(gzip(b"a")).header("content-encoding", "gzip")]), Log::new());
    let log = builds.writer();
    let client = builder().no_decompression().reqwest(move |builder| {
        log(());
        builder
    });
    let client = client.build().unwrap();
    assert_eq!(client.get(server.url("/")).send_bytes().await.unwrap(), gzip(b"a"));
    client.get(server.url("/")).download_into(Vec::new()).await.unwrap();
    assert_eq!(builds.items().len(), 1);
}

#[tokio::test]
async fn send_streams_and_reports_a_cut_without_retrying() {
    let file = noise(1, 300_000);
    let server = Server::script([ok(&file), ok(&file).cut_at(10)]);
    let response = client().get(server.url("/")).send().await.unwrap();
    let chunks: Vec<_> = response.bytes_stream().try_collect().await.unwrap();
    assert_eq!(chunks.concat(), file);
    let error = client().get(server.url("/")).send().await.unwrap().bytes().await.unwrap_err();
    assert_eq!((error.kind(), server.count()), (ErrorKind::Interrupted, 2));
}

#[tokio::test]
async fn the_idle_timeout_covers_head_and_body_and_is_named() {
    for reply in [silence(End::Hang), ok("abc").cut_at(1).then(End::Hang)] {
        let server = Server::script([reply]);
        let request = client().get(server.url("/")).idle_timeout(ms(50));
        let error = request.send_text().await.unwrap_err();
        assert_eq!((error.kind(), error.attempts()), (ErrorKind::IdleTimeout, 3));
        assert!(error.to_string().contains("50ms, which is the idle timeout"), "{error}");
    }
}

/// The delay before the first retry, with the waits skipped.
async fn first_delay(reply: Reply) -> Duration {
    let (server, delays) = (Server::script([reply, ok("")]), Log::new());
    let (log, clock) = (delays.writer(), TestClock::new());
    let client = builder().policy(quick().clock(&clock)).on_retry(move |retry| log(retry.delay()));
    client.build().unwrap().get(server.url("/")).send().await.unwrap();
    assert_eq!(server.count(), 2);
    delays.items()[0]
}

#[tokio::test]
async fn the_servers_wait_is_added_to_the_backoff() {
    let waiting = |code, text| status(code).header("retry-after", text);
    assert_eq!(first_delay(waiting(429, "120")).await, ms(120_001));
    assert_eq!(first_delay(waiting(503, "0.493")).await, ms(494));
    assert_eq!(first_delay(waiting(403, " 42 ")).await, ms(42_001));
    let dated =
        waiting(503, "Sun Nov  6 08:49:37 1994").header("date", "Sun, 06 Nov 1994 08:49:07 GMT");
    assert_eq!(first_delay(dated).await, ms(30_001));
    for junk in ["-5", "", "junk", "Sun, 06 Nov 1994 08:49:37 GMT"] {
        assert_eq!(first_delay(waiting(503, junk)).await, ms(1), "{junk}");
    }
}

#[tokio::test]
async fn the_default_client_waits_out_retry_after() {
    let server = Server::script([status(429).header("retry-after-ms", "400"), ok("")]);
    let client = Client::builder().reqwest(loopback).build().unwrap();
    client.post(server.url("/")).send().await.unwrap();
    let seen = server.seen();
    assert!(seen.len() == 2 && seen[1].at - seen[0].at >= ms(400));
}

#[tokio::test]
async fn a_ten_digit_wait_ends_the_call_at_once() {
    let server = Server::script([status(429).header("retry-after", "9999999999")]);
    let error = client().get(server.url("/")).send().await.unwrap_err();
    assert_eq!((error.reason(), server.count()), (Reason::HintTooLong, 1));
    assert_eq!(error.retry_after(), Some(Duration::from_secs(9_999_999_999)));
}

#[tokio::test]
async fn secrets_appear_in_no_error_event_or_debug_output() {
    let echo = Server::start(|seen, _| status(500).body(format!("rejected {seen:?} hunter2")));
    let cut = Server::script([ok("abc").header("set-cookie", "id=hunter2").cut_at(1)]);
    let bad_hop = Server::script([redirect(302, "ftp://h/?key=hunter2")]);
    let good = Server::script([ok("").header("set-cookie", "id=hunter2")]);
    let closed = ClosedPort::new();
    let printed = Log::new();
    let (log, events, retries) = (printed.writer(), printed.writer(), printed.writer());
    let policy: Policy = quick().on_event(move |event| events(format!("{event:?}")));
    let builder = builder().policy(policy).header("x-api-key", "hunter2-header");
    let builder = builder.on_retry(move |retry| retries(format!("{0} {0:?}", retry.failure())));
    log(format!("{builder:?}"));
    let client = builder.build().unwrap();

    let urls = [&echo, &cut, &bad_hop, &good].map(|server| server.url("/"));
    for url in urls.into_iter().chain([closed.url("/"), "http://[bad/".into()]) {
        let url = url.replace("://", "://me:hunter2@") + "?key=hunter2%2Fquery";
        let request = client.get(url).header("cookie", "a=b; session=hunter2-cookie");
        log(format!("{client:?} {request:?}"));
        let result = match request.send().await {
            Ok(response) => {
                log(format!("{response:?}"));
                response.bytes().await
            }
            Err(error) => Err(error),
        };
        let Err(error) = result else { continue };
        log(format!("{error} {error:?} {error:#?}"));
        std::iter::successors(error.source(), |&e| e.source())
            .for_each(|e| log(format!("{e} {e:?}")));
    }
    let printed = printed.items().join("\n");
    assert!(
        printed.contains("rejected Seen") && printed.contains("Connection refused"),
        "{printed}"
    );
    assert!(!printed.contains("hunter2") && !printed.contains("bWU6aHVudGVyMg"), "{printed}");
}

#[tokio::test]
async fn a_secret_that_comes_back_in_another_spelling_is_not_printed() {
    let wide: Vec<u8> = "bad hunter2/key".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let replies = [
        (status(401).body(wide), "bad ***"),
        (status(401).body(r#"{"bad":"hunter2\/key"}"#), r#"{"bad":"***"}"#),
        (ok(r#""hunter2/key""#), "invalid type: string \"…\", expected u64 at line 1"),
        (ok("-987654"), "invalid value: integer \"…\", expected u64"),
    ];
    for (reply, expected) in replies {
        let server = Server::script([reply]);
        let request = client().get(server.url("/")).header("x-api-key", "hunter2/key");
        let error = request.send_json::<u64>().await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

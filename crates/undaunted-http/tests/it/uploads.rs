use std::io::{BufReader, Read, Write};

use futures_util::stream::{self, StreamExt};
use undaunted_http::{Body, ErrorKind, Multipart};

use crate::server::*;
use crate::support::*;

fn two_chunks() -> impl futures_util::Stream<Item = Result<&'static str, String>> {
    stream::iter([Ok("ab"), Ok(""), Ok("cd")])
}

#[tokio::test]
async fn bytes_files_and_factories_are_replayed_whole() {
    let (directory, large) = (tempfile::tempdir().unwrap(), noise(1, 1_300_000));
    let file = |name, bytes: &[u8]| {
        std::fs::write(directory.path().join(name), bytes).unwrap();
        Body::file(directory.path().join(name))
    };
    let cases = [
        (Body::from(large.clone()), &large[..], true),
        (file("large", &large), &large, true),
        (file("small", b"abc"), b"abc", true),
        (file("empty", b""), b"", true),
        (Body::from_fn(two_chunks), b"abcd", false),
    ];
    for (body, expected, has_length) in cases {
        let server = Server::script([silence(End::Reset), redirect(307, "/b"), ok("")]);
        client().put(server.url("/")).body(body).send().await.unwrap();
        assert_eq!(server.count(), 3);
        for seen in server.seen() {
            assert!(seen.body == expected);
            assert_eq!(seen.header("content-length").is_some(), has_length);
        }
    }
}

#[tokio::test]
async fn a_streamed_body_is_not_lost_on_a_get() {
    let server = Server::script([ok("")]);
    client().get(server.url("/")).body(Body::from_fn(two_chunks)).send().await.unwrap();
    assert_eq!(server.seen()[0].body, b"abcd");
}

#[tokio::test]
async fn a_multipart_form_is_the_same_bytes_each_time_and_names_stay_text() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("a.png"), "image").unwrap();
    let form = Multipart::new().text("x\"\r\ny", "1").file("f", directory.path().join("a.png"));
    let server = Server::script([status(500), ok("")]);
    client().post(server.url("/")).multipart(form).idempotency_key("k").send().await.unwrap();

    let [first, second] = &server.seen()[..] else { panic!("two requests") };
    assert_eq!((&first.headers, &first.body), (&second.headers, &second.body));
    let boundary = first.header("content-type").unwrap().split_once("; boundary=").unwrap().1;
    let expected = "--B\r\nContent-Disposition: form-data; name=\"x%22%0D%0Ay\"\r\n\r\n1\r\n\
        --B\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a.png\"\r\n\
        Content-Type: image/png\r\n\r\nimage\r\n--B--\r\n";
    assert_eq!(String::from_utf8_lossy(&first.body).replace(boundary, "B"), expected);
}

#[tokio::test]
async fn a_one_shot_stream_is_sent_once_but_outlives_a_refused_connection() {
    let server = Server::script([status(429), ok("")]);
    let error =
        client().put(server.url("/")).body(Body::once(two_chunks())).send().await.unwrap_err();
    assert_eq!((server.count(), &server.seen()[0].body[..]), (1, &b"abcd"[..]));
    assert!(error.to_string().contains("only once"), "{error}");

    let closed = ClosedPort::new();
    let request = client().post(closed.url("/")).body(Body::once(two_chunks()));
    assert_eq!(request.send().await.unwrap_err().attempts(), 3);
}

#[tokio::test]
async fn a_missing_file_fails_before_anything_is_sent() {
    let (server, directory) = (Server::script([ok("")]), tempfile::tempdir().unwrap());
    for path in [directory.path().join("missing"), directory.path().into()] {
        let error = client().post(server.url("/")).file(&path).send().await.unwrap_err();
        assert_eq!((error.kind(), error.attempts(), server.count()), (ErrorKind::Io, 0, 0));
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    }
}

#[tokio::test]
async fn a_file_that_changes_between_attempts_is_not_sent_under_the_same_key() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, noise(1, 100_000)).unwrap();
    let (server, path) = (Server::script([status(500), ok("")]), file.path().to_owned());
    let request = client().post(server.url("/")).file(file.path()).idempotency_key("k");
    let request = request.on_retry(move |_| std::fs::write(&path, noise(2, 100_001)).unwrap());
    let error = request.send().await.unwrap_err();
    assert_eq!((error.kind(), error.attempts(), server.count()), (ErrorKind::Io, 2, 1));
    assert!(error.to_string().contains("changed"), "{error}");
}

#[tokio::test]
async fn a_failing_source_ends_the_call_with_its_own_error() {
    let server = Server::script([ok("")]);
    let body = Body::from_fn(|| two_chunks().chain(stream::iter([Err("bad sector".into())])));
    let error = client().put(server.url("/")).body(body).send().await.unwrap_err();
    assert_eq!((error.kind(), error.attempts(), server.count()), (ErrorKind::Io, 1, 0));
    assert!(error.to_string().contains("bad sector"), "{error}");
}

/// Reads `length` bytes of a body in `steps` steps, 50 ms apart.
fn slow_reader(length: usize, steps: usize) -> String {
    let listener = ClosedPort::new().listen();
    socket2::SockRef::from(&listener).set_recv_buffer_size(256 * 1024).unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut reader = BufReader::new(listener.accept()?.0);
        read_head(&mut reader)?;
        for _ in 0..steps {
            std::thread::sleep(ms(50));
            reader.read_exact(&mut vec![0; length / steps])?;
        }
        reader.get_mut().write_all(b"HTTP/1.1 204 X\r\n\r\n")
    });
    url
}

#[tokio::test]
async fn an_upload_that_keeps_moving_outlasts_the_idle_timeout() {
    let (length, limit) = (100 << 20, ms(1500));
    let body = bytes::Bytes::from(vec![0; length]);
    let ours = client().post(slow_reader(length, 50)).body(body.clone()).idle_timeout(limit);
    // The reason for a timer of our own: reqwest's `read_timeout` ends the same upload.
    let plain = loopback(reqwest::Client::builder()).read_timeout(limit).build().unwrap();
    let (ours, plain) =
        tokio::join!(ours.send(), plain.post(slow_reader(length, 50)).body(body).send());
    assert_eq!(ours.unwrap().attempts(), 1);
    assert!(plain.unwrap_err().is_timeout());
}

#[tokio::test]
async fn an_upload_that_stops_moving_times_out() {
    let listener = ClosedPort::new().listen();
    let request = client().post(format!("http://{}/", listener.local_addr().unwrap()));
    let error = request.body(vec![0; 64 << 20]).idle_timeout(ms(100)).send().await.unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (ErrorKind::IdleTimeout, 1));
    assert!(error.may_have_applied());
}

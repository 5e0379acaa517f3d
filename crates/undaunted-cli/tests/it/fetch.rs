//! `undaunted fetch` against the HTTP crate's scripted server.

#[allow(dead_code)]
#[path = "../../../undaunted-http/tests/it/server.rs"]
mod server;

use std::fs;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;
use server::*;

use crate::sandbox::{Ran, Sandbox, eventually};
use crate::terminal::Terminal;

/// `script` with `URL` replaced, `fetch` retrying with no waits, and no proxy in the way.
fn script(url: &str, script: &str) -> String {
    let prelude = "export NO_PROXY='*' no_proxy='*' XDG_STATE_HOME=\"$PWD/state\"
        fetch() { undaunted fetch --backoff none \"$@\"; }\n";
    format!("{prelude}{}", script.replace("URL", url))
}

fn run(server: &Server, line: &str) -> Ran {
    Sandbox::new().sh(&script(&server.url("/"), line))
}

fn part_files(sandbox: &Sandbox) -> usize {
    let names = fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().ends_with(".part")).count()
}

#[test]
fn the_body_reaches_stdout_once_through_failures_and_redirects() {
    let replies =
        [status(503).body("busy"), redirect(302, "/b"), ok("first try").cut_at(5), ok("whole")];
    let server = Server::script(replies.clone());
    run(&server, "fetch URL")
        .is(0, "whole")
        .says("attempt 1 of 5 failed")
        .says("503 Service Unavailable: busy");
    assert_eq!(server.count(), 4);
    run(&Server::script(replies), "fetch -fsSL URL -o -").is(0, "whole").is_silent();
}

#[test]
fn a_large_body_resumes_into_a_pipe_and_into_a_file() {
    let (file, sandbox) = (noise(1, 6 << 20), Sandbox::new());
    sandbox.write("original", &file);
    let server = Server::start(move |seen, _| file_reply(seen, &file, "\"1\"").cut_at(5 << 20));
    let line = "fetch URL | cmp - original && fetch URL -o copy && cmp copy original";
    sandbox.sh(&script(&server.url("/"), line)).is(0, "");
    let starts: Vec<_> = server.seen().iter().map(Seen::range_start).collect();
    assert_eq!(starts, [None, Some(5 << 20), None, Some(5 << 20)]);
}

#[test]
fn a_failed_download_leaves_the_file_and_stdout_untouched() {
    for reply in [status(404).body("no such thing"), ok("never whole").cut_at(5)] {
        let (server, sandbox) = (Server::script([reply]), Sandbox::new());
        sandbox.write("file", "older");
        sandbox.sh(&script(&server.url("/"), "fetch URL -o file || fetch URL")).is(1, "");
        assert_eq!((&*sandbox.read("file"), part_files(&sandbox)), ("older", 0));
    }
}

#[test]
fn a_final_error_gives_the_whole_explanation_and_no_secret() {
    let explanation = format!("{{\n{}\n\x1b[2Jbad key hunter2, token sesame\n}}", "x".repeat(400));
    let server = Server::script([status(422).body(explanation)]);
    let ran = run(&server, "fetch -q -H 'Authorization: Bearer sesame' 'URL?key=hunter2'");
    ran.is(1, "").says("422 Unprocessable").says("bad key ***, token ***");
    assert!(!ran.stderr.contains("hunter2") && !ran.stderr.contains('\x1b'));
    assert_eq!(server.count(), 1);
}

#[test]
fn a_short_explanation_is_printed_once() {
    let ran = run(&Server::script([status(404).body("no such\n  thing\n")]), "fetch URL");
    assert_eq!(ran.is(1, "").says("no such thing").stderr.lines().count(), 1);
}

#[cfg(all(target_os = "linux", feature = "rustls"))]
#[test]
fn plain_http_needs_no_root_certificates() {
    let (server, no_roots) =
        (Server::script([ok("up")]), "export SSL_CERT_FILE=none SSL_CERT_DIR=none");
    run(&server, &format!("{no_roots}; fetch URL")).is(0, "up");
    let secure = server.url("/").replace("http", "https");
    run(&server, &format!("{no_roots}; fetch {secure}")).is(125, "").says("No CA certificates");
}

#[test]
fn curls_spellings_build_the_request() {
    let server = Server::script([ok("")]);
    let line = r"printf 'a\r\nb\n' > body; printf '\357\273\277X-A: 1\r\n\r\nX-B: 2\r\n' > headers
        fetch URL -d a=1 -d @body -H @headers -H 'X-C:3' &&
        fetch URL -X put -d @body -H 'Content-Type: text/plain' &&
        fetch URL --json -1";
    run(&server, line).is(0, "");
    let [form, put, json] = &server.seen()[..] else { panic!("three requests") };
    assert_eq!((&*form.method, &form.body[..]), ("POST", &b"a=1&a\r\nb\n"[..]));
    assert_eq!(["x-a", "x-b", "x-c"].map(|name| form.header(name).unwrap()), ["1", "2", "3"]);
    assert_eq!(form.header("content-type"), Some("application/x-www-form-urlencoded"));
    assert_eq!((&*put.method, &put.body[..]), ("PUT", &b"a\r\nb\n"[..]));
    assert_eq!(put.header("content-type"), Some("text/plain"));
    assert_eq!(
        (json.header("content-type"), &json.body[..]),
        (Some("application/json"), &b"-1"[..])
    );
}

#[test]
fn a_dropped_post_is_repeated_only_with_a_key_or_the_flag() {
    let dropping = || Server::script([silence(End::Reset), ok("done")]);
    let server = dropping();
    run(&server, "fetch URL -d x")
        .is(1, "")
        .says("may have been applied, so it was not sent again (if a repeat is safe, give --idempotency-key");
    assert_eq!(server.count(), 1);

    for (flag, key) in [("--idempotency-key k", Some("k")), ("--idempotent", None)] {
        let server = dropping();
        run(&server, &format!("echo piped | fetch URL -d @- {flag}")).is(0, "done");
        assert_eq!(server.count(), 2);
        for seen in server.seen() {
            assert_eq!((seen.header("idempotency-key"), &seen.body[..]), (key, &b"piped\n"[..]));
        }
    }
}

#[test]
fn the_policy_flags_are_the_only_limits() {
    let server = Server::script([status(500)]);
    run(&server, "fetch URL --attempts 25").is(1, "").says("gave up after 25 attempts");
    assert_eq!(server.count(), 25);

    let server = Server::script([status(429).header("retry-after", "30")]);
    run(&server, "fetch URL --max-hint 10s").is(1, "").says("--max-hint").says("try again in 30s");
    assert_eq!(server.count(), 1);
}

#[test]
fn a_timeout_exits_124_and_is_named() {
    let server = Server::script([silence(End::Hang)]);
    for (flag, name) in [
        ("--timeout", "attempt timeout"),
        ("--idle-timeout", "idle timeout"),
        ("--deadline", "deadline"),
    ] {
        run(&server, &format!("fetch URL --attempts 1 {flag} 200ms")).is(124, "").says(name);
    }
}

#[test]
fn a_mistake_exits_125_and_sends_nothing() {
    let server = Server::script([ok("")]);
    let mistakes = [
        ("fetch /no/scheme", "must start with http"),
        ("fetch URL -H 'Bearer hunter2'", "no colon"),
        ("fetch URL -X 'A B'", "one word"),
        ("fetch URL -d @missing", "cannot read missing"),
        ("fetch URL -o missing/file", "missing/file"),
        ("fetch URL --idempotency-key ''", "key is empty"),
        ("fetch URL --idle-timeout 0", "above zero"),
    ];
    for (line, cause) in mistakes {
        assert!(!run(&server, line).is(125, "").says(cause).stderr.contains("hunter2"));
    }
    assert_eq!(server.count(), 0);
}

#[test]
fn a_reader_that_leaves_ends_it_quietly() {
    let server = Server::script([ok(vec![b'x'; 6 << 20])]);
    run(&server, "{ fetch URL; echo $? > code; } | head -c 1; cat code")
        .is(0, "x141\n")
        .is_silent();
    assert_eq!(server.count(), 1);
}

#[test]
fn a_signal_removes_the_temporary_file() {
    let (server, sandbox) = (Server::script([ok("abc").cut_at(1).then(End::Hang)]), Sandbox::new());
    let running = sandbox.start(&script(&server.url("/"), "exec undaunted fetch URL -o file"));
    eventually("the request", || server.count() == 1);
    assert_eq!(part_files(&sandbox), 1);
    running.signal(Signal::TERM);
    assert_eq!(running.finish().status.signal(), Some(15));
    assert!(part_files(&sandbox) == 0 && !sandbox.path("file").exists());
}

#[test]
fn a_circuit_counts_the_servers_failures_and_not_its_refusals() {
    let server = Server::script([status(404), status(404), status(500)]);
    let line =
        "for i in 1 2 3 4 5; do fetch URL --attempts 1 --circuit api --trip-after 2; echo $?; done";
    run(&server, line).is(0, "1\n1\n1\n1\n75\n").says("nothing was tried");
    assert_eq!(server.count(), 4);
}

#[test]
fn a_terminal_gets_a_progress_bar_and_a_file_does_not() {
    let body = vec![0; 2 << 20];
    let server = Server::script([ok(&body), ok(&body).cut_at(1 << 20).then(End::Hang)]);
    run(&server, "fetch URL -o file").is(0, "").is_silent();
    let mut terminal = Terminal::run("", &format!("undaunted fetch {} -o file", server.url("/")));
    terminal.expect("of 2.00 MiB");
    terminal.press("\x03");
    assert_eq!(terminal.exit_code(), "130");
}

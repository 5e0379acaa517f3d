//! A Redis that fails must fail no run.

use super::Host;
use super::server::Server;
use crate::sandbox::Ran;

const KEY: &str = "undaunted:run:v1:{api}";

#[track_caller]
fn warns_once(ran: &Ran, cause: &str) {
    ran.says(cause).says("going on with");
    assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
}

#[test]
#[ignore = "needs redis-server"]
fn machines_share_a_circuit_and_write_no_file() {
    let server = Server::start();
    let (one, other) = (Host::using(&server.url()), Host::local());
    one.sh("once --trip-after 2 false");
    let flags = format!("--store {} --store-timeout 30s", server.url());
    other.sh(&format!("once {flags} --trip-after 2 false")).says("is now open");
    one.sh("once true").is(75, "");
    assert!(!one.files.path("state").exists() && !other.files.path("state").exists());
    assert!(server.query::<i64>(&["TTL", KEY]) > 0);
}

#[test]
#[ignore = "needs redis-server"]
fn when_it_is_killed_the_local_circuit_takes_over() {
    let mut server = Server::start();
    let host = Host::using(&server.url());
    let under_way = host.hold("--quiet", "exit 7");
    server.kill();
    let cause = format!("cannot use Redis at 127.0.0.1:{}", server.port);
    warns_once(host.release(under_way).is(7, ""), &cause);
    warns_once(host.sh("once --circuit db echo ran").is(0, "ran\n"), &cause);
    warns_once(host.sh("once --quiet --trip-after 2 false").is(1, ""), &cause);
    warns_once(host.sh("once --quiet echo ran").is(75, ""), &cause);

    let homeless = host.sh("touch file; XDG_STATE_HOME=$PWD/file once echo ran");
    warns_once(homeless.is(0, "ran\n"), "going on with no circuit");
    host.sh("undaunted circuit open api").is(125, "").says(&cause);
}

#[test]
#[ignore = "needs redis-server"]
fn when_it_is_frozen_a_run_waits_only_for_the_timeout() {
    let server = Server::start();
    let host = Host::using(&server.url());
    server.freeze();
    let cause = "did not answer in time";
    warns_once(host.sh("undaunted run --circuit api echo ran").is(0, "ran\n"), cause);
    warns_once(host.sh("once --quiet --store-timeout 50ms false").is(1, ""), cause);
    server.thaw();
    host.sh("once echo ran").is(0, "ran\n").is_silent();
    let local = host.sh("undaunted circuit status api --store local");
    local.is(0, "circuit \"api\" is closed: 1 failed run\n");
}

#[test]
#[ignore = "needs redis-server"]
fn when_it_restarts_empty_the_circuit_starts_afresh() {
    let mut server = Server::start();
    let host = Host::using(&server.url());
    host.trip_briefly();
    let probe = host.hold("--quiet", "exit 7");
    server.restart_empty();
    let ran = host.release(probe);
    assert_eq!(ran.is(7, "").says("was reset or lost").stderr.lines().count(), 1);
    assert_eq!(host.status()["failures"], 1);
    host.sh("once echo ran").is(0, "ran\n").is_silent();
}

#[test]
#[ignore = "needs redis-server"]
fn a_record_that_cannot_be_read_is_left_alone() {
    let server = Server::start();
    let host = Host::using(&server.url());
    for (record, cause) in [("junk", "is damaged"), (r#"{"version":2}"#, "newer undaunted")] {
        server.query::<()>(&["SET", KEY, record]);
        warns_once(host.sh("once echo ran").is(0, "ran\n"), cause);
        assert_eq!(server.query::<String>(&["GET", KEY]), record);
    }
    host.sh("undaunted circuit reset api $patience > /dev/null; once true").is(0, "").is_silent();
}

#[test]
#[ignore = "needs redis-server"]
fn a_password_works_and_is_in_no_message() {
    let mut server = Server::with(&["--requirepass", "hunter2"]);
    let port = server.port;
    let host = |login: &str| Host::using(&format!("redis://{login}127.0.0.1:{port}"));
    let everything = "exec 2>&1; once --events log false; undaunted circuit list $patience
        undaunted run --help; undaunted circuit --help; cat log state/undaunted/*";
    let check = |login: &str, expected: &str| {
        let said = host(login).sh(everything).stdout;
        assert!(said.contains(expected) && !said.contains("hunter"), "{said}");
    };
    check(":hunter2@", "api  closed     1 failed run");
    check(":hunter3@", "refused the user name or password");
    check("", "needs a password");
    server.kill();
    check(":hunter2@", "cannot use Redis");
}

#[test]
fn a_url_in_the_wrong_place_does_not_show_its_password() {
    for url in ["redis://:hunter2@127.0.0.1", "'unix:///no.sock?db=1&pass=hunter2'"] {
        for words in ["run --circuit a", "circuit list", "circuit status", "explain --config"] {
            let Ran { stdout, stderr, .. } = Host::local().sh(&format!("undaunted {words} {url}"));
            assert!(stdout.is_empty() && !stderr.contains("hunter"), "{words}: {stdout}{stderr}");
            assert!(!stderr.is_empty());
        }
    }
}

#[cfg(all(target_os = "linux", feature = "rustls"))]
#[test]
#[ignore = "needs redis-server"]
fn tls_trusts_the_certificate_file_and_nobody_else() {
    let files = crate::sandbox::Sandbox::new();
    for name in ["own", "other"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        files.write(name, made.cert.pem());
        files.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    let path = |name: &str| files.path(name).display().to_string();
    let options = "--port 0 --tls-port PORT --tls-auth-clients no --tls-cert-file".split(' ');
    let (certificate, key) = (path("own"), path("own.key"));
    let server =
        Server::with(&Vec::from_iter(options.chain([&certificate, "--tls-key-file", &key])));
    let host = Host::using(&format!("rediss://127.0.0.1:{}", server.port));
    let run = |roots| host.sh(&format!("export SSL_CERT_FILE={}; once true", path(roots)));
    run("own").is(0, "").is_silent();
    warns_once(run("other").is(0, ""), "certificate");
}

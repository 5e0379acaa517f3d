//! What each kind of run tells its circuit.

use rustix::process::Signal;

use super::Host;

/// The count after a failure and then `run`: 0 if it was healthy, 1 if it said nothing, else 2.
fn failures_after(run: &str) -> u64 {
    let host = Host::local();
    host.sh(&format!("once false; {run}"));
    host.status()["failures"].as_u64().unwrap()
}

#[test]
fn each_ending_is_a_failure_a_sign_of_health_or_neither() {
    for (run, failures) in [
        ("once true", 0),
        ("once --attempts 2 --backoff none sh -c \"$second\"", 0),
        ("once --stop-on 3 sh -c 'exit 3'", 0),
        ("once --stop-if-output denied sh -c 'echo denied; exit 1'", 0),
        ("once --retry-on 7 false", 1),
        ("once no-such-program", 1),
        ("once sh -c no-such-program", 1),
        ("once /dev/null", 1),
        ("once --stream yes | head -n 1", 1),
        ("once --events no/such/directory true", 1),
        ("once sh -c 'kill -9 $$'", 2),
        ("once --timeout 10ms sleep 60", 2),
        ("once --deadline 200ms sleep 60", 2),
        ("once --retry-on 7 --timeout 10ms sleep 60", 2),
        ("once --retry-if-output 503 echo 503", 2),
    ] {
        assert_eq!(failures_after(run), failures, "{run}");
    }
}

#[test]
fn an_interrupted_run_says_nothing_whatever_its_command_exits_with() {
    for code in [0, 1] {
        let command =
            format!("trap \"exit {code}\" TERM; kill $PPID; while :; do sleep 0.02; done");
        assert_eq!(failures_after(&format!("once sh -c '{command}'")), 1);
    }
}

#[test]
fn a_run_that_is_interrupted_between_attempts_says_nothing() {
    let host = Host::local();
    let run = host.start("exec undaunted run --circuit api --delay 1h false");
    host.files.wait_for("stderr", "retrying in");
    run.signal(Signal::TERM);
    run.finish();
    assert_eq!(host.status()["failures"], 0);
}

#[test]
fn a_probe_that_says_nothing_frees_its_slot_at_once() {
    let host = Host::local();
    host.trip_briefly();
    host.sh("once --open-for 1h no-such-program").is(127, "");
    let probe = host.hold("--open-for 1h", "true");
    probe.signal(Signal::TERM);
    probe.finish();
    let status = host.status();
    assert!(status["state"] == "half_open" && status["next_probe_in_ms"] == 0, "{status}");
}

#[test]
fn a_refused_run_leaves_its_input_and_logs_its_end() {
    let host = Host::local();
    host.sh("undaunted circuit open api");
    host.sh("echo line | { once --events log cat; echo $?; cat; }").is(0, "75\nline\n");
    let event: serde_json::Value = serde_json::from_str(&host.files.read("log")).unwrap();
    assert!(event["reason"] == "circuit_open" && event["attempts"] == 0, "{event}");
}

#[test]
fn bad_flags_are_refused_by_name() {
    let host = Host::local();
    for (flags, message) in [
        ("--trip-after 3", "--circuit"),
        ("--open-for 3s", "--circuit"),
        ("--store local", "--circuit"),
        ("--circuit a --trip-after 0", "--trip-after"),
        ("--circuit a --open-for 0", "from 1ms to 30 days"),
        ("--circuit a --open-for -1s", "--open-for"),
        ("--circuit a --open-for 800h", "from 1ms to 30 days"),
        ("--circuit a --store ''", "--store: bad Redis URL"),
        ("--circuit ' '", "cannot be empty"),
        ("--circuit 'a\nb'", "control characters"),
        ("--circuit $(printf %081d 0)", "at most 80 bytes, not 81"),
    ] {
        host.sh(&format!("undaunted run {flags} echo ran")).is(125, "").says(message);
    }
}

#[test]
fn a_misplaced_or_bad_url_keeps_its_password() {
    let host = Host::local();
    for words in [
        "circuit list $url",
        "circuit $url",
        "circuit status $url",
        "run --circuit $url true",
        "run --circuit a --store-timeout $url true",
        "run --circuit a --store $url:port true",
    ] {
        let ran = host.sh(&format!("url=redis://:hunter2@127.0.0.1; undaunted {words}"));
        assert!(!ran.is(125, "").stderr.contains("hunter2"), "{}", ran.stderr);
    }
}

#[test]
fn a_run_without_a_circuit_looks_at_no_store() {
    let host = Host::using("not a URL");
    host.sh("undaunted run true && ! test -e state").is(0, "").is_silent();
    host.sh("once true").is(125, "").says("UNDAUNTED_STORE: bad Redis URL");
    host.sh("once --store local true").is(0, "");
}

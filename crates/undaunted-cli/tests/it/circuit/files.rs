//! The file store: its place, its format, and what crashes and clocks do to it.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use rustix::process::Signal;

use super::Host;
use crate::sandbox::eventually;

const RECORD: &str = "state/undaunted/circuit-api.json";

fn host_with(record: impl AsRef<[u8]>) -> Host {
    let host = Host::local();
    fs::create_dir_all(host.files.path("state/undaunted")).unwrap();
    host.files.write(RECORD, record);
    host
}

#[test]
fn files_of_version_1_still_open() {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/circuits-v1");
    let host = Host::local();
    host.sh(&format!("mkdir state; cp -R '{fixtures}' state/undaunted; undaunted circuit list"))
        .is(
            0,
            "closed     closed     3 failed runs in a row\n\
         held       open       no probe is due until `undaunted circuit close`\n\
         open       half-open  the next run is the probe\n\
         probe-due  half-open  the next run is the probe\n\
         probing    half-open  the next run is the probe\n",
        );
    host.sh("once --circuit closed --trip-after 4 false").says("is now open");
    host.sh("once --circuit probing true").says("is now closed");
}

#[test]
fn a_file_saved_by_an_editor_reads_the_same() {
    let record = "\u{feff}{\r\n \"state\": \"closed\", \"failures\": 2, \"version\": 1,\r\n \
                  \"latest_pass\": 0, \"counted_from\": 0\r\n}\r\n";
    assert_eq!(host_with(record).status()["failures"], 2);
}

#[test]
fn a_damaged_or_newer_file_is_named_and_left_alone() {
    let huge = vec![b' '; 1 << 20];
    for (record, message) in [
        (&b""[..], "is damaged"),
        (b"\0\xff\0", "is damaged"),
        (br#"{"version":1,"state":"clo"#, "is damaged"),
        (br#"{"version":1,"state":"ajar","latest_pass":0,"counted_from":0}"#, "is damaged"),
        (&huge, "is damaged (it is over 65536 bytes)"),
        (br#"{"version":2,"state":["new"]}"#, "is from a newer undaunted (format version 2"),
    ] {
        let host = host_with(record);
        for words in ["run --circuit api echo ran", "circuit open api", "circuit close api"] {
            let ran = host.sh(&format!("undaunted {words}"));
            ran.is(125, "").says(message).says(RECORD).says("undaunted circuit reset");
        }
        let listed = host.sh("once --circuit db true; undaunted circuit list");
        listed.is(125, "db  closed     no failed runs\n").says(message);
        assert_eq!(fs::read(host.files.path(RECORD)).unwrap(), record);
        host.sh("undaunted circuit reset api > /dev/null; once echo ran").is(0, "ran\n");
    }
}

#[test]
fn damage_during_a_run_costs_it_neither_its_output_nor_its_code() {
    let host = Host::local();
    let ran = host.sh(&format!("once sh -c 'echo junk > {RECORD}; echo done'"));
    ran.is(0, "done\n").says("this run was not counted");
    assert_eq!(host.files.read(RECORD), "junk\n");
}

#[test]
fn a_time_in_the_future_does_not_keep_it_shut() {
    for state in ["open", "probing"] {
        let host = host_with(format!(
            r#"{{"version":1,"state":"{state}","since_ms":{},"for_ms":60000,
                "latest_pass":3,"counted_from":1}}"#,
            u64::MAX
        ));
        host.sh("once echo ran").is(0, "ran\n").says("is now closed");
    }
}

#[test]
fn state_is_private_and_goes_where_xdg_says() {
    let host = Host::local();
    host.sh("umask 0; HOME=$PWD/home XDG_STATE_HOME=relative once true").is(0, "");
    let mode = |path: &str| {
        let path = host.files.path(&format!("home/.local/state/undaunted/{path}"));
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    };
    assert_eq!(["", "circuit-api.json", "circuits.lock"].map(mode), [0o700, 0o600, 0o600]);

    let blocked = host.sh("touch file; XDG_STATE_HOME=$PWD/file once echo ran");
    blocked.is(125, "").says("file/undaunted");
}

#[test]
fn a_stuck_lock_delays_no_healthy_run_and_hangs_no_other() {
    let host = Host::local();
    host.sh("once true");
    let lock = File::open(host.files.path("state/undaunted/circuits.lock")).unwrap();
    lock.lock().unwrap();
    host.sh("once --store-timeout 1h true").is(0, "").is_silent();
    let failed = host.sh("once --store-timeout 50ms sh -c 'exit 7'");
    failed.is(7, "").says("not counted").says("still held after 50ms");
}

#[test]
fn kill_9_at_any_moment_leaves_readable_state() {
    let host = Host::local();
    let count = || {
        let record = serde_json::from_str::<serde_json::Value>(&host.files.read(RECORD));
        record.unwrap()["failures"].as_u64().unwrap()
    };
    host.sh("once true");
    for round in 0..30 {
        let before = count();
        let writers = host.start(
            "for w in 1 2 3 4; do
                for n in $(seq 200); do once --quiet --trip-after 1000000 false; done &
            done; wait",
        );
        eventually("the writers to start", || count() > before);
        // A reader sees what a kill at that moment would leave, so look as often as possible.
        let until = std::time::Instant::now() + Duration::from_micros(round * 937);
        let mut seen = count();
        while std::time::Instant::now() < until {
            let now = count();
            assert!(now >= seen);
            seen = now;
        }
        writers.signal_group(Signal::KILL);
        writers.finish().is_silent();
        assert!(host.status()["failures"].as_u64().unwrap() >= seen);
    }
    host.sh("once false; once true; ls state/undaunted").is(0, "circuit-api.json\ncircuits.lock\n");
}

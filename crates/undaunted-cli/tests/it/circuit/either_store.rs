use rustix::process::Signal;

use super::Host;
use super::server::Server;
use crate::sandbox::eventually;

macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod file {
            $(#[test] fn $test() { super::$test(&super::Host::local()) })*
        }
        mod redis {
            $(#[test] #[ignore = "needs redis-server"] fn $test() {
                let server = super::Server::start();
                super::$test(&super::Host::using(&server.url()));
            })*
        }
    };
}

on_both_stores!(
    five_failed_runs_open_it_for_a_minute,
    a_success_starts_the_count_again,
    exactly_one_run_probes,
    a_failed_probe_opens_it_again,
    a_killed_probe_frees_its_slot,
    a_run_from_before_it_opened_cannot_close_it,
    an_operator_sees_and_steers_it,
    two_hundred_at_once_lose_no_update,
    a_name_stays_text,
);

fn five_failed_runs_open_it_for_a_minute(host: &Host) {
    host.sh("for n in 1 2 3 4; do once --attempts 3 --backoff none false; done").is(1, "");
    assert_eq!(host.status()["failures"], 4);
    host.sh("once sh -c 'exit 7'").is(7, "").says("circuit \"api\" is now open");
    host.sh("once echo ran").is(75, "").says("nothing was tried").says("the next probe is due in");
    let wait = host.status()["next_probe_in_ms"].as_u64().unwrap();
    assert!((30_000..=60_000).contains(&wait), "{wait}");
    host.sh("once --open-for 1ms --quiet echo ran").is(75, "").is_silent();
    host.sh("once --circuit other echo ran").is(0, "ran\n").is_silent();
}

fn a_success_starts_the_count_again(host: &Host) {
    host.sh("for c in false false true false false; do once --trip-after 3 $c; done");
    assert_eq!(host.status()["failures"], 2);
}

fn exactly_one_run_probes(host: &Host) {
    host.trip_briefly();
    // The probe lasts until all of the others have been refused.
    let crowd = r#"for n in $(seq 20); do
        { once --open-for 1h sh -c "echo probe; $hold"; echo $? >> codes; } &
    done; wait"#;
    let crowd = host.start(crowd);
    host.files.wait_for("codes", &"75\n".repeat(19));
    host.files.write("go", "");
    crowd.finish().is(0, "probe\n").says("a probe has started").says("is now closed");
    assert_eq!(host.status()["state"], "closed");
}

fn a_failed_probe_opens_it_again(host: &Host) {
    host.trip_briefly();
    host.sh("once --open-for 2h false").is(1, "").says("is now open: the next probe is due in 2h");
    host.sh("once true").is(75, "");
}

fn a_killed_probe_frees_its_slot(host: &Host) {
    host.trip_briefly();
    let probe = host.hold("--open-for 1s", "true");
    probe.signal_group(Signal::KILL);
    probe.finish();
    assert!(host.status()["next_probe_in_ms"].as_u64().unwrap() <= 1000);
    eventually("another probe", || host.sh("sleep 0.1; once true").status.success());
    assert_eq!(host.status()["state"], "closed");
}

fn a_run_from_before_it_opened_cannot_close_it(host: &Host) {
    // That the others get through meanwhile also shows that a run holds no lock.
    let early = host.hold("", "true");
    host.trip_briefly();
    host.release(early).is(0, "").is_silent();
    assert_eq!(host.status()["state"], "half_open");
}

fn an_operator_sees_and_steers_it(host: &Host) {
    let circuit = |words: &str| host.sh(&format!("undaunted circuit $patience {words}"));
    circuit("list").is(0, "");
    circuit("status api").is(0, "circuit \"api\" is closed: nothing is stored under this name\n");
    circuit("close api").is(1, "").says("there is no circuit \"api\"");
    assert!(circuit("open backup").stdout.contains("this name is new"));
    host.sh("once false; once false; once --circuit db true");
    circuit("list").is(
        0,
        "api     closed     2 failed runs in a row\n\
         backup  open       no probe is due until `undaunted circuit close`\n\
         db      closed     no failed runs\n",
    );

    circuit("open api");
    host.sh("once --open-for 1ms true").is(75, "").says("until `undaunted circuit close`");
    let held =
        r#"{"failures":null,"held":true,"name":"api","next_probe_in_ms":null,"state":"open"}"#;
    assert_eq!(host.status(), serde_json::from_str::<serde_json::Value>(held).unwrap());
    circuit("close api").is(0, "circuit \"api\" is closed: no failed runs\n");
    host.sh("once echo ran").is(0, "ran\n");

    circuit("reset backup").is(0, "circuit \"backup\" is reset: its record was deleted\n");
    circuit("reset backup").is(0, "circuit \"backup\" is reset: its record did not exist\n");
    assert_eq!(circuit("list --json").stdout.lines().count(), 2);
}

fn two_hundred_at_once_lose_no_update(host: &Host) {
    // Every command reads the pipe, so all 200 end together when it closes.
    let script = r#"mkfifo pipe; exec 3<> pipe
    for n in $(seq 200); do
        { exec 3>&-; once --quiet --trip-after 201 sh -c '{ echo >> ready; read x; } < pipe'; } &
    done
    until [ "$(cat ready 2> /dev/null | wc -l)" -eq 200 ]; do sleep 0.05; done
    exec 3>&-; wait"#;
    host.sh(script).is(0, "").is_silent();
    assert_eq!(host.status()["failures"], 200);
}

fn a_name_stays_text(host: &Host) {
    let long = "é".repeat(40);
    let names = ["%2f", "*", "..", "../../out", "/", "a b", "nul", "{x}\\\"", &long];
    for name in names {
        host.sh(&format!("once --circuit '{name}' false")).is(1, "");
    }
    let listed = host.sh("undaunted circuit list --json $patience").stdout;
    let rows: Vec<serde_json::Value> =
        listed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row["name"].as_str().unwrap())), names);
    assert!(rows.iter().all(|row| row["failures"] == 1), "{listed}");
    let strays = "find . -type f ! -name 'std*' | grep -v '^./state/undaunted/circuit[^/]*$'";
    host.sh(strays).is(1, "");

    host.sh(r#"once --circuit API false; once --circuit "$(printf ' api\r')" false"#);
    assert_eq!(host.status()["failures"], 2);
}

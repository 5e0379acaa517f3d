use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::sandbox::{Sandbox, eventually};

const STOPPING: [(Signal, &str); 3] =
    [(Signal::INT, "INT"), (Signal::TERM, "TERM"), (Signal::HUP, "HUP")];

/// A test runner started by `nohup` or `&` would hand down ignored signals.
#[cfg(target_os = "linux")]
const EXEC: &str = "exec env --default-signal undaunted run";
#[cfg(not(target_os = "linux"))]
const EXEC: &str = "exec undaunted run";

#[test]
fn a_signal_in_an_attempt_is_forwarded_and_ends_the_run() {
    for (signal, name) in STOPPING {
        let sandbox = Sandbox::new();
        let running = sandbox.start(&format!(
            r#"{EXEC} --backoff none sh -c 'trap "echo got {name}; exit 1" {name}
                   echo started >> log; for i in $(seq 1800); do sleep 0.05; done'"#
        ));
        sandbox.wait_for("log", "started");
        running.signal(signal);
        let ran = running.finish();
        assert_eq!(ran.status.signal(), Some(signal.as_raw()), "{ran:?}");
        assert_eq!(ran.stdout, format!("got {name}\n"));
        assert_eq!(sandbox.read("log"), "started\n");
    }
}

#[test]
fn a_signal_in_a_wait_ends_the_run_with_the_last_output() {
    for (signal, _) in STOPPING {
        let sandbox = Sandbox::new();
        let running = sandbox
            .start(&format!("{EXEC} --delay 10min sh -c 'echo try $UNDAUNTED_ATTEMPT; exit 1'"));
        sandbox.wait_for("stderr", "retrying");
        running.signal(signal);
        let ran = running.finish();
        assert_eq!((ran.status.signal(), &*ran.stdout), (Some(signal.as_raw()), "try 1\n"));
    }
}

#[test]
fn a_signal_reaches_a_hook() {
    let sandbox = Sandbox::new();
    let running = sandbox.start(&format!(
        "{EXEC} --backoff none --on-retry 'echo hook >> log; exec sleep 90' sh -c 'echo ran >> log; false'"
    ));
    sandbox.wait_for("log", "hook");
    running.signal(Signal::TERM);
    assert_eq!(running.finish().status.signal(), Some(Signal::TERM.as_raw()));
    assert_eq!(sandbox.read("log"), "ran\nhook\n");
}

#[test]
fn a_stalled_reader_does_not_make_us_unkillable() {
    for (flags, after_output) in
        [("", ""), ("", "sleep 90"), ("--stream --stop-if-output x", "sleep 90")]
    {
        let sandbox = Sandbox::new();
        let running = sandbox.start(&format!(
            "mkfifo stalled
             {EXEC} --kill-after 0 {flags} sh -c 'head -c 100000 /dev/zero; echo done > log; {after_output}' 1<> stalled"
        ));
        sandbox.wait_for("log", "done");
        running.signal(Signal::TERM);
        assert_eq!(running.finish().status.signal(), Some(Signal::TERM.as_raw()));
    }
}

#[test]
fn a_stalled_stderr_does_not_make_us_unkillable() {
    let sandbox = Sandbox::new();
    let running = sandbox.start(&format!(
        "mkfifo stalled; {{ head -c 1 > log; }} < stalled &
         {EXEC} --kill-after 0 sh -c 'seq 99999; false' 2<> stalled"
    ));
    sandbox.wait_for("log", "1");
    running.signal(Signal::TERM);
    assert_eq!(running.finish().status.signal(), Some(Signal::TERM.as_raw()));
}

#[test]
fn usr1_is_passed_on_and_stops_nothing() {
    let sandbox = Sandbox::new();
    let running = sandbox.start(&format!(
        r#"{EXEC} --backoff none sh -c "$second && exit; trap 'exit 1' USR1
               echo started > log; for i in \$(seq 1800); do sleep 0.05; done""#
    ));
    sandbox.wait_for("log", "started");
    running.signal(Signal::USR1);
    running.finish().is(0, "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_that_the_caller_ignores_stays_ignored() {
    crate::sandbox::sh("trap '' HUP; again sh -c 'kill -HUP $PPID $$; echo survived'")
        .is(0, "survived\n");
}

#[test]
fn killing_the_callers_group_kills_the_command_too() {
    let sandbox = Sandbox::new();
    let running = sandbox.start("again --timeout 10min sh -c 'echo $$ > pid; exec sleep 90'");
    sandbox.wait_for("pid", "\n");
    running.signal_group(Signal::KILL);
    running.finish();
    let alive = || sandbox.sh("ps -o stat= -p $(cat pid) | grep -v Z").status.success();
    eventually("the command to die", || !alive());
}

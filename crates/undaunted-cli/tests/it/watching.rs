use serde_json::{Value, json};

use crate::sandbox::{Sandbox, sh};

#[test]
fn each_retry_is_one_plain_line() {
    let ran = sh("undaunted run --attempts 3 --delay 10ms --jitter none sh -c 'exit 7'");
    assert_eq!(
        ran.is(7, "").stderr,
        "undaunted: attempt 1 of 3 failed (exit code 7); retrying in 10ms\n\
         undaunted: attempt 2 of 3 failed (exit code 7); retrying in 20ms\n\
         undaunted: gave up after 3 attempts, the most allowed (exit code 7)\n"
    );
}

#[test]
fn quiet_keeps_only_our_own_errors() {
    sh("again --quiet false").is(1, "").is_silent();
    sh("again --quiet no-such-program").is(127, "").says("not found");
}

#[test]
fn a_closed_stderr_does_not_stop_the_run() {
    sh(r#"mkfifo gone; true < gone & exec 3> gone; wait; again sh -c "echo ran; $second" 2>&3"#)
        .is(0, "ran\n");
}

#[test]
fn the_hook_gets_its_facts_from_the_environment_and_touches_neither_stream() {
    sh(r#"echo input | undaunted run --attempts 3 --delay 10ms --jitter none --on-retry '
              cat; echo hook $UNDAUNTED_ATTEMPT/$UNDAUNTED_MAX_ATTEMPTS $UNDAUNTED_EXIT_CODE \
                  $UNDAUNTED_TIMED_OUT $UNDAUNTED_DELAY_MS; exit 9' sh -c 'cat; exit 7'"#)
    .is(7, "input\n")
    .says("hook 1/3 7 0 10\n")
    .says("hook 2/3 7 0 20\n")
    .says("--on-retry failed (exit code 9)");
}

#[test]
fn a_hung_hook_cannot_outlast_the_deadline() {
    sh("again --deadline 1s --on-retry 'sleep 90' sh -c 'printf . >> log; exit 3'; echo $?; cat log")
        .is(0, "3\n.");
}

#[test]
fn events_are_json_lines_appended_to_the_file() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "{}\n");
    sandbox
        .sh(r#"undaunted run --delay 10ms --jitter none --events log sh -c "$second""#)
        .is(0, "");
    let steady = |line: &str| {
        let mut event: Value = serde_json::from_str(line).unwrap();
        let fields = event.as_object_mut().unwrap();
        fields.remove("time").unwrap().as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert!(fields.remove("pid").unwrap().is_u64());
        assert!(fields.remove("elapsed_ms").unwrap().is_u64());
        event
    };
    let events: Vec<_> = sandbox.read("log").lines().skip(1).map(steady).collect();
    let end = |attempt, code| json!({"event": "attempt_end", "attempt": attempt, "exit_code": code, "timed_out": false});
    let expected = [
        json!({"event": "attempt_start", "attempt": 1}),
        end(1, 1),
        json!({"event": "retry", "attempt": 1, "delay_ms": 10}),
        json!({"event": "attempt_start", "attempt": 2}),
        end(2, 0),
        json!({"event": "finish", "attempts": 2, "exit_code": 0, "reason": "success"}),
    ];
    assert_eq!(events, expected);
}

#[test]
fn help_completions_and_the_manual_know_the_flags() {
    for command in
        ["run --help", "completions bash", "completions zsh", "completions fish", "man run"]
    {
        let ran = sh(&format!("undaunted {command}"));
        assert!(
            ran.status.success() && ran.stdout.replace('\\', "").contains("kill-after"),
            "{ran:?}"
        );
    }
    assert!(sh("undaunted run --help").stdout.contains("Examples:"));
    sh("undaunted man --dir pages && ls pages/undaunted.1 pages/undaunted-run.1 | wc -l | tr -d ' '")
        .is(0, "2\n");
}

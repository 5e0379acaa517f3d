use crate::sandbox::sh;

#[test]
fn conditions_decide_the_attempts_and_the_code() {
    for (flags, body, attempts, code) in [
        ("--retry-on 1,70-78", "exit 75", 3, 75),
        ("--retry-on '1, 70-78'", "exit 2", 1, 2),
        ("--retry-on 1 --retry-on 2", "exit 2", 3, 2),
        ("--stop-on 2-4", "exit 4", 1, 4),
        ("--stop-on 2-4", "exit 5", 3, 5),
        ("--retry-on 1-9 --stop-on 4", "exit 4", 1, 4),
        ("--retry-if-output busy", "echo server busy; exit 1", 3, 1),
        ("--retry-if-output busy", "printf busy >&2; exit 1", 3, 1),
        ("--retry-if-output busy", "echo denied; exit 1", 1, 1),
        ("--retry-if-output busy", "echo done", 1, 0),
        ("--retry-if-output busy", "echo busy", 3, 1),
        ("--retry-if-output 'try 1'", "echo try $UNDAUNTED_ATTEMPT", 2, 0),
        ("--retry-if-output busy --retry-on 9", "exit 9", 3, 9),
        ("--retry-if-output busy --stream", "seq 50000; echo busy; exit 2", 3, 2),
        ("--stop-if-output '(?i)denied'", "echo DENIED >&2; exit 1", 1, 1),
        ("--stop-if-output denied", "echo busy; exit 1", 3, 1),
        ("--stop-if-output denied", "echo denied", 1, 0),
        ("--stop-if-output denied --retry-if-output busy", "echo busy, denied; exit 3", 1, 3),
    ] {
        let ran = sh(&format!(
            "again --attempts 3 {flags} sh -c 'printf . >> log; {body}' > out; code=$?
             cat log; exit $code"
        ));
        let outcome = (ran.stdout.len(), ran.status.code());
        assert_eq!(outcome, (attempts, Some(code)), "{flags} on {body}: {}", ran.stderr);
    }
}

#[test]
fn a_timeout_counts_as_code_124() {
    for (flags, retried) in [
        ("--stop-on 2", true),
        ("--stop-on 124", false),
        ("--retry-on 1", false),
        ("--retry-on 124", true),
    ] {
        let ran = sh(&format!("again --attempts 2 --timeout 20ms {flags} sleep 90"));
        assert_eq!(ran.is(124, "").stderr.contains("; retrying"), retried, "{flags}");
    }
}

#[test]
fn a_long_healthy_run_renews_the_attempts() {
    let script = "sh -c 'printf . >> log; [ $(wc -c < log) = 4 ] || { sleep 0.06; exit 1; }'";
    sh(&format!("again --attempts 2 --reset-after 50ms {script}")).is(0, "");
    sh(&format!("again --attempts 2 --reset-after 10min {script}")).is(1, "");
}

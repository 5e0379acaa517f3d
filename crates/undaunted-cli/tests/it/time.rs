use crate::sandbox::{Sandbox, sh};

/// Long enough for a shell to set its traps on a loaded machine.
const TIMEOUT: &str = "--timeout 1s";

#[test]
fn a_timed_out_attempt_is_a_timeout_whatever_it_exits_with() {
    sh(&format!(
        r#"again --attempts 1 {TIMEOUT} sh -c 'trap "echo tidied; exit 0" TERM; sleep 90 & wait'"#
    ))
    .is(124, "tidied\n")
    .says("timed out");
}

#[test]
#[cfg(target_os = "linux")]
fn an_orphan_that_ignores_term_is_killed_before_the_next_attempt() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job",
        r#"if [ $UNDAUNTED_ATTEMPT = 1 ]; then
               (trap '' TERM; sleep 90 & echo $! > pid); sleep 90
           fi
           [ -s pid ] && ! kill -0 $(cat pid) && echo alone"#,
    );
    sandbox
        .sh(&format!("again --attempts 2 {TIMEOUT} --kill-after 100ms sh job | cat"))
        .is(0, "alone\n");
}

#[test]
#[cfg(target_os = "linux")]
fn what_a_failed_attempt_left_running_ends_before_the_next() {
    sh(r#"again --attempts 2 sh -c "$second || { sleep 90 & echo \$! > pid; exit 1; }
          ! kill -0 \$(cat pid)""#)
    .is(0, "");
}

#[test]
fn a_timeout_spares_processes_that_are_not_the_attempts() {
    sh(r#"sh -c 'sleep 90 & echo $! > before
              exec undaunted run --attempts 2 --backoff none --timeout 500ms \
                  --on-retry "sleep 90 & echo \$! > hook" sleep 90'
          for file in before hook; do
              ps -o stat= -p $(cat $file) | grep -c '^[SR]'; kill $(cat $file)
          done"#)
    .is(0, "1\n1\n");
}

#[test]
fn the_deadline_cuts_an_attempt_short() {
    sh("again --forever --deadline 100ms --timeout 10min sleep 90").is(124, "").says("deadline");
}

#[test]
fn a_wait_that_would_cross_the_deadline_is_not_begun() {
    sh("undaunted run --deadline 5min --delay 10min --jitter none sh -c 'exit 3'")
        .is(3, "")
        .says("deadline");
}

#[test]
fn a_stalled_reader_does_not_hold_up_the_timeout() {
    sh(&format!(
        r#"again --attempts 1 {TIMEOUT} --stream --stop-if-output x \
               sh -c 'trap "touch stopped" TERM; yes & wait' |
           until [ -e stopped ]; do sleep 0.01; done"#
    ))
    .is(0, "");
}

#[test]
fn huge_limits_do_not_overflow() {
    sh("again --timeout 170000000h --deadline 170000000h --kill-after 170000000h true").is(0, "");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs root, or sudo with no password"]
fn a_command_that_cannot_be_signalled_is_reported_and_not_repeated() {
    let script = r#"[ "$(id -u)" = 0 ] || root="sudo -n"; mkfifo line
        $root setpriv --bounding-set -kill "$(command -v undaunted)" run --timeout 200ms \
            --kill-after 100ms -- sh -c 'echo ran >&2; exec setpriv --reuid 65534 cat <> line'
        code=$?; $root kill $(sed -n 's/.*\[\([0-9]*\)\].*/\1/p' stderr); exit $code"#;
    let ran = sh(script);
    assert_eq!(
        ran.is(125, "").says("cannot stop the processes").stderr.matches("ran\n").count(),
        1
    );
}

use crate::sandbox::{Sandbox, sh};

const HALF_THEN_WHOLE: &str = r#"sh -c "echo half \$UNDAUNTED_ATTEMPT; $second && echo whole""#;

#[test]
fn a_pipe_gets_only_the_last_attempt() {
    sh(&format!("again {HALF_THEN_WHOLE} | cat")).is(0, "half 2\nwhole\n").says("half 1\n");
}

#[test]
fn the_last_attempt_is_delivered_even_if_it_failed() {
    let ran = sh("again --attempts 3 sh -c 'echo try $UNDAUNTED_ATTEMPT; exit 7'");
    ran.is(7, "try 3\n").says("try 1\n").says("try 2\n");
    assert!(!ran.stderr.contains("try 3"));
}

#[test]
fn stream_passes_every_attempt_on() {
    sh(&format!("again --stream {HALF_THEN_WHOLE}")).is(0, "half 1\nhalf 2\nwhole\n");
}

#[test]
fn discarded_output_does_not_resurface_on_stderr() {
    sh(&format!("again -q {HALF_THEN_WHOLE} >/dev/null")).is(0, "").is_silent();
}

#[test]
fn live_streams_arrive_while_the_command_runs() {
    for (flags, redirect, file) in [
        ("", ">&2", "stderr"),
        ("--stream", "", "stdout"),
        ("--stop-if-output x", ">&2", "stderr"),
        ("--stop-if-output x --stream", "", "stdout"),
        ("2>&1", "", "stdout"),
    ] {
        let sandbox = Sandbox::new();
        let _running =
            sandbox.start(&format!("again {flags} sh -c 'echo live {redirect}; sleep 90'"));
        sandbox.wait_for(file, "live");
    }
}

#[test]
fn merged_streams_keep_their_order() {
    for flags in ["", "--stop-if-output x"] {
        sh(&format!("again {flags} sh -c 'echo 1; echo 2 >&2; echo 3; echo 4 >&2' 2>&1"))
            .is(0, "1\n2\n3\n4\n");
    }
}

#[test]
fn reopening_dev_stdout_loses_nothing() {
    sh("again sh -c 'echo one; echo two > /dev/stdout'").is(0, "one\ntwo\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_quarter_gibibyte_passes_through_cat_in_flat_memory() {
    let ran = sh("head -c 268435456 /dev/zero |
        again sh -c 'cat; grep VmHWM /proc/$PPID/status >&2' | wc -c");
    ran.is(0, "268435456\n");
    let peak_kib: u64 = ran.stderr.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(peak_kib < 32 << 10, "{peak_kib} KiB");
}

#[test]
fn spilled_output_is_intact_and_can_be_appended_to_a_file() {
    sh("echo 0 > got; again seq 400000 >> got; seq 0 400000 | cmp - got").is(0, "");
}

#[test]
fn a_closed_reader_ends_the_run_quietly() {
    for (flags, reader) in
        [("", "true"), ("--stream", "head -1"), ("--stream --stop-if-output x", "head -1")]
    {
        sh(&format!(
            "{{ again {flags} sh -c 'echo ran >> log; exec yes'; echo $? >> log; }} |
             {reader} >/dev/null; cat log"
        ))
        .is(0, "ran\n141\n")
        .is_silent();
    }
    sh("{ again seq 400000; echo $? > code; } | head -1; cat code").is(0, "1\n141\n").is_silent();
}

#[test]
fn a_reader_that_leaves_during_a_wait_ends_it() {
    sh("undaunted run --delay 10min --on-retry 'touch waiting' false |
        until [ -e waiting ]; do sleep 0.01; done")
    .is(0, "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    sh("again echo lost > /dev/full").is(125, "").says("No space left on device");
    sh("again --stream --stop-if-output x echo lost > /dev/full").is(125, "");
}

#[test]
fn output_that_cannot_be_kept_is_an_error_and_never_short() {
    sh("TMPDIR=/missing again seq 400000").is(125, "").says("cannot keep the output");
    sh("trap '' XFSZ; ulimit -f 100; again seq 400000").is(125, "").says("File too large");
    sh("TMPDIR=/missing again echo small").is(0, "small\n");
}

#[test]
fn a_background_process_neither_delays_the_exit_nor_loses_its_output() {
    let sandbox = Sandbox::new();
    sandbox
        .sh("again sh -c 'echo early
             (for i in $(seq 6000); do [ -e go ] && break; sleep 0.01; done; echo late) &'")
        .is(0, "early\n");
    sandbox.write("go", "");
    sandbox.wait_for("stdout", "early\nlate\n");
}

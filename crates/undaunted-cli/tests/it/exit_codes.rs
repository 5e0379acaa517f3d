use crate::sandbox::sh;

#[test]
fn success_is_silent() {
    sh("undaunted run -- echo hello").is(0, "hello\n").is_silent();
}

#[test]
fn the_code_is_the_last_attempts() {
    sh("again sh -c 'echo $UNDAUNTED_ATTEMPT >> log; exit 7'; echo $?; cat log")
        .is(0, "7\n1\n2\n3\n4\n5\n");
    sh("again --retries 2 sh -c 'exit $UNDAUNTED_ATTEMPT'").is(3, "");
    sh("again --forever sh -c '[ $UNDAUNTED_ATTEMPT = 12 ]'").is(0, "");
}

#[test]
fn a_killed_command_is_retried_and_gives_128_plus_the_signal() {
    sh("again --attempts 2 sh -c 'kill -9 $$'").is(137, "").says("killed by signal 9");
}

#[test]
fn a_command_that_cannot_run_is_never_retried() {
    for (script, code, message) in [
        ("again no-such-program", 127, "command not found"),
        ("again 'echo one line'", 127, "sh -c"),
        ("touch plain; again ./plain", 126, "Permission denied"),
        ("again --retry-on 1-255 sh -c no-such-program", 127, "not found"),
    ] {
        let ran = sh(script);
        ran.is(code, "").says(message);
        assert!(!ran.stderr.contains("; retrying"), "{ran:?}");
    }
}

#[test]
fn a_script_with_no_shebang_runs_as_in_a_shell() {
    sh("echo 'echo ran $1' > script; chmod +x script; again ./script it").is(0, "ran it\n");
}

#[test]
fn arguments_reach_the_command_untouched() {
    sh(r"again printf '[%s]' --attempts '' '$x *' -- -h").is(0, "[--attempts][][$x *][--][-h]");
    sh(r#"again printf %s "$(printf '\377')" | od -An -to1 | tr -d ' '"#).is(0, "377\n");
}

#[test]
fn a_bad_flag_is_named_before_anything_runs() {
    for (flags, named) in [
        ("--attempts 0", "--attempts"),
        ("--attempts -1", "--attempts"),
        ("--attempts 2 --forever", "--forever"),
        ("--factor 0.5", "--factor"),
        ("--factor NaN", "--factor"),
        ("--backoff constant --factor 2", "--factor"),
        ("--delay 2min --max-delay 1s", "--max-delay"),
        ("--delay soon", "--delay"),
        ("--delay -1s", "--delay"),
        ("--timeout 0", "--timeout"),
        ("--jitter lots", "--jitter"),
        ("--retry-on 9-3", "--retry-on"),
        ("--retry-on 127", "--retry-on"),
        ("--stop-on 256", "--stop-on"),
        ("--retry-if-output '('", "--retry-if-output"),
        ("--events missing/log", "--events"),
        ("--config missing.toml", "missing.toml"),
        ("--atempts 3", "--attempts"),
    ] {
        sh(&format!("undaunted run {flags} -- echo ran")).is(125, "").says(named);
    }
}

#[test]
fn a_command_without_run_gets_a_tip() {
    sh("undaunted -- false").is(125, "").says("`undaunted run -- COMMAND`");
}

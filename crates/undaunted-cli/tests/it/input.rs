use crate::sandbox::{Sandbox, sh};

#[test]
fn every_attempt_reads_the_same_piped_bytes() {
    sh(r#"printf 'a\0b\nc' | again sh -c "cksum >> sums; $second"
          printf 'a\0b\nc' | cksum >> sums; uniq -c sums | awk '{print $1}'"#)
    .is(0, "3\n");
}

#[test]
fn a_later_attempt_may_read_further_than_an_earlier_one() {
    for first_reads in [0, 3, 4096, 5000, 1_500_000] {
        let ran = sh(&format!(
            r#"seq 400000 | again sh -c "$second && exec cksum; head -c {first_reads} >/dev/null; exit 1"
               seq 400000 | cksum"#
        ));
        let sums: Vec<_> = ran.stdout.lines().collect();
        assert!(sums.len() == 2 && sums[0] == sums[1], "{first_reads}: {ran:?}");
    }
}

#[test]
fn input_that_never_closes_does_not_delay_the_command() {
    let (reader, _writer) = std::io::pipe().unwrap();
    Sandbox::new().start_with(r#"again sh -c "echo ran; $second""#, reader).finish().is(0, "ran\n");
}

#[test]
fn input_flows_while_it_is_still_being_written() {
    use std::io::Write;

    let (sandbox, (reader, mut writer)) = (Sandbox::new(), std::io::pipe().unwrap());
    let running = sandbox.start_with("again tee seen", reader);
    writer.write_all(b"one\n").unwrap();
    sandbox.wait_for("seen", "one");
    writer.write_all(b"two\n").unwrap();
    drop(writer);
    running.finish().is(0, "one\ntwo\n");
}

#[test]
fn a_file_is_rewound_to_where_it_stood() {
    sh(r#"seq 4 > in
          { read skipped; again sh -c "read x; echo \$x >> seen; [ -f /dev/stdin ] && $second"; cat; } < in
          cat seen"#)
    .is(0, "3\n4\n2\n2\n");
}

#[test]
fn a_loop_fed_by_a_file_sees_every_line() {
    sh(r#"seq 3 > in; while read x; do again -q sh -c "echo $x; $second"; done < in"#)
        .is(0, "1\n2\n3\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_loop_fed_by_a_pipe_sees_every_line() {
    sh(r#"seq 3 | while read x; do again -q sh -c "sleep 0.02; echo $x; $second"; done"#)
        .is(0, "1\n2\n3\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_pipe_or_socket_loses_only_what_the_command_read() {
    use std::io::Write;

    let script = r#"{ again -q sh -c "read x; echo got \$x; $second"; cat; }"#;
    sh(&format!("seq 3 | {script}")).is(0, "got 1\n2\n3\n");

    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    ours.write_all(b"1\n2\n3\n").unwrap();
    drop(ours);
    let theirs = std::os::fd::OwnedFd::from(theirs);
    Sandbox::new().start_with(script, theirs).finish().is(0, "got 1\n2\n3\n");

    sh("head -c 300000 /dev/zero | { again head -c 100001 | wc -c; wc -c; }")
        .is(0, "100001\n199999\n");
}

#[test]
fn a_pipe_that_is_named_as_an_argument_gets_a_warning() {
    let retry = r#"again -q sh -c "$second" --file=/dev/fd/5"#;
    sh(&format!("echo once | {retry} 5<&0")).says("/dev/fd/5 is a pipe");
    sh(&format!("touch file; {retry} 5< file")).is(0, "").is_silent();
}

#[test]
fn no_stdin_gives_none_and_takes_none() {
    sh("seq 2 | { again --no-stdin cat; echo rest; cat; }").is(0, "rest\n1\n2\n");
}

#[test]
fn input_that_cannot_be_recorded_never_looks_complete() {
    sh("head -c 3000000 /dev/zero | TMPDIR=/missing again sh -c 'cat >/dev/null; touch complete'
        echo $?; ls")
    .is(0, "125\nstderr\nstdout\n")
    .says("cannot record the input: temporary file in /missing");
}

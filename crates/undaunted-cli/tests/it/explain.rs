use crate::sandbox::sh;

#[test]
fn it_prints_each_range_and_the_worst_case() {
    sh("undaunted explain --timeout 10").is(
        0,
        "\
Attempt  Wait before it  Waited so far
1        none
2        500ms to 1s     500ms to 1s
3        1s to 2s        1.5s to 3s
4        2s to 4s        3.5s to 7s
5        4s to 8s        7.5s to 15s

At most 5 attempts, and 15s of waiting.
Worst case: 1m 5s in all, if every attempt times out.
",
    );
}

#[test]
fn it_follows_every_policy_flag() {
    for (flags, expected) in [
        ("--backoff linear --attempts 6", "6 attempts, and 15s"),
        ("--backoff Linear --step 2s", "5 attempts, and 16s"),
        ("--backoff fibonacci --delay '2 min' --max-delay 1h", "and 14m of"),
        ("--backoff constant --delay 1.5 --retries 100", "2-101 1.5s 2m 30s"),
        ("--delays 1s,1min", "3-5 1m 3m 1s"),
        ("--factor 3 --max-delay 5s --jitter full", "4-5 0s to 5s 0s to 14s"),
        ("--guarded", "2 125ms to 250ms"),
        ("--attempts 1", "1 attempt, and 0s"),
        ("--jitter none --deadline 5s", "3 attempts, and 3s of waiting. Worst case: 5s"),
        ("--forever", "7 on 15s to 30s No limit on attempts. Worst case: no limit"),
        ("--forever --backoff linear", "31 30s 7m 45s ..."),
        ("--attempts 4000000000", "too many to add up"),
        ("--reset-after 1min", "lasts 1m starts the schedule again"),
    ] {
        let shown = sh(&format!("undaunted explain {flags}")).stdout;
        let words = shown.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains(expected), "{flags}:\n{shown}");
    }
}

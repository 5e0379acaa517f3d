use crate::sandbox::{Ran, Sandbox, sh};

fn explain(name: &str, content: impl AsRef<[u8]>, flags: &str) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write(name, content);
    sandbox.sh(&format!("undaunted explain --config {name} {flags}"))
}

#[test]
fn every_format_and_encoding_gives_the_same_policy() {
    let expected = sh("undaunted explain --guarded --attempts 3 --delay 1500ms").stdout;
    for (name, text) in [
        ("p.toml", "guarded = true\nattempts = 3\ndelay = '1.5s'\n[pacer]\nmax_rate = 5\n"),
        (
            "p.JSON",
            "{\"guarded\": true,\n\"attempts\": 3, \"delay\": \"1500 ms\", \"seed\": null}\n",
        ),
        ("p.yml", "guarded: true\nattempts: 3\ndelay: 1.5s\ntimeout:\nbreaker:\n  max_wait: 0\n"),
    ] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for content in [text.as_bytes(), windows.as_bytes(), &utf16] {
            explain(name, content, "").is(0, &expected);
        }
    }
}

#[test]
fn a_mistake_gets_its_key_and_line_in_every_format() {
    for (key, value, cause) in [
        ("atempts", "3", "unknown field"),
        ("delay", "200", "needs a unit"),
        ("delay", "\"200\"", "needs a unit"),
        ("jitter", "\"lots\"", "not one of"),
        ("attempts", "0", "at least 1"),
        ("attempts", "-1", "neither a count"),
        ("max_delay", "\"1ms\"", "below the first delay"),
    ] {
        for (name, text) in [
            ("p.toml", format!("seed = 1\n\n{key} = {value}\nname = 'x'\n")),
            ("p.json", format!("{{\n\"seed\": 1,\n\"{key}\": {value},\n\"name\": \"x\"\n}}")),
            ("p.yaml", format!("seed: 1\n\n{key}: {value}\nname: x\n")),
        ] {
            explain(name, text, "").is(125, "").says(name).says(key).says(cause).says("line 3");
        }
    }
}

#[test]
fn a_mistake_in_a_table_gets_its_full_key() {
    for (name, text) in [
        ("p.toml", "\n[budget]\ncapacity = 0"),
        ("p.json", "{\n\"budget\": {\n\"capacity\": 0}}"),
        ("p.yaml", "\nbudget:\n  capacity: 0"),
    ] {
        explain(name, text, "").is(125, "").says("`budget.capacity`").says("line 3");
    }
}

#[test]
fn flags_override_the_file_and_take_their_own_blame() {
    let file = "retries = 9\nfactor = 3\ndelay = '2s'";
    let expected = sh("undaunted explain --attempts 3 --backoff constant --delay 2s").stdout;
    explain("p.toml", file, "--attempts 3 --backoff constant").is(0, &expected);
    explain("p.toml", file, "--factor 0").is(125, "").says("--factor must");
}

#[test]
fn run_follows_the_file() {
    sh("echo 'attempts: 3' > p.yaml; again --config p.yaml sh -c 'exit $UNDAUNTED_ATTEMPT'")
        .is(3, "");
}

#[test]
fn an_oversized_or_broken_file_is_refused() {
    sh("undaunted explain --config /dev/zero").is(125, "").says("at most 1 MiB");
    explain("p.toml", "\n", "").is(125, "").says("is empty");
    explain("p.json", "{} {}", "").is(125, "").says("trailing");
    explain("p.toml", "\ndelay = 1s", "").is(125, "").says("line 2");
}

//! `undaunted simulate`.

use serde_json::{Value, json};

use crate::sandbox::{Ran, Sandbox, sh};

/// One call meets a 5 s outage, and every answer takes 10 ms.
const LONE: &str = "undaunted simulate --quiet --scenario lone --latency-spread 0";

#[track_caller]
fn parsed(ran: &Ran) -> Value {
    assert!(ran.status.success(), "{}", ran.stderr);
    serde_json::from_str(&ran.stdout).unwrap()
}

fn simulate(flags: &str) -> Value {
    parsed(&sh(&format!("undaunted simulate --json {flags}")))
}

fn column(result: &Value, key: &str) -> Value {
    result["policies"].as_array().unwrap().iter().map(|policy| policy[key].clone()).collect()
}

#[test]
fn the_table_has_your_policy_beside_three_others() {
    let ran = sh(&format!("{LONE} --backoff constant --delay 2s"));
    ran.is_silent();
    let rows: Vec<Vec<_>> = ran.stdout.lines().map(|l| l.split_whitespace().collect()).collect();
    assert_eq!(rows[1].join(" "), "1 call from 1 client, seed 0");
    assert_eq!(rows[3].join(" "), "policy success load done in p50 p99");
    assert_eq!(rows[4].join(" "), "no retry 0.0% 1.00 0.0 s 10 ms 10 ms");
    assert_eq!((rows[5][0], rows[6][0]), ("plain", "guarded"));
    assert_eq!(rows[7].join(" "), "yours 100.0% 4.00 6.0 s 6.0 s 6.0 s");
}

#[test]
fn only_the_guard_recovers_quickly_from_an_overload() {
    let result =
        simulate("--scenario overload --clients 1 --rate 40 --capacity 50 --count-until 40");
    assert_eq!(column(&result, "name"), json!(["no retry", "plain backoff", "guarded"]));
    let recovery = column(&result, "recovery");
    assert!(recovery[0].as_u64().unwrap() > 10 && recovery[2].as_u64().unwrap() < 5, "{recovery}");
    assert_eq!(recovery[1], "never");
    assert_eq!(result["scenario"]["count_until"], "40s");
}

#[test]
fn a_seed_fixes_the_output_and_adds_no_row() {
    let run = |seed| simulate(&format!("--rate 5 --failure-share 0.5 --seed {seed}"));
    assert_eq!(run(7), run(7));
    assert_ne!(run(7)["policies"], run(8)["policies"]);
    assert_eq!(run(7)["policies"].as_array().unwrap().len(), 3);
}

#[test]
fn flags_override_the_fleet_and_the_fleet_overrides_the_file() {
    let sandbox = Sandbox::new();
    let file = "\u{feff}rate = 100\r\ncapacity = 150\r\nclients = 3\r\ncount_until = '1 s'\r\n";
    sandbox.write("mine.toml", file.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let script =
        "undaunted simulate --json --scenario mine.toml --fleet Sparse --rate 20 --clients 2";
    let scenario = &parsed(&sandbox.sh(script))["scenario"];
    let values = ["clients", "rate", "capacity", "count_until"].map(|key| &scenario[key]);
    assert_eq!(json!(values), json!([2, 20.0, 300.0, "1s"]));
}

#[test]
fn a_policy_file_and_its_time_limits_apply_to_your_row_only() {
    let sandbox = Sandbox::new();
    sandbox.write("policy.toml", "backoff = 'none'\ntimeout = '2s'");
    let script = "undaunted simulate --json --scenario lone-hang --latency-spread 0 \
                  --default-timeout 7 --config policy.toml";
    let p50 = column(&parsed(&sandbox.sh(script)), "p50_ms");
    assert_eq!((&p50[0], &p50[3]), (&json!(7000), &json!(2010)));
}

#[test]
fn hedging_rescues_a_hung_attempt() {
    let result = simulate("--scenario lone-hang --latency-spread 0 --guarded --hedge 50ms");
    assert_eq!(result["policies"][3]["p50_ms"], 60);
}

#[test]
fn a_shared_circuit_spares_a_service_that_seldom_callers_cannot() {
    let result = simulate("--scenario outage --clients 200 --rate 10 --shared");
    let load = |row: usize| result["policies"][row]["load"].as_f64().unwrap();
    assert_eq!(result["policies"][3]["name"], "shared circuit");
    assert!(load(2) > 3.0 && load(3) < 1.0, "{} and {}", load(2), load(3));
}

#[test]
fn the_page_holds_the_image_and_a_scenario_that_repeats_the_run() {
    let sandbox = Sandbox::new();
    let first = parsed(&sandbox.sh(&format!("{LONE} --json --html page.html --svg chart.svg")));
    let (page, chart) = (sandbox.read("page.html"), sandbox.read("chart.svg"));
    assert!(chart.starts_with("<svg") && page.contains(&chart));

    sandbox.write("again.toml", page.split("<pre>").nth(1).unwrap().split('<').next().unwrap());
    let again = parsed(&sandbox.sh("undaunted simulate --json --scenario again.toml"));
    assert_eq!(again["policies"], first["policies"]);
}

#[test]
fn a_path_that_cannot_be_written_costs_no_other_output() {
    let sandbox = Sandbox::new();
    let ran = sandbox.sh(&format!("{LONE} --html no/page.html --svg chart.svg"));
    assert_eq!(ran.says("cannot write no/page.html").status.code(), Some(125));
    assert!(ran.stdout.contains("guarded") && sandbox.read("chart.svg").contains("guarded"));
}

#[test]
fn the_list_names_each_scenario() {
    sh("undaunted simulate --list | grep -c -e '^overload  ' -e '^strict-limit  '").is(0, "2\n");
}

#[test]
fn mistakes_are_refused_by_name_before_anything_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.toml", "rate = 5\nlatency = 20\n");
    for (flags, message) in [
        ("--scenario overlord", "there are: flaky"),
        ("--scenario missing.toml", "cannot read --scenario missing.toml"),
        ("--scenario bad.toml", "line 2"),
        ("--scenario bad.toml", "needs a unit"),
        ("--fleet huge", "busy, quiet or sparse"),
        ("--rate fast", "rate = fast"),
        ("--failure-share 30%", "a number such as 0.3"),
        ("--clients 1.5", "a whole number"),
        ("--rate -5", "rate must be from"),
        ("--failure-share 30", "from 0 to 1"),
        ("--attempts 0", "--attempts"),
        ("--rate 5000000", "the limit is 10000000"),
    ] {
        sandbox.sh(&format!("undaunted simulate {flags}")).is(125, "").says(message);
    }
}

use super::*;
use crate::{Breaker, Budget, Pacer};

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn config(text: &str) -> Config {
    toml::from_str(text).unwrap()
}

/// A policy's `Debug` shows every setting, the guard's included.
#[track_caller]
fn assert_builds(config: Config, expected: Policy) {
    assert_eq!(format!("{:#?}", config.build().unwrap()), format!("{expected:#?}"));
}

#[test]
fn durations_read_as_people_write_them() {
    for (text, millis) in [
        ("500ms", 500),
        ("1.5s", 1500),
        (".5s", 500),
        (" 1500\u{a0}ms ", 1500),
        ("2 Min", 120_000),
        ("2 SECONDS", 2000),
        ("1h30m", 5_400_000),
        ("1 minute, 30 seconds", 90_000),
        ("1d", 86_400_000),
        ("00:01:30", 90_000),
        ("PT30S", 30_000),
        ("0", 0),
    ] {
        assert_eq!(parse_duration(text), Ok(ms(millis)), "{text}");
    }
}

#[test]
fn a_doubtful_duration_is_refused_with_the_cause() {
    for (text, cause) in [
        ("30", "needs a unit"),
        ("1,500ms", "ambiguous"),
        ("-1s", "negative"),
        ("-1", "negative"),
        ("5s ago", "negative"),
        ("1 month", "not a duration"),
        ("NaN", "not a duration"),
        ("99999999999999999999h", "not a duration"),
        ("", "not a duration"),
    ] {
        assert!(parse_duration(text).unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn numbers_may_be_quoted_or_end_in_point_zero() {
    let plain = config("attempts = 3\nfactor = 2.5\nbudget.capacity = 4");
    assert_eq!(config("attempts = '3'\nfactor = '2.5'\nbudget.capacity = 4.0"), plain);
    let error = toml::from_str::<Config>("budget.capacity = 4.5").unwrap_err();
    assert!(error.message().contains("whole number"));
}

#[test]
fn unset_keys_keep_the_defaults_of_the_base() {
    assert_builds(config(""), Policy::new());
    assert_builds(config("guarded = true"), Policy::guarded());
    let slower = Backoff::exponential(ms(1000)).factor(3.0).max_delay(ms(10_000));
    assert_builds(config("guarded = true\ndelay = '1s'"), Policy::guarded().backoff(slower));
}

#[test]
fn every_key_reaches_its_setter() {
    let new = Policy::new;
    let waits = |backoff| new().backoff(backoff);
    let breaker = |breaker: Breaker| new().breaker(breaker);
    for (text, expected) in [
        ("name = 'db'\nseed = 7", new().name("db").seed(7)),
        ("attempts = 2", new().max_attempts(2)),
        ("retries = 2", new().max_attempts(3)),
        ("attempts = 'Unlimited'", new().unlimited_attempts()),
        ("timeout = '1ms'\ndeadline = '2ms'", new().attempt_timeout(ms(1)).deadline(ms(2))),
        ("max_hint = '1ms'\nreset_after = '2ms'", new().max_hint(ms(1)).reset_after(ms(2))),
        ("delay = '1min'", waits(Backoff::exponential(ms(60_000)))),
        (
            "factor = 4\nmax_delay = '9s'\njitter = 'Full'",
            waits(
                Backoff::exponential(ms(1000)).factor(4.0).max_delay(ms(9000)).jitter(Jitter::Full),
            ),
        ),
        ("backoff = 'none'", waits(Backoff::none())),
        ("backoff = 'constant'", waits(Backoff::constant(ms(1000)))),
        ("backoff = 'linear'\ndelay = '2ms'", waits(Backoff::linear(ms(2), ms(2)))),
        ("backoff = 'linear'\nstep = '2ms'", waits(Backoff::linear(ms(1000), ms(2)))),
        ("backoff = 'fibonacci'", waits(Backoff::fibonacci(ms(1000)))),
        ("delays = [0, '2ms']", waits(Backoff::list([ms(0), ms(2)]))),
        (
            "budget = { capacity = 3, per_success = 0.5 }",
            new().budget(Budget::new().capacity(3).per_success(0.5)),
        ),
        ("breaker.max_wait = '1ms'", breaker(Breaker::new().max_wait(ms(1)))),
        (
            "breaker = { failures = 3, open_for = '1ms', max_open_for = '2ms', probes = 4 }",
            breaker(Breaker::consecutive(3, ms(1)).max_open_for(ms(2)).probes(4)),
        ),
        (
            "breaker = { failure_rate = 0.5, window = 4, open_for = '1ms', slower_than = '2ms' }",
            breaker(Breaker::failure_rate(0.5, 4, ms(1)).slower_than(ms(2))),
        ),
        ("pacer.max_rate = 5", new().pacer(Pacer::new().max_rate(5, ms(1000)))),
        (
            "pacer = { max_rate = 5, period = '1min', max_in_flight = 2 }",
            new().pacer(Pacer::new().max_rate(5, ms(60_000)).max_in_flight(2)),
        ),
        (
            "pacer = { max_wait = '1ms', shed_after = '2ms' }",
            new().pacer(Pacer::new().max_wait(ms(1)).shed_after(ms(2))),
        ),
        ("guarded = true\nbreaker.enabled = false", Policy::guarded().breaker(None)),
    ] {
        assert_builds(config(text), expected.clone());
        assert_builds(config(text).or(Config::default()), expected.clone());
        assert_builds(Config::default().or(config(text)), expected);
    }
}

#[test]
fn the_upper_layer_wins_and_hides_what_it_replaces() {
    for (upper, lower, merged) in [
        ("attempts = 2", "retries = 9\nseed = 1", "attempts = 2\nseed = 1"),
        ("backoff = 'constant'", "factor = 3\ndelay = '2s'", "backoff = 'constant'\ndelay = '2s'"),
        ("backoff = 'exponential'", "factor = 3", "backoff = 'exponential'\nfactor = 3"),
        ("backoff = 'none'", "backoff = 'linear'\ndelay = '2s'\nstep = '1s'", "backoff = 'none'"),
        ("delay = '2s'", "delays = ['1s']", "delay = '2s'"),
        ("delay = '2s'", "backoff = 'none'", "delay = '2s'"),
        ("delays = ['1s']", "delay = '2s'\nfactor = 3", "delays = ['1s']"),
        (
            "pacer.max_rate = 1",
            "pacer = { max_rate = 2, period = '1h' }",
            "pacer = { max_rate = 1, period = '1h' }",
        ),
        (
            "breaker.failures = 2",
            "breaker = { failure_rate = 0.5, window = 9, open_for = '1s' }",
            "breaker = { failures = 2, open_for = '1s' }",
        ),
    ] {
        assert_eq!(config(upper).or(config(lower)), config(merged));
    }
}

#[test]
fn an_impossible_value_is_named_and_located() {
    for (key, text) in [
        ("attempts", "attempts = 0"),
        ("retries", "attempts = 1\nretries = 1"),
        ("factor", "factor = nan"),
        ("factor", "backoff = 'linear'\nfactor = 2"),
        ("step", "step = '1s'"),
        ("delay", "backoff = 'none'\ndelay = '1s'"),
        ("delays", "delays = []"),
        ("delays", "delay = '1s'\ndelays = ['1s']"),
        ("max_delay", "delay = '2s'\nmax_delay = '1s'"),
        ("timeout", "timeout = 0"),
        ("deadline", "deadline = '0s'"),
        ("reset_after", "reset_after = 0"),
        ("budget.capacity", "[budget]\ncapacity = 0"),
        ("budget.per_success", "[budget]\nper_success = -1"),
        ("breaker.failures", "[breaker]\nfailures = 3"),
        ("breaker.failures", "[breaker]\nopen_for = '1s'\nfailures = 0"),
        ("breaker.failure_rate", "[breaker]\nopen_for = '1s'\nwindow = 9\nfailure_rate = 50"),
        ("breaker.window", "[breaker]\nopen_for = '1s'\nfailure_rate = 0.5\nwindow = 0"),
        ("breaker.open_for", "[breaker]\nopen_for = '1s'"),
        ("breaker.max_open_for", "[breaker]\nfailures = 1\nopen_for = '2s'\nmax_open_for = '1s'"),
        ("breaker.probes", "[breaker]\nprobes = 2"),
        (
            "breaker.max_wait",
            "pacer.max_wait = 0\n[breaker]\nfailures = 1\nopen_for = '1s'\nmax_wait = 0",
        ),
        ("pacer.max_rate", "[pacer]\nmax_rate = 0"),
        ("pacer.period", "[pacer]\nperiod = '1s'"),
        ("pacer.max_in_flight", "[pacer]\nmax_in_flight = 0"),
    ] {
        let bad = config(text).build().unwrap_err();
        assert_eq!(bad.name(), key);
        let located = bad.locate(toml::Deserializer::parse(text).unwrap()).unwrap().to_string();
        assert!(located.contains(&format!("line {},", text.lines().count())), "{located}");
        assert!(bad.locate(toml::Deserializer::parse("name = 'x'").unwrap()).is_none());
    }
}

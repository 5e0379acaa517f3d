//! The rules by themselves, with no socket.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use undaunted::Verdict;
use undaunted_http::rules::*;

type Headers<'a> = &'a [(&'static str, &'a str)];

fn headers(pairs: Headers) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

fn wait_ms(pairs: Headers) -> Option<u128> {
    server_wait(&headers(pairs)).map(|wait| wait.as_millis())
}

fn code(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap()
}

const DATE: (&str, &str) = ("date", "Sun, 06 Nov 1994 08:49:07 GMT");

#[test]
fn retry_after_in_seconds() {
    for (text, millis) in [("120", 120_000), ("0.493", 493), (" 42 ", 42_000), ("0", 0)] {
        assert_eq!(wait_ms(&[("retry-after", text)]), Some(millis), "{text}");
    }
    assert_eq!(server_wait(&headers(&[("retry-after", &"9".repeat(400))])), Some(Duration::MAX));
}

#[test]
fn retry_after_as_a_date_is_measured_against_the_servers_clock() {
    for date in [
        "Sun, 06 Nov 1994 08:49:37 GMT",
        "Sunday, 06-Nov-94 08:49:37 GMT",
        "Sun Nov  6 08:49:37 1994",
    ] {
        assert_eq!(wait_ms(&[("retry-after", date), DATE]), Some(30_000), "{date}");
    }
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    let wait = wait_ms(&[("retry-after", &in_an_hour)]).unwrap();
    assert!((3_500_000..=3_600_000).contains(&wait), "{wait}");
}

#[test]
fn junk_is_no_wait() {
    let past = "Sun, 06 Nov 1994 08:00:00 GMT";
    for text in ["-5", "", "soon", "+1", "inf", "nan", "1e3", ".", "1.2.3", past] {
        assert_eq!(wait_ms(&[("retry-after", text), DATE]), None, "{text}");
    }
}

#[test]
fn waits_are_read_in_order_and_junk_is_passed_over() {
    let mut all = vec![
        ("retry-after-ms", "1500"),
        ("retry-after", "2"),
        ("ratelimit", "limit=9, remaining=0, reset=3"),
        ("ratelimit-reset", "4"),
        ("x-ratelimit-reset", "5"),
        ("ratelimit-remaining", "0"),
        ("x-ratelimit-remaining", "0"),
    ];
    for (index, millis) in [1500, 2000, 3000, 4000, 5000].into_iter().enumerate() {
        assert_eq!(wait_ms(&all), Some(millis));
        all[index].1 = "junk";
    }
    assert_eq!(wait_ms(&all), None);
}

#[test]
fn a_quota_is_a_wait_only_when_it_is_spent() {
    let date = ("date", "Tue, 14 Nov 2023 22:13:20 GMT");
    let github = |remaining, reset| {
        wait_ms(&[("x-ratelimit-remaining", remaining), ("x-ratelimit-reset", reset), date])
    };
    assert_eq!(github("0", "1700000060"), Some(60_000));
    assert_eq!(github("0", "1700000060000"), Some(60_000));
    assert_eq!(github("0", "1600000000"), None);
    assert_eq!(github("1", "1700000060"), None);
    assert_eq!(wait_ms(&[("x-ratelimit-reset", "60")]), None);
    assert_eq!(wait_ms(&[("ratelimit", "limit=9, remaining=4, reset=3")]), None);
    let quotas = r#""second";r=0;t=1, "day";r=5;t=900, "minute";r=0;t=30"#;
    assert_eq!(wait_ms(&[("ratelimit", quotas)]), Some(30_000));
}

#[test]
fn statuses_have_their_verdicts() {
    let plain = |status| status_verdict(code(status), &HeaderMap::new());
    for status in [408, 500, 502, 503, 504, 529, 599] {
        assert_eq!(plain(status), Verdict::transient(), "{status}");
    }
    for status in [400, 401, 403, 404, 409, 501, 505] {
        assert_eq!(plain(status), Verdict::permanent(), "{status}");
    }
    assert_eq!(plain(429), Verdict::throttled());
    assert_eq!(plain(204), Verdict::success());

    let with = |status, pair| status_verdict(code(status), &headers(&[pair]));
    let wait = Duration::from_secs(7);
    assert_eq!(with(403, ("retry-after", "7")), Verdict::throttled().after(wait));
    assert_eq!(with(503, ("retry-after", "7")), Verdict::transient().after(wait));
    assert_eq!(with(404, ("retry-after", "7")), Verdict::permanent());
    assert_eq!(with(400, ("x-should-retry", "True")), Verdict::transient());
    assert_eq!(with(503, ("stripe-should-retry", "false")), Verdict::fatal());
    assert_eq!(with(200, ("x-should-retry", "true")), Verdict::success());
}

#[test]
fn a_post_is_resent_only_when_unsent_or_invited() {
    let post = || {
        let delivery = Delivery::new(&Method::POST, &HeaderMap::new());
        delivery.sending();
        delivery
    };
    let cases: [(u16, Headers, bool, bool); 7] = [
        (429, &[], true, false),
        (503, &[("retry-after", "1")], true, false),
        (500, &[("x-should-retry", "true")], true, true),
        (503, &[], false, true),
        (503, &[("retry-after", "junk")], false, true),
        (500, &[("retry-after", "1")], false, true),
        (408, &[], false, true),
    ];
    for (status, pairs, resent, in_doubt) in cases {
        let (delivery, headers) = (post(), headers(pairs));
        let free = status_verdict(code(status), &headers);
        let expected = if resent { free } else { free.without_retry() };
        assert_eq!(delivery.answered(code(status), &headers), expected, "{status} {pairs:?}");
        assert_eq!(delivery.may_have_applied(), in_doubt, "{status} {pairs:?}");
    }
    assert_eq!(post().failed(Fault::Refused), Verdict::transient());
    assert_eq!(post().failed(Fault::Interrupted), Verdict::fatal());
    assert_eq!(post().failed(Fault::Timeout), Verdict::timed_out().without_retry());
}

#[test]
fn doubt_outlasts_later_attempts() {
    let delivery = Delivery::new(&Method::POST, &headers(&[("idempotency-key", "k")]));
    delivery.sending();
    delivery.sending();
    assert_eq!(delivery.failed(Fault::Connect), Verdict::transient());
    assert!(delivery.may_have_applied());
}

#[test]
fn a_key_or_a_mark_makes_a_request_repeatable() {
    let repeatable =
        |request: http::request::Builder| Delivery::of(&request.body(()).unwrap()).is_repeatable();
    assert!(repeatable(Request::put("/")));
    assert!(repeatable(Request::post("/").extension(Idempotent)));
    assert!(repeatable(Request::patch("/").header("X-Idempotency-Key", "k")));
    assert!(!repeatable(Request::post("/").header("Idempotency-Key", " ")));
    assert!(!repeatable(Request::patch("/")));
}

#[test]
fn a_bare_io_error_is_read_by_its_kind() {
    use std::io::ErrorKind::{ConnectionReset, NotFound, TimedOut};
    let faults =
        [TimedOut, ConnectionReset, NotFound].map(|kind| Fault::of(&std::io::Error::from(kind)));
    assert_eq!(faults, [Fault::Timeout, Fault::Interrupted, Fault::Other]);
}

#[test]
fn the_servers_wait_goes_only_to_a_retry_that_has_none() {
    let asked = headers(&[("retry-after", "7")]);
    let own = Verdict::transient().after(Duration::from_secs(1));
    let waits = [Verdict::transient(), own, Verdict::permanent()]
        .map(|verdict| with_server_wait(verdict, &asked).hint().map(|wait| wait.as_secs()));
    assert_eq!(waits, [Some(7), Some(1), None]);
}

/// Any bytes that a header can hold, and near misses of the forms that are parsed.
fn header_value() -> impl Strategy<Value = HeaderValue> {
    let text = prop_oneof![
        "[0-9]{0,25}(\\.[0-9]{0,12})?",
        "[-+. 0-9einf]{0,12}",
        "(Sun|Sunday),? {1,2}[0-9]{1,2}[ -]Nov[ -][0-9]{2,4} [0-9:]{8} GMT",
        "((\"a\";)?(r|t|remaining|reset)=(0|[0-9.]{0,22})[;,] ?){0,5}",
        Just("0".to_string()),
    ];
    let bytes = prop_oneof![
        3 => text.prop_map(String::into_bytes),
        1 => prop::collection::vec(prop_oneof![32..127u8, 128..=255u8], 0..40),
    ];
    bytes.prop_map(|bytes| HeaderValue::from_bytes(&bytes).unwrap())
}

fn header_name() -> impl Strategy<Value = http::HeaderName> {
    let names = "retry-after retry-after-ms date ratelimit ratelimit-remaining ratelimit-reset \
                 x-ratelimit-remaining x-ratelimit-reset";
    prop::sample::select(names.split(' ').map(|name| name.parse().unwrap()).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_wait_headers_give_a_throttled_verdict_with_their_wait(
        pairs in prop::collection::vec((header_name(), header_value()), 0..6),
    ) {
        let headers = HeaderMap::from_iter(pairs);
        // Without a `Date`, two readings of the clock would differ.
        let mut dated = headers.clone();
        dated.insert("date", HeaderValue::from_static(DATE.1));
        let _ = server_wait(&headers);
        let throttled = Verdict::throttled();
        let expected = server_wait(&dated).map_or(throttled, |wait| throttled.after(wait));
        prop_assert_eq!(status_verdict(code(429), &dated), expected);
    }

    #[test]
    fn stated_waits_are_read_back(millis in 0..10_000_000u64) {
        let text = format!("{}.{:03}", millis / 1000, millis % 1000);
        let wait = server_wait(&headers(&[("retry-after", &text)]));
        prop_assert_eq!(wait, Some(Duration::from_millis(millis)));
    }
}

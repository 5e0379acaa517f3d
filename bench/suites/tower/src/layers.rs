//! Retry, breaker and attempt timeout around a healthy service, in that order from the outside.

use std::hint::black_box;
use std::time::Duration;

use seatbelt::{RecoveryInfo, ResilienceContext};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_resilience::{circuitbreaker, retry, timelimiter};
use undaunted::{Hedge, Policy};
use undaunted_tower::RetryLayer;

use crate::table::row;
use crate::{answer, block_on};

const TIMEOUT: Duration = Duration::from_secs(5);
const HEDGE_AFTER: Duration = Duration::from_secs(1);

type Answer = Result<u64, String>;

pub fn rows() {
    let mut clock = None;
    block_on(async { clock = Some(tick::Clock::new_tokio()) });
    let context = ResilienceContext::<u64, Answer>::new(clock.unwrap());

    stacks::<false>("tower layer, answer ready at once", 1, &context);
    stacks::<false>("tower layer, two threads sharing it", 2, &context);
    stacks::<true>("tower layer, the service yields once", 1, &context);
    hedged::<false>("tower layer with a hedge not needed, ready at once", &context);
    hedged::<true>("tower layer with a hedge not needed, yields once", &context);
    http();
}

fn guarded() -> Policy {
    Policy::guarded().attempt_timeout(TIMEOUT)
}

fn recovery(answer: &Answer) -> RecoveryInfo {
    if answer.is_ok() { RecoveryInfo::never() } else { RecoveryInfo::retry() }
}

fn stacks<const YIELDS: bool>(
    work: &str,
    threads: usize,
    context: &ResilienceContext<u64, Answer>,
) {
    let service = service_fn(answer::<YIELDS>);
    let ours = RetryLayer::idempotent(guarded()).layer(service);
    let seatbelt = ServiceBuilder::new()
        .layer(
            seatbelt::retry::Retry::layer("retry", context)
                .clone_input()
                .recovery_with(|answer, _| recovery(answer)),
        )
        .layer(
            seatbelt::breaker::Breaker::layer("breaker", context)
                .recovery_with(|answer, _| recovery(answer))
                .rejected_input_error(|_, _| "open".to_owned()),
        )
        .layer(
            seatbelt::timeout::Timeout::layer("timeout", context)
                .timeout(TIMEOUT)
                .timeout_error(|_| "timed out".to_owned()),
        )
        .service(service);
    let resilience = ServiceBuilder::new()
        .layer(retry::RetryLayer::exponential_backoff().build())
        .layer(circuitbreaker::CircuitBreakerLayer::standard().build().unwrap())
        .layer(timelimiter::TimeLimiterLayer::builder().timeout_duration(TIMEOUT).build())
        .service(service);
    row(
        work,
        threads,
        &[
            ("undaunted", &|n| drive(&ours, n, |n| n)),
            ("seatbelt", &|n| drive(&seatbelt, n, |n| n)),
            ("tower-resilience", &|n| drive(&resilience, n, |n| n)),
            ("no layer", &|n| drive(&service, n, |n| n)),
        ],
    );
}

/// Hedging alone, with no guard and no timeout.
fn hedged<const YIELDS: bool>(work: &str, context: &ResilienceContext<u64, Answer>) {
    let service = service_fn(answer::<YIELDS>);
    let ours =
        RetryLayer::idempotent(Policy::new()).hedge(Hedge::after(HEDGE_AFTER)).layer(service);
    let seatbelt = seatbelt::hedging::Hedging::layer("hedge", context)
        .clone_input()
        .recovery_with(|answer, _| recovery(answer))
        .hedging_delay(HEDGE_AFTER)
        .layer(service);
    row(
        work,
        1,
        &[
            ("undaunted", &|n| drive(&ours, n, |n| n)),
            ("seatbelt", &|n| drive(&seatbelt, n, |n| n)),
        ],
    );
}

/// What the HTTP rules add, with no network to hide it.
fn http() {
    let service = service_fn(|request: http::Request<String>| async {
        drop(black_box(request));
        Ok::<_, String>(http::Response::new(()))
    });
    let layer = RetryLayer::http(guarded());
    let (cloned, recorded) =
        (layer.layer(service), layer.streaming(|_| String::new()).layer(service));
    let get = |_| http::Request::get("/users").header("accept", "*/*").body(String::new()).unwrap();
    let bare = ("no layer", &(|n| drive(&service, n, get)) as _);
    row("tower layer, HTTP rules", 1, &[("undaunted", &|n| drive(&cloned, n, get)), bare]);
    row(
        "tower layer, HTTP rules, recorded body",
        1,
        &[("undaunted", &|n| drive(&recorded, n, get)), bare],
    );
}

fn drive<S: Service<R> + Clone, R>(service: &S, calls: u64, request: impl Fn(u64) -> R) {
    let mut service = service.clone();
    block_on(async {
        for n in 0..calls {
            let Ok(ready) = service.ready().await else { panic!("not ready") };
            assert!(black_box(ready.call(request(black_box(n))).await).is_ok());
        }
    });
}

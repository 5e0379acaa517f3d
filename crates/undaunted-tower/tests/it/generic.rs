//! Any service: readiness, copies, classifiers and errors.

use std::future::{pending, ready};
use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use futures_util::future::{BoxFuture, join_all};
use tokio::time::{Instant, sleep};
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use undaunted::{Backoff, Breaker, Hedge, Pacer, Policy, Reason, Verdict, classify_io};
use undaunted_tower::RetryLayer;

use crate::{ms, quick};

/// Takes 10 ms, and fails its first `failures` calls. It panics if called before it is ready.
#[derive(Default)]
struct Strict {
    calls: Arc<AtomicU32>,
    failures: u32,
    /// It is broken once it has had this many calls.
    breaks_at: Option<u32>,
    polls: u32,
}

impl Clone for Strict {
    fn clone(&self) -> Self {
        Self { calls: self.calls.clone(), polls: 0, ..*self }
    }
}

impl<R: Send + 'static> Service<R> for Strict {
    type Response = R;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<R>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.breaks_at == Some(self.calls.load(SeqCst)) {
            return Poll::Ready(Err(io::ErrorKind::Unsupported.into()));
        }
        self.polls += 1;
        cx.waker().wake_by_ref();
        if self.polls > 1 { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn call(&mut self, request: R) -> Self::Future {
        assert!(std::mem::take(&mut self.polls) > 1, "called before it was ready");
        let fails = self.calls.fetch_add(1, SeqCst) < self.failures;
        Box::pin(async move {
            sleep(ms(10)).await;
            if fails { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(request) }
        })
    }
}

fn failing(failures: u32) -> (Strict, impl Fn() -> u32) {
    let service = Strict { failures, ..Strict::default() };
    let calls = service.calls.clone();
    (service, move || calls.load(SeqCst))
}

fn kind(error: &undaunted_tower::Error) -> io::ErrorKind {
    error.last().unwrap().downcast_ref::<io::Error>().unwrap().kind()
}

#[tokio::test(start_paused = true)]
async fn every_attempt_and_hedge_waits_for_readiness() {
    let (service, calls) = failing(3);
    let layer = RetryLayer::idempotent(quick()).hedge(Hedge::after(ms(5)));
    assert_eq!(layer.layer(service).oneshot(7).await.unwrap(), 7);
    assert_eq!(calls(), 4);
}

#[tokio::test(start_paused = true)]
async fn backpressure_reaches_the_caller() {
    let layers = ServiceBuilder::new().layer(RetryLayer::idempotent(quick())).concurrency_limit(1);
    let mut service = layers.service_fn(|()| pending::<io::Result<()>>());
    let call = service.ready().await.unwrap().call(());
    let cx = &mut Context::from_waker(Waker::noop());
    assert!(service.poll_ready(cx).is_pending());
    drop(call);
    assert!(service.poll_ready(cx).is_ready());
}

#[tokio::test(start_paused = true)]
async fn a_call_in_the_guards_line_holds_no_permit() {
    let policy = quick().pacer(Pacer::new().max_in_flight(1));
    let layers = ServiceBuilder::new().layer(RetryLayer::idempotent(policy)).concurrency_limit(2);
    let service = layers.service(failing(5).0);
    let start = Instant::now();
    let results = join_all((0..10).map(|n| service.clone().oneshot(n))).await;
    assert!(results.iter().all(Result::is_ok));
    assert_eq!(start.elapsed(), ms(15 * 10));
}

#[tokio::test(start_paused = true)]
async fn a_service_that_breaks_gives_its_error() {
    let layer = RetryLayer::idempotent(quick()).classify(classify_io);
    for (breaks_at, attempts) in [(0, 0), (1, 2)] {
        let service = Strict { breaks_at: Some(breaks_at), ..failing(9).0 };
        let error = layer.layer(service).oneshot(7).await.unwrap_err();
        assert_eq!((kind(&error), error.attempts()), (io::ErrorKind::Unsupported, attempts));
    }
}

#[derive(Debug)]
struct Unique(bool);

#[tokio::test(start_paused = true)]
async fn a_request_without_a_copy_is_sent_once() {
    let policy = quick().attempt_timeout(ms(50));
    let layer = RetryLayer::copying(policy, |request: &Unique| request.0.then_some(Unique(true)));
    let layer = layer.hedge(Hedge::after(ms(1)));

    let (service, calls) = failing(9);
    let error = layer.layer(service).oneshot(Unique(false)).await.unwrap_err();
    assert_eq!((error.reason(), calls()), (Reason::Fatal, 1));

    let hung = layer.layer(service_fn(|_| pending::<io::Result<()>>()));
    let error = hung.clone().oneshot(Unique(false)).await.unwrap_err();
    assert_eq!((error.reason(), error.attempts()), (Reason::TimedOut, 1));
    let error = hung.oneshot(Unique(true)).await.unwrap_err();
    assert_eq!((error.reason(), error.attempts()), (Reason::Exhausted, 3));
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_cannot_be_copied_ends_the_call() {
    let (service, calls) = failing(9);
    let layer = RetryLayer::copying(quick(), |request: &Unique| request.0.then_some(Unique(false)));
    let error = layer.layer(service).oneshot(Unique(true)).await.unwrap_err();
    assert!(error.to_string().ends_with("the request can no longer be copied"), "{error}");
    assert_eq!(calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn classifiers_decide() {
    let layer = RetryLayer::idempotent(quick());
    let never = layer.clone().when(|error: &io::Error| error.kind() == io::ErrorKind::TimedOut);
    let error = never.layer(failing(1).0).oneshot(7).await.unwrap_err();
    assert_eq!((error.reason(), kind(&error)), (Reason::Permanent, io::ErrorKind::ConnectionReset));
    assert!(std::error::Error::source(&error).unwrap().is::<io::Error>());

    let (service, calls) = failing(0);
    let picky = layer.classify_result(|result: Result<&u32, &io::Error>| match result {
        Ok(7) => Verdict::transient(),
        _ => Verdict::success(),
    });
    assert_eq!(picky.layer(service).oneshot(7).await.unwrap(), 7);
    assert_eq!(calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn services_of_one_layer_share_the_guard() {
    let layer = RetryLayer::idempotent(quick().breaker(Breaker::consecutive(3, ms(60_000))));
    layer.layer(failing(9).0).oneshot(7).await.unwrap_err();
    let (service, calls) = failing(0);
    let error = layer.layer(service).oneshot(7).await.unwrap_err();
    assert_eq!((error.reason(), calls()), (Reason::CircuitOpen, 0));
}

#[tokio::test(start_paused = true)]
async fn it_stacks_between_layers_that_box_errors_and_can_be_spawned() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let mut service = ServiceBuilder::new()
        .timeout(ms(5000))
        .layer(RetryLayer::idempotent(quick().backoff(Backoff::constant(ms(100)))))
        .timeout(ms(50))
        .service_fn(move |text: String| {
            log.lock().unwrap().push(text);
            pending::<Result<(), BoxError>>()
        });
    let call = tokio::spawn(async move { service.ready().await?.call("hello".to_owned()).await });
    let error = call.await.unwrap().unwrap_err().downcast::<undaunted_tower::Error>().unwrap();
    assert!(error.last().unwrap().is::<tower::timeout::error::Elapsed>());
    assert_eq!(*seen.lock().unwrap(), ["hello"; 3]);
}

#[test]
fn a_healthy_call_does_not_allocate() {
    let layer = RetryLayer::idempotent(Policy::guarded().attempt_timeout(ms(1000)));
    let mut service = layer.layer(service_fn(|n: u64| ready(Ok::<_, io::Error>(n))));
    let cx = &mut Context::from_waker(Waker::noop());
    let allocations = allocation_counter::measure(|| {
        assert!(service.poll_ready(cx).is_ready());
        assert!(matches!(pin!(service.call(7)).poll(cx), Poll::Ready(Ok(7))));
    });
    assert_eq!(allocations.count_total, 0);
}

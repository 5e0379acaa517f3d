//! gRPC calls made with tonic.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderValue, Request, Response};
use tonic::body::Body;
use tonic::{Code, ConnectError, Status, TimeoutExpired};
use undaunted::{Policy, Reason, Verdict};
use undaunted_http::rules::Fault;

use crate::http::{Exchange, Replays, Requests, Streamed};
use crate::protocol::{Copies, Judge, Protocol};
use crate::{BoxError, Error, RetryLayer};

const TIMEOUT: &str = "grpc-timeout";

type Methods = Arc<dyn Fn(&str) -> bool + Send + Sync>;
type Override = Arc<dyn Fn(&Status) -> Option<Verdict> + Send + Sync>;

/// The rules of [`RetryLayer::grpc`].
#[derive(Clone)]
pub struct Grpc {
    bodies: Streamed<Body>,
    idempotent: Option<Methods>,
    classifier: Option<Override>,
}

impl RetryLayer<Grpc> {
    /// For a tonic `Channel`. Hand the result to a generated client's `new`.
    ///
    /// No status proves that a server did not act, so at first only a call that never left
    /// is retried. Name the methods that are safe to repeat with
    /// [`idempotent_methods`](Self::idempotent_methods), and they follow [`classify_grpc`].
    ///
    /// A request's `set_timeout` covers all of its attempts. The layer's own errors are
    /// statuses, with the [`Error`] as their source.
    pub fn grpc(policy: Policy) -> Self {
        let bodies = Streamed::new(Body::new);
        Self::with(policy, Grpc { bodies, idempotent: None, classifier: None })
    }

    /// Says which methods are safe to repeat, by their path, such as `/shop.Catalog/GetItem`.
    ///
    /// A single call is marked by the [`Idempotent`](crate::Idempotent) extension, or by
    /// `idempotency-key` metadata.
    pub fn idempotent_methods(
        self,
        is_safe: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.map(|grpc| Grpc { idempotent: Some(Arc::new(is_safe)), ..grpc })
    }

    /// Overrides the verdict on an error status. `None` keeps that of [`classify_grpc`].
    ///
    /// The server's pushback still holds, and only idempotent calls are sent again.
    pub fn classify(
        self,
        classifier: impl Fn(&Status) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.map(|grpc| Grpc { classifier: Some(Arc::new(classifier)), ..grpc })
    }

    /// Sets how many bytes of each call's messages are kept for a retry. The default is 4 MiB.
    pub fn max_replay(self, bytes: usize) -> Self {
        self.map(|mut grpc| {
            grpc.bodies.limit = bytes;
            grpc
        })
    }
}

impl fmt::Debug for Grpc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grpc").field("max_replay", &self.bodies.limit).finish_non_exhaustive()
    }
}

/// The verdict on the status of a call that is safe to repeat.
///
/// | Code | Verdict |
/// |---|---|
/// | `UNAVAILABLE` | transient |
/// | `RESOURCE_EXHAUSTED` | throttled |
/// | `DEADLINE_EXCEEDED` | timed out |
/// | `INTERNAL`, `UNKNOWN`, `DATA_LOSS`, `CANCELLED` | fatal: a failure, not retried |
/// | any other | permanent |
///
/// `grpc-retry-pushback-ms` is the least wait. A value that is negative or no number forbids a retry.
///
/// ```
/// # async fn get_item(id: u32) -> Result<u32, tonic::Status> { Ok(id) }
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), undaunted::Error<tonic::Status>> {
/// let item = undaunted::retry(|| get_item(7)).classify(undaunted_tower::classify_grpc).await?;
/// # Ok(()) }
/// ```
pub fn classify_grpc(status: &Status) -> Verdict {
    let verdict = match status.code() {
        Code::Ok => Verdict::success(),
        Code::Unavailable => Verdict::transient(),
        Code::ResourceExhausted => Verdict::throttled(),
        Code::DeadlineExceeded => Verdict::timed_out(),
        Code::Internal | Code::Unknown | Code::DataLoss | Code::Cancelled => Verdict::fatal(),
        _ => Verdict::permanent(),
    };
    with_pushback(verdict, status)
}

fn with_pushback(verdict: Verdict, status: &Status) -> Verdict {
    let Some(pushback) = status.metadata().get("grpc-retry-pushback-ms") else { return verdict };
    match pushback.to_str().ok().and_then(|millis| millis.trim().parse().ok()) {
        Some(millis) => verdict.after(Duration::from_millis(millis)),
        None => verdict.without_retry(),
    }
}

impl<B> Protocol<Request<B>> for Grpc
where
    B: http_body::Body<Error: Into<BoxError>> + Send + 'static,
{
    type Copies = Calls;
    type Judge = GrpcJudge;

    fn begin(&self, request: Request<B>) -> (Calls, GrpcJudge) {
        let named = self.idempotent.as_ref().is_some_and(|is_safe| is_safe(request.uri().path()));
        let timeout = request.headers().get(TIMEOUT).and_then(read_timeout);
        let (requests, exchange) = Exchange::begin(request, named, &self.bodies);
        let timeout = timeout.map(|timeout| (timeout, Instant::now()));
        let calls = Calls { requests, timeout, sent: 0 };
        (calls, GrpcJudge { exchange, classifier: self.classifier.clone() })
    }
}

pub struct Calls {
    requests: Requests<Replays<Body>>,
    /// The caller's timeout, and when it began.
    timeout: Option<(Duration, Instant)>,
    sent: u64,
}

impl Copies for Calls {
    type Request = Request<Body>;

    fn next(&mut self) -> Option<Request<Body>> {
        let mut request = self.requests.next()?;
        if let Some((timeout, began)) = self.timeout {
            let left = timeout.saturating_sub(began.elapsed());
            request.headers_mut().insert(TIMEOUT, write_timeout(left));
        }
        if self.sent > 0 {
            request.headers_mut().insert("grpc-previous-rpc-attempts", self.sent.into());
        }
        self.sent += 1;
        Some(request)
    }

    fn can_overlap(&self) -> bool {
        self.requests.can_overlap()
    }

    fn deadline(&self) -> Option<Duration> {
        Some(self.timeout?.0)
    }
}

/// The header is a count of up to 8 digits and one of these letters.
const UNITS: [(char, Duration); 6] = [
    ('n', Duration::from_nanos(1)),
    ('u', Duration::from_micros(1)),
    ('m', Duration::from_millis(1)),
    ('S', Duration::from_secs(1)),
    ('M', Duration::from_secs(60)),
    ('H', Duration::from_secs(3600)),
];
const MOST_UNITS: u128 = 99_999_999;

fn read_timeout(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?;
    UNITS.iter().find_map(|(letter, unit)| Some(*unit * text.strip_suffix(*letter)?.parse().ok()?))
}

fn write_timeout(time: Duration) -> HeaderValue {
    let mut counts =
        UNITS.iter().map(|(letter, unit)| (time.as_nanos() / unit.as_nanos(), *letter));
    let (count, letter) =
        counts.find(|(count, _)| *count <= MOST_UNITS).unwrap_or((MOST_UNITS, 'H'));
    format!("{count}{letter}").try_into().expect("digits and a letter are a header value")
}

pub struct GrpcJudge {
    exchange: Exchange,
    classifier: Option<Override>,
}

impl<B, E: Into<BoxError>> Judge<Response<B>, E> for GrpcJudge {
    type Seen = BoxError;
    type Error = Status;

    fn see(error: E) -> BoxError {
        error.into()
    }

    fn report(error: Error) -> Status {
        let last = error.last().filter(|_| !error.was_cut_off());
        let code = match (error.reason(), last.map(fault)) {
            (Reason::CircuitOpen, _) => Code::Unavailable,
            (Reason::Throttled, _) => Code::ResourceExhausted,
            (Reason::Deadline | Reason::TimedOut, _) | (_, None | Some(Fault::Timeout)) => {
                Code::DeadlineExceeded
            }
            // tonic finds the status of an interceptor, or of a message that it could not encode.
            (_, Some(Fault::Other)) => return Status::from_error(Box::new(error)),
            _ => Code::Unavailable,
        };
        let mut status = Status::new(code, error.to_string());
        status.set_source(Arc::new(error));
        status
    }

    /// A status that comes after the response's head is out of sight: the call is the caller's by then.
    fn verdict(&mut self, result: Result<&Response<B>, &BoxError>) -> Option<Verdict> {
        let delivery = &self.exchange.delivery;
        let response = match result {
            Ok(response) => response,
            Err(error) => return Some(self.exchange.limit(delivery.failed(fault(error)), true)),
        };
        let verdict = match Status::from_header_map(response.headers()) {
            // A success, or the plain HTTP answer of a proxy.
            None => {
                let verdict = delivery.answered(response.status(), response.headers());
                return Some(self.exchange.limit(verdict, true));
            }
            Some(status) if status.code() == Code::Ok => Verdict::success(),
            Some(status) => match self.classifier.as_ref().and_then(|classify| classify(&status)) {
                Some(own) => with_pushback(own, &status),
                None => classify_grpc(&status),
            },
        };
        Some(self.exchange.limit(verdict, delivery.is_repeatable()))
    }

    fn is_repeatable(&self) -> bool {
        self.exchange.is_repeatable()
    }

    fn will_retry(&mut self) {
        self.exchange.stop_sending();
    }
}

/// As [`Fault::of`], and knows the two errors that tonic adds to hyper's.
fn fault(error: &BoxError) -> Fault {
    let error: &(dyn StdError + 'static) = &**error;
    let causes = || std::iter::successors(Some(error), |&cause| cause.source());
    let connecting = causes().any(|cause| cause.is::<ConnectError>());
    match Fault::of(error) {
        Fault::Certificate => Fault::Certificate,
        Fault::Timeout | Fault::ConnectTimeout if connecting => Fault::ConnectTimeout,
        _ if connecting => Fault::Connect,
        _ if causes().any(|cause| cause.is::<TimeoutExpired>()) => Fault::Timeout,
        fault => fault,
    }
}

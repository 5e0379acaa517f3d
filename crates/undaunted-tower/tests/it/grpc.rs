//! tonic's client against tonic's server on loopback. Messages are plain text, so no `protoc`.

use std::convert::Infallible;
use std::error::Error as _;
use std::future::pending;
use std::sync::{Arc, Mutex};

use bytes::{Buf, BufMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status, Streaming};
use tower::{Layer, service_fn};
use undaunted::{Backoff, Breaker, Hedge, Reason, TestClock, Verdict};
use undaunted_tower::{Error, Grpc, Idempotent, RetryLayer, RetryService};

use crate::server::ClosedPort;
use crate::{ms, quick};

struct Text;

impl Codec for Text {
    type Encode = String;
    type Decode = String;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Text {
    type Item = String;
    type Error = Status;

    fn encode(&mut self, text: String, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(text.as_bytes());
        Ok(())
    }
}

impl Decoder for Text {
    type Item = String;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<String>, Status> {
        Ok(String::from_utf8(buffer.copy_to_bytes(buffer.remaining()).into()).ok())
    }
}

/// What the server does with a call, after it has read the first message.
#[derive(Clone)]
enum Act {
    /// Sends each message back as it comes.
    Echo,
    Fail(Code),
    PushBack(Code, &'static str),
    Hang,
    /// Resets the stream.
    Crash,
}

struct Server {
    url: String,
    /// The `grpc-timeout` of each call.
    seen: Arc<Mutex<Vec<Option<String>>>>,
}

impl Server {
    /// Follows the script, and then echoes.
    fn script(script: &[Act]) -> Self {
        Self::listen(ClosedPort::new(), script)
    }

    fn listen(port: ClosedPort, script: &[Act]) -> Self {
        let server = Self { url: port.url(""), seen: Arc::default() };
        let (seen, script) = (server.seen.clone(), script.to_vec());
        let method = service_fn(move |request: Request<Streaming<String>>| {
            let mut seen = seen.lock().unwrap();
            let act = script.get(seen.len()).cloned().unwrap_or(Act::Echo);
            let timeout = request.metadata().get("grpc-timeout");
            seen.push(timeout.map(|value| value.to_str().unwrap().to_owned()));
            serve(act, request.into_inner())
        });
        let service = service_fn(move |request: http::Request<tonic::body::Body>| {
            let method = method.clone();
            async {
                Ok::<_, Infallible>(tonic::server::Grpc::new(Text).streaming(method, request).await)
            }
        });
        let listener = port.listen();
        listener.set_nonblocking(true).unwrap();
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        let incoming =
            tonic::transport::server::TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));
        server
    }

    fn count(&self) -> usize {
        self.seen.lock().unwrap().len()
    }
}

async fn serve(
    act: Act,
    mut messages: Streaming<String>,
) -> Result<Response<stream::BoxStream<'static, Result<String, Status>>>, Status> {
    let first = messages.message().await?;
    match act {
        Act::Echo => Ok(Response::new(stream::iter(first.map(Ok)).chain(messages).boxed())),
        Act::Fail(code) => Err(Status::new(code, "scripted")),
        Act::PushBack(code, millis) => {
            let mut status = Status::new(code, "scripted");
            status.metadata_mut().insert("grpc-retry-pushback-ms", millis.parse().unwrap());
            Err(status)
        }
        Act::Hang => pending().await,
        Act::Crash => std::panic::resume_unwind(Box::new(())),
    }
}

/// What tonic's code generator makes, bounds included.
struct Client<T = RetryService<Channel, Grpc>>(tonic::client::Grpc<T>);

fn client(layer: &RetryLayer<Grpc>, url: &str) -> Client {
    let channel = Endpoint::from_shared(url.to_owned()).unwrap().connect_lazy();
    Client(tonic::client::Grpc::new(layer.layer(channel)))
}

impl<T> Client<T>
where
    T: tonic::client::GrpcService<tonic::body::Body>,
    T::Error: Into<tower::BoxError>,
    T::ResponseBody: http_body::Body<Data = bytes::Bytes> + Send + 'static,
    <T::ResponseBody as http_body::Body>::Error: Into<tower::BoxError> + Send,
{
    async fn call(&mut self, path: &str, request: Request<String>) -> Result<String, Status> {
        self.0.ready().await.map_err(|error| Status::unknown(error.into().to_string()))?;
        Ok(self.0.unary(request, path.parse().unwrap(), Text).await?.into_inner())
    }
}

const GET: &str = "/shop.Catalog/Get";
const BUY: &str = "/shop.Catalog/Buy";

fn layer(policy: undaunted::Policy) -> RetryLayer<Grpc> {
    RetryLayer::grpc(policy).idempotent_methods(|path| path == GET)
}

fn hello() -> Request<String> {
    Request::new("hello".to_owned())
}

fn source(status: &Status) -> &Error {
    let source = status.source().unwrap();
    source.downcast_ref().or(source.downcast_ref::<Arc<Error>>().map(|error| &**error)).unwrap()
}

/// The code that the caller gets when the first attempt meets `act`, and the calls that arrived.
async fn outcome(layer: &RetryLayer<Grpc>, path: &'static str, act: Act) -> (Code, usize) {
    let server = Server::script(&[act]);
    let mut client = client(layer, &server.url);
    let result = tokio::spawn(async move { client.call(path, hello()).await }).await.unwrap();
    let code = result.map(|text| assert_eq!(text, "hello")).err().map(|status| status.code());
    (code.unwrap_or(Code::Ok), server.count())
}

#[tokio::test]
async fn three_codes_are_retried_and_only_for_an_idempotent_method() {
    let retried = [Code::Unavailable, Code::ResourceExhausted, Code::DeadlineExceeded];
    let layer = layer(quick());
    for code in (1..=16).map(Code::from_i32) {
        let expected = if retried.contains(&code) { (Code::Ok, 2) } else { (code, 1) };
        assert_eq!(outcome(&layer, GET, Act::Fail(code)).await, expected);
        assert_eq!(outcome(&layer, BUY, Act::Fail(code)).await, (code, 1));
    }
}

#[tokio::test]
async fn by_default_nothing_that_arrived_is_sent_again() {
    let layer = RetryLayer::grpc(quick().deadline(ms(10_000))).hedge(Hedge::after(ms(0)));
    let unavailable = Code::Unavailable;
    for act in [Act::Fail(unavailable), Act::PushBack(unavailable, "0"), Act::Crash] {
        assert_eq!(outcome(&layer, GET, act).await, (unavailable, 1));
    }
}

#[tokio::test]
async fn a_reset_stream_is_retried_for_an_idempotent_method() {
    assert_eq!(outcome(&layer(quick()), GET, Act::Crash).await, (Code::Ok, 2));
}

#[tokio::test]
async fn a_mark_or_a_key_makes_one_call_repeatable() {
    let (mut marked, mut keyed) = (hello(), hello());
    marked.extensions_mut().insert(Idempotent);
    keyed.metadata_mut().insert("idempotency-key", "k1".parse().unwrap());
    for request in [marked, keyed] {
        let server = Server::script(&[Act::Fail(Code::Unavailable)]);
        assert_eq!(client(&layer(quick()), &server.url).call(BUY, request).await.unwrap(), "hello");
    }
}

#[tokio::test]
async fn pushback_is_a_wait_or_a_stop() {
    let clock = TestClock::new();
    let layer = layer(quick().clock(&clock));
    assert_eq!(outcome(&layer, GET, Act::PushBack(Code::Unavailable, "1500")).await, (Code::Ok, 2));
    assert_eq!(clock.elapsed(), ms(1500));
    for stop in ["-1", "soon", "", "600000", "99999999999999999999999"] {
        let act = Act::PushBack(Code::Unavailable, stop);
        assert_eq!(outcome(&layer, GET, act).await, (Code::Unavailable, 1), "{stop}");
    }
}

#[tokio::test]
async fn a_classifier_adds_codes_within_the_safety_rules() {
    let aborted = Code::Aborted;
    let layer = layer(quick()).classify(move |s| (s.code() == aborted).then(Verdict::transient));
    assert_eq!(outcome(&layer, GET, Act::Fail(aborted)).await, (Code::Ok, 2));
    assert_eq!(outcome(&layer, GET, Act::PushBack(aborted, "-1")).await, (aborted, 1));
    assert_eq!(outcome(&layer, BUY, Act::Fail(aborted)).await, (aborted, 1));
}

#[tokio::test]
async fn any_call_is_retried_until_the_server_is_up() {
    let port = ClosedPort::new();
    let status = client(&layer(quick()), &port.url("")).call(BUY, hello()).await.unwrap_err();
    assert_eq!((status.code(), source(&status).attempts()), (Code::Unavailable, 3));

    let (url, port, server) = (port.url(""), Mutex::new(Some(port)), Arc::new(Mutex::new(None)));
    let started = server.clone();
    let policy = quick().on_event(move |_| {
        if let Some(port) = port.lock().unwrap().take() {
            *started.lock().unwrap() = Some(Server::listen(port, &[]));
        }
    });
    assert_eq!(client(&layer(policy), &url).call(BUY, hello()).await.unwrap(), "hello");
    assert_eq!(server.lock().unwrap().as_ref().unwrap().count(), 1);
}

#[tokio::test]
async fn the_layers_own_errors_are_statuses() {
    let server = Server::script(&[Act::Hang]);
    let policy = quick().attempt_timeout(ms(50)).breaker(Breaker::consecutive(1, ms(60_000)));
    let mut client = client(&layer(policy), &server.url);
    let expected =
        [(Code::DeadlineExceeded, Reason::TimedOut), (Code::Unavailable, Reason::CircuitOpen)];
    for expected in expected {
        let status = client.call(BUY, hello()).await.unwrap_err();
        assert_eq!((status.code(), source(&status).reason()), expected);
    }
}

#[tokio::test]
async fn a_requests_timeout_covers_all_attempts() {
    let within = |timeout| {
        let mut request = hello();
        request.set_timeout(timeout);
        request
    };
    let script =
        [Act::Fail(Code::Unavailable), Act::Echo, Act::PushBack(Code::Unavailable, "60000")];
    let server = Server::script(&script);
    let mut client = client(&layer(quick().backoff(Backoff::constant(ms(50)))), &server.url);

    client.call(GET, within(ms(20_000))).await.unwrap();
    let header = server.seen.lock().unwrap()[1].clone().unwrap();
    let micros: u64 = header.strip_suffix('u').unwrap().parse().unwrap();
    assert!(micros <= 19_950_000, "{header}");

    let status = client.call(GET, within(ms(20_000))).await.unwrap_err();
    assert_eq!((status.code(), server.count()), (Code::Unavailable, 3));
}

#[tokio::test]
async fn a_stuck_call_is_hedged() {
    let policy = quick().deadline(ms(10_000));
    let server = Server::script(&[Act::Echo, Act::Hang]);
    let mut client = client(&layer(policy).hedge(Hedge::after(ms(300))), &server.url);
    // Connects, so that the next message leaves well before its hedge is due.
    client.call(BUY, hello()).await.unwrap();
    assert_eq!(client.call(GET, hello()).await.unwrap(), "hello");
    assert_eq!(server.count(), 3);
}

#[tokio::test]
async fn a_message_past_the_limit_is_sent_once() {
    let server = Server::script(&[Act::Fail(Code::Unavailable)]);
    let mut client = client(&layer(quick()).max_replay(1000), &server.url);
    let status = client.call(GET, Request::new("x".repeat(2000))).await.unwrap_err();
    assert_eq!((status.code(), server.count()), (Code::Unavailable, 1));
}

#[tokio::test]
async fn a_two_way_stream_is_retried_and_stays_interactive() {
    let server = Server::script(&[Act::Fail(Code::Unavailable)]);
    let Client(mut client) = client(&layer(quick()), &server.url);
    let (say, mut said) = mpsc::unbounded_channel();
    say.send("one".to_owned()).unwrap();
    client.ready().await.unwrap();
    let request = Request::new(stream::poll_fn(move |cx| said.poll_recv(cx)));
    let mut echoes =
        client.streaming(request, GET.parse().unwrap(), Text).await.unwrap().into_inner();

    assert_eq!(echoes.message().await.unwrap().unwrap(), "one");
    say.send("two".to_owned()).unwrap();
    drop(say);
    assert_eq!(echoes.try_collect::<Vec<_>>().await.unwrap(), ["two"]);
    assert_eq!(server.count(), 2);
}

#[tokio::test]
async fn a_retry_tells_the_server_how_many_attempts_came_before() {
    let (sent, mut told) = mpsc::unbounded_channel();
    let unavailable = service_fn(move |request: http::Request<tonic::body::Body>| {
        sent.send(request.headers().get("grpc-previous-rpc-attempts").cloned()).unwrap();
        async { Ok::<_, Infallible>(Status::unavailable("").into_http::<tonic::body::Body>()) }
    });
    let service = RetryLayer::grpc(quick()).idempotent_methods(|_| true).layer(unavailable);
    tower::ServiceExt::oneshot(service, http::Request::new(String::new())).await.unwrap();
    let told: Vec<_> = std::iter::from_fn(|| told.try_recv().ok()).collect();
    assert_eq!(told, [None, Some(1.into()), Some(2.into())]);
}

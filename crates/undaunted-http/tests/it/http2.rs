//! HTTP/2 against a server that writes its frames by hand, since no library misbehaves on request.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use undaunted_http::{Client, ErrorKind};

use crate::server::ClosedPort;
use crate::support::*;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
const NO_ERROR: u32 = 0;
const INTERNAL_ERROR: u32 = 2;
const REFUSED_STREAM: u32 = 7;
const CANCEL: u32 = 8;
/// `:status: 200` and `content-length: 4` in HPACK.
const OK_WITH_FOUR_BYTES: &[u8] = &[0x88, 0x0f, 0x0d, 1, b'4'];

#[derive(Clone, Copy, Debug)]
enum Act {
    Answer,
    Reset(u32),
    ResetInBody(u32),
    /// The same with `NO_ERROR`, in a body whose length was not stated.
    ResetInUnsizedBody,
    /// A `GOAWAY` whose last id is below the request's stream.
    GoAwayBefore(u32),
    /// A graceful `GOAWAY` that takes the request's stream in, and then the connection closes.
    GoAwayAfter,
    CloseInBody,
}

struct Http2 {
    url: String,
    streams: Arc<AtomicUsize>,
}

impl Http2 {
    /// Treats each request as the next act says, and the rest as the last one does.
    fn script(acts: &[Act]) -> Self {
        let listener = ClosedPort::new().listen();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let (streams, acts) = (Arc::new(AtomicUsize::new(0)), acts.to_vec());
        let count = streams.clone();
        let next = move || acts[count.fetch_add(1, SeqCst).min(acts.len() - 1)];
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let next = next.clone();
                std::thread::spawn(move || serve(stream, next));
            }
        });
        Self { url, streams }
    }

    fn count(&self) -> usize {
        self.streams.load(SeqCst)
    }
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&[0, 0, payload.len() as u8, kind, flags], &stream.to_be_bytes()[..], payload].concat()
}

fn serve(mut socket: TcpStream, next: impl Fn() -> Act) -> io::Result<()> {
    socket.read_exact(&mut [0; 24])?;
    socket.write_all(&frame(SETTINGS, 0, 0, &[]))?;
    loop {
        let mut head = [0; 9];
        socket.read_exact(&mut head)?;
        let [_, high, low, kind, flags, id @ ..] = head;
        socket.read_exact(&mut vec![0; u16::from_be_bytes([high, low]).into()])?;
        if kind == SETTINGS && flags != ACK {
            socket.write_all(&frame(SETTINGS, ACK, 0, &[]))?;
        }
        if !matches!(kind, DATA | HEADERS) || flags & END_STREAM == 0 {
            continue;
        }
        let (id, act) = (u32::from_be_bytes(id), next());
        let half = [frame(HEADERS, END_HEADERS, id, OK_WITH_FOUR_BYTES), frame(DATA, 0, id, b"ab")];
        let reset = |code: u32| frame(RST_STREAM, 0, id, &code.to_be_bytes());
        let go_away =
            |last: u32, code| frame(GOAWAY, 0, 0, &[last, code].map(u32::to_be_bytes).concat());
        socket.write_all(&match act {
            Act::Answer => [half.concat(), frame(DATA, END_STREAM, id, b"cd")].concat(),
            Act::Reset(code) => reset(code),
            Act::ResetInBody(code) => [half.concat(), reset(code)].concat(),
            Act::ResetInUnsizedBody => {
                let head = frame(HEADERS, END_HEADERS, id, &OK_WITH_FOUR_BYTES[..1]);
                [head, frame(DATA, 0, id, b"ab"), reset(NO_ERROR)].concat()
            }
            Act::GoAwayBefore(code) => go_away(id.saturating_sub(2), code),
            Act::GoAwayAfter => go_away(id, NO_ERROR),
            Act::CloseInBody => half.concat(),
        })?;
        if matches!(act, Act::GoAwayAfter | Act::CloseInBody) {
            socket.shutdown(std::net::Shutdown::Write)?;
            return io::copy(&mut socket, &mut io::sink()).map(drop);
        }
    }
}

fn http2_client() -> Client {
    builder().reqwest(|builder| builder.http2_prior_knowledge()).build().unwrap()
}

#[tokio::test]
async fn a_post_that_the_server_never_looked_at_is_resent_by_us_alone() {
    for refusal in [Act::Reset(REFUSED_STREAM), Act::GoAwayBefore(NO_ERROR)] {
        let server = Http2::script(&[refusal, Act::Answer]);
        let response = http2_client().post(&server.url).body("x").send().await.unwrap();
        assert_eq!((response.attempts(), server.count()), (2, 2), "{refusal:?}");

        // reqwest, left to itself, would make each of the three attempts three times.
        let server = Http2::script(&[refusal]);
        let error = http2_client().post(&server.url).body("x").send().await.unwrap_err();
        assert_eq!((error.attempts(), server.count()), (3, 3), "{refusal:?}");
        assert!(!error.may_have_applied(), "{refusal:?}");
    }
}

#[tokio::test]
async fn after_any_other_break_a_get_is_resent_and_a_post_is_not() {
    let breaks = [
        Act::Reset(INTERNAL_ERROR),
        Act::Reset(NO_ERROR),
        Act::GoAwayBefore(INTERNAL_ERROR),
        Act::GoAwayAfter,
        Act::ResetInBody(INTERNAL_ERROR),
        Act::ResetInBody(CANCEL),
        Act::ResetInBody(NO_ERROR),
        Act::ResetInUnsizedBody,
        Act::CloseInBody,
    ];
    for act in breaks {
        let server = Http2::script(&[act, Act::Answer]);
        assert_eq!(http2_client().get(&server.url).send_text().await.unwrap(), "abcd", "{act:?}");
        assert_eq!(server.count(), 2, "{act:?}");

        let server = Http2::script(&[act, Act::Answer]);
        let error = http2_client().post(&server.url).body("x").send_text().await.unwrap_err();
        assert_eq!((error.kind(), server.count()), (ErrorKind::Interrupted, 1), "{act:?}");
        assert!(error.may_have_applied(), "{act:?}");
    }
}

//! An HTTP/1.1 server on loopback that misbehaves to order and records what it received.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use socket2::{Domain, SockRef, Socket, Type};

/// A request that arrived whole.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub at: Instant,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The first offset of `Range: bytes=N-`.
    pub fn range_start(&self) -> Option<usize> {
        self.header("range")?.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    KeepAlive,
    Close,
    Reset,
    Hang,
}

#[derive(Clone, Copy)]
pub enum Framing {
    Length,
    Chunked,
    UntilClose,
}

#[derive(Clone)]
pub struct Reply {
    status: Option<u16>,
    headers: String,
    body: Vec<u8>,
    framing: Framing,
    stop_at: Option<usize>,
    end: End,
}

pub fn status(status: u16) -> Reply {
    Reply { status: Some(status), ..silence(End::KeepAlive) }
}

pub fn ok(body: impl AsRef<[u8]>) -> Reply {
    status(200).body(body)
}

pub fn redirect(code: u16, location: &str) -> Reply {
    status(code).header("location", location)
}

/// Takes the whole request, and sends not a byte.
pub fn silence(end: End) -> Reply {
    let (headers, body) = Default::default();
    Reply { status: None, headers, body, framing: Framing::Length, stop_at: None, end }
}

/// `file` from `start` on, as a 206.
pub fn part(file: &[u8], start: usize) -> Reply {
    let range = format!("bytes {start}-{}/{}", file.len() - 1, file.len());
    status(206).header("content-range", &range).body(&file[start..])
}

/// What a well-behaved file server answers.
pub fn file_reply(request: &Seen, file: &[u8], etag: &str) -> Reply {
    let start = request.range_start().filter(|_| request.header("if-range") == Some(etag));
    start.map_or_else(|| ok(file), |start| part(file, start)).header("etag", etag)
}

/// Bytes in which a misplaced run shows.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

impl Reply {
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn body(self, body: impl AsRef<[u8]>) -> Self {
        Self { body: body.as_ref().into(), ..self }
    }

    pub fn framing(self, framing: Framing) -> Self {
        Self { framing, ..self }
    }

    pub fn then(self, end: End) -> Self {
        Self { end, ..self }
    }

    /// Closes the connection after this many bytes of the body.
    pub fn cut_at(self, bytes: usize) -> Self {
        Self { stop_at: Some(bytes), end: End::Close, ..self }
    }

    fn write(&self, stream: &mut TcpStream, with_body: bool) -> io::Result<()> {
        let Some(status) = self.status else { return stream.write_all(&self.body) };
        let body = &self.body[..self.stop_at.unwrap_or(usize::MAX).min(self.body.len())];
        let (framing, before, after) = match self.framing {
            Framing::Length => (format!("content-length: {}", self.body.len()), String::new(), ""),
            Framing::UntilClose => ("connection: close".into(), String::new(), ""),
            Framing::Chunked => {
                let after = if self.stop_at.is_some() { "\r\n" } else { "\r\n0\r\n\r\n" };
                ("transfer-encoding: chunked".into(), format!("{:x}\r\n", body.len()), after)
            }
        };
        let head = format!("HTTP/1.1 {status} X\r\n{}{framing}\r\n\r\n{before}", self.headers);
        let body = if with_body { body } else { &[] };
        stream.write_all(&[head.as_bytes(), body, after.as_bytes()].concat())
    }
}

type Handler = dyn FnMut(&Seen, usize) -> Reply + Send;

struct State {
    seen: Mutex<Vec<Seen>>,
    handler: Mutex<Box<Handler>>,
    stopped: AtomicBool,
}

pub struct Server {
    address: SocketAddr,
    state: Arc<State>,
}

impl Server {
    /// Gives the replies in order, and the last one from then on.
    pub fn script(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies: Vec<_> = replies.into_iter().collect();
        Self::start(move |_, index| replies[index.min(replies.len() - 1)].clone())
    }

    /// The handler gets each request and the number of those before it.
    pub fn start(handler: impl FnMut(&Seen, usize) -> Reply + Send + 'static) -> Self {
        Self::listen(ClosedPort::new(), handler)
    }

    pub fn listen(
        port: ClosedPort,
        handler: impl FnMut(&Seen, usize) -> Reply + Send + 'static,
    ) -> Self {
        let (address, listener) = (port.address(), port.listen());
        let handler = Mutex::new(Box::new(handler) as Box<Handler>);
        let state = Arc::new(State { seen: Mutex::default(), handler, stopped: false.into() });
        let shared = state.clone();
        thread::spawn(move || {
            let open = |_: &TcpStream| !shared.stopped.load(Ordering::SeqCst);
            for stream in listener.incoming().flatten().take_while(open) {
                let state = shared.clone();
                thread::spawn(move || serve(stream, &state));
            }
        });
        Self { address, state }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.seen.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.state.seen.lock().unwrap().len()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::SeqCst);
        let _wake_the_listener = TcpStream::connect(self.address);
    }
}

/// A port that refuses connections, and that no other test can take meanwhile.
pub struct ClosedPort(Socket);

impl ClosedPort {
    pub fn new() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }

    pub fn listen(self) -> TcpListener {
        self.0.listen(1024).unwrap();
        self.0.into()
    }
}

fn serve(mut stream: TcpStream, state: &State) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream.try_clone()?);
    loop {
        let request = read_request(&mut reader)?;
        let reply = {
            let mut seen = state.seen.lock().unwrap();
            seen.push(request.clone());
            state.handler.lock().unwrap()(&request, seen.len() - 1)
        };
        reply.write(&mut stream, request.method != "HEAD")?;
        match reply.end {
            End::KeepAlive if !matches!(reply.framing, Framing::UntilClose) => {}
            End::KeepAlive | End::Close => return Ok(()),
            End::Reset => return SockRef::from(&stream).set_linger(Some(Duration::ZERO)),
            End::Hang => return io::copy(&mut reader, &mut io::sink()).map(drop),
        }
    }
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    reader.lines().next().ok_or(io::ErrorKind::UnexpectedEof)?
}

pub fn read_head(reader: &mut impl BufRead) -> io::Result<Seen> {
    let line = read_line(reader)?;
    let mut words = line.split(' ').map(String::from);
    let (method, target) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
    let mut headers = Vec::new();
    while let Some((name, value)) = read_line(reader)?.split_once(':') {
        headers.push((name.to_ascii_lowercase(), value.trim().into()));
    }
    Ok(Seen { method, target, headers, body: Vec::new(), at: Instant::now() })
}

fn read_request(reader: &mut BufReader<TcpStream>) -> io::Result<Seen> {
    let mut request = read_head(reader)?;
    let mut length = request.header("content-length").map_or(0, |text| text.parse().unwrap());
    let chunked = request.header("transfer-encoding").is_some();
    loop {
        if chunked {
            length = u64::from_str_radix(&read_line(reader)?, 16).unwrap();
        }
        if reader.take(length).read_to_end(&mut request.body)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if chunked {
            read_line(reader)?;
        }
        if !chunked || length == 0 {
            return Ok(request);
        }
    }
}

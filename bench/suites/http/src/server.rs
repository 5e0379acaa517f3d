//! The server, which runs in a process of its own so that the clients' CPU time can be read.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;

use crate::Record;

pub const RECORDS: u64 = 200_000;
pub const DOWNLOAD_SIZE: u64 = 2 << 30;
const BLOCK: usize = 1 << 20;

pub struct Server {
    pub url: String,
    /// The server ends when its input closes.
    _process: Child,
}

impl Server {
    pub fn start() -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut process =
            command.arg("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut url = String::new();
        BufReader::new(process.stdout.take().expect("piped")).read_line(&mut url)?;
        Ok(Self { url: url.trim().into(), _process: process })
    }
}

pub fn run() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let small = response(&Record::new(1));
    let large = response(&(0..RECORDS).map(Record::new).collect::<Vec<_>>());
    println!("http://{}", listener.local_addr()?);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || serve(stream, small, large));
        }
    });
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}

fn response(value: &impl serde::Serialize) -> &'static [u8] {
    let json = serde_json::to_string(value).expect("records are JSON");
    let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length";
    format!("{head}: {}\r\n\r\n{json}", json.len()).leak().as_bytes()
}

fn serve(mut stream: TcpStream, small: &[u8], large: &[u8]) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::with_capacity(BLOCK, stream.try_clone()?);
    let (mut request, mut header) = (String::new(), String::new());
    while reader.read_line(&mut request)? > 0 {
        let mut length = 0;
        while reader.read_line(&mut header)? > 2 {
            if let Some(value) = header.strip_prefix("content-length:") {
                length = value.trim().parse().map_err(io::Error::other)?;
            }
            header.clear();
        }
        io::copy(&mut reader.by_ref().take(length), &mut io::sink())?;
        match request.split(' ').nth(1) {
            Some("/large") => stream.write_all(large)?,
            Some("/download") => {
                let head = "HTTP/1.1 200 OK\r\netag: \"1\"\r\ncontent-length";
                write!(stream, "{head}: {DOWNLOAD_SIZE}\r\n\r\n")?;
                (0..DOWNLOAD_SIZE / BLOCK as u64)
                    .try_for_each(|_| stream.write_all(&large[..BLOCK]))?;
            }
            _ => stream.write_all(small)?,
        }
        request.clear();
        header.clear();
    }
    Ok(())
}

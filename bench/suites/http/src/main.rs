//! The HTTP client and middleware beside bare reqwest, reqwest-retry and curl, on loopback.
//!
//! An argument runs only the rows whose name contains it.

mod download;
mod race;
mod server;

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{ACCEPT, HeaderValue};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use reqwest_retry::{RetryTransientMiddleware, policies::ExponentialBackoff};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::runtime::Runtime;
use undaunted_http::{Client, RetryMiddleware};

use race::{Contender, race};

#[derive(Serialize, Deserialize)]
struct Record {
    id: u64,
    name: String,
    price: f64,
    in_stock: bool,
}

impl Record {
    fn new(id: u64) -> Self {
        Self { id, name: format!("item number {id}"), price: id as f64 / 4.0, in_stock: id % 3 > 0 }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let filter = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve"] => return Ok(server::run()?),
        ["download", url, path] => {
            runtime.block_on(ours().build()?.get(url).download_to(path))?;
            return Ok(());
        }
        [filter] => filter,
        _ => "",
    };
    let server = server::Server::start()?;
    let bench = Bench::new(runtime, &server.url, filter)?;
    println!("{}", race::HEADER);
    bench.get::<Record>("small JSON, one at a time", "/small", (1, 250), 101);
    bench.get::<Record>("small JSON, 32 at a time", "/small", (32, 20), 101);
    bench.get::<Vec<Record>>("14 MB of JSON", "/large", (1, 1), 21);
    bench.blocking("small JSON, blocking")?;
    bench.upload_bytes("upload 1 KiB from memory", 1 << 10, 250, 51);
    bench.upload_bytes("upload 64 MiB from memory", 64 << 20, 1, 31);
    bench.upload_file("upload a 128 MiB file", 128 << 20)?;
    if "download 2 GiB to a file".contains(filter) {
        println!();
        download::compare(&server.url)?;
    }
    Ok(())
}

fn ours() -> undaunted_http::ClientBuilder {
    Client::builder().reqwest(|builder| builder.no_proxy())
}

struct Bench<'a> {
    runtime: Runtime,
    url: &'a str,
    filter: &'a str,
    bare: reqwest::Client,
    /// With the headers that ours sends, and the nearest thing to its idle timeout.
    alike: reqwest::Client,
    peer: ClientWithMiddleware,
    middleware: ClientWithMiddleware,
    ours: Client,
}

impl<'a> Bench<'a> {
    fn new(runtime: Runtime, url: &'a str, filter: &'a str) -> Result<Self, Box<dyn Error>> {
        let bare = || reqwest::Client::builder().no_proxy().build();
        let accept = [(ACCEPT, HeaderValue::from_static("application/json"))];
        let alike = reqwest::Client::builder().no_proxy().user_agent("undaunted/0.1.0");
        let alike = alike.default_headers(accept.into_iter().collect());
        let alike = alike.read_timeout(Duration::from_secs(60)).build()?;
        let backoff = ExponentialBackoff::builder().build_with_max_retries(3);
        let peer = RetryTransientMiddleware::new_with_policy(backoff);
        let peer = ClientBuilder::new(bare()?).with(peer).build();
        let middleware = ClientBuilder::new(bare()?).with(RetryMiddleware::new()).build();
        Ok(Self {
            runtime,
            url,
            filter,
            bare: bare()?,
            alike,
            peer,
            middleware,
            ours: ours().build()?,
        })
    }

    fn race(&self, work: &str, calls: usize, rounds: usize, contenders: &[Contender]) {
        if work.contains(self.filter) {
            race(work, calls, rounds, contenders);
        }
    }

    /// A round in which each of `workers` makes `each` calls.
    fn round<T>(&self, (workers, each): (usize, usize), call: impl AsyncFn() -> T) -> impl Fn() {
        move || {
            let worker = async |_| {
                for _ in 0..each {
                    std::hint::black_box(call().await);
                }
            };
            self.runtime.block_on(futures_util::future::join_all((0..workers).map(worker)));
        }
    }

    fn get<T: DeserializeOwned + Send>(
        &self,
        work: &str,
        path: &str,
        load: (usize, usize),
        rounds: usize,
    ) {
        let url = &format!("{}{path}", self.url);
        let layered =
            async |client: &ClientWithMiddleware| read::<T>(client.get(url).send().await).await;
        let contenders: [Contender; _] = [
            (
                "reqwest",
                &self.round(load, async || read::<T>(self.bare.get(url).send().await).await),
            ),
            (
                "reqwest, our headers and a timeout",
                &self.round(load, async || read::<T>(self.alike.get(url).send().await).await),
            ),
            ("reqwest-retry", &self.round(load, async || layered(&self.peer).await)),
            (
                "undaunted",
                &self.round(load, async || self.ours.get(url).send_json::<T>().await.unwrap()),
            ),
            ("undaunted middleware", &self.round(load, async || layered(&self.middleware).await)),
        ];
        self.race(work, load.0 * load.1, rounds, &contenders);
    }

    fn blocking(&self, work: &str) -> Result<(), Box<dyn Error>> {
        const CALLS: usize = 250;
        let url = &format!("{}/small", self.url);
        let bare = reqwest::blocking::Client::builder().no_proxy().build()?;
        let ours = undaunted_http::blocking::Client::builder().reqwest(|b| b.no_proxy()).build()?;
        let bare = || bare.get(url).send()?.error_for_status()?.json::<Record>();
        let ours = || ours.get(url).send_json::<Record>();
        let contenders: [Contender; _] = [
            ("reqwest", &|| (0..CALLS).for_each(|_| drop(bare().unwrap()))),
            ("undaunted", &|| (0..CALLS).for_each(|_| drop(ours().unwrap()))),
        ];
        self.race(work, CALLS, 51, &contenders);
        Ok(())
    }

    fn upload_bytes(&self, work: &str, size: usize, calls: usize, rounds: usize) {
        let (url, bytes, load) = (self.url, Bytes::from(vec![7; size]), (1, calls));
        let bare =
            async || read::<Record>(self.bare.put(url).body(bytes.clone()).send().await).await;
        let layered = async |client: &ClientWithMiddleware| {
            read::<Record>(client.put(url).body(bytes.clone()).send().await).await
        };
        let ours =
            async || self.ours.put(url).body(bytes.clone()).send_json::<Record>().await.unwrap();
        let contenders: [Contender; _] = [
            ("reqwest", &self.round(load, bare)),
            ("reqwest-retry", &self.round(load, async || layered(&self.peer).await)),
            ("undaunted", &self.round(load, ours)),
            ("undaunted middleware", &self.round(load, async || layered(&self.middleware).await)),
        ];
        self.race(work, calls, rounds, &contenders);
    }

    /// reqwest-retry has no row here: it refuses a streamed body.
    fn upload_file(&self, work: &str, size: usize) -> Result<(), Box<dyn Error>> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, vec![7; size])?;
        let bare = async || {
            let request = self.bare.put(self.url).header("content-length", size);
            read::<Record>(request.body(tokio::fs::File::open(&file).await.unwrap()).send().await)
                .await
        };
        let ours =
            async || self.ours.put(self.url).file(file.path()).send_json::<Record>().await.unwrap();
        let (bare, ours) = (self.round((1, 1), bare), self.round((1, 1), ours));
        self.race(work, 1, 5, &[("reqwest", &bare), ("undaunted", &ours)]);
        Ok(())
    }
}

async fn read<T: DeserializeOwned>(sent: Result<reqwest::Response, impl Error>) -> T {
    sent.unwrap().error_for_status().unwrap().json().await.unwrap()
}

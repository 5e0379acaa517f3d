//! The flags of `undaunted fetch`, and the request that they describe.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueHint;
use undaunted::Policy;
use undaunted_http::http::Method;
use undaunted_http::{Body, Client, ClientBuilder, RequestBuilder};

use crate::circuit::CircuitArgs;
use crate::exit::{Context, Failure};
use crate::policy_args::{Base, PolicyArgs, duration};

const AFTER_HELP: &str = "\
By default there are 5 attempts, with jittered waits that triple from 250ms up to 10s,
on top of any wait that the server asks for. Redirects are followed, and a download
that breaks is resumed. A POST or PATCH that may have been applied is repeated only
with --idempotency-key or --idempotent.

Exit codes:
  0    a 2xx answer arrived whole
  1    any other answer, or none
  75   --circuit is open, and nothing was sent
  124  the last attempt timed out
  125  a bad flag, URL or file, or the output could not be written

Examples:
  undaunted fetch https://example.com/big.iso -o big.iso
  undaunted fetch -H \"Authorization: Bearer $TOKEN\" https://api.example.com/users | jq .
  undaunted fetch --json @order.json --idempotency-key order-17 https://api.example.com/orders
  undaunted fetch --forever --deadline 2min http://localhost:8080/health";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The http:// or https:// URL
    #[arg(value_hint = ValueHint::Url)]
    url: String,

    /// The method [default: GET, or POST with a body]
    #[arg(short = 'X', long, value_name = "METHOD", value_parser = method)]
    request: Option<Method>,

    /// Add the header 'Name: value', or those in @FILE, one a line
    #[arg(short = 'H', long, value_name = "HEADER")]
    header: Vec<String>,

    /// Send this body, or the bytes of @FILE, or of stdin for @-; several are joined with &
    #[arg(short, long, value_name = "DATA", alias = "data-binary", allow_hyphen_values = true)]
    data: Vec<OsString>,

    /// Like --data, with the headers for JSON
    #[arg(long, value_name = "DATA", conflicts_with = "data", allow_hyphen_values = true)]
    json: Option<OsString>,

    /// Save the body to FILE, which is replaced only when the body is whole
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,

    /// Send this Idempotency-Key, and so allow a POST or PATCH to be repeated
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,

    /// The request is safe to repeat, whatever its method
    #[arg(long)]
    idempotent: bool,

    /// Give up on a connection that is not ready after this long
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = limit)]
    connect_timeout: Duration,

    /// Give up on an attempt in which no byte has moved for this long
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = limit)]
    idle_timeout: Duration,

    /// Give up if the server asks for a longer wait than this [default: 2min]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_hint: Option<Duration>,

    /// Print only the final error
    #[arg(short, long, short_alias = 's', alias = "silent")]
    pub quiet: bool,

    /// What curl's -f, -L and -S ask for is always so here.
    #[arg(short = 'f', short_aliases = ['L', 'S'], hide = true, action = clap::ArgAction::Count)]
    #[arg(long = "fail", aliases = ["location", "show-error"])]
    _curl_habits: u8,

    #[command(flatten)]
    policy: PolicyArgs,

    #[command(flatten)]
    pub circuit: CircuitArgs,
}

fn method(text: &str) -> Result<Method, &'static str> {
    text.to_ascii_uppercase().parse().map_err(|_| "a method is one word, such as PUT")
}

fn limit(text: &str) -> Result<Duration, String> {
    let limit = duration(text).map_err(|bad| bad.to_string())?;
    if limit.is_zero() { Err("must be above zero".into()) } else { Ok(limit) }
}

impl Args {
    /// The file to save to. `None` is stdout.
    pub fn output(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != "-")
    }

    pub fn request(&self) -> Result<RequestBuilder, Failure> {
        let (policy, headers, body) = (self.policy()?, self.headers()?, self.body()?);
        let client = || self.client(policy.clone(), body.is_some());
        let built = client().build();
        // A slim container has no root certificates, and needs none to reach a plain HTTP service.
        #[cfg(feature = "rustls")]
        let built = match built {
            Err(_) if self.url.to_ascii_lowercase().starts_with("http://") => {
                client().reqwest(|builder| builder.tls_certs_only([])).build()
            }
            built => built,
        };
        let implied = if body.is_some() { Method::POST } else { Method::GET };
        let client = built.map_err(super::own_failure)?;
        let mut request = client.request(self.request.clone().unwrap_or(implied), &self.url);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        if let Some(key) = &self.idempotency_key {
            request = request.idempotency_key(key);
        }
        let request = request.body(body.unwrap_or_default());
        Ok(if self.idempotent { request.idempotent() } else { request })
    }

    /// As the client's headers, the ones that a body implies give way to any that -H names.
    fn client(&self, policy: Policy, has_body: bool) -> ClientBuilder {
        let client = Client::builder().policy(policy).no_decompression();
        let client = client.connect_timeout(self.connect_timeout).idle_timeout(self.idle_timeout);
        if self.json.is_some() {
            client.header("content-type", "application/json").header("accept", "application/json")
        } else if has_body {
            client.header("content-type", "application/x-www-form-urlencoded")
        } else {
            client
        }
    }

    /// The HTTP client's schedule without its guard, which judges a service by many calls. Given
    /// only one, it would merely cut `--attempts 20` short.
    fn policy(&self) -> Result<Policy, Failure> {
        let policy = self.policy.policy(Base::Guarded)?.budget(None).breaker(None).pacer(None);
        Ok(self.max_hint.into_iter().fold(policy, Policy::max_hint))
    }

    fn headers(&self) -> Result<Vec<(String, String)>, Failure> {
        let mut lines = Vec::new();
        for header in &self.header {
            let Some(path) = header.strip_prefix('@') else {
                lines.push(header.clone());
                continue;
            };
            let bytes = read(Path::new(path))?;
            let text = io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(&bytes[..]));
            let text = text.context(format_args!("cannot read {path}"))?;
            let filled =
                text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
            lines.extend(filled.map(String::from));
        }
        // The line is not quoted, since it may be a credential.
        let split = |line: String| match line.split_once(':') {
            Some((name, value)) => Ok((name.into(), value.into())),
            None => Err(Failure::new("a header has no colon; write -H 'Name: value'")),
        };
        lines.into_iter().map(split).collect()
    }

    fn body(&self) -> Result<Option<Body>, Failure> {
        let pieces: Vec<_> = self.data.iter().chain(&self.json).map(Piece::of).collect();
        if let [Piece::File(path)] = &pieces[..]
            && *path != Path::new("-")
            && path.is_file()
        {
            return Ok(Some(Body::file(path)));
        }
        // A pipe is read to its end now, so that every attempt can send the same bytes.
        let bytes = pieces.iter().map(|piece| match piece {
            Piece::Text(text) => Ok(text.to_vec()),
            Piece::File(path) => read(path),
        });
        let bytes = bytes.collect::<Result<Vec<_>, _>>()?;
        Ok((!bytes.is_empty()).then(|| bytes.join(&b'&').into()))
    }
}

enum Piece<'a> {
    Text(&'a [u8]),
    File(PathBuf),
}

impl<'a> Piece<'a> {
    fn of(argument: &'a OsString) -> Self {
        match argument.to_string_lossy().strip_prefix('@') {
            Some(path) => Self::File(path.into()),
            None => Self::Text(argument.as_encoded_bytes()),
        }
    }
}

/// Reads a file, or stdin for `-`.
fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    if path != "-" {
        return fs::read(path).context(format_args!("cannot read {}", path.display()));
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).context("cannot read stdin")?;
    Ok(bytes)
}

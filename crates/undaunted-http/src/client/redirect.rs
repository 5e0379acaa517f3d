//! The request that follows a redirect: RFC 9110, section 15.4.

use http::header::{self, HeaderMap};
use http::{Method, StatusCode};
use url::Url;

use super::hop::Message;
use super::{Body, Error, Failure, address, secrets};

pub(crate) fn is_redirect(status: StatusCode, headers: &HeaderMap) -> bool {
    matches!(status.as_u16(), 301 | 302 | 303 | 307 | 308) && headers.contains_key(header::LOCATION)
}

/// What a call remembers of the request that the user made, while its message changes.
pub(crate) struct Trail {
    pub(crate) origin: String,
    method: Method,
    repeatable: bool,
    /// The first hop, if it was a `GET` that can be made again.
    start: Option<(Url, HeaderMap)>,
    redirected: bool,
    redirects: u32,
}

impl Trail {
    #[cold]
    pub(crate) fn new(first: &Message, repeatable: bool) -> Self {
        let (origin, method) = (address::origin(&first.url).into_owned(), first.method.clone());
        let is_plain_get = method == Method::GET && first.body.length() == Some(0);
        let start = is_plain_get.then(|| (first.url.clone(), first.headers.clone()));
        Self { origin, method, repeatable, start, redirected: false, redirects: 0 }
    }

    pub(crate) fn can_rewind(&self) -> bool {
        self.redirects > 0 && self.start.is_some()
    }

    /// Turns `message` back into the first hop.
    pub(crate) fn rewind(&mut self, message: &mut Message) {
        (message.url, message.headers) = self.start.clone().expect("`can_rewind` was asked");
        self.redirects = 0;
    }

    /// Turns `message` into the one that follows the redirect `head`.
    #[cold]
    pub(crate) fn follow(
        &mut self,
        message: &mut Message,
        mut head: Failure,
        most: u32,
        attempts: u32,
    ) -> Result<(), Error> {
        let status = head.status().expect("a redirect has a status");
        let followed = if self.redirects < most {
            (self.redirects, self.redirected) = (self.redirects + 1, true);
            retarget(message, status, head.headers()).map_err(String::from)
        } else {
            Err(format!("that would be more than {most} redirects"))
        };
        followed.map_err(|why| {
            head.0.message = format!("{status} was not followed, as {why}");
            Error::after_answer(head, attempts)
        })
    }

    /// Whoever sent a redirect had the request and may have acted on it, whatever became of the
    /// last hop.
    pub(crate) fn explain(&self, error: Error, last_hop_in_doubt: bool) -> Error {
        error.in_doubt(last_hop_in_doubt || self.redirected, &self.method, self.repeatable)
    }
}

fn retarget(
    message: &mut Message,
    status: StatusCode,
    headers: &HeaderMap,
) -> Result<(), &'static str> {
    let url = location(&message.url, headers).ok_or("its `Location` is not an HTTP URL")?;
    let becomes_get = match status.as_u16() {
        301 | 302 => message.method == Method::POST,
        303 => message.method != Method::HEAD,
        _ => false,
    };
    if becomes_get {
        (message.method, message.body) = (Method::GET, Body::default());
        retain(&mut message.headers, |name| {
            !name.as_str().starts_with("content-") && name != header::TRANSFER_ENCODING
        });
    } else if message.body.is_one_shot() {
        return Err("the request body can be sent only once");
    }
    if address::origin(&url) != address::origin(&message.url) {
        retain(&mut message.headers, secrets::is_public);
        // The caller vouched for the server they named, perhaps because of a header now gone.
        message.marked_idempotent = false;
    }
    message.url = url;
    Ok(())
}

fn location(from: &Url, headers: &HeaderMap) -> Option<Url> {
    let text = std::str::from_utf8(headers.get(header::LOCATION)?.as_bytes()).ok()?;
    let mut url = from.join(text).ok().filter(address::is_http)?;
    address::take_userinfo(&mut url);
    Some(url)
}

fn retain(headers: &mut HeaderMap, keep: impl Fn(&header::HeaderName) -> bool) {
    let kept = headers.iter().filter(|(name, _)| keep(name));
    *headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
}

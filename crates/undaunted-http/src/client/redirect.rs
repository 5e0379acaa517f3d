//! The request that follows a redirect: RFC 9110, section 15.4.

use http::header::{self, HeaderMap};
use http::{Method, StatusCode};
use url::Url;

use super::hop::Message;
use super::{Body, Failure, address, secrets};

pub(crate) fn is_redirect(status: StatusCode, headers: &HeaderMap) -> bool {
    matches!(status.as_u16(), 301 | 302 | 303 | 307 | 308) && headers.contains_key(header::LOCATION)
}

/// Turns `message` into the next one, or says in `head` why the redirect cannot be followed.
pub(crate) fn follow(
    message: &mut Message,
    mut head: Failure,
    so_far: u32,
    most: u32,
) -> Result<(), Failure> {
    let status = head.status().expect("a redirect has a status");
    let followed = if so_far < most {
        retarget(message, status, head.headers()).map_err(String::from)
    } else {
        Err(format!("that would be more than {most} redirects"))
    };
    followed.map_err(|why| {
        head.0.message = format!("{status} was not followed, as {why}");
        head
    })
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

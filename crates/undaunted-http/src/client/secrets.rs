//! Keeping credentials away from other hosts, and out of messages.

use std::cmp::Reverse;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{self, HeaderMap, HeaderName};
use url::Url;

/// The headers that are known to hold no credential. Any other might: `x-api-key` does.
pub(crate) fn is_public(name: &HeaderName) -> bool {
    matches!(
        *name,
        header::ACCEPT
            | header::ACCEPT_CHARSET
            | header::ACCEPT_ENCODING
            | header::ACCEPT_LANGUAGE
            | header::CACHE_CONTROL
            | header::CONTENT_ENCODING
            | header::CONTENT_LANGUAGE
            | header::CONTENT_LENGTH
            | header::CONTENT_TYPE
            | header::IF_MATCH
            | header::IF_MODIFIED_SINCE
            | header::IF_NONE_MATCH
            | header::IF_RANGE
            | header::IF_UNMODIFIED_SINCE
            | header::RANGE
            | header::USER_AGENT
    )
}

/// Shorter values, such as the `2` of `page=2`, would blot out half of an explanation.
const SHORTEST_SECRET: usize = 4;
const EXCERPT_CHARS: usize = 300;

/// An error body as text that is safe to print. Servers like to quote the request that they reject,
/// so its query values and private headers are blotted out.
pub(crate) fn explanation(body: &[u8], url: &Url, headers: &HeaderMap) -> String {
    let mut text = String::from_utf8_lossy(body).into_owned();
    // First, or it would join up a secret that came as UTF-16.
    text.retain(|c| !c.is_control() || matches!(c, '\n' | '\t'));
    let mut secrets = secrets(url, headers);
    // As some JSON encoders write them.
    secrets.extend(secrets.clone().iter().map(|secret| secret.replace('/', "\\/")));
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    for secret in secrets.iter().filter(|secret| secret.len() >= SHORTEST_SECRET) {
        text = text.replace(secret, "***");
    }
    text.trim().into()
}

/// What serde found wrong, without the value that it may quote from the body.
pub(crate) fn json_mistake(error: &serde_json::Error) -> String {
    let mut text = error.to_string();
    // Before "expected", backticks hold a value. Elsewhere they hold the name of a field.
    let (end, quotes) = match text.rfind(", expected ") {
        Some(end) => (end, &['"', '`'][..]),
        None => (text.len(), &['"'][..]),
    };
    if let (Some(first), Some(last)) = (text[..end].find(quotes), text[..end].rfind(quotes)) {
        text.replace_range(first..=last, "\"…\"");
    }
    excerpt(&text.replace(char::is_control, " "))
}

/// The start of an explanation, on one line.
pub(crate) fn excerpt(explanation: &str) -> String {
    let words = explanation.split_whitespace();
    let mut line = words.take(EXCERPT_CHARS).collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(EXCERPT_CHARS) {
        line.replace_range(end.., "…");
    }
    line
}

fn secrets(url: &Url, headers: &HeaderMap) -> Vec<String> {
    let pairs = url.query().unwrap_or("").split('&');
    let mut found: Vec<String> =
        pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value).into()).collect();
    found.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
    for (name, value) in headers.iter().filter(|(name, _)| !is_public(name)) {
        let value = String::from_utf8_lossy(value.as_bytes());
        if name == header::COOKIE {
            found.extend(value.split(';').filter_map(|c| Some(c.split_once('=')?.1.into())));
        } else if let Some((_scheme, credential)) = value.split_once(' ') {
            let userinfo = BASE64_STANDARD.decode(credential).unwrap_or_default();
            found.extend(String::from_utf8_lossy(&userinfo).splitn(2, ':').map(String::from));
            found.push(credential.into());
        }
        found.push(value.into_owned());
    }
    found
}

//! Turning users' text into headers. No message quotes the text, which may be a credential.

use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

/// Space around a value is not part of it, and a token read from a file ends in a line break.
pub(crate) fn parse(name: &str, value: &[u8]) -> Result<(HeaderName, HeaderValue), String> {
    let name = HeaderName::try_from(name.trim()).map_err(|_| "a header's name is not valid")?;
    let mut value = HeaderValue::from_bytes(value.trim_ascii())
        .map_err(|_| format!("the header `{name}` has a line break or a control character"))?;
    value.set_sensitive(name == AUTHORIZATION);
    Ok((name, value))
}

pub(crate) fn append(headers: &mut HeaderMap, name: &str, value: &[u8]) -> Result<(), String> {
    let (name, value) = parse(name, value)?;
    headers.try_append(name, value).map(drop).map_err(|_| "there are too many headers".into())
}

pub(crate) fn set_bearer(headers: &mut HeaderMap, token: &str) -> Result<(), String> {
    let (name, value) = parse("authorization", format!("Bearer {}", token.trim()).as_bytes())?;
    headers.insert(name, value);
    Ok(())
}

pub(crate) fn set_basic(headers: &mut HeaderMap, user: &str, password: &str) -> Result<(), String> {
    if user.contains(':') {
        return Err("a user name for basic authentication cannot have a colon".into());
    }
    headers.insert(AUTHORIZATION, basic(format!("{user}:{password}").as_bytes()));
    Ok(())
}

/// The `Authorization` value for `user:password`.
pub(crate) fn basic(userinfo: &[u8]) -> HeaderValue {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let text = format!("Basic {}", BASE64_STANDARD.encode(userinfo));
    parse("authorization", text.as_bytes()).expect("Base64 is valid in a header").1
}

/// Adds the headers of `defaults` whose names `headers` lacks.
pub(crate) fn fill(headers: &mut HeaderMap, defaults: &HeaderMap) {
    for name in defaults.keys() {
        if !headers.contains_key(name) {
            headers
                .extend(defaults.get_all(name).iter().map(|value| (name.clone(), value.clone())));
        }
    }
}

//! Errors that are safe to print.

use std::fmt;

use redis::{ErrorKind, RedisError};

/// A bad setting, or a store that could not be used. It never holds a password.
#[derive(Clone, Debug)]
pub struct Error(String);

impl Error {
    /// `message` must not quote a URL.
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    /// A failed command. The cause is kept as text, since its fields are not checked for secrets.
    pub(crate) fn command(address: impl fmt::Display, cause: &RedisError) -> Self {
        if cause.is_timeout() {
            Self(format!("Redis at {address} did not answer in time"))
        } else if cause.code() == Some("NOAUTH") {
            Self(format!("Redis at {address} needs a password, and the URL has none"))
        } else {
            Self(format!("cannot use Redis at {address}: {cause}"))
        }
    }

    /// A failed handshake. A server may quote the login that it refuses, so its words are left out.
    pub(crate) fn handshake(address: impl fmt::Display, cause: &RedisError) -> Self {
        let says = |words| cause.detail().is_some_and(|text| text.contains(words));
        match (cause.kind(), cause.code()) {
            _ if says("max number of clients") => {
                Self(format!("Redis at {address} has as many clients as its `maxclients` allows"))
            }
            (ErrorKind::AuthenticationFailed, _) | (_, Some("WRONGPASS")) => {
                Self(format!("Redis at {address} refused the user name or password"))
            }
            (_, Some(_)) if says("unknown command") => Self(format!(
                "Redis at {address} has no HELLO command; it needs version 6 or later"
            )),
            _ => Self::command(address, cause),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

#[test]
fn a_full_server_is_not_taken_for_a_wrong_password() {
    let detail = "max number of clients reached".to_owned();
    let cause = RedisError::from((ErrorKind::AuthenticationFailed, "failed", detail));
    assert!(Error::handshake("cache", &cause).to_string().contains("`maxclients`"));
}

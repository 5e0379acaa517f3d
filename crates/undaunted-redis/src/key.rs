//! The names of keys and channels.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Error;

const LONGEST_NAME: usize = 256;

/// Braces would move the hash tag, and `*`, `?` and `[` would act in a key pattern.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':').remove(b'/');

/// `prefix:kind:{name}`, where `kind` ends with its format's version, as in `fleet:v1`.
///
/// The braces make the name alone choose the key's slot in a Redis Cluster.
pub(crate) fn key(prefix: &str, kind: &str, name: &str) -> Result<String, Error> {
    if name.is_empty() || name.len() > LONGEST_NAME {
        let length = name.len();
        return Err(Error::new(format_args!(
            "a circuit's name must have 1 to {LONGEST_NAME} bytes, not {length}"
        )));
    }
    let [prefix, name] = [prefix, name].map(|text| utf8_percent_encode(text, ESCAPED));
    Ok(format!("{prefix}:{kind}:{{{name}}}"))
}

#[cfg(test)]
mod tests {
    use super::key;

    #[test]
    fn a_name_stays_text() {
        let key = |prefix, name| key(prefix, "fleet:v1", name).unwrap();
        assert_eq!(key("undaunted", "pay-api"), "undaunted:fleet:v1:{pay-api}");
        assert_eq!(key("a{b}", "}* %\n"), "a%7Bb%7D:fleet:v1:{%7D%2A%20%25%0A}");
    }

    #[test]
    fn a_name_is_neither_empty_nor_huge() {
        assert!(key("p", "k", "").is_err());
        assert!(key("p", "k", &"x".repeat(256)).is_ok());
        assert!(key("p", "k", &"x".repeat(257)).is_err());
    }
}

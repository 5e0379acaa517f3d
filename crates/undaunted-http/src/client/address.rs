//! Building a request's URL so that users' text cannot steer it, and printing it without secrets.

use std::borrow::Cow;
use std::sync::OnceLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::{Position, Url};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Turns the text that names a request into its URL.
#[derive(Default)]
pub(crate) struct Resolver {
    pub(crate) base: Option<Url>,
    /// The root of the first origin that was called. The host is the costly part of a URL to parse.
    first_root: OnceLock<Url>,
}

impl Resolver {
    pub(crate) fn resolve(&self, text: &str) -> Result<Url, String> {
        if let Some(base) = &self.base {
            return join(base, text);
        }
        if let Some(root) = self.first_root.get()
            && let Some(rest) = text.strip_prefix(root.as_str())
            && rest.bytes().next().is_none_or(|first| first.is_ascii_alphanumeric())
            && let Ok(url) = root.join(&text[root.as_str().len() - 1..])
        {
            return Ok(url);
        }
        let hint = if text.starts_with('/') { "; a path alone needs a base URL" } else { "" };
        let url = parse(text).map_err(|problem| problem + hint)?;
        self.first_root.get_or_init(|| Url::parse(&origin(&url)).expect("an origin is a URL"));
        Ok(url)
    }
}

/// Parses a whole URL. No message quotes it, since it may hold a secret.
pub(crate) fn parse(text: &str) -> Result<Url, String> {
    const NO_SCHEME: &str = "the URL must start with http:// or https://";
    match Url::parse(text) {
        Ok(url) if is_http(&url) => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(NO_SCHEME.into()),
        Err(error) => Err(format!("the URL is not valid: {error}")),
    }
}

pub(crate) fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// The URL of `target` under `base`: a path with an optional query, or a whole URL (a link to the
/// next page, say) that lies under the base already.
fn join(base: &Url, target: &str) -> Result<Url, String> {
    let starts_with = |scheme: &str| {
        target.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    };
    let root = base.path().trim_end_matches('/');
    if starts_with("http://") || starts_with("https://") {
        let url = parse(target)?;
        let rest =
            url.path().strip_prefix(root).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        return match rest {
            Some(rest) if url.origin() == base.origin() => check_path(rest).map(|_| ()),
            _ => Err("the URL is outside the base URL; use a client without one for it".into()),
        }
        .map(|()| url);
    }
    let target = target.split_once('#').map_or(target, |(before, _fragment)| before);
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut url = base.clone();
    if !path.is_empty() {
        url.set_path(&[root, "/", check_path(path)?].concat());
    }
    push_query(&mut url, query);
    Ok(url)
}

/// Adds one path segment, escaped.
pub(crate) fn push_segment(url: &mut Url, segment: &str) -> Result<(), String> {
    if segment.is_empty() {
        return Err(EMPTY_SEGMENT.into());
    }
    check_dots(segment)?;
    let parent = url.path().trim_end_matches('/');
    url.set_path(&format!("{parent}/{}", utf8_percent_encode(segment, ESCAPED)));
    Ok(())
}

/// Adds pairs that are escaped already.
pub(crate) fn push_query(url: &mut Url, pairs: &str) {
    match url.query() {
        _ if pairs.is_empty() => {}
        None | Some("") => url.set_query(Some(pairs)),
        Some(earlier) => url.set_query(Some(&format!("{earlier}&{pairs}"))),
    }
}

const EMPTY_SEGMENT: &str = "the path has an empty segment";

/// Returns the path without its leading slash.
fn check_path(path: &str) -> Result<&str, String> {
    if path.contains("//") {
        return Err(EMPTY_SEGMENT.into());
    }
    // The URL parser would turn a backslash into a slash, and drop tabs and line breaks.
    if path.contains(|c: char| c == '\\' || c.is_ascii_control()) {
        return Err("the path has a backslash or a control character".into());
    }
    check_dots(path)?;
    Ok(path.strip_prefix('/').unwrap_or(path))
}

/// Looks at the decoded text, because many servers decode a path before they resolve its dots.
fn check_dots(path: &str) -> Result<(), String> {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    if decoded.split(['/', '\\']).any(|segment| matches!(segment, "." | "..")) {
        return Err("the path has a `.` or `..` segment".into());
    }
    Ok(())
}

/// Removes the user name and password from a URL and returns them, decoded, as `user:password`.
pub(crate) fn take_userinfo(url: &mut Url) -> Option<Vec<u8>> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let userinfo = format!("{}:{}", url.username(), url.password().unwrap_or(""));
    // These fail only for a URL without a host, which has no userinfo either.
    let _ = (url.set_password(None), url.set_username(""));
    Some(percent_decode_str(&userinfo).collect())
}

/// Scheme, host and port, as in `https://example.com:8443`.
pub(crate) fn origin(url: &Url) -> Cow<'_, str> {
    match &url[Position::BeforeUsername..Position::BeforeHost] {
        "" => url[..Position::BeforePath].into(),
        _ => url.origin().ascii_serialization().into(),
    }
}

/// The URL without userinfo, query and fragment.
pub(crate) fn redacted(url: &Url) -> String {
    format!("{}{}", origin(url), url.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(base: &str, target: &str) -> Result<String, String> {
        join(&parse(base).unwrap(), target).map(String::from)
    }

    #[test]
    fn the_base_path_is_kept_for_every_slash_combination() {
        for base in ["https://h/api", "https://h/api/"] {
            for path in ["users", "/users"] {
                assert_eq!(joined(base, path).unwrap(), "https://h/api/users");
            }
            assert_eq!(joined(base, "").unwrap(), base);
            assert_eq!(joined(base, "users/").unwrap(), "https://h/api/users/");
        }
        assert_eq!(joined("https://h", "a:b/c d").unwrap(), "https://h/a:b/c%20d");
        assert_eq!(joined("https://h", "@other/x").unwrap(), "https://h/@other/x");
    }

    #[test]
    fn queries_of_base_and_path_are_both_kept() {
        assert_eq!(joined("https://h/a?v=1", "b?c=//..#d").unwrap(), "https://h/a/b?v=1&c=//..");
    }

    #[test]
    fn a_whole_url_must_lie_under_the_base() {
        let next = "https://h/api/users?page=2";
        assert_eq!(joined("https://h/api/", next).unwrap(), next);
        for outside in [
            "https://other/api/users",
            "http://h/api/users",
            "HTTPS://h:444/api",
            "https://h/api2",
            "https://h/api/../admin",
            "https://h/api/..%2fadmin",
            "https://h@other/api",
        ] {
            assert!(joined("https://h/api", outside).is_err(), "{outside}");
        }
    }

    #[test]
    fn paths_that_could_leave_the_base_are_refused() {
        let paths = ["..", "a/../..", "./a", "%2e%2E/a", ".%2e", "..%2Fa", "..%5ca", "..\\a"];
        for path in paths.into_iter().chain([".\t.", "a//b", "//other/a", "ftp://other/a"]) {
            assert!(joined("https://h/api", path).is_err(), "{path}");
        }
    }

    #[test]
    fn a_known_origin_gives_the_same_url_as_the_parser() {
        let (resolver, mut random) = (Resolver::default(), fastrand::Rng::with_seed(1));
        resolver.resolve("https://me:secret@h/first?a").unwrap();
        let pieces =
            ["/", "/", "\\", "a", "a", "..", ".", "?", "#", "@", ":", "\t", " ", "%2e", "é"];
        for _ in 0..5000 {
            let rest: String = (0..random.usize(..7)).flat_map(|_| random.choice(pieces)).collect();
            let text = format!("https://h{rest}");
            assert_eq!(resolver.resolve(&text), parse(&text), "{text:?}");
        }
    }

    #[test]
    fn a_segment_stays_one_segment() {
        let mut url = parse("https://h/users/?a=1").unwrap();
        push_segment(&mut url, "a/b?c#d %41\té").unwrap();
        assert_eq!(url.as_str(), "https://h/users/a%2Fb%3Fc%23d%20%2541%09%C3%A9?a=1");
        for refused in ["", ".", "..", "%2e", "%2E%2e", "../a"] {
            assert!(push_segment(&mut url, refused).is_err(), "{refused}");
        }
    }
}

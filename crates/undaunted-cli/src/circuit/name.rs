//! A circuit's name.

use std::fmt;

use crate::exit::Failure;

/// With every byte escaped, this still fits in a file name of 255.
const LONGEST: usize = 80;

/// Any short text, trimmed and in lower case, so that every file system tells the same names apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

impl Name {
    /// Its errors do not quote the text, which may be a misplaced secret.
    pub fn new(text: &str) -> Result<Self, Failure> {
        let name = text.trim_start_matches('\u{feff}').trim().to_lowercase();
        let problem = match name.len() {
            0 => "cannot be empty".to_owned(),
            _ if crate::login::find(&name).is_some() => {
                "cannot be a URL with a login; a Redis URL goes after --store".to_owned()
            }
            _ if name.contains(char::is_control) => "cannot hold control characters".to_owned(),
            1..=LONGEST => return Ok(Self(name)),
            length => format!("can have at most {LONGEST} bytes, not {length}"),
        };
        Err(Failure::new(format_args!("a circuit's name {problem}")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "circuit {:?}", self.0)
    }
}

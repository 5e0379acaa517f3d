//! `multipart/form-data`, written here because reqwest's form can be sent only once and draws a new
//! boundary each time, whereas a repeated request must be the same bytes.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use super::Body;

/// A `multipart/form-data` body that is the same bytes on every attempt.
///
/// ```
/// let form = undaunted_http::Multipart::new()
///     .text("title", "Quarterly report")
///     .file("attachment", "report.pdf")
///     .part("notes", "notes.txt", "text/plain", "Nothing to add.");
/// ```
#[derive(Debug)]
pub struct Multipart {
    boundary: String,
    body: Body,
}

impl Multipart {
    /// An empty form.
    pub fn new() -> Self {
        // Keyed by the system's randomness, so that no field's author can guess the boundary.
        let random = |half| RandomState::new().hash_one(half);
        Self { boundary: format!("{:016x}{:016x}", random(0), random(1)), body: Body::default() }
    }

    /// Adds a text field.
    #[must_use]
    pub fn text(self, name: &str, value: impl Into<String>) -> Self {
        self.push(name, "", value.into().into())
    }

    /// Adds a file under its own name, with the media type that its extension suggests.
    #[must_use]
    pub fn file(self, name: &str, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let media_type = mime_guess::from_path(&path).first_or_octet_stream();
        self.part(name, &file_name, media_type.as_ref(), Body::file(path))
    }

    /// Adds a file whose name, media type and contents are given.
    #[must_use]
    pub fn part(
        self,
        name: &str,
        file_name: &str,
        media_type: &str,
        contents: impl Into<Body>,
    ) -> Self {
        let (file_name, media_type) = (quoted(file_name), one_line(media_type));
        let more = format!("; filename={file_name}\r\nContent-Type: {media_type}");
        self.push(name, &more, contents.into())
    }

    fn push(mut self, name: &str, more: &str, contents: Body) -> Self {
        let (boundary, name) = (&self.boundary, quoted(name));
        self.body.append(format!(
            "--{boundary}\r\nContent-Disposition: form-data; name={name}{more}\r\n\r\n"
        ));
        self.body.append(contents);
        self.body.append("\r\n");
        self
    }

    /// The content type and the body.
    pub(crate) fn finish(mut self) -> (String, Body) {
        self.body.append(format!("--{}--\r\n", self.boundary));
        (format!("multipart/form-data; boundary={}", self.boundary), self.body)
    }
}

impl Default for Multipart {
    fn default() -> Self {
        Self::new()
    }
}

/// Escapes as browsers do, and the backslash too, which most servers read as an escape.
fn quoted(text: &str) -> String {
    format!("\"{}\"", one_line(text).replace('\\', "\\\\").replace('"', "%22"))
}

fn one_line(text: &str) -> String {
    text.replace('\r', "%0D").replace('\n', "%0A")
}

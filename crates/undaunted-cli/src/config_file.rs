//! Reads `--config FILE`, and says where in it a mistake is.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use undaunted::{BadSetting, Config};

use crate::exit::{Context, Failure};

const LARGEST: u64 = 1 << 20;

/// Reads the settings file given to `flag`: UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(flag: &str, path: &Path) -> Result<String, Failure> {
    let mut text = String::new();
    let decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    File::open(path)
        .and_then(|file| decoder.build(file).take(LARGEST + 1).read_to_string(&mut text))
        .context(format_args!("cannot read {flag} {}", path.display()))?;
    let problem = if text.len() as u64 > LARGEST {
        "a settings file may be at most 1 MiB"
    } else if text.trim().is_empty() {
        // As a failed export leaves it. The defaults may retry what the real file forbids.
        "the file is empty; to use the defaults, leave the flag out"
    } else {
        return Ok(text);
    };
    Err(problem).context(path.display())
}

pub struct ConfigFile<'a> {
    path: &'a Path,
    format: Format,
    text: String,
}

enum Format {
    Toml,
    Json,
    Yaml,
}

impl<'a> ConfigFile<'a> {
    pub fn read(path: &'a Path) -> Result<Self, Failure> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let format = match extension.to_str() {
            Some("json") => Format::Json,
            Some("yaml" | "yml") => Format::Yaml,
            _ => Format::Toml,
        };
        Ok(Self { path, format, text: read_text("--config", path)? })
    }

    pub fn parse(&self) -> Result<Config, Failure> {
        match self.format {
            Format::Toml => {
                let document = toml::Deserializer::parse(&self.text)
                    .map_err(|error| self.failure(error.to_string().trim_end()))?;
                serde_path_to_error::deserialize(document).map_err(|error| {
                    self.failure(format_args!("{}: {}", error.path(), self.one_line(error.inner())))
                })
            }
            Format::Json => {
                let mut document = serde_json::Deserializer::from_str(&self.text);
                let config =
                    serde_path_to_error::deserialize(&mut document).context(self.path.display())?;
                document.end().map(|()| config).context(self.path.display())
            }
            Format::Yaml => serde_norway::from_str(&self.text).context(self.path.display()),
        }
    }

    /// The refusal with its line, if the key is in this file.
    pub fn blame(&self, bad: &BadSetting) -> Option<Failure> {
        let text = &self.text;
        Some(self.failure(match self.format {
            Format::Toml => self.one_line(&bad.locate(toml::Deserializer::parse(text).ok()?)?),
            Format::Json => bad.locate(&mut serde_json::Deserializer::from_str(text))?.to_string(),
            Format::Yaml => {
                let error = bad.locate(serde_norway::Deserializer::from_str(text))?;
                format!("{bad} at line {}", error.location()?.line())
            }
        }))
    }

    /// A TOML error in the style of the other formats.
    fn one_line(&self, error: &toml::de::Error) -> String {
        let before = error.span().and_then(|span| self.text.get(..span.start)).unwrap_or_default();
        format!("{} at line {}", error.message(), before.split('\n').count())
    }

    fn failure(&self, problem: impl Display) -> Failure {
        Failure::new(format_args!("{}: {problem}", self.path.display()))
    }
}

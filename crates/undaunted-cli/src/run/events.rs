//! The `--events` file.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};

use crate::exit::{Context, Failure};
use crate::report;

pub struct Events {
    file: Option<File>,
    started: Instant,
}

impl Events {
    pub fn open(path: Option<&Path>) -> Result<Self, Failure> {
        let open = |path: &Path| {
            let opened = File::options().append(true).create(true).open(path);
            opened.context(format_args!("cannot open --events {}", path.display()))
        };
        Ok(Self { file: path.map(open).transpose()?, started: Instant::now() })
    }

    /// Appends a line in one write, so that parallel runs can share the file.
    pub fn log(&mut self, event: &str, fields: impl FnOnce() -> Value) {
        let Some(file) = &mut self.file else { return };
        let mut line = fields();
        line["event"] = json!(event);
        line["time"] = json!(format!("{:.3}", jiff::Timestamp::now()));
        line["elapsed_ms"] = json!(self.started.elapsed().as_millis());
        line["pid"] = json!(std::process::id());
        if let Err(error) = file.write_all(format!("{line}\n").as_bytes()) {
            // A broken log is no reason to interrupt the work.
            report::error(format_args!("cannot write to --events, so it stops here: {error}"));
            self.file = None;
        }
    }
}

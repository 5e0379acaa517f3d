//! Circuits shared between invocations. What both stores must do is in `either_store`.

mod either_store;
mod files;
mod outcomes;
mod redis_faults;
#[allow(dead_code)]
#[path = "../../../../undaunted-redis/tests/it/server.rs"]
mod server;

use serde_json::Value;

use crate::sandbox::{Ran, Running, Sandbox};

/// `once` is a run of one attempt on the circuit `api`. `$hold` runs until the file `go` exists.
const PRELUDE: &str = r#"once() { undaunted run --attempts 1 --circuit api $patience "$@"; }
hold='echo yes > started; until [ -e go ]; do sleep 0.02; done'
"#;

/// A sandbox whose scripts use one store.
pub struct Host {
    files: Sandbox,
    prelude: String,
}

impl Host {
    pub fn local() -> Self {
        Self { files: Sandbox::new(), prelude: PRELUDE.into() }
    }

    /// A loaded machine must not look like a frozen server.
    pub fn using(url: &str) -> Self {
        let store = format!("export UNDAUNTED_STORE='{url}'; patience='--store-timeout 30s'\n");
        Self { files: Sandbox::new(), prelude: store + PRELUDE }
    }

    pub fn start(&self, script: &str) -> Running<'_> {
        self.files.start(&format!("{}{script}", self.prelude))
    }

    pub fn sh(&self, script: &str) -> Ran {
        self.start(script).finish()
    }

    /// Starts a run that lasts until `go` exists and then does `last`. Its stderr goes to `held`.
    pub fn hold(&self, flags: &str, last: &str) -> Running<'_> {
        let run = format!("undaunted run --attempts 1 --circuit api $patience {flags}");
        let running = self.start(&format!("exec {run} -- sh -c \"$hold; {last}\" 2> held"));
        self.files.wait_for("started", "yes");
        std::fs::remove_file(self.files.path("started")).unwrap();
        running
    }

    pub fn release(&self, running: Running<'_>) -> Ran {
        self.files.write("go", "");
        let status = running.finish().status;
        Ran { status, stdout: String::new(), stderr: self.files.read("held") }
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        let ran = self.sh("undaunted circuit status api --json $patience");
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
    }

    /// Leaves the circuit with its probe due.
    pub fn trip_briefly(&self) {
        self.sh("once --trip-after 1 --open-for 1ms false; sleep 0.01");
        assert_eq!(self.status()["state"], "half_open");
    }
}

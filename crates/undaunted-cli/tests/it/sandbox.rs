//! A scratch directory and a shell that has `undaunted` on its PATH.

use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// Only a hang takes this long, however loaded the machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// `again` retries with no waits, and `second` fails in the first attempt only.
const PRELUDE: &str = r#"again() { undaunted run --backoff none "$@"; }
second='[ $UNDAUNTED_ATTEMPT -gt 1 ]'
"#;

pub struct Sandbox(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// A script in a process group of its own, which is killed if the test ends first.
pub struct Running<'a> {
    sandbox: &'a Sandbox,
    child: Child,
}

/// Runs `script` to its end in a new sandbox.
pub fn sh(script: &str) -> Ran {
    Sandbox::new().sh(script)
}

pub fn search_path() -> OsString {
    let ours = Path::new(env!("CARGO_BIN_EXE_undaunted")).parent().unwrap().to_owned();
    let system = std::env::var_os("PATH").unwrap();
    std::env::join_paths([ours].into_iter().chain(std::env::split_paths(&system))).unwrap()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// The file's text, or nothing if it is not there yet.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, name: &str, text: &str) {
        eventually(&format!("{text:?} in {name}"), || self.read(name).contains(text));
    }

    pub fn sh(&self, script: &str) -> Ran {
        self.start(script).finish()
    }

    pub fn start(&self, script: &str) -> Running<'_> {
        self.start_with(script, Stdio::null())
    }

    /// Stdout and stderr go to files of those names.
    pub fn start_with(&self, script: &str, stdin: impl Into<Stdio>) -> Running<'_> {
        let child = Command::new("sh")
            .args(["-c", &format!("{PRELUDE}{script}")])
            .current_dir(self.0.path())
            .env("PATH", search_path())
            .env("XDG_STATE_HOME", self.path("state"))
            .env_remove("UNDAUNTED_STORE")
            .env_remove("CLICOLOR_FORCE")
            .stdin(stdin)
            .stdout(fs::File::create(self.path("stdout")).unwrap())
            .stderr(fs::File::create(self.path("stderr")).unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        Running { sandbox: self, child }
    }
}

impl Running<'_> {
    /// Signals the script's own process, which is `undaunted` after an `exec`.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn finish(mut self) -> Ran {
        eventually("the script to end", || self.child.try_wait().unwrap().is_some());
        let (stdout, stderr) = (self.sandbox.read("stdout"), self.sandbox.read("stderr"));
        Ran { status: self.child.wait().unwrap(), stdout, stderr }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal_group(Signal::KILL);
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn is(&self, code: i32, stdout: &str) -> &Self {
        assert_eq!((self.status.code(), &*self.stdout), (Some(code), stdout), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn is_silent(&self) {
        assert_eq!(self.stderr, "");
    }
}

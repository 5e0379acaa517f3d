//! An interactive shell on a pseudo-terminal, typed at as a person would.

use std::io::{Read, Write};
use std::process::Child;
use std::time::Instant;

use pty_process::blocking::{Command, Pty};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::sandbox::{PATIENCE, Sandbox, eventually, search_path};

const PROMPT: &str = "shell> ";

pub struct Terminal {
    pty: Pty,
    shell: Child,
    unread: String,
    sandbox: Sandbox,
}

impl Terminal {
    /// Opens a shell in a directory that holds the script `job`, and types `line`.
    pub fn run(job: &str, line: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("job", job);
        let (pty, pts) = pty_process::blocking::open().unwrap();
        // A test runner started by `nohup` or `&` would hand down ignored signals.
        let reset = cfg!(target_os = "linux").then_some("--default-signal");
        let shell = Command::new("env")
            .args(reset.into_iter().chain(["sh", "-i"]))
            .current_dir(sandbox.path(""))
            .env_clear()
            .envs([("PS1", PROMPT), ("TERM", "xterm")])
            .env("PATH", search_path())
            .spawn(pts)
            .unwrap();
        let mut terminal = Self { pty, shell, unread: String::new(), sandbox };
        terminal.expect(PROMPT);
        terminal.press(&format!("{line}\n"));
        terminal
    }

    pub fn press(&mut self, keys: &str) {
        self.pty.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for `text`, and returns what came before it.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let started = Instant::now();
        while !self.unread.contains(text) {
            assert!(started.elapsed() < PATIENCE, "no {text:?} in {:?}", self.unread);
            let second = Timespec { tv_sec: 1, tv_nsec: 0 };
            if poll(&mut [PollFd::new(&self.pty, PollFlags::IN)], Some(&second)) == Ok(1) {
                let mut buffer = [0; 4096];
                let count = self.pty.read(&mut buffer).unwrap();
                self.unread += &String::from_utf8_lossy(&buffer[..count]);
            }
        }
        let (before, after) = self.unread.split_once(text).unwrap();
        let before = before.to_owned();
        self.unread = after.to_owned();
        before
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> String {
        self.expect(PROMPT);
        self.press("echo code=$?.\n");
        self.expect("code=$?.");
        self.expect("code=");
        self.expect(".")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.shell.kill();
        _ = self.shell.wait();
    }
}

#[test]
fn a_command_can_prompt_in_every_attempt() {
    let job = "[ -t 0 ] && [ -t 1 ] && printf 'word? ' && read word && [ $word = right ]";
    for flags in ["", "--timeout 10min"] {
        let mut terminal = Terminal::run(job, &format!("undaunted run --delay 0 {flags} sh job"));
        for word in ["wrong\n", "right\n"] {
            terminal.expect("word? ");
            terminal.press(word);
        }
        assert_eq!(terminal.exit_code(), "0");
    }
}

#[test]
fn a_command_can_prompt_from_the_middle_of_a_pipeline() {
    let job = "printf 'word? ' > /dev/tty; read word < /dev/tty; echo $word $(cat)";
    let mut terminal =
        Terminal::run(job, "echo piped | undaunted run --timeout 10min sh job | tr a-z A-Z");
    terminal.expect("word? ");
    terminal.press("typed\n");
    terminal.expect("TYPED PIPED");
}

#[test]
fn ctrl_c_reaches_the_command_once_and_stops_the_retries() {
    let job = "trap 'echo interrupted >> log; stop=1' INT; echo ready
               until [ $stop ]; do sleep 0.05; done; sleep 0.2; exit 1";
    let mut terminal = Terminal::run(job, "undaunted run --delay 0 --timeout 10min sh job");
    terminal.expect("ready");
    terminal.press("\x03");
    assert_eq!(terminal.exit_code(), "130");
    assert_eq!(terminal.sandbox.read("log"), "interrupted\n");
}

#[test]
fn ctrl_c_in_a_wait_stops_the_calling_script_too() {
    let job = "undaunted run --delay 10min false; echo went on > log";
    let mut terminal = Terminal::run(job, "sh job");
    terminal.expect("next attempt in");
    terminal.press("\x03");
    assert_eq!(terminal.exit_code(), "130");
    assert_eq!(terminal.sandbox.read("log"), "");
}

#[test]
fn ctrl_z_suspends_the_job_and_fg_resumes_it() {
    let job = "printf $$ > pid; printf 'word? '; read word; echo got $word";
    let mut terminal = Terminal::run(job, "undaunted run --timeout 10min sh job");
    terminal.expect("word? ");
    terminal.press("\x1a");
    terminal.expect(PROMPT);
    // The prompt shows once undaunted has stopped. Until the command has too, it could take a key.
    let stat = format!("/proc/{}/stat", terminal.sandbox.read("pid"));
    let is_stopped = || std::fs::read_to_string(&stat).unwrap().contains(") T ");
    eventually("the command to stop", || !cfg!(target_os = "linux") || is_stopped());
    terminal.press("fg\n");
    terminal.expect("sh job");
    terminal.press("back\n");
    terminal.expect("got back");
    assert_eq!(terminal.exit_code(), "0");
}

#[test]
fn a_timeout_at_a_password_prompt_turns_echo_back_on() {
    let line = "stty -g > before; undaunted run --attempts 1 --timeout 1s sh job; stty -g > after";
    let mut terminal = Terminal::run("stty -echo; stty -g > during; read word", line);
    terminal.expect(PROMPT);
    let modes = ["before", "during", "after"].map(|name| terminal.sandbox.read(name));
    assert!(modes[0] != modes[1] && modes[0] == modes[2], "{modes:?}");
}

#[test]
fn a_timeout_takes_the_terminal_back_from_a_killed_shell() {
    let job = "[ $UNDAUNTED_ATTEMPT = 1 ] && exec sh -ic 'sleep 90; :'; echo again; read word";
    let line = "undaunted run --forever --delay 0 --timeout 1s --kill-after 0 sh job";
    let mut terminal = Terminal::run(job, line);
    terminal.expect("again");
    terminal.press("word\n");
    assert_eq!(terminal.exit_code(), "0");
}

#[test]
fn the_countdown_ticks_and_no_color_is_respected() {
    for (env, coloured) in [("", true), ("NO_COLOR=1", false)] {
        let line = format!("{env} undaunted run --delay 10min --jitter none false");
        let mut terminal = Terminal::run("", &line);
        let shown = terminal.expect("next attempt in") + &terminal.expect("next attempt in 9m");
        assert_eq!(shown.contains("m\x1b[0m") || shown.contains(":\x1b[0m"), coloured, "{shown:?}");
        terminal.press("\x03");
        assert_eq!(terminal.exit_code(), "130");
    }
}

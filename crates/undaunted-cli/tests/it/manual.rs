//! The commands and files that the README and the manual show.

use std::fs;
use std::path::Path;

use crate::sandbox::{Sandbox, sh};

/// The code blocks in one of `languages`, from every page whose name ends with `page`.
fn blocks(page: &str, languages: &[&str]) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut blocks = Vec::new();
    for path in pages.chain([root.join("README.md")]) {
        if path.to_string_lossy().ends_with(page) {
            let text = fs::read_to_string(path).unwrap();
            let all = text.split("```").skip(1).step_by(2).filter_map(|b| b.split_once('\n'));
            blocks.extend(all.filter(|(tag, _)| languages.contains(tag)).map(|b| b.1.to_owned()));
        }
    }
    assert!(!blocks.is_empty(), "{page} has no block in {languages:?}");
    blocks
}

/// Most examples name real programs and hosts, so `--help` stops each once its flags are read.
#[test]
fn every_command_has_flags_that_are_accepted() {
    let text = blocks(".md", &["sh", "console"]).concat();
    let lines = text.lines().map(|line| line.trim_start_matches("$ "));
    let commands: Vec<_> = lines.filter(|line| line.starts_with("undaunted ")).collect();
    assert!(commands.len() > 20);
    for command in commands {
        let ends = [" -- ", " | ", " > ", " # "].into_iter().filter_map(|end| command.find(end));
        let flags = &command[..ends.min().unwrap_or(command.len())];
        let ran = sh(&format!("TOKEN=t; {flags} --help"));
        assert!(ran.status.success() && ran.stdout.contains("Usage:"), "{command}: {}", ran.stderr);
    }
}

#[test]
fn the_readmes_first_command_succeeds_on_its_third_attempt() {
    let first = blocks("README.md", &["sh"]).remove(0);
    let command = first.lines().next().unwrap().replace("cargo run -q --", "undaunted");
    sh(&command).is(0, "done\n").says("attempt 2 of 5 failed");
}

#[test]
fn explain_prints_what_the_manual_shows() {
    let session = blocks("command.md", &["console"]).remove(0);
    let (command, output) = session.trim_start_matches("$ ").split_once('\n').unwrap();
    sh(command).is(0, output);
}

#[test]
fn every_file_loads() {
    let record = "mkdir -p state/undaunted; mv file.toml state/undaunted/circuit-a.json
                  undaunted circuit status a";
    for (page, language, command) in [
        ("config.md", "toml", "undaunted explain --config file.toml"),
        ("simulator.md", "toml", "undaunted simulate --scenario file.toml --rate 20"),
        ("circuits.md", "json", record),
    ] {
        for block in blocks(page, &[language]) {
            let sandbox = Sandbox::new();
            sandbox.write("file.toml", block);
            let ran = sandbox.sh(command);
            assert!(ran.status.success(), "{page}: {}", ran.stderr);
        }
    }
}

//! What `run --circuit` adds to plain `run`, in a file and in Redis, alone and 200 at once.
//!
//! Builds the release binary first, unless the path of one is given as the argument.

#[allow(dead_code)]
#[path = "../../../../crates/undaunted-redis/tests/it/server.rs"]
mod server;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io};

use server::Server;
use wait4::Wait4;

/// So high that every failed run is a write.
const NEVER_TRIP: &str = "1000000";

/// A command, the exit code that it must give, and the circuit that it uses.
struct Job {
    title: &'static str,
    command: &'static str,
    code: i32,
    circuit: &'static str,
}

const JOBS: [Job; 3] = [
    Job { title: "healthy", command: "/bin/true", code: 0, circuit: "healthy" },
    Job { title: "failing, each a write", command: "/bin/false", code: 1, circuit: "failing" },
    Job { title: "refused", command: "/bin/true", code: 75, circuit: "held" },
];

struct Bench {
    binary: PathBuf,
    state: tempfile::TempDir,
}

fn main() -> io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
    let binary = env::args_os().nth(1).map_or_else(|| build(&root), |path| Ok(path.into()))?;
    // Beside the source, since /tmp may be in memory, where a flush is free.
    let bench = Bench { binary, state: tempfile::tempdir_in(root.canonicalize()?)? };
    let redis = Server::start();
    let url = redis.url();
    let stores = [("no circuit", None), ("file", Some("local")), ("Redis", Some(&*url))];
    for store in ["local", &url] {
        assert!(
            bench.undaunted(&["circuit", "open", "held", "--store", store]).status()?.success()
        );
    }

    println!("| Runs | At once | Store | Median time | Time ÷ no circuit | CPU per run |");
    println!("|---|--:|---|--:|--:|--:|");
    let mut failures = 0;
    for (at_once, rounds) in [(1, 500), (200, 7)] {
        for job in &JOBS {
            let mut samples = stores.map(|_| Vec::new());
            // The stores take turns, so that all meet the same noise.
            for _ in 0..rounds {
                for ((_, store), samples) in stores.iter().zip(&mut samples) {
                    samples.push(bench.measure(job, *store, at_once)?);
                }
            }
            let medians = samples.map(|samples| [0, 1].map(|n| median_ms(&samples, n)));
            for ((store, _), [wall, cpu]) in stores.iter().zip(medians) {
                let (title, ratio) = (job.title, wall / medians[0][0]);
                println!(
                    "| {title} | {at_once} | {store} | {wall:.2} ms | {ratio:.2} | {cpu:.2} ms |"
                );
            }
        }
        failures += at_once * rounds;
    }

    // A lost update, or a run that fell back from Redis, would have made a row look better.
    for store in ["local", &url] {
        let mut status = bench.undaunted(&["circuit", "status", "failing", "--store", store]);
        let said =
            String::from_utf8_lossy(&status.stdout(Stdio::piped()).output()?.stdout).into_owned();
        assert!(said.contains(&format!(": {failures} failed runs")), "{store}: {said}");
    }
    println!("\nEach store counted all {failures} failed runs. CPU leaves out Redis' own.");
    Ok(())
}

impl Bench {
    fn undaunted(&self, words: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(words).env_clear().env("XDG_STATE_HOME", self.state.path());
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    /// The time until all of the runs have ended, and the CPU time of one.
    fn measure(&self, job: &Job, store: Option<&str>, at_once: u32) -> io::Result<[Duration; 2]> {
        let mut command = self.undaunted(&["run", "--quiet", "--attempts", "1"]);
        if let Some(store) = store {
            command.args(["--circuit", job.circuit, "--trip-after", NEVER_TRIP, "--store", store]);
        }
        command.arg(job.command);
        let code = if store.is_none() && job.code == 75 { 0 } else { job.code };

        let started = Instant::now();
        let runs: io::Result<Vec<_>> = (0..at_once).map(|_| command.spawn()).collect();
        let mut cpu = Duration::ZERO;
        for mut run in runs? {
            let used = run.wait4()?;
            assert_eq!(used.status.code(), Some(code), "{}", job.title);
            cpu += used.rusage.utime + used.rusage.stime;
        }
        Ok([started.elapsed(), cpu / at_once])
    }
}

fn median_ms(samples: &[[Duration; 2]], column: usize) -> f64 {
    let mut figures: Vec<_> = samples.iter().map(|sample| sample[column]).collect();
    figures.sort();
    figures[figures.len() / 2].as_secs_f64() * 1e3
}

fn build(root: &Path) -> io::Result<PathBuf> {
    let built = Command::new(env!("CARGO"))
        .args(["build", "--release", "-p", "undaunted-cli", "--target-dir", "target"])
        .current_dir(root)
        .status()?;
    assert!(built.success(), "the release build failed");
    root.join("target/release/undaunted").canonicalize()
}

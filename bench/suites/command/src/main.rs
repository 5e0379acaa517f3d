//! `undaunted run` beside Debian's `retry`: start-up, throughput and memory.
//!
//! It builds the release binary first. Give the path of a static build as the argument to
//! see its start-up too.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use wait4::Wait4;

const MIB: u64 = 1 << 20;

/// A name, and the words that go before the command.
struct Wrapper(&'static str, Vec<String>);

/// One command, what to pipe in, and how much must come out.
struct Job<'a> {
    command: &'a [&'a str],
    input: u64,
    output: u64,
}

struct Sample {
    wall: Duration,
    cpu: Duration,
    peak_bytes: u64,
}

fn main() -> io::Result<()> {
    let binary = build()?;
    let wrapper = |name, words: &[&str]| Wrapper(name, words.iter().map(|&w| w.into()).collect());
    let ours = wrapper("undaunted", &[&binary.to_string_lossy(), "run", "--"]);
    let linked_statically =
        env::args().nth(1).map(|path| wrapper("undaunted, static", &[&path, "run", "--"]));
    let retry = wrapper("retry", &[&locate("retry")?, "--"]);
    let timeout = wrapper("GNU timeout", &[&locate("timeout")?, "60"]);
    let bare = wrapper("no wrapper", &[]);

    println!("| Job | Wrapper | Median time | Time ÷ first row | Median CPU | Peak memory |");
    println!("|---|---|--:|--:|--:|--:|");
    let start_up = Job { command: &["true"], input: 0, output: 0 };
    let starters: Vec<_> =
        [&retry, &ours].into_iter().chain(&linked_statically).chain([&timeout, &bare]).collect();
    compare("start-up on `true`", &start_up, &starters, 1000)?;
    let stdout = Job { command: &["head", "-c", "256M", "/dev/zero"], input: 0, output: 256 * MIB };
    compare("256 MiB of stdout", &stdout, &[&retry, &ours, &bare], 15)?;
    // `retry` is left out: it deadlocks when `cat` is given more than the pipes hold.
    let through = Job { command: &["cat"], input: 2048 * MIB, output: 2048 * MIB };
    compare("2 GiB in and out", &through, &[&bare, &ours], 1)
}

fn build() -> io::Result<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
    let built = Command::new(env!("CARGO"))
        .args(["build", "--release", "-p", "undaunted-cli", "--target-dir", "target"])
        .current_dir(&root)
        .status()?;
    assert!(built.success(), "the release build failed");
    root.join("target/release/undaunted").canonicalize()
}

/// A full path, so that no wrapper pays for a search of PATH that another is spared.
fn locate(program: &str) -> io::Result<String> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.is_file());
    let found = found.ok_or_else(|| io::Error::other(format!("install `{program}` first")))?;
    Ok(found.to_string_lossy().into_owned())
}

/// Prints a row for each wrapper, taking turns so that all meet the same noise.
fn compare(title: &str, job: &Job, wrappers: &[&Wrapper], rounds: usize) -> io::Result<()> {
    let mut samples: Vec<Vec<Sample>> = wrappers.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        for (wrapper, samples) in wrappers.iter().zip(&mut samples) {
            samples.push(measure(wrapper, job)?);
        }
    }
    let first = median_ms(&samples[0], |sample| sample.wall);
    for (Wrapper(name, _), samples) in wrappers.iter().zip(&samples) {
        let wall = median_ms(samples, |sample| sample.wall);
        let cpu = median_ms(samples, |sample| sample.cpu);
        let peak = samples.iter().map(|sample| sample.peak_bytes).max().unwrap_or(0);
        let (ratio, peak) = (wall / first, peak as f64 / MIB as f64);
        println!("| {title} | {name} | {wall:.2} ms | {ratio:.2} | {cpu:.2} ms | {peak:.1} MiB |");
    }
    Ok(())
}

fn median_ms(samples: &[Sample], figure: fn(&Sample) -> Duration) -> f64 {
    let mut figures: Vec<_> = samples.iter().map(figure).collect();
    figures.sort();
    figures[figures.len() / 2].as_secs_f64() * 1e3
}

fn measure(Wrapper(name, words): &Wrapper, job: &Job) -> io::Result<Sample> {
    let mut words = words.iter().map(String::as_str).chain(job.command.iter().copied());
    let mut command = Command::new(words.next().expect("a job has a command"));
    // Cargo's library path and a long PATH would add the same time to every row.
    command.args(words).env_remove("LD_LIBRARY_PATH").env("PATH", "/usr/bin:/bin");
    command.stdin(if job.input > 0 { Stdio::piped() } else { Stdio::null() });
    command.stdout(Stdio::piped());
    let mut buffer = vec![0; 128 << 10];

    let started = Instant::now();
    let mut child = command.spawn()?;
    let writer = child.stdin.take().map(|mut stdin| {
        let (chunk, chunks) = (buffer.clone(), job.input / buffer.len() as u64);
        thread::spawn(move || (0..chunks).try_for_each(|_| stdin.write_all(&chunk)))
    });
    let (mut stdout, mut received) = (child.stdout.take().expect("stdout is piped"), 0);
    while let count @ 1.. = stdout.read(&mut buffer)? {
        received += count as u64;
    }
    let used = child.wait4()?;
    let wall = started.elapsed();

    writer.map_or(Ok(()), |writer| writer.join().expect("the writer does not panic"))?;
    assert!(used.status.success() && received == job.output, "{name} gave {received} bytes");
    Ok(Sample { wall, cpu: used.rusage.utime + used.rusage.stime, peak_bytes: used.rusage.maxrss })
}

//! Times contestants in turns and prints one row for each piece of work.

use std::sync::Barrier;
use std::time::{Duration, Instant};

const ROUNDS: usize = 41;
const ROUND_TIME: Duration = Duration::from_millis(6);

/// A name, and a function that does the work `n` times.
pub type Contestant<'a> = (&'a str, &'a (dyn Fn(u64) + Sync));

/// Prints the row unless the command line names others. The first contestant is ours.
pub fn row(work: &str, threads: usize, contestants: &[Contestant<'_>]) {
    if !is_wanted(work) {
        return;
    }
    let sizes: Vec<_> = contestants.iter().map(|(_, run)| round_size(run)).collect();
    let mut samples = vec![Vec::new(); contestants.len()];
    for _ in 0..ROUNDS {
        for (index, (_, run)) in contestants.iter().enumerate() {
            let time = time(threads, || run(sizes[index]));
            samples[index].push(time.as_secs_f64() * 1e9 / sizes[index] as f64);
        }
    }
    let medians: Vec<f64> = samples.into_iter().map(median).collect();
    let others = contestants.iter().zip(&medians).skip(1);
    let others: Vec<_> = others
        .map(|((name, _), time)| format!("{name} {} ({:.1}x)", show(*time), time / medians[0]))
        .collect();
    println!("| {work} | {} | {} |", show(medians[0]), others.join("; "));
}

pub fn is_wanted(work: &str) -> bool {
    let mut words = std::env::args().skip(1).peekable();
    words.peek().is_none() || words.any(|word| work.contains(&word))
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn show(nanos: f64) -> String {
    match nanos {
        ..1e2 => format!("{nanos:.1} ns"),
        ..1e4 => format!("{nanos:.0} ns"),
        ..1e6 => format!("{:.0} µs", nanos / 1e3),
        _ => format!("{:.2} ms", nanos / 1e6),
    }
}

fn round_size(run: &dyn Fn(u64)) -> u64 {
    let mut size = 1;
    loop {
        let start = Instant::now();
        run(size);
        if start.elapsed() >= ROUND_TIME {
            return size;
        }
        size *= 2;
    }
}

/// The time that the slowest of `threads` takes, all starting together.
fn time(threads: usize, run: impl Fn() + Sync) -> Duration {
    let start_line = Barrier::new(threads);
    let timed = || {
        start_line.wait();
        let start = Instant::now();
        run();
        start.elapsed()
    };
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(timed)).collect();
        let mine = timed();
        others.into_iter().map(|other| other.join().unwrap()).fold(mine, Duration::max)
    })
}

//! Runs contenders in turn and prints their medians.

use std::time::Instant;

use rustix::time::{ClockId, clock_gettime};

pub type Contender<'a> = (&'static str, &'a dyn Fn());

pub const HEADER: &str = "| Work | Client | Calls/s | CPU per call | Speed against reqwest |\n\
                          |---|---|--:|--:|--:|";

/// Each contender makes `calls` calls per round. The first is the one that the others are held to,
/// round by round, so that a drift in the machine's speed cancels out.
pub fn race(work: &str, calls: usize, rounds: usize, contenders: &[Contender]) {
    let mut times = vec![(Vec::new(), Vec::new()); contenders.len()];
    contenders.iter().for_each(|(_, warm_up)| warm_up());
    for round in 0..rounds {
        for index in (0..contenders.len()).map(|turn| (turn + round) % contenders.len()) {
            let (start, cpu_before) = (Instant::now(), cpu_seconds());
            contenders[index].1();
            times[index].0.push(start.elapsed().as_secs_f64());
            times[index].1.push(cpu_seconds() - cpu_before);
        }
    }
    for ((name, _), (wall, cpu)) in contenders.iter().zip(&times) {
        let rate = calls as f64 / median(wall.iter().copied());
        let cpu = median(cpu.iter().copied()) / calls as f64;
        let cpu = if cpu < 1e-3 {
            format!("{:.1} µs", cpu * 1e6)
        } else {
            format!("{:.1} ms", cpu * 1e3)
        };
        let speed = median(times[0].0.iter().zip(wall).map(|(first, this)| first / this));
        println!(
            "| {work} | {name} | {rate:.*} | {cpu} | {speed:.2}x |",
            usize::from(rate < 100.0)
        );
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

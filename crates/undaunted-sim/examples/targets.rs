//! Runs `Policy::guarded()` on the built-in scenarios and checks each against its targets.
//!
//! A name picks a scenario (`overload`), a fleet (`quiet`) or one case (`overload/quiet`).
//! `--scale` multiplies traffic and capacity together, and `--set` then changes any field.

use std::error::Error;
use std::process::ExitCode;
use std::sync::{Mutex, mpsc};
use std::thread;

use undaunted_sim::targets::{CASES, Case};
use undaunted_sim::{Report, Scenario, Simulation};

const USAGE: &str =
    "usage: targets [--seed N]... [--scale X] [--set KEY=VALUE]... [--timeline] [NAME]...";

struct Run {
    case: &'static Case,
    scenario: Scenario,
    seed: u64,
}

fn main() -> ExitCode {
    match check_targets() {
        Ok(0) => ExitCode::SUCCESS,
        Ok(misses) => {
            println!("{misses} missed");
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("{error}\n{USAGE}");
            ExitCode::from(2)
        }
    }
}

fn check_targets() -> Result<usize, Box<dyn Error>> {
    let (runs, show_timeline) = read_arguments()?;
    let (senders, receivers): (Vec<_>, Vec<_>) = runs.iter().map(|_| mpsc::channel()).unzip();
    let queue = Mutex::new(runs.iter().zip(senders));
    let next = || queue.lock().expect("nothing panics under the lock").next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism()?.get() {
            scope.spawn(|| {
                while let Some((run, sender)) = next() {
                    let simulation = Simulation::new(&run.scenario);
                    _ = sender.send(simulation.and_then(|s| run.case.run(&s.seed(run.seed))));
                }
            });
        }
        println!(
            "case                   seed  success   load recovery  p50 ms  p99 ms fairness worst  end s"
        );
        let mut misses = 0;
        for (run, receiver) in runs.iter().zip(receivers) {
            let report = receiver.recv()??;
            misses += print_row(run, &report);
            if show_timeline {
                print_timeline(&report);
            }
        }
        Ok(misses)
    })
}

fn read_arguments() -> Result<(Vec<Run>, bool), Box<dyn Error>> {
    let (mut seeds, mut settings, mut names) = (Vec::new(), Vec::new(), Vec::new());
    let (mut scale, mut show_timeline) = (1.0, false);
    let picks = |name: &str, case: &Case| {
        case.name() == name || case.name().split('/').any(|part| part == name)
    };
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().ok_or(format!("{argument} needs a value"));
        match argument.as_str() {
            "--seed" => seeds.push(value()?.parse()?),
            "--scale" => scale = value()?.parse()?,
            "--set" => settings.push(value()?),
            "--timeline" => show_timeline = true,
            name if CASES.iter().any(|case| picks(name, case)) => names.push(argument),
            name => return Err(format!("`{name}` is no option, scenario or fleet").into()),
        }
    }
    if seeds.is_empty() {
        seeds.push(0);
    }

    let mut runs = Vec::new();
    for case in CASES {
        if names.is_empty() || names.iter().any(|name| picks(name, case)) {
            let mut scenario = case.scenario().scaled(scale);
            for setting in &settings {
                let (key, value) = setting.split_once('=').ok_or("--set takes KEY=VALUE")?;
                scenario.set(key, value)?;
            }
            runs.extend(seeds.iter().map(|&seed| Run { case, scenario: scenario.clone(), seed }));
        }
    }
    Ok((runs, show_timeline))
}

/// Returns how many targets were missed.
fn print_row(run: &Run, report: &Report) -> usize {
    print!(
        "{:<22} {:>4} {:>7.2}% {:>6.3} {:>8} {:>7} {:>7} {:>8.3} {:>4.0}% {:>6.1}",
        run.case.name(),
        run.seed,
        report.success * 100.0,
        report.load,
        report.recovery.map_or("-".into(), |recovery| recovery.to_string()),
        report.p50_ms,
        report.p99_ms,
        report.fairness,
        report.worst_client * 100.0,
        report.finished_s,
    );
    let mut misses = 0;
    for target in run.case.targets {
        let met = target.is_met_by(report);
        misses += usize::from(!met);
        print!("  {target} {}", if met { "ok" } else { "MISS" });
    }
    println!();
    misses
}

fn print_timeline(report: &Report) {
    println!("    second arrivals attempts successes open");
    for (at, second) in report.timeline.iter().enumerate() {
        println!(
            "    {at:>6} {:>8} {:>8} {:>9} {:>3.0}%",
            second.arrivals,
            second.attempts,
            second.successes,
            second.circuits_open * 100.0
        );
    }
}

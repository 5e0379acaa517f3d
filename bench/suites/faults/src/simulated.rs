//! Every built-in scenario, in virtual time.

use std::thread;

use undaunted_sim::targets::{CASES, Case};
use undaunted_sim::{Error, Report, Simulation};

use crate::contenders::{Contender, Library, Peer};

pub const SEED: u64 = 2027;

pub fn print_table(seed: u64) -> Result<(), Error> {
    println!("Simulated, seed {seed}. Each cell is success, load, p99 latency and recovery.\n");
    println!(
        "| Scenario | {} | undaunted loses on |",
        Contender::ALL.map(Contender::name).join(" | ")
    );
    println!("|---|---|---|---|---|---|");
    // Hedging is opt-in, and no peer here is set up for it.
    for case in CASES.iter().filter(|case| !case.hedged) {
        let reports = thread::scope(|scope| {
            Contender::ALL
                .map(|contender| scope.spawn(move || run(case, contender, seed)))
                .into_iter()
                .map(|run| run.join().expect("a simulation does not panic"))
                .collect::<Result<Vec<_>, _>>()
        })?;
        let cells: Vec<_> = reports.iter().map(cell).collect();
        println!("| {} | {} | {} |", case.name(), cells.join(" | "), losses(&reports));
    }
    Ok(())
}

fn run(case: &Case, contender: Contender, seed: u64) -> Result<Report, Error> {
    let scenario = case.scenario();
    let simulation = Simulation::new(&scenario)?.seed(seed);
    match contender {
        Contender::Guarded => case.run(&simulation),
        Contender::Peer(library) => simulation.run_with(|_| Peer::new(library, &scenario)),
    }
}

fn cell(report: &Report) -> String {
    let recovery = report.recovery.map_or(String::new(), |recovery| format!(", {recovery}"));
    let p99 = f64::from(report.p99_ms) / 1000.0;
    format!("{:.1}%, {:.2}, {p99:.2} s{recovery}", report.success * 100.0, report.load)
}

/// The measures on which another contender is ahead by more than a seed's noise.
fn losses(reports: &[Report]) -> String {
    let ours = &reports[0];
    let recovery = |report: &Report| report.recovery.and_then(|r| r.seconds()).unwrap_or(u32::MAX);
    let lost = |measure: &str, is_ahead: &dyn Fn(&Report) -> bool, with_no_retry: bool| {
        let ahead: Vec<_> = (Contender::ALL.iter().zip(reports))
            .filter(|&(&contender, _)| {
                with_no_retry || contender != Contender::Peer(Library::NoRetry)
            })
            .filter(|(_, report)| is_ahead(report))
            .map(|(contender, _)| contender.name())
            .collect();
        (!ahead.is_empty()).then(|| format!("{measure} ({})", ahead.join(", ")))
    };
    // Any retry adds load and time, so on those two only the libraries that retry are rivals.
    let losses = [
        lost("success", &|peer| peer.success > ours.success + 0.002, true),
        lost("load", &|peer| peer.load < ours.load * 0.98, false),
        lost("p99", &|peer| f64::from(peer.p99_ms) < f64::from(ours.p99_ms) * 0.9, false),
        lost("recovery", &|peer| recovery(peer) < recovery(ours), true),
    ];
    losses.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

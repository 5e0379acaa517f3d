//! Counts what happens in a run and turns it into a [`Report`].

use std::ops::Range;
use std::time::Duration;

use crate::{Error, Recovery, Report, Scenario, Second};

/// Service is back when this share of new calls succeeds promptly, so many seconds in a row.
const RECOVERED_SHARE: f64 = 0.95;
const PROMPTLY: Duration = Duration::from_secs(1);
const RECOVERED_SECONDS: usize = 10;

#[derive(Clone, Copy, Default)]
struct Share {
    part: u64,
    whole: u64,
}

impl Share {
    fn add(&mut self, is_part: bool) {
        self.part += u64::from(is_part);
        self.whole += 1;
    }

    fn value(&self) -> Option<f64> {
        (self.whole > 0).then(|| self.part as f64 / self.whole as f64)
    }
}

pub(crate) struct Tally {
    counted: Range<Duration>,
    load_window: Range<Duration>,
    /// Set when there is a recovery to measure.
    fault_end: Option<Duration>,
    attempts: u64,
    ended_calls: u64,
    finished: Duration,
    success: Share,
    success_by_client: Vec<Share>,
    /// Attempts over calls.
    load: Share,
    /// Prompt successes, by whole seconds from the fault's end to the call's arrival.
    prompt_after_fault: Vec<Share>,
    latencies_ms: Vec<u32>,
    timeline: Vec<Second>,
}

impl Tally {
    pub fn new(scenario: &Scenario) -> Self {
        let fault_end = scenario.has_recovery().then(|| scenario.fault().end);
        let after_fault = fault_end.map_or(0, |end| (scenario.last_arrival() - end).as_secs());
        Self {
            counted: scenario.counted(),
            load_window: scenario.load_window(),
            fault_end,
            attempts: 0,
            ended_calls: 0,
            finished: Duration::ZERO,
            success: Share::default(),
            success_by_client: vec![Share::default(); scenario.clients as usize],
            load: Share::default(),
            prompt_after_fault: vec![Share::default(); after_fault as usize],
            latencies_ms: Vec::new(),
            timeline: Vec::new(),
        }
    }

    pub fn attempts(&self) -> u64 {
        self.attempts
    }

    pub fn ended_calls(&self) -> u64 {
        self.ended_calls
    }

    pub fn attempted(&mut self, now: Duration) {
        self.attempts += 1;
        self.load.part += u64::from(self.load_window.contains(&now));
        self.second(now).attempts += 1;
    }

    pub fn ended(&mut self, client: usize, arrival: Duration, now: Duration, succeeded: bool) {
        let took = now - arrival;
        self.ended_calls += 1;
        self.finished = now;
        self.load.whole += u64::from(self.load_window.contains(&arrival));
        self.second(arrival).arrivals += 1;
        self.second(now).successes += u32::from(succeeded);
        if self.counted.contains(&arrival) {
            self.success.add(succeeded);
            self.success_by_client[client].add(succeeded);
            self.latencies_ms.push(took.as_millis() as u32);
        }
        if let Some(since_fault) = self.fault_end.and_then(|end| arrival.checked_sub(end))
            && let Some(window) = self.prompt_after_fault.get_mut(since_fault.as_secs() as usize)
        {
            window.add(succeeded && took <= PROMPTLY);
        }
    }

    pub fn circuits_open(&mut self, at: Duration, share: f64) {
        self.second(at).circuits_open = share;
    }

    fn second(&mut self, at: Duration) -> &mut Second {
        let index = at.as_secs() as usize;
        if index >= self.timeline.len() {
            self.timeline.resize(index + 1, Second::default());
        }
        &mut self.timeline[index]
    }

    pub fn report(&mut self) -> Result<Report, Error> {
        let (Some(success), Some(load)) = (self.success.value(), self.load.value()) else {
            let remedy = "raise rate, fault_length or count_until";
            return Err(Error::new(format!("no call arrived in the fault or the count; {remedy}")));
        };
        let by_client: Vec<f64> = self.success_by_client.iter().filter_map(Share::value).collect();
        Ok(Report {
            calls: self.success.whole,
            success,
            load,
            recovery: self.fault_end.map(|_| self.recovery()),
            p50_ms: percentile(&mut self.latencies_ms, 50),
            p99_ms: percentile(&mut self.latencies_ms, 99),
            fairness: jains_index(&by_client),
            worst_client: by_client.into_iter().reduce(f64::min).unwrap_or(0.0),
            finished_s: self.finished.as_secs_f64(),
            timeline: std::mem::take(&mut self.timeline),
        })
    }

    fn recovery(&self) -> Recovery {
        // A second without calls says nothing, so it neither counts nor breaks a run.
        let mut seconds_with_calls = self
            .prompt_after_fault
            .iter()
            .enumerate()
            .filter_map(|(second, window)| Some((second, window.value()?)));
        let (mut since, mut run) = (0, 0);
        while run < RECOVERED_SECONDS {
            match seconds_with_calls.next() {
                Some((_, share)) if share >= RECOVERED_SHARE => run += 1,
                Some((second, _)) => (since, run) = (second + 1, 0),
                // Thin traffic may end before ten seconds have had calls.
                None if run > 0 && self.prompt_after_fault.len() - since >= RECOVERED_SECONDS => {
                    break;
                }
                None => return Recovery::Never,
            }
        }
        Recovery::After(since as u32)
    }
}

fn percentile(values: &mut [u32], percent: usize) -> u32 {
    match (values.len() * percent).div_ceil(100) {
        0 => 0,
        rank => *values.select_nth_unstable(rank - 1).1,
    }
}

fn jains_index(values: &[f64]) -> f64 {
    let sum: f64 = values.iter().sum();
    let squares: f64 = values.iter().map(|value| value * value).sum();
    if squares == 0.0 { 1.0 } else { sum * sum / (values.len() as f64 * squares) }
}

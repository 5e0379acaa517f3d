//! The textbook circuit as plain data. Each step rebuilds the machine, runs it, and reads it back.

use std::time::Duration;

use super::{Circuit, Stage};
use crate::machine::recovery::Recovery;
use crate::machine::trip::Trip;
use crate::machine::{Admitter, Answer, Applicant, Backlog, Moment};
use crate::value::event::CircuitState;
use crate::value::time::{NEVER, Nanos, finite, nanos};
use crate::value::verdict::{Evidence, Verdict};

/// The textbook breaker holds no calls.
const NOBODY: Backlog = Backlog { len: 0, oldest_since: None };

/// The state of a [`Breaker::consecutive`](crate::Breaker::consecutive), as plain data to
/// keep in a file or a database. The default is a closed circuit.
///
/// Load it, take a step and save it, as one atomic update. `now` is the time since any
/// epoch that all of its users share, such as Unix time. That clock may jump: a pause
/// that seems to start in the future is over, because its age cannot be known.
///
/// ```
/// use std::time::Duration;
/// use undaunted::Verdict;
/// use undaunted::stored::{Settings, StoredCircuit};
///
/// let secs = Duration::from_secs;
/// let settings = Settings { trip_after: 1, open_for: secs(60) };
/// let mut circuit = StoredCircuit::default();
///
/// let pass = circuit.admit(secs(1000), settings).unwrap();
/// circuit.record(secs(1001), settings, pass, Some(Verdict::transient()));
///
/// assert_eq!(circuit.admit(secs(1011), settings), None);
/// assert_eq!(circuit.next_probe(secs(1011)), Some(secs(50)));
/// assert!(circuit.admit(secs(1061), settings).is_some());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoredCircuit {
    /// Where the last step left it. [`state`](Self::state) also allows for the time since.
    pub phase: Phase,
    /// A counter that only grows, from which passes are numbered.
    pub latest_pass: u64,
    /// The results of earlier passes are out of date, and are ignored.
    pub counted_from: u64,
}

/// Where a [`StoredCircuit`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Calls pass.
    Closed {
        /// Failures in a row so far.
        failures: u32,
    },
    /// Opened by hand, until closed by hand.
    Held,
    /// Calls are refused during the pause.
    Open(Pause),
    /// The next call is the probe.
    ProbeDue,
    /// A probe is out. It loses its slot when the pause ends.
    Probing(Pause),
}

impl Default for Phase {
    fn default() -> Self {
        Self::Closed { failures: 0 }
    }
}

/// A stretch of time in which calls are refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pause {
    /// When it began.
    pub since: Duration,
    /// The `open_for` of the step that began it.
    pub length: Duration,
}

/// The arguments of [`Breaker::consecutive`](crate::Breaker::consecutive). They belong to
/// the caller, and rule only the step that they are given to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// This many failures in a row open the circuit. 0 acts as 1.
    pub trip_after: u32,
    /// The pause before a probe, and the time for which a probe keeps its slot.
    pub open_for: Duration,
}

impl Settings {
    /// For the steps that count no failure and begin no pause.
    const UNUSED: Self = Self { trip_after: 1, open_for: Duration::ZERO };
}

impl StoredCircuit {
    /// Asks to send one call. Returns the pass to [`record`](Self::record), or `None` for a refusal.
    #[must_use]
    pub fn admit(&mut self, now: Duration, settings: Settings) -> Option<u64> {
        let applicant = Applicant { attempts: 0, since: nanos(now), gives_up_at: NEVER };
        match self.step(now, settings, |circuit, at| circuit.admit(at, applicant)) {
            Answer::Go(pass) => Some(pass),
            Answer::WaitUntil(_) | Answer::Refuse => None,
        }
    }

    /// Says how the call with this pass went. With no verdict, it only frees a probe's slot.
    pub fn record(
        &mut self,
        now: Duration,
        settings: Settings,
        pass: u64,
        verdict: Option<Verdict>,
    ) {
        let evidence = verdict.map_or(Evidence::None, |verdict| verdict.evidence);
        // A higher pass was given by a circuit that has since been deleted.
        if pass <= self.latest_pass {
            self.step(now, settings, |circuit, at| circuit.record(at, pass, evidence));
        }
    }

    /// Refuses every call, with no probes, until [`close`](Self::close).
    pub fn open(&mut self) {
        self.step(Duration::ZERO, Settings::UNUSED, |circuit, _| circuit.hold_open());
    }

    /// Closes the circuit. Calls that were sent before no longer count.
    pub fn close(&mut self) {
        self.step(Duration::ZERO, Settings::UNUSED, |circuit, _| circuit.close());
    }

    /// The state that a call would find at `now`.
    pub fn state(&self, now: Duration) -> CircuitState {
        self.machine(&At(nanos(now)), Settings::UNUSED).state()
    }

    /// The time until a probe may run: zero if one is due, and `None` if none is planned.
    pub fn next_probe(&self, now: Duration) -> Option<Duration> {
        let at = At(nanos(now));
        finite(self.machine(&at, Settings::UNUSED).next_probe(&at))
    }

    fn step<R>(
        &mut self,
        now: Duration,
        settings: Settings,
        step: impl FnOnce(&mut Circuit, &At) -> R,
    ) -> R {
        let at = At(nanos(now));
        let mut circuit = self.machine(&at, settings);
        let result = step(&mut circuit, &at);
        let pause = Pause { since: now, length: settings.open_for };
        let phase = match &circuit.stage {
            Stage::Closed => Phase::Closed { failures: circuit.trip.failures() },
            Stage::Held => Phase::Held,
            Stage::Testing { probes, .. } if probes.is_empty() => Phase::ProbeDue,
            // Every pause begins with a new pass, so this is still the old pause.
            _ if circuit.latest_pass == self.latest_pass => self.phase,
            Stage::Testing { .. } => Phase::Probing(pause),
            _ => Phase::Open(pause),
        };
        *self =
            Self { phase, latest_pass: circuit.latest_pass, counted_from: circuit.counted_from };
        result
    }

    /// The machine that this data describes, brought up to the present.
    fn machine(&self, at: &At, settings: Settings) -> Circuit {
        let open_for = nanos(settings.open_for);
        let recovery = Recovery::Timed { open_for, max_open_for: open_for, probes: 1 };
        let failures = if let Phase::Closed { failures } = self.phase { failures } else { 0 };
        let trip = Trip::Run { limit: settings.trip_after, span: 0, failures, since: 0 };
        // Stored numbers may be anything, and the counter needs room to grow.
        let latest_pass = if self.latest_pass < 1 << 63 { self.latest_pass } else { 0 };
        let counted_from = self.counted_from.min(latest_pass);
        let testing = |probes| Stage::Testing { probes, successes: 0 };
        let stage = match self.phase {
            Phase::Closed { .. } => Stage::Closed,
            Phase::Held => Stage::Held,
            Phase::Open(pause) => Stage::Resting { until: pause.end(at) },
            Phase::ProbeDue => testing(Vec::new()),
            Phase::Probing(pause) => testing(vec![(latest_pass, pause.end(at))]),
        };
        let mut circuit = Circuit {
            stage,
            latest_pass,
            stage_from: counted_from,
            counted_from,
            ..Circuit::new(trip, recovery)
        };
        circuit.catch_up(at, NOBODY);
        circuit
    }
}

impl Pause {
    fn end(self, at: &At) -> Nanos {
        let since = nanos(self.since);
        if since > at.now() { at.now() } else { since.saturating_add(nanos(self.length)) }
    }
}

struct At(Nanos);

impl Moment for At {
    fn now(&self) -> Nanos {
        self.0
    }

    /// Timed recovery has no jitter.
    fn random(&self) -> u64 {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Breaker, TestClock};

    const SETTINGS: Settings = Settings { trip_after: 3, open_for: secs(60) };

    const fn secs(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn stored(phase: Phase) -> StoredCircuit {
        StoredCircuit { phase, latest_pass: 9, counted_from: 7 }
    }

    #[test]
    fn every_history_goes_as_it_does_in_a_breaker() {
        let verdicts = [
            None,
            Some(Verdict::success()),
            Some(Verdict::permanent()),
            Some(Verdict::throttled()),
            Some(Verdict::timed_out()),
            Some(Verdict::transient()),
            Some(Verdict::transient()),
            Some(Verdict::fatal()),
        ];
        let mut probes = 0;
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let clock = TestClock::new();
            let breaker = Breaker::consecutive(3, secs(60)).clock(&clock);
            let (mut circuit, mut now) = (StoredCircuit::default(), secs(1_800_000_000));
            let mut out = Vec::new();
            for _ in 0..300 {
                match random.u8(..100) {
                    0..40 => {
                        let (permit, pass) = (breaker.permit(), circuit.admit(now, SETTINGS));
                        assert_eq!(permit.is_some(), pass.is_some(), "seed {seed}");
                        probes += u32::from(pass.is_some() && circuit.next_probe(now).is_some());
                        out.extend(permit.zip(pass));
                    }
                    40..75 if !out.is_empty() => {
                        let (permit, pass) = out.swap_remove(random.usize(..out.len()));
                        let verdict = verdicts[random.usize(..verdicts.len())];
                        circuit.record(now, SETTINGS, pass, verdict);
                        if let Some(verdict) = verdict {
                            permit.record(verdict);
                        }
                    }
                    97 => {
                        breaker.open();
                        circuit.open();
                    }
                    98.. => {
                        breaker.close();
                        circuit.close();
                    }
                    _ => {
                        let step = secs(10 * random.u64(..5));
                        clock.advance(step);
                        now += step;
                    }
                }
                assert_eq!(circuit.state(now), breaker.state(), "seed {seed}");
                assert_eq!(circuit.next_probe(now), breaker.next_probe(), "seed {seed}");
            }
        }
        assert!(probes > 100, "only {probes} probes were compared");
    }

    #[test]
    fn a_pause_that_starts_in_the_future_is_over() {
        let pause = Pause { since: secs(4_000_000_000), length: secs(60) };
        for phase in [Phase::Open(pause), Phase::Probing(pause)] {
            let mut circuit = stored(phase);
            assert!(circuit.admit(secs(1000), SETTINGS).is_some());
            assert_eq!(circuit.admit(secs(1000), SETTINGS), None);
            assert_eq!(circuit.next_probe(secs(1000)), Some(secs(60)));
        }
    }

    #[test]
    fn a_caller_with_a_short_pause_does_not_shorten_a_long_one() {
        let before = stored(Phase::Open(Pause { since: secs(1000), length: secs(3600) }));
        let mut circuit = before;
        assert_eq!(circuit.admit(secs(2000), SETTINGS), None);
        assert_eq!((circuit, circuit.next_probe(secs(2000))), (before, Some(secs(2600))));
    }

    #[test]
    fn a_pass_from_a_deleted_circuit_counts_for_nothing() {
        let mut circuit = stored(Phase::Closed { failures: 1 });
        circuit.record(secs(0), SETTINGS, 10, Some(Verdict::transient()));
        assert_eq!(circuit.phase, Phase::Closed { failures: 1 });
    }

    #[test]
    fn the_largest_numbers_still_trip_and_recover() {
        let phase = Phase::Closed { failures: u32::MAX };
        let mut circuit = StoredCircuit { phase, latest_pass: u64::MAX, counted_from: u64::MAX };
        for (now, verdict, state) in [
            (secs(0), Verdict::transient(), CircuitState::Open),
            (secs(60), Verdict::success(), CircuitState::Closed),
        ] {
            let pass = circuit.admit(now, SETTINGS).unwrap();
            circuit.record(now, SETTINGS, pass, Some(verdict));
            assert_eq!(circuit.state(now), state);
        }
    }
}

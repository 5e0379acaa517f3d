//! The fleet's decisions. They depend on the reports and the store's time alone, so every
//! client that reads the same log comes to the same ones.

use super::wire::{News, Report, Ruling, to_bytes, to_words};
use super::{ROUND, RULING_LIFE};
use crate::machine::EVIDENCE_LIFE;
use crate::value::time::{MILLISECOND, NEVER, Nanos};

/// How long the fleet has to show a success before a quorum of failures opens the circuit.
const SUSPICION: Nanos = 500 * MILLISECOND;

/// The probes that a round should have.
const PROBES: u64 = 2;

/// Leases change by less than the probes were off. Probes are counted about two rounds after their
/// leases were given, so a full correction would swing between floods and silence.
const DAMPING: u64 = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rules {
    /// The clients that have failed since anyone's last success, up to a quorum of them.
    failing: Vec<u64>,
    /// When the last failure or probe was reported.
    troubled_at: Nanos,
    ruled_at: Nanos,
    /// Since when clients have known of the suspicion, or `NEVER`.
    suspect_since: Nanos,
    /// `NEVER` unless the circuit is open.
    open_since: Nanos,
    leases: u64,
    /// While open, the probes in this round. Before, the failures reported under suspicion.
    attempts: u64,
    overloaded: bool,
}

impl Rules {
    const HEALTHY: Self = Self {
        failing: Vec::new(),
        troubled_at: 0,
        ruled_at: 0,
        suspect_since: NEVER,
        open_since: NEVER,
        leases: 1,
        attempts: 0,
        overloaded: false,
    };

    /// Takes in a report that reached the store at `now`, when `members` clients were listening.
    pub(crate) fn apply(&mut self, now: Nanos, members: u64, report: Report) -> Option<Ruling> {
        let News { succeeded, failed, timed_out, probed } = report.news;
        // Distances, since the store's clock can be set back.
        let since = |time: Nanos| now.abs_diff(time);
        if since(self.ruled_at) >= RULING_LIFE && (self.is_open() || self.suspect_since != NEVER) {
            // The clients have been on their own since, and may have seen the service recover.
            *self = Self::HEALTHY;
        }
        let was_open = self.is_open();
        if succeeded || since(self.troubled_at) >= EVIDENCE_LIFE {
            *self = Self { ruled_at: self.ruled_at, ..Self::HEALTHY };
        }
        if failed || probed {
            self.troubled_at = now;
        }
        if failed {
            self.overloaded = timed_out;
            if self.failing.len() < report.quorum as usize && !self.failing.contains(&report.client)
            {
                self.failing.push(report.client);
            }
        }
        let round_is_over = since(self.ruled_at) >= ROUND;
        let ruling = if self.is_open() {
            self.attempts = self.attempts.saturating_add(probed.into());
            round_is_over.then(|| self.next_round(now, members))
        } else if was_open {
            Some(Ruling::Recovered)
        } else if self.failing.len() < 2 {
            None
        } else if self.is_convicted(now, report) {
            self.open_since = now;
            // So many members had a call to send in about one round, and one of them should probe.
            self.leases = (members / std::mem::take(&mut self.attempts).max(1)).max(1);
            Some(self.open(now, members))
        } else {
            round_is_over.then_some(Ruling::Suspect { members })
        };
        if ruling.is_some() {
            self.ruled_at = now;
        }
        ruling
    }

    fn is_open(&self) -> bool {
        self.open_since != NEVER
    }

    /// Silence counts only from when the suspicion is known to have reached the clients.
    /// So a distant store cannot open the circuit before the successes have had time to arrive.
    fn is_convicted(&mut self, now: Nanos, report: Report) -> bool {
        if !report.alerted {
            return false;
        }
        self.suspect_since = self.suspect_since.min(now);
        self.attempts = self.attempts.saturating_add(report.news.failed.into());
        self.failing.len() >= report.quorum as usize && now - self.suspect_since >= SUSPICION
    }

    fn next_round(&mut self, now: Nanos, members: u64) -> Ruling {
        let probes = std::mem::take(&mut self.attempts);
        let (scaled, by) =
            (self.leases.saturating_mul(PROBES + DAMPING), probes.saturating_add(DAMPING));
        let leases = if probes < PROBES { scaled.div_ceil(by) } else { scaled / by };
        self.leases = leases.clamp(1, members);
        self.open(now, members)
    }

    fn open(&self, now: Nanos, members: u64) -> Ruling {
        let age = now.saturating_sub(self.open_since);
        Ruling::Open { members, leases: self.leases, age, overloaded: self.overloaded }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let Self { troubled_at, ruled_at, suspect_since, open_since, leases, attempts, .. } = *self;
        let times = [troubled_at, ruled_at, suspect_since, open_since];
        let counts = [leases, attempts, self.overloaded.into()];
        to_bytes(times.into_iter().chain(counts).chain(self.failing.iter().copied()))
    }

    /// A new log has no checkpoint, and reads as a healthy fleet.
    pub(crate) fn decode(bytes: &[u8]) -> Self {
        let words = to_words(bytes);
        let Some((fixed, failing)) = words.split_first_chunk() else { return Self::HEALTHY };
        let [troubled_at, ruled_at, suspect_since, open_since, leases, attempts, overloaded] =
            *fixed;
        let (failing, overloaded) = (failing.to_vec(), overloaded != 0);
        Self {
            failing,
            troubled_at,
            ruled_at,
            suspect_since,
            open_since,
            leases,
            attempts,
            overloaded,
        }
    }
}

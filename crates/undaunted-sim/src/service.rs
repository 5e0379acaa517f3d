//! The simulated service. It settles each request's fate on arrival, so it needs no task.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;

use crate::Scenario;

/// An answer other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// The service could not do the work, as with a 503.
    Unavailable,
    /// The service asks for fewer requests, as with a 429.
    Throttled,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unavailable => "service unavailable",
            Self::Throttled => "too many requests",
        })
    }
}

impl std::error::Error for Failure {}

pub(crate) struct Answer {
    pub at: Duration,
    pub result: Result<(), Failure>,
}

pub(crate) struct Service {
    scenario: Scenario,
    rng: Rng,
    /// When the queue will have served every request now in it, in seconds.
    queue_empty_at: f64,
    /// When the token bucket will be full again.
    bucket_full_at: Duration,
}

impl Service {
    pub fn new(scenario: Scenario, rng: Rng) -> Self {
        Self { scenario, rng, queue_empty_at: 0.0, bucket_full_at: Duration::ZERO }
    }

    /// Takes a request for `key`, a number from 0 to 1. `None` means that no answer ever comes.
    pub fn request(&mut self, now: Duration, key: f64) -> Option<Answer> {
        let latency = self.latency();
        let faulty = self.scenario.fault().contains(&now);
        let &Scenario { throttle_share, hang_share, failure_share, dead_share, .. } =
            &self.scenario;
        // One draw for all three, so that each share is a share of all attempts.
        let draw = self.rng.f64();

        if faulty && (draw < throttle_share || !self.take_token(now)) {
            return Some(Answer { at: now + latency, result: Err(Failure::Throttled) });
        }
        if faulty && draw < throttle_share + hang_share {
            return None;
        }
        let fails =
            faulty && (draw < throttle_share + hang_share + failure_share || key < dead_share);
        let result = if fails { Err(Failure::Unavailable) } else { Ok(()) };
        Some(Answer { at: self.serve(now)?.checked_add(latency)?, result })
    }

    fn latency(&mut self) -> Duration {
        let Scenario { latency, latency_spread, slow_share, slow_latency, .. } = self.scenario;
        if self.rng.f64() < slow_share {
            return slow_latency;
        }
        latency + latency_spread.mul_f64(exponential(&mut self.rng))
    }

    fn take_token(&mut self, now: Duration) -> bool {
        let Some(limit) = self.scenario.limit else { return true };
        let per_token = Duration::from_secs_f64(1.0 / limit);
        let burst = self.scenario.burst.unwrap_or(limit.ceil() as u32);
        let full_at = self.bucket_full_at.max(now) + per_token;
        let has_token = full_at - now <= per_token * burst;
        if has_token {
            self.bucket_full_at = full_at;
        }
        has_token
    }

    /// Queues a request and returns when it will have been served, if ever.
    fn serve(&mut self, now: Duration) -> Option<Duration> {
        let Some(capacity) = self.scenario.capacity else { return Some(now) };
        let fault = self.scenario.fault();
        let (fault_start, fault_end) = (fault.start.as_secs_f64(), fault.end.as_secs_f64());
        let start = self.queue_empty_at.max(now.as_secs_f64());
        self.queue_empty_at = if (fault_start..fault_end).contains(&start) {
            // A request caught by a stall is served once the stall is over.
            let slowly = start + 1.0 / (capacity * self.scenario.capacity_share);
            slowly.min(fault_end + 1.0 / capacity)
        } else {
            start + 1.0 / capacity
        };
        Duration::try_from_secs_f64(self.queue_empty_at).ok()
    }
}

/// An exponentially distributed number with mean 1.
pub(crate) fn exponential(rng: &mut Rng) -> f64 {
    -(1.0 - rng.f64()).ln()
}

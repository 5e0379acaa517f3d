//! How long to wait before each retry.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::value::setting::{BadSetting, accept, check};
use crate::value::time::{NEVER, Nanos, SECOND, nanos};

/// The waits between attempts: a shape, a cap and a jitter.
///
/// ```
/// use std::time::Duration;
/// use undaunted::{Backoff, Jitter, Policy};
///
/// let backoff = Backoff::exponential(Duration::from_millis(50)).jitter(Jitter::None);
/// let waits = Policy::new().max_attempts(4).backoff(backoff).schedule();
/// assert_eq!(waits.map(|wait| wait.end().as_millis()).collect::<Vec<_>>(), [50, 100, 200]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Backoff {
    shape: Shape,
    cap: Nanos,
    jitter: Jitter,
}

/// How a wait is spread, so that callers who failed together do not return together.
///
/// Below, `d` is the shape's delay after the cap. No wait passes the cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Jitter {
    /// Exactly `d`.
    None,
    /// From zero to `d`.
    Full,
    /// From `d/2` to `d`.
    Equal,
    /// From `d` to `2d`, or from half the cap to the cap where `2d` would pass it.
    Additive,
    /// From the first delay to three times the previous wait, whatever the shape.
    Decorrelated,
}

#[derive(Clone, Debug)]
enum Shape {
    Linear { first: Nanos, step: Nanos },
    Exponential { first: Nanos, factor: f64 },
    Fibonacci { first: Nanos },
    List(Arc<[Nanos]>),
    Custom(DelayFn),
}

#[derive(Clone)]
struct DelayFn(Arc<dyn Fn(u32) -> Duration + Send + Sync>);

impl fmt::Debug for DelayFn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// The cap of a shape that multiplies, until one is set.
const fn default_cap(first: Nanos) -> Nanos {
    if first > 30 * SECOND { first } else { 30 * SECOND }
}

impl Backoff {
    pub(crate) const STANDARD: Self = Self::growing(SECOND, 2.0, default_cap(SECOND));
    pub(crate) const GUARDED: Self = Self::growing(SECOND / 4, 3.0, 10 * SECOND);

    const fn growing(first: Nanos, factor: f64, cap: Nanos) -> Self {
        Self { shape: Shape::Exponential { first, factor }, cap, jitter: Jitter::Equal }
    }

    fn plain(shape: Shape) -> Self {
        Self { shape, cap: NEVER, jitter: Jitter::None }
    }

    /// Retries at once.
    pub fn none() -> Self {
        Self::constant(Duration::ZERO)
    }

    /// Waits the same time before every retry.
    pub fn constant(delay: Duration) -> Self {
        Self::linear(delay, Duration::ZERO)
    }

    /// Waits `first`, then `step` longer each time.
    pub fn linear(first: Duration, step: Duration) -> Self {
        Self::plain(Shape::Linear { first: nanos(first), step: nanos(step) })
    }

    /// Doubles from `first`, with [`Jitter::Equal`], up to 30 s or `first` if that is longer.
    pub fn exponential(first: Duration) -> Self {
        Self::growing(nanos(first), 2.0, default_cap(nanos(first)))
    }

    /// Waits `first` times 1, 1, 2, 3, 5 and so on, up to 30 s or `first` if that is longer.
    pub fn fibonacci(first: Duration) -> Self {
        let first = nanos(first);
        Self { cap: default_cap(first), ..Self::plain(Shape::Fibonacci { first }) }
    }

    /// Waits each of `delays` in turn, then repeats the last. The policy still limits the attempts.
    ///
    /// # Panics
    /// If `delays` is empty.
    #[track_caller]
    pub fn list(delays: impl IntoIterator<Item = Duration>) -> Self {
        accept(Self::try_list(delays))
    }

    /// Asks `delay` for each wait. It gets the number of the retry, from 1.
    pub fn from_fn(delay: impl Fn(u32) -> Duration + Send + Sync + 'static) -> Self {
        Self::plain(Shape::Custom(DelayFn(Arc::new(delay))))
    }

    /// Sets how fast an exponential backoff grows.
    ///
    /// # Panics
    /// If `factor` is below 1 or not finite, or the backoff has another shape.
    #[track_caller]
    pub fn factor(self, factor: f64) -> Self {
        accept(self.try_factor(factor))
    }

    /// Caps every wait, jitter included. A server's hint is added on top.
    ///
    /// # Panics
    /// If `cap` is below the first delay.
    #[track_caller]
    pub fn max_delay(self, cap: Duration) -> Self {
        accept(self.try_max_delay(cap))
    }

    /// Sets how waits are spread.
    pub fn jitter(self, jitter: Jitter) -> Self {
        Self { jitter, ..self }
    }

    pub(crate) fn try_list(delays: impl IntoIterator<Item = Duration>) -> Result<Self, BadSetting> {
        let delays: Arc<[Nanos]> = delays.into_iter().map(nanos).collect();
        check(!delays.is_empty(), "delays", "must hold at least one delay")?;
        Ok(Self::plain(Shape::List(delays)))
    }

    pub(crate) fn try_factor(mut self, new: f64) -> Result<Self, BadSetting> {
        let grows = new >= 1.0 && new.is_finite();
        check(grows, "factor", format_args!("must be a number from 1 up, not {new}"))?;
        let exponential = matches!(self.shape, Shape::Exponential { .. });
        check(exponential, "factor", "applies only to an exponential backoff")?;
        if let Shape::Exponential { factor, .. } = &mut self.shape {
            *factor = new;
        }
        Ok(self)
    }

    pub(crate) fn try_max_delay(self, cap: Duration) -> Result<Self, BadSetting> {
        // A user's function may keep state, so it is not called just to check it.
        if !matches!(self.shape, Shape::Custom(_)) {
            let first = Duration::from_nanos(self.shape.delay(1));
            let problem = format_args!("of {cap:?} is below the first delay, {first:?}");
            check(first <= cap, "max_delay", problem)?;
        }
        Ok(Self { cap: nanos(cap), ..self })
    }

    /// The shortest and longest wait before retry number `retry`, given the wait before it.
    #[inline]
    pub(crate) fn range(&self, retry: u32, previous: Nanos) -> (Nanos, Nanos) {
        let cap = self.cap;
        let step = if self.jitter == Jitter::Decorrelated { 1 } else { retry };
        let delay = self.shape.delay(step).min(cap);
        match self.jitter {
            Jitter::None => (delay, delay),
            Jitter::Full => (0, delay),
            Jitter::Equal => (delay / 2, delay),
            Jitter::Additive if delay <= cap / 2 => (delay, delay * 2),
            Jitter::Decorrelated if delay < cap => {
                (delay, previous.max(delay).saturating_mul(3).min(cap))
            }
            Jitter::Additive | Jitter::Decorrelated => (cap / 2, cap),
        }
    }

    #[inline]
    pub(crate) fn draw(&self, retry: u32, previous: Nanos, random: impl FnOnce() -> u64) -> Nanos {
        let (low, high) = self.range(retry, previous);
        if low == high { low } else { between(low, high, random()) }
    }
}

/// Maps 64 random bits evenly onto `low..=high`.
#[inline]
pub(crate) fn between(low: Nanos, high: Nanos, random: u64) -> Nanos {
    low + (((u128::from(high - low) + 1) * u128::from(random)) >> 64) as Nanos
}

impl Shape {
    #[inline]
    fn delay(&self, retry: u32) -> Nanos {
        let earlier = retry.saturating_sub(1);
        match self {
            Self::Linear { first, step } => {
                first.saturating_add(step.saturating_mul(earlier.into()))
            }
            Self::Exponential { first, .. } if earlier == 0 => *first,
            Self::Exponential { first, factor } => {
                let growth = factor.powi(earlier.try_into().unwrap_or(i32::MAX));
                // The cast saturates, and takes the NaN of zero times infinity to zero.
                ((*first as f64 * growth).round() as Nanos).max(*first)
            }
            Self::Fibonacci { first } => {
                // The 94th number is past the range of any delay.
                let next = |(a, b): (Nanos, Nanos), _| (b, a.saturating_add(b));
                (0..earlier.min(94)).fold((*first, *first), next).0
            }
            Self::List(delays) => delays[(earlier as usize).min(delays.len() - 1)],
            Self::Custom(delay) => nanos(delay.0(retry)),
        }
    }
}

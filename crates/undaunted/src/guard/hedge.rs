//! When a slow attempt may be joined by a second one.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use crate::value::setting::{accept, check};
use crate::value::time::{Nanos, nanos};

/// Credit is in millionths of a hedge.
const ONE: i64 = 1_000_000;
/// The most that is saved up, so that a long calm cannot pay for a flood.
const MOST: i64 = 10 * ONE;
/// What is owed once a second copy has been slow too.
const DEBT: i64 = 4 * ONE;

/// Races a slow attempt against a second copy. Clones share one allowance.
///
/// Use it only for operations that are safe to run twice at once. The first success is
/// returned and the other copy is dropped. At most one call in ten is hedged, and none
/// while the policy's guard [sees trouble](crate::Policy::is_healthy).
///
/// ```
/// # async fn price_of(item: u32) -> std::io::Result<u32> { Ok(item) }
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> std::io::Result<()> {
/// use std::time::Duration;
/// use undaunted::{Hedge, Policy};
///
/// // Keep both for as long as you call the dependency.
/// let catalog = Policy::guarded();
/// let hedge = Hedge::after(Duration::from_millis(50));
///
/// let price = catalog.retry(|| price_of(7)).hedge(&hedge).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Hedge(Arc<Allowance>);

#[derive(Debug)]
struct Allowance {
    delay: Nanos,
    per_call: i64,
    credit: AtomicI64,
}

impl Hedge {
    /// Starts the second copy when the first has not answered within `delay`.
    ///
    /// A good delay is about the 95th percentile of the dependency's latency.
    pub fn after(delay: Duration) -> Self {
        Self::with(nanos(delay), ONE / 10)
    }

    /// Sets the largest share of calls that are hedged. The default is 0.1.
    ///
    /// Each call earns that share of a hedge. It starts with one hedge and saves up to ten.
    /// Below a share of 1, a second copy that is slow too leaves it four hedges in debt.
    ///
    /// # Panics
    /// If `share` is not from 0 to 1.
    #[track_caller]
    pub fn max_share(self, share: f64) -> Self {
        let problem = format_args!("must be from 0 to 1, not {share}");
        accept(check((0.0..=1.0).contains(&share), "max_share", problem));
        Self::with(self.0.delay, (share * ONE as f64).round() as i64)
    }

    /// The same settings with a new allowance, for another dependency.
    pub fn fork(&self) -> Self {
        Self::with(self.0.delay, self.0.per_call)
    }

    fn with(delay: Nanos, per_call: i64) -> Self {
        let credit = AtomicI64::new(if per_call == 0 { 0 } else { ONE });
        Self(Arc::new(Allowance { delay, per_call, credit }))
    }

    #[inline]
    pub(crate) fn delay(&self) -> Nanos {
        self.0.delay
    }

    #[inline]
    pub(crate) fn count_call(&self) {
        self.earn(self.0.per_call);
    }

    /// Spends a hedge if there is one and `permit` gives something.
    pub(crate) fn spend_on<P>(&self, permit: impl FnOnce() -> Option<P>) -> Option<P> {
        let less = |credit| (credit >= ONE).then(|| credit - ONE);
        self.0.credit.fetch_update(Relaxed, Relaxed, less).ok()?;
        let permit = permit();
        if permit.is_none() {
            self.earn(ONE);
        }
        permit
    }

    /// A second copy has been slow too. Then the dependency is probably slow for everyone,
    /// with no failure yet to warn the guard, and more copies would lengthen its queue.
    pub(crate) fn stand_down(&self) {
        if self.0.per_call < ONE {
            self.0.credit.fetch_min(-DEBT, Relaxed);
        }
    }

    /// Writes nothing while the allowance is full.
    #[inline]
    fn earn(&self, amount: i64) {
        let more = |credit: i64| (credit < MOST).then(|| (credit + amount).min(MOST));
        _ = self.0.credit.fetch_update(Relaxed, Relaxed, more);
    }
}

/// A [`Hedge`], a reference to one, or an `Option` of either, where `None` does not hedge.
pub trait Hedging {
    #[doc(hidden)]
    fn get(&self) -> Option<&Hedge>;
}

impl Hedging for Hedge {
    #[inline]
    fn get(&self) -> Option<&Hedge> {
        Some(self)
    }
}

impl<H: Hedging> Hedging for &H {
    #[inline]
    fn get(&self) -> Option<&Hedge> {
        H::get(self)
    }
}

impl<H: Hedging> Hedging for Option<H> {
    #[inline]
    fn get(&self) -> Option<&Hedge> {
        self.as_ref()?.get()
    }
}

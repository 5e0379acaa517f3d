//! The link between a breaker and the task that talks to a fleet's store.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Poll, ready};

use super::Breaker;
use crate::guard::shared::Shared;
use crate::machine::Moment;
use crate::machine::circuit::Circuit;
use crate::platform::Timer;
use crate::value::setting::BadSetting;
use crate::value::time::until;

/// A breaker's place in a fleet. Dropping it puts the breaker back on local rules.
///
/// Calls never wait for it, and it does not keep the breaker alive.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), undaunted::BadSetting> {
/// use undaunted::Breaker;
/// use undaunted::fleet::{Log, Member};
///
/// let breaker = Breaker::new();
/// let member = Member::join(&breaker, Member::QUORUM)?;
/// breaker.call(|| async { Err::<(), _>("down") }).await.unwrap_err();
///
/// let mut log = Log::default();
/// log.append(0, 1, &member.report().await.unwrap());
/// assert_eq!(log.review(), None); // One client's failure decides nothing.
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Member(Weak<Shared<Circuit>>);

impl Member {
    /// The default number of clients that must fail to open a fleet's circuit.
    pub const QUORUM: u32 = 10;

    /// Starts collecting reports from `breaker`. Its clones are part of the fleet; its forks are not.
    ///
    /// Fails unless `quorum` is from 2 to 1,000, and the breaker came from [`Breaker::new`] and
    /// is in no other fleet.
    pub fn join(breaker: &Breaker, quorum: u32) -> Result<Self, BadSetting> {
        breaker.0.steer(|circuit, at| circuit.join(at, quorum))?;
        Ok(Self(Arc::downgrade(&breaker.0)))
    }

    /// Waits for the next report for the store. `None` means that the breaker has been dropped.
    ///
    /// Only one task may wait at a time. Dropping the future loses nothing.
    pub async fn report(&self) -> Option<Vec<u8>> {
        let mut timer = pin!(Timer::Idle);
        poll_fn(|cx| {
            loop {
                let Some(shared) = self.0.upgrade() else { return Poll::Ready(None) };
                // Swapped with the one before it, which must not be dropped under the lock.
                let mut waker = Some(cx.waker().clone());
                let next = shared.steer(|circuit, at| {
                    circuit.report(at, &mut waker).map_err(|due| until(due, at.now()))
                });
                match next {
                    Ok(report) => return Poll::Ready(Some(report)),
                    Err(wait) => timer.as_mut().start(wait),
                }
                ready!(timer.as_mut().poll(cx));
            }
        })
        .await
    }

    /// Applies a ruling that the store has published. Bytes that are no ruling are ignored.
    ///
    /// A ruling expires after 2 s, whether or not anything calls this again.
    pub fn hear(&self, ruling: &[u8]) {
        let Some(shared) = self.0.upgrade() else { return };
        shared.steer(|circuit, at| circuit.hear(at, ruling));
    }

    /// Whether the breaker has been dropped.
    pub fn is_abandoned(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        drop(self.0.upgrade().map(|shared| shared.steer(|circuit, at| circuit.leave(at))));
    }
}

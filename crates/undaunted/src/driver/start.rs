//! Where calls begin.

use super::blocking::Blocking;
use super::builder::Retry;
use super::future::Async;
use super::operation::{Operation, Told};
use crate::call::Standard;
use crate::policy::Policy;
use crate::rules::Rules;
use crate::value::attempt::Attempt;
use crate::value::cause::Cause;

/// Retries an async operation under the defaults of [`Policy::new`].
///
/// The closure makes a new future of a `Result` for each attempt. For a closure that blocks, use
/// [`retry_blocking`]; for a future that borrows `&mut`, [`Policy::attempts`]; and for other
/// limits, [`Policy::retry`].
///
/// ```
/// # async fn fetch_user(id: u32) -> std::io::Result<u32> { Ok(id) }
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> std::io::Result<()> {
/// let user = undaunted::retry(|| fetch_user(7)).await?;
/// # Ok(()) }
/// ```
#[inline]
pub fn retry<F, Fut, T, E, M>(operation: F) -> Retry<Async<Standard, F, T, E>>
where
    F: FnMut() -> Fut,
    Fut: Future<Output = Result<T, E>>,
    E: Cause<M>,
{
    Async::retry(Standard, operation, E::view, ())
}

/// Retries a blocking operation under the defaults of [`Policy::new`]. Finish it with `.call()`.
///
/// ```
/// let manifest = undaunted::retry_blocking(|| std::fs::read_to_string("Cargo.toml")).call()?;
/// # Ok::<_, std::io::Error>(())
/// ```
#[inline]
pub fn retry_blocking<'c, F, T, E, M>(operation: F) -> Retry<Blocking<'c, Standard, F, T, E>>
where
    F: FnMut() -> Result<T, E>,
    E: Cause<M>,
{
    Blocking::retry(Standard, operation, E::view)
}

impl Policy {
    /// Retries an async operation. The closure makes a new future for each attempt.
    ///
    /// If that future must borrow `&mut`, use [`attempts`](Self::attempts).
    #[inline]
    pub fn retry<F, Fut, T, E, M>(&self, operation: F) -> Retry<Async<&Self, F, T, E>>
    where
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<T, E>>,
        E: Cause<M>,
    {
        Async::retry(self, operation, E::view, ())
    }

    /// As [`retry`](Self::retry), but the closure is told its [`Attempt`].
    #[inline]
    pub fn retry_with<F, Fut, T, E, M>(&self, operation: F) -> Retry<Async<&Self, Told<F>, T, E>>
    where
        F: FnMut(Attempt) -> Fut,
        Fut: Future<Output = Result<T, E>>,
        E: Cause<M>,
    {
        Async::retry(self, Told(operation), E::view, ())
    }

    /// As [`retry`](Self::retry), but the future owns the policy, so it can be spawned or returned.
    #[inline]
    pub fn into_retry<F, Fut, T, E, M>(self, operation: F) -> Retry<Async<Self, F, T, E>>
    where
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<T, E>>,
        E: Cause<M>,
    {
        self.into_retry_by(operation, ())
    }

    /// As [`into_retry`](Self::into_retry), from named [`parts`](crate::parts) instead of closures.
    #[inline]
    pub fn into_retry_by<Op, R, T, E, M>(
        self,
        operation: Op,
        rules: R,
    ) -> Retry<Async<Self, Op, T, E>, R>
    where
        Op: Operation<Output: Future<Output = Result<T, E>>>,
        R: Rules<T, E>,
        E: Cause<M>,
    {
        Async::retry(self, operation, E::view, rules)
    }

    /// Retries a blocking operation. Finish it with `.call()`.
    ///
    /// Nothing can interrupt the closure, so time limits are checked only between attempts.
    #[inline]
    pub fn retry_blocking<'c, F, T, E, M>(
        &self,
        operation: F,
    ) -> Retry<Blocking<'c, &Self, F, T, E>>
    where
        F: FnMut() -> Result<T, E>,
        E: Cause<M>,
    {
        Blocking::retry(self, operation, E::view)
    }

    /// As [`retry_blocking`](Self::retry_blocking), but the closure is told its [`Attempt`],
    /// so that it can keep to the time that it has.
    ///
    /// ```no_run
    /// use std::net::{SocketAddr, TcpStream};
    /// use std::time::Duration;
    ///
    /// let address = SocketAddr::from(([127, 0, 0, 1], 5432));
    /// let policy = undaunted::Policy::new().deadline(Duration::from_secs(10));
    /// let stream = policy
    ///     .retry_blocking_with(|attempt| match attempt.time_left() {
    ///         Some(time) => TcpStream::connect_timeout(&address, time),
    ///         None => TcpStream::connect(address),
    ///     })
    ///     .call()?;
    /// # Ok::<_, std::io::Error>(())
    /// ```
    #[inline]
    pub fn retry_blocking_with<'c, F, T, E, M>(
        &self,
        operation: F,
    ) -> Retry<Blocking<'c, &Self, Told<F>, T, E>>
    where
        F: FnMut(Attempt) -> Result<T, E>,
        E: Cause<M>,
    {
        Blocking::retry(self, Told(operation), E::view)
    }
}

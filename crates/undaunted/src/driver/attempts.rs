//! The loop form, for operations that borrow `&mut`.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::blocking;
use super::builder::{Driver, Retry};
use super::cancel::Cancel;
use super::future::{Runner, Turned, Work};
use super::operation::{Once, Operation};
use super::race::{Hedged, Race};
use crate::call::Call;
use crate::guard::Hedging;
use crate::policy::Policy;
use crate::progress::Mode;
use crate::rules::Rules;
use crate::value::attempt::Attempt;
use crate::value::cause::Cause;
use crate::value::error::{Error, Stop};

const MODE: Mode = Mode { blocking: false, looped: true };

/// One call, driven by your own loop. See [`Policy::attempts`].
///
/// After [`Step::Done`] the next `run` begins a new call. After an error every `run`
/// fails the same way, without running, until [`reset`](Self::reset).
pub struct Attempts<'p, T, E> {
    call: Call<&'p Policy, T, E>,
    ended: Option<Ended>,
}

#[derive(Clone, Copy)]
enum Ended {
    Done,
    Stopped(Stop),
}

/// How one turn of an [`Attempts`] loop went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the attempt may have failed: loop until `Step::Done`"]
pub enum Step<T> {
    /// The call succeeded.
    Done(T),
    /// The attempt failed and the wait is over: run the next one.
    Retry,
}

impl Policy {
    /// Starts a call that your own loop drives.
    ///
    /// Use it when the operation borrows `&mut`, which a closure's future cannot, or when
    /// something must happen between attempts.
    ///
    /// ```
    /// # struct Connection;
    /// # impl Connection { async fn query(&mut self, _: &str) -> std::io::Result<u32> { Ok(1) } }
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> std::io::Result<()> {
    /// # let (policy, mut connection) = (undaunted::Policy::new(), Connection);
    /// use undaunted::{Step, classify_io};
    ///
    /// let mut attempts = policy.attempts();
    /// let row = loop {
    ///     let turn = attempts.run(connection.query("select 1")).classify(classify_io);
    ///     if let Step::Done(row) = turn.await? {
    ///         break row;
    ///     }
    /// };
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn attempts<T, E: Cause<M>, M>(&self) -> Attempts<'_, T, E> {
        Attempts { call: Call::new(self, MODE, E::view), ended: None }
    }
}

impl<'p, T, E> Attempts<'p, T, E> {
    /// Runs `attempt` once the policy allows it. After a failure it also waits out the backoff.
    ///
    /// If it is dropped in that wait, the next `run` waits for the rest.
    #[inline]
    pub fn run<Fut>(&mut self, attempt: Fut) -> Retry<Turn<'_, 'p, Pending<Fut::IntoFuture>, T, E>>
    where
        Fut: IntoFuture<Output = Result<T, E>>,
    {
        let future = Once::new(attempt.into_future());
        self.turn(false, || Pending { future, runner: Runner::new() })
    }

    /// As [`run`](Self::run), and races a slow attempt against a second copy, as
    /// [`Retry::hedge`] does. `attempt` is called once or twice.
    #[inline]
    pub fn run_hedged<H, F, Fut>(
        &mut self,
        hedge: H,
        attempt: F,
    ) -> Retry<RacedTurn<'_, 'p, H, F, T, E>>
    where
        H: Hedging,
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        let hedged = Hedged { hedge, operation: attempt };
        self.turn(false, || Racing { hedged, runner: Runner::new() })
    }

    /// As [`run`](Self::run), for an attempt that blocks. Finish it with `.call()`.
    #[inline]
    pub fn run_blocking<'c, F>(&mut self, attempt: F) -> Retry<Turn<'_, 'p, Blocked<'c, F>, T, E>>
    where
        F: FnOnce(Attempt) -> Result<T, E>,
    {
        self.turn(true, || Blocked { attempt, cancel: None })
    }

    /// The latest error, while the call is still being retried.
    pub fn last(&self) -> Option<&E> {
        self.call.last_error()
    }

    /// How many attempts have started.
    pub fn count(&self) -> u32 {
        self.call.attempts()
    }

    /// Begins a new call, with a new deadline, attempt allowance and backoff.
    pub fn reset(&mut self) {
        self.call.restart(MODE);
        self.ended = None;
    }

    /// Makes this call the next step of `earlier`, which may have run under another policy.
    ///
    /// It keeps that call's deadline and attempt count, and gets the retries that it left.
    /// The hops of an HTTP redirect are joined in this way.
    #[must_use]
    pub fn continuing<U, F>(mut self, earlier: &Attempts<'_, U, F>) -> Self {
        self.call.follow(&earlier.call);
        self.ended = None;
        self
    }

    /// `work` is built last, so that it is built in place and not copied.
    #[inline(always)]
    fn turn<W>(
        &mut self,
        blocking: bool,
        work: impl FnOnce() -> W,
    ) -> Retry<Turn<'_, 'p, W, T, E>> {
        if let Some(Ended::Done) = self.ended {
            self.reset();
        }
        self.call.resume(Mode { blocking, ..MODE });
        Retry { driver: Turn { work: work(), lent: Lent(self) }, rules: () }
    }

    #[inline(always)]
    fn poll_turn<Fut>(
        &mut self,
        runner: Pin<&mut Runner<Fut>>,
        work: &mut impl Work<T, E, Running = Fut>,
        rules: &mut impl Rules<T, E>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Step<T>, Error<E>>> {
        self.check()?;
        let step = ready!(runner.poll_turn(&mut self.call, work, rules, cx));
        Poll::Ready(self.step(step))
    }

    #[inline]
    fn check(&self) -> Result<(), Error<E>> {
        match self.ended {
            Some(Ended::Stopped(stop)) => Err(self.call.error(stop, None)),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn step(&mut self, turned: Turned<T>) -> Result<Step<T>, Error<E>> {
        let (result, stop) = match turned {
            Turned::Retry => return Ok(Step::Retry),
            Turned::Easy(value) => (Ok(value), None),
            Turned::End(stop) => (self.call.finish(stop), stop),
        };
        self.ended = Some(stop.filter(|_| result.is_err()).map_or(Ended::Done, Ended::Stopped));
        result.map(Step::Done)
    }
}

impl<T, E> fmt::Debug for Attempts<'_, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempts").field("count", &self.count()).finish_non_exhaustive()
    }
}

/// Frees the guard's slots as soon as a turn is dropped, though the loop lives on.
struct Lent<'a, 'p, T, E>(&'a mut Attempts<'p, T, E>);

impl<T, E> Drop for Lent<'_, '_, T, E> {
    #[inline]
    fn drop(&mut self) {
        self.0.call.release();
    }
}

pin_project! {
    /// The driver of one turn of an [`Attempts`] loop.
    pub struct Turn<'a, 'p, W, T, E> {
        #[pin]
        work: W,
        lent: Lent<'a, 'p, T, E>,
    }
}

impl<W, T, E> Driver for Turn<'_, '_, W, T, E> {
    type Value = T;
    type Error = E;
}

pin_project! {
    pub struct Pending<Fut> {
        future: Once<Fut>,
        #[pin]
        runner: Runner<Fut>,
    }
}

impl<Fut, T, E, R> Future for Retry<Turn<'_, '_, Pending<Fut>, T, E>, R>
where
    Fut: Future<Output = Result<T, E>>,
    R: Rules<T, E>,
{
    type Output = Result<Step<T>, Error<E>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let turn = this.driver.project();
        let work = turn.work.project();
        turn.lent.0.poll_turn(work.runner, &mut || work.future.take(), this.rules, cx)
    }
}

pin_project! {
    pub struct Racing<H, F: Operation, T, E> {
        hedged: Hedged<H, F>,
        #[pin]
        runner: Runner<Race<F::Output, T, E>>,
    }
}

type RacedTurn<'a, 'p, H, F, T, E> = Turn<'a, 'p, Racing<H, F, T, E>, T, E>;

impl<H, F, T, E, R> Future for Retry<RacedTurn<'_, '_, H, F, T, E>, R>
where
    H: Hedging,
    F: Operation<Output: Future<Output = Result<T, E>>>,
    R: Rules<T, E>,
{
    type Output = Result<Step<T>, Error<E>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let turn = this.driver.project();
        let work = turn.work.project();
        turn.lent.0.poll_turn(work.runner, work.hedged, this.rules, cx)
    }
}

pub struct Blocked<'c, F> {
    attempt: F,
    cancel: Option<&'c Cancel>,
}

impl<'c, F, T, E, R> Retry<Turn<'_, '_, Blocked<'c, F>, T, E>, R>
where
    F: FnOnce(Attempt) -> Result<T, E>,
    R: Rules<T, E>,
{
    /// Ends the call with [`Reason::Cancelled`](crate::Reason::Cancelled) once `cancel` is cancelled.
    pub fn cancel_on(mut self, cancel: &'c Cancel) -> Self {
        self.driver.work.cancel = Some(cancel);
        self
    }

    /// Runs the turn on this thread.
    #[inline]
    pub fn call(mut self) -> Result<Step<T>, Error<E>> {
        let Turn { work: Blocked { attempt, cancel }, lent } = self.driver;
        lent.0.check()?;
        let step = blocking::turn(&mut lent.0.call, attempt, &mut self.rules, cancel);
        lent.0.step(step.break_value().map_or(Turned::Retry, Turned::End))
    }
}

//! Runs one scripted call through any of the library's forms, in virtual time.

use std::cell::RefCell;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use undaunted::{Attempt, Error, Policy, Reason, Retrying, Step, TestClock, Verdict};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Async,
    AsyncLoop,
    AsyncOnTestClock,
    Blocking,
    BlockingLoop,
}

pub const EVERY_FORM: &[Form] =
    &[Form::Async, Form::AsyncLoop, Form::AsyncOnTestClock, Form::Blocking, Form::BlockingLoop];
/// The forms that can cut an attempt off.
pub const ASYNC_FORMS: &[Form] = &[Form::Async, Form::AsyncLoop, Form::AsyncOnTestClock];

/// What the scripted service does with one attempt.
#[derive(Clone, Copy, Debug)]
pub enum Answer {
    /// `Ok` with a status. Polling waits for 200, and [`Judge::Status`] retries 503.
    Status(u16),
    /// `Err`, with the verdict that [`Judge::Classify`] gives it.
    Fail(Verdict),
    /// The same after a while.
    FailAfter(Duration, Verdict),
    Hang,
}

pub const OK: Answer = Answer::Status(200);
pub const WORKING: Answer = Answer::Status(202);
pub const DOWN: Answer = Answer::Fail(Verdict::transient());
pub const NOT_FOUND: Answer = Answer::Fail(Verdict::permanent());

/// The options of the call.
#[derive(Clone, Copy, Debug)]
pub enum Judge {
    Nothing,
    When,
    WhenAndTimeouts,
    Classify,
    Status,
    Until,
    UntilOrLast,
}

#[derive(Debug)]
pub struct Fault {
    attempt: usize,
    verdict: Verdict,
}

impl undaunted::Cause for Fault {}

/// What a call did. Times are milliseconds from its start.
#[derive(Debug)]
pub struct Outcome {
    pub result: Result<u16, Error<Fault>>,
    pub sent_at: Vec<u128>,
    /// The delay given to each `on_retry`.
    pub waits: Vec<u128>,
    pub ended_at: u128,
}

impl Outcome {
    #[track_caller]
    pub fn gave(&self, status: u16, sent_at: &[u128]) -> &Self {
        assert_eq!((self.result.as_ref().ok(), &*self.sent_at), (Some(&status), sent_at));
        self
    }

    #[track_caller]
    pub fn failed(&self, reason: Reason, sent_at: &[u128]) -> &Self {
        assert_eq!((self.error().reason(), &*self.sent_at), (reason, sent_at));
        assert_eq!(self.error().attempts() as usize, sent_at.len());
        self
    }

    #[track_caller]
    pub fn at(&self, millis: u128) -> &Self {
        assert_eq!(self.ended_at, millis);
        self
    }

    /// Checks which attempt's error the call kept.
    #[track_caller]
    pub fn keeping(&self, attempt: Option<usize>) -> &Self {
        assert_eq!(self.error().last().map(|fault| fault.attempt), attempt);
        self
    }

    #[track_caller]
    pub fn error(&self) -> &Error<Fault> {
        self.result.as_ref().unwrap_err()
    }
}

pub struct Rig {
    form: Form,
    clock: TestClock,
    origin: Instant,
}

/// Applies `$judge` to the call `$retry`, and finishes it with the tokens that follow.
macro_rules! judged {
    ($judge:expr, $retry:expr, $($finish:tt)*) => {{
        let is_transient = |fault: &Fault| fault.verdict.is_retried();
        match $judge {
            Judge::Nothing => $retry $($finish)*,
            Judge::When => $retry.when(is_transient) $($finish)*,
            Judge::WhenAndTimeouts => $retry.retry_timeouts().when(is_transient) $($finish)*,
            Judge::Classify => $retry.classify(|fault| fault.verdict) $($finish)*,
            Judge::Status => $retry.classify_result(by_status) $($finish)*,
            Judge::Until => $retry.until(|&status| status == 200) $($finish)*,
            Judge::UntilOrLast => $retry.until(|&status| status == 200).or_last() $($finish)*,
        }
    }};
}

fn by_status(result: &Result<u16, Fault>) -> Verdict {
    match result {
        Ok(503) => Verdict::transient(),
        Ok(_) => Verdict::success(),
        Err(fault) => fault.verdict,
    }
}

impl Rig {
    /// Runs `scenario` once in each of `forms`, each on a clock of its own.
    pub fn each(forms: &[Form], scenario: impl AsyncFn(&Self)) {
        for &form in forms {
            println!("form: {form:?}");
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
                scenario(&Self { form, clock: TestClock::new(), origin: Instant::now() }).await;
            });
        }
    }

    fn on_tokio_time(&self) -> bool {
        matches!(self.form, Form::Async | Form::AsyncLoop)
    }

    /// Puts `policy` on this form's clock.
    pub fn timed(&self, policy: Policy) -> Policy {
        if self.on_tokio_time() { policy } else { policy.clock(&self.clock) }
    }

    pub async fn idle(&self, time: Duration) {
        if self.on_tokio_time() { sleep(time).await } else { self.clock.advance(time) }
    }

    fn now(&self) -> u128 {
        if self.on_tokio_time() { self.origin.elapsed() } else { self.clock.elapsed() }.as_millis()
    }

    /// One call under a policy that nothing else uses.
    pub async fn alone(&self, policy: Policy, judge: Judge, script: &[Answer]) -> Outcome {
        self.call(&self.timed(policy), judge, script).await
    }

    /// One call. Attempts get the answers of `script` in turn, and then its last one.
    pub async fn call(&self, policy: &Policy, judge: Judge, script: &[Answer]) -> Outcome {
        let start = self.now();
        let (sent_at, waits) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
        let hook = |retry: &Retrying<'_, Fault>| {
            assert_eq!(retry.attempt() as usize, sent_at.borrow().len());
            waits.borrow_mut().push(retry.delay().as_millis());
        };
        let send = || {
            sent_at.borrow_mut().push(self.now() - start);
            let attempt = sent_at.borrow().len();
            match script[attempt.min(script.len()) - 1] {
                Answer::Status(status) => Some((Duration::ZERO, Ok(status))),
                Answer::Fail(verdict) => Some((Duration::ZERO, Err(Fault { attempt, verdict }))),
                Answer::FailAfter(time, verdict) => Some((time, Err(Fault { attempt, verdict }))),
                Answer::Hang => None,
            }
        };
        let awaited = || async {
            let Some((time, result)) = send() else { return std::future::pending().await };
            if !time.is_zero() {
                self.idle(time).await;
            }
            result
        };
        let blocked = |attempt: Attempt| {
            let (time, result) = send().expect("a blocking attempt cannot be cut off");
            assert_eq!(attempt.number() as usize, sent_at.borrow().len());
            self.clock.advance(time);
            result
        };

        let mut attempts = policy.attempts();
        let result = loop {
            let turn = match self.form {
                Form::Async | Form::AsyncOnTestClock => {
                    break judged!(judge, policy.retry(awaited), .on_retry(hook).await);
                }
                Form::Blocking => {
                    break judged!(judge, policy.retry_blocking_with(blocked), .on_retry(hook).call());
                }
                Form::AsyncLoop => judged!(judge, attempts.run(awaited()), .on_retry(hook).await),
                Form::BlockingLoop => {
                    judged!(judge, attempts.run_blocking(blocked), .on_retry(hook).call())
                }
            };
            match turn {
                Ok(Step::Retry) => {}
                Ok(Step::Done(status)) => break Ok(status),
                Err(error) => break Err(error),
            }
        };
        Outcome {
            result,
            sent_at: sent_at.take(),
            waits: waits.take(),
            ended_at: self.now() - start,
        }
    }
}

//! What a failed call says, and how it travels through `?`.

use std::error::Error as StdError;
use std::future::{pending, ready};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use undaunted::{Breaker, Budget, Cancel, Cause, Error, Pacer, Policy, Verdict, classify_io};

use crate::support::{doubling, once, secs};

type Boxed = Box<dyn StdError + Send + Sync>;

fn fail_with<E: Cause<M>, M>(error: E) -> Result<(), Error<E>> {
    let mut error = Some(error);
    once().retry_blocking(|| Err(error.take().unwrap())).call()
}

fn chain(error: &(dyn StdError + 'static)) -> Vec<String> {
    std::iter::successors(Some(error), |&error| error.source()).map(|e| e.to_string()).collect()
}

/// Sends a failed call through `?` into `anyhow` and into a box, and checks the causes that arrive.
macro_rules! assert_causes {
    ($error:expr, $text:expr, [$($cause:expr),*]) => {{
        let expected = [&format!("gave up after 1 attempt, the most allowed: {}", $text)[..], $($cause),*].map(String::from);
        let into_anyhow = || -> anyhow::Result<()> { Ok(fail_with($error)?) };
        assert_eq!(chain(into_anyhow().unwrap_err().as_ref()), expected);
        let into_box = || -> Result<(), Boxed> { Ok(fail_with($error)?) };
        assert_eq!(chain(into_box().unwrap_err().as_ref()), expected);
    }};
}

#[test]
fn the_question_mark_keeps_the_cause_chain() {
    let layered = || anyhow::anyhow!("no route").context("dialling");
    assert_causes!(io::Error::other("no route"), "no route", ["no route"]);
    assert_causes!(layered(), "dialling", ["dialling", "no route"]);
    assert_causes!(Boxed::from(layered()), "dialling", ["dialling", "no route"]);
    let shared = || Arc::<dyn StdError + Send + Sync>::from(Boxed::from(layered()));
    assert_causes!(shared(), "dialling", ["dialling", "no route"]);
    assert_causes!(String::from("no route"), "no route", []);
    assert_causes!("no route", "no route", []);
    assert_causes!(503_u16, "503", []);
    assert_causes!((), "()", []);
}

#[test]
fn a_local_box_and_a_type_that_is_only_debug_are_errors_too() {
    let local =
        || -> Result<(), Box<dyn StdError>> { Ok(fail_with(Box::<dyn StdError>::from("x"))?) };
    assert_eq!(chain(local().unwrap_err().as_ref())[1..], ["x"]);

    #[derive(Debug)]
    struct Jammed;
    impl Cause for Jammed {}
    assert_causes!(Jammed, "Jammed", []);
}

#[test]
fn the_cause_can_be_downcast() {
    let error = anyhow::Error::from(fail_with(io::Error::from(ErrorKind::NotFound)).unwrap_err());
    let cause = error.root_cause().downcast_ref::<io::Error>();
    assert_eq!(cause.map(io::Error::kind), Some(ErrorKind::NotFound));
}

#[tokio::test(start_paused = true)]
async fn an_io_error_keeps_its_kind() {
    let read = || -> io::Result<()> { Ok(fail_with(io::Error::new(ErrorKind::NotFound, "gone"))?) };
    assert_eq!(read().unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(chain(&read().unwrap_err())[1..], ["gone"]);
    let cut = once().deadline(secs(1)).retry(pending::<io::Result<()>>).await.unwrap_err();
    assert_eq!(io::Error::from(cut).kind(), ErrorKind::TimedOut);
}

#[test]
fn the_io_classifier_retries_only_what_may_pass() {
    let verdict = |kind: ErrorKind| classify_io(&kind.into());
    assert_eq!(verdict(ErrorKind::TimedOut), Verdict::timed_out());
    for kind in [ErrorKind::ConnectionRefused, ErrorKind::ConnectionReset, ErrorKind::Interrupted] {
        assert_eq!(verdict(kind), Verdict::transient());
    }
    for kind in [ErrorKind::NotFound, ErrorKind::PermissionDenied, ErrorKind::StorageFull] {
        assert_eq!(verdict(kind), Verdict::permanent());
    }
}

#[tokio::test(start_paused = true)]
async fn each_message_names_the_rule_that_ended_the_call() {
    let said = async |policy: Policy, verdict: Verdict| {
        let call = policy.retry(|| ready(Err::<(), _>("oh"))).classify(|_| verdict);
        call.await.unwrap_err().to_string()
    };
    let transient = Verdict::transient();
    let impatient = Pacer::new().max_rate(1, secs(9)).max_wait(secs(0));
    for (policy, verdict, message) in [
        (doubling(), transient, "5 attempts, the most allowed"),
        (doubling(), Verdict::permanent(), "1 attempt, as the failure is not one to retry"),
        (doubling(), Verdict::fatal(), "1 attempt, as the call cannot safely be repeated"),
        (
            doubling().deadline(secs(5)),
            transient,
            "3 attempts, as the deadline of 5s left no more time",
        ),
        (
            doubling(),
            transient.after(secs(1800)),
            "1 attempt, as the server asked for a longer wait than `max_hint`, 120s (try again in 1800s)",
        ),
        (
            doubling().breaker(Breaker::consecutive(1, secs(60))),
            transient,
            "1 attempt, as the circuit is open (try again in 60s)",
        ),
        (
            doubling().budget(Budget::new().capacity(1)),
            transient,
            "2 attempts, as the retry budget is spent (try again in 10s)",
        ),
        (
            doubling().pacer(impatient),
            transient,
            "1 attempt, as the pacer had no turn for it within its `max_wait` (try again in 9s)",
        ),
    ] {
        assert_eq!(said(policy, verdict).await, format!("gave up after {message}: oh"));
    }

    let cancel = Cancel::new();
    cancel.cancel();
    let error = once().retry_blocking(|| Ok::<_, ()>(())).cancel_on(&cancel).call().unwrap_err();
    assert_eq!(error.to_string(), "not attempted, as the call was cancelled");
}

#[tokio::test(start_paused = true)]
async fn a_message_tells_a_timeout_from_the_error_before_it() {
    let policy = doubling().max_attempts(2).attempt_timeout(secs(2));
    let call = policy.retry_with(|attempt| async move {
        if attempt.number() == 1 { Err::<(), _>("secret") } else { pending().await }
    });
    let error = call.await.unwrap_err();
    let rule = "gave up after 2 attempts, the most allowed; the last attempt timed out";
    assert_eq!(error.to_string(), format!("{rule}; before that: secret"));
    assert_eq!(format!("{error:#}"), rule);
}

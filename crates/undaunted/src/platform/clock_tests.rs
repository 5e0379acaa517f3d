//! A first-try success reads no clock unless a time limit is set.

use std::cell::Cell;
use std::future::ready;
use std::time::Duration;

use crate::call::Call;
use crate::progress::Mode;
use crate::{Breaker, Cause, Policy, Step, retry, retry_blocking};

const MINUTE: Duration = Duration::from_secs(60);

thread_local! {
    static READINGS: Cell<u32> = const { Cell::new(0) };
}

pub(super) fn count_reading() {
    READINGS.set(READINGS.get() + 1);
}

fn answer() -> Result<u8, ()> {
    Ok(7)
}

async fn answer_later() -> Result<u8, ()> {
    tokio::task::yield_now().await;
    answer()
}

#[tokio::test]
async fn a_first_try_success_reads_no_clock() {
    let breaker = Breaker::consecutive(5, MINUTE);
    let policies =
        [Policy::new(), Policy::guarded().name("x"), Policy::new().breaker(breaker.clone())];
    READINGS.set(0);
    for policy in policies {
        policy.retry(answer_later).when(|()| true).await.unwrap();
        policy.retry_blocking(answer).call().unwrap();
        policy.retry_blocking(answer).with_attempts().call().unwrap();
        breaker.call(policy.retry(answer_later)).await.unwrap();
        breaker.call_blocking(policy.retry_blocking(answer)).call().unwrap();
        assert_eq!(policy.attempts().run(answer_later()).await.unwrap(), Step::Done(7));
        assert_eq!(policy.attempts().run_blocking(|_| answer()).call().unwrap(), Step::Done(7));
    }
    retry(answer_later).await.unwrap();
    retry_blocking(answer).call().unwrap();
    breaker.call(answer_later).await.unwrap();
    assert_eq!(READINGS.get(), 0);

    Policy::new().deadline(MINUTE).retry(|| ready(answer())).await.unwrap();
    assert_eq!(READINGS.get(), 1);
}

#[test]
fn a_first_try_success_needs_no_bookkeeping() {
    for policy in [Policy::new(), Policy::guarded()] {
        let mode = Mode { blocking: false, looped: false };
        let mut call = Call::<_, u8, ()>::new(&policy, mode, Cause::view);
        assert!(call.start_easily().is_some() && call.succeeds_easily());
    }
}

//! Circuits that outlive the process. The transitions are the library's; this keeps the state.

mod files;
mod format;
mod gate;
mod name;
mod operator;
mod store;
mod view;

use std::sync::mpsc;
use std::time::Duration;
use std::{io, iter, thread};

pub use gate::{Admission, CircuitArgs};
pub use operator::{Args, execute};

/// The value parser for a time that a record can hold, and that does not outlast one in Redis.
fn time_span(text: &str) -> Result<Duration, String> {
    let time = crate::policy_args::duration(text).map_err(|bad| bad.to_string())?;
    let allowed = Duration::from_millis(1)..=undaunted_redis::Records::LIFE;
    Some(time).filter(|time| allowed.contains(time)).ok_or("must be from 1ms to 30 days".into())
}

/// Bounds a call that has no timeout of its own. After `limit` it is left to end by itself.
///
/// `work` is given a function that starts the limit again, or says that it is too late.
fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce(&dyn Fn() -> bool) -> T + Send + 'static,
) -> io::Result<Option<T>> {
    let (sender, news) = mpsc::channel();
    let renew = sender.clone();
    thread::Builder::new()
        .spawn(move || _ = sender.send(Some(work(&|| renew.send(None).is_ok()))))?;
    Ok(iter::from_fn(|| news.recv_timeout(limit).ok()).flatten().next())
}

#[test]
fn work_that_was_given_up_on_is_told_so() {
    let ((release, released), (tell, told)) = (mpsc::channel::<()>(), mpsc::channel());
    let slow = move |in_time: &dyn Fn() -> bool| {
        _ = released.recv();
        tell.send(in_time())
    };
    assert!(within(Duration::from_millis(1), slow).unwrap().is_none());
    drop(release);
    assert_eq!(told.recv(), Ok(false));
    assert_eq!(within(Duration::from_secs(60), |in_time| in_time()).unwrap(), Some(true));
}

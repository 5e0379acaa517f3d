//! The operations that every contestant runs. The optimiser cannot see their results.

use std::hint::black_box;
use std::io;
use std::task::{Context, Poll, Waker};

#[inline]
pub fn outcome(succeeds: bool) -> io::Result<u64> {
    if black_box(succeeds) { Ok(7) } else { Err(io::ErrorKind::ConnectionReset.into()) }
}

#[inline]
pub async fn ready() -> io::Result<u64> {
    outcome(true)
}

#[inline]
pub async fn yields_once() -> io::Result<u64> {
    let mut yielded = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
    outcome(true)
}

/// An operation that fails on its first call only.
#[inline]
pub fn fails_once() -> impl FnMut() -> io::Result<u64> {
    let mut called = false;
    move || outcome(std::mem::replace(&mut called, true))
}

#[inline]
pub fn fails_once_async() -> impl FnMut() -> std::future::Ready<io::Result<u64>> {
    let mut operation = fails_once();
    move || std::future::ready(operation())
}

#[inline]
pub fn poll_to_end<Fut: Future>(future: Fut) -> Fut::Output {
    let mut future = std::pin::pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return output;
        }
    }
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap()
}

/// A contestant that evaluates a call `n` times and insists on its success.
macro_rules! blocking {
    ($call:expr) => {
        &|n| (0..n).for_each(|_| _ = std::hint::black_box($call.ok().expect("the call failed")))
    };
}

/// The same, inside a tokio runtime.
macro_rules! spawned {
    ($call:expr) => {
        &|n| {
            $crate::work::runtime().block_on(async {
                for _ in 0..n {
                    std::hint::black_box($call.ok().expect("the call failed"));
                }
            })
        }
    };
}

pub(crate) use {blocking, spawned};

//! Every public future spawns on tokio, with borrowed captures. These tests mostly have to compile.

use std::io;
use std::pin::Pin;

use futures::future::join_all;
use undaunted::{
    Attempts, Breaker, Budget, Cancel, Classified, Error, Event, Hedge, Pacer, Permit,
};
use undaunted::{Policy, PolicyMap, Step, TestClock, Verdict, classify_io, retry};

use crate::support::secs;

async fn fetch(url: &str) -> io::Result<usize> {
    tokio::task::yield_now().await;
    Ok(url.len())
}

struct Service {
    policy: Policy,
    classified: Classified<io::Error>,
    breaker: Breaker,
    hedge: Hedge,
    url: String,
}

/// Spawns a task that owns a `Service` and makes the call: awaited, in `join_all`, and boxed.
macro_rules! assert_spawns {
    (|$service:ident| $call:expr) => {
        tokio::spawn(async {
            let $service = &Service {
                policy: Policy::guarded(),
                classified: Policy::new().classify(classify_io),
                breaker: Breaker::new(),
                hedge: Hedge::after(secs(1)),
                url: "url".into(),
            };
            assert!($call.await.is_ok());
            assert!(join_all((0..3).map(|_| $call)).await.iter().all(Result::is_ok));
            let boxed: Pin<Box<dyn Future<Output = bool> + Send + '_>> =
                Box::pin(async move { $call.await.is_ok() });
            assert!(boxed.await);
        })
        .await
        .unwrap()
    };
}

#[tokio::test]
async fn plain_calls_spawn() {
    assert_spawns!(|s| retry(|| fetch(&s.url)));
    assert_spawns!(|s| s.policy.retry(|| fetch(&s.url)));
    assert_spawns!(|s| s.policy.retry(|| async { fetch(&s.url).await }));
    assert_spawns!(|s| s.policy.retry(async || fetch(&s.url).await));
    assert_spawns!(|s| s.policy.retry_with(|attempt| fetch(&s.url[attempt.number() as usize..])));
    assert_spawns!(|s| s.policy.clone().into_retry(|| fetch(&s.url)));
    assert_spawns!(|s| s.classified.retry(|| fetch(&s.url)));
}

#[tokio::test]
async fn calls_with_options_spawn() {
    assert_spawns!(|s| s.policy.retry(|| fetch(&s.url)).when(|e| e.to_string() == s.url));
    assert_spawns!(|s| s.policy.retry(|| fetch(&s.url)).classify(classify_io).retry_timeouts());
    assert_spawns!(|s| s.policy.retry(|| fetch(&s.url)).classify_result(|_| Verdict::success()));
    assert_spawns!(|s| s.policy.retry(|| fetch(&s.url)).until(|&n| n == s.url.len()).or_last());
    assert_spawns!(|s| s
        .classified
        .retry(|| fetch(&s.url))
        .on_retry(|r| println!("{r:?} {}", s.url)));
    assert_spawns!(|s| s.policy.retry(|| fetch(&s.url)).hedge(&s.hedge).when(|_| true));
    assert_spawns!(|s| async { s.policy.attempts().run_hedged(&s.hedge, || fetch(&s.url)).await });
    assert_spawns!(|s| retry(|| fetch(&s.url)).when(|_| true).with_attempts());
}

#[tokio::test]
async fn calls_behind_a_breaker_spawn() {
    assert_spawns!(|s| s.breaker.call(|| fetch(&s.url)));
    assert_spawns!(|s| s.breaker.call(|| fetch(&s.url)).classify(classify_io));
    assert_spawns!(|s| s.breaker.call(retry(|| fetch(&s.url))));
    assert_spawns!(|s| s.breaker.call(s.policy.retry(|| fetch(&s.url)).when(|_| true)));
    assert_spawns!(|s| s.breaker.call(s.classified.retry(|| fetch(&s.url))));
}

#[tokio::test]
async fn calls_with_boxed_errors_or_borrowed_values_spawn() {
    async fn boxed(url: &str) -> Result<usize, Box<dyn std::error::Error + Send + Sync>> {
        Ok(fetch(url).await?)
    }
    async fn anyhow(url: &str) -> anyhow::Result<&str> {
        Ok(&url[..fetch(url).await?])
    }
    async fn text(url: &str) -> Result<usize, &'static str> {
        fetch(url).await.or(Err("down"))
    }
    // rustc forgets the lifetimes in these types when `join_all` names them, so each call
    // is awaited in a block of its own.
    assert_spawns!(|s| async {
        s.policy.retry(|| boxed(&s.url)).when(|e| e.is::<io::Error>()).await
    });
    assert_spawns!(|s| async { s.breaker.call(retry(|| boxed(&s.url))).await });
    assert_spawns!(|s| async { s.breaker.call(|| boxed(&s.url)).await });
    assert_spawns!(|s| async {
        s.policy.retry(|| anyhow(&s.url)).until(|url| !url.is_empty()).await
    });
    assert_spawns!(|s| async { s.breaker.call(s.policy.retry(|| anyhow(&s.url))).await });
    assert_spawns!(|s| async {
        s.policy.retry(|| text(&s.url)).on_retry(|r| println!("{}", r.failure())).await
    });
}

#[tokio::test]
async fn a_call_that_owns_everything_spawns_as_it_is() {
    tokio::spawn(retry(|| fetch("url")).when(|_| true)).await.unwrap().unwrap();
    tokio::spawn(Policy::guarded().into_retry(|| fetch("url"))).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_loop_that_borrows_mutably_spawns() {
    async fn query(log: &mut Vec<usize>, sql: &str) -> anyhow::Result<usize> {
        log.push(fetch(sql).await?);
        anyhow::ensure!(log.len() == 2, "busy");
        Ok(log.len())
    }
    let task = tokio::spawn(async {
        let (policy, sql) = (Policy::guarded().clock(&TestClock::new()), String::from("select"));
        let (mut attempts, mut log) = (policy.attempts(), Vec::new());
        loop {
            let turn = attempts.run(query(&mut log, &sql)).when(|e| e.to_string() != sql);
            if let Step::Done(rows) = turn.await? {
                break anyhow::Ok(rows);
            }
        }
    });
    assert_eq!(task.await.unwrap().unwrap(), 2);
}

#[tokio::test]
async fn nothing_has_to_be_send() {
    let (shared, mut hooks) = (std::rc::Rc::new(7), 0);
    let call = retry(|| async { Ok::<_, Box<dyn std::error::Error>>(shared.clone()) });
    assert_eq!(call.on_retry(|_| hooks += 1).await.unwrap(), shared);
}

const _: fn() = || {
    fn shared<T: Clone + Send + Sync + std::fmt::Debug + 'static>() {}
    fn held_across_await<T: Send + Sync>() {}
    shared::<(Policy, Classified<io::Error>, PolicyMap<String>, Breaker, Budget, Pacer)>();
    shared::<(Cancel, TestClock, Event, Verdict, Error<String>)>();
    held_across_await::<(Permit<'_>, Attempts<'_, (), io::Error>)>();
};

//! The retry code being compared. All get the same deadline and attempt timeout, and all that
//! retry also retry timeouts.

use std::future::{Ready, ready};
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::time::timeout;
use tower::retry::budget::{Budget, TpsBudget};
use tower::{ServiceBuilder, ServiceExt};
use undaunted_sim::{Call, Caller, Scenario};

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Peer(Library),
    Guarded,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    NoRetry,
    Backon,
    Tower,
}

impl Contender {
    pub const ALL: [Self; 4] = [
        Self::Guarded,
        Self::Peer(Library::NoRetry),
        Self::Peer(Library::Backon),
        Self::Peer(Library::Tower),
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Guarded => "undaunted",
            Self::Peer(Library::NoRetry) => "no retry",
            Self::Peer(Library::Backon) => "backon",
            Self::Peer(Library::Tower) => "tower",
        }
    }
}

/// One client that uses another library.
pub struct Peer {
    library: Library,
    budget: Arc<TpsBudget>,
    deadline: Duration,
    timeout: Duration,
}

impl Peer {
    pub fn new(library: Library, scenario: &Scenario) -> Self {
        let &Scenario { deadline, timeout, .. } = scenario;
        Self { library, budget: Arc::default(), deadline, timeout }
    }

    pub async fn succeeds<E>(&self, operation: impl AsyncFn() -> Result<(), E>) -> bool {
        let attempt = || async {
            timeout(self.timeout, operation()).await.ok().and_then(Result::ok).ok_or(())
        };
        let call = async {
            match self.library {
                Library::NoRetry => attempt().await,
                // The first example of backon's docs.
                Library::Backon => attempt.retry(ExponentialBuilder::default()).await,
                Library::Tower => {
                    let policy = WhileBudgetLasts(Arc::clone(&self.budget));
                    let service = ServiceBuilder::new().retry(policy).service_fn(|()| attempt());
                    service.oneshot(()).await
                }
            }
        };
        timeout(self.deadline, call).await == Ok(Ok(()))
    }
}

impl Caller for Peer {
    async fn call(&self, call: Call) -> bool {
        self.succeeds(async || call.attempt().await).await
    }
}

/// What the docs of `tower::retry::budget` show: a success deposits, and a failure is retried at
/// once if it can withdraw.
#[derive(Clone)]
struct WhileBudgetLasts(Arc<TpsBudget>);

impl tower::retry::Policy<(), (), ()> for WhileBudgetLasts {
    type Future = Ready<()>;

    fn retry(&mut self, _: &mut (), result: &mut Result<(), ()>) -> Option<Self::Future> {
        if result.is_ok() {
            self.0.deposit();
        }
        (result.is_err() && self.0.withdraw()).then(|| ready(()))
    }

    fn clone_request(&mut self, _: &()) -> Option<()> {
        Some(())
    }
}

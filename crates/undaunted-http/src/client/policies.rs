//! Which policy a request runs under.

use std::borrow::Cow;
use std::sync::OnceLock;

use undaunted::{Breaker, Policy, PolicyMap};

pub(crate) struct Policies {
    /// For the origin that a request names, if the user gave one policy for them all.
    shared: Option<Policy>,
    /// Most clients call one origin only. Its policy is found without a lock, and never forgotten.
    first: OnceLock<(String, Policy)>,
    others: PolicyMap<String>,
}

impl Policies {
    pub(crate) fn forks_of(template: Policy) -> Self {
        // Forks would leave the fleet, and nothing would show it until an outage.
        if template.circuit().is_some_and(Breaker::is_in_fleet) {
            return Self::shared(template);
        }
        Self::made_by(move |_| template.fork())
    }

    pub(crate) fn shared(policy: Policy) -> Self {
        Self { shared: Some(policy.clone()), ..Self::made_by(move |_| policy.fork()) }
    }

    pub(crate) fn made_by(make: impl Fn(&str) -> Policy + Send + Sync + 'static) -> Self {
        let others = PolicyMap::from_fn(move |origin: &String| make(origin));
        Self { shared: None, first: OnceLock::new(), others }
    }

    /// The policy for the origin that a request names.
    pub(crate) fn named(&self, origin: &str) -> Cow<'_, Policy> {
        self.shared.as_ref().map_or_else(|| self.own(origin), Cow::Borrowed)
    }

    /// The origin's own policy. One that a request is redirected to always runs under this, so that
    /// its failures do not count against a shared policy.
    pub(crate) fn own(&self, origin: &str) -> Cow<'_, Policy> {
        match self.first.get_or_init(|| (origin.into(), self.others.get(origin))) {
            (first, policy) if first == origin => Cow::Borrowed(policy),
            _ => Cow::Owned(self.others.get(origin)),
        }
    }
}

impl Default for Policies {
    fn default() -> Self {
        Self::forks_of(Policy::guarded())
    }
}

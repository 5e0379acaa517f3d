//! Which policy a request runs under.

use undaunted::{Policy, PolicyMap};

pub(crate) struct Policies {
    /// For the origin that a request names, if the user gave one policy for them all.
    shared: Option<Policy>,
    by_origin: PolicyMap<String>,
}

impl Policies {
    pub(crate) fn forks_of(template: Policy) -> Self {
        Self { shared: None, by_origin: PolicyMap::new(template) }
    }

    pub(crate) fn shared(policy: Policy) -> Self {
        Self { shared: Some(policy.clone()), by_origin: PolicyMap::new(policy) }
    }

    pub(crate) fn made_by(make: impl Fn(&str) -> Policy + Send + Sync + 'static) -> Self {
        Self { shared: None, by_origin: PolicyMap::from_fn(move |origin: &String| make(origin)) }
    }

    /// The policy for the origin that a request names.
    pub(crate) fn named(&self, origin: &str) -> Policy {
        self.shared.clone().unwrap_or_else(|| self.by_origin.get(origin))
    }

    /// The policy for another origin, to which a request was redirected. Its failures must not
    /// count against the first.
    pub(crate) fn redirected(&self, origin: &str) -> Policy {
        self.by_origin.get(origin)
    }
}

impl Default for Policies {
    fn default() -> Self {
        Self::forks_of(Policy::guarded())
    }
}

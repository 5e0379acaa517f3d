//! Clients for tests: quick to retry, deaf to proxy variables, and unable to look up a name.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::dns::{Name, Resolve, Resolving};
use undaunted::{Backoff, Policy};
use undaunted_http::{Client, ClientBuilder};

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Three attempts, a millisecond apart.
pub fn quick() -> Policy {
    Policy::new().max_attempts(3).backoff(Backoff::constant(ms(1)))
}

pub struct NoSuchHost;

impl Resolve for NoSuchHost {
    fn resolve(&self, _: Name) -> Resolving {
        Box::pin(async { Err("no such host".into()) })
    }
}

/// Trusting no roots also spares each test the loading of the system's.
pub fn loopback(builder: reqwest::ClientBuilder) -> reqwest::ClientBuilder {
    builder.no_proxy().dns_resolver(NoSuchHost).tls_certs_only([])
}

pub fn builder() -> ClientBuilder {
    Client::builder().reqwest(loopback).policy(quick())
}

pub fn client() -> Client {
    builder().build().unwrap()
}

pub fn plain_reqwest() -> reqwest::Client {
    loopback(reqwest::Client::builder()).build().unwrap()
}

/// A list that a hook fills and a test reads.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn writer(&self) -> impl Fn(T) + Clone + use<T> {
        let list = self.0.clone();
        move |item| list.lock().unwrap().push(item)
    }

    pub fn items(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

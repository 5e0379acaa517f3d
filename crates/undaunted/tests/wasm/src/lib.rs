//! Calls on `wasm32-unknown-unknown`, in real time. `checks.mjs` judges what they do.

use std::time::Duration;

use undaunted::{Backoff, Breaker, Pacer, Policy};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use wasm_bindgen_futures::js_sys::{Function, Promise};

fn ms(millis: u32) -> Duration {
    Duration::from_millis(millis.into())
}

/// A [`Policy`] for JavaScript.
#[wasm_bindgen]
pub struct Caller(Policy);

#[wasm_bindgen]
impl Caller {
    /// The whole guard, with jittered waits that double from `first`.
    pub fn guarded(first: u32, timeout: u32) -> Self {
        Self(
            Policy::guarded().backoff(Backoff::exponential(ms(first))).attempt_timeout(ms(timeout)),
        )
    }

    /// One attempt, behind a textbook breaker.
    pub fn behind_breaker(failures: u32, open_for: u32) -> Self {
        Self(Policy::new().max_attempts(1).breaker(Breaker::consecutive(failures, ms(open_for))))
    }

    /// At most one attempt in each `gap`.
    pub fn paced(gap: u32) -> Self {
        Self(Policy::new().pacer(Pacer::new().max_rate(1, ms(gap))))
    }

    /// Retries an async JavaScript function. It rejects with the reason why the call ended.
    pub async fn call(&self, operation: Function) -> Result<JsValue, String> {
        let attempt = || async {
            let promise = Promise::from(operation.call0(&JsValue::NULL).unwrap_throw());
            JsFuture::from(promise).await.map_err(|error| format!("{error:?}"))
        };
        self.0.retry(attempt).await.map_err(|error| error.reason().as_str().to_owned())
    }

    /// The circuit's state.
    pub fn circuit(&self) -> Option<String> {
        self.0.snapshot().circuit.map(|state| state.to_string())
    }
}

//! Runs the Rust code of the README, the manual and the examples, as doctests.
//!
//! It is a crate of its own so that no published crate refers to files outside itself.
#![cfg(doctest)]

#[doc = include_str!("../../../README.md")]
mod readme {}

macro_rules! pages {
    ($($page:ident),*) => {$(
        #[doc = include_str!(concat!("../../../docs/", stringify!($page), ".md"))]
        mod $page {}
    )*};
}

macro_rules! examples {
    ($($example:ident),*) => {$(
        #[doc = "```"]
        #[doc = include_str!(concat!("../../undaunted/examples/", stringify!($example), ".rs"))]
        #[doc = "```"]
        mod $example {}
    )*};
}

pages!(architecture, breaker, circuits, command, comparison, config, fetch, fleet, guard);
pages!(hedging, http, observing, performance, recipes, retries, simulator, tower);

mod example {
    examples!(breaker, outage, polling, progress);
}

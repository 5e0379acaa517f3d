//! Runs the code in the library's manual and its examples, as doctests.
//!
//! It is a crate of its own so that testing the library does not build SQLite.
#![cfg(doctest)]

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

pages!(retries, breaker, guard, recipes);

mod example {
    examples!(breaker, outage, polling, progress);
}

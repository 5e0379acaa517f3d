//! The library, tested through its public API.

mod support;

mod settings;

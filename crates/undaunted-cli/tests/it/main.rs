//! Tests of the real binary. They drive it through `sh`, as its users do.
#![cfg(unix)]

mod circuit;
mod conditions;
mod config;
mod exit_codes;
mod explain;
mod fetch;
mod input;
mod manual;
mod output;
mod sandbox;
mod signals;
mod simulate;
mod terminal;
mod time;
mod watching;

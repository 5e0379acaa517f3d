//! The refusal of a setting.

use std::fmt;

/// A setting that cannot work. Setters panic with its message; files and flags return it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadSetting {
    pub(crate) name: &'static str,
    pub(crate) problem: String,
}

impl BadSetting {
    /// The name of the setting.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What is wrong with it, as the rest of a sentence that starts with its name.
    pub fn problem(&self) -> &str {
        &self.problem
    }
}

impl fmt::Display for BadSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.name, self.problem)
    }
}

impl std::error::Error for BadSetting {}

pub(crate) fn check(
    holds: bool,
    name: &'static str,
    problem: impl fmt::Display,
) -> Result<(), BadSetting> {
    if holds { Ok(()) } else { Err(BadSetting { name, problem: problem.to_string() }) }
}

pub(crate) fn at_least_one(name: &'static str, count: u32) -> Result<u32, BadSetting> {
    check(count > 0, name, "must be at least 1").map(|()| count)
}

pub(crate) fn above_zero(
    name: &'static str,
    time: std::time::Duration,
) -> Result<super::time::Nanos, BadSetting> {
    check(!time.is_zero(), name, "must be longer than zero").map(|()| super::time::nanos(time))
}

/// Turns a refusal into the documented panic, reported at the user's line.
#[track_caller]
pub(crate) fn accept<T>(checked: Result<T, BadSetting>) -> T {
    match checked {
        Ok(value) => value,
        Err(bad) => panic!("{bad}"),
    }
}

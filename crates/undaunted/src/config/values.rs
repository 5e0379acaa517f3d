//! Durations, counts and names, as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde::de::{self, Deserialize, Deserializer, Visitor};

use crate::machine::backoff::Jitter;
use crate::policy::UNLIMITED;

/// Text that is not the duration or the name that it should be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadValue(String);

impl fmt::Display for BadValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadValue {}

/// Reads a duration such as `500ms`, `1.5s`, `2 min`, `1h30m`, `1 day` or `PT30S`.
///
/// ```
/// # use undaunted::parse_duration;
/// assert_eq!(parse_duration("1.5s"), parse_duration("1500 ms"));
/// assert!(parse_duration("30").is_err());
/// ```
///
/// # Errors
/// Anything else, and what could be misread: a number other than 0 with no unit, or a
/// comma between digits.
pub fn parse_duration(text: &str) -> Result<Duration, BadValue> {
    let refuse = |problem: &str| BadValue(format!("{text:?} {problem}"));
    let mut tidy = text.split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_lowercase();
    if tidy.starts_with('.') {
        tidy.insert(0, '0');
    }
    if tidy.split(',').skip(1).any(|after| after.starts_with(|c: char| c.is_ascii_digit())) {
        return Err(refuse("is ambiguous: write a point for decimals, and no thousands separator"));
    }
    let negative = || refuse("is negative, which a duration cannot be");
    match tidy.parse::<f64>() {
        Ok(0.0) => return Ok(Duration::ZERO),
        Ok(..0.0) => return Err(negative()),
        Ok(number) if number.is_finite() => {
            return Err(refuse(&format!("needs a unit, as in \"{number}s\" or \"{number}ms\"")));
        }
        _ => {}
    }
    let length = tidy
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .map_err(|_| refuse("is not a duration such as 500ms, 1.5s, 2 min or 1h30m"))?;
    length.try_into().map_err(|_| negative())
}

/// How the waits of a [`Config`](super::Config) grow. Each is a constructor of
/// [`Backoff`](crate::Backoff).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shape {
    /// No wait.
    None,
    /// Always the first delay.
    Constant,
    /// A step longer each time.
    Linear,
    /// A factor longer each time.
    Exponential,
    /// The first delay times 1, 1, 2, 3, 5 and so on.
    Fibonacci,
}

/// Makes an enum readable from its variants' names, in any letter case.
macro_rules! named {
    ($kind:ident { $($name:literal => $variant:ident),+ }) => {
        impl $kind {
            /// The names that files and [`str::parse`] accept, in any letter case.
            pub const NAMES: &[&str] = &[$($name),+];
        }

        impl FromStr for $kind {
            type Err = BadValue;

            fn from_str(text: &str) -> Result<Self, BadValue> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($name => Ok(Self::$variant),)+
                    _ => Err(BadValue(format!("{text:?} is not one of {}", Self::NAMES.join(", ")))),
                }
            }
        }

        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let expected = concat!("one of", $(" `", $name, "`"),+);
                from.deserialize_str(Scalar { expected, parse: Self::from_str })
            }
        }
    };
}

named!(Shape {
    "none" => None, "constant" => Constant, "linear" => Linear,
    "exponential" => Exponential, "fibonacci" => Fibonacci
});
named!(Jitter {
    "none" => None, "full" => Full, "equal" => Equal,
    "additive" => Additive, "decorrelated" => Decorrelated
});

/// Parses a string or a number inside the format's own call, where it knows the line.
struct Scalar<T> {
    expected: &'static str,
    parse: fn(&str) -> Result<T, BadValue>,
}

impl<T> Visitor<'_> for Scalar<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        (self.parse)(text).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

struct Time(Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let expected = "a duration such as \"500ms\"";
        from.deserialize_any(Scalar { expected, parse: parse_duration }).map(Self)
    }
}

struct Count(u32);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let parse = |text: &str| match text.trim() {
            word if word.eq_ignore_ascii_case("unlimited") => Ok(UNLIMITED),
            number => number
                .parse()
                .map_err(|_| BadValue(format!("{text:?} is neither a count nor \"unlimited\""))),
        };
        from.deserialize_any(Scalar { expected: "a count or \"unlimited\"", parse }).map(Self)
    }
}

/// A number that may also be quoted or written `3.0`, as templates and generators do.
struct Number<T>(T);

impl<'de, T: FromStr> Deserialize<'de> for Number<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let parse = |text: &str| {
            let kind =
                if "0.5".parse::<T>().is_ok() { "a number" } else { "a whole number in range" };
            text.trim().parse().map_err(|_| BadValue(format!("{text:?} is not {kind}")))
        };
        from.deserialize_any(Scalar { expected: "a number", parse }).map(Self)
    }
}

pub(super) fn number<'de, D: Deserializer<'de>, T: FromStr>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Ok(Option::deserialize(from)?.map(|Number(number)| number))
}

pub(super) fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    Ok(Option::deserialize(from)?.map(|Time(time)| time))
}

pub(super) fn durations<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Vec<Duration>>, D::Error> {
    let list = Option::<Vec<Time>>::deserialize(from)?;
    Ok(list.map(|list| list.into_iter().map(|Time(time)| time).collect()))
}

pub(super) fn attempts<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u32>, D::Error> {
    Ok(Option::deserialize(from)?.map(|Count(count)| count))
}

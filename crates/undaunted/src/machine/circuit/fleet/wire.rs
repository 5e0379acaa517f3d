//! The messages of a fleet, as big-endian 64-bit words.
//!
//! Clients of different releases share them. A change to their layout or to the rules needs
//! a new `FORMAT`.

use crate::value::time::Nanos;

/// The version of the messages and the rules. Members with different ones must not share a log.
pub const FORMAT: &str = "v1";

pub(super) fn to_bytes(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_be_bytes).collect()
}

pub(super) fn to_words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect()
}

/// What a client has seen since its last report. A failure here came after any success here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct News {
    pub(crate) succeeded: bool,
    pub(crate) failed: bool,
    /// The latest failure was a timeout.
    pub(crate) timed_out: bool,
    /// It has used its lease.
    pub(crate) probed: bool,
}

/// A report with no news only lets the rules see that time has passed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Report {
    pub(crate) client: u64,
    pub(crate) quorum: u32,
    pub(crate) news: News,
    /// The client has heard of trouble, so the others are reporting their successes by now.
    pub(crate) alerted: bool,
}

impl Report {
    pub(crate) fn encode(self) -> Vec<u8> {
        let News { succeeded, failed, timed_out, probed } = self.news;
        let flags = [self.alerted, probed, timed_out, failed, succeeded];
        let flags = flags.into_iter().fold(0, |bits, flag| bits << 1 | u64::from(flag));
        to_bytes([self.client, u64::from(self.quorum) << 32 | flags])
    }

    pub(crate) fn decode(client: u64, rest: u64) -> Self {
        let [succeeded, failed, timed_out, probed, alerted] =
            [0, 1, 2, 3, 4].map(|bit| rest >> bit & 1 == 1);
        let news = News { succeeded, failed, timed_out, probed };
        Self { client, quorum: (rest >> 32) as u32, news, alerted }
    }
}

/// What the rules tell every client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ruling {
    /// Report successes too.
    Suspect { members: u64 },
    /// Send nothing. About `leases` of the `members` may probe once.
    Open { members: u64, leases: u64, age: Nanos, overloaded: bool },
    /// Let calls back in.
    Recovered,
}

impl Ruling {
    pub(crate) fn encode(self) -> Vec<u8> {
        match self {
            Self::Recovered => to_bytes([0]),
            Self::Suspect { members } => to_bytes([1, members]),
            Self::Open { members, leases, age, overloaded } => {
                to_bytes([2, members, leases, age, overloaded.into()])
            }
        }
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        match *to_words(bytes) {
            [0] => Some(Self::Recovered),
            [1, members @ (1..)] => Some(Self::Suspect { members }),
            [2, members @ (1..), leases, age, overloaded] => {
                Some(Self::Open { members, leases, age, overloaded: overloaded != 0 })
            }
            _ => None,
        }
    }
}

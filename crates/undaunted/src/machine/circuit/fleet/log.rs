//! The log that a store keeps, and a client's duty after it has added to it.

use super::RULING_LIFE;
use super::rules::Rules;
use super::wire::{Report, to_bytes, to_words};
use crate::value::time::MILLISECOND;

/// The client whose entry has a multiple of this number shortens the log.
const CHECKPOINT_EVERY: u64 = 16;

/// A fleet's log, as a store returns it once it has appended a report.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    /// How many entries have been folded into `state`.
    pub folded: u64,
    /// The `state` of the latest [`Checkpoint`]. It starts empty.
    pub state: Vec<u8>,
    /// The entries since, oldest first. See [`append`](Self::append).
    pub entries: Vec<u8>,
}

/// What a client asks the store to do after a [review](Log::review).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// How many entries `state` stands for. A store that has folded fewer drops them and keeps
    /// `state` in their place.
    pub folded: u64,
    /// The state of the rules after those entries.
    pub state: Vec<u8>,
    /// For every member to [hear](crate::fleet::Member::hear), unless the store has published
    /// the ruling of this or a later checkpoint.
    pub ruling: Option<Vec<u8>>,
    /// From this time on the store's clock, the ruling is too old to publish.
    pub expires_ms: u64,
}

impl Log {
    /// The bytes in an entry.
    pub const ENTRY_SIZE: usize = 32;

    /// The most bytes in `entries`. Every client that reports reads them all, so a store drops
    /// reports while the log is full.
    pub const MAX_SIZE: usize = 256 * Self::ENTRY_SIZE;

    /// Adds an entry: the store's time and its count of listening members, as big-endian 64-bit
    /// numbers, and then the report.
    pub fn append(&mut self, now_ms: u64, members: u64, report: &[u8]) {
        if self.entries.len() < Self::MAX_SIZE {
            self.entries.extend(to_bytes([now_ms, members]));
            self.entries.extend(report);
        }
    }

    /// Runs the fleet's rules over the log, and returns what falls to the author of its last entry.
    ///
    /// Each ruling follows from one entry, and only that entry's author passes it on. So clients
    /// never compete, however many report at once.
    pub fn review(&self) -> Option<Checkpoint> {
        let mut rules = Rules::decode(&self.state);
        let words = to_words(&self.entries);
        let entries = words.as_chunks().0;
        let mut ruling = None;
        for &[now_ms, members, client, report] in entries {
            let now = now_ms.saturating_mul(MILLISECOND);
            ruling = rules.apply(now, members.max(1), Report::decode(client, report));
        }
        let [now_ms, ..] = entries.last()?;
        let folded = self.folded.saturating_add(entries.len() as u64);
        let is_full = self.entries.len() >= Self::MAX_SIZE;
        (ruling.is_some() || folded.is_multiple_of(CHECKPOINT_EVERY) || is_full).then(|| {
            Checkpoint {
                folded,
                state: rules.encode(),
                ruling: ruling.map(|ruling| ruling.encode()),
                expires_ms: now_ms.saturating_add(RULING_LIFE / 2 / MILLISECOND),
            }
        })
    }
}

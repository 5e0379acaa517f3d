//! One guard for each host, shard or tenant, in bounded memory.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use crate::guard::Breaker;
use crate::policy::Policy;
use crate::value::setting::{accept, check};

/// How many entries are compared to choose the one to forget.
const SAMPLE: usize = 32;

/// A policy for each key, made on first use. Clones share one map.
///
/// It holds 1,024 keys unless told otherwise. When full it forgets an idle, healthy key
/// in preference to one that is in use, and any of those in preference to an open circuit.
///
/// ```
/// use undaunted::{Policy, PolicyMap};
///
/// let shards = PolicyMap::<String>::new(Policy::guarded());
/// let row = shards.get("eu-1").retry_blocking(|| Ok::<_, String>(7)).call().unwrap();
/// ```
pub struct PolicyMap<K> {
    make: Arc<dyn Fn(&K) -> Policy + Send + Sync>,
    capacity: usize,
    table: Arc<RwLock<Table<K>>>,
}

struct Table<K> {
    index: HashMap<K, usize>,
    slots: Vec<Slot<K>>,
}

struct Slot<K> {
    key: K,
    policy: Policy,
    /// Set by each look-up, and cleared when the slot is considered for eviction.
    used: AtomicBool,
}

impl<K: Hash + Eq + Clone> PolicyMap<K> {
    /// Gives each key a [`fork`](Policy::fork) of `template`.
    pub fn new(template: Policy) -> Self {
        Self::from_fn(move |_| template.fork())
    }

    /// Asks `make` for each key's policy, for example to name it after the key.
    pub fn from_fn(make: impl Fn(&K) -> Policy + Send + Sync + 'static) -> Self {
        let table = Table { index: HashMap::new(), slots: Vec::new() };
        Self { make: Arc::new(make), capacity: 1024, table: Arc::new(RwLock::new(table)) }
    }

    /// Sets how many keys it holds.
    ///
    /// # Panics
    /// If `keys` is 0.
    #[track_caller]
    #[must_use]
    pub fn capacity(self, keys: usize) -> Self {
        accept(check(keys > 0, "capacity", "must be at least 1"));
        Self { capacity: keys, ..self }
    }

    /// The policy for `key`.
    pub fn get<Q>(&self, key: &Q) -> Policy
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(policy) = self.table.read().unwrap_or_else(PoisonError::into_inner).find(key) {
            return policy;
        }
        let owned = key.to_owned();
        let policy = (self.make)(&owned);
        let slot = Slot { key: owned, policy: policy.clone(), used: AtomicBool::new(false) };

        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(made_meanwhile) = table.find(key) {
            return made_meanwhile;
        }
        let evicted = table.insert(slot, self.capacity);
        // Dropping a policy drops its listeners, which are the user's code.
        drop((table, evicted));
        policy
    }

    /// Each key with its policy, in no particular order.
    pub fn entries(&self) -> Vec<(K, Policy)> {
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        table.slots.iter().map(|slot| (slot.key.clone(), slot.policy.clone())).collect()
    }
}

impl<K: Hash + Eq + Clone> Table<K> {
    fn find<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<Policy>
    where
        K: Borrow<Q>,
    {
        let slot = &self.slots[*self.index.get(key)?];
        if !slot.used.load(Relaxed) {
            slot.used.store(true, Relaxed);
        }
        Some(slot.policy.clone())
    }

    fn insert(&mut self, slot: Slot<K>, capacity: usize) -> Option<Slot<K>> {
        if self.slots.len() < capacity {
            self.index.insert(slot.key.clone(), self.slots.len());
            self.slots.push(slot);
            return None;
        }
        let victim = self.least_worth();
        self.index.remove(&self.slots[victim].key);
        self.index.insert(slot.key.clone(), victim);
        Some(std::mem::replace(&mut self.slots[victim], slot))
    }

    /// Looks at all of a small table, and at a sample of a large one.
    fn least_worth(&self) -> usize {
        let len = self.slots.len();
        let mut least = (u8::MAX, 0);
        for turn in 0..SAMPLE.min(len) {
            let index = if len <= SAMPLE { turn } else { fastrand::usize(..len) };
            least = least.min((self.slots[index].worth(), index));
            if least.0 == 0 {
                break;
            }
        }
        least.1
    }
}

impl<K> Slot<K> {
    fn worth(&self) -> u8 {
        let used = self.used.swap(false, Relaxed);
        let held = Arc::strong_count(&self.policy.0) > 1;
        let open = self.policy.circuit().is_some_and(Breaker::is_protecting);
        u8::from(open) << 2 | u8::from(held) << 1 | u8::from(used)
    }
}

impl<K> Clone for PolicyMap<K> {
    fn clone(&self) -> Self {
        Self { make: self.make.clone(), capacity: self.capacity, table: self.table.clone() }
    }
}

impl<K> fmt::Debug for PolicyMap<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PolicyMap").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}

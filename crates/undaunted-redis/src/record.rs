//! Small records for programs that are too short-lived to join a fleet.

use std::collections::BTreeSet;
use std::time::Duration;

use percent_encoding::percent_decode;
use redis::{Connection, RedisResult, Value};

use crate::{Error, Store};

const KIND: &str = "run:v1";

/// Each conflict is another writer's success, so only a stampede gets this far.
const MOST_CONFLICTS: u32 = 1000;

/// Reads the value and the time. `ARGV` may add the key's new life, and then what to swap.
const SCRIPT: &str = "
local value = redis.call('GET', KEYS[1])
local swap = (value and '=' .. value or '') == ARGV[2]
if swap then redis.call('SET', KEYS[1], ARGV[3]) end
if ARGV[1] then redis.call('EXPIRE', KEYS[1], ARGV[1]) end
local time = redis.call('TIME')
return {swap and 1 or 0, value, time[1], time[2]}";

/// Named values that are updated atomically, by the server's clock.
///
/// The `undaunted` command keeps each [`StoredCircuit`](undaunted::stored::StoredCircuit) in
/// one. Every method blocks, on a connection of its own.
///
/// ```no_run
/// use undaunted_redis::{Records, Store};
///
/// let records = Records::new(Store::new("redis://cache.internal")?);
/// let was_first = records.update("nightly", |value, _now| match value {
///     None => (Some(b"taken".to_vec()), true),
///     Some(_) => (None, false),
/// })?;
/// # Ok::<(), undaunted_redis::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Records(Store);

struct Reading {
    swapped: bool,
    value: Option<Vec<u8>>,
    now: Duration,
}

impl Records {
    /// A record expires this long after its last [`update`](Self::update): 30 days.
    pub const LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

    /// The records in `store`, under the keys `prefix:run:v1:{name}`.
    pub fn new(mut store: Store) -> Self {
        // Telling the server which client this is would cost each call a round trip.
        let settings = store.server.redis_settings().clone().set_skip_set_lib_name();
        store.server = store.server.set_redis_settings(settings);
        Self(store)
    }

    /// The value, if there is one, and the server's Unix time.
    pub fn read(&self, name: &str) -> Result<(Option<Vec<u8>>, Duration), Error> {
        let key = self.0.key(KIND, name)?;
        let reading = self.0.blocking(|connection| run_script(connection, &key, &[]))?;
        Ok((reading.value, reading.now))
    }

    /// Gives `change` the value and the server's Unix time, and stores the new value if it
    /// returns one. If another writer got in between, `change` is called again.
    pub fn update<R>(
        &self,
        name: &str,
        mut change: impl FnMut(Option<&[u8]>, Duration) -> (Option<Vec<u8>>, R),
    ) -> Result<R, Error> {
        let key = self.0.key(KIND, name)?;
        let life = Self::LIFE.as_secs().to_string().into_bytes();
        let result = self.0.blocking(|connection| {
            let mut reading = run_script(connection, &key, &[&life])?;
            for _ in 0..MOST_CONFLICTS {
                let (new, result) = change(reading.value.as_deref(), reading.now);
                let Some(new) = new else { return Ok(Some(result)) };
                // The mark tells an empty value from a missing one.
                let old = reading.value.map(|old| [b"=", &old[..]].concat()).unwrap_or_default();
                reading = run_script(connection, &key, &[&life, &old, &new])?;
                if reading.swapped {
                    return Ok(Some(result));
                }
            }
            Ok(None)
        })?;
        let store = &self.0;
        result.ok_or_else(|| {
            Error::new(format_args!("{key} in Redis at {store} changes too fast to be updated"))
        })
    }

    /// Removes the record, and says whether there was one.
    pub fn delete(&self, name: &str) -> Result<bool, Error> {
        let key = self.0.key(KIND, name)?;
        self.0.blocking(|connection| redis::cmd("DEL").arg(&key).query(connection))
    }

    /// Every record's name. It scans the whole database, on each primary of a cluster.
    pub fn names(&self) -> Result<BTreeSet<String>, Error> {
        let sample = self.0.key(KIND, "x")?;
        let start = sample.trim_end_matches("x}");
        let mut names = BTreeSet::new();
        for node in self.primaries()? {
            let keys = node.blocking(|connection| {
                let mut scan = redis::cmd("SCAN");
                scan.cursor_arg(0).arg("MATCH").arg(format!("{start}*}}")).arg("COUNT").arg(1000);
                scan.iter::<Vec<u8>>(connection)?.collect::<RedisResult<Vec<_>>>()
            })?;
            let escaped = keys.iter().map(|key| &key[start.len()..key.len() - 1]);
            names.extend(escaped.map(|name| percent_decode(name).decode_utf8_lossy().into_owned()));
        }
        Ok(names)
    }

    fn primaries(&self) -> Result<Vec<Store>, Error> {
        let addresses = self.0.blocking(|connection| {
            let mut addresses = BTreeSet::new();
            // A server that is no cluster refuses the command.
            let slots = match redis::cmd("CLUSTER").arg("SLOTS").query(connection) {
                Err(refusal) if refusal.code().is_some() => Vec::<Vec<Value>>::new(),
                slots => slots?,
            };
            for range in slots {
                if let Some(Value::Array(primary)) = range.get(2)
                    && let [host, port, ..] = &primary[..]
                {
                    let host: Option<String> = redis::from_redis_value_ref(host)?;
                    addresses
                        .insert((host.unwrap_or_default(), redis::from_redis_value_ref(port)?));
                }
            }
            Ok(addresses)
        })?;
        let nodes: Vec<_> =
            addresses.iter().filter_map(|(host, port)| self.0.node(host, *port)).collect();
        Ok(if nodes.is_empty() { vec![self.0.clone()] } else { nodes })
    }
}

/// `EVAL` sends the script each time, which costs less than the second trip that a miss would.
fn run_script(connection: &mut Connection, key: &str, arguments: &[&[u8]]) -> RedisResult<Reading> {
    let (swapped, value, seconds, micros) =
        redis::cmd("EVAL").arg(SCRIPT).arg(1).arg(key).arg(arguments).query(connection)?;
    let now = Duration::from_secs(seconds).saturating_add(Duration::from_micros(micros));
    Ok(Reading { swapped, value, now })
}

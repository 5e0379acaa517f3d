//! Where circuits are kept: in files, or in Redis.

use std::time::Duration;

use undaunted::stored::StoredCircuit;
use undaunted_redis::Records;

use super::files::Files;
use super::format::{self, Unreadable};
use super::name::Name;
use super::view::View;
use super::{time_span, within};
use crate::exit::{Context, Failure};

const VARIABLE: &str = "UNDAUNTED_STORE";
const REDIS_TIMEOUT: Duration = Duration::from_secs(2);
/// Hundreds of writers may be in line for a slow disk.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct StoreArgs {
    /// Keep the circuit in Redis: redis://[user:password@]host[:port][/db], or rediss:// for TLS
    /// [default: $UNDAUNTED_STORE, or else `local`, for a file under $XDG_STATE_HOME]
    #[arg(long, value_name = "URL")]
    store: Option<String>,

    /// Wait this long for each answer from Redis [default: 2s], or for the file lock [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = time_span, allow_hyphen_values = true)]
    store_timeout: Option<Duration>,
}

pub enum Store {
    Files(Files),
    Redis { records: Box<Records>, address: String, timeout: Duration },
}

impl StoreArgs {
    pub fn open(&self) -> Result<Store, Failure> {
        let (source, url) = match (&self.store, std::env::var_os(VARIABLE)) {
            (Some(url), _) => ("--store", url.clone()),
            (None, Some(url)) if !url.is_empty() => (VARIABLE, url.to_string_lossy().into_owned()),
            _ => ("", "local".to_owned()),
        };
        if url.trim().eq_ignore_ascii_case("local") {
            return Files::new(self.store_timeout.unwrap_or(LOCK_TIMEOUT)).map(Store::Files);
        }
        let timeout = self.store_timeout.unwrap_or(REDIS_TIMEOUT);
        let server = undaunted_redis::Store::new(&url).context(source)?.timeout(timeout);
        let (address, records) = (server.to_string(), Box::new(Records::new(server)));
        Ok(Store::Redis { records, address, timeout })
    }
}

impl Store {
    /// What a run uses when Redis fails.
    pub fn fallback() -> Result<Self, Failure> {
        Files::new(LOCK_TIMEOUT).map(Self::Files)
    }

    pub fn read(&self, name: &Name) -> Result<View, Failure> {
        let (bytes, now) = match self {
            Self::Files(files) => files.read(name)?,
            Self::Redis { records, .. } => records.read(name.as_str()).map_err(Failure::new)?,
        };
        view(bytes.as_deref(), now).map_err(|why| self.unreadable(name, &why))
    }

    /// Applies `step` as one atomic update, and returns its result and the circuit after it.
    ///
    /// `step` is given the circuit before, and may be called more than once.
    pub fn update<R: Send + 'static>(
        &self,
        name: &Name,
        step: impl Fn(&mut StoredCircuit, View) -> R + Send + 'static,
    ) -> Result<(R, View), Failure> {
        let change = move |bytes: Option<&[u8]>, now| match view(bytes, now) {
            Ok(before) => {
                let mut circuit = before.circuit;
                let result = step(&mut circuit, before);
                let changed = !before.is_stored || circuit != before.circuit;
                let after = View { circuit, now, is_stored: true };
                (changed.then(|| format::encode(circuit)), Ok((result, after)))
            }
            Err(why) => (None, Err(why)),
        };
        let outcome = match self {
            Self::Files(files) => files.update(name, change)?,
            Self::Redis { records, address, timeout } => {
                let (records, key) = (records.clone(), name.clone());
                // Sockets have timeouts, but a DNS look-up has none. A conflict is an answer too.
                let visit = within(*timeout, move |in_time| {
                    records.update(key.as_str(), |bytes, now| {
                        let (new, outcome) = change(bytes, now);
                        // A run that has gone on without Redis must not take the probe's slot there.
                        (in_time().then_some(new).flatten(), outcome)
                    })
                });
                let late = || Failure::new(format!("Redis at {address} did not answer in time"));
                visit.context("cannot start a thread")?.ok_or_else(late)?.map_err(Failure::new)?
            }
        };
        outcome.map_err(|why| self.unreadable(name, &why))
    }

    /// Removes the record, readable or not, and says whether there was one.
    pub fn delete(&self, name: &Name) -> Result<bool, Failure> {
        match self {
            Self::Files(files) => files.delete(name),
            Self::Redis { records, .. } => records.delete(name.as_str()).map_err(Failure::new),
        }
    }

    /// In order. Anything that a run could not have named is left out.
    pub fn names(&self) -> Result<Vec<Name>, Failure> {
        let texts = match self {
            Self::Files(files) => files.names()?,
            Self::Redis { records, .. } => records.names().map_err(Failure::new)?,
        };
        let name = |text: String| Name::new(&text).ok().filter(|name| name.as_str() == text);
        Ok(texts.into_iter().filter_map(name).collect())
    }

    fn unreadable(&self, name: &Name, why: &Unreadable) -> Failure {
        Failure::new(match self {
            Self::Files(files) => format!("{name} in {} {why}", files.path(name).display()),
            Self::Redis { address, .. } => format!("{name} in Redis at {address} {why}"),
        })
    }
}

fn view(bytes: Option<&[u8]>, now: Duration) -> Result<View, Unreadable> {
    let circuit = bytes.map(format::decode).transpose()?;
    Ok(View { circuit: circuit.unwrap_or_default(), now, is_stored: circuit.is_some() })
}

//! One user's records, a file each.
//!
//! A file is only ever replaced whole, so readers take no lock. Writers take the directory's,
//! which the system frees if they die.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::format::LARGEST;
use super::name::Name;
use super::within;
use crate::exit::{Context, Failure};
use crate::report::Readable;
use crate::sys;

/// With this before it, no name is `..`, hidden, or a device such as Windows' `nul`.
const START: &str = "circuit-";
const END: &str = ".json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct Files {
    directory: PathBuf,
    lock_timeout: Duration,
}

impl Files {
    pub fn new(lock_timeout: Duration) -> Result<Self, Failure> {
        // The XDG specification says to ignore a relative path.
        let given = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let usual = || Some(std::env::home_dir()?.join(".local").join("state"));
        let root = given.filter(|path| path.is_absolute()).or_else(usual);
        let root = root.filter(|path| path.is_absolute()).ok_or_else(|| {
            Failure::new("there is no home directory to keep circuits in; set XDG_STATE_HOME")
        })?;
        Ok(Self { directory: root.join("undaunted"), lock_timeout })
    }

    pub fn path(&self, name: &Name) -> PathBuf {
        self.directory.join(format!("{START}{}{END}", utf8_percent_encode(name.as_str(), ESCAPED)))
    }

    /// The record, if there is one, and the Unix time.
    pub fn read(&self, name: &Name) -> Result<(Option<Vec<u8>>, Duration), Failure> {
        let path = self.path(name);
        let read = File::open(&path).and_then(|file| {
            let mut bytes = Vec::with_capacity(256);
            file.take(LARGEST as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
        });
        let bytes = if_present(read).context(format_args!("cannot read {}", path.display()))?;
        // Read after the file, the clock is never behind a time that was just stored.
        Ok((bytes, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
    }

    /// Stores the new record if `change` returns one. `change` may be called twice.
    pub fn update<R>(
        &self,
        name: &Name,
        change: impl Fn(Option<&[u8]>, Duration) -> (Option<Vec<u8>>, R),
    ) -> Result<R, Failure> {
        let propose = || self.read(name).map(|(bytes, now)| change(bytes.as_deref(), now));
        if let (None, result) = propose()? {
            return Ok(result);
        }
        let _lock = self.lock()?;
        let (new, result) = propose()?;
        if let Some(new) = new {
            let path = self.path(name);
            self.replace(&path, &new).context(format_args!("cannot write {}", path.display()))?;
        }
        Ok(result)
    }

    /// Says whether there was a record.
    pub fn delete(&self, name: &Name) -> Result<bool, Failure> {
        let (path, _lock) = (self.path(name), self.lock()?);
        let removed = if_present(fs::remove_file(&path));
        Ok(removed.context(format_args!("cannot remove {}", path.display()))?.is_some())
    }

    pub fn names(&self) -> Result<BTreeSet<String>, Failure> {
        let entries = fs::read_dir(&self.directory).and_then(Iterator::collect);
        let entries: Option<Vec<_>> = if_present(entries)
            .context(format_args!("cannot list {}", self.directory.display()))?;
        let name = |entry: fs::DirEntry| {
            let file = entry.file_name();
            let escaped = file.to_str()?.strip_prefix(START)?.strip_suffix(END)?;
            Some(percent_decode_str(escaped).decode_utf8().ok()?.into_owned())
        };
        Ok(entries.into_iter().flatten().filter_map(name).collect())
    }

    /// Needs the lock. The draft has one name, so killed writers leave no pile of them.
    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let draft = self.directory.join("circuits.new");
        let mut file = sys::private_file(&draft)?;
        file.write_all(bytes)?;
        // Without this, a power cut can leave the new name on an empty file.
        file.sync_data()?;
        fs::rename(draft, path)
    }

    fn lock(&self) -> Result<File, Failure> {
        let (directory, path) = (&self.directory, self.directory.join("circuits.lock"));
        sys::private_directory(directory).context(format_args!(
            "cannot create {} (XDG_STATE_HOME chooses another place)",
            directory.display()
        ))?;
        let stuck = || {
            let limit = Readable(self.lock_timeout);
            Err(io::Error::other(format!("it was still held after {limit}; is a run suspended?")))
        };
        let locked = sys::private_file(&path).and_then(|file| match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::Error(error)) => Err(error),
            Err(TryLockError::WouldBlock) => {
                within(self.lock_timeout, |_| file.lock().map(|()| file))?.unwrap_or_else(stuck)
            }
        });
        locked.context(format_args!("cannot lock {}", path.display()))
    }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

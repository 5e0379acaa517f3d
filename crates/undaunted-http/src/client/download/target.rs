//! Opening a download's destination so that a failure leaves it as it was.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

pub(super) enum Target {
    /// A new file beside the destination, which takes its place when it is whole.
    Replace(File, Rename),
    /// A device, a FIFO or an inherited descriptor, which must stay what it is.
    Through(File),
}

/// Dropping this removes the temporary file.
pub(super) struct Rename {
    from: TempPath,
    to: PathBuf,
    /// Whether there is a file at the destination, whose contents the rename gives up.
    overwrites: bool,
}

impl Rename {
    pub(super) fn commit(self, file: File) -> io::Result<()> {
        // A power cut must not leave the old contents gone and the new ones unwritten.
        if self.overwrites {
            file.sync_data()?;
        }
        drop(file);
        Ok(self.from.persist(self.to)?)
    }
}

pub(super) fn open(path: &Path) -> io::Result<Target> {
    let existing = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        found => Some(found?),
    };
    let names_a_directory = path.to_string_lossy().ends_with(std::path::is_separator);
    if names_a_directory || existing.as_ref().is_some_and(fs::Metadata::is_dir) {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return OpenOptions::new().write(true).open(path).map(Target::Through);
    }
    let Some(to) = follow_links(path)? else {
        return OpenOptions::new().append(true).open(path).map(Target::Through);
    };
    if existing.as_ref().is_some_and(|existing| existing.permissions().readonly()) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
    }
    // `create_new` gives the permissions of any new file, where tempfile's own are private.
    let (file, from) = tempfile::Builder::new()
        .prefix(".undaunted-")
        .suffix(".part")
        .make_in(directory(&to), |path| File::create_new(path))?
        .into_parts();
    if let Some(existing) = &existing {
        file.set_permissions(existing.permissions())?;
    }
    Ok(Target::Replace(file, Rename { from, to, overwrites: existing.is_some() }))
}

/// The file that `path` leads to, which need not exist yet. `None` if it names a descriptor, as
/// `/dev/stdout` does: its owner would go on writing to the file that we replaced.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    loop {
        let directory = fs::canonicalize(directory(&path))?;
        if directory.starts_with("/proc") || directory == Path::new("/dev/fd") {
            return Ok(None);
        }
        // A cycle of links has failed `fs::metadata` already.
        match fs::read_link(&path) {
            Ok(next) => path = directory.join(next),
            Err(_) => return Ok(Some(path)),
        }
    }
}

fn directory(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

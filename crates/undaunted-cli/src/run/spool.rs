//! Bytes kept for later, in flat memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use crate::sys;

/// How much is moved in one read or write.
pub const CHUNK: usize = 128 << 10;
/// The file is written in whole blocks, which costs the system a fraction of what small writes do.
/// Below one block a spool needs no temporary directory at all.
const BLOCK: usize = 1 << 20;

/// An append-only store: a private file that has no name, and its last block in memory.
#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    in_file: u64,
    last: Vec<u8>,
}

impl Spool {
    pub fn len(&self) -> u64 {
        self.in_file + self.last.len() as u64
    }

    pub fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.last.len() == BLOCK {
                self.spill().map_err(|error| {
                    let dir = std::env::temp_dir();
                    io::Error::other(format!("temporary file in {}: {error}", dir.display()))
                })?;
            }
            let (fitting, rest) = bytes.split_at(bytes.len().min(BLOCK - self.last.len()));
            self.last.extend_from_slice(fitting);
            bytes = rest;
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.seek(SeekFrom::Start(self.in_file))?;
        file.write_all(&self.last)?;
        self.in_file += BLOCK as u64;
        self.last.clear();
        Ok(())
    }

    /// The file, if it has the byte at `offset`.
    fn file_with(&self, offset: u64) -> Option<&File> {
        self.file.as_ref().filter(|_| offset < self.in_file)
    }

    /// Some of the bytes from `offset` on, and none only at the end.
    pub fn read_at<'a>(&'a self, offset: u64, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let Some(mut file) = self.file_with(offset) else {
            return Ok(&self.last[(offset - self.in_file) as usize..]);
        };
        file.seek(SeekFrom::Start(offset))?;
        let count = file.read(buffer)?;
        Ok(&buffer[..count])
    }

    /// Sends bytes from `offset` on without passing them through memory, if that is possible.
    pub fn send_direct(&self, offset: u64, to: &File) -> Option<usize> {
        sys::send_file(self.file_with(offset)?, offset, to)
    }

    pub fn copy_to(&self, to: &File) -> io::Result<()> {
        if self.file.is_some() {
            // The reader then gets a block for each turn, instead of a sixteenth of one.
            sys::resize_pipe(to, BLOCK);
        }
        let (mut sent, mut buffer) = (0, Vec::new());
        while sent < self.len() {
            sent += match self.send_direct(sent, to) {
                Some(count) => count,
                None => {
                    buffer.resize(if self.file.is_some() { CHUNK } else { 0 }, 0);
                    match sys::Patient(to).write(self.read_at(sent, &mut buffer)?)? {
                        0 => return Err(io::ErrorKind::WriteZero.into()),
                        count => count,
                    }
                }
            } as u64;
        }
        Ok(())
    }
}

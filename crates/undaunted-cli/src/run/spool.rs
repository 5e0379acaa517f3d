//! Bytes kept for later, in flat memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use crate::sys;

/// How much is moved in one read or write.
pub const CHUNK: usize = 128 << 10;
/// Below this a spool needs no temporary directory at all.
const IN_MEMORY: usize = 1 << 20;

/// An append-only store: memory at first, then a private file that has no name.
#[derive(Default)]
pub struct Spool {
    head: Vec<u8>,
    tail: Option<File>,
    len: u64,
}

impl Spool {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.tail.is_none() && self.head.len() + bytes.len() <= IN_MEMORY {
            self.head.extend_from_slice(bytes);
        } else {
            self.spill(bytes).map_err(|error| {
                let dir = std::env::temp_dir();
                io::Error::other(format!("temporary file in {}: {error}", dir.display()))
            })?;
        }
        self.len += bytes.len() as u64;
        Ok(())
    }

    fn spill(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.tail {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.seek(SeekFrom::End(0))?;
        file.write_all(bytes)
    }

    /// Some of the bytes from `offset` on, and none only at the end.
    pub fn read_at<'a>(&'a self, offset: u64, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        match (self.tail.as_ref(), offset.checked_sub(self.head.len() as u64)) {
            (Some(mut file), Some(offset)) => {
                file.seek(SeekFrom::Start(offset))?;
                let count = file.read(buffer)?;
                Ok(&buffer[..count])
            }
            _ => Ok(&self.head[offset as usize..]),
        }
    }

    /// Appends what is waiting in `pipe` without passing it through memory, if that is possible.
    pub fn append_direct(&mut self, pipe: impl sys::Stream) -> Option<usize> {
        let count = sys::splice_in(pipe, self.tail.as_ref()?, self.len - self.head.len() as u64)?;
        self.len += count as u64;
        Some(count)
    }

    /// Sends bytes from `offset` on without passing them through memory, if that is possible.
    pub fn send_direct(&self, offset: u64, to: &File) -> Option<usize> {
        sys::send_file(self.tail.as_ref()?, offset.checked_sub(self.head.len() as u64)?, to)
    }

    pub fn copy_to(&self, to: &File) -> io::Result<()> {
        let (mut sent, mut buffer) = (0, Vec::new());
        while sent < self.len {
            sent += match self.send_direct(sent, to) {
                Some(count) => count,
                None => {
                    buffer.resize(if self.tail.is_some() { CHUNK } else { 0 }, 0);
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

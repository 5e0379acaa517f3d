//! The fallback for systems without Unix signals and `poll`: a thread for each stream.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Seek, Write};
use std::os::windows::io::AsHandle;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use undaunted::Cancel;

use super::{Ending, INPUT_FAILED, LINGER, OUTPUT_FAILED, cannot_start};
use crate::exit::{Context, Exit, Failure};
use crate::run::{CHUNK, Spool, Supply, Tap};

/// How often to ask whether the command has ended.
const RECHECK: Duration = Duration::from_millis(5);

pub struct Supervisor;

/// What a stream's thread tells the supervisor.
enum News {
    Output(usize, io::Result<Vec<u8>>),
    /// Holds the pipe open until the command is dead, so that cut input never looks complete.
    InputFailed(io::Error, PipeWriter),
}

impl Supervisor {
    pub fn new(_kill_after: Duration) -> io::Result<Self> {
        Ok(Self)
    }

    pub fn run(
        &mut self,
        mut command: Command,
        limit: Option<Duration>,
        supply: Option<Supply<'_>>,
        taps: &mut [Tap],
    ) -> Result<Ending, Failure> {
        let mut child = command.spawn().map_err(|error| cannot_start(&command, &error))?;
        drop(command);
        let (sender, news) = mpsc::sync_channel(4);
        if let Some(Supply { recording, mut pipe }) = supply {
            let (recording, sender) = (recording.clone(), sender.clone());
            thread::spawn(move || {
                if let Err(error) = recording.play(&mut pipe) {
                    _ = sender.send(News::InputFailed(error, pipe));
                }
            });
        }
        let mut open = taps.len();
        for (index, tap) in taps.iter_mut().enumerate() {
            let (pipe, sender) = (tap.pipe.take(), sender.clone());
            thread::spawn(move || pipe.map(|pipe| read_output(index, pipe, &sender)));
        }

        let started = Instant::now();
        let mut ended = None;
        loop {
            let failed = match news.recv_timeout(if ended.is_some() { LINGER } else { RECHECK }) {
                Ok(News::Output(index, read)) => {
                    open -= usize::from(read.as_ref().is_ok_and(Vec::is_empty));
                    read.and_then(|bytes| taps[index].accept(&bytes)).context(OUTPUT_FAILED)
                }
                Ok(News::InputFailed(error, _pipe)) => {
                    _ = child.kill();
                    Err(error).context(INPUT_FAILED)
                }
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => match ended {
                    Some(ending) => return Ok(ending),
                    None => Ok(()),
                },
            };
            let timed_out = ended.is_none() && limit.is_some_and(|l| started.elapsed() >= l);
            if failed.is_err() || timed_out {
                _ = child.kill();
                _ = child.wait();
                ended = failed.map(|()| Some(Ending::TimedOut))?;
            }
            let status = child.try_wait().context("cannot wait for the command")?;
            ended = ended.or(status.and_then(|status| status.code()).map(Ending::Exited));
            if let (Some(ending), 0) = (ended, open) {
                return Ok(ending);
            }
        }
    }

    /// Only the command itself is tracked here, and it has ended.
    pub fn end_leftovers(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    /// Ctrl-C ends us and the command directly, so there is nothing to watch for.
    pub fn watch(&mut self, _: &Cancel) -> io::Result<()> {
        Ok(())
    }

    pub fn stopped_by(&mut self) -> Option<i32> {
        None
    }
}

fn read_output(index: usize, mut pipe: PipeReader, sender: &SyncSender<News>) {
    let mut buffer = vec![0; CHUNK];
    loop {
        let read = pipe.read(&mut buffer).map(|count| buffer[..count].to_vec());
        let more = read.as_ref().is_ok_and(|bytes| !bytes.is_empty());
        if sender.send(News::Output(index, read)).is_err() || !more {
            return;
        }
    }
}

/// Input that can be read only once, and what has been taken from it.
///
/// An earlier attempt's thread may still be blocked on the source, so the two have
/// separate locks.
#[derive(Clone)]
pub struct Recording {
    source: Arc<Mutex<File>>,
    /// `None` after a failure has left a gap.
    taken: Arc<Mutex<Option<Spool>>>,
}

impl Recording {
    pub fn new(source: File) -> Self {
        Self { source: Arc::new(source.into()), taken: Arc::new(Some(Spool::default()).into()) }
    }

    fn play(&self, pipe: &mut PipeWriter) -> io::Result<()> {
        let (mut sent, mut buffer) = (0, vec![0; CHUNK]);
        loop {
            let bytes = self.with_taken(|taken| Ok(taken.read_at(sent, &mut buffer)?.to_vec()))?;
            if pipe.write_all(&bytes).is_err() {
                return Ok(());
            }
            sent += bytes.len() as u64;
            if bytes.is_empty() {
                let mut source = lock(&self.source);
                if self.with_taken(|taken| Ok(taken.len()))? == sent {
                    match source.read(&mut buffer)? {
                        0 => return Ok(()),
                        count => self.with_taken(|taken| taken.append(&buffer[..count]))?,
                    }
                }
            }
        }
    }

    fn with_taken<T>(&self, work: impl FnOnce(&mut Spool) -> io::Result<T>) -> io::Result<T> {
        let mut taken = lock(&self.taken);
        let spool = taken.as_mut().ok_or_else(|| io::Error::other("part of it was lost"))?;
        work(spool).inspect_err(|_| *taken = None)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes always block here, so this adds nothing to the file.
pub struct Patient<'a>(pub &'a File);

impl Write for Patient<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn duplicate(stream: impl AsHandle) -> io::Result<File> {
    Ok(stream.as_handle().try_clone_to_owned()?.into())
}

/// Seeking a pipe appears to work here, so only a file on disk is rewound.
pub fn position(mut file: &File) -> Option<u64> {
    let on_disk = winapi_util::file::typ(file).is_ok_and(|kind| kind.is_disk());
    file.stream_position().ok().filter(|_| on_disk)
}

pub fn shell(line: &OsStr) -> Command {
    use std::os::windows::process::CommandExt;

    let mut command = Command::new("cmd");
    command.arg("/C").raw_arg(line);
    command
}

pub fn relay_after_exit(mut pipe: PipeReader, mut destination: File) -> io::Result<()> {
    io::copy(&mut pipe, &mut destination).map(drop)
}

pub fn resize_pipe(_: &File, _: usize) {}

pub fn send_file(_: &File, _: u64, _: &File) -> Option<usize> {
    None
}

pub fn die_by(signal: i32) -> ! {
    std::process::exit(Exit::Signal(signal).code())
}

pub fn in_foreground() -> bool {
    true
}

pub fn reader_is_gone() -> bool {
    false
}

pub fn stdout_is_stderr() -> bool {
    false
}

pub fn stdout_is_discarded() -> bool {
    false
}

/// What is made under the user's profile inherits its access list.
pub fn private_directory(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

pub fn private_file(path: &Path) -> io::Result<File> {
    File::create(path)
}

/// Waits, under tokio, for a signal that asks us to stop.
pub async fn stop_signal() -> i32 {
    const SIGINT: i32 = 2;
    match tokio::signal::ctrl_c().await {
        Ok(()) => SIGINT,
        Err(_) => std::future::pending().await,
    }
}

//! `undaunted fetch`: one download by the HTTP client.

mod args;
mod display;

use std::error::Error as StdError;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, iter};

pub use args::Args;
use display::Display;
use undaunted::Verdict;
use undaunted_http::{Error, ErrorKind, RequestBuilder};

use crate::circuit::Admission;
use crate::exit::{self, Context, Exit, Failure};

pub fn execute(args: Args) -> Result<Exit, Failure> {
    let display = Arc::new(Mutex::new(Display::new(args.quiet, args.output().is_none())));
    let (for_progress, for_retries) = (display.clone(), display.clone());
    let request = args.request()?.on_progress(move |now| lock(&for_progress).progress(now));
    let request = request.on_retry(move |retry| lock(&for_retries).retry(retry));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start")?;

    let ticket = match args.circuit.admit()? {
        Admission::Go(ticket) => ticket,
        Admission::Refused(why) => {
            lock(&display).reporter.note(why);
            return Ok(Exit::Code(exit::CIRCUIT_OPEN));
        }
    };
    let ended = runtime.block_on(async {
        tokio::select! {
            biased;
            // Catching the signal lets the download be dropped, which removes its temporary file.
            signal = crate::sys::stop_signal() => Err(signal),
            result = download(request, &args) => Ok(result),
        }
    });
    // A look-up or a write may still be blocked, and is of no more use.
    runtime.shutdown_background();
    let mut display = lock(&display);
    display.clear();
    let news = ticket.record(ended.as_ref().ok().and_then(evidence));
    news.into_iter().for_each(|line| display.reporter.note(line));
    match ended {
        Ok(Ok(_)) => Ok(Exit::SUCCESS),
        Ok(Err(error)) => ending(error),
        Err(signal) => Ok(Exit::Signal(signal)),
    }
}

fn lock(display: &Mutex<Display>) -> MutexGuard<'_, Display> {
    display.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn download(request: RequestBuilder, args: &Args) -> Result<u64, Error> {
    match args.output() {
        Some(path) => request.download_to(path).await,
        None => request.download_into(tokio::io::stdout()).await,
    }
}

/// What the run showed about the server, for `--circuit`.
fn evidence(result: &Result<u64, Error>) -> Option<Verdict> {
    let Err(error) = result else { return Some(Verdict::success()) };
    match error.kind() {
        ErrorKind::Invalid | ErrorKind::Io | ErrorKind::NotSent => None,
        ErrorKind::Timeout => Some(Verdict::timed_out()),
        _ => error.last().map(undaunted_http::Failure::verdict),
    }
}

fn ending(error: Error) -> Result<Exit, Failure> {
    let is_broken_pipe = |cause: &(dyn StdError + 'static)| {
        cause.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe)
    };
    let code = match error.kind() {
        ErrorKind::Io if causes(&error).any(is_broken_pipe) => return Ok(Exit::READER_GONE),
        ErrorKind::Invalid | ErrorKind::Io => exit::OWN_FAILURE,
        ErrorKind::Timeout | ErrorKind::IdleTimeout | ErrorKind::ConnectTimeout => exit::TIMED_OUT,
        _ => exit::GAVE_UP,
    };
    // The error's own line quotes only the start of a long explanation.
    let mut message = error.to_string().replace("`max_hint`", "--max-hint");
    if message.ends_with("so it was not sent again") && error.may_have_applied() {
        message += " (if a repeat is safe, give --idempotency-key or --idempotent)";
    }
    let explanation = error.last().map_or("", undaunted_http::Failure::explanation);
    let one_line = explanation.split_whitespace().collect::<Vec<_>>().join(" ");
    let whole =
        if message.contains(&one_line) { message } else { format!("{message}\n{explanation}") };
    Err(Failure { code, message: whole })
}

fn own_failure(error: Error) -> Failure {
    Failure::new(causes(&error).map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

fn causes(error: &Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    iter::successors(Some(error as &dyn StdError), |&cause| cause.source())
}

//! The overload scenario on loopback TCP and the real clock, sharing no code with the simulator's
//! service or its measures. Each contender has a server of its own, and all run at once.

use std::cell::Cell;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinSet, LocalSet, spawn_local};
use tokio::time::{Instant, sleep_until};
use undaunted::Policy;
use undaunted_sim::Scenario;

use crate::contenders::{Contender, Peer};

const CLIENTS: usize = 2;
const CALLS_PER_SECOND: f64 = 200.0;
const SERVICE_TIME: Duration = Duration::from_millis(4);
const SLOWDOWN: u32 = 4;
const FAULT: Range<u64> = 2..12;
const SECONDS: u64 = 52;

pub fn print_table() -> io::Result<()> {
    println!(
        "Real sockets and time: {CLIENTS} clients make {CALLS_PER_SECOND} calls/s to a server that \
         takes {SERVICE_TIME:?} a request, and {SLOWDOWN} times as long for {} s. Calls count for \
         {} s from the start of the fault.\n",
        FAULT.end - FAULT.start,
        SECONDS - FAULT.start,
    );
    println!("| Policy | Success | Load | Recovery | Success in the last 10 s |");
    println!("|---|---|---|---|---|");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        for row in Contender::ALL.map(|contender| spawn_local(measure(contender))) {
            println!("{}", row.await??);
        }
        Ok(())
    })
}

struct Outcome {
    /// The second in which the call arrived.
    second: u64,
    succeeded: bool,
    took: Duration,
}

async fn measure(contender: Contender) -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (address, start) = (listener.local_addr()?, Instant::now());
    let requests_in_fault = Rc::new(Cell::new(0));
    let server = spawn_local(serve(listener, start, Rc::clone(&requests_in_fault)));
    let outcomes = make_calls(contender, address, start).await;
    if server.is_finished() {
        server.await??;
    }

    let arriving_in = |seconds: Range<u64>| {
        outcomes.iter().filter(move |outcome| seconds.contains(&outcome.second))
    };
    let share = |seconds: Range<u64>, within: Duration| {
        let good = arriving_in(seconds.clone()).filter(|o| o.succeeded && o.took <= within);
        100.0 * good.count() as f64 / arriving_in(seconds).count() as f64
    };
    let is_healthy = |second| share(second..second + 1, Duration::from_secs(1)) >= 95.0;
    let recovery = (FAULT.end..=SECONDS - 10)
        .position(|from| (from..from + 10).all(is_healthy))
        .map_or("never".to_owned(), |seconds| format!("{seconds} s"));
    Ok(format!(
        "| {} | {:.1}% | {:.2} | {recovery} | {:.1}% |",
        contender.name(),
        share(FAULT.start..SECONDS, Duration::MAX),
        f64::from(requests_in_fault.get()) / arriving_in(FAULT).count() as f64,
        share(SECONDS - 10..SECONDS, Duration::MAX),
    ))
}

enum Client {
    Guarded(Policy),
    Peer(Peer),
}

async fn make_calls(contender: Contender, server: SocketAddr, start: Instant) -> Vec<Outcome> {
    let limits = Scenario::built_in("overload").expect("it is built in");
    let clients: [_; CLIENTS] = std::array::from_fn(|_| {
        Rc::new(match contender {
            Contender::Guarded => Client::Guarded(
                Policy::guarded().deadline(limits.deadline).attempt_timeout(limits.timeout),
            ),
            Contender::Peer(library) => Client::Peer(Peer::new(library, &limits)),
        })
    });
    let mut rng = fastrand::Rng::with_seed(1);
    let mut calls = JoinSet::new();
    let mut due = Duration::ZERO;
    while due.as_secs() < SECONDS {
        sleep_until(start + due).await;
        let client = Rc::clone(&clients[rng.usize(..CLIENTS)]);
        calls.spawn_local(async move {
            let succeeded = match &*client {
                Client::Guarded(policy) => policy.retry(|| request(server)).await.is_ok(),
                Client::Peer(peer) => peer.succeeds(async || request(server).await).await,
            };
            Outcome { second: due.as_secs(), succeeded, took: start.elapsed() - due }
        });
        due += Duration::from_secs_f64(-(1.0 - rng.f64()).ln() / CALLS_PER_SECOND);
    }
    calls.join_all().await
}

/// A request and its answer are one byte each, on a connection of their own.
async fn request(server: SocketAddr) -> io::Result<()> {
    let mut stream = TcpStream::connect(server).await?;
    // Closed connections would otherwise linger and use up the local ports.
    stream.set_zero_linger()?;
    stream.write_u8(1).await?;
    stream.read_u8().await.map(drop)
}

async fn serve(listener: TcpListener, start: Instant, in_fault: Rc<Cell<u32>>) -> io::Result<()> {
    let (queue, queued) = mpsc::unbounded_channel();
    spawn_local(work(queued, start));
    loop {
        let (mut stream, _) = listener.accept().await?;
        let (queue, in_fault) = (queue.clone(), Rc::clone(&in_fault));
        spawn_local(async move {
            stream.read_u8().await?;
            in_fault.update(|count| count + u32::from(FAULT.contains(&start.elapsed().as_secs())));
            let (done, served) = oneshot::channel();
            _ = queue.send((Instant::now(), done));
            // A client that hangs up frees its socket, but its request stays in the queue.
            tokio::select! {
                _ = served => stream.write_u8(1).await,
                _ = stream.read_u8() => Ok(()),
            }
        });
    }
}

/// The one worker: it serves requests in order, whether or not anyone still waits for them.
async fn work(mut queued: mpsc::UnboundedReceiver<(Instant, oneshot::Sender<()>)>, start: Instant) {
    let mut free_at = start;
    while let Some((arrival, done)) = queued.recv().await {
        let begins = free_at.max(arrival);
        let is_slow = FAULT.contains(&(begins - start).as_secs());
        free_at = begins + SERVICE_TIME * if is_slow { SLOWDOWN } else { 1 };
        sleep_until(free_at).await;
        _ = done.send(());
    }
}

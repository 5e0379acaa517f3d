//! A 2 GiB download to a new file, beside curl. Each runs as a process, for its peak memory.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use crate::race::median;
use crate::server::DOWNLOAD_SIZE;

const ROUNDS: usize = 9;

pub fn compare(url: &str) -> io::Result<()> {
    let (directory, url) = (tempfile::tempdir()?, format!("{url}/download"));
    let path = directory.path().join("file");
    let mut curl = Command::new("curl");
    curl.args(["-q", "--silent", "--fail", "--noproxy", "*", &url, "--output"]).arg(&path);
    let mut ours = Command::new(env::current_exe()?);
    ours.args(["download", &url]).arg(&path);

    let mut contenders = [("curl", curl, Vec::new(), 0), ("undaunted", ours, Vec::new(), 0)];
    for turn in 0..2 * ROUNDS {
        let (_, command, seconds, peak) = &mut contenders[(turn + turn / 2) % 2];
        let (start, mut process) = (Instant::now(), command.spawn()?);
        while process.try_wait()?.is_none() {
            *peak = peak_kib(process.id()).unwrap_or(0).max(*peak);
            thread::sleep(Duration::from_millis(5));
        }
        seconds.push(start.elapsed().as_secs_f64());
        assert_eq!(fs::metadata(&path)?.len(), DOWNLOAD_SIZE);
        fs::remove_file(&path)?;
    }

    println!("| Work | Client | MiB/s | Peak memory | Speed against curl |\n|---|---|--:|--:|--:|");
    let curl_seconds = median(contenders[0].2.iter().copied());
    for (name, _, seconds, peak) in contenders {
        let seconds = median(seconds.into_iter());
        let (rate, peak) = ((DOWNLOAD_SIZE >> 20) as f64 / seconds, peak as f64 / 1024.0);
        let speed = curl_seconds / seconds;
        println!("| download 2 GiB to a file | {name} | {rate:.0} | {peak:.1} MiB | {speed:.2}x |");
    }
    Ok(())
}

/// The most resident memory that a process has had so far, from Linux's /proc.
fn peak_kib(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

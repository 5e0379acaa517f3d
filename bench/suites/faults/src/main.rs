//! What each retry library does to a failing service: every simulated scenario, and then the
//! overload once more on loopback sockets in real time.
//!
//! `cargo run --release -p bench-faults -- [simulated [SEED] | sockets]`

mod contenders;
mod simulated;
mod sockets;

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => {
            simulated::print_table(simulated::SEED)?;
            println!();
            sockets::print_table()?;
        }
        ["simulated"] => simulated::print_table(simulated::SEED)?,
        ["simulated", seed] => simulated::print_table(seed.parse()?)?,
        ["sockets"] => sockets::print_table()?,
        _ => return Err("usage: bench-faults [simulated [SEED] | sockets]".into()),
    }
    Ok(())
}

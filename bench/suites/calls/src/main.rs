//! The cost of a call through the library, beside other crates.
//!
//! Words on the command line pick the rows that contain them.

mod guard;
mod retries;
mod table;
mod work;

fn main() {
    println!("| Work | undaunted | Others (their time over ours) |\n|---|---|---|");
    retries::rows();
    guard::rows();
}

//! The ways to run a call. A driver only runs attempts and waits; it decides nothing.

mod around;
mod attempts;
mod blocking;
mod builder;
mod cancel;
mod classified;
mod future;
mod operation;
mod race;
mod start;
mod waiting;

pub use around::{Around, Protected};
pub use attempts::{Attempts, Step, Turn};
pub use blocking::Blocking;
pub use builder::{Counted, Driver, Retry};
pub use cancel::Cancel;
pub use classified::Classified;
pub use future::Async;
pub use operation::Operation;
pub use race::{Hedged, Race};
pub use start::{retry, retry_blocking};

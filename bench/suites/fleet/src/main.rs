//! What a shared circuit costs a call, and what a fleet costs its store.
//!
//! It starts `redis-server` on loopback, and needs about 5,000 file descriptors.

mod call_cost;
#[allow(dead_code)]
#[path = "../../../../crates/undaunted-redis/tests/it/server.rs"]
mod server;
mod store_load;

use std::sync::mpsc::{Receiver, channel};

use undaunted::Policy;
use undaunted_redis::{Error, Store};

use crate::server::Server;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    call_cost::report().await;
    store_load::report().await;
}

/// Guarded policies in one circuit, each with its own connection to a server of their own.
struct Fleet {
    clients: Vec<Policy>,
    server: Server,
    changes: Receiver<Result<(), Error>>,
}

impl Fleet {
    fn of(count: usize) -> Self {
        let (server, (tell, changes)) = (Server::start(), channel());
        let store = Store::new(&server.url()).unwrap();
        let store = store.on_connection(move |_, state| _ = tell.send(state.map_err(Clone::clone)));
        let join = |_| {
            let policy = store.join("bench", Policy::guarded()).unwrap();
            changes.recv().unwrap().unwrap();
            policy
        };
        Self { clients: (0..count).map(join).collect(), server, changes }
    }

    /// Figures from a fleet that had lost its store would flatter it.
    fn assert_connected(&self) {
        self.changes.try_iter().for_each(Result::unwrap);
    }
}

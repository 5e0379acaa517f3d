//! The scripts keep a log as `undaunted::fleet` describes it.

use redis::{Connection, Script};
use undaunted::fleet::Log;

use crate::server::Server;

const FAR_OFF: u64 = 1 << 50;

struct Client(Connection);

impl Client {
    fn of(server: &Server) -> Self {
        Self(redis::Client::open(server.url()).unwrap().get_connection().unwrap())
    }

    fn append(&mut self, report: &[u8]) -> Log {
        let script = Script::new(include_str!("../../src/fleet/append.lua"));
        let mut call = script.key("log");
        call.arg("rulings").arg(report).arg(Log::MAX_SIZE);
        let (folded, state, entries) = call.invoke(&mut self.0).unwrap();
        Log { folded, state, entries }
    }

    fn commit(&mut self, folded: u64, ruling: &str, expires_ms: u64) {
        let script = Script::new(include_str!("../../src/fleet/commit.lua"));
        let mut call = script.key("log");
        call.arg("rulings").arg(Log::ENTRY_SIZE).arg(folded).arg(format!("after {folded}"));
        call.arg(ruling).arg(expires_ms).invoke::<()>(&mut self.0).unwrap();
    }
}

#[test]
#[ignore = "needs redis-server"]
fn entries_carry_the_servers_time_until_the_log_is_full() {
    let server = Server::start();
    let (mut client, mut listener) = (Client::of(&server), Client::of(&server));
    let mut rulings = listener.0.as_pubsub();
    rulings.subscribe("rulings").unwrap();
    let now_ms = || {
        let (seconds, micros): (u64, u64) = server.query(&["TIME"]);
        seconds * 1000 + micros / 1000
    };

    let (before, mut expected) = (now_ms(), Log::default());
    let mut stamp = 0;
    for turn in 0..300_u16 {
        let report = turn.to_be_bytes().repeat(8);
        let log = client.append(&report);
        stamp = u64::from_be_bytes(log.entries.as_chunks().0.iter().nth_back(3).copied().unwrap());
        expected.append(stamp, 1, &report);
        assert_eq!(log, expected);
    }
    assert_eq!(expected.entries.len(), Log::MAX_SIZE);
    assert!((before..=now_ms()).contains(&stamp));
}

#[test]
#[ignore = "needs redis-server"]
fn a_late_checkpoint_undoes_nothing() {
    let server = Server::start();
    let (mut client, mut listener) = (Client::of(&server), Client::of(&server));
    let mut rulings = listener.0.as_pubsub();
    rulings.subscribe("rulings").unwrap();

    client.commit(1, "from a deleted log", FAR_OFF);
    let log = (0..8).map(|turn| client.append(&[turn; 16])).last().unwrap();
    client.commit(4, "", FAR_OFF);
    client.commit(3, "first", FAR_OFF);
    client.commit(3, "repeated", FAR_OFF);
    client.commit(2, "overtaken", FAR_OFF);
    client.commit(9, "from a longer log", FAR_OFF);
    client.commit(6, "expired", 1);
    client.commit(5, "second", FAR_OFF);

    let entries = log.entries[6 * Log::ENTRY_SIZE..].to_vec();
    assert_eq!(client.append(&[]), Log { folded: 6, state: "after 6".into(), entries });
    let mut next = || rulings.get_message().unwrap().get_payload::<String>().unwrap();
    assert_eq!([next(), next()], ["first", "second"]);
}

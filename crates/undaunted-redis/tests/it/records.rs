use std::time::{Duration, SystemTime};

use undaunted_redis::{Records, Store};

use crate::server::{Server, free_port, wait_until};

fn records(server: &Server) -> Records {
    Records::new(Store::new(&server.url()).unwrap().timeout(Duration::from_secs(30)))
}

fn set(records: &Records, name: &str, value: &[u8]) {
    records.update(name, |_, _| (Some(value.to_vec()), ())).unwrap();
}

#[test]
#[ignore = "needs redis-server"]
fn a_write_in_between_is_seen_and_kept() {
    let server = Server::start();
    let records = records(&server);
    let mut seen = Vec::new();
    let append = |value: Option<&[u8]>, _| {
        seen.push(value.map(<[u8]>::to_vec));
        match value {
            None => set(&records, "a", b""),
            Some(b"") => set(&records, "a", b"\xff"),
            Some(_) => {}
        }
        (Some([value.unwrap_or_default(), b"!"].concat()), ())
    };
    records.update("a", append).unwrap();
    assert_eq!(seen, [None, Some(vec![]), Some(vec![0xff])]);
    assert_eq!(records.read("a").unwrap().0.unwrap(), b"\xff!");
}

#[test]
#[ignore = "needs redis-server"]
fn an_update_renews_the_life_and_a_read_does_not() {
    let server = Server::start();
    let (records, key) = (records(&server), "undaunted:run:v1:{a}");
    let is_fresh = || server.query::<u64>(&["TTL", key]) > Records::LIFE.as_secs() - 100;
    set(&records, "a", b"1");
    assert!(is_fresh());

    server.query::<()>(&["EXPIRE", key, "1000"]);
    let (_, now) = records.read("a").unwrap();
    assert!(now.abs_diff(SystemTime::UNIX_EPOCH.elapsed().unwrap()) < Duration::from_secs(60));
    assert!(!is_fresh());
    records.update("a", |_, _| (None, ())).unwrap();
    assert!(is_fresh());

    assert_eq!([(); 2].map(|()| records.delete("a").unwrap()), [true, false]);
}

#[test]
#[ignore = "needs redis-server"]
fn names_come_back_as_they_were_given() {
    let server = Server::start();
    let records = records(&server);
    let names = ["*", "a b", "x", "{é}%41"];
    names.iter().for_each(|name| set(&records, name, b"1"));
    server.query::<()>(&["EVAL", "for i = 1, 5000 do redis.call('SET', i, i) end", "0"]);
    set(&Records::new(Store::new(&server.url()).unwrap().prefix("other")), "y", b"1");
    assert_eq!(Vec::from_iter(records.names().unwrap()), names);
}

#[test]
#[ignore = "needs redis-server"]
fn any_node_of_a_cluster_reaches_every_record() {
    let [(first, _), (second, bus)] = [("0", "8191"), ("8192", "16383")].map(|(low, high)| {
        let bus = free_port().to_string();
        let node = Server::with(&["--cluster-enabled", "yes", "--cluster-port", &bus]);
        node.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", low, high]);
        (node, bus)
    });
    first.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &second.port.to_string(), &bus]);
    let is_up = |node: &Server| node.query::<String>(&["CLUSTER", "INFO"]).contains("state:ok");
    wait_until("the cluster is up", || is_up(&first) && is_up(&second));

    let (records, names) = (records(&first), ["a", "b", "c", "d"]);
    names.iter().for_each(|name| set(&records, name, name.as_bytes()));
    assert_eq!([&first, &second].map(|node| node.query::<u32>(&["DBSIZE"])), [2, 2]);
    assert_eq!(Vec::from_iter(records.names().unwrap()), names);
    for name in names {
        assert_eq!(records.read(name).unwrap().0.unwrap(), name.as_bytes());
    }
}

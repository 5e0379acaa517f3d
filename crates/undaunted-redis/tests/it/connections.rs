//! Logins, TLS and clusters.

use undaunted::Policy;
use undaunted_redis::Store;

use crate::fleet::{shares_a_circuit, try_join};
use crate::server::{Server, free_port, wait_until};

fn refusal(store: &Store) -> String {
    let message = try_join(store, "api", Policy::guarded()).unwrap_err();
    assert!(!message.contains("hunter"), "{message}");
    message
}

fn login(server: &Server, login: &str) -> Store {
    Store::new(&format!("redis://{login}@127.0.0.1:{}", server.port)).unwrap()
}

#[test]
#[ignore = "needs redis-server"]
fn a_password_is_used_and_never_shown() {
    let server = Server::with(&["--requirepass", "hunter/2"]);
    shares_a_circuit(&login(&server, ":hunter%2F2"), "api");

    assert!(refusal(&login(&server, ":hunter3")).ends_with("refused the user name or password"));
    assert!(refusal(&Store::new(&server.url()).unwrap()).contains("needs a password"));
}

#[test]
#[ignore = "needs redis-server"]
fn a_server_that_quotes_the_login_leaks_nothing() {
    let server = Server::with(&["--rename-command", "HELLO", ""]);
    assert!(refusal(&login(&server, ":hunter2")).contains("version 6"));
}

#[test]
#[ignore = "needs redis-server"]
fn the_documented_permissions_are_enough() {
    let server = Server::start();
    let guide = include_str!("../../../../docs/fleet.md");
    let command = guide.lines().find(|line| line.starts_with("ACL SETUSER app")).unwrap();
    server.query::<()>(&command.replace("PASSWORD", "hunter2").split(' ').collect::<Vec<_>>());
    shares_a_circuit(&login(&server, "app:hunter2"), "api");

    for needed in ["time", "publish", "pubsub|numsub"] {
        server.query::<()>(&["ACL", "SETUSER", "app", &format!("-{needed}")]);
        refusal(&login(&server, "app:hunter2"));
        server.query::<()>(&["ACL", "SETUSER", "app", &format!("+{needed}")]);
    }
    server.query::<()>(&["ACL", "SETUSER", "app", "resetchannels"]);
    assert!(refusal(&login(&server, "app:hunter2")).contains("channel"));
}

#[cfg(feature = "rustls")]
#[test]
#[ignore = "needs redis-server"]
fn tls_checks_both_sides() {
    let [own, client] =
        ["127.0.0.1", "app"].map(|name| rcgen::generate_simple_self_signed([name.into()]).unwrap());
    let dir = tempfile::TempDir::new().unwrap();
    let file = |name: &str, pem: String| {
        std::fs::write(dir.path().join(name), pem).unwrap();
        dir.path().join(name).display().to_string()
    };
    let server = Server::with(&[
        "--port",
        "0",
        "--tls-port",
        "PORT",
        "--tls-cert-file",
        &file("cert", own.cert.pem()),
        "--tls-key-file",
        &file("key", own.signing_key.serialize_pem()),
        "--tls-ca-cert-file",
        &file("clients", client.cert.pem()),
        "--requirepass",
        "hunter2",
    ]);
    let bare = Store::new(&format!("rediss://:hunter2@127.0.0.1:{}", server.port)).unwrap();
    let trusting = |pem: String| bare.clone().ca_certificates(pem).unwrap();
    let known = |store: Store| {
        store.client_certificate(client.cert.pem(), client.signing_key.serialize_pem()).unwrap()
    };

    let as_saved = format!("\u{feff}{}", own.cert.pem().replace('\n', "\r\n"));
    shares_a_circuit(&known(trusting(as_saved)), "api");
    assert!(refusal(&known(trusting(client.cert.pem()))).contains("certificate"));
    refusal(&trusting(own.cert.pem()));

    assert!(bare.clone().ca_certificates("/etc/ssl/ca.pem").is_err());
    assert!(bare.clone().client_certificate(client.cert.pem(), "no key").is_err());
    assert!(Store::new(&server.url()).unwrap().ca_certificates(own.cert.pem()).is_err());
}

fn cluster_node() -> (Server, String) {
    let bus = free_port().to_string();
    (Server::with(&["--cluster-enabled", "yes", "--cluster-port", &bus]), bus)
}

fn is_up(node: &Server) -> bool {
    node.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
}

#[test]
#[ignore = "needs redis-server"]
fn a_circuit_fits_one_slot_of_a_cluster() {
    let (node, _) = cluster_node();
    node.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    wait_until("the cluster is up", || is_up(&node));
    shares_a_circuit(&Store::new(&node.url()).unwrap().prefix("a{b}"), "api");

    let slot = |key: &str| node.query::<u16>(&["CLUSTER", "KEYSLOT", key]);
    let keys: Vec<String> = node.query(&["KEYS", "*"]);
    assert_eq!(keys.iter().map(|key| slot(key)).collect::<Vec<_>>(), [slot("api")]);
}

#[test]
#[ignore = "needs redis-server"]
fn any_node_of_a_cluster_leads_to_the_right_one() {
    let [(owner, bus), (other, _)] = [cluster_node(), cluster_node()];
    owner.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    other.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &owner.port.to_string(), &bus]);
    wait_until("the cluster is up", || is_up(&owner) && is_up(&other));
    shares_a_circuit(&Store::new(&other.url()).unwrap(), "api");
}

use undaunted::Hedge;
use undaunted_http::{Client, ErrorKind, RequestBuilder};

use crate::server::*;
use crate::support::*;

fn hedging() -> Client {
    builder().policy(quick().max_attempts(1)).hedge(Hedge::after(ms(20))).build().unwrap()
}

#[tokio::test]
async fn a_slow_idempotent_request_is_overtaken_by_its_copy() {
    let requests: [fn(String) -> RequestBuilder; 3] = [
        |url| hedging().get(url),
        |url| hedging().post(url).body("query").idempotent(),
        |url| client().get(url).hedge(Hedge::after(ms(20))),
    ];
    for request in requests {
        for slow in [silence(End::Hang), ok("slow").cut_at(1).then(End::Hang)] {
            let server = Server::script([slow, ok("quick")]);
            assert_eq!(request(server.url("/")).send_text().await.unwrap(), "quick");
            assert_eq!(server.count(), 2);
        }
    }
}

#[tokio::test]
async fn writes_downloads_and_requests_that_opt_out_are_never_hedged() {
    let server = Server::script([silence(End::Hang)]);
    let start = |method: &str| {
        hedging().request(method.parse().unwrap(), server.url("/")).idle_timeout(ms(600))
    };
    let (plain, keyed, opted_out, download) = tokio::join!(
        start("POST").send(),
        start("POST").idempotency_key("k").send(),
        start("GET").hedge(None).send(),
        start("GET").download_into(Vec::new()),
    );
    for error in
        [plain.unwrap_err(), keyed.unwrap_err(), opted_out.unwrap_err(), download.unwrap_err()]
    {
        assert_eq!(error.kind(), ErrorKind::IdleTimeout);
    }
    assert_eq!(server.count(), 4);
}

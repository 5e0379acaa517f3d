use std::io::{BufReader, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use undaunted::Reason;
use undaunted_http::{Client, ErrorKind};

use crate::server::{ClosedPort, read_head};
use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Act {
    Answer,
    /// Closes the connection before the handshake.
    HangUp,
    /// Closes the connection in the body, with no `close_notify`.
    Cut,
    DemandCertificate,
}

struct Tls {
    url: String,
    certificate: CertificateDer<'static>,
    connections: Arc<AtomicUsize>,
    requests: Arc<AtomicUsize>,
}

impl Tls {
    /// Treats each connection as the next act says, and the rest as the last one does.
    fn script(name: &str, acts: &'static [Act]) -> Self {
        let made = rcgen::generate_simple_self_signed([name.into()]).unwrap();
        let certificate = made.cert.der().clone();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let mut roots = rustls::RootCertStore::empty();
        roots.add(certificate.clone()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = match acts {
            [Act::DemandCertificate] => {
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .build()
                    .unwrap()
            }
            _ => WebPkiClientVerifier::no_client_auth(),
        };
        let config = rustls::ServerConfig::builder_with_provider(provider);
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier);
        let config = Arc::new(config.with_single_cert(vec![certificate.clone()], key).unwrap());

        let listener = ClosedPort::new().listen();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        let [connections, requests] = [0, 0].map(|count| Arc::new(AtomicUsize::new(count)));
        let server =
            Self { url, certificate, connections: connections.clone(), requests: requests.clone() };
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let act = acts[connections.fetch_add(1, SeqCst).min(acts.len() - 1)];
                let session = rustls::ServerConnection::new(config.clone()).unwrap();
                let mut stream = rustls::StreamOwned::new(session, &socket);
                if act != Act::HangUp && read_head(&mut BufReader::new(&mut stream)).is_ok() {
                    requests.fetch_add(1, SeqCst);
                    let rest =
                        if act == Act::Cut { "\r\nab" } else { "content-length: 4\r\n\r\nabcd" };
                    let _ = write!(stream, "HTTP/1.1 200 X\r\n{rest}");
                }
                // A close with unread input would be a reset, which could overtake an alert.
                let _ = socket.shutdown(std::net::Shutdown::Write);
                std::thread::spawn(move || std::io::copy(&mut &socket, &mut std::io::sink()));
            }
        });
        server
    }

    fn trusting_client(&self) -> Client {
        let root = reqwest::Certificate::from_der(&self.certificate).unwrap();
        builder().reqwest(move |builder| builder.tls_certs_only([root.clone()])).build().unwrap()
    }

    fn counts(&self) -> (usize, usize) {
        (self.connections.load(SeqCst), self.requests.load(SeqCst))
    }
}

#[tokio::test]
async fn a_bad_certificate_gets_one_attempt() {
    let untrusted = Tls::script("127.0.0.1", &[Act::Answer]);
    let misnamed = Tls::script("other.invalid", &[Act::Answer]);
    let demanding = Tls::script("127.0.0.1", &[Act::DemandCertificate]);
    for (server, trusted) in
        [(&untrusted, &misnamed), (&misnamed, &misnamed), (&demanding, &demanding)]
    {
        let error = trusted.trusting_client().get(&server.url).send().await.unwrap_err();
        assert_eq!(
            (error.kind(), error.reason()),
            (ErrorKind::Certificate, Reason::Permanent),
            "{error}"
        );
        assert_eq!((server.counts(), error.may_have_applied()), ((1, 0), false));
    }
}

#[tokio::test]
async fn a_post_is_resent_after_a_broken_handshake() {
    let server = Tls::script("127.0.0.1", &[Act::HangUp, Act::Answer]);
    assert_eq!(server.trusting_client().post(&server.url).send_text().await.unwrap(), "abcd");
    assert_eq!(server.counts(), (2, 1));
}

#[tokio::test]
async fn a_body_that_ends_without_close_notify_is_retried() {
    let server = Tls::script("127.0.0.1", &[Act::Cut, Act::Answer]);
    assert_eq!(server.trusting_client().get(&server.url).send_text().await.unwrap(), "abcd");
    assert_eq!(server.counts(), (2, 2));
}

#[tokio::test]
async fn a_handshake_that_hangs_is_a_connect_timeout_and_proves_a_post_unsent() {
    let listener = ClosedPort::new().listen();
    let client = builder().connect_timeout(ms(30)).build().unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let error = client.post(url).send().await.unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (ErrorKind::ConnectTimeout, 3));
    assert!(error.to_string().contains("connect timeout") && !error.may_have_applied(), "{error}");
}

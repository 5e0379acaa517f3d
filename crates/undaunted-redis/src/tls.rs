//! Certificates for `rediss://`.

use redis::{Client, ClientTlsConfig, ConnectionAddr, RedisResult};

use crate::{Error, Store};

impl Store {
    /// Trusts the PEM certificates in `pem`, in place of the system's.
    pub fn ca_certificates(mut self, pem: impl Into<Vec<u8>>) -> Result<Self, Error> {
        self.certificates.root_cert = Some(has_certificate(pem.into())?);
        self.checked()
    }

    /// Shows the server this PEM certificate chain, which Redis asks for unless told not to.
    pub fn client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Result<Self, Error> {
        let (client_cert, client_key) = (has_certificate(chain.into())?, key.into());
        self.certificates.client_tls = Some(ClientTlsConfig { client_cert, client_key });
        self.checked()
    }

    fn checked(self) -> Result<Self, Error> {
        if !self.uses_tls() {
            return Err(Error::new("certificates need a URL that starts with rediss://"));
        }
        // The cause is left out, since it can quote a line of the private key.
        self.tls_client()
            .map_err(|_| Error::new("cannot read the certificate or its key as PEM"))?;
        Ok(self)
    }

    pub(crate) fn uses_tls(&self) -> bool {
        matches!(self.server.addr(), ConnectionAddr::TcpTls { .. })
    }

    pub(crate) fn tls_client(&self) -> RedisResult<Client> {
        // Left to choose, rustls panics in a program that is built with two providers.
        let _already_chosen = rustls::crypto::aws_lc_rs::default_provider().install_default();
        Client::build_with_tls(self.server.clone(), self.certificates.clone())
    }
}

/// Text with no certificate in it, such as a file's path, would otherwise pass as an empty list.
fn has_certificate(pem: Vec<u8>) -> Result<Vec<u8>, Error> {
    use rustls::pki_types::{CertificateDer, pem::PemObject};

    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
    let problem = |_| Error::new("found no PEM certificate; pass the file's contents");
    CertificateDer::from_pem_slice(pem).map(|_| pem.to_vec()).map_err(problem)
}

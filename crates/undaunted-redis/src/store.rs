//! Where the server is, and how to reach it.

use std::fmt;
use std::time::Duration;

use redis::{Client, Connection, ConnectionAddr, ConnectionInfo, RedisError, RedisResult};

use crate::Error;

/// A Redis or Valkey server, or any node of a cluster. Making one connects to nothing.
///
/// It prints as its host and port, never with a password.
///
/// ```
/// let store = undaunted_redis::Store::new("redis://app:secret@cache.internal/2")?;
/// assert_eq!(store.to_string(), "cache.internal:6379");
/// # Ok::<(), undaunted_redis::Error>(())
/// ```
#[derive(Clone)]
pub struct Store {
    pub(crate) server: ConnectionInfo,
    prefix: String,
    pub(crate) timeout: Duration,
    pub(crate) fleet: crate::fleet::Settings,
    #[cfg(feature = "rustls")]
    pub(crate) certificates: redis::TlsCertificates,
}

impl Store {
    /// Reads `redis://[user][:password]@host[:port][/database]`, or `rediss://…` for TLS.
    ///
    /// `valkey://`, `valkeys://` and `unix:///path` work too.
    pub fn new(url: &str) -> Result<Self, Error> {
        let url = url.trim_start_matches('\u{feff}').trim();
        let bad = |problem: &dyn fmt::Display| Error::new(format_args!("bad Redis URL: {problem}"));
        let Some(parsed) = redis::parse_redis_url(url) else {
            return Err(bad(&format_args!(
                "expected redis://[user:password@]host[:port][/database], or rediss:// for TLS; \
                 {ESCAPE_HINT}"
            )));
        };
        // Such a password ends the authority early, and its start would be taken for the host.
        let rest = [Some(parsed.path()), parsed.query(), parsed.fragment()];
        if parsed.has_host() && rest.into_iter().flatten().any(|part| part.contains('@')) {
            return Err(bad(&ESCAPE_HINT));
        }
        let server: ConnectionInfo = url.parse().map_err(|cause| bad(&cause))?;
        Ok(Self {
            server,
            prefix: "undaunted".into(),
            timeout: Duration::from_secs(2),
            fleet: crate::fleet::Settings::default(),
            #[cfg(feature = "rustls")]
            certificates: redis::TlsCertificates { client_tls: None, root_cert: None },
        })
    }

    /// Starts every key and channel with `prefix:`. The default is `undaunted`.
    #[must_use]
    pub fn prefix(self, prefix: &str) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Sets how long to wait for a connection, and for each answer. The default is 2 s.
    #[must_use]
    pub fn timeout(self, limit: Duration) -> Self {
        // A socket refuses a timeout of zero.
        Self { timeout: limit.max(Duration::from_millis(1)), ..self }
    }

    /// The key of the record `name`. `kind` ends with its format's version, as in `fleet:v1`.
    pub(crate) fn key(&self, kind: &str, name: &str) -> Result<String, Error> {
        crate::key::key(&self.prefix, kind, name)
    }

    pub(crate) fn client(&self) -> Result<Client, Error> {
        #[cfg(feature = "rustls")]
        if self.uses_tls() {
            return self.tls_client().map_err(|cause| Error::handshake(self, &cause));
        }
        Client::open(self.server.clone()).map_err(|cause| Error::handshake(self, &cause))
    }

    /// The cluster node that `error` points to, with the same login and settings.
    pub(crate) fn redirected(&self, error: &RedisError) -> Option<Self> {
        let (host, port) = error.redirect_node()?.0.rsplit_once(':')?;
        self.node(host, port.parse().ok()?)
    }

    /// Another node of the same cluster.
    pub(crate) fn node(&self, new_host: &str, new_port: u16) -> Option<Self> {
        let mut address = self.server.addr().clone();
        let (ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. }) =
            &mut address
        else {
            return None;
        };
        *port = new_port;
        // An empty host means the one that answered.
        if !new_host.is_empty() {
            *host = new_host.into();
        }
        Some(Self { server: self.server.clone().set_addr(address), ..self.clone() })
    }

    /// Runs `work` on a new blocking connection, and once more if a cluster points to another node.
    pub(crate) fn blocking<T>(
        &self,
        mut work: impl FnMut(&mut Connection) -> RedisResult<T>,
    ) -> Result<T, Error> {
        work(&mut self.connect()?).or_else(|cause| {
            let owner = self.redirected(&cause).ok_or_else(|| Error::command(self, &cause))?;
            work(&mut owner.connect()?).map_err(|cause| Error::command(&owner, &cause))
        })
    }

    fn connect(&self) -> Result<Connection, Error> {
        let connect = |client: Client| {
            let connection = client.get_connection_with_timeout(self.timeout)?;
            connection.set_read_timeout(Some(self.timeout))?;
            connection.set_write_timeout(Some(self.timeout))?;
            Ok(connection)
        };
        connect(self.client()?).map_err(|cause| Error::handshake(self, &cause))
    }
}

const ESCAPE_HINT: &str = "in a password, write / as %2F, ? as %3F and # as %23";

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server.addr().fmt(f)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("address", &self.to_string())
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}

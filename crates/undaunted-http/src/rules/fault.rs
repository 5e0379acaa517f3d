//! The ways in which an exchange can fail below the level of a status code.

use std::fmt;

use undaunted::Verdict;

/// Why an attempt got no response, or only part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// The name did not resolve, or the connection or its handshake failed.
    Connect,
    /// No connection was ready within the connect timeout.
    ConnectTimeout,
    /// The server's certificate was not accepted, or the server did not accept the client's.
    Certificate,
    /// An HTTP/2 server declined the stream before it looked at it: `REFUSED_STREAM`, or a
    /// stream above the last id of a graceful `GOAWAY`.
    Refused,
    /// The connection or stream broke before the response was whole.
    Interrupted,
    /// The request left, and a timeout ended the wait for the rest of the exchange.
    Timeout,
    /// Something that another attempt would meet again, such as an answer that is not HTTP.
    Other,
}

impl Fault {
    /// The verdict for a request that is safe to repeat. For any other request, ask
    /// [`Delivery::failed`](super::Delivery::failed).
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Connect | Self::Refused | Self::Interrupted => Verdict::transient(),
            Self::ConnectTimeout | Self::Timeout => Verdict::timed_out(),
            Self::Certificate | Self::Other => Verdict::permanent(),
        }
    }

    /// Whether this proves that the server did not act on the request.
    pub fn proves_unsent(self) -> bool {
        matches!(self, Self::Connect | Self::ConnectTimeout | Self::Certificate | Self::Refused)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Connect => "could not connect",
            Self::ConnectTimeout => "the connect timeout ran out",
            Self::Certificate => "a certificate was not accepted",
            Self::Refused => "the server refused the stream",
            Self::Interrupted => "the connection broke before the response was whole",
            Self::Timeout => "a timeout ran out before the response was whole",
            Self::Other => "the exchange failed",
        })
    }
}

#[cfg(feature = "hyper")]
mod from_error {
    use std::error::Error;
    use std::io;

    use super::Fault;

    type Cause<'a> = &'a (dyn Error + 'static);

    impl Fault {
        /// Reads an error of hyper, hyper-util's client, h2 or reqwest, however deeply it is
        /// wrapped. A bad certificate is told from other handshake failures with the `rustls`
        /// feature.
        #[cfg_attr(docsrs, doc(cfg(feature = "hyper")))]
        pub fn of(error: &(dyn Error + 'static)) -> Self {
            let any = |test: fn(Cause<'_>) -> bool| causes(error).any(test);
            if any(is_certificate) {
                Self::Certificate
            } else if any(is_connect) {
                if any(is_timeout) { Self::ConnectTimeout } else { Self::Connect }
            } else if any(is_timeout) {
                Self::Timeout
            } else if any(is_refusal) {
                Self::Refused
            } else if any(is_misuse) || !any(is_transport) {
                Self::Other
            } else {
                Self::Interrupted
            }
        }
    }

    /// `source()` alone would skip what an `io::Error` wraps and the I/O error inside h2's.
    fn causes(error: Cause<'_>) -> impl Iterator<Item = Cause<'_>> {
        std::iter::successors(Some(error), |&cause| {
            if let Some(io) = cause.downcast_ref::<io::Error>() {
                return Some(io.get_ref()?);
            }
            match cause.downcast_ref::<h2::Error>() {
                Some(h2) => Some(h2.get_io()?),
                None => cause.source(),
            }
        })
    }

    #[cfg(feature = "rustls")]
    fn is_certificate(cause: Cause<'_>) -> bool {
        use rustls::AlertDescription as Alert;
        matches!(
            cause.downcast_ref(),
            Some(
                rustls::Error::InvalidCertificate(_)
                    | rustls::Error::NoCertificatesPresented
                    | rustls::Error::AlertReceived(
                        Alert::BadCertificate
                            | Alert::CertificateExpired
                            | Alert::CertificateRequired
                            | Alert::CertificateRevoked
                            | Alert::CertificateUnknown
                            | Alert::UnknownCA
                            | Alert::UnsupportedCertificate
                    )
            )
        )
    }

    #[cfg(not(feature = "rustls"))]
    fn is_certificate(_: Cause<'_>) -> bool {
        false
    }

    fn is_connect(cause: Cause<'_>) -> bool {
        cause.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect)
    }

    fn is_timeout(cause: Cause<'_>) -> bool {
        #[cfg(feature = "client")]
        if cause.downcast_ref().is_some_and(reqwest::Error::is_timeout) {
            return true;
        }
        cause.downcast_ref().is_some_and(hyper::Error::is_timeout)
            || cause
                .downcast_ref::<io::Error>()
                .is_some_and(|e| e.kind() == io::ErrorKind::TimedOut)
    }

    /// RFC 9113, section 8.7. h2 hands a peer's `GOAWAY` only to the streams above its last id.
    fn is_refusal(cause: Cause<'_>) -> bool {
        cause.downcast_ref::<h2::Error>().filter(|h2| h2.is_remote()).is_some_and(|h2| {
            let refusal =
                if h2.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
            h2.reason() == Some(refusal)
        })
    }

    fn is_misuse(cause: Cause<'_>) -> bool {
        cause.downcast_ref::<hyper::Error>().is_some_and(|e| e.is_parse() || e.is_user())
    }

    fn is_transport(cause: Cause<'_>) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        cause.is::<hyper::Error>()
            || cause.is::<h2::Error>()
            || cause.downcast_ref::<io::Error>().is_some_and(|io| {
                matches!(
                    io.kind(),
                    BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof
                )
            })
    }
}

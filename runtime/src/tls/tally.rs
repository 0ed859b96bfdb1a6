//! How a port's handshakes and sessions have ended.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustls::{AlertDescription as Alert, Error, HandshakeKind};

/// Why TLS failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The peer spoke something else.
    NotTls,
    /// It has no version, cipher or application protocol in common with us.
    Incompatible,
    /// It refused our certificate.
    Certificate,
    /// It hung up during the handshake, ran out of time, or had to make way.
    Unfinished,
    /// It broke the protocol, or its bytes were changed on the way.
    Protocol,
}

impl Failure {
    /// In the order of the variants.
    pub(crate) const NAMES: [&str; 5] =
        ["not_tls", "incompatible", "certificate", "unfinished", "protocol"];
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        match error {
            Error::PeerIncompatible(_) | Error::NoApplicationProtocol => Self::Incompatible,
            Error::AlertReceived(
                Alert::BadCertificate
                | Alert::UnsupportedCertificate
                | Alert::CertificateRevoked
                | Alert::CertificateExpired
                | Alert::CertificateUnknown
                | Alert::UnknownCA
                | Alert::BadCertificateStatusResponse,
            ) => Self::Certificate,
            _ => Self::Protocol,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    full: AtomicU64,
    resumed: AtomicU64,
    failures: [AtomicU64; Failure::NAMES.len()],
}

impl Tally {
    pub(crate) fn succeeded(&self, kind: Option<HandshakeKind>) {
        let is_resumed = kind == Some(HandshakeKind::Resumed);
        if is_resumed { &self.resumed } else { &self.full }.fetch_add(1, Relaxed);
    }

    pub(crate) fn failed(&self, failure: Failure) {
        self.failures[failure as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn broke(&self, error: &Error) {
        tracing::debug!(%error, "TLS failed");
        self.failed(error.into());
    }

    /// Finished handshakes, by kind.
    pub(crate) fn handshakes(&self) -> [(&'static str, u64); 2] {
        [("full", self.full.load(Relaxed)), ("resumed", self.resumed.load(Relaxed))]
    }

    /// In the order of [`Failure::NAMES`].
    pub(crate) fn failures(&self) -> [u64; Failure::NAMES.len()] {
        self.failures.each_ref().map(|count| count.load(Relaxed))
    }
}

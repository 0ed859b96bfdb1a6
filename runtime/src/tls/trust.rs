//! Which certificates a client believes.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::files::{certificates, read, unusable};
use crate::Error;

/// Whom a client takes for its gateway at a `wss://` URL. Clients that share one also share its
/// session tickets.
#[derive(Clone, Debug)]
pub struct Trust(pub(crate) Arc<ClientConfig>);

impl Trust {
    /// The system's root certificates, or those that `SSL_CERT_FILE` or `SSL_CERT_DIR` names.
    pub fn system() -> Result<Self, rustls::Error> {
        let verifier = rustls_platform_verifier::Verifier::new(super::provider())?;
        Ok(Self::of(Arc::new(verifier)))
    }

    /// Only the certificates in this PEM file, which is read again for each handshake. Each is a
    /// private CA, or else the gateway's own, which is then taken whatever its names and dates.
    pub fn file(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let algorithms = super::provider().signature_verification_algorithms;
        let listed = Listed { path: path.into(), algorithms };
        listed.read()?;
        Ok(Self::of(Arc::new(listed)))
    }

    /// For a client of your own.
    pub fn config(&self) -> ClientConfig {
        (*self.0).clone()
    }

    fn of(verifier: Arc<dyn ServerCertVerifier>) -> Self {
        let mut config = ClientConfig::builder_with_provider(super::provider())
            .with_safe_default_protocol_versions()
            .expect("ring has ciphers for both versions")
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_no_client_auth();
        config.alpn_protocols = vec![super::HTTP_1.into()];
        Self(config.into())
    }
}

/// webpki alone refuses a self-signed certificate as `openssl req -x509` makes it, for being a CA's.
#[derive(Debug)]
struct Listed {
    path: PathBuf,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Listed {
    fn read(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        certificates(&read(&self.path)?).map_err(unusable(&self.path))
    }
}

impl ServerCertVerifier for Listed {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let listed = self.read().map_err(|error| rustls::Error::General(error.to_string()))?;
        if listed.contains(shown) {
            return Ok(ServerCertVerified::assertion());
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed);
        WebPkiServerVerifier::builder_with_provider(roots.into(), super::provider())
            .build()
            .or(Err(rustls::CertificateError::UnknownIssuer))?
            .verify_server_cert(shown, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, shown, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, shown, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

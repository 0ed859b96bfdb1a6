//! A CA of the tests' own, and clients that trust it: rustls's usual, buffered ones.

use std::fs;
use std::net::SocketAddr;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::support::*;

pub(crate) const CLIENT_PORT: &str = "tls = { cert = 'cert.pem', key = 'key.pem' }\n";
pub(crate) const API_PORT: &str = "api_tls = { cert = 'cert.pem', key = 'key.pem' }\n";

pub(crate) type Secured = StreamOwned<ClientConnection, Blocking>;

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

pub(crate) struct Issued {
    pub(crate) cert: String,
    pub(crate) key: String,
    pub(crate) der: CertificateDer<'static>,
}

impl Authority {
    pub(crate) fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(crate) fn pem(&self) -> String {
        self.0.pem()
    }

    pub(crate) fn issue(&self, name: &str) -> Issued {
        let key = KeyPair::generate().unwrap();
        let cert = CertificateParams::new([name.into()]).unwrap().signed_by(&key, &self.0).unwrap();
        Issued { cert: cert.pem(), key: key.serialize_pem(), der: cert.der().clone() }
    }

    /// A home with this `config`, a certificate for 127.0.0.1, and ours as `ca.pem`.
    pub(crate) fn home(&self, config: &str) -> Home {
        let home = Home::new(config);
        self.issue("127.0.0.1").install(&home);
        fs::write(home.path("ca.pem"), self.pem()).unwrap();
        home
    }

    pub(crate) fn client(&self, version: &'static rustls::SupportedProtocolVersion) -> Dialer {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        #[allow(deprecated, reason = "it is the provider that is built")]
        let usual = rustls::crypto::ring::default_provider();
        // As browsers offer them.
        let kx_groups = vec![X25519, SECP256R1, SECP384R1];
        let provider = CryptoProvider { kx_groups, ..usual }.into();
        let config =
            ClientConfig::builder_with_provider(provider).with_protocol_versions(&[version]);
        Dialer(config.unwrap().with_root_certificates(roots).with_no_client_auth().into())
    }
}

impl Issued {
    pub(crate) fn install(&self, home: &Home) {
        fs::write(home.path("cert.pem"), &self.cert).unwrap();
        fs::write(home.path("key.pem"), &self.key).unwrap();
    }
}

/// Its connections share their session tickets.
pub(crate) struct Dialer(pub(crate) Arc<ClientConfig>);

impl Dialer {
    /// The handshake happens at the first read or write.
    pub(crate) fn over(&self, stream: Blocking) -> Secured {
        let conn = ClientConnection::new(self.0.clone(), "127.0.0.1".try_into().unwrap());
        StreamOwned::new(conn.unwrap(), stream)
    }

    pub(crate) fn dial(&self, address: SocketAddr) -> Secured {
        self.over(dial(address))
    }

    pub(crate) fn user(&self, server: &Server, name: &str) -> Conn<Secured> {
        session(self.dial(server.address), name)
    }
}

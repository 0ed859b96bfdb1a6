//! A port's TLS settings, and the certificate that it shows now.
//!
//! A certificate is used only in a handshake, so a new one touches no open connection. Session
//! tickets are sealed with keys of this process, which all shards share and which outlast a reload.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use rustls::crypto::ring::Ticketer;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{NamedGroup, ServerConfig};

use super::files::{Identity, TlsFiles, unusable};
use super::tally::Tally;
use crate::Error;

/// Ends TLS for one port.
#[derive(Debug)]
pub struct Acceptor {
    files: TlsFiles,
    current: Arc<Current>,
    pub(crate) config: Arc<ServerConfig>,
    pub(crate) tally: Tally,
}

#[derive(Debug)]
struct Current(Mutex<Shown>);

#[derive(Clone, Debug)]
struct Shown {
    certified: Arc<CertifiedKey>,
    expires: SystemTime,
    /// What was last found wrong with the files.
    trouble: Option<String>,
}

impl Acceptor {
    /// How often to [`reload`](Self::reload). Reading the files sees every way of replacing them,
    /// Kubernetes' swap of a linked directory among them.
    pub const RELOAD_PERIOD: Duration = Duration::from_secs(1);

    /// Fails unless each of the files can be used. An OCSP response that has expired or is about
    /// another certificate is only left out, so that it cannot prevent a restart.
    pub fn new(files: TlsFiles) -> Result<Self, Error> {
        let Identity { certified, expires } = files.identity()?;
        files.response()?;
        let shown = Shown { certified: certified.into(), expires, trouble: None };
        let current = Arc::new(Current(Mutex::new(shown)));
        // rustls would pick P-384 whenever it is offered. Browsers offer it but send no share of it,
        // so each would need another round trip, and we most of a millisecond.
        let mut provider = Arc::unwrap_or_clone(super::provider());
        provider.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("ring has ciphers for both versions")
            .with_no_client_auth()
            .with_cert_resolver(current.clone());
        config.ticketer = Ticketer::new().expect("the operating system has randomness");
        config.alpn_protocols = vec![super::HTTP_1.into()];
        let acceptor = Self { files, current, config: config.into(), tally: Tally::default() };
        acceptor.reload();
        Ok(acceptor)
    }

    /// Takes what the files hold now, and says whether that is a new certificate. What cannot be used,
    /// such as a certificate whose key is yet to be written, leaves things as they are.
    pub fn reload(&self) -> bool {
        let (old, now, mut troubles) = (self.current.lock().clone(), SystemTime::now(), Vec::new());
        let mut new = self.files.identity().unwrap_or_else(|error| {
            troubles.push(error);
            Identity { certified: (*old.certified).clone(), expires: old.expires }
        });
        let response = self.files.response().unwrap_or_else(|error| {
            troubles.push(error);
            None
        });
        if let Some((response, path)) = response.as_ref().zip(self.files.ocsp.as_ref()) {
            troubles.extend(new.objection_to(response, now).map(|it| unusable(path)(it.into())));
        }
        let mut responses = response.into_iter().chain(old.certified.ocsp.clone());
        new.certified.ocsp = responses.find(|response| new.objection_to(response, now).is_none());
        if new.expires <= now {
            troubles.push(unusable(&self.files.cert)("the certificate has expired".into()));
        }

        let trouble = troubles.into_iter().next().map(|it| format!("{:#}", anyhow::Error::new(it)));
        if let Some(trouble) = trouble.as_ref().filter(|_| trouble != old.trouble) {
            tracing::warn!(trouble, "serving TLS with the best that has been read");
        }
        let is_new = new.certified.cert != old.certified.cert;
        if is_new {
            let expires = humantime::format_rfc3339_seconds(new.expires);
            tracing::info!(file = %self.files.cert.display(), %expires, "took a new certificate");
        }
        *self.current.lock() =
            Shown { certified: new.certified.into(), expires: new.expires, trouble };
        is_new
    }

    /// The certificate that is shown now, in DER.
    pub(crate) fn certificate(&self) -> Vec<u8> {
        self.current.lock().certified.cert[0].to_vec()
    }

    /// How many handshakes have finished: `full` ones, and `resumed` ones.
    pub fn handshakes(&self) -> [(&'static str, u64); 2] {
        self.tally.handshakes()
    }

    /// How often TLS has failed, by cause.
    pub fn failures(&self) -> impl Iterator<Item = (&'static str, u64)> {
        super::Failure::NAMES.into_iter().zip(self.tally.failures())
    }

    /// When the certificate that is shown now expires.
    pub fn expires(&self) -> SystemTime {
        self.current.lock().expires
    }

    /// Whether the last reload found a file that cannot be used.
    pub fn is_troubled(&self) -> bool {
        self.current.lock().trouble.is_some()
    }
}

impl Current {
    fn lock(&self) -> MutexGuard<'_, Shown> {
        self.0.lock().expect("nothing panics while it holds the certificate")
    }
}

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.lock().certified.clone())
    }
}

//! A port's certificate, key and OCSP response, as they are on disk.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::der::{Certificate, Statuses};
use crate::Error;

/// The files that give a port TLS. The gateway watches them, and takes changes as it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsFiles {
    /// The certificate and then its intermediates, in PEM.
    pub cert: PathBuf,
    /// Its private key, in PEM and with no passphrase. It may be the same file.
    pub key: PathBuf,
    /// An OCSP response to staple, in DER.
    pub ocsp: Option<PathBuf>,
}

/// A chain with its key.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub(super) certified: CertifiedKey,
    pub(super) expires: SystemTime,
}

impl TlsFiles {
    /// What `cert` and `key` hold now, with nothing stapled.
    pub(super) fn identity(&self) -> Result<Identity, Error> {
        let chain = certificates(&read(&self.cert)?).map_err(unusable(&self.cert))?;
        let leaf = Certificate::parse(&chain[0]);
        let leaf = leaf.ok_or_else(|| unusable(&self.cert)("its certificate is damaged".into()))?;
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?).map_err(|_| {
            unusable(&self.key)("it has no private key in PEM, or one with a passphrase".into())
        })?;
        let certified =
            CertifiedKey::from_der(chain, key, &super::provider()).map_err(|cause| {
                unusable(&self.key)(match cause {
                    rustls::Error::InconsistentKeys(_) => {
                        format!(
                            "it is not the key of the first certificate in {}",
                            self.cert.display()
                        )
                    }
                    rustls::Error::General(_) => {
                        "the key is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519".into()
                    }
                    other => format!("with {}: {other}", self.cert.display()),
                })
            })?;
        Ok(Identity { certified, expires: leaf.expires })
    }

    /// What `ocsp` holds now.
    pub(super) fn response(&self) -> Result<Option<Vec<u8>>, Error> {
        let Some(path) = &self.ocsp else { return Ok(None) };
        let response = std::fs::read(path).map_err(cannot_read(path))?;
        match Statuses::parse(&response) {
            Some(_) => Ok(Some(response)),
            None => Err(unusable(path)("it is not a successful OCSP response in DER".into())),
        }
    }
}

impl Identity {
    /// Why a [`response`](TlsFiles::response) must not be stapled, if so.
    pub(super) fn objection_to(&self, response: &[u8], now: SystemTime) -> Option<&'static str> {
        Statuses::parse(response)?.objection(&Certificate::parse(&self.certified.cert[0])?, now)
    }
}

/// The certificates in PEM text: at least one.
pub(super) fn certificates(text: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let all = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, pem::Error>>();
    match all {
        Ok(all) if all.is_empty() => Err("it has no `-----BEGIN CERTIFICATE-----` line".into()),
        Ok(all) => Ok(all),
        Err(_) => Err("its PEM is damaged or cut short".into()),
    }
}

/// PEM text, without the byte order marks and indentation that editors and pasting leave in it.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let bytes = std::fs::read(path).map_err(cannot_read(path))?;
    let text = String::from_utf8_lossy(&bytes).replace('\u{feff}', "");
    // Joining files that have no final line end puts two boundaries on one line.
    let text = text.replace("----------", "-----\n-----");
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect::<String>().into())
}

fn cannot_read(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    Error::io(format!("read {}", path.display()))
}

pub(super) fn unusable(path: &Path) -> impl FnOnce(String) -> Error {
    |msg| Error::Tls { path: path.into(), msg }
}

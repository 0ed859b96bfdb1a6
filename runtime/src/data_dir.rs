//! The data directory: its lock, its database, and the small files that the other commands read.

use std::fmt;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use moorline_core::token::Key;
use subtle::ConstantTimeEq;

use crate::{Error, os};

const SECRET: &str = "secret";
const API_KEY: &str = "api-key";
const URL: &str = "url";
const CERTIFICATE: &str = "certificate.pem";

/// Text that `Debug` does not show.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    /// The text.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// What opens the HTTP API.
#[derive(Clone, Debug)]
pub(crate) struct ApiKeys {
    pub current: Secret,
    old: Option<Secret>,
}

impl ApiKeys {
    pub(crate) fn matches(&self, offered: &[u8]) -> bool {
        let mut keys = std::iter::once(&self.current).chain(&self.old);
        keys.any(|key| key.0.as_bytes().ct_eq(offered).into())
    }
}

/// Held while a gateway uses the directory. The system lets go of it however the process ends.
#[derive(Debug)]
pub(crate) struct Lock(OwnedFd);

/// A copy of its descriptor holds the same lock, in any process.
impl AsFd for Lock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl From<OwnedFd> for Lock {
    fn from(copy: OwnedFd) -> Self {
        Self(copy)
    }
}

/// A data directory, which need not exist.
#[derive(Clone, Copy, Debug)]
pub struct DataDir<'a>(&'a Path);

impl<'a> DataDir<'a> {
    /// The directory at `path`.
    pub fn new(path: &'a Path) -> Self {
        Self(path)
    }

    /// The key of the `given` secret, or else of the one that a gateway made here.
    pub fn secret(self, given: Option<Secret>) -> Result<Key, Error> {
        let secret = match given {
            Some(given) => given,
            None => self.read(SECRET)?.ok_or_else(|| Error::NoSecret(self.0.into()))?.into(),
        };
        Ok(Key::new(secret.0.as_bytes())?)
    }

    /// The client URL of the gateway that last started here.
    pub fn url(self) -> Result<Option<String>, Error> {
        self.read(URL)
    }

    /// Where a gateway with TLS keeps a copy of the certificate that its client port shows.
    pub fn certificate_file(self) -> PathBuf {
        self.0.join(CERTIFICATE)
    }

    /// Where a gateway keeps the API key that it made.
    pub fn api_key_file(self) -> PathBuf {
        self.0.join(API_KEY)
    }

    /// Creates the directory if need be, for its owner alone, and takes it.
    pub(crate) fn lock(self) -> Result<Lock, Error> {
        let failed = || Error::io(format!("use the data directory {}", self.0.display()));
        let file = self.create().map_err(failed())?;
        match file.try_lock() {
            Ok(()) => Ok(Lock(file.into())),
            Err(TryLockError::WouldBlock) => Err(Error::Locked(self.0.into())),
            Err(TryLockError::Error(error)) => Err(failed()(error)),
        }
    }

    /// Gives the lock's file.
    fn create(self) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.0)?;
        let touch = |path| OpenOptions::new().append(true).create(true).mode(0o600).open(path);
        // SQLite would make it readable by all, and gives its other files the same mode.
        if !self.database().exists() {
            touch(self.database())?;
            // A power cut must not take the new directory, and the first commits with it.
            for dir in self.0.canonicalize()?.ancestors().take(2) {
                File::open(dir)?.sync_all()?;
            }
        }
        touch(self.0.join("lock"))
    }

    /// The store.
    pub fn database(self) -> PathBuf {
        self.0.join("moorline.db")
    }

    pub(crate) fn secret_or_new(
        self,
        given: Option<Secret>,
        old: Option<Secret>,
    ) -> Result<Key, Error> {
        let key = self.secret(Some(self.kept_or_new(SECRET, given)?))?;
        let old = old.map(|old| self.secret(Some(old))).transpose();
        Ok(old.map_err(|cause| Error::Old(cause.into()))?.into_iter().fold(key, Key::with_old))
    }

    pub(crate) fn api_keys_or_new(
        self,
        given: Option<Secret>,
        old: Option<Secret>,
    ) -> Result<ApiKeys, Error> {
        let usable = |key: Secret| {
            let is_usable =
                !key.0.is_empty() && key.0.trim() == key.0 && !key.0.contains(char::is_control);
            if is_usable { Ok(key) } else { Err(Error::ApiKey) }
        };
        Ok(ApiKeys {
            current: usable(self.kept_or_new(API_KEY, given)?)?,
            old: old.map(usable).transpose().map_err(|cause| Error::Old(cause.into()))?,
        })
    }

    pub(crate) fn save_url(self, url: &str) -> Result<(), Error> {
        self.write(URL, url)
    }

    pub(crate) fn save_certificate(self, der: &[u8]) -> Result<(), Error> {
        let lines: String = der.chunks(48).map(|line| STANDARD.encode(line) + "\n").collect();
        let pem = format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n");
        self.write(CERTIFICATE, &pem)
    }

    fn kept_or_new(self, name: &str, given: Option<Secret>) -> Result<Secret, Error> {
        if let Some(given) = given {
            return Ok(given);
        }
        if let Some(kept) = self.read(name)? {
            return Ok(kept.into());
        }
        let new = os::random_text::<32>();
        self.write(name, &new).map(|()| new.into())
    }

    /// An editor's byte order mark and final newline are not part of the text.
    fn read(self, name: &str) -> Result<Option<String>, Error> {
        let path = self.0.join(name);
        match fs::read_to_string(&path) {
            Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').trim().into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io(format!("read {}", path.display()))(error)),
        }
    }

    /// Whole or not at all, with mode 0600.
    fn write(self, name: &str, text: &str) -> Result<(), Error> {
        let path = self.0.join(name);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(self.0)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(self.0)?.sync_all()
        };
        write().map_err(Error::io(format!("write {}", path.display())))
    }
}

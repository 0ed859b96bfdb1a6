//! The two ports' TLS: loading it, keeping it current, and its figures.

use std::path::PathBuf;
use std::sync::Arc;

use crate::tls::Acceptor;
use crate::{DataDir, Error, Settings};

#[derive(Clone, Debug)]
pub(super) struct Secure {
    pub(super) clients: Option<Arc<Acceptor>>,
    pub(super) api: Option<Arc<Acceptor>>,
    data_dir: PathBuf,
}

impl Secure {
    pub(super) fn load(settings: &Settings) -> Result<Self, Error> {
        let load = |files: &Option<_>| files.clone().map(|it| Acceptor::new(it).map(Arc::new));
        Ok(Self {
            clients: load(&settings.tls).transpose()?,
            api: load(&settings.api_tls).transpose()?,
            data_dir: settings.data_dir.clone(),
        })
    }

    /// The ports that have TLS, by their names in metrics.
    pub(super) fn ports(&self) -> impl Iterator<Item = (&'static str, &Acceptor)> {
        let both = [("clients", &self.clients), ("api", &self.api)];
        both.into_iter().filter_map(|(name, tls)| Some((name, tls.as_deref()?)))
    }

    /// Lets the commands on this machine know the gateway by its certificate, whose names are not
    /// those of the address that they connect to.
    pub(super) fn save_certificate(&self) -> Result<(), Error> {
        let dir = DataDir::new(&self.data_dir);
        self.clients.iter().try_for_each(|tls| dir.save_certificate(&tls.certificate()))
    }

    /// It reads files, so it needs a thread of its own.
    pub(super) async fn keep_current(self) {
        let mut is_unsaved = false;
        loop {
            tokio::time::sleep(Acceptor::RELOAD_PERIOD).await;
            let is_new = self.ports().filter(|(_, tls)| tls.reload()).count() > 0;
            if is_new || is_unsaved {
                let saved = self.save_certificate();
                is_unsaved = saved.is_err();
                if is_new && let Err(error) = saved {
                    tracing::warn!(%error, "`pub` and `sub` do not know the new certificate yet");
                }
            }
        }
    }
}

//! A server that a workload starts for itself, and the fleets that it puts on it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Result;

use crate::measure::Process;
use crate::net::Fleet;
use crate::protocol::Moorline;
use crate::target::{self, Target};

/// What such a workload is given besides its own options.
pub(crate) struct Setup<'a> {
    pub(crate) server: &'a target::Options,
    pub(crate) timeout: Duration,
    pub(crate) interrupted: &'a Arc<AtomicBool>,
}

/// The server, and what it takes to put clients on it.
pub(super) struct Site {
    pub(super) target: Target,
    pub(super) timeout: Duration,
    interrupted: Arc<AtomicBool>,
}

impl Setup<'_> {
    /// Starts a server with this `config` as the text of its file, and stops it after `work`. If
    /// that fails, the end of the server's log is shown.
    pub(super) fn with_server<T>(
        &self,
        config: &str,
        work: impl FnOnce(&mut Site) -> Result<T>,
    ) -> Result<T> {
        let target = Target::start(self.server, self.timeout, config)?;
        let mut site =
            Site { target, timeout: self.timeout, interrupted: self.interrupted.clone() };
        work(&mut site).inspect_err(|_| site.target.show_log())
    }
}

impl Site {
    pub(super) fn server(&self) -> Process {
        self.target.process.expect("it was started here")
    }

    /// A fleet whose users and channels no other has.
    pub(super) fn fleet(&self) -> Result<Fleet<Moorline>> {
        self.fleet_with(Moorline::new(self.target.key.clone())?)
    }

    /// A fleet with the users and channels that `protocol` names.
    pub(super) fn fleet_with(&self, protocol: Moorline) -> Result<Fleet<Moorline>> {
        Fleet::new(self.target.endpoint.clone(), protocol, self.timeout, self.interrupted.clone())
    }
}

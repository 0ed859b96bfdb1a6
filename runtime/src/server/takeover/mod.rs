//! A live takeover: a new process inherits the listeners, the connections and the lock.
//!
//! Until the old process says `Commit`, the new one only reads: it accepts nobody, sends no client
//! a byte and writes nothing to the store. So whenever and however it fails, the old one has
//! nothing to undo. After `Commit` the old one touches none of it again.

mod line;
mod new;
mod old;

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

pub(super) use new::Predecessor;
pub(super) use old::Incumbent;

use super::gate::Gate;

/// The socket's name in the data directory.
pub(super) const SOCKET: &str = "takeover.sock";

/// All that begins new work. A process opens them once everything is its own.
#[derive(Clone, Debug)]
pub(super) struct Gates {
    pub clients: Gate,
    pub api: Gate,
    pub webhooks: Gate,
    pub takeovers: Gate,
}

impl Gates {
    pub(super) fn closed() -> Self {
        Self {
            clients: Gate::closed(),
            api: Gate::closed(),
            webhooks: Gate::closed(),
            takeovers: Gate::closed(),
        }
    }

    pub(super) fn open(&self) {
        [&self.clients, &self.api, &self.webhooks, &self.takeovers]
            .into_iter()
            .for_each(Gate::open);
    }
}

/// Listens for successors in `dir`, which the caller has locked. Without the socket, which some
/// file systems cannot hold, a gateway still serves.
pub(super) fn listen(dir: &Path) -> Option<UnixListener> {
    let bind = |path: &Path| {
        _ = fs::remove_file(path);
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| listener)
    };
    let warn =
        |error: &_| tracing::warn!(%error, "cannot make {SOCKET}, so `--takeover` will not work");
    at_socket(dir, bind).inspect_err(warn).ok()
}

/// A socket's path may have 107 bytes, so the directory is named by a descriptor.
fn at_socket<T>(dir: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let dir = File::open(dir)?;
    act(Path::new(&format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd())))
}

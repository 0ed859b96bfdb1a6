//! The servers that are compared, and how each is started.

use std::env;
use std::fmt::{self, Display, Formatter};
use std::path::{Path, absolute};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Server {
    /// Always run
    Moorline,
    /// Only the system calls that no server can do without
    Floor,
    /// Bun's WebSocket server, which stores and parses nothing
    Bun,
    /// Core NATS, for connections and fan-out
    Nats,
    /// NATS with a stream on disk, and an id on each message so that a retry is stored once
    Jetstream,
    /// The same without the ids
    JetstreamNoIds,
    /// Centrifugo's engine with recovery on, in memory
    Centrifuge,
    /// Socket.IO with recovery on, in memory
    SocketIo,
}

impl Server {
    /// What `install` puts in the peers' directory for it.
    fn installed(self) -> Option<&'static str> {
        match self {
            Self::Moorline | Self::Floor => None,
            Self::Bun => Some("node_modules/.bin/bun"),
            Self::Nats | Self::Jetstream | Self::JetstreamNoIds => Some("bin/nats-server"),
            Self::Centrifuge => Some("bin/centrifuge"),
            Self::SocketIo => Some("node_modules/socket.io"),
        }
    }

    pub(super) fn check_installed(self, peers: &Path) -> Result<()> {
        ensure!(
            self.installed().is_none_or(|file| peers.join(file).exists()),
            "{self} is not installed in {}: run benches/peers/install, give --peer-dir, or leave it \
             out of --peers",
            peers.display()
        );
        Ok(())
    }

    /// The command that starts a peer which may keep its `data` there.
    pub(super) fn command(self, peers: &Path, data: &Path, is_crowd: bool) -> Result<Command> {
        let mut command = Command::new(match self.installed() {
            _ if self == Self::SocketIo => "node".into(),
            Some(program) => absolute(peers.join(program))?,
            None => env::current_exe()?,
        });
        let (crowd, nats) = (is_crowd.then_some("--crowd"), peers.join("nats/nats.conf"));
        match self {
            Self::Moorline => unreachable!("it is no peer"),
            Self::Floor => command.arg("floor").args(crowd),
            Self::Bun => command.arg(peers.join("bun.mjs")).args(crowd),
            Self::Nats => command.arg("--config").arg(nats),
            Self::Jetstream | Self::JetstreamNoIds => {
                command.arg("--config").arg(nats).args(["--jetstream", "--store_dir"]).arg(data)
            }
            Self::Centrifuge => command.args(crowd),
            Self::SocketIo => command.arg("--expose-gc").arg(peers.join("socket-io.mjs")),
        };
        command.env("NODE_ENV", "production");
        Ok(command)
    }

    /// Whether SIGUSR2 makes it collect its garbage.
    pub(super) fn collects(self) -> bool {
        matches!(self, Self::Bun | Self::Centrifuge | Self::SocketIo)
    }
}

impl Display for Server {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Moorline => "Moorline",
            Self::Floor => "the floor",
            Self::Bun => "Bun",
            Self::Nats => "NATS",
            Self::Jetstream => "JetStream",
            Self::JetstreamNoIds => "JetStream, no ids",
            Self::Centrifuge => "centrifuge",
            Self::SocketIo => "Socket.IO",
        })
    }
}

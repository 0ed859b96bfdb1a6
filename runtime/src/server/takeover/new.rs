//! The side of the process that takes over.

use std::io;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use moorline_core::gateway::handover::Terms;

use super::super::accept::Lobby;
use super::line::{self, Frame, Line, Message, PROTOCOL};
use crate::Error;
use crate::data_dir::Lock;
use crate::shard::Handle;
use crate::tls::Acceptor;

/// For the whole takeover, and for another that is ahead of it. The old process keeps stricter times.
const PATIENCE: Duration = Duration::from_secs(30);

/// A running gateway that has agreed to hand over.
pub(in crate::server) struct Predecessor {
    line: Line,
    /// For clients, and for the API.
    pub listeners: [TcpListener; 2],
    successors: UnixListener,
    adoptions: Vec<mpsc::Receiver<io::Result<()>>>,
}

impl Predecessor {
    /// The gateway that runs in `dir`, if one does.
    pub(in crate::server) fn find(dir: &Path, terms: Terms) -> Result<Option<Self>, Error> {
        use io::ErrorKind::{ConnectionRefused, NotFound};

        let mut line = match super::at_socket(dir, |path| UnixStream::connect(path)) {
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused) => return Ok(None),
            stream => Line::new(stream.map_err(Error::io("reach the running gateway"))?, PATIENCE),
        };
        let most = terms.sockets;
        // A refusal may come before it has been read, and says more than the failed write.
        _ = line.say(&Message::Hello { protocol: PROTOCOL, terms }, &[]);
        let Frame { message, descriptors, .. } = hear(&mut line)?;
        let (&Message::Offer { connections }, Ok([clients, api, successors])) =
            (&message, <[OwnedFd; 3]>::try_from(descriptors))
        else {
            return Err(failed(line::out_of_turn(&message)));
        };
        // Each doubling of the table of descriptors waits for every core, once there are threads.
        _ = rustix::io::fcntl_dupfd_cloexec(&clients, (connections + 1024).min(most) as i32);
        Ok(Some(Self {
            line,
            listeners: [clients.into(), api.into()],
            successors: successors.into(),
            adoptions: Vec::new(),
        }))
    }

    /// Has it pause, and deals its connections out. When this returns, it has left the store alone.
    pub(in crate::server) fn receive(
        &mut self,
        shards: &[Handle],
        tls: Option<&Arc<Acceptor>>,
        api: &Lobby,
    ) -> Result<(), Error> {
        _ = self.line.say(&Message::Go, &[]);
        loop {
            let Frame { message, parcel, descriptors } = hear(&mut self.line)?;
            match message {
                Message::Parcel => {
                    let shard = &shards[self.adoptions.len() % shards.len()];
                    self.adoptions.push(shard.adopt(parcel, descriptors, tls.cloned()));
                }
                Message::Api => descriptors.into_iter().for_each(|stream| api.add(stream.into())),
                Message::End => return Ok(()),
                other => return Err(failed(line::out_of_turn(&other))),
            }
        }
    }

    /// Says that it is ready, and gives the lock and the listener for its own successors.
    pub(in crate::server) fn confirm(mut self) -> Result<(Lock, UnixListener), Error> {
        for adoption in self.adoptions {
            adoption.recv().map_err(io::Error::other).flatten().map_err(failed)?;
        }
        _ = self.line.say(&Message::Ready, &[]);
        let mut frame = hear(&mut self.line)?;
        match (&frame.message, frame.descriptors.pop()) {
            (Message::Commit, Some(lock)) => Ok((lock.into(), self.successors)),
            (other, _) => Err(failed(line::out_of_turn(other))),
        }
    }
}

fn hear(line: &mut Line) -> Result<Frame, Error> {
    match line.receive().map_err(failed)? {
        Frame { message: Message::Refused { reason }, .. } => Err(Error::Takeover(reason)),
        frame => Ok(frame),
    }
}

fn failed(error: io::Error) -> Error {
    if line::is_hangup(&error) {
        Error::Deserted
    } else {
        Error::Takeover(line::explain(&error, "old"))
    }
}

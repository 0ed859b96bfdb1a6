//! Sessions that resume, as fast as the server takes them.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;

use super::broadcast::{Broadcast, CHANNEL, Schedule};
use super::session::{self, CONNECT_TIME, WINDOW};
use crate::cli;
use crate::measure::{Cost, Meter, Nanos, Process};
use crate::net::{Clients, Fleet, Next, Step, unexpected};
use crate::payload::Payload;
use crate::protocol::{Client, Event, Protocol, Request};

/// The size of the one message that every client misses.
pub(super) const MISSED_SIZE: usize = 128;

#[derive(Debug, Args, Serialize)]
#[group(skip)]
pub(crate) struct Options {
    /// Sessions to resume. Generator and server each need an open file for every one
    #[arg(long, value_name = "N", default_value_t = 19_000, value_parser = cli::count())]
    pub(crate) connections: usize,
}

pub(crate) fn run(
    options: &Options,
    fleet: &mut Fleet<impl Protocol>,
    server: Option<Process>,
) -> Result<Cost> {
    let count = options.connections;
    let publisher = session::join(fleet, 1, |_| Vec::new())?.start;
    let clients = session::join(fleet, count, session::two_channels)?;
    session::cut(fleet, clients.clone())?;
    server.map(Process::settle).transpose()?;
    let once = Schedule::Bursts { size: 1, span: Duration::ZERO };
    let mut unheard = Broadcast::new(publisher, 0..0, MISSED_SIZE, once);
    fleet.run("publishing", Duration::ZERO, &mut unheard)?;

    let meter = Meter::start(server)?;
    let mut step = Resume { clients, returns: Vec::new(), welcomed: Vec::new(), back: 0 };
    fleet.run("resuming", CONNECT_TIME * count as u32, &mut step)?;
    meter.finish(count as u64)
}

/// How far a client that was welcomed back has come.
#[derive(Clone, Copy, Default)]
pub(super) struct Return {
    subscriptions: u8,
    has_message: bool,
}

impl Return {
    /// Asks for the client's two channels again.
    pub(super) fn subscribe(client: Client, clients: &mut Clients<impl Protocol>) {
        for channel in session::two_channels(client) {
            clients.send(client, Request::Subscribe { channel, from_start: true });
        }
    }

    /// Takes an event, and tells whether the client now has its channels and the missed message.
    pub(super) fn hear(&mut self, event: Event<'_>, text: &str) -> Result<bool> {
        match event {
            Event::Subscribed { .. } if self.subscriptions < 2 => self.subscriptions += 1,
            Event::Message { channel: CHANNEL, offset: 1, data, .. } if !self.has_message => {
                ensure!(Payload::new(MISSED_SIZE).stamp_of(data)? == 1, "another message came");
                self.has_message = true;
            }
            _ => unexpected(event, text)?,
        }
        Ok(self.subscriptions == 2 && self.has_message)
    }
}

struct Resume {
    clients: Range<Client>,
    /// For each client that has dialled.
    returns: Vec<Return>,
    /// Those who have yet to ask for their subscriptions.
    welcomed: Vec<Client>,
    back: usize,
}

impl Step for Resume {
    fn act(&mut self, _: Nanos, clients: &mut Clients<impl Protocol>) -> Result<Next> {
        self.welcomed.drain(..).for_each(|client| Return::subscribe(client, clients));
        while self.returns.len() < self.clients.len().min(self.back + WINDOW) {
            clients.resume(self.clients.start + self.returns.len())?;
            self.returns.push(Return::default());
        }
        Ok(Next::done_if(self.back == self.clients.len()))
    }

    fn hear(&mut self, _: Nanos, client: Client, event: Event<'_>, text: &str) -> Result<()> {
        match (event, client.checked_sub(self.clients.start)) {
            (_, None) => return unexpected(event, text),
            (Event::Welcome { resumed: true, .. }, _) => self.welcomed.push(client),
            (_, Some(index)) => self.back += usize::from(self.returns[index].hear(event, text)?),
        }
        Ok(())
    }

    fn progress(&self, _: Nanos) -> (u64, u64) {
        (self.back as u64, self.clients.len() as u64)
    }
}

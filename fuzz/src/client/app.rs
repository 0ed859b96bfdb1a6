//! The application: what it has asked of its client, and what it may therefore be told.

use std::collections::BTreeMap;

use moorline_core::client::{
    Cause, Client, Delivery, Error, Event, Message, Publish, State, Stored, Subscribe, Ticket,
};
use moorline_core::position::Position;
use moorline_core::time::Instant;

use super::step::Call;
use crate::ledger::Ledger;
use crate::scenario::Channel;

#[derive(Default)]
pub(super) struct App {
    /// Whether the client has been lied to. What it reports may then be false, but not disorderly.
    pub is_deceived: bool,
    pub ledger: Ledger,
    publishes: BTreeMap<Ticket, Sent>,
    histories: Vec<Ticket>,
    readers: [Option<Reader>; 3],
    has_stopped: bool,
}

struct Sent {
    channel: Channel,
    data: String,
    answer: Option<Result<Stored, Error>>,
}

#[derive(Default)]
struct Reader {
    /// The last position taken, once it has started.
    position: Option<Position>,
    /// The one before, to which a retry goes back.
    before: Option<Position>,
    /// Whether it was told of something to take, and has not found the end of it.
    is_told: bool,
}

impl App {
    pub(super) fn call(&mut self, client: &mut Client, now: Instant, call: &Call) {
        match *call {
            Call::Publish { channel, size, is_keyed, count } => {
                (0..=count % 4).for_each(|_| self.publish(client, channel, size, is_keyed));
            }
            Call::Subscribe { channel, after, last, cursor } => {
                let start = Subscribe {
                    after: after.map(|offset| Position::trusted((offset % 8).into())),
                    last: last.map(u64::from),
                    cursor: cursor.map(|_| "cursor".into()),
                    redeliver: cursor == Some(true),
                };
                if client.subscribe(channel.name(), start).is_ok() {
                    let old = self.readers[channel as usize].replace(Reader::default());
                    assert!(old.is_none(), "two subscriptions to one channel");
                }
            }
            Call::Unsubscribe(channel) => {
                client.unsubscribe(channel.name());
                self.readers[channel as usize] = None;
            }
            Call::Take(channel, count) => (0..=count % 4).for_each(|_| self.take(client, channel)),
            Call::Ack(channel) => self.ack(client, channel),
            Call::Retry(channel) => {
                if client.retry(now, channel.name()).is_ok() {
                    let reader = self.readers[channel as usize].as_mut().expect("a subscription");
                    reader.position = reader.before.take().or(reader.position);
                }
            }
            Call::History(channel, before, limit) => {
                let asked = client.history(channel.name(), before.map(u64::from), limit.into());
                self.histories.extend(asked);
            }
            Call::Signal(channel) => drop(client.signal(channel.name(), "0")),
        }
    }

    fn publish(&mut self, client: &mut Client, channel: Channel, size: u8, is_keyed: bool) {
        let key = self.publishes.len().to_string();
        let data = format!("\"{key}{}\"", " ".repeat(size.into()));
        let publish = Publish::new(channel.name(), &data);
        if let Ok(ticket) = client.publish(if is_keyed { publish.key(&key) } else { publish }) {
            let old = self.publishes.insert(ticket, Sent { channel, data, answer: None });
            assert!(old.is_none() && !self.has_stopped, "{ticket:?} should not be issued");
        }
    }

    fn ack(&mut self, client: &mut Client, channel: Channel) {
        if let Some(Reader { position: Some(position), .. }) = self.readers[channel as usize] {
            // It is refused without a cursor, or once the client has stopped.
            drop(client.ack(channel.name(), position));
        }
    }

    fn take(&mut self, client: &mut Client, channel: Channel) {
        let delivery = client.poll_delivery(channel.name());
        let Some(reader) = &mut self.readers[channel as usize] else {
            return assert!(delivery.is_none(), "{delivery:?} without a subscription");
        };
        reader.is_told = delivery.is_some();
        match (delivery, reader.position) {
            (None, _) | (Some(Delivery::Signal(_) | Delivery::Presence(_)), Some(_)) => {}
            (Some(Delivery::Ended(_)), _) => self.readers[channel as usize] = None,
            (Some(Delivery::Started { position, .. }), None) => reader.position = Some(position),
            (Some(Delivery::Gap(gap)), Some(_)) => {
                reader.before = reader.position.replace(gap.position);
            }
            (Some(Delivery::Message(message)), Some(last)) => {
                assert_eq!(message.offset.checked_sub(1), Some(last.offset), "out of order");
                reader.before = reader.position.replace(message.position());
                self.note(&message);
            }
            (Some(delivery), position) => panic!("{delivery:?} comes at {position:?}"),
        }
    }

    fn note(&mut self, message: &Message) {
        if !self.is_deceived {
            let channel = Channel::named(&message.channel);
            self.ledger.note(channel, message.offset, message.id, message.data.get());
        }
    }

    /// Takes and acks all that it was told of, and says whether there was any.
    pub(super) fn read(&mut self, client: &mut Client) -> bool {
        let is_told = |reader: &Option<Reader>| reader.as_ref().is_some_and(|r| r.is_told);
        let any = self.readers.iter().any(is_told);
        for channel in Channel::ALL {
            while is_told(&self.readers[channel as usize]) {
                self.take(client, channel);
            }
            self.ack(client, channel);
        }
        any
    }

    pub(super) fn hear(&mut self, event: Event) {
        match event {
            Event::Published(ticket, answer) => {
                let sent = self.publishes.get_mut(&ticket).expect("a ticket that was issued");
                if let Ok(Stored { position: Some(Position { offset, id }), .. }) = answer
                    && !self.is_deceived
                {
                    self.ledger.note(sent.channel, offset, id.expect("an id"), &sent.data);
                }
                assert!(sent.answer.replace(answer).is_none(), "{ticket:?} resolves twice");
            }
            Event::History(ticket, messages) => {
                let index = self.histories.iter().position(|&asked| asked == ticket);
                self.histories.remove(index.expect("one answer to a request for history"));
                messages.iter().flatten().for_each(|message| self.note(message));
            }
            Event::Readable(channel) => {
                if let Some(reader) = &mut self.readers[Channel::named(&channel) as usize] {
                    reader.is_told = true;
                }
            }
            Event::State(state, cause) => {
                assert!(!self.has_stopped, "{state:?} after the end");
                self.has_stopped = matches!(state, State::Failed | State::Closed);
                cause.iter().for_each(|cause| self.judge(cause));
            }
            Event::SessionLost(cause) => self.judge(&cause),
            Event::Replied(ticket, _) => panic!("{ticket:?} is no call"),
            Event::Acked(..) | Event::Warning(_) => {}
        }
    }

    /// A client and an honest gateway never find fault with each other.
    fn judge(&self, cause: &Cause) {
        let is_blame = match cause {
            Cause::Gateway { code, .. } => matches!(code, 1002 | 1003 | 1007 | 1009 | 4400),
            cause => matches!(cause, Cause::Protocol(_) | Cause::DataLost | Cause::SessionShared),
        };
        assert!(self.is_deceived || !is_blame, "{cause}");
    }

    pub(super) fn assert_answered(&self) {
        assert!(self.histories.is_empty(), "a request for history has no answer");
        for sent in self.publishes.values() {
            assert!(sent.answer.is_some(), "{} has no answer", sent.data);
        }
    }

    /// Checks all that an undeceived client reported against the whole log.
    pub(super) fn audit(&self) {
        let mut last = [0; 3];
        for Sent { channel, data, answer } in self.publishes.values() {
            let is_stored = match answer {
                Some(Err(Error::OutcomeUnknown(_))) | None => continue,
                Some(answer) => answer.is_ok(),
            };
            if let Some(offset) = self.ledger.confirm(*channel, data, is_stored) {
                assert!(offset > last[*channel as usize], "{data} overtook another publish");
                last[*channel as usize] = offset;
            }
        }
        for (channel, reader) in Channel::ALL.into_iter().zip(&self.readers) {
            let Some(reader) = reader else { continue };
            let offset = reader.position.map(|position| position.offset);
            assert_eq!(offset, Some(self.ledger.head(channel)), "{channel:?} is not delivered");
        }
    }
}

//! The one log that all answers and deliveries must agree with.

use std::collections::BTreeMap;

use moorline_core::api::{Call, ReadQuery};
use moorline_core::id::MessageId;
use moorline_core::position::Position;

use crate::cluster::Cluster;
use crate::said::Said;
use crate::scenario::Channel;

/// Every message that anyone has been told of. No two publishes of a run have the same `data`,
/// unless they have the same idempotency key too.
#[derive(Default)]
pub(crate) struct Ledger {
    messages: BTreeMap<(Channel, u64), (MessageId, String)>,
    places: BTreeMap<String, (Channel, u64)>,
    /// For each channel, how many messages retention has taken. Known after [`Ledger::read_all`].
    expired: [u64; 3],
    heads: [u64; 3],
}

impl Ledger {
    pub(crate) fn note(&mut self, channel: Channel, offset: u64, id: MessageId, data: &str) {
        let place = (channel, offset);
        let known = self.messages.entry(place).or_insert_with(|| (id, data.into()));
        assert_eq!((known.0, &*known.1), (id, data), "two messages are at {place:?}");
        assert_eq!(*self.places.entry(data.into()).or_insert(place), place, "{data} is doubled");
        let ids = self.messages.range((channel, 0)..=(channel, u64::MAX)).map(|(_, (id, _))| id);
        assert!(ids.is_sorted_by(|a, b| a < b), "the ids of {channel:?} do not rise");
    }

    pub(crate) fn note_message(&mut self, message: &Said) {
        let id = message.id.expect("a message has an id");
        self.note(Channel::named(&message.channel), message.offset, id, &message.data.0);
    }

    /// Notes a page or a `history`, which has no holes.
    pub(crate) fn note_page(&mut self, page: &Said) {
        assert!(page.messages.is_sorted_by(|a, b| a.offset + 1 == b.offset), "{page:?}");
        page.messages.iter().for_each(|message| self.note_message(message));
    }

    /// Reads every channel to its end, and checks that it still has all that was noted.
    pub(crate) fn read_all(&mut self, cluster: &mut Cluster) {
        for channel in Channel::ALL {
            let mut head = 0;
            loop {
                let query = ReadQuery { after: Some(head), ..ReadQuery::default() };
                let call = Call::read(&cluster.config, channel.name(), query);
                let response = cluster.call(call);
                let page = Said::parse(&response.body);
                assert_eq!(response.status, 200, "{}", String::from_utf8_lossy(&response.body));
                if let Some(gap) = page.gap {
                    assert_eq!(channel, Channel::Short, "{gap:?}");
                    head = gap.position.offset;
                    self.expired[channel as usize] = head;
                }
                self.note_page(&page);
                let Some(first) = page.messages.first() else { break };
                assert_eq!(first.offset, head + 1, "a silent gap in {channel:?}");
                head += page.messages.len() as u64;
            }
            let beyond = self.messages.range((channel, head + 1)..=(channel, u64::MAX)).next();
            assert_eq!(beyond, None, "a message is lost");
            self.heads[channel as usize] = head;
        }
    }

    /// The newest message noted.
    pub(crate) fn newest(&self, channel: Channel) -> Option<Position> {
        let newest = self.messages.range((channel, 0)..=(channel, u64::MAX)).next_back();
        newest.map(|(&(_, offset), &(id, _))| Position::new(offset, id))
    }

    pub(crate) fn head(&self, channel: Channel) -> u64 {
        self.heads[channel as usize]
    }

    /// Checks what a publisher was told of `data`, and gives its offset if that is known.
    pub(crate) fn confirm(&self, channel: Channel, data: &str, is_stored: bool) -> Option<u64> {
        let offset = self.places.get(data).map(|&(_, offset)| offset);
        let may_be_gone = is_stored && self.expired[channel as usize] > 0;
        assert!(offset.is_some() == is_stored || may_be_gone, "{data} is at {offset:?}");
        offset
    }
}

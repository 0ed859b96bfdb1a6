//! An application that makes calls.

use std::time::Duration;

use moorline_core::client::{Error, Message, Publish, Stored, Ticket};

use super::actor::data;
use super::{World, instant};
use crate::check::{self, Author};
use crate::plan::{Channel, Fault, Step};
use crate::tally::Situation;

/// The most milliseconds that a call waits if its reply may rightly never come.
const DOUBTFUL: u64 = 2000;
const SIZE: u32 = 8;

/// Whether this step can take away a call that was stored, or its reply.
pub(super) fn loses_messages(step: &Step) -> bool {
    matches!(step, Step::Fault(Fault::RollBack) | Step::Erase(..))
}

impl World {
    pub(super) fn call(&mut self, client: usize, channel: Channel, timeout: u64) {
        let is_sure = self.setup.webhook.is_some_and(|hooked| hooked.serves(channel))
            && channel != Channel::Deduped
            && !self.loses_messages;
        let timeout = Duration::from_millis(if is_sure { timeout } else { timeout.min(DOUBTFUL) });
        let (name, data, now) = (channel.to_string(), data(SIZE), instant(self.now));
        let message = self.check.next_message();
        let number = message.to_string();
        // Half of the calls bring their own key, and so look for a reply that came earlier.
        let key = format!("call-{message}");
        let own_key = Some(&*key).filter(|_| message.is_multiple_of(2));
        let publish =
            Publish { channel: &name, data: &data, key: own_key, headers: &[("m", &number)] };
        let Some(Ok(ticket)) = self.running(client).map(|ws| ws.client.call(now, publish, timeout))
        else {
            return;
        };
        let actor = &mut self.actors[client];
        actor.unanswered.push_back((ticket, message));
        let (writer, author) = (actor.life, Author::User(self.user_of(client)));
        let size = SIZE as usize;
        self.check.offered_call();
        self.check.begin_publish(check::Publish { channel, author, writer, key: Some(key), size });
        self.pump(client);
    }

    /// What a call's end says of its publish is judged as the answer to any publish is.
    pub(super) fn on_replied(
        &mut self,
        client: usize,
        ticket: Ticket,
        result: Result<Box<Message>, Error>,
    ) {
        let call = self.actors[client].unanswered.iter().find(|&&(other, _)| other == ticket);
        if let (Ok(reply), Some(&(_, message))) = (&result, call) {
            self.check.replied(message, reply.data.get());
        }
        self.check.tally.add(Situation::CallExpired, matches!(result, Err(Error::Expired)).into());
        self.check.tally.add(Situation::NoReply, matches!(result, Err(Error::NoReply)).into());
        let stored = match result {
            Ok(_) | Err(Error::NoReply) => Ok(Stored { position: None, duplicate: false }),
            Err(error) => Err(error),
        };
        self.on_published(client, ticket, stored);
    }
}

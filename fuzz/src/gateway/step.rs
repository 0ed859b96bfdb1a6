//! The events that an input spells out.

use arbitrary::{Arbitrary, Result, Unstructured};

use crate::scenario::{Channel, Fault};

#[derive(Debug)]
pub(super) enum Step {
    /// A new connection sends its request and its `hello`.
    Connect {
        shard: bool,
        hello: Hello,
    },
    /// A connection, counted back from the newest, does something.
    On(u8, Act),
    Api {
        shard: bool,
        call: Api,
    },
    Fault(Fault),
    Wait(u8),
    /// So many of the next steps happen before any shard takes a turn.
    Together(u8),
    Shutdown {
        shard: bool,
    },
}

/// Weighted, so that random bytes mostly keep connections busy and seldom end the run.
impl<'a> Arbitrary<'a> for Step {
    fn arbitrary(input: &mut Unstructured<'a>) -> Result<Self> {
        Ok(match input.arbitrary::<u8>()? {
            0..32 => Self::Connect { shard: input.arbitrary()?, hello: input.arbitrary()? },
            back @ 32..160 => Self::On(back % 4, input.arbitrary()?),
            160..184 => Self::Api { shard: input.arbitrary()?, call: input.arbitrary()? },
            184..228 => Self::Fault(input.arbitrary()?),
            228..240 => Self::Wait(input.arbitrary::<u8>()? / 4),
            240..242 => Self::Wait(input.arbitrary()?),
            242..254 => Self::Together(input.arbitrary()?),
            last @ 254.. => Self::Shutdown { shard: last == 254 },
        })
    }
}

#[derive(Arbitrary, Debug)]
pub(super) enum Hello {
    Open {
        is_ann: bool,
        token: Token,
    },
    /// With the resume token of a welcome, counted back from the latest.
    Resume {
        welcome: u8,
        token: Option<Token>,
        attempt: Option<u8>,
    },
}

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token {
    Full,
    /// Its rights last 20 s.
    Brief,
    /// It grants nothing.
    Bare,
    /// The last one that this user was given.
    Replayed,
    Forged,
}

#[derive(Arbitrary, Debug)]
pub(super) enum Act {
    /// Sends the next few `seq`s.
    Publish {
        content: Content,
        count: u8,
    },
    /// Moves the `seq` that it sends next.
    Seek(i8),
    Subscribe {
        channel: Channel,
        start: Start,
        cursor: Option<bool>,
        redeliver: bool,
    },
    Unsubscribe(Channel),
    /// Relative to the last message received.
    Ack(Channel, i8),
    History {
        channel: Channel,
        before: Option<u8>,
        limit: u8,
    },
    Signal(Channel),
    Heartbeat,
    Refresh(Token),
    Ping,
    /// Text that is no message.
    Babble,
    End(End),
    /// From now on its bytes arrive in pieces of this size, plus one.
    Split(u8),
    /// It takes so many more bytes, or any number.
    Room(Option<u8>),
}

#[derive(Arbitrary, Debug)]
pub(super) enum End {
    Bye,
    Binary,
    Close,
    Hangup,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) struct Content {
    pub channel: Channel,
    /// Over 200 bytes are refused.
    pub size: u8,
    /// One of two idempotency keys.
    pub key: Option<bool>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum Start {
    Default,
    Last(u8),
    After(u8),
    /// After the newest message that anyone has been told of, id and all.
    Seen,
    /// After an offset with an id that it never had.
    Foreign(u8),
}

#[derive(Arbitrary, Debug)]
pub(super) enum Api {
    Publish(Content),
    Signal(Channel),
    Read { channel: Channel, after: Option<u8>, wait: u8 },
    SetCursor(Channel, u8),
    Describe(Channel),
    Revoke { is_ann: bool },
}

impl Content {
    /// The `data`, which holds `unique` unless a key is there to recognise a repeat.
    pub(super) fn data(self, author: &str, unique: &str) -> String {
        match self.key {
            None => format!("\"{unique}{}\"", " ".repeat(self.size.into())),
            Some(key) => format!("\"{author} {:?} {key} {}\"", self.channel, self.size % 2),
        }
    }

    pub(super) fn key(self) -> Option<&'static str> {
        self.key.map(|key| if key { "one" } else { "other" })
    }
}

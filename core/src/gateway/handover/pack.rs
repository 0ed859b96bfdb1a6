//! Describes a quiet shard's connections.
//!
//! Each struct is taken apart field by field, so that a new field does not compile until it has
//! been decided whether it moves.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;

use super::super::Gateway;
use super::super::access::Pass;
use super::super::conn::{Active, Busy, Conn, ConnId, Phase, Session, State};
use super::super::cursor::Window;
use super::super::subscribe::{Sub, SubKey};
use super::parcel::{self, Connection, Parcel, Stage, Subscription};
use crate::id::MessageId;
use crate::store::{Read, Start};
use crate::ws;

/// Pieces of output. Those that end at one address are the same bytes, as far as both go back.
#[derive(Default)]
struct Buffers<'a> {
    longest: Vec<&'a [u8]>,
    by_end: BTreeMap<*const u8, usize>,
}

impl<'a> Buffers<'a> {
    fn add(&mut self, piece: &'a [u8]) -> (usize, usize) {
        let index = *self.by_end.entry(piece.as_ptr_range().end).or_insert_with(|| {
            self.longest.push(piece);
            self.longest.len() - 1
        });
        if piece.len() > self.longest[index].len() {
            self.longest[index] = piece;
        }
        (index, piece.len())
    }
}

impl Gateway {
    /// A parcel of these live connections, for [`adopt`](Self::adopt).
    ///
    /// # Panics
    ///
    /// Unless the shard [`is_quiet`](Self::is_quiet).
    pub fn pack(&self, ids: &[ConnId]) -> Vec<u8> {
        assert!(self.is_quiet(), "a snapshot cannot describe what is with the store");
        let mut buffers = Buffers::default();
        let conns = ids.iter().map(|&id| self.describe(id, &mut buffers)).collect();
        let buffers = buffers.longest.into_iter().map(Bytes::copy_from_slice).collect();
        Parcel { edition: self.passes.edition.0, buffers, conns }.write()
    }

    fn describe<'a>(&'a self, id: ConnId, buffers: &mut Buffers<'a>) -> Connection<'a> {
        let Conn {
            state,
            since,
            heard,
            output,
            pulse,
            has_sent_large,
            address,
            beneath: _,
            serial: _,
            armed: _,
            held: _,
        } = &self.conns[id];
        let mut input = Vec::new();
        let stage = match state {
            State::Idle => Stage::Idle,
            State::Upgrading(reader) => {
                input.extend_from_slice(reader.held());
                Stage::Upgrading
            }
            State::Active(Active { decoder, parked, phase }) => {
                if self.conns[id].session().is_some_and(|session| session.busy == Busy::Reading) {
                    let read = self.deferred_history(id).expect("it is not with the store");
                    ask_again(read, &mut input);
                }
                decoder.replay(&mut input);
                parked.iter().for_each(|parked| parked.replay(&mut input));
                match phase {
                    Phase::Greeting => Stage::Greeting,
                    Phase::Claiming => unreachable!("a claim is with the store, or behind one"),
                    Phase::Open(session) => Stage::Open(self.describe_session(session)),
                }
            }
            State::Draining { code, finished: _ } => Stage::Draining(*code),
        };
        Connection {
            address: *address,
            since: *since,
            heard: *heard,
            pulse: Cow::Borrowed(pulse),
            has_sent_large: *has_sent_large,
            input: input.into(),
            output: output.pieces().map(|piece| buffers.add(piece)).collect(),
            stalled: output.stalled_since(),
            stage,
        }
    }

    fn describe_session<'a>(&'a self, session: &'a Session) -> parcel::Session<'a> {
        let Session {
            hold,
            user,
            rights,
            rights_end,
            subs,
            unconfirmed,
            unanswered: _,
            requests: _,
            busy: _,
        } = session;
        parcel::Session {
            id: hold.session.0,
            generation: hold.generation.0,
            user,
            rights: rights.as_stored().into(),
            rights_end: *rights_end,
            unconfirmed: *unconfirmed,
            subs: subs.iter().map(|&(_, key)| self.describe_sub(key)).collect(),
        }
    }

    fn describe_sub(&self, key: SubKey) -> Subscription<'_> {
        let Sub { channel, position, pass, is_paused, window, conn: _, place: _, progress: _ } =
            &self.subs[key as usize];
        Subscription {
            channel: &self.channels[*channel].name,
            position: (*position).into(),
            is_paused: *is_paused,
            is_member: *pass == Pass::Member,
            room: self.version_held(key).map_or(0, MessageId::get),
            window: window.as_deref().map(describe_window),
        }
    }
}

fn describe_window(window: &Window) -> parcel::Window<'_> {
    let &Window { ref cursor, ref sent, redeliver, redeliveries, due, owed, resets } = window;
    let sent = sent.iter().map(|&position| position.into()).collect();
    parcel::Window { cursor: &cursor.name, sent, redeliver, redeliveries, due, owed, resets }
}

/// Appends the `history` that `read` was made for.
fn ask_again(read: &Read, input: &mut Vec<u8>) {
    let mut frame =
        serde_json::json!({"type": "history", "channel": &*read.channel, "limit": read.limit});
    if let Start::Before(before) = read.start
        && before < u64::MAX
    {
        frame["before"] = before.into();
    }
    ws::write_frame(input, ws::Kind::Text, frame.to_string().as_bytes(), ws::PLAIN_MASK);
}

//! Keeps the rooms that have subscribers here in step with the store, and those with the rooms.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use super::channels::ChannelKey;
use super::link::Purpose;
use super::room::{Press, Room};
use super::subscribe::{Progress, SubKey};
use super::{Gateway, Timer};
use crate::name::Name;
use crate::presence::Version;
use crate::store::presence::Move;
use crate::store::{Reply, Request};
use crate::time::Instant;

/// After subscribers are told of changes, the next are merged for this long for each of them,
/// which keeps one room to about a tenth of its shard's time.
const PAUSE_EACH: Duration = Duration::from_micros(100);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// The time without a change after which a room's frames are dropped.
const QUIET: Duration = Duration::from_secs(10);
/// Rooms that a tick checks against the store, or a thirtieth of them if that is more.
const CHECKS: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Rooms {
    open: BTreeMap<ChannelKey, Open>,
    /// Those that have missed a notice, and are read at the next tick.
    stale: BTreeSet<ChannelKey>,
    /// The room with which the next tick's check begins.
    next: ChannelKey,
}

#[derive(Debug, Default)]
struct Open {
    room: Room,
    views: BTreeMap<SubKey, View>,
    is_asked_for: bool,
    /// Changes are not shown before this.
    paused_until: Instant,
    /// Whether its timer is armed, for then.
    is_due: bool,
}

/// What a subscription has been told of its room. Until that is anything, it has the version that
/// the client said it holds.
#[derive(Clone, Copy, Debug)]
enum View {
    /// It has not started, and has no seat.
    Starting(Version),
    /// Its seat is on the way to the store.
    Entering(Version),
    /// It waits for the room to be shown with its seat.
    Waiting(Version),
    /// It gets its first frame at its next write.
    Due(Version),
    /// It has been sent the state of this number.
    At(u64),
}

/// Rooms that are being read, each with the version that was known of it.
pub(super) type Sought = Vec<(Name, Option<Version>)>;

impl Rooms {
    pub(super) fn len(&self) -> usize {
        self.open.len()
    }
}

impl Gateway {
    /// Gives a new subscription its view, if its channel is a room.
    pub(super) fn add_view(&mut self, key: SubKey, held: Version) {
        let channel = self.subs[key as usize].channel;
        if self.config.channels.is_room(&self.channels[channel].name) {
            self.rooms.open.entry(channel).or_default().views.insert(key, View::Starting(held));
        }
    }

    /// The version of its room's members that the subscription's client has, if that is known.
    pub(super) fn version_held(&self, key: SubKey) -> Version {
        let open = self.rooms.open.get(&self.subs[key as usize].channel)?;
        match *open.views.get(&key)? {
            View::Starting(held) | View::Entering(held) | View::Waiting(held) | View::Due(held) => {
                held
            }
            View::At(serial) => open.room.version_at(serial),
        }
    }

    /// Gives an adopted subscription its view. Its seat is in the store already.
    pub(super) fn restore_view(&mut self, key: SubKey, held: Version) {
        self.add_view(key, held);
        if let Some((open, _)) = self.view(key) {
            open.views.insert(key, View::Waiting(held));
        }
    }

    /// Reads those of `channels` that are rooms, and that nobody has asked for yet.
    pub(super) fn open_rooms(&mut self, channels: &[ChannelKey]) {
        let is_new = |channel: &ChannelKey| {
            let open = self.rooms.open.get_mut(channel);
            open.is_some_and(|open| !mem::replace(&mut open.is_asked_for, true))
        };
        let new: Vec<_> = channels.iter().copied().filter(is_new).collect();
        if !new.is_empty() {
            self.read_rooms(new);
        }
    }

    pub(super) fn forget_view(&mut self, key: SubKey, channel: ChannelKey) {
        let Some(open) = self.rooms.open.get_mut(&channel) else { return };
        open.views.remove(&key);
        if open.views.is_empty() {
            self.timers.cancel(open.paused_until, Timer::ShowRoom(channel));
            self.rooms.open.remove(&channel);
            self.rooms.stale.remove(&channel);
        }
    }

    fn view(&mut self, key: SubKey) -> Option<(&mut Open, View)> {
        let open = self.rooms.open.get_mut(&self.subs.get(key as usize)?.channel)?;
        let view = *open.views.get(&key)?;
        Some((open, view))
    }

    /// Whether the subscription has asked for a seat.
    pub(super) fn is_in_room(&self, key: SubKey) -> bool {
        let open = self.rooms.open.get(&self.subs[key as usize].channel);
        open.is_some_and(|open| !matches!(open.views.get(&key), None | Some(View::Starting(_))))
    }

    /// The subscription has asked for its seat.
    pub(super) fn open_room(&mut self, key: SubKey) {
        let Some((open, View::Starting(held))) = self.view(key) else { return };
        open.views.insert(key, View::Entering(held));
        self.open_rooms(&[self.subs[key as usize].channel]);
    }

    /// The store has answered for the subscription's seat.
    pub(super) fn admit_to_room(&mut self, key: SubKey) {
        let Some((open, View::Entering(held))) = self.view(key) else { return };
        if open.is_due || open.room.serial().is_none() {
            open.views.insert(key, View::Waiting(held));
        } else {
            open.views.insert(key, View::Due(held));
            self.wake(key);
        }
    }

    /// Sends the subscription a frame about its room if one is owed, and then says what comes next.
    pub(super) fn tell_of_room(&mut self, key: SubKey) -> Option<Progress> {
        let (sub, largest) = (&self.subs[key as usize], self.largest_output());
        let Open { room, views, .. } = self.rooms.open.get_mut(&sub.channel)?;
        let press =
            Press { channel: &self.channels[sub.channel].name, ledger: &self.backlog.ledger };
        let (frame, serial) = match views[&key] {
            View::Due(held) => room.serial().map(|serial| (room.first_frame(press, held), serial)),
            View::At(serial) => room.frame_after(press, serial),
            _ => None,
        }?;
        if frame.len() > largest {
            return Some(self.defer(key));
        }
        views.insert(key, View::At(serial));
        self.counters.presence += 1;
        self.write_shared(sub.conn, frame);
        Some(Progress::Ready)
    }

    pub(super) fn on_moved(&mut self, moved: Move) {
        let Some(channel) = self.channels.find(&moved.channel) else { return };
        let Some(open) = self.rooms.open.get_mut(&channel) else { return };
        if open.room.take_move(moved, self.config.limits.presence_members) {
            self.show_soon(channel);
        } else if open.is_asked_for {
            self.rooms.stale.insert(channel);
        }
    }

    fn show_soon(&mut self, channel: ChannelKey) {
        let open = self.rooms.open.get_mut(&channel).expect("the caller has found it");
        if !mem::replace(&mut open.is_due, true) {
            open.paused_until = open.paused_until.max(self.now.mono);
            self.timers.arm(open.paused_until, Timer::ShowRoom(channel));
        }
    }

    pub(super) fn show_room(&mut self, channel: ChannelKey) {
        let open = self.rooms.open.get_mut(&channel).expect("its timer goes with it");
        let pause = (PAUSE_EACH * open.views.len() as u32).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        (open.is_due, open.paused_until) = (false, self.now.mono + pause);
        open.room
            .show(Press { channel: &self.channels[channel].name, ledger: &self.backlog.ledger });
        for view in open.views.values_mut() {
            if let View::Waiting(held) = *view {
                *view = View::Due(held);
            }
        }
        self.wake_readers(channel);
    }

    /// Asks the store about the rooms that are stale, and about the next of the others.
    pub(super) fn check_rooms(&mut self) {
        let Rooms { open, stale, next } = &mut self.rooms;
        let mut channels = mem::take(stale);
        let mut in_turn = open.range(*next..).chain(open.range(..*next)).map(|(&key, _)| key);
        channels.extend(in_turn.by_ref().take(CHECKS.max(open.len() / 30)));
        *next = in_turn.next().unwrap_or(0);
        channels.retain(|channel| {
            let open = open.get_mut(channel).expect("a room that closes is no longer stale");
            if open.paused_until + QUIET <= self.now.mono {
                open.room.rest();
            }
            open.is_asked_for
        });
        if !channels.is_empty() {
            self.read_rooms(channels);
        }
    }

    fn read_rooms(&mut self, channels: impl IntoIterator<Item = ChannelKey>) {
        let most = self.config.limits.presence_members;
        let both = |channel| {
            let (name, room) = (&self.channels[channel].name, &self.rooms.open[&channel].room);
            ((name.clone(), room.up_to(most)), (name.clone(), room.version()))
        };
        let (asked, sought) = channels.into_iter().map(both).unzip();
        self.link.ask(Request::Rooms(asked), Purpose::Rooms(sought));
    }

    pub(super) fn on_rooms(&mut self, sought: Sought, reply: Reply) {
        let mut rosters = match reply {
            Reply::Rooms(rosters) => rosters.into_iter(),
            _ => Vec::new().into_iter(),
        };
        for (name, believed) in sought {
            let roster = rosters.next();
            let Some(channel) = self.channels.find(&name) else { continue };
            let Some(open) = self.rooms.open.get_mut(&channel) else { continue };
            match roster {
                None => _ = self.rooms.stale.insert(channel),
                Some(None) => {}
                Some(Some(roster)) => {
                    open.room.take_roster(roster, believed, self.config.limits.presence_members);
                    self.show_soon(channel);
                }
            }
        }
    }
}

//! Leases, seats and rooms.

use moorline_core::id::SessionId;
use moorline_core::presence::{Headcount, Version};
use moorline_core::store::engine::seats::{Seat, Seats, Stay, Tenancy, Which};
use moorline_core::store::presence::{Lease, Roll, Roster};

use crate::redis_store::draft::{Draft, Step};
use crate::redis_store::layout::{Key, Room};
use crate::redis_store::snapshot::Span;

impl Seats for Draft<'_> {
    fn lease(&mut self, lease: Lease) -> Step<Option<Tenancy>> {
        self.get(&Key::Leases.at(lease))
    }

    fn put_lease(&mut self, lease: Lease, to: Option<Tenancy>) -> Step {
        self.put(Key::Leases.at(lease), to.as_ref()).map(drop)
    }

    fn expired_lease(&mut self) -> Step<Option<Lease>> {
        let now = self.time.steady;
        let due = self.survey::<(u64, Lease)>(Span::through(Key::LeasesByExpiry, now).most(1))?;
        let Some(&(_, lease)) = due.first() else { return Ok(None) };
        Ok(self.lease(lease)?.filter(|it| it.expires <= now).map(|_| lease))
    }

    fn seats(&mut self, which: Which<'_>, most: usize) -> Step<Vec<(Seat, Stay)>> {
        let seats = match which {
            Which::Of(session) => {
                let span = Span::within(Key::SeatsBySession, session).most(most);
                self.list::<(SessionId, Seat)>(span)?.into_iter().map(|it| it.1).collect()
            }
            Which::InRoom(room, user) => {
                self.list(Span::within(Key::SeatsByRoom, (room, user)).most(most))?
            }
            Which::Under(lease) => {
                let span = Span::within(Key::SeatsByStay, Stay::Held(lease)).most(most);
                self.list::<(Stay, Seat)>(span)?.into_iter().map(|it| it.1).collect()
            }
            Which::Due => {
                let span =
                    Span::through(Key::SeatsByStay, Stay::Until(self.time.steady)).most(most);
                self.list::<(Stay, Seat)>(span)?.into_iter().map(|it| it.1).collect::<Vec<_>>()
            }
        };
        let mut found = Vec::with_capacity(seats.len());
        for seat in seats {
            found.extend(self.get(&Key::Seats.at(&seat))?.map(|stay| (seat, stay)));
        }
        Ok(found)
    }

    fn count_seats(&mut self, channel: &str, user: &str, enough: usize) -> Step<u64> {
        let seats = self.list::<Seat>(Span::within(Key::SeatsByRoom, (channel, user)))?;
        Ok(seats.len().min(enough) as u64)
    }

    fn put_seat(&mut self, seat: &Seat, to: Option<Stay>) -> Step<bool> {
        Ok(self.put(Key::Seats.at(seat), to.as_ref())?.is_some())
    }

    fn seat_in(&mut self, channel: &str, session: SessionId) -> Step<Option<Seat>> {
        let span = Span::within(Key::SeatsBySession, (session, channel));
        Ok(self.list::<(SessionId, Seat)>(span)?.pop().map(|(_, seat)| seat))
    }

    fn room(&mut self, channel: &str) -> Step<(Version, Headcount)> {
        let room = self.get(&Key::Rooms.at(channel))?;
        Ok(room.map(|Room(version, count)| (Some(version), count)).unwrap_or_default())
    }

    fn put_room(&mut self, channel: &str, version: Version, count: Headcount) -> Step {
        let room = version.map(|version| Room(version, count));
        self.put(Key::Rooms.at(channel), room.as_ref()).map(drop)
    }

    /// The members must be those of the version, so the two are read in one round, or else checked.
    fn roster(&mut self, Roll { channel, user, after, limit }: &Roll) -> Step<Roster> {
        let mut span = match user {
            Some(user) => Span::within(Key::SeatsByRoom, (channel, user)).most(*limit),
            None => Span::within(Key::SeatsByRoom, channel).most(*limit),
        };
        if let Some(after) = after {
            span = span.after((channel, after));
        }
        let (field, wanted) = (Key::Rooms.at(channel), self.wanted.spans.len());
        let listed = self.snapshot.spans.get(&span).map(|it| it.round);
        let was_together = listed == self.snapshot.fields.get(&field).map(|it| it.round);
        self.is_strict |= !was_together && *limit > 0;
        let seats = if *limit > 0 { self.list::<Seat>(span)? } else { Vec::new() };
        let (version, count) = self.room(channel)?;
        if self.wanted.spans.len() > wanted {
            self.wanted.fields.insert(field);
        }
        Ok(Roster { version, count, members: seats.into_iter().map(|it| it.member).collect() })
    }
}

//! The planted bugs of presence, events and receipts.

use moorline::store::Store;
use moorline_core::store::presence::{Change, Seating};
use moorline_core::store::receipt::Finding;
use moorline_core::store::{Cursor, Event, Notice, Reply, Request};

use super::Bug;

/// Changes a request, or the database before the store sees it.
pub(super) fn tamper(bug: Bug, store: &mut Store, request: &mut Request) {
    let change = match request {
        Request::Seat(Seating { change: Some((_, change)), .. }) => Some(change),
        _ => None,
    };
    let sql = match (bug, change) {
        (Bug::NoGrace, _) => "UPDATE seats SET expires = 0 WHERE expires > 0",
        (Bug::EndlessLease, _) => "UPDATE leases SET expires = 1 << 60",
        (Bug::RepeatedEvent, Some(Change::Online(_))) => {
            "DELETE FROM seats WHERE channel = '' AND lease IS NULL"
        }
        (Bug::IgnoredLeave, Some(Change::Leave(room))) => return *room = "elsewhere".into(),
        _ => {
            if let (Bug::MissingReceipt, Request::Ack(_, channel, cursor, to)) = (bug, &request) {
                *request = Request::SetCursor(channel.clone(), cursor.clone(), *to);
            }
            return;
        }
    };
    _ = store.connection().execute(sql, ());
}

pub(super) fn distort(bug: Bug, event: &mut Event) {
    match (bug, event) {
        (Bug::UncheckedRooms, Event::Reply(Reply::Rooms(rosters))) => {
            // A shard's first read of a room is mostly of one that it has just entered alone.
            rosters.iter_mut().for_each(|it| _ = it.take_if(|it| it.count.sessions > 1));
        }
        (Bug::UsersCountedTwice, Event::Notice(Notice::Moved(moved))) => {
            moved.count.users = moved.count.sessions;
        }
        (Bug::EagerReceipt, Event::Reply(Reply::Found(found @ Finding::Unacknowledged))) => {
            *found = Finding::Acknowledged(Cursor { user: Some("u0".into()), name: "any".into() });
        }
        (Bug::OverlookedReceipt, Event::Reply(Reply::Found(found @ Finding::Acknowledged(_)))) => {
            *found = Finding::Unacknowledged;
        }
        _ => {}
    }
}

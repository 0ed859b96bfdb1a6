//! The planted bugs of membership and erasing.

use moorline::store::Store;
use moorline_core::store::members::Edition;
use moorline_core::store::{Event, Notice, Page, Reply, Request};

use super::Bug;

/// Changes a request, or gives the reply that it gets instead of being carried out.
pub(super) fn tamper(bug: Bug, store: &mut Store, request: &mut Request) -> Option<Reply> {
    match (bug, request) {
        (Bug::IgnoredWithdrawal, Request::SetMember(.., None))
        | (Bug::LostGrant, Request::SetMember(.., Some(_))) => return Some(Reply::Done),
        (Bug::IgnoredFrom, Request::SetMember(.., Some(membership))) => membership.from = 1,
        (Bug::PublishingReaders, Request::SetMember(.., Some(membership))) => {
            membership.rights |= 2;
        }
        (Bug::UncheckedSignals, Request::Signal(Some(sender), ..)) => {
            sender.needs_membership = false;
        }
        (Bug::GreedyErasure, Request::Erase(_, through)) => *through += 1,
        (Bug::ShallowErasure, _) => _ = store.connection().pragma_update(None, "secure_delete", 0),
        _ => {}
    }
    None
}

/// Says whether to pass the event on.
pub(super) fn distort(bug: Bug, event: &mut Event) -> bool {
    match event {
        _ if bug != Bug::OneEdition => {}
        Event::Notice(Notice::Amended(_)) => return false,
        Event::Notice(Notice::Appended(.., edition) | Notice::Signal(.., edition))
        | Event::Reply(Reply::Page(Page { edition, .. }) | Reply::Revocations(_, edition)) => {
            *edition = Edition::default();
        }
        _ => {}
    }
    true
}

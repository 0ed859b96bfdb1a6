//! The bugs that concern a webhook's backlog.

use moorline::store::{ShardId, Store};
use moorline_core::store::backlog::{Ask, Told};
use moorline_core::store::{Event, Reply, Request};
use moorline_core::time::Now;

use super::Bug;

/// Changes what is asked, or the store before it is asked.
pub(super) fn tamper(bug: Bug, store: &mut Store, now: Now, ask: &mut Ask) {
    match (bug, &mut *ask) {
        (Bug::CursorPastFailure, Ask::SetBack(steps, ..)) => {
            *ask = Ask::Advance(std::mem::take(steps), Default::default());
        }
        (Bug::DroppedResponse, Ask::Advance(_, append)) => *append = Default::default(),
        (Bug::LastingSetbacks, Ask::SetBack(.., rest)) => *rest = std::time::Duration::MAX,
        (Bug::OverlappingRequests, Ask::Fetch(fetch)) => fetch.busy.clear(),
        (Bug::ExpiringBacklog, Ask::Lag) => {
            _ = store.connection().execute("UPDATE backlog SET webhook = '-' || webhook", ());
            let capped = crate::plan::Channel::Capped.to_string();
            store.execute(now, vec![(0, Request::Describe(capped.into()))]);
            _ = store.connection().execute("UPDATE backlog SET webhook = ltrim(webhook, '-')", ());
        }
        _ => {}
    }
}

/// Carries out `request`, with [`Bug::UnconditionalResponse`] if that is the bug.
pub(super) fn execute(
    bug: Bug,
    store: &mut Store,
    now: Now,
    shard: ShardId,
    request: Request,
) -> Vec<Vec<Event>> {
    let append = match &request {
        Request::Backlog(_, ask) if bug == Bug::UnconditionalResponse => match &**ask {
            Ask::Advance(_, append) => Some(Request::Append(append.clone())),
            _ => None,
        },
        _ => None,
    };
    let by_shard = store.execute(now, vec![(shard, request)]);
    let is_stale = |event: &Event| matches!(event, Event::Reply(Reply::Backlog(Told::Stale)));
    if let Some(append) = append.filter(|_| by_shard[shard].iter().any(is_stale)) {
        store.execute(now, vec![(shard, append)]);
    }
    by_shard
}

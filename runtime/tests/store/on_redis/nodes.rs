//! Several nodes on one Redis.

use std::collections::BTreeSet;
use std::sync::{Arc, Barrier};

use moorline_core::config::Config;
use moorline_core::id::Generation;
use moorline_core::refusal::Refusal;
use moorline_core::resume::Proofs;
use moorline_core::rights::Right;
use moorline_core::store::members::Membership;
use serde_json::json;

use super::with_rules;
use crate::backend::Place;
use crate::backlog::{after, hooked, steps};
use crate::rig::*;

fn pair(config: Config) -> (Rig, Rig) {
    let first = Rig::at(Place::new(), config);
    let second = first.beside(2);
    (first, second)
}

/// Runs `work` on four more nodes at once, each with its number.
fn race<V: Send>(first: &Rig, work: impl Fn(&mut Rig, u8) -> V + Sync) -> Vec<V> {
    let (place, config, start) = (first.store.place(), &first.config, Barrier::new(4));
    let node = |number: u8, place: Place| {
        let mut rig = Rig::around(place.open(config.clone(), START), config.clone(), START);
        (rig.holder, rig.sessions) = (holder(number.into()), 40 * number);
        start.wait();
        work(&mut rig, number)
    };
    std::thread::scope(|scope| {
        let (node, place) = (&node, || place.clone());
        let threads = [2, 3, 4, 5].map(|number| (number, place()));
        threads
            .map(|(number, at)| scope.spawn(move || node(number, at)))
            .map(|it| it.join().unwrap())
    })
    .into()
}

#[test]
#[ignore = "needs Redis"]
fn a_hot_channel_that_is_trimmed_and_read_by_every_node_gives_each_offset_once() {
    let mut first = Rig::at(Place::new(), with_rules(json!([{"pattern": "c", "max_messages": 5}])));
    let stored = race(&first, |rig, _| {
        let hold = rig.session(&format!("user{}", rig.sessions));
        let round = |seq: u64| {
            let outcomes = rig.append(Some((hold, 2 * seq + 1)), &[("c", "x", None); 2]);
            let page = rig.read("c", Start::Last(9), 9, usize::MAX);
            assert_eq!(page.run.count() as u64, page.head.offset.min(5));
            outcomes.into_iter().map(|it| inside!(it, Outcome::Stored))
        };
        (0..100).flat_map(round).collect::<Vec<_>>()
    });
    let mut all = stored.concat();
    all.sort_by_key(|position| position.offset);
    assert!(all.iter().map(|it| it.offset).eq(1..=800) && all.is_sorted_by(|a, b| a.id < b.id));
    assert_eq!(first.describe("c").head, all[799]);
}

#[test]
#[ignore = "needs Redis"]
fn nodes_that_race_for_a_key_a_token_and_a_quota_share_them_exactly() {
    let mut config = Config::default();
    config.quotas.publish_size = 64 * 50;
    let mut first = Rig::at(Place::new(), config);
    let tokens = Vec::from_iter((0..20).map(|n| first.token(&format!("user{n}"))));
    let own = Vec::from_iter((0..6).map(|_| {
        first.now = first.now + SECOND;
        first.token("ann")
    }));
    let tallies = race(&first, |rig, number| {
        let opened = tokens.iter().filter(|token| rig.open(token).is_ok()).count();
        let keyed = (0..30).map(|key| rig.publish_keyed("keyed", &key.to_string()));
        let keyed = keyed.filter(|it| matches!(it, Outcome::Stored(_))).count();
        let hold = rig.open(&own[usize::from(number)]).unwrap();
        let outcomes = (1..=30).map(|seq| rig.append(Some((hold, seq)), &[("c", "", None)])[0]);
        [opened, keyed, outcomes.filter(|&it| it != Outcome::Refused(Refusal::OverQuota)).count()]
    });
    assert_eq!(
        [0, 1, 2].map(|kind| tallies.iter().map(|it| it[kind]).sum::<usize>()),
        [20, 30, 50]
    );
    assert_eq!([first.kept("keyed").len(), first.kept("c").len()], [30, 50]);
}

#[test]
#[ignore = "needs Redis"]
fn a_room_that_every_node_changes_at_once_tells_each_move_in_order() {
    let mut first = Rig::at(Place::new(), with_rules(json!([{"pattern": "c", "presence": true}])));
    first.ask(Request::Heads(vec!["c".into()]));
    race(&first, |rig, number| {
        for change in 0..30 {
            let user = format!("{number}.{change}");
            let hold = rig.session(&user);
            rig.enter(hold, &user, change);
        }
    });
    let mut version = None;
    for (count, notice) in (1..).zip(first.notices()) {
        let moved = inside!(notice, Notice::Moved);
        assert_eq!((moved.before, moved.count.users), (version, count));
        assert!(version.replace(moved.version) < Some(moved.version));
    }
    let rosters = inside!(first.ask(Request::Rooms(vec![("c".into(), None)])), Reply::Rooms);
    let roster = rosters[0].clone().unwrap();
    assert_eq!((roster.version, BTreeSet::from_iter(roster.members).len()), (version, 120));
}

#[test]
#[ignore = "needs Redis"]
fn what_a_node_remembers_of_a_session_or_a_membership_does_not_outlast_another_nodes_change() {
    let (mut first, mut second) = pair(Config::default());
    let hold = first.session("ann");
    let member = |to| Request::SetMember("c".into(), "ann".into(), to);
    let publish = |rig: &mut Rig, seq| {
        let mut append = inside!(rig.batch(Some((hold, seq)), &[("c", "", None)]), Request::Append);
        Arc::get_mut(&mut append).unwrap().require_membership();
        let Reply::Appended(ousted, outcomes) = rig.ask(Request::Append(append)) else { panic!() };
        (ousted[0], outcomes.first().map(|it| matches!(it, Outcome::Stored(_))))
    };
    second.ask(member(Some(Membership::new(&[Right::Publish], 1))));
    assert_eq!(publish(&mut first, 1), (None, Some(true)));
    second.ask(member(None));
    assert_eq!(publish(&mut first, 2), (None, Some(false)));

    let (proofs, generation) =
        (Proofs { current: [2; 16], previous: Some([1; 16]) }, Generation(9));
    let claim = Request::Claim {
        from: hold,
        generation,
        holder: holder(2),
        proofs,
        attempt: None,
        grant: None,
    };
    assert_eq!(inside!(second.ask(claim), Reply::Claimed).last_seq, 2);
    assert!(
        matches!(first.notices()[..], [Notice::Ousted(_, it, Ousted::Fenced)] if it == hold.generation)
    );
    assert_eq!(publish(&mut first, 3), (Some(Ousted::Fenced), None));
}

#[test]
#[ignore = "needs Redis"]
fn a_publish_of_a_connected_session_is_one_call_that_reads_nothing_first() {
    let mut rig = Rig::at(Place::new(), Config::default());
    let (hold, server) = (rig.session("ann"), rig.store.place().server.clone());
    server.run("CONFIG RESETSTAT");
    rig.append(Some((hold, 1)), &[("c", "1", Some("key")), ("d", "2", None)]);
    assert!(server.ask::<String>("INFO commandstats").contains("cmdstat_evalsha:calls=1,"));
}

#[test]
#[ignore = "needs Redis"]
fn a_batch_sees_its_own_messages_and_keys() {
    let (mut first, mut second) = pair(Config::default());
    second.publish("c", "first");
    let read = Read {
        channel: "c".into(),
        start: Start::Last(9),
        member: None,
        limit: 9,
        bytes: 999,
        watch: true,
    };
    let batch = first.batch(None, &[("c", "next", Some("key")); 2]);
    let events = first.execute(vec![batch, Request::Read(read)]);
    let [Event::Reply(Reply::Appended(_, outcomes)), Event::Reply(Reply::Page(page)), ..] =
        &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!(outcomes[..], [Outcome::Stored(page.head), Outcome::Duplicate(page.head)]);
    assert_eq!((page.run.count(), page.run.last), (2, page.head));
    assert_eq!(second.append(None, &[("c", "next", Some("key"))]), [Outcome::Duplicate(page.head)]);
}

#[test]
#[ignore = "needs Redis"]
fn a_node_whose_clock_is_off_expires_nothing_early_and_its_ids_still_rise() {
    let mut first = Rig::at(Place::new(), Config::default());
    let mut last = first.publish("c", "first");
    for days in [400, -400] {
        let mut other = Rig::around(first.beside(2).store, first.config.clone(), first.now);
        other.step_wall(days);
        let mut other = other.beside(3);
        for rig in [&mut other, &mut first] {
            let next = rig.publish("c", "next");
            assert!(std::mem::replace(&mut last, next).id < next.id);
            assert_eq!(rig.kept("c")[0], "first");
        }
    }
}

#[test]
#[ignore = "needs Redis"]
fn one_node_delivers_a_webhook_until_its_lease_runs_out_and_then_moves_nothing() {
    let (mut first, mut second) = pair(hooked(&["c"]));
    second.publish("c", "1");
    let taken = steps(&first.fetch(after("", 9))[0]);
    second.now = second.now + 5 * SECOND;
    assert!(second.fetch(after("", 9)).is_empty() && !second.advance(taken.clone()));
    assert_eq!(second.lag(), [1, 1, 0]);

    second.now = second.now + SECOND;
    assert_eq!(second.fetch(after("", 9)).len(), 1);
    assert!(!first.advance(taken.clone()), "its own clock still says that it has the lease");
    assert!(second.advance(taken));
    assert_eq!((first.lag(), first.kept("out").len()), ([0, 0, 0], 1));
}

#[test]
#[ignore = "needs Redis"]
fn a_batch_may_have_more_channels_keys_and_runs_than_one_command_takes() {
    let (mut rig, large) = (Rig::at(Place::new(), hooked(&["*"])), "x".repeat(20_000));
    let names = Vec::from_iter((0..9000).map(|n| n.to_string()));
    let mut batch = Vec::from_iter(names.iter().map(|name| (&**name, &**name, Some(&**name))));
    (0..9).for_each(|n| batch.insert(1000 * n, ("large", &large, None)));
    let outcomes = rig.append(None, &batch);
    for index in [0, 1, 2000, 4567, 8000, 9008] {
        let stored = inside!(outcomes[index], Outcome::Stored);
        let page = rig.read(batch[index].0, Start::Before(stored.offset + 1), 1, 0);
        assert_eq!(page.run.last, stored);
    }
    assert_eq!((rig.kept("large").len(), rig.lag()), (9, [9009, 9001, 0]));
    assert_eq!(
        rig.publish_keyed("8999", "8999"),
        Outcome::Duplicate(inside!(outcomes[9008], Outcome::Stored))
    );
}

#[test]
#[ignore = "needs Redis"]
fn an_enrolment_that_is_tried_again_skips_no_cursor() {
    let mut old = Rig::at(Place::new(), hooked(&["*"]));
    let names = Vec::from_iter((0..2000).map(|n| n.to_string()));
    old.append(None, &Vec::from_iter(names.iter().map(|name| (&**name, "x", None))));
    let mut new = Rig::inheriting(old.store.place().clone(), hooked(&["other"]));
    new.allow_writes(false);
    assert!(new.fails("x"));
    new.allow_writes(true);
    new.publish_at_last("x");
    assert_eq!(new.lag(), [0, 0, 0]);
}

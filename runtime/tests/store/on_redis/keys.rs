//! What is left in Redis.

use std::fs;

use moorline_core::config::Config;
use moorline_core::events::Kind;
use moorline_core::refusal::Refusal;
use moorline_core::store::backlog::{Ask, Told};
use moorline_core::store::receipt::{Finding, Inquiry};
use serde_json::json;

use super::{refusal, with_rules};
use crate::backend::Place;
use crate::backlog::{after, hooked, steps};
use crate::redis::Redis;
use crate::rig::*;

fn keys(rig: &Rig) -> Vec<String> {
    let mut keys: Vec<String> = rig.store.place().server.ask("KEYS *");
    keys.sort();
    keys
}

#[test]
#[ignore = "needs Redis"]
fn every_key_has_the_prefix_and_in_time_none_is_left_but_the_stores_own() {
    let mut place = Place::new();
    place.settings.prefix = "app:".into();
    let mut config = with_rules(json!([{"pattern": "c", "presence": true}]));
    config.events.kinds = Kind::ALL.into();
    let mut rig = Rig::at(place, config);
    let hold = rig.session("ann");
    rig.enter(hold, "ann", 0);
    let stored = rig.append(Some((hold, 1)), &[("c", "1", Some("key")), ("c", "2", None)]);
    rig.ack(hold, "c", inside!(stored[0], Outcome::Stored));
    let from = Signaller { hold, user: "ann".into(), needs_membership: false };
    rig.ask(Request::Signal(Some(from), "c".into(), "x".into()));
    rig.ask(Request::Erase("c".into(), 1));
    rig.ask(Request::Revoke("bob".into(), 0));
    assert!(keys(&rig).len() > 20 && keys(&rig).iter().all(|key| key.starts_with("app:")));

    rig.pass(34 * DAY);
    // Leases are swept only while the store is seen to be running.
    (0..5).for_each(|_| rig.pass(SECOND));
    assert_eq!(keys(&rig), ["app:duties", "app:meta"]);
}

#[test]
#[ignore = "needs Redis"]
fn a_channel_of_limited_size_is_trimmed_though_nobody_reads_it() {
    let mut rig = Rig::at(Place::new(), with_rules(json!([{"pattern": "c", "max_messages": 3}])));
    let length = |rig: &Rig| rig.store.place().server.ask::<usize>("XLEN 0:log:c");
    (0..300).for_each(|_| _ = rig.publish("c", "x"));
    assert!(length(&rig) < 70);
    rig.pass(SECOND);
    assert_eq!(length(&rig), 3);
}

#[test]
#[ignore = "needs Redis"]
fn erased_messages_are_not_in_the_next_snapshot_and_their_neighbours_are_whole() {
    let place = Place::of(Redis::with("rdbcompression no\nappendonly yes\nappendfsync always"));
    let (server, mut rig) = (place.server.clone(), Rig::at(place, Config::default()));
    let all = Vec::from_iter((1..=300).map(|n| format!("<{n:03}>{}", "x".repeat(n % 7 * 20))));
    for batch in all.chunks(3) {
        rig.append(None, &Vec::from_iter(batch.iter().map(|data| ("c", &**data, None))));
    }
    for through in [1, 2, 50, 200, 290, 300] {
        assert!(matches!(
            rig.ask(Request::Erase("c".into(), through as u64)),
            Reply::Erased { .. }
        ));
        server.run("SAVE");
        let saved = fs::read(server.dir().join("dump.rdb")).unwrap();
        let saved = String::from_utf8_lossy(&saved);
        let found = Vec::from_iter(all.iter().filter(|data| saved.contains(&data[..5])).cloned());
        assert_eq!([found, rig.kept("c")], [&all[through..], &all[through..]]);
        assert_eq!(
            rig.read("c", Start::Before(u64::MAX), 999, usize::MAX).run.count(),
            300 - through
        );
    }
    assert_eq!(rig.publish("c", "next").offset, 301);
}

#[test]
#[ignore = "needs Redis"]
fn near_maxmemory_publishes_are_refused_and_all_else_goes_on_until_there_is_room() {
    let place = Place::of(Redis::with("maxmemory 8mb\nappendonly yes\nappendfsync always"));
    let (server, mut rig) = (place.server.clone(), Rig::at(place, Config::default()));
    let (data, full) = ("x".repeat(100_000), Outcome::Refused(Refusal::StorageFull));
    let stored = (0..100).take_while(|_| rig.append(None, &[("c", &data, None)]) != [full]).count();
    assert!((20..70).contains(&stored), "{stored}");

    server.run("CONFIG SET maxmemory 1");
    rig.pass(SECOND);
    let hold = rig.session("ann");
    assert_eq!(rig.append(Some((hold, 1)), &[("c", "", None)]), [full]);
    assert_eq!(rig.kept("c").len(), stored);
    server.run("CONFIG SET maxmemory 8mb");
    rig.pass(DAY + HOUR);
    rig.publish("c", &data);
}

#[test]
#[ignore = "needs Redis"]
fn a_webhooks_response_needs_room_for_all_its_messages_together() {
    let place = Place::of(Redis::with("maxmemory 8mb\nappendonly yes\nappendfsync always"));
    let (mut rig, data) = (Rig::at(place, hooked(&["c"])), "x".repeat(100_000));
    rig.publish("c", "1");
    let taken = steps(&rig.fetch(after("", 9))[0]);
    let response = inside!(rig.batch(None, &[("out", &*data, None); 70]), Request::Append);
    let reply =
        rig.ask(Request::Backlog("hook".into(), Ask::Advance(taken.clone(), response).into()));
    assert!(matches!(reply, Reply::Backlog(Told::NoRoom)));
    assert!(rig.advance(taken));
}

#[test]
#[ignore = "needs Redis"]
fn a_newer_format_is_refused_untouched_at_a_start_and_while_running() {
    let mut rig = Rig::at(Place::new(), Config::default());
    let place = rig.store.place().clone();
    place.server.run("HSET 0:meta format 2");
    let digest = || (keys(&rig), place.server.ask::<Vec<Vec<u8>>>("HGETALL 0:meta"));
    let before = digest();
    assert!(refusal(&place.settings).contains("newer"));
    assert!(rig.fails("x"));
    assert_eq!((keys(&rig), place.server.ask("HGETALL 0:meta")), before);
}

#[test]
#[ignore = "needs Redis"]
fn stores_under_other_prefixes_or_in_other_databases_share_nothing() {
    let mut rig = Rig::at(Place::new(), Config::default());
    rig.ask(Request::Heads(vec!["c".into()]));
    let mut numbered = rig.store.place().clone();
    numbered.settings.url = format!("{}/1", numbered.server.url()).parse().ok();
    for place in [Place::new(), numbered] {
        assert_eq!(Rig::at(place, Config::default()).publish("c", "x").offset, 1);
    }
    assert!(rig.notices().is_empty() && rig.kept("c").is_empty());
}

#[test]
#[ignore = "needs Redis"]
fn an_inquiry_reads_cursors_only_until_one_has_reached_its_message() {
    let mut config = Config::default();
    config.quotas.cursors = 1000;
    let mut rig = Rig::at(Place::new(), config);
    let (hold, all) = (rig.session("ann"), ["1", "2", "3", "4"].map(|it| rig.publish("c", it)));
    let ack = |number: usize, to| {
        let cursor = Cursor { name: format!("{number:03}").into(), ..cursor() };
        Request::Ack(hold, "c".into(), cursor, to)
    };
    rig.execute((0..700).map(|number| ack(number, all[0])).collect());
    rig.execute(vec![ack(128, all[1]), ack(699, all[2])]);
    let first_at = |rig: &mut Rig, message| {
        let inquiry =
            Inquiry { channel: "c".into(), message, user: None, cursor: None, watch: false };
        match inside!(rig.ask(Request::Inquire(inquiry)), Reply::Found) {
            Finding::Acknowledged(cursor) => cursor.name.to_string(),
            other => format!("{other:?}"),
        }
    };
    assert_eq!(all.map(|it| first_at(&mut rig, it)), ["000", "128", "699", "Unacknowledged"]);

    // Reading this one would fail the request.
    rig.store.place().server.run("HSET 0:cursors c\0ann\x00699\0 x");
    assert_eq!(first_at(&mut rig, all[1]), "128");
}

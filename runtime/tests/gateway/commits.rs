//! Group commit: what waits for it, what shares it, and what happens when it fails.

use crate::rig::*;

fn commits(rig: &Rig) -> usize {
    rig.link.count(|request| matches!(request, Request::Append(_)))
}

#[test]
fn no_answer_or_delivery_leaves_before_the_store_has_replied() {
    let mut rig = Rig::new();
    let peer = rig.reader("a", json!({"cursor": "c"}));
    for (sent, answers) in [
        (publish(1, "a"), &["published 1 as 1", "message 1"][..]),
        (publish(1, "a"), &["error 409 publish"]),
        (publish(2, "$system"), &["error 403 publish"]),
        (publish(9, "a"), &["error 412 publish"]),
        (ack("a", 1), &["acked 1"]),
        (bye(), &["close 1000"]),
    ] {
        rig.set_store(Mode::Late);
        rig.send(peer, sent);
        rig.pass(2 * SECOND);
        assert_eq!(rig.heard(peer), NOTHING);
        rig.set_store(Mode::Well);
        assert_eq!(rig.heard(peer), answers);
    }
}

#[test]
fn all_that_comes_during_one_commit_shares_the_next_and_each_peer_gets_one_write() {
    let mut rig = Rig::new();
    let (first, others) = (rig.open("bob"), [(); 3].map(|()| rig.reader("a", json!({}))));
    rig.set_store(Mode::Stalled);
    rig.send(first, publish(1, "b"));
    for seq in 1..=4 {
        others.into_iter().for_each(|peer| rig.send(peer, publish(seq, "a")));
    }
    assert_eq!(commits(&rig), 1);
    others.into_iter().for_each(|peer| rig[peer].writes.clear());
    rig.set_store(Mode::Well);
    assert_eq!(commits(&rig), 2);
    for (nth, peer) in (1..).zip(others) {
        let answers = (1..=4).map(|seq| format!("published {seq} as {}", (seq - 1) * 3 + nth));
        assert_eq!(rig.heard(peer), Vec::from_iter(answers.chain(messages(1..=12))));
        assert_eq!(rig[peer].writes.len(), 1);
    }
}

#[test]
fn a_commit_that_can_be_sent_is_due_at_once() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    rig[peer].push(publish(1, "a"));
    let (id, mut input) = (rig[peer].id, std::mem::take(&mut rig[peer].unread));
    rig.shards[0].handle_input(rig.now, id, &mut input);
    assert_eq!(rig.shards[0].next_deadline(), rig.now.mono);
    rig.settle();
    assert_eq!(rig.heard(peer), ["published 1 as 1"]);
}

#[test]
fn a_reader_with_a_backlog_has_one_write_a_turn() {
    let mut rig = Rig::with(|config| config.buffers.write_size = 1000);
    let peer = rig.reader("a", json!({}));
    rig.block(peer);
    rig.post_sized("a", 5, 1000);
    let id = rig[peer].id;
    rig[peer].room = usize::MAX;
    rig.shards[0].handle_writable(id);
    for offset in 1..=5 {
        rig.turn();
        assert_eq!(rig.heard(peer), messages([offset]));
    }
}

#[test]
fn a_failed_commit_is_tried_again_and_keeps_its_place_in_the_order() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    rig.set_store(Mode::Failing);
    rig.send(peer, publish(1, "a"));
    rig.set_store(Mode::Well);
    assert_eq!(rig.ask(peer, publish(2, "a")), NOTHING);
    rig.pass(50 * MILLI);
    assert_eq!(rig.heard(peer), ["published 1 as 1", "published 2 as 2"]);
}

#[test]
fn a_commit_that_failed_and_yet_landed_is_stored_once() {
    let mut rig = Rig::new();
    let (reader, writer) = (rig.reader("a", json!({})), rig.open("bob"));
    rig.set_store(Mode::Unsure);
    rig.send(writer, publish(1, "a"));
    rig.set_store(Mode::Well);
    rig.pass(SECOND);
    assert_eq!(rig.heard(writer), ["error 409 publish"]);
    assert_eq!(rig.heard(reader), ["message 1"]);
}

#[test]
fn after_three_retries_its_publishers_close_with_1013_and_no_answer() {
    let mut rig = Rig::new();
    let (writer, idle) = (rig.open("ann"), rig.open("bob"));
    rig.set_store(Mode::Failing);
    rig.send(writer, publish(1, "a"));
    for (tries, wait) in [(1, 50), (2, 250), (3, 1000)] {
        rig.pass((wait - 1) * MILLI);
        assert_eq!((commits(&rig), rig.heard(writer)), (tries, vec![]));
        rig.pass(MILLI);
    }
    assert_eq!(rig.heard(writer), ["error 1013", "close 1013"]);
    assert_eq!((commits(&rig), rig.held().commit_bytes, rig.heard(idle)), (4, 0, vec![]));
}

#[test]
fn a_publisher_that_has_left_or_is_fenced_shifts_no_other_answer() {
    let mut rig = Rig::new();
    let [gone, fenced, last] = [(); 3].map(|()| rig.open("ann"));
    rig.link.loses_notices = true;
    rig.welcomed(1, rig.resuming(fenced));
    rig.set_store(Mode::Stalled);
    for peer in [gone, fenced, last] {
        rig[peer].push(publish(1, "a"));
        rig[peer].push(publish(2, "a"));
    }
    rig.settle();
    rig.hang_up(gone);
    rig.set_store(Mode::Well);
    assert_eq!(rig.heard(fenced), ["close 4409"]);
    assert_eq!(rig.heard(last), ["published 1 as 3", "published 2 as 4"]);
}

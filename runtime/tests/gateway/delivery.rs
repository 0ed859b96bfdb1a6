//! Messages on their way to readers: from the cache, from the store, and past a gap.

use crate::rig::*;

#[test]
fn readers_at_the_head_are_served_from_the_notice_without_a_read() {
    let mut rig = Rig::new();
    let peers = [(); 2].map(|()| rig.reader("a", json!({})));
    let reads = rig.link.reads();
    rig.post("a", 3);
    rig.post("a", 1);
    for peer in peers {
        assert_eq!(rig.heard(peer), messages(1..=4));
    }
    assert_eq!((rig.link.reads(), rig.shards[0].counters().delivered), (reads, 8));
}

#[test]
fn a_slow_reader_holds_one_write_and_later_catches_up_from_the_store() {
    let mut rig = Rig::with(|config| {
        (config.buffers.write_size, config.buffers.cache_size) = (1000, 4000);
    });
    let [slow, quick] = [(); 2].map(|()| rig.reader("a", json!({})));
    rig.block(slow);
    for _ in 0..10 {
        rig.post_sized("a", 10, 100);
        assert!(rig.held().output_bytes < 1250 && rig.held().cache_bytes < 4500);
    }
    assert_eq!(rig.heard(quick), messages(1..=100));
    assert_eq!(rig.shards[0].counters().fetches, 0);
    rig.unblock(slow);
    assert_eq!(rig.heard(slow), messages(1..=100));
    assert!(rig.shards[0].counters().fetches > 0);
}

#[test]
fn a_busy_channel_does_not_starve_a_quiet_one_on_the_same_connection() {
    let mut rig = Rig::with(|config| config.buffers.write_size = 1000);
    let peer = rig.reader("busy", json!({}));
    rig.ask(peer, subscribe("quiet", json!({})));
    rig.block(peer);
    rig.post_sized("busy", 20, 1000);
    rig.post("quiet", 1);
    rig.unblock(peer);
    let frames = rig.frames(peer);
    assert_eq!(frames.len(), 21);
    assert!(frames[..3].iter().any(|frame| frame["channel"] == "quiet"));
}

#[test]
fn a_reader_that_retention_overtakes_gets_a_gap_and_costs_the_others_no_read() {
    let mut rig = Rig::with(|config| {
        config.buffers.cache_age = 2 * SECOND;
        rule(config, json!({"max_messages": 2}));
    });
    let [behind, near] = [(); 2].map(|()| rig.reader("a", json!({})));
    rig.block(behind);
    rig.post("a", 1);
    rig.post("a", 2);
    rig.pass(2 * SECOND);
    rig.block(near);
    for _ in 0..3 {
        rig.post("a", 1);
    }
    rig.unblock(behind);
    assert_eq!(rig.heard(behind), ["message 1", "gap expired to 4", "message 5", "message 6"]);
    let reads = rig.link.reads();
    rig.unblock(near);
    assert_eq!((rig.heard(near), rig.link.reads()), (messages(1..=6), reads));
}

#[test]
fn readers_behind_at_one_position_share_a_read() {
    let mut rig = Rig::new();
    rig.post("a", 3);
    let peers = [(); 5].map(|()| rig.open("ann"));
    peers.into_iter().for_each(|peer| rig[peer].push(subscribe("a", json!({"last": 3}))));
    rig.settle();
    for peer in peers {
        assert_eq!(rig.heard(peer)[1..], messages(1..=3));
    }
    assert_eq!(rig.shards[0].counters().fetches, 1);
}

#[test]
fn a_failed_read_for_a_reader_behind_is_tried_again_after_a_pause() {
    let mut rig = Rig::new();
    rig.post("a", 2);
    let peer = rig.open("ann");
    rig.set_store(Mode::Late);
    rig.send(peer, subscribe("a", json!({"last": 2})));
    rig.set_store(Mode::Failing);
    rig.set_store(Mode::Well);
    assert_eq!(rig.heard(peer), ["subscribed at 0 of 2"]);
    rig.pass(250 * MILLI);
    assert_eq!(rig.heard(peer), messages(1..=2));
}

#[test]
fn a_connected_reader_is_told_of_a_rollback_wherever_the_new_head_is() {
    for published_since in [0, 2, 4] {
        let mut rig = Rig::new();
        let peer = rig.reader("a", json!({}));
        rig.post("a", 1);
        let backup = rig.link.back_up();
        rig.post("a", 2);
        assert_eq!(rig.heard(peer), messages(1..=3));
        rig.pass(SECOND);
        rig.link.restore(&backup, rig.now);
        for _ in 0..published_since {
            rig.post("a", 1);
        }
        rig.pass(30 * SECOND);
        let heard = rig.heard(peer);
        assert_eq!(heard[0], "gap reset to 1");
        assert_eq!(heard[1..], messages(2..=1 + published_since));
    }
}

#[test]
fn a_signal_is_skipped_only_for_a_reader_who_is_behind() {
    let mut rig = Rig::new();
    let [blocked, sender] = [(); 2].map(|()| rig.reader("a", json!({})));
    rig.block(blocked);
    rig.post("a", 1);
    assert_eq!(rig.ask(sender, signal("a")), ["message 1", "signal"]);
    rig.unblock(blocked);
    assert_eq!(rig.heard(blocked), ["message 1"]);
}

//! One user's load, over however many connections, leaves room for the others.

use crate::rig::*;

const KIB: usize = 1024;

#[test]
fn a_user_is_read_for_64_kib_a_turn_and_their_connections_take_turns() {
    let mut rig = Rig::new();
    let flooders = [(); 4].map(|()| rig.open("eve"));
    let other = rig.open("ann");
    for peer in flooders {
        (0..2000).for_each(|_| rig[peer].push_frame(Kind::Pong, &[0; 125]));
    }
    rig[other].push(heartbeat());
    let unread = |rig: &Rig| flooders.iter().map(|&peer| rig[peer].unread.len()).sum::<usize>();
    let before = unread(&rig);
    rig.turn();
    assert_eq!(before - unread(&rig), 64 * KIB);
    assert_eq!(rig.heard(other), ["heartbeat_ack"]);
    assert_eq!(rig.reads_asked.pop(), Some(rig[flooders[0]].id));
    rig.reads_asked.sort();
    assert_eq!(rig.reads_asked, [1, 2, 3].map(|nth| rig[flooders[nth]].id));
    rig.settle();
    assert_eq!(unread(&rig), 0);
}

#[test]
fn a_user_has_one_share_of_a_commit_and_each_of_their_connections_gets_it_in_turn() {
    let mut rig = Rig::with(|config| config.buffers.share_size = 1);
    let flooders = [(); 3].map(|()| rig.open("eve"));
    let other = rig.open("ann");
    rig.set_store(Mode::Stalled);
    rig.send(other, publish(1, "b"));
    for peer in flooders {
        rig.send_all(peer, (1..=2).map(|seq| publish(seq, "a")));
    }
    rig.send(other, publish(2, "a"));
    assert!(rig[other].is_read);
    rig.set_store(Mode::Well);
    assert_eq!(rig.heard(other)[1], "published 2 as 2");
    let firsts = flooders.map(|peer| rig.frames(peer)[0]["offset"].as_u64().unwrap());
    assert_eq!(firsts, [1, 4, 6]);
}

#[test]
fn while_the_store_is_crowded_a_connection_adds_only_two_requests() {
    let mut rig = Rig::new();
    let peers = [(); 20].map(|()| rig.open("eve"));
    rig.set_store(Mode::Stalled);
    for peer in peers {
        rig.send_all(peer, (0..256).map(|n| subscribe(&n.to_string(), json!({}))));
    }
    assert_eq!(rig.link.reads(), 4 * 256 + 16 * 2);
    rig.set_store(Mode::Well);
    assert!(peers.into_iter().all(|peer| rig.heard(peer).len() == 256));
}

#[test]
fn a_user_has_100_signals_a_second_over_all_shards() {
    let mut rig = Rig::new();
    let reader = rig.reader("a", json!({}));
    let [one, two] = [0, 1].map(|shard| rig.open_on(shard, "eve"));
    let other = rig.open("bob");
    for (pause, allowed) in [(0, 100), (250, 25), (9000, 100)] {
        rig.pass(MILLI * pause);
        rig.send_all(one, (1..allowed).map(|_| signal("a")));
        assert_eq!(rig.ask(two, signal("a")), NOTHING);
        assert_eq!(rig.ask(two, signal("a")), ["error 429 signal"]);
        assert_eq!((rig.heard(one).len(), rig.ask(other, signal("a")).len()), (0, 0));
        assert_eq!(rig.heard(reader).len(), allowed + 1);
    }
}

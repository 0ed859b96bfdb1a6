//! A drain closes connections one after another, and serves each until its turn.

use crate::rig::*;

fn closed(rig: &Rig, peers: &[Peer]) -> usize {
    peers.iter().filter(|&&peer| rig[peer].is_finished).count()
}

#[test]
fn closes_are_spread_evenly_over_the_period() {
    let mut rig = Rig::with(|config| config.timeouts.drain = 2 * SECOND);
    let peers: Vec<_> = (0..40).map(|_| rig.reader("a", json!({}))).collect();
    rig.shards[0].handle_drain(rig.now);
    assert!(!rig.shards[0].is_ready());
    rig.pass(SECOND - MILLI);
    assert_eq!((closed(&rig, &peers), rig.shards[0].is_drained()), (20, false));
    rig.post("a", 1);
    rig.pass(SECOND);
    assert_eq!((closed(&rig, &peers), rig.shards[0].is_drained()), (40, true));
    assert_eq!(rig.heard(peers[0]), ["message 1", "error 1012", "close 1012"]);
    assert_eq!(rig.heard(peers[39]), ["error 1012", "close 1012"]);
}

#[test]
fn a_few_connections_are_not_kept_for_the_whole_period() {
    let mut rig = Rig::new();
    let peers = [(); 3].map(|()| rig.open("ann"));
    rig.shards.iter_mut().for_each(|shard| shard.handle_drain(rig.now));
    assert!(rig.shards[1].is_drained());
    rig.hang_up(peers[1]);
    rig.pass(200 * MILLI);
    assert!(rig.shards[0].is_drained() && closed(&rig, &peers) == 2);
}

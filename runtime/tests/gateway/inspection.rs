//! What an operator sees of a shard: how long commits take, and a user's connections.

use moorline_core::latency::BOUNDS_MS;

use crate::rig::*;

/// The bound of each commit's bucket.
fn commits(rig: &Rig, shard: usize) -> Vec<f64> {
    let counts = rig.shards[shard].vitals().commits.counts;
    BOUNDS_MS
        .into_iter()
        .zip(counts)
        .flat_map(|(bound, count)| vec![bound; count as usize])
        .collect()
}

#[test]
fn a_commit_is_timed_once_from_the_arrival_of_its_first_publish() {
    let mut rig = Rig::new();
    let (first, second) = (rig.open("ann"), rig.open("bob"));
    rig.set_store(Mode::Stalled);
    rig.send(first, publish(1, "a"));
    rig.pass(100 * MILLI);
    rig.send_all(second, (1..=5).map(|seq| publish(seq, "a")));
    rig.pass(150 * MILLI);
    rig.send(first, publish(2, "a"));
    rig.pass(10 * MILLI);
    assert_eq!(commits(&rig, 0), [0.0; 0]);
    rig.set_store(Mode::Well);
    assert_eq!(commits(&rig, 0), [200.0, 500.0]);
    assert_eq!(rig.shards[0].vitals().commits.sum, (260 + 160) * MILLI);
}

#[test]
fn a_batch_of_the_api_is_one_commit_and_a_read_is_none() {
    let mut rig = Rig::new();
    rig.post("a", 3);
    rig.cursors("a");
    assert_eq!(commits(&rig, 1).len(), 1);
}

#[test]
fn a_round_trip_is_guessed_from_the_handshake_until_a_heartbeat_has_measured_it() {
    let mut rig = Rig::new();
    let trips = |rig: &Rig, user| -> Vec<_> {
        let all = rig.shards[0].connections_of(user, "node");
        all.iter().map(|it| it.rtt.map(|rtt| (rtt.ms, rtt.measured))).collect()
    };
    rig.open_on(0, "bob");
    let (peer, token) = (rig.upgrade(0), rig.token("ann"));
    rig.pass(80 * MILLI);
    rig.send(peer, json!({"type": "hello", "token": token, "prompt": true}));
    assert_eq!(trips(&rig, "ann"), [Some((80, false))]);
    rig.pass(60 * SECOND);
    assert_eq!(trips(&rig, "ann"), [Some((1, true))]);
    assert_eq!(trips(&rig, "bob"), [None]);
    rig.hang_up(peer);
    assert_eq!(trips(&rig, "ann"), []);
}

//! The transitions that a connection's life is reported as.

use moorline_core::gateway::Cause::{self, *};
use moorline_core::gateway::Deadline;
use moorline_core::gateway::Stage::{self, *};

use crate::rig::*;

/// Each transition's stages, cause, seconds spent and code.
fn life(rig: &Rig, peer: Peer) -> Vec<(Stage, Stage, Cause, u64, Option<u16>)> {
    rig[peer]
        .life
        .iter()
        .map(|it| (it.from, it.to, it.cause, it.spent.as_secs(), it.code))
        .collect()
}

#[test]
fn a_whole_life_passes_through_every_stage() {
    let mut rig = Rig::new();
    let (peer, token) = (rig.accept(0), rig.token("ann"));
    rig.pass(SECOND);
    rig.send_bytes(peer, &UPGRADE[..9]);
    rig.pass(2 * SECOND);
    rig.send_bytes(peer, &UPGRADE[9..]);
    rig.pass(3 * SECOND);
    rig.send_all(peer, [json!({"type": "hello", "token": token}), bye()]);
    rig.pass(4 * SECOND);
    rig.hang_up(peer);
    assert_eq!(
        life(&rig, peer),
        [
            (Idle, Upgrading, Cause::Request, 1, None),
            (Upgrading, Active, Upgraded, 2, None),
            (Active, Draining, Bye, 3, Some(1000)),
            (Draining, Closed, Hangup, 4, Some(1000)),
        ]
    );
}

#[test]
fn each_way_to_end_an_open_connection_has_its_cause_and_code() {
    type End = fn(&mut Rig, Peer);
    let ends: [(End, Cause, u16); 8] = [
        (|rig, peer| rig[peer].push_frame(Kind::Close, &1001u16.to_be_bytes()), PeerClosed, 1001),
        (|rig, peer| rig[peer].push_frame(Kind::Binary, b"x"), PeerFault, 1003),
        (|rig, peer| rig[peer].push_frame(Kind::Text, b"\xff"), PeerFault, 1007),
        (|rig, _| rig.revoke("ann"), Denied, 4403),
        (|rig, peer| _ = rig.welcomed(1, rig.resuming(peer)), Denied, 4409),
        (|rig, _| rig.shards[0].handle_shutdown(rig.now), Shutdown, 1012),
        (|rig, _| rig.pass(2 * SECOND), Timeout(Deadline::Rights), 4401),
        (
            |rig, peer| {
                rig.set_store(Mode::Failing);
                rig[peer].push(signal("a"));
            },
            StoreAway,
            1013,
        ),
    ];
    for (end, cause, code) in ends {
        let mut rig = Rig::new();
        let token = rig.token_for("ann", 2);
        let peer = rig.welcomed(0, json!({"token": token}));
        end(&mut rig, peer);
        rig.settle();
        let spent = rig.elapsed().as_secs();
        assert_eq!(rig.heard(peer).pop(), Some(format!("close {code}")));
        assert!(rig[peer].is_finished);
        rig.pass(5 * SECOND);
        assert_eq!(
            life(&rig, peer)[2..],
            [
                (Active, Draining, cause, spent, Some(code)),
                (Draining, Closed, Timeout(Deadline::Close), 5, Some(code))
            ]
        );
    }
}

#[test]
fn each_stage_before_the_welcome_times_out_under_its_own_deadline() {
    let mut rig = Rig::new();
    let (idle, upgrading, greeting) = (rig.accept(0), rig.accept(0), rig.upgrade(0));
    rig.send_bytes(upgrading, b"GET");
    rig.pass(10 * SECOND);
    let late = Timeout(Deadline::Request);
    assert_eq!(life(&rig, idle), [(Idle, Closed, late, 5, None)]);
    assert_eq!(life(&rig, upgrading)[1], (Upgrading, Draining, late, 5, Some(408)));
    assert_eq!(
        life(&rig, greeting)[2],
        (Active, Draining, Timeout(Deadline::Hello), 10, Some(4408))
    );
}

#[test]
fn a_plain_request_is_answered_and_never_becomes_active() {
    for (path, status) in [("/healthz", 200), ("/nowhere", 404)] {
        let mut rig = Rig::new();
        let peer = rig.accept(0);
        rig.send_bytes(peer, format!("GET {path} HTTP/1.1\r\n\r\n").as_bytes());
        assert_eq!(life(&rig, peer)[1..], [(Upgrading, Draining, Answered, 0, Some(status))]);
    }
}

#[test]
fn a_hangup_closes_from_any_stage_at_once() {
    let mut rig = Rig::new();
    let peers = [rig.accept(0), rig.accept(0), rig.open("ann")];
    rig.send_bytes(peers[1], b"GET");
    for (peer, stage) in peers.into_iter().zip([Idle, Upgrading, Active]) {
        rig.hang_up(peer);
        assert_eq!(life(&rig, peer).pop(), Some((stage, Closed, Hangup, 0, None)));
    }
}

#[test]
fn a_draining_connection_is_read_but_not_served_and_finishes_once_its_output_has_left() {
    let mut rig = Rig::new();
    let peer = rig.open("ann");
    rig.block(peer);
    rig.send_all(peer, [bye(), publish(1, "a")]);
    rig.send(peer, heartbeat());
    assert!(rig[peer].unread.is_empty() && !rig[peer].is_finished);
    rig.unblock(peer);
    assert!(rig[peer].is_finished);
    assert_eq!(rig.heard(peer), ["close 1000"]);
}

#[test]
fn a_shutdown_is_settled_only_when_the_peers_have_left_and_the_store_has_answered() {
    let mut rig = Rig::new();
    let (idle, open) = (rig.accept(0), rig.open("ann"));
    rig.set_store(Mode::Stalled);
    rig.send(open, publish(1, "a"));
    rig.shards[0].handle_shutdown(rig.now);
    rig.settle();
    assert_eq!(life(&rig, idle), [(Idle, Closed, Shutdown, 0, None)]);
    assert_eq!(rig.heard(open), ["error 1012", "close 1012"]);
    rig.hang_up(open);
    assert!(!rig.shards[0].is_settled() && !rig.shards[0].is_ready());
    rig.set_store(Mode::Well);
    assert!(rig.shards[0].is_settled());
}

//! Memberships and erasures reach every shard in time, whether or not their notices do.

use moorline_core::api::Call;

use crate::rig::*;

const FORBIDDEN: [&str; 1] = ["error 403 subscribe"];

impl Rig {
    fn done(&mut self, call: Call) {
        self.call(call);
        assert_eq!(self.answers.pop().unwrap().status, 204);
    }

    fn grant(&mut self, channel: &str, user: &str, terms: Value) {
        self.done(Call::grant(channel, user, terms.to_string().as_bytes()).unwrap());
    }

    fn withdraw(&mut self, channel: &str, user: &str) {
        self.done(Call::withdraw(channel, user).unwrap());
    }

    fn bare_token(&mut self, user: &str) -> String {
        self.token_with(user, |claims| (claims.subscribe, claims.publish) = Default::default())
    }

    /// A member of `channel` on the first shard, subscribed, whose token allows nothing.
    fn guest(&mut self, channel: &str, user: &str) -> Peer {
        self.grant(channel, user, json!({}));
        let token = self.bare_token(user);
        let peer = self.welcomed(0, json!({"token": token}));
        assert!(self.ask(peer, subscribe(channel, json!({})))[0].starts_with("subscribed"));
        peer
    }

    fn unnoticed(&mut self, act: impl FnOnce(&mut Self)) {
        self.link.loses_notices = true;
        act(self);
        self.link.loses_notices = false;
    }
}

#[test]
fn a_withdrawal_that_is_noticed_costs_one_read_and_disturbs_nobody_else() {
    let mut rig = Rig::new();
    let [ann, bob, cy] = ["ann", "bob", "cy"].map(|user| rig.guest("a", user));
    let reads = rig.link.reads();
    rig.withdraw("a", "bob");
    assert_eq!(rig.heard(bob), FORBIDDEN);
    rig.post("a", 1);
    assert_eq!([ann, cy].map(|peer| rig.heard(peer)), [["message 1"]; 2]);
    assert_eq!((rig.heard(bob).len(), rig.link.reads()), (0, reads + 1));
}

#[test]
fn whatever_follows_a_lost_withdrawal_reveals_it_and_does_not_reach_the_member() {
    let sequels: [fn(&mut Rig); 5] = [
        |rig| _ = rig.post("a", 1),
        |rig| rig.call(Call::signal(&rig.config, "a", None, b"1").unwrap()),
        |rig| rig.grant("other", "cy", json!({})),
        |rig| rig.pass(SECOND),
        |rig| {
            rig.unnoticed(|rig| _ = rig.post("a", 1));
            rig.reader("a", json!({"last": 1}));
        },
    ];
    for sequel in sequels {
        let mut rig = Rig::new();
        let [ann, bob] = ["ann", "bob"].map(|user| rig.guest("a", user));
        rig.unnoticed(|rig| rig.withdraw("a", "bob"));
        assert_eq!(rig.heard(bob), NOTHING);
        sequel(&mut rig);
        assert_eq!(rig.heard(bob), FORBIDDEN);
        let head = rig.post("a", 1)[0]["offset"].as_u64().unwrap();
        assert_eq!(rig.heard(ann), messages(1..=head));
    }
}

#[test]
fn more_members_than_one_round_of_checks_all_go_on_after_a_lost_notice() {
    let mut rig = Rig::new();
    let peers: Vec<_> = (0..300).map(|n| rig.guest("a", &n.to_string())).collect();
    rig.unnoticed(|rig| rig.withdraw("a", "299"));
    rig.post("a", 1);
    let heard: Vec<_> = peers.into_iter().flat_map(|peer| rig.heard(peer)).collect();
    assert_eq!(heard, [&["message 1"; 299][..], &FORBIDDEN].concat());
}

#[test]
fn a_rollback_that_undoes_a_membership_ends_its_subscription() {
    let mut rig = Rig::new();
    let token = rig.bare_token("ann");
    let (peer, backup) = (rig.welcomed(0, json!({"token": token})), rig.link.back_up());
    rig.grant("a", "ann", json!({}));
    assert_eq!(rig.ask(peer, subscribe("a", json!({}))), ["subscribed at 0 of 0"]);
    rig.link.restore(&backup, rig.now);
    rig.pass(SECOND);
    assert_eq!(rig.heard(peer), FORBIDDEN);
}

#[test]
fn a_refresh_moves_a_subscription_between_token_and_membership_without_a_break() {
    let mut rig = Rig::new();
    let peer = rig.guest("a", "ann");
    let tokens = [rig.token("ann"), rig.bare_token("ann"), rig.token("ann"), rig.bare_token("ann")];
    for (offset, token) in (1..).zip(&tokens[..3]) {
        assert_eq!(rig.ask(peer, refresh(token)), ["refreshed"]);
        rig.post("a", 1);
        assert_eq!(rig.heard(peer), messages([offset]));
    }
    rig.withdraw("a", "ann");
    assert_eq!(rig.heard(peer), NOTHING, "its token allows it");
    assert_eq!(rig.ask(peer, refresh(&tokens[3])), ["refreshed", FORBIDDEN[0]]);
}

#[test]
fn a_membership_that_begins_beyond_the_head_hides_messages_until_then() {
    let mut rig = Rig::new();
    let peer = rig.guest("a", "ann");
    rig.grant("a", "ann", json!({"from": 4}));
    rig.post("a", 1);
    assert_eq!(rig.heard(peer), ["gap expired to 1"]);
    rig.post("a", 4);
    assert_eq!(rig.heard(peer), ["gap expired to 3", "message 4", "message 5"]);
}

#[test]
fn when_a_channels_offsets_start_again_its_old_ones_hide_nothing() {
    let mut rig = Rig::with(|config| {
        (config.retention.messages, config.retention.quiet_channels) = (SECOND, 2 * SECOND);
    });
    rig.post("a", 5);
    let peer = rig.guest("a", "ann");
    rig.grant("a", "ann", json!({"from": 6}));
    rig.pass(10 * SECOND);
    rig.post("a", 1);
    assert_eq!(rig.heard(peer), ["gap reset to 0", "message 1"]);
}

#[test]
fn a_withdrawn_member_leaves_the_room_at_once_even_without_a_connection() {
    for is_connected in [true, false] {
        let mut rig = Rig::with_rooms(|_| {});
        let ann = rig.member(1, "ann");
        let bob = rig.guest(ROOM, "bob");
        let token = rig.bare_token("bob");
        rig.send(bob, refresh(&token));
        if !is_connected {
            rig.hang_up(bob);
        }
        rig.pass(MOMENT);
        assert_eq!(rig.heard(ann), ["presence +bob"]);
        rig.withdraw(ROOM, "bob");
        rig.pass(MOMENT);
        assert_eq!(rig.heard(ann), ["presence -bob"]);
    }
}

#[test]
fn erased_messages_leave_the_cache_and_a_reader_who_is_behind_gets_a_gap() {
    for is_lost in [false, true] {
        let mut rig = Rig::with(|config| config.limits.unacknowledged = 1);
        let peer = rig.reader("a", json!({"cursor": "c"}));
        rig.post_sized("a", 4, 10_000);
        assert!(rig.heard(peer) == ["message 1"] && rig.held().cache_bytes > 40_000);

        rig.link.loses_notices = is_lost;
        rig.done(Call::erase("a", 3).unwrap());
        rig.pass(if is_lost { SECOND } else { MILLI });
        assert!(rig.held().cache_bytes < 1000);
        let mut heard = rig.ask(peer, ack("a", 1));
        heard.retain(|frame| frame != "acked 1");
        assert_eq!(heard, ["gap expired to 3", "message 4"]);
    }
}

#[test]
fn a_new_reader_is_not_served_erased_messages_by_a_shard_that_missed_the_notice() {
    let mut rig = Rig::new();
    rig.reader("a", json!({}));
    rig.post("a", 3);
    rig.unnoticed(|rig| rig.done(Call::erase("a", 2).unwrap()));
    let peer = rig.open("bob");
    let heard = rig.ask(peer, subscribe("a", json!({"after": {"offset": 0}})));
    assert_eq!(heard, ["subscribed at 0 of 3", "gap expired to 2", "message 3"]);
}

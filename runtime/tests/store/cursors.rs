//! An ack moves a cursor only forward, unless the cursor's place is no longer in the log.

use moorline_core::id::MessageId;

use crate::rig::*;

#[test]
fn an_earlier_ack_does_not_move_a_cursor_back() {
    let mut rig = Rig::new();
    let (hold, [first, second]) = (rig.session("ann"), ["1", "2"].map(|it| rig.publish("c", it)));
    for to in [second, first, Position::trusted(1), Position::trusted(9)] {
        assert_eq!(rig.ack(hold, "c", to), second);
    }
    rig.pass(DAY / 2);
    rig.publish("c", "3");
    rig.pass(DAY);
    assert!(rig.kept("c").is_empty());
    assert_eq!(rig.ack(hold, "c", first), second, "an expired place is still this log's");
}

#[test]
fn a_later_id_without_a_higher_offset_does_not_move_a_cursor() {
    let mut rig = Rig::new();
    let (hold, [_, at, next]) =
        (rig.session("ann"), ["1", "2", "3"].map(|it| rig.publish("c", it)));
    for to in [at, Position { offset: 2, ..next }, Position { offset: 1, ..next }] {
        assert_eq!(rig.ack(hold, "c", to), at);
    }
}

#[test]
fn an_ack_replaces_a_cursor_from_a_lost_log() {
    // Beyond the head, and another message at its offset. Its id may be lower or higher.
    for (offset, step) in [(9, 1000), (2, 1000), (9, -1000), (2, -1000)] {
        let mut rig = Rig::new();
        let (hold, first) = (rig.session("ann"), rig.publish("c", "1"));
        let id = rig.publish("c", "2").id.unwrap().get();
        let lost = Position { offset, id: MessageId::new(id.wrapping_add_signed(step)) };
        assert_eq!(rig.ack(hold, "c", lost), lost);
        assert_eq!(rig.ack(hold, "c", first), first);
        assert_eq!(rig.describe("c").cursors[0].offset, 1);
    }
}

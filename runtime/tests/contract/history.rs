//! Reading a channel backwards.

use crate::support::*;

#[test]
fn history_gives_the_newest_messages_below_an_offset_oldest_first() {
    let server = Server::start();
    server.fill("c", 10);
    let mut conn = server.user("ann");
    for (options, expected) in [
        (json!({"before": 8, "limit": 3}), &[5, 6, 7][..]),
        (json!({"before": 3, "limit": 50}), &[1, 2]),
        (json!({"before": 99, "limit": 2}), &[9, 10]),
        (json!({"limit": 2}), &[9, 10]),
        (json!({"before": 1, "limit": 50}), &[]),
    ] {
        assert_eq!(offsets(&conn.history("c", options)), expected);
    }
    assert_like!(conn.history("unused", json!({"limit": 5})), {"messages": []});
}

#[test]
fn history_has_the_messages_as_they_were_delivered_and_subscribes_to_nothing() {
    let server = Server::start();
    let (mut conn, mut reader) = (server.user("ann"), server.reader("c", json!({})));
    conn.publish_with("c", "hi", json!({"headers": {"a": "b"}}));
    let answer = conn.history("c", json!({"limit": 1}));
    assert_like!(answer, {"type": "history", "channel": "c"});
    assert_eq!(answer["messages"], json!([reader.recv()]));
    server.post("c", 2);
    conn.expect_nothing();
}

#[test]
fn history_ends_where_retention_does() {
    let server = Server::with("[[channels]]\npattern = 'c'\nmax_messages = 3");
    server.fill("c", 10);
    server.await_expiry("c", 7);
    let mut conn = server.user("ann");
    assert_eq!(offsets(&conn.history("c", json!({"limit": 50}))), [8, 9, 10]);
    assert_like!(conn.history("c", json!({"before": 8, "limit": 50})), {"messages": []});
}

#[test]
fn the_byte_budget_shortens_a_page_but_never_empties_it() {
    let server = Server::with("[limits]\npage_size = '10KiB'");
    for size in [4, 4, 4, 40, 4, 4, 4, 4, 40] {
        server.post("c", sized(size * KIB));
    }
    let (mut conn, mut before) = (server.user("ann"), 10);
    while before > 1 {
        let page = offsets(&conn.history("c", json!({"before": before, "limit": 50})));
        assert!((1..=4).contains(&page.len()), "{page:?}");
        assert!(page.iter().copied().eq(page[0]..before), "{page:?} before {before}");
        before = page[0];
    }
    assert!(offsets(&server.page("c", "after=0&limit=50")).len() <= 4);
    assert_eq!(server.stored("c").len(), 9);
}

#[test]
fn a_malformed_history_gets_400() {
    let server = Server::start();
    for options in [json!({"before": "8"}), json!({"limit": -1})] {
        let answer = server.user("ann").history("c", options);
        assert_like!(answer, {"type": "error", "op": "history", "channel": "c", "code": 400});
    }
}

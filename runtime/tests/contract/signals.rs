//! Signals reach those who are listening now, and nobody else.

use crate::support::*;

#[test]
fn a_signal_reaches_every_subscriber_stamped_and_is_not_stored() {
    let server = Server::start();
    let mut readers = [(); 4].map(|()| server.reader("c", json!({})));
    let mut sender = server.user("ann");
    sender.subscribe("c", json!({}));
    sender.send(merged(signal("c", "typing"), json!({"from": "mallory"})));
    for reader in readers.iter_mut().chain([&mut sender]) {
        assert_like!(reader.recv(), {
            "type": "signal", "channel": "c", "from": "ann", "data": "typing", "offset": null,
        });
        reader.expect_nothing();
    }
    server.reader("c", json!({"after": {"offset": 0}})).expect_nothing();
    assert_like!(server.resume(&sender).publish("c", 1), {"seq": 1, "offset": 1});
}

#[test]
fn a_signal_is_answered_only_if_it_is_refused() {
    let server = Server::with("[limits]\ndata_size = 1000");
    let mut conn = server.user("ann");
    conn.send(signal("c", sized(1000)));
    conn.expect_nothing();
    for (frame, code) in [
        (signal("user:bob", 1), 403),
        (signal("a*", 1), 400),
        (json!({"type": "signal", "channel": "c"}), 400),
        (signal("c", sized(1001)), 413),
    ] {
        assert_like!(conn.ask(frame), {"type": "error", "op": "signal", "code": code});
    }
}

#[test]
fn the_api_sends_signals_byte_for_byte() {
    let server = Server::start();
    let mut readers = [(); 4].map(|()| server.reader("c", json!({})));
    server.api("POST /v1/channels/c/signals", QUIRKY).no_content();
    for reader in &mut readers {
        assert_mentions(&reader.recv_text(), &[r#""signal""#, QUIRKY]);
    }
    server.api("POST /v1/channels/nobody/signals", "1").no_content();
    server.api("POST /v1/channels/c/signals", "{").error(400);
    assert_eq!(server.head("c"), 0);
}

#[test]
fn a_signal_is_skipped_for_a_reader_who_is_behind() {
    let server = Server::start();
    let mut slow = server.reader("c", json!({}));
    let count = server.flood("c");
    // Once readers on every thread have the signal, the slow one has been passed over.
    let mut prompt = [(); 4].map(|()| server.reader("c", json!({})));
    server.api("POST /v1/channels/c/signals", "1").no_content();
    prompt.iter_mut().for_each(|reader| assert_like!(reader.recv(), {"type": "signal"}));
    slow.expect_messages(1..=count);
    slow.expect_nothing();
}

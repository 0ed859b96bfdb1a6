//! The default times that are short enough to wait for. None may end early.

use std::io::Read;

use crate::support::*;

#[test]
fn a_request_has_five_seconds_and_a_hello_ten() {
    let (server, began) = (Server::start(), clock());
    let (mut mute, [mut late, mut silent]) =
        (dial(server.address), [(); 2].map(|()| server.connect()));
    mute.read_to_end(&mut Vec::new()).unwrap();
    assert!(clock() - began > 4.99);
    late.send(json!({"type": "hello", "token": token(json!({}))}));
    late.welcomed();
    silent.expect_close(4408);
    assert!(clock() - began > 9.99);
}

#[test]
fn a_message_is_redelivered_after_three_seconds() {
    let (server, began) = (Server::start(), clock());
    server.post("c", 1);
    let mut conn = server.reader("c", json!({"cursor": "job", "redeliver": true}));
    conn.expect_messages([1]);
    assert_like!(conn.recv(), {"offset": 1, "redelivered": true});
    assert!(clock() - began > 2.99);
}

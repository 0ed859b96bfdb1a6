//! Every publish gets one answer, in order, and its `seq` keeps that answer for ever.

use std::io::Write;

use crate::support::*;

fn refused(seq: u64, code: u16) -> Value {
    json!({"type": "error", "op": "publish", "seq": seq, "code": code})
}

#[test]
fn a_publish_is_answered_with_its_position_and_delivered_with_its_sender() {
    let (server, before) = (Server::start(), now() * 1000);
    let mut reader = server.reader("orders", json!({}));
    let more = json!({"headers": {"a": "b"}, "from": "mallory", "unknown": [1]});
    let answer = server.user("ann").publish_with("orders", json!({"n": 1}), more);
    assert_like!(answer, {"type": "published", "seq": 1, "offset": 1, "duplicate": null});
    let message = reader.recv();
    assert_like!(message, {
        "type": "message", "channel": "orders", "offset": 1, "id": id(&answer).to_string(),
        "from": "ann", "data": {"n": 1}, "headers": {"a": "b"},
    });
    assert!((before..(now() + 1) * 1000).contains(&message["time"].as_i64().unwrap()), "{message}");
}

#[test]
fn data_is_passed_on_byte_for_byte() {
    let server = Server::start();
    let (mut writer, mut live) = (server.user("ann"), server.reader("c", json!({})));
    writer.ask(format!(r#" {{"data": {QUIRKY} , "channel":"\u0063","seq":1,"type":"publish"}} "#));
    let mut late = server.reader("c", json!({"last": 1}));
    writer.send(json!({"type": "history", "channel": "c", "limit": 1}));
    let page = server.api("GET /v1/channels/c/messages?after=0", "").text;
    for text in [live.recv_text(), late.recv_text(), writer.recv_text(), page] {
        assert_mentions(&text, &[QUIRKY]);
    }
}

#[test]
fn data_is_any_json_value() {
    let server = Server::start();
    let mut conn = server.user("ann");
    let values = [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})];
    for value in &values {
        conn.publish("c", value.clone());
    }
    let stored = server.stored("c");
    assert!(stored.iter().map(|message| message.get("data").unwrap()).eq(&values), "{stored:?}");
}

#[test]
fn two_publishes_that_look_alike_are_two_messages() {
    let server = Server::start();
    let mut conn = server.user("ann");
    assert_like!(conn.publish("c", "same"), {"offset": 1});
    assert_like!(conn.publish("c", "same"), {"offset": 2, "duplicate": null});
}

#[test]
fn a_burst_is_answered_in_order_whatever_its_outcomes() {
    let server = Server::start();
    let mut conn = server.user("ann");
    let (mut burst, mut expected) = (Vec::new(), Vec::new());
    for round in 0..100 {
        let seq = 3 * round;
        let stored = |seq| json!({"type": "published", "seq": seq, "offset": round + 1});
        for (frame, answer) in [
            (publish(seq + 1, "a", 1), stored(seq + 1)),
            (publish(seq + 2, "$no", 1), refused(seq + 2, 403)),
            (publish(seq + 1, "a", 1), refused(seq + 1, 409)),
            (publish(seq + 9, "a", 1), refused(seq + 9, 412)),
            (publish(seq + 2, "a", 1), refused(seq + 2, 403)),
            (publish(seq + 3, "b", 1), stored(seq + 3)),
        ] {
            burst.extend(text_frame(frame.to_string()));
            expected.push(answer);
        }
    }
    conn.send_bytes(&burst);
    expected.iter().for_each(|answer| check_like(&conn.recv(), answer));
    conn.expect_nothing();
}

#[test]
fn passing_load_is_never_a_refusal() {
    let server = Server::with("[buffers]\ncommit_size = '4KiB'");
    let mut conn = server.user("ann");
    let mut socket = conn.socket.get_ref().try_clone().unwrap();
    let frames = (1..=400).map(|seq| text_frame(publish(seq, "c", sized(KIB)).to_string()));
    std::thread::scope(|scope| {
        scope.spawn(move || socket.write_all(&frames.collect::<Vec<_>>().concat()).unwrap());
        for seq in 1..=400 {
            assert_like!(conn.recv(), {"type": "published", "seq": seq, "offset": seq});
        }
    });
}

#[test]
fn a_repeated_seq_gets_409_and_is_not_stored_again() {
    let server = Server::start();
    let mut conn = server.user("ann");
    conn.publish("c", "first");
    assert_like!(conn.ask(publish(1, "c", "first")), refused(1, 409));
    assert_like!(conn.ask(publish(1, "$other", "second")), refused(1, 409));
    assert_like!(server.resume(&conn).ask(publish(1, "c", "first")), refused(1, 409));
    assert_like!(json!(server.stored("c")), [{"data": "first"}]);
}

#[test]
fn a_seq_that_skips_ahead_gets_412_and_uses_nothing_up() {
    let server = Server::start();
    let mut conn = server.user("ann");
    assert_like!(conn.ask(publish(2, "c", 1)), refused(2, 412));
    assert_like!(conn.ask(publish(1 << 53, "$no", 1)), refused(1 << 53, 412));
    let mut conn = server.resume(&conn);
    assert_like!(conn.publish("c", 1), {"seq": 1, "offset": 1});
    assert_like!(conn.publish("c", 2), {"seq": 2, "offset": 2});
}

#[test]
fn a_publish_without_a_usable_seq_gets_400_and_uses_nothing_up() {
    let server = Server::start();
    let mut conn = server.user("ann");
    for seq in [json!(null), json!(0), json!(-1), json!(1.5), json!("1"), json!(1e30)] {
        let answer = conn.ask(merged(publish(1, "c", 1), json!({"seq": seq})));
        assert_like!(answer, {"type": "error", "op": "publish", "code": 400});
    }
    assert_like!(conn.publish("c", 1), {"seq": 1, "offset": 1});
}

#[test]
fn every_other_defect_uses_up_the_seq_and_a_repeat_gets_the_same_refusal() {
    let server = Server::with("[limits]\ndata_size = '300KiB'");
    let mut conn = server.user("ann");
    let defects = [
        (r#""data":1"#.to_owned(), 400),
        (r#""channel":7,"data":1"#.into(), 400),
        (r#""channel":"a*","data":1"#.into(), 400),
        (r#""channel":"\ud800","data":1"#.into(), 400),
        (r#""channel":"c""#.into(), 400),
        (r#""channel":"c","channel":"d","data":1"#.into(), 400),
        (r#""channel":"c","data":1,"headers":[]"#.into(), 400),
        (r#""channel":"c","data":1,"headers":{"a":1}"#.into(), 400),
        (format!(r#""channel":"c","data":{}"#, nested(100_000)), 400),
        (r#""channel":"user:bob","data":1"#.into(), 403),
        (format!(r#""channel":"c","data":{}"#, sized(301 * KIB)), 413),
    ];
    for (seq, (fields, code)) in (1..).zip(&defects) {
        let frame = format!(r#"{{"type":"publish",{fields},"seq":{seq}}}"#);
        assert_like!(conn.ask(&frame), refused(seq, *code));
        assert_like!(conn.ask(&frame), refused(seq, *code));
    }
    let mut conn = server.resume(&conn);
    assert_like!(conn.welcome, {"last_seq": defects.len()});
    for (seq, (_, code)) in (1..).zip(&defects) {
        assert_like!(conn.ask(publish(seq, "c", "mended")), refused(seq, *code));
    }
    assert_like!(conn.publish("c", 1), {"offset": 1});
}

#[test]
fn a_repeat_older_than_the_last_thousand_refusals_gets_410() {
    let server = Server::start();
    let mut conn = server.user("ann");
    conn.publish("c", 1);
    (2..=1001).for_each(|seq| conn.send(publish(seq, "$no", 1)));
    (2..=1001).for_each(|seq| assert_like!(conn.recv(), refused(seq, 403)));
    let codes =
        |conn: &mut Conn| [1, 2, 3].map(|seq| conn.ask(publish(seq, "c", 1))["code"].take());
    assert_eq!(codes(&mut conn), [409, 403, 403]);

    conn.ask(publish(1002, "$no", 1));
    assert_eq!(codes(&mut conn), [410, 410, 403]);
    assert_eq!(codes(&mut server.resume(&conn)), [410, 410, 403]);
}

#[test]
fn a_burst_cut_at_each_byte_in_turn_is_stored_once_and_in_order() {
    let server = Server::start();
    let burst = |first: u64| -> Vec<u8> {
        (first..first + 2).flat_map(|seq| text_frame(publish(seq, "c", seq).to_string())).collect()
    };
    let (mut conn, mut first) = (server.user("ann"), 1);
    for cut in 1..=burst(1).len() {
        conn.send_bytes(&burst(first)[..cut]);
        conn.socket.get_ref().shutdown(std::net::Shutdown::Both).unwrap();
        conn = server.resume(&conn);
        conn.send_bytes(&burst(first));
        for seq in first..first + 2 {
            let stored = json!({"type": "published", "seq": seq, "offset": seq});
            check_like(&conn.recv(), &if seq <= conn.seq { refused(seq, 409) } else { stored });
        }
        first += 2;
    }
    assert!(
        server.stored("c").iter().map(|message| message["data"].as_u64().unwrap()).eq(1..first)
    );
}

#[test]
fn a_full_store_refuses_with_507_and_everything_else_goes_on() {
    let server = Server::with("[limits]\nstorage_size = '2MiB'");
    let mut conn = server.user("ann");
    let mut answers = (0..200).map(|_| conn.publish("c", sized(64 * KIB)));
    let refusal = answers.find(|answer| answer["type"] == "error").expect("the budget is enforced");
    assert_like!(refusal, refused(conn.seq, 507));
    assert_like!(conn.ask(publish(conn.seq, "c", 1)), refused(conn.seq, 507));
    server.api("POST /v1/channels/c/messages", &sized(64 * KIB).to_string()).error(507);

    let mut reader = server.resume(&server.user("bob"));
    reader.subscribe("c", json!({"cursor": "new"}));
    reader.expect_messages(1..conn.seq);
    let acked = reader.ask(json!({"type": "ack", "channel": "c", "offset": conn.seq - 1}));
    assert_like!(acked, {"type": "acked"});
    assert!(conn.seq > 8, "only {} messages of 64 KiB fitted", conn.seq - 1);
}

#[test]
fn a_full_store_takes_publishes_again_once_messages_expire() {
    let budget = "[limits]\nstorage_size = '2MiB'\n";
    let server = Server::with(&format!("{budget}[retention]\nmessages = '1s'"));
    let mut conn = server.user("ann");
    eventually("the store is full", || conn.publish("c", sized(MIB))["code"] == 507);
    let refused_seq = conn.seq;
    eventually("there is room", || conn.publish("c", sized(64 * KIB))["type"] == "published");
    assert_like!(conn.ask(publish(refused_seq, "c", 1)), refused(refused_seq, 507));
}

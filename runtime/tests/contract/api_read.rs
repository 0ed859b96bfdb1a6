//! The HTTP API: pages, long polls, and its own cursors.

use crate::support::*;

#[test]
fn a_page_holds_the_messages_after_a_position_as_a_subscriber_gets_them() {
    let server = Server::start();
    let mut reader = server.reader("c", json!({}));
    server.user("ann").publish_with("c", "hi", json!({"headers": {"a": "b"}}));
    assert_eq!(server.page("c", "after=0"), json!({"messages": [reader.recv()]}));

    let second = id(&server.fill("c", 4)[0]);
    for (query, expected) in [
        ("after=1&limit=2", &[2, 3][..]),
        (&format!("after=2&after_id={second}"), &[3, 4, 5]),
        ("after=5", &[]),
    ] {
        let page = server.page("c", query);
        assert_eq!((&offsets(&page)[..], &page["gap"]), (expected, &Value::Null));
    }
}

#[test]
fn a_page_holds_up_to_a_thousand_messages() {
    let server = Server::start();
    server.fill("c", 1001);
    assert_eq!(offsets(&server.page("c", "after=0&limit=1000")).len(), 1000);
    let over = server.api("GET /v1/channels/c/messages?after=0&limit=1001", "");
    assert!(over.status == 400 || offsets(&over.json(200)).len() == 1000);
}

#[test]
fn a_malformed_query_gets_400_and_names_its_fault() {
    let server = Server::start();
    for (name, value) in [("after", "x"), ("after", "-1"), ("limit", "x"), ("wait", "-1")] {
        let reply = server.api(&format!("GET /v1/channels/c/messages?{name}={value}"), "");
        assert_mentions(&reply.error(400), &[name]);
    }
}

#[test]
fn a_long_poll_ends_when_there_is_a_message() {
    let server = Server::start();
    // They would wait far longer than any test does.
    let poll = || offsets(&server.page("c", "after=0&limit=1&wait=300"));
    std::thread::scope(|scope| {
        let waiting = [(); 4].map(|()| scope.spawn(poll));
        let before = clock();
        assert_like!(server.page("c", "after=0&wait=1"), {"messages": []});
        assert!(clock() - before > 0.99, "an empty poll ended early");
        server.user("ann").publish("c", 1);
        waiting.into_iter().for_each(|poll| assert_eq!(poll.join().unwrap(), [1]));
    });
    assert_eq!(poll(), [1]);
}

#[test]
fn a_wait_may_be_its_limit_and_not_the_least_bit_more() {
    let server = Server::with("timeouts.long_poll = '1360ms'");
    server.fill("c", 1);
    for path in ["messages", "messages/1/receipt"] {
        let get = |wait: &str| server.api(&format!("GET /v1/channels/c/{path}?wait={wait}"), "");
        for wait in ["0", "-0.0", "5e-324", "1.36"] {
            get(wait).json(200);
        }
        for wait in ["1.3600000000000003", "-5e-324", "NaN", "inf", "1e300"] {
            assert_mentions(&get(wait).error(400), &["`wait`", "0 to 1.36 seconds"]);
        }
    }
}

#[test]
fn a_long_poll_does_not_sit_on_a_gap() {
    let page = Server::start().page("c", "after=7&wait=300");
    assert_like!(page, {"messages": [], "gap": {"reason": "reset"}});
}

#[test]
fn a_channel_tells_its_head_and_oldest_message() {
    let server = Server::start();
    assert_eq!(server.info("c")["head"], json!({"offset": 0}));
    let head = server.fill("c", 3).remove(2);
    assert_like!(server.info("c"), {"head": head, "oldest": 1, "cursors": []});
}

#[test]
fn the_apis_cursors_move_only_when_put_and_may_move_back() {
    let server = Server::start();
    let positions = server.fill("c", 4);
    let read = || offsets(&server.page("c", "cursor=a%2Fb"));
    assert_eq!([read(), read()], [[1, 2, 3, 4]; 2]);
    for (position, rest) in [(&positions[2], &[4][..]), (&json!({"offset": 1}), &[2, 3, 4])] {
        server.api("PUT /v1/channels/c/cursors/a%2Fb", &position.to_string()).no_content();
        assert_eq!(read(), rest);
    }
    assert_like!(server.info("c"), {"cursors": [{"user": null, "name": "a/b", "offset": 1}]});
    server.reader("c", json!({"cursor": "a/b"})).expect_messages([1]);
}

#[test]
fn a_cursor_must_be_put_a_position() {
    let server = Server::start();
    for body in ["", "3", "{}", r#"{"offset":-1}"#] {
        server.api("PUT /v1/channels/c/cursors/job", body).error(400);
    }
    assert_like!(server.info("c"), {"cursors": []});
}

#[test]
fn a_cursor_beyond_the_head_gets_409() {
    let server = Server::start();
    server.fill("c", 2);
    let refusal = server.api("PUT /v1/channels/c/cursors/job", r#"{"offset":3}"#).error(409);
    assert_mentions(&refusal, &["beyond the head", "2"]);
    assert_like!(server.info("c"), {"cursors": []});
}

//! Presence, over WebSocket and HTTP.

use crate::support::*;

const ROOMS: &str = "[[channels]]\npattern = \"room:*\"\npresence = true\n";
const ROOM: &str = "room:a/é";

/// Rooms, with these `[timeouts]`.
fn server(timeouts: &str) -> Server {
    Server::with(&format!("{ROOMS}[timeouts]\n{timeouts}"))
}

/// Subscribes, and gives the first `presence` frame.
#[track_caller]
fn enter(conn: &mut Conn, options: Value) -> Value {
    assert_like!(conn.subscribe(ROOM, options), {"type": "subscribed", "presence": true});
    conn.recv()
}

fn member(conn: &Conn) -> Value {
    json!({"user": conn.welcome["user"], "session": conn.welcome["session"]})
}

/// Two members, on different shards, and the last frame that each got.
fn ann_and_bob(server: &Server) -> (Conn, Conn, Value) {
    let (mut ann, mut bob) = (server.user("ann"), server.user("b\"ö'b"));
    assert_like!(enter(&mut ann, json!({})), {"members": [member(&ann)]});
    let room = enter(&mut bob, json!({}));
    assert_like!(room, {"users": 2, "sessions": 2, "members": [member(&ann), member(&bob)]});
    assert_like!(ann.recv(), {"joined": [member(&bob)], "left": [], "version": room["version"]});
    (ann, bob, room)
}

fn listed(server: &Server, query: &str) -> Reply {
    server.api(&format!("GET {}/presence?{query}", path(ROOM)), "")
}

#[test]
fn unsubscribing_bye_and_revocation_do_not_wait_for_the_grace() {
    let server = server("grace = \"1h\"");
    let (mut ann, mut bob, _) = ann_and_bob(&server);
    bob.send(json!({"type": "unsubscribe", "channel": ROOM}));
    assert_like!(ann.recv(), {"type": "presence", "channel": ROOM, "left": [member(&bob)], "users": 1});
    for is_revoked in [false, true] {
        let mut cy = server.user("cy");
        enter(&mut cy, json!({}));
        assert_like!(ann.recv(), {"joined": [member(&cy)]});
        match is_revoked {
            true => server.api("POST /v1/users/cy/revoke", "").no_content(),
            false => cy.send(json!({"type": "bye"})),
        }
        assert_like!(ann.recv(), {"left": [member(&cy)]});
    }
}

#[test]
fn a_reconnect_shows_nothing_even_across_kill_9() {
    let server = server("grace = \"1h\"");
    let (mut ann, bob, room) = ann_and_bob(&server);
    let held = json!({"presence": room["version"]});
    let same = json!({"version": room["version"], "members": null, "joined": [], "left": []});
    bob.socket.get_ref().shutdown(std::net::Shutdown::Both).unwrap();
    let mut bob = server.resume(&bob);
    check_like(&enter(&mut bob, held.clone()), &same);
    ann.expect_nothing();

    let server = server.restart();
    for conn in [ann, bob] {
        check_like(&enter(&mut server.resume(&conn), held.clone()), &same);
    }
}

#[test]
fn one_who_does_not_come_back_after_kill_9_or_a_cut_is_seen_to_leave() {
    let server = server("grace = \"1s\"\nlease = \"3s\"");
    let (ann, ..) = ann_and_bob(&server);
    let server = server.restart();
    let mut ann = server.resume(&ann);
    let mut frame = enter(&mut ann, json!({}));
    // A slow restart may have outlasted the lease.
    if frame["sessions"] == 2 {
        frame = ann.recv();
    }
    assert_like!(frame, {"sessions": 1});
    assert_like!(listed(&server, "").json(200), {"members": [member(&ann)]});

    let mut cy = server.user("cy");
    enter(&mut cy, json!({}));
    let cy_as_member = member(&cy);
    assert_like!(ann.recv(), {"joined": [cy_as_member]});
    drop(cy);
    assert_like!(ann.recv(), {"left": [cy_as_member]});
}

#[test]
fn the_api_lists_counts_filters_and_pages() {
    let server = server("");
    assert_eq!(listed(&server, "").json(200), json!({"users": 0, "sessions": 0, "members": []}));
    let mut conns = ["ann", "bob", "bob", "cy"].map(|user| server.user(user));
    conns.iter_mut().for_each(|conn| _ = enter(conn, json!({})));
    let mut all = conns.each_ref().map(member);
    all[1..3].sort_by_key(|member| member["session"].to_string());

    let within_bob = format!("after=bob&after_session={}", all[1]["session"].as_str().unwrap());
    for (query, members) in [
        ("", &all[..]),
        ("limit=0", &[]),
        ("limit=2", &all[..2]),
        ("user=bob", &all[1..3]),
        ("user=bob&after=ann", &all[1..3]),
        ("user=ann&after=ann", &[]),
        ("user=bo", &[]),
        ("after=bob", &all[3..]),
        (&within_bob, &all[2..]),
    ] {
        let expected = json!({"users": 3, "sessions": 4, "members": members});
        assert_eq!(listed(&server, query).json(200), expected, "{query}");
    }
}

#[test]
fn the_api_says_what_is_wrong_with_a_request() {
    let server = server("");
    let lone = format!("after_session={}", "0".repeat(32));
    for (query, word) in [
        ("limit=100001", "100000"),
        ("user=a*", "`*`"),
        ("after=a&after_session=12", "32 hexadecimal"),
        (&lone, "needs `after`"),
        ("usr=a", "usr"),
    ] {
        assert_mentions(&listed(&server, query).error(400), &[word]);
    }
    let refusal = server.api("GET /v1/channels/news/presence", "").error(404);
    assert_mentions(&refusal, &["presence = true"]);
}

#[test]
fn members_from_before_presence_was_turned_off_do_not_come_back_with_it() {
    let short = "[timeouts]\ngrace = \"1s\"\nlease = \"3s\"\n";
    let server = Server::with(&format!("{ROOMS}{short}"));
    let (ann, ..) = ann_and_bob(&server);
    let home = server.kill();
    home.configure("");
    let server = home.start();
    assert_like!(server.resume(&ann).subscribe(ROOM, json!({})), {"presence": null});

    let home = server.kill();
    home.configure(ROOMS);
    let server = home.start();
    eventually("the room is empty", || listed(&server, "").json(200)["sessions"] == 0);
}

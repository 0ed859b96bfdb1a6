//! Erasing messages, and deleting cursors.

use std::fs;

use crate::support::*;

impl Server {
    pub(crate) fn erase(&self, channel: &str, through: u64) -> Reply {
        self.api(&format!("DELETE {}/messages?through={through}", path(channel)), "")
    }

    fn has_on_disk(&self, text: &str) -> bool {
        let files = fs::read_dir(self.home.path("data")).unwrap().map(|file| file.unwrap().path());
        let mut written = files.filter(|path| path.is_file() && !path.ends_with("reserve"));
        written.any(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text))
    }
}

#[test]
fn erased_messages_are_gone_from_every_file_and_readers_get_a_gap() {
    let server = Server::start();
    let mut writer = server.user("ann");
    let _cached = [(); 2].map(|()| server.reader("a/é", json!({})));
    writer.publish("a/é", "large secret ".repeat(9000));
    writer.publish_with("a/é", "small secret", json!({"headers": {"note": "header secret"}}));
    let last = position(&writer.publish("a/é", "last secret"));
    writer.publish("a/é", "kept message");
    writer.publish("other", "kept neighbour");
    assert!(server.has_on_disk("small secret"));

    server.erase("a/é", 3).no_content();
    assert!(!server.has_on_disk("secret"));
    assert!(server.has_on_disk("kept message") && server.has_on_disk("kept neighbour"));
    let check = |server: &Server| {
        let gap = json!({"reason": "expired", "position": last});
        for mut reader in [(); 2].map(|()| server.reader("a/é", json!({"cursor": "new"}))) {
            assert_like!(reader.recv(), gap.clone());
            reader.expect_messages([4]);
            assert_eq!(offsets(&reader.history("a/é", json!({}))), [4]);
        }
        assert_like!(server.page("a/é", ""), {"gap": gap, "messages": [{"data": "kept message"}]});
        assert_like!(server.info("a/é"), {"oldest": 4, "head": {"offset": 4}});
    };
    check(&server);
    check(&server.restart());
}

#[test]
fn erasing_everything_keeps_the_offsets_and_gives_a_reader_who_missed_nothing_no_gap() {
    let server = Server::start();
    let mut reader = server.reader("c", json!({}));
    server.fill("c", 3);
    reader.expect_messages(1..=3);
    [3, 3, 1, 0].into_iter().for_each(|through| server.erase("c", through).no_content());
    assert_like!(server.post("c", 1), {"offset": 4});
    reader.expect_messages([4]);
}

#[test]
fn an_erasure_must_name_an_offset_that_exists() {
    let server = Server::start();
    server.fill("c", 2);
    assert_mentions(&server.erase("c", 3).error(409), &["head", "2"]);
    for query in ["", "?through=", "?through=-1", "?through=all", "?before=2"] {
        server.api(&format!("DELETE /v1/channels/c/messages{query}"), "").error(400);
    }
    assert_eq!(server.stored("c").len(), 2);
}

#[test]
fn a_deleted_cursor_frees_its_place_in_the_quota() {
    let server = Server::with("[quotas]\ncursors = 1");
    let mut conn = server.reader("a", json!({"cursor": "phone"}));
    server.api("PUT /v1/channels/a/cursors/phone", r#"{"offset":0}"#).no_content();
    server.api("DELETE /v1/channels/a/cursors/phone", "").no_content();
    assert_like!(server.info("a"), {"cursors": [{"user": "bob"}]});
    assert_like!(conn.subscribe("b", json!({"cursor": "phone"})), {"code": 429});
    server.api("DELETE /v1/channels/a/cursors/phone?user=bob", "").no_content();
    assert_like!(conn.subscribe("b", json!({"cursor": "phone"})), {"type": "subscribed"});
}

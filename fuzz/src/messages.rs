//! Any text gets the answer that the protocol gives it, and `data` is passed on byte for byte.
//!
//! The input is texts with the byte 0xFF between them. Each is sent on an open session and offered
//! to the HTTP API as a body. The first is also sent in place of a `hello`.

use std::mem;

use moorline_core::api::{Call, ReadQuery};
use moorline_core::config::Config;
use moorline_core::ws::Kind;
use serde_json::json;
use serde_json::value::RawValue;

use crate::cluster::Cluster;
use crate::fixture::{Object, START, UPGRADE, claims, field, key, masked};
use crate::said::Said;

const MAX_TEXTS: usize = 8;
/// Limits that short inputs reach.
const DATA_SIZE: usize = 300;
const DATA_DEPTH: usize = 6;

/// Checks one input.
pub fn check(input: &[u8]) {
    let mut config = Config::default();
    (config.limits.data_size, config.limits.data_depth) = (DATA_SIZE, DATA_DEPTH);
    (config.limits.headers_size, config.limits.subscriptions) = (100, 3);
    let mut cluster = Cluster::new(config, 1);
    let texts: Vec<_> = input.split(|&byte| byte == 0xff).take(MAX_TEXTS).collect();

    let stranger = connect(&mut cluster);
    let said = send(&mut cluster, stranger, texts[0]);
    assert!(said.iter().all(|said| said.kind == "error"), "{said:?} without a token");
    assert!(matches!(ended(&cluster, stranger), Some(1007 | 1009 | 4400 | 4401 | 4410)));

    let socket = connect(&mut cluster);
    let hello = json!({ "type": "hello", "token": key().sign(&claims("ann", START)) });
    assert_eq!(send(&mut cluster, socket, hello.to_string().as_bytes())[0].kind, "welcome");
    let mut next_seq = 1;
    for bytes in texts {
        check_as_body(&mut cluster, bytes);
        let said = send(&mut cluster, socket, bytes);
        let Ok(text) = str::from_utf8(bytes) else {
            assert_eq!(ended(&cluster, socket), Some(1007));
            break;
        };
        let answers: Vec<_> = said.iter().filter(|said| !is_unasked(said)).collect();
        assert!(answers.len() <= 1, "several answers: {answers:?}");
        if let Some(code) = ended(&cluster, socket) {
            assert!(code == 1000 && answers.is_empty(), "text closes the connection with {code}");
            break;
        }
        check_answer(&mut cluster, text, answers.first().copied(), &mut next_seq);
    }
    cluster.hang_up();
}

fn connect(cluster: &mut Cluster) -> usize {
    let socket = cluster.shards[0].accept(START);
    cluster.shards[0].sockets[socket].unread.push_back(UPGRADE.into());
    socket
}

fn send(cluster: &mut Cluster, socket: usize, text: &[u8]) -> Vec<Said> {
    cluster.shards[0].sockets[socket].unread.push_back(masked(Kind::Text, text));
    cluster.settle();
    mem::take(&mut cluster.shards[0].sockets[socket].peer.said)
}

fn ended(cluster: &Cluster, socket: usize) -> Option<u16> {
    cluster.shards[0].sockets[socket].peer.ended
}

fn is_unasked(said: &Said) -> bool {
    matches!(&*said.kind, "message" | "gap" | "signal")
}

fn check_answer(cluster: &mut Cluster, text: &str, answer: Option<&Said>, next_seq: &mut u64) {
    let Ok(object) = serde_json::from_str::<Object<'_>>(text) else {
        // The names of unknown fields are skipped unread, so what they hold is not judged.
        let mended = text.replace(char::is_control, " ").replace("\\u", "  ");
        let is_object = serde_json::from_str::<Object<'_>>(&mended).is_ok();
        assert!(is_object || answer.is_some_and(|answer| answer.code == 400), "{answer:?}");
        let used = |a: &Said| a.answers("published", "publish") && a.seq.0 == next_seq.to_string();
        *next_seq += u64::from(answer.is_some_and(used));
        return;
    };
    let op: String = field(&object, "type").unwrap_or_default();
    let expected = match &*op {
        "heartbeat_ack" => return assert!(answer.is_none(), "{answer:?}"),
        "signal" => return assert!(answer.is_none_or(|a| a.answers("error", &op)), "{answer:?}"),
        "publish" => "published",
        "subscribe" => "subscribed",
        "unsubscribe" => "unsubscribed",
        "history" => "history",
        // An ack that names the id of another message has crossed a reset, and is dropped.
        "ack" if answer.is_none() && object.contains_key("id") => return,
        "ack" => "acked",
        "heartbeat" => "heartbeat_ack",
        _ => return assert!(answer.is_some_and(|a| matches!(a.code, 400 | 401)), "{answer:?}"),
    };
    let answer = answer.unwrap_or_else(|| panic!("`{op}` has no answer"));
    assert!(answer.answers(expected, &op), "`{op}` is answered with {answer:?}");
    match &*op {
        "publish" => check_publish(cluster, &object, answer, next_seq),
        _ if answer.kind == "error" => {}
        "heartbeat" => assert_eq!(answer.seq.0, object["seq"].get()),
        _ => assert_eq!(Some(&answer.channel), field(&object, "channel").as_ref()),
    }
}

fn check_publish(cluster: &mut Cluster, publish: &Object<'_>, answer: &Said, next_seq: &mut u64) {
    let Ok(seq) = answer.seq.0.parse::<u64>() else {
        let is_usable = field::<u64>(publish, "seq").is_some_and(|seq| seq > 0);
        return assert!(answer.code == 400 && (!is_usable || answer.msg.contains("twice")));
    };
    assert_eq!(publish["seq"].get().parse(), Ok(seq as f64));
    assert_eq!(answer.code == 412, seq > *next_seq, "{answer:?} when {next_seq} is next");
    assert!(seq == *next_seq || answer.kind == "error", "{answer:?} when {next_seq} is next");
    assert!(seq < *next_seq || answer.code != 409, "{answer:?} when {next_seq} is next");
    *next_seq += u64::from(seq == *next_seq);
    if answer.kind == "published" {
        let channel: String = field(publish, "channel").expect("a channel");
        assert!(!channel.starts_with('$') && !channel.starts_with("user:"), "no right to it");
        assert!(is_within_limits(publish["data"]));
        let stored = read_back(cluster, &channel, answer, publish["data"]);
        assert!(answer.duplicate || stored.from.as_deref() == Some("ann"));
    }
}

fn check_as_body(cluster: &mut Cluster, body: &[u8]) {
    let config = cluster.config.clone();
    let data = serde_json::from_slice(body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body));
    let data = data.ok().filter(|data: &&RawValue| is_within_limits(data));
    let response = cluster.call(Call::publish(&config, "api", None, &[], body));
    let receipt = Said::parse(&response.body);
    match data {
        Some(data) => assert_eq!(read_back(cluster, "api", &receipt, data).from, None),
        None => assert!(matches!(response.status, 400 | 413) && receipt.code == response.status),
    }
    let response = cluster.call(Call::signal(&config, "api", None, body));
    assert_eq!(response.status == 204, data.is_some());
    assert!(matches!(cluster.call(Call::set_cursor("api", "c", body)).status, 204 | 400 | 409));

    let response = cluster.call(Call::batch(&config, body));
    if response.status != 200 {
        return assert_eq!((response.status, Said::parse(&response.body).code), (400, 400));
    }
    let receipts: Vec<Said> = serde_json::from_slice(&response.body).expect("a list of results");
    let Ok(entries) = serde_json::from_slice::<Vec<Object<'_>>>(body) else { return };
    assert_eq!(receipts.len(), entries.len());
    for (entry, receipt) in entries.iter().zip(receipts).filter(|(_, r)| r.code != 422) {
        let channel: String = field(entry, "channel").expect("a channel");
        read_back(cluster, &channel, &receipt, entry["data"]);
    }
}

fn read_back(cluster: &mut Cluster, channel: &str, receipt: &Said, data: &RawValue) -> Said {
    assert_eq!(receipt.code, 0, "{receipt:?}");
    let query = ReadQuery { after: Some(receipt.offset - 1), limit: Some(1), ..Default::default() };
    let page = cluster.call(Call::read(&cluster.config.clone(), channel, query));
    let stored = Said::parse(&page.body).messages.pop().expect("what is acknowledged is stored");
    assert_eq!((&*stored.channel, &stored.id, &*stored.data.0), (channel, &receipt.id, data.get()));
    stored
}

fn is_within_limits(data: &RawValue) -> bool {
    let unescaped = data.get().replace("\\\\", "").replace("\\\"", "");
    let outside_strings = unescaped.split('"').step_by(2).flat_map(str::chars);
    let mut depths = outside_strings.scan(0, |depth, c| {
        *depth = *depth + usize::from("[{".contains(c)) - usize::from("]}".contains(c));
        Some(*depth)
    });
    data.get().len() <= DATA_SIZE && depths.all(|depth| depth <= DATA_DEPTH)
}

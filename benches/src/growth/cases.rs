//! Each thing that a client can make large, and an input that has so much of it.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use serde_json::json;
use tungstenite::Message;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use super::probe::{Conn, Probe};

/// Sessions opened before their welcomes are read.
pub(super) const WAVE: usize = 100;
const KIB: usize = 1024;

pub(super) struct Case {
    pub(super) name: &'static str,
    /// The default limit, where there is one.
    pub(super) usual: usize,
    pub(super) send: fn(&mut Probe, usize) -> Result<()>,
}

pub(super) const CASES: &[Case] = &[
    Case { name: "data", usual: KIB * KIB, send: data },
    Case { name: "nesting", usual: 128, send: nesting },
    Case { name: "headers", usual: 8 * KIB, send: headers },
    Case { name: "request", usual: 32 * KIB, send: request },
    Case { name: "fragments", usual: 10_000, send: fragments },
    Case { name: "batch", usual: 10_000, send: batch },
    Case { name: "history", usual: 1000, send: history },
    Case { name: "refusals", usual: 1000, send: refusals },
    Case { name: "patterns", usual: 1000, send: patterns },
    Case { name: "subscriptions", usual: 1000, send: subscriptions },
    Case { name: "unacked", usual: 1000, send: unacked },
    Case { name: "cursors", usual: 1000, send: cursors },
    Case { name: "sessions", usual: 1000, send: sessions },
];

impl Case {
    /// Settings under which an input of `size` is served. Counts are exactly at their limits.
    pub(super) fn config(&self, size: usize) -> String {
        format!(
            "quotas.sessions = {size}
             quotas.cursors = {size}
             [limits]
             subscriptions = {size}
             unacknowledged = {size}
             refusals = {size}
             page_messages = {size}
             page_size = '10MiB'
             data_size = '11MiB'
             data_depth = 1280
             headers_size = '100KiB'
             frame_size = '12MiB'
             request_size = '400KiB'
             hello_size = '640KiB'"
        )
    }
}

fn publish(seq: usize, channel: &str, fields: &str) -> String {
    format!(r#"{{"type":"publish","seq":{seq},"channel":"{channel}",{fields}}}"#)
}

/// Publishes `count` messages with these fields, and reads the last one back.
fn round_trip(probe: &mut Probe, count: usize, fields: &str) -> Result<()> {
    let (mut conn, channel) = (probe.open()?, probe.channel(0));
    conn.ask_each(count, "published", |n| publish(n + 1, &channel, fields))?;
    conn.send(json!({"type": "history", "channel": channel, "limit": 1}))?;
    ensure!(conn.expect("history")?.contains(fields), "the message was altered");
    Ok(())
}

fn data(probe: &mut Probe, bytes: usize) -> Result<()> {
    round_trip(probe, 1, &format!(r#""data":"{}""#, "x".repeat(bytes)))
}

/// A thousand messages, since one is too little to measure.
fn nesting(probe: &mut Probe, depth: usize) -> Result<()> {
    round_trip(probe, 1000, &format!(r#""data":{}{}"#, "[".repeat(depth), "]".repeat(depth)))
}

/// A hundred messages, with a header to every 16 bytes.
fn headers(probe: &mut Probe, bytes: usize) -> Result<()> {
    let headers: Vec<_> = (0..bytes / 16).map(|n| format!(r#""h{n:08}":"v""#)).collect();
    round_trip(probe, 100, &format!(r#""headers":{{{}}},"data":1"#, headers.join(",")))
}

fn request(probe: &mut Probe, bytes: usize) -> Result<()> {
    probe.greet(Vec::new(), bytes)?.expect("welcome").map(drop)
}

fn fragments(probe: &mut Probe, count: usize) -> Result<()> {
    let mut conn = probe.open()?;
    let text = publish(1, &probe.channel(0), &format!(r#""data":"{}""#, "x".repeat(10 * count)));
    let pieces = text.as_bytes().chunks(10);
    let last = pieces.len() - 1;
    for (index, piece) in pieces.enumerate() {
        let kind = OpCode::Data(if index == 0 { Data::Text } else { Data::Continue });
        conn.0.write(Message::Frame(Frame::message(piece.to_vec(), kind, index == last)))?;
    }
    conn.0.flush()?;
    conn.expect("published").map(drop)
}

/// Each entry is for another channel.
fn batch(probe: &mut Probe, entries: usize) -> Result<()> {
    probe.post(0..entries)
}

fn history(probe: &mut Probe, messages: usize) -> Result<()> {
    probe.post(std::iter::repeat_n(0, messages))?;
    let mut conn = probe.open()?;
    conn.send(json!({"type": "history", "channel": probe.channel(0), "limit": messages}))?;
    ensure!(conn.expect("history")?.matches("offset").count() == messages, "the page is short");
    Ok(())
}

/// So many refusals, and then a repeat of each.
fn refusals(probe: &mut Probe, count: usize) -> Result<()> {
    let request = |n| json!({"type": "publish", "seq": n % count + 1});
    probe.open()?.ask_each(2 * count, "error", request)
}

/// A token that names so many channels, and a publish to each.
fn patterns(probe: &mut Probe, count: usize) -> Result<()> {
    let channels: Vec<_> = (0..count).map(|n| probe.channel(n)).collect();
    let mut conn = probe.greet(channels.clone(), 1)?;
    conn.expect("welcome")?;
    conn.ask_each(count, "published", |n| publish(n + 1, &channels[n], r#""data":1"#))
}

/// Subscribes to so many channels, and gets a message from each.
fn follow(probe: &mut Probe, count: usize, cursor: Option<&str>) -> Result<Conn> {
    let mut conn = probe.open()?;
    let request = |n| json!({"type": "subscribe", "channel": probe.channel(n), "cursor": cursor});
    conn.ask_each(count, "subscribed", request)?;
    probe.post(0..count)?;
    (0..count).try_for_each(|_| conn.expect("message").map(drop)).map(|()| conn)
}

fn subscriptions(probe: &mut Probe, count: usize) -> Result<()> {
    let mut conn = follow(probe, count, None)?;
    conn.send(json!({"type": "refresh", "token": probe.token(vec!["*".into()])}))?;
    conn.expect("refreshed")?;
    let request = |n| json!({"type": "unsubscribe", "channel": probe.channel(n)});
    conn.ask_each(count, "unsubscribed", request)
}

fn cursors(probe: &mut Probe, count: usize) -> Result<()> {
    let mut conn = follow(probe, count, Some("phone"))?;
    let request = |n| json!({"type": "ack", "channel": probe.channel(n), "offset": 1});
    conn.ask_each(count, "acked", request)
}

/// A full window, and then an ack for each message in it.
fn unacked(probe: &mut Probe, count: usize) -> Result<()> {
    let (mut conn, channel) = (probe.open()?, probe.channel(0));
    probe.post(std::iter::repeat_n(0, count))?;
    conn.send(json!({"type": "subscribe", "channel": channel, "cursor": "phone"}))?;
    conn.expect("subscribed")?;
    (0..count).try_for_each(|_| conn.expect("message").map(drop))?;
    for offset in 1..=count {
        let ack = json!({"type": "ack", "channel": channel, "offset": offset});
        conn.0.write(Message::text(ack.to_string()))?;
    }
    conn.0.flush()?;
    while !conn.expect("acked")?.contains(&format!(r#""offset":{count}"#)) {}
    Ok(())
}

/// So many connected sessions of one user, and as many again for which they must make way.
fn sessions(probe: &mut Probe, count: usize) -> Result<()> {
    let (mut open, wave) = (VecDeque::new(), WAVE.min(count));
    for _ in 0..2 * count / wave {
        let greeted: Result<Vec<_>> = (0..wave).map(|_| probe.greet(Vec::new(), 1)).collect();
        for mut conn in greeted? {
            conn.expect("welcome")?;
            open.push_back(conn);
        }
        open.drain(..open.len().saturating_sub(count));
    }
    Ok(())
}

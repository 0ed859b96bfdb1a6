//! Takeovers and drains of the real binary.

mod draining;
mod failures;
mod relay;
mod systemd;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::*;

impl Home {
    fn successor(&self) -> Command {
        self.successor_with("", "")
    }

    /// With another `value` for one of the usual flags.
    fn successor_with(&self, flag: &str, value: &str) -> Command {
        self.successor_behind(self.moorline(&[]), flag, value)
    }

    /// The same, as the arguments of `command`.
    fn successor_behind(&self, mut command: Command, flag: &str, value: &str) -> Command {
        let (usual, mut last) = (self.serve(), OsStr::new("serve"));
        for word in usual.get_args() {
            command.arg(if std::mem::replace(&mut last, word) == flag {
                value.as_ref()
            } else {
                word
            });
        }
        command.arg("--takeover").envs(usual.get_envs().filter_map(|(name, it)| Some((name, it?))));
        command
    }
}

impl Server {
    pub(crate) fn taken_over(self) -> Self {
        let mut command = self.home.successor();
        self.taken_over_by(&mut command)
    }

    #[track_caller]
    fn taken_over_by(mut self, command: &mut Command) -> Self {
        let new = self.home.start_with(command);
        assert_eq!(self.process.wait().code(), Some(0));
        new
    }
}

/// A connection to the HTTP API that is kept alive.
struct Kept(BufReader<Blocking>);

impl Kept {
    fn to(server: &Server) -> Self {
        Self(BufReader::new(dial(server.api_address)))
    }

    /// Sends the head of a request whose body has `length` bytes, and `body`, which may be fewer.
    fn send(&mut self, line: &str, length: usize, body: &str) {
        let head = format!("{line} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {API_KEY}");
        let request = format!("{head}\r\nContent-Length: {length}\r\n\r\n{body}");
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
    }

    #[track_caller]
    fn answer(&mut self) -> Value {
        let lines = self.0.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let length = |line: String| line.strip_prefix("content-length: ")?.parse::<usize>().ok();
        let mut body = vec![0; lines.filter_map(length).sum()];
        self.0.read_exact(&mut body).unwrap();
        serde_json::from_slice(&body).expect("the connection is still open")
    }

    #[track_caller]
    fn post(&mut self, channel: &str) -> Value {
        self.send(&format!("POST {}/messages", path(channel)), 1, "1");
        self.answer()
    }
}

#[test]
fn connections_in_every_state_come_through_takeovers_that_change_the_threads() {
    let mut server = Server::start();
    let addresses = (server.address, server.api_address);
    let (mut ann, mut slow) = (server.user("ann"), server.reader("flood", json!({})));
    let mut phone = server.reader("c", json!({"cursor": "phone"}));
    let flooded = server.flood("flood");
    ann.publish("c", 1);
    phone.expect_messages([1]);
    let frame = text_frame(publish(2, "c", sized(100 * KIB)).to_string());
    let mut pieces = frame.chunks(frame.len().div_ceil(4));
    ann.send_bytes(pieces.next().unwrap());
    let (silent, mut upgraded) = (dial(server.address), server.connect());

    for threads in ["3", "1", "2"] {
        let mut command = server.home.successor_with("--threads", threads);
        server = server.taken_over_by(&mut command);
        ann.send_bytes(pieces.next().unwrap());
    }
    assert_eq!((server.address, server.api_address), addresses);
    assert_like!(ann.recv(), {"type": "published", "seq": 2, "offset": 2});
    phone.expect_messages([2]);
    assert_like!(phone.ask(json!({"type": "ack", "channel": "c", "offset": 2})), {"type": "acked"});
    slow.expect_messages(1..=flooded);
    upgraded.send(json!({"type": "hello", "token": token(json!({}))}));
    upgraded.welcomed();
    tungstenite::client("ws://a/ws", silent).unwrap();
    let seen = server.api("GET /v1/users/ann/connections", "").text;
    assert_mentions(&seen, &["127.0.0.1"]);
    assert_mentions(&fails(&mut server.home.serve()), &["locked"]);
}

#[test]
fn a_backend_keeps_its_connections_and_gets_every_answer() {
    let server = Server::start();
    let [mut idle, mut poll, mut upload] = [(); 3].map(|()| Kept::to(&server));
    assert_like!(idle.post("c"), {"offset": 1});
    poll.send("GET /v1/channels/quiet/messages?after=0&wait=300", 0, "");
    upload.send("POST /v1/channels/c/messages", 2, "1");
    let takeover = std::thread::spawn(|| server.taken_over());
    assert_like!(poll.answer(), {"messages": []});
    upload.0.get_mut().write_all(b"2").unwrap();
    assert_like!(upload.answer(), {"offset": 2});
    let _server = takeover.join().unwrap();
    for (kept, offset) in [idle, poll, upload].iter_mut().zip(3..) {
        assert_like!(kept.post("c"), {"offset": offset});
    }
}

#[test]
fn new_settings_apply_and_a_new_address_is_listened_on() {
    let old = Server::start();
    let (mut ann, address) = (old.user("ann"), old.address);
    old.home.configure("limits.data_size = 10");
    let mut command = old.home.successor_with("--listen", "127.0.0.2:0");
    let new = old.taken_over_by(&mut command);
    assert_like!(ann.publish("c", sized(11)), {"code": 413});
    assert!(new.address.ip() != address.ip() && TcpStream::connect(address).is_err());
    new.user("bob");
}

#[test]
fn with_no_gateway_running_it_is_an_ordinary_start() {
    let home = Home::new("");
    let first = home.start_with(&mut home.successor());
    first.post("c", 1);
    let home = first.kill();
    assert_eq!(home.start_with(&mut home.successor()).head("c"), 1);
}

#[test]
fn the_socket_is_private_works_under_a_long_path_and_goes_with_a_clean_stop() {
    let (home, dir) = (Home::new(""), "d".repeat(200));
    let serve = || home.successor_with("--data-dir", &dir);
    let mut server = home.start_with(&mut serve()).taken_over_by(&mut serve());
    let socket = home.path(&dir).join("takeover.sock");
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    server.process.signal(rustix::process::Signal::TERM);
    assert!(server.process.wait().success() && !socket.exists());
}

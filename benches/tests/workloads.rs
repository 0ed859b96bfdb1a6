//! Runs the generator against a real gateway, directly and through a relay that spoils one frame.
#![cfg(target_os = "linux")]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Output};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use moorline::tls::TlsFiles;
use moorline::{Server, Settings};
use moorline_core::ws::{self, Decoder, Frame, Kind, Role};
use serde_json::Value;
use tempfile::TempDir;

const SECRET: &str = "a secret for tests, of 32 bytes or more";
const FANOUT: &str = "fanout --subscribers 3 --burst 5 --duration 1ns";
const DELIVERY: &str = "delivery --connections 1 --publishers 1 --rate 40 --duration 125ms";
const PUBLISH: &str = "publish --connections 1 --count 5";

struct Gateway {
    server: Server,
    _directory: TempDir,
}

impl Gateway {
    fn start(adjust: impl FnOnce(&mut Settings)) -> Result<Self> {
        let directory = TempDir::new()?;
        let mut settings = Settings::new(directory.path());
        settings.listen = "127.0.0.1:0".parse()?;
        settings.api_listen = settings.listen;
        settings.secret = Some(SECRET.into());
        adjust(&mut settings);
        Ok(Self { server: Server::start(settings)?, _directory: directory })
    }

    /// The result of a run that must pass.
    fn measure(&self, args: &str) -> Result<Value> {
        let (url, pid) = (self.server.url(), std::process::id());
        let output = bench(&format!("{args} --json --url {url} --pid {pid}"))?;
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        assert!(output.status.success());
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

fn bench(args: &str) -> io::Result<Output> {
    command(args).output()
}

fn command(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_moorline-bench"));
    command.args(args.split(' ')).env("MOORLINE_SECRET", SECRET);
    command
}

#[track_caller]
fn assert_fails(args: &str, cause: &str) -> Result<()> {
    let output = bench(args)?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.contains(cause), "`{args}` should say {cause:?}, but said {stderr:?}");
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    Ok(())
}

#[derive(Clone, Copy)]
enum Fault {
    Lose,
    Double,
    /// Sends the frame after the one that follows it.
    Delay,
}

/// Applies `fault` once, to the first frame of this `kind` and `offset` that any client is sent.
#[derive(Clone)]
struct Relay {
    fault: Fault,
    kind: &'static str,
    offset: u64,
    spent: Arc<AtomicBool>,
}

impl Relay {
    /// Gives the URL at which it listens.
    fn start(self, gateway: &Gateway) -> Result<String> {
        let upstream = gateway.server.url().replace("ws://", "").replace("/ws", "");
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("ws://{}/ws", listener.local_addr()?);
        thread::spawn(move || -> Result<()> {
            loop {
                let (client, server) = (listener.accept()?.0, TcpStream::connect(&upstream)?);
                let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
                thread::spawn(move || {
                    io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both))
                });
                let relay = self.clone();
                thread::spawn(move || relay.pass_down(BufReader::new(server), client));
            }
        });
        Ok(url)
    }

    fn pass_down(&self, mut server: BufReader<TcpStream>, mut client: TcpStream) -> Result<()> {
        let mut out = Vec::new();
        while !out.ends_with(b"\r\n\r\n") && server.read_until(b'\n', &mut out)? > 0 {}
        let (mut decoder, mut buffer, mut delayed) = (Decoder::default(), [0; 4096], None);
        loop {
            client.write_all(&std::mem::take(&mut out))?;
            let length @ 1.. = server.read(&mut buffer)? else { return Ok(()) };
            let mut input = &mut buffer[..length];
            while let Some(frame) = decoder.next(&mut input, Role::Client, 1 << 20)? {
                let Frame::Text(text) = frame else {
                    ws::write_close(&mut out, 1000, "", None);
                    continue;
                };
                for text in self.spoil(text.into(), &mut delayed)? {
                    ws::write_frame(&mut out, Kind::Text, text.as_bytes(), None);
                }
            }
        }
    }

    /// What is sent in place of `text`.
    fn spoil(&self, text: String, delayed: &mut Option<String>) -> Result<Vec<String>> {
        let frame: Value = serde_json::from_str(&text)?;
        let chosen = frame["type"] == self.kind && frame["offset"] == self.offset;
        if !chosen || self.spent.swap(true, Ordering::Relaxed) {
            return Ok([text].into_iter().chain(delayed.take()).collect());
        }
        match self.fault {
            Fault::Lose => {}
            Fault::Double => return Ok(vec![text; 2]),
            Fault::Delay => *delayed = Some(text),
        }
        Ok(Vec::new())
    }
}

/// Spoils the second and the last of the five frames of this `kind` that a run of `args` gets.
fn faults_fail_the_run(args: &str, kind: &'static str) -> Result<()> {
    let gateway = Gateway::start(|_| {})?;
    for (fault, offset, cause) in [
        (Fault::Lose, 2, "lost or reordered: 3 came where 2 was due"),
        (Fault::Delay, 2, "lost or reordered: 3 came where 2 was due"),
        (Fault::Double, 2, "doubled: 2 came a second time"),
        (Fault::Double, 5, "doubled"),
    ] {
        let url = Relay { fault, kind, offset, spent: Arc::default() }.start(&gateway)?;
        assert_fails(&format!("{args} --url {url}"), cause)?;
    }
    // Only the deadline can reveal that the last one is lost.
    let url =
        Relay { fault: Fault::Lose, kind, offset: 5, spent: Arc::default() }.start(&gateway)?;
    assert_fails(&format!("{args} --url {url} --timeout 5s"), "lost: 1 of 5 never came, from 5 on")
}

#[test]
fn workloads_run_over_tls() -> Result<()> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, made.cert.pem() + &made.signing_key.serialize_pem())?;
    let files = TlsFiles { cert: file.path().into(), key: file.path().into(), ocsp: None };
    let gateway = Gateway::start(|settings| settings.tls = Some(files))?;
    let url = gateway.server.url();
    for args in ["idle --connections 100 --duration 1ms", &format!("{PUBLISH} --size 200000")] {
        let output =
            command(&format!("{args} --url {url}")).env("MOORLINE_CA", file.path()).output()?;
        assert!(output.status.success(), "{output:?}");
    }
    Ok(())
}

#[test]
fn idle_connections_answer_heartbeats_and_get_the_broadcast() -> Result<()> {
    let gateway = Gateway::start(|s| s.config.timeouts.heartbeat = Duration::from_millis(200))?;
    let result = gateway.measure("idle --connections 300 --duration 3s")?;
    assert_eq!(result["setup"]["operations"], 300);
    assert!(result["idle"]["operations"].as_u64() > Some(0));
    assert!(result["memory"]["bytes_after"].as_u64() > Some(0));
    Ok(())
}

#[test]
fn keyed_publishes_to_more_channels_than_one_reader_takes_are_read_back() -> Result<()> {
    let args = "publish --connections 7 --channels 1100 --keys --count 3000 --duration 1m";
    assert_eq!(Gateway::start(|_| {})?.measure(args)?["operations"], 3000);
    Ok(())
}

#[test]
fn publishes_larger_than_a_socket_buffer_pass() -> Result<()> {
    let args = "publish --connections 1 --size 1048576 --count 12 --duration 1m";
    assert_eq!(Gateway::start(|_| {})?.measure(args)?["operations"], 12);
    Ok(())
}

#[test]
fn fanout_counts_every_delivery() -> Result<()> {
    let gateway = Gateway::start(|_| {})?;
    let paced = gateway.measure("fanout --subscribers 20 --rate 200 --duration 250ms")?;
    assert_eq!(paced["operations"], 20 * 50);
    assert_eq!(gateway.measure(FANOUT)?["operations"], 3 * 5);
    Ok(())
}

#[test]
fn a_spoilt_delivery_fails_fanout() -> Result<()> {
    faults_fail_the_run(FANOUT, "message")
}

#[test]
fn a_spoilt_message_fails_delivery() -> Result<()> {
    faults_fail_the_run(DELIVERY, "message")
}

#[test]
fn a_spoilt_answer_fails_delivery() -> Result<()> {
    faults_fail_the_run(DELIVERY, "published")
}

/// One `acked` may cover several acks, so only the last is sure to come.
#[test]
fn a_spoilt_last_acked_fails_delivery_to_inboxes() -> Result<()> {
    let gateway = Gateway::start(|_| {})?;
    for (fault, cause) in [(Fault::Lose, "acks were never answered"), (Fault::Double, "doubled")] {
        let url =
            Relay { fault, kind: "acked", offset: 5, spent: Arc::default() }.start(&gateway)?;
        assert_fails(&format!("{DELIVERY} --inboxes --url {url} --timeout 5s"), cause)?;
    }
    Ok(())
}

#[test]
fn a_spoilt_answer_fails_publish() -> Result<()> {
    faults_fail_the_run(&format!("{PUBLISH} --duration 1s"), "published")
}

#[test]
fn a_spoilt_log_fails_publish() -> Result<()> {
    faults_fail_the_run(&format!("{PUBLISH} --duration 1s"), "message")
}

#[test]
fn a_refusal_is_quoted() -> Result<()> {
    let gateway = Gateway::start(|settings| settings.config.limits.data_size = 100)?;
    assert_fails(&format!("{PUBLISH} --url {}", gateway.server.url()), r#""code":413"#)
}

#[test]
fn a_server_that_does_not_start_leaves_nothing_behind() -> Result<()> {
    let directory = TempDir::new()?;
    let args = format!("{PUBLISH} --server /bin/false --data-dir {}", directory.path().display());
    assert_fails(&args, "the server ended before it listened")?;
    assert_eq!(directory.path().read_dir()?.count(), 0);
    Ok(())
}

#[test]
fn a_low_open_file_limit_is_named_before_anything_starts() -> Result<()> {
    let output = Command::new("sh")
        .args(["-c", r#"ulimit -n 100 && exec "$0" idle"#, env!("CARGO_BIN_EXE_moorline-bench")])
        .output()?;
    let stderr = String::from_utf8(output.stderr)?;
    assert!(
        stderr.contains("needs 19065 open files, and the limit (`ulimit -Hn`) is 100"),
        "{stderr}"
    );
    assert!(!output.status.success());
    Ok(())
}

#[test]
fn growth_measures_each_input_at_two_sizes() -> Result<()> {
    let output = bench("growth --percent 1 --duration 1ns --json")?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let outcome: Value = serde_json::from_slice(&output.stdout)?;
    let cases = outcome["cases"].as_array().map_or(&[][..], |cases| cases);
    assert_eq!(cases.len(), 13);
    for case in cases {
        let size = |which: &str| case[which]["size"].as_u64();
        assert_eq!(size("usual").map(|size| size * 10), size("tenfold"));
        assert!(case["tenfold"]["cpu_ms"].is_f64(), "{case}");
    }
    Ok(())
}

#[test]
fn growth_refuses_tls() -> Result<()> {
    assert_fails("growth --tls --percent 1 --duration 1ns", "does not speak TLS")
}

#[test]
fn a_webhook_gets_every_message_after_an_outage_and_without_one() -> Result<()> {
    for more in ["--channels 1", "--channels 300", "--channels 300 --live"] {
        let output =
            bench(&format!("webhook --connections 2 --count 3000 --duration 1m --json {more}"))?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let outcome: Value = serde_json::from_slice(&output.stdout)?;
        assert_eq!(outcome["operations"], 3000);
    }
    Ok(())
}

#[test]
fn batches_over_http_are_counted_by_the_message() -> Result<()> {
    let output = bench("http --connections 2 --batch 3 --duration 1ns --json")?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let outcome: Value = serde_json::from_slice(&output.stdout)?;
    assert_eq!(outcome["operations"], 2 * 3);
    Ok(())
}

#[test]
fn the_rust_client_and_the_commands_are_measured() -> Result<()> {
    let output = bench("clients --count 300 --in-flight 7 --json")?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let outcome: Value = serde_json::from_slice(&output.stdout)?;
    assert_eq!([&outcome["publishing"]["operations"], &outcome["reading"]["operations"]], [300; 2]);
    assert!(outcome["sub_us"].as_f64() > Some(0.0));
    Ok(())
}

#[test]
fn takeovers_under_load_close_nobody_and_lose_nothing() -> Result<()> {
    let args = "--connections 600 --takeovers 3 --apart 500ms --rate 5 --stream 500 --threads 2";
    let output = bench(&format!("takeover {args} --json"))?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let outcome: Value = serde_json::from_slice(&output.stdout)?;
    assert_eq!(outcome["deliveries"], 600 * 10 + 1000);
    assert_eq!(outcome["takeover_ms"].as_array().map(Vec::len), Some(3));
    Ok(())
}

#[test]
fn a_storm_ends_with_everyone_back() -> Result<()> {
    let gateway = Gateway::start(|_| {})?;
    assert_eq!(gateway.measure("storm --connections 200")?["operations"], 200);
    Ok(())
}

#[test]
fn abuse_is_measured_with_the_whole_feed_and_a_flood_acknowledged() -> Result<()> {
    let outcome = Gateway::start(|settings| settings.config.buffers.input_size = 1 << 20)?.measure(
        "abuse --stalled 5 --feed 2 --handshakes 20 --half-frames 20 --flooders 1 --duration 300ms",
    )?;
    assert_eq!(outcome["fed"], 125);
    assert!(outcome["flooded"].as_u64() > Some(0) && outcome["latency_ms"]["p99"].is_f64());
    Ok(())
}

//! The hot paths of `core`, each alone: `cargo bench --features criterion --bench core`.

mod shard;

use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, Throughput};
use moorline_core::config::Config;
use moorline_core::dedup::{Author, Mark, SeqWindow};
use moorline_core::refusal::Refusal;
use moorline_core::time::Instant;
use moorline_core::timers::Timers;
use moorline_core::ws::{self, Decoder, Kind, Role};

use self::shard::{MASK, NOW, Shard};

const SIZES: [usize; 3] = [16, 128, 64 * 1024];

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for group in [frames, messages, tokens, dedup, timers, fan_out] {
        group(&mut criterion);
    }
    criterion.final_summary();
}

/// A JSON string of so many bytes.
fn data(size: usize) -> String {
    format!("\"{}\"", "x".repeat(size - 2))
}

fn frames(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("frames");
    for size in SIZES {
        let (text, mut frame) = (data(size), Vec::new());
        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function(BenchmarkId::new("encode", size), |bencher| {
            bencher.iter(|| {
                frame.clear();
                ws::write_text(black_box(&mut frame), None, |out| {
                    out.extend_from_slice(text.as_bytes())
                });
            });
        });
        frame.clear();
        ws::write_frame(&mut frame, Kind::Text, text.as_bytes(), MASK);
        let (mut decoder, mut buffer) = (Decoder::default(), frame.clone());
        // Unmasking is done in place, so the copy that a read makes is part of it.
        group.bench_function(BenchmarkId::new("decode", size), |bencher| {
            bencher.iter(|| {
                buffer.copy_from_slice(&frame);
                let decoded = decoder.next(&mut &mut buffer[..], Role::Server, usize::MAX);
                black_box(decoded.ok().flatten().expect("the frame is whole"));
            });
        });
    }
}

/// From the bytes of 32 publishes to the bytes of their answers.
fn messages(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("messages");
    group.throughput(Throughput::Elements(32));
    for size in SIZES {
        for (name, keyed) in [("publish", false), ("publish with a key", true)] {
            group.bench_function(BenchmarkId::new(name, size), |bencher| {
                bencher.iter_custom(|turns| Shard::new(0).time(turns, 32, &data(size), keyed));
            });
        }
    }
}

fn tokens(criterion: &mut Criterion) {
    let (key, claims, rules) = (shard::key(), shard::claims(0), Config::default().tokens);
    let token = key.sign(&claims);
    let mut group = criterion.benchmark_group("tokens");
    group.bench_function("sign", |bencher| bencher.iter(|| key.sign(black_box(&claims))));
    group.bench_function("verify", |bencher| {
        bencher
            .iter(|| key.verify(black_box(&token), NOW.wall, &rules).expect("it was just signed"));
    });
}

fn dedup(criterion: &mut Criterion) {
    const REFUSALS: usize = 1000;
    let mut group = criterion.benchmark_group("dedup");
    group.bench_function("next seq", |bencher| {
        let mut window = SeqWindow::default();
        bencher.iter(|| {
            let seq = black_box(window.last() + 1);
            assert!(window.recall(seq).is_none());
            window.advance(seq);
        });
    });
    group.bench_function("repeat among 1,000 refusals", |bencher| {
        let (mut window, mut seq) = (SeqWindow::default(), 0);
        (0..REFUSALS).for_each(|_| window.refuse(Refusal::NoData, REFUSALS));
        bencher.iter(|| {
            seq = (seq + 389) % REFUSALS as u64;
            window.recall(black_box(seq + 1)).expect("it was used")
        });
    });
    for size in SIZES {
        let (key, data) = ("0b0f3c1e-7d5a-4e0c-9a57-3f2d8c6b1a90", data(size));
        group.bench_function(BenchmarkId::new("key", size), |bencher| {
            let (author, window) = (Author::User("alice"), Duration::from_secs(1));
            bencher.iter(|| Mark::key("room:0", author, black_box(key), black_box(&data), window));
        });
    }
}

/// What a heartbeat does: the earliest deadline comes due and is set again.
fn timers(criterion: &mut Criterion) {
    const PERIOD: Duration = Duration::from_secs(30);
    let mut group = criterion.benchmark_group("timers");
    for armed in [100, 100_000] {
        group.bench_function(BenchmarkId::new("fire and arm", armed), |bencher| {
            let mut timers = Timers::default();
            (0..armed).for_each(|key| timers.arm(Instant::ORIGIN + PERIOD * key / armed, key));
            bencher.iter(|| {
                let now = timers.next_deadline().expect("some are armed");
                let key = timers.pop_due(now).expect("its time has come");
                timers.arm(now + PERIOD, key);
            });
        });
    }
}

/// From the bytes of a publish to those of every delivery.
fn fan_out(criterion: &mut Criterion) {
    const SUBSCRIBERS: usize = 1000;
    let mut group = criterion.benchmark_group("fan-out to 1,000");
    for burst in [1, 100] {
        group.throughput(Throughput::Elements(burst * SUBSCRIBERS as u64));
        group.bench_function(BenchmarkId::new("burst", burst), |bencher| {
            bencher
                .iter_custom(|turns| Shard::new(SUBSCRIBERS).time(turns, burst, &data(128), false));
        });
    }
}

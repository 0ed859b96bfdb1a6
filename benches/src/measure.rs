//! Takes the figures: time, a process's CPU and memory, and latency.

use std::fs;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use serde::Serialize;

/// Monotonic nanoseconds. A plain number, because one is subtracted for every delivery.
pub(crate) type Nanos = u64;

pub(crate) fn now() -> Nanos {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    nanos(START.elapsed())
}

pub(crate) fn nanos(span: Duration) -> Nanos {
    span.as_nanos() as Nanos
}

/// A process on this machine, by its id.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Process(pub(crate) u32);

impl Process {
    /// User and system seconds of all its threads, ended ones too.
    pub(crate) fn cpu(self) -> Result<f64> {
        let ticks = self.read("stat", cpu_ticks)?;
        // Each of the two falls short: the total by up to two ticks (20 ms), and the exact sum over
        // the living threads by those that have ended.
        let threads = fs::read_dir(format!("/proc/{}/task", self.0))?.filter_map(|thread| {
            let stats = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
            stats.split(' ').next()?.parse::<Nanos>().ok()
        });
        let total = ticks as f64 / rustix::param::clock_ticks_per_second() as f64;
        Ok(total.max(threads.sum::<Nanos>() as f64 / 1e9))
    }

    /// Waits, for a second at most, until it has done what it had put off. Gives its CPU time then.
    pub(crate) fn settle(self) -> Result<f64> {
        const GLANCE: Duration = Duration::from_millis(25);
        let mut cpu = self.cpu()?;
        for _ in 0..40 {
            std::thread::sleep(GLANCE);
            let before = std::mem::replace(&mut cpu, self.cpu()?);
            if cpu - before < GLANCE.as_secs_f64() / 10.0 {
                break;
            }
        }
        Ok(cpu)
    }

    /// Resident bytes. The kernel's own memory for sockets is not among them.
    pub(crate) fn rss(self) -> Result<u64> {
        self.read("status", rss_bytes)
    }

    /// Resident bytes, with each shared page divided among those who share it.
    pub(crate) fn pss(self) -> Result<u64> {
        self.read("smaps_rollup", |maps| status_bytes(maps, "Pss:"))
    }

    /// The most resident bytes that it has had.
    pub(crate) fn peak_rss(self) -> Result<u64> {
        self.read("status", |status| status_bytes(status, "VmHWM:"))
    }

    fn read(self, file: &str, parse: fn(&str) -> Option<u64>) -> Result<u64> {
        let path = format!("/proc/{}/{file}", self.0);
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        parse(&text).with_context(|| format!("{path} is not that of a running process"))
    }
}

/// Fields 14 and 15 of proc_pid_stat(5). Field 2, the name, may hold spaces and brackets.
fn cpu_ticks(stat: &str) -> Option<u64> {
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
    let mut ticks = || fields.next()?.parse::<u64>().ok();
    Some(ticks()? + ticks()?)
}

fn rss_bytes(status: &str) -> Option<u64> {
    status_bytes(status, "VmRSS:")
}

fn status_bytes(status: &str, label: &str) -> Option<u64> {
    let line = status.lines().find_map(|line| line.strip_prefix(label))?;
    Some(line.strip_suffix("kB")?.trim().parse::<u64>().ok()? * 1024)
}

/// A stopwatch for wall time and for the CPU time of both sides.
#[derive(Debug)]
pub(crate) struct Meter {
    server: Option<(Process, f64)>,
    generator: f64,
    started: Instant,
}

/// What a number of operations took. The server's figures need its process to be known.
#[derive(Debug, Serialize)]
pub(crate) struct Cost {
    pub(crate) operations: u64,
    pub(crate) seconds: f64,
    pub(crate) per_second: f64,
    pub(crate) server_cpu: Option<Cpu>,
    pub(crate) generator_cpu: Cpu,
}

/// One side's CPU time.
#[derive(Debug, Serialize)]
pub(crate) struct Cpu {
    /// Absent when there were no operations.
    pub(crate) us_per_operation: Option<f64>,
    pub(crate) percent_of_core: f64,
}

impl Meter {
    pub(crate) fn start(server: Option<Process>) -> Result<Self> {
        Ok(Self {
            server: server.map(|server| server.cpu().map(|cpu| (server, cpu))).transpose()?,
            generator: Process(std::process::id()).cpu()?,
            started: Instant::now(),
        })
    }

    /// As [`Self::stop`], and charges the operations with what the server goes on to do for them,
    /// such as indexing or collecting garbage.
    pub(crate) fn finish(self, operations: u64) -> Result<Cost> {
        let server = self.server;
        let mut cost = self.stop(operations)?;
        if let Some(((process, before), cpu)) = server.zip(cost.server_cpu.as_mut()) {
            let us = (process.settle()? - before) * 1e6;
            cpu.us_per_operation = cpu.us_per_operation.map(|_| us / operations as f64);
        }
        Ok(cost)
    }

    pub(crate) fn stop(self, operations: u64) -> Result<Cost> {
        let seconds = self.started.elapsed().as_secs_f64();
        let since = |(process, before): (Process, f64)| {
            process.cpu().map(|after| Cpu {
                us_per_operation: (operations > 0)
                    .then(|| (after - before) * 1e6 / operations as f64),
                percent_of_core: (after - before) * 100.0 / seconds,
            })
        };
        Ok(Cost {
            operations,
            seconds,
            per_second: operations as f64 / seconds,
            server_cpu: self.server.map(since).transpose()?,
            generator_cpu: since((Process(std::process::id()), self.generator))?,
        })
    }
}

/// Every latency of a run, to three significant digits.
#[derive(Debug)]
pub(crate) struct Latencies {
    histogram: Histogram<u64>,
    /// The last value and how often it came in a row: frames that share a read often share one.
    run: (Nanos, u64),
}

/// Percentiles in milliseconds.
#[derive(Debug, Serialize)]
pub(crate) struct Percentiles {
    pub(crate) p50: f64,
    pub(crate) p90: f64,
    pub(crate) p99: f64,
    pub(crate) p999: f64,
    pub(crate) max: f64,
}

impl Latencies {
    pub(crate) fn new() -> Self {
        Self { histogram: Histogram::new(3).expect("up to 5 digits are allowed"), run: (0, 0) }
    }

    pub(crate) fn record(&mut self, latency: Nanos) {
        if latency != self.run.0 {
            self.end_run();
        }
        self.run = (latency, self.run.1 + 1);
    }

    /// Each latency with how often it came, for another process to add up.
    pub(crate) fn into_counts(mut self) -> Vec<(Nanos, u64)> {
        self.end_run();
        self.histogram
            .iter_recorded()
            .map(|it| (it.value_iterated_to(), it.count_at_value()))
            .collect()
    }

    pub(crate) fn from_counts(counts: impl Iterator<Item = (Nanos, u64)>) -> Self {
        let mut all = Self::new();
        for run in counts {
            all.run = run;
            all.end_run();
        }
        all
    }

    pub(crate) fn percentiles(mut self) -> Percentiles {
        self.end_run();
        let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0]
            .map(|quantile| self.histogram.value_at_quantile(quantile) as f64 / 1e6);
        Percentiles { p50, p90, p99, p999, max }
    }

    fn end_run(&mut self) {
        let (latency, count) = std::mem::take(&mut self.run);
        self.histogram.record_n(latency, count).expect("the histogram grows as needed");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_is_user_plus_system_time_whatever_the_name() {
        let stat = "42 (a) b (c) S 1 42 42 0 -1 4194560 900 0 0 0 120 35 7 8 20 0 3 0";
        assert_eq!(cpu_ticks(stat), Some(155));
    }

    #[test]
    fn rss_is_in_bytes() {
        assert_eq!(rss_bytes("VmHWM:\t 9 kB\nVmRSS:\t    5 kB\nRssAnon:\t 2 kB\n"), Some(5120));
        assert_eq!(rss_bytes("State:\tZ (zombie)\n"), None);
    }

    #[test]
    fn repeated_latencies_each_count() {
        let mut latencies = Latencies::new();
        for (ms, count) in [(1, 600), (2, 350), (3, 49), (90, 1)] {
            (0..count).for_each(|_| latencies.record(ms * 1_000_000));
        }
        let Percentiles { p50, p90, p99, max, .. } = latencies.percentiles();
        assert_eq!([p50, p90, p99, max].map(f64::round), [1.0, 2.0, 3.0, 90.0]);
    }
}

//! The process's own figures, under the names that every Prometheus client gives them.

use std::fs;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use super::page::Page;

/// Counting descriptors takes as long as there are connections, so no shard's thread may call this.
/// What cannot be read, for want of a descriptor or of `/proc`, is left out.
pub(super) fn add(page: &mut Page, uptime: Duration) {
    let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    page.counter(
        "process_cpu_seconds",
        "CPU time, in user space and the kernel",
        cpu.as_secs_f64(),
    );
    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(uptime);
    page.gauge("process_start_time_seconds", "When it started, since 1970", started.as_secs_f64());
    if let Ok(limit) = rlimit::Resource::NOFILE.get_soft() {
        page.gauge("process_max_fds", "The limit on open descriptors", limit as f64);
    }
    if let Ok(open) = fs::read_dir("/proc/self/fd") {
        // One of them is the listing's own.
        page.gauge("process_open_fds", "Open descriptors", open.skip(1).count() as u64);
    }
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    for (name, help, key, unit) in [
        ("process_resident_memory_bytes", "Resident memory", "VmRSS:", 1024),
        ("process_virtual_memory_bytes", "Virtual memory", "VmSize:", 1024),
        ("process_threads", "Threads", "Threads:", 1),
    ] {
        let value =
            status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next());
        if let Some(value) = value.and_then(|value| value.parse::<u64>().ok()) {
            page.gauge(name, help, value * unit);
        }
    }
}

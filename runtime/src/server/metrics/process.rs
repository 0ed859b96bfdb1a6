//! The process's own figures, under the names that every Prometheus client gives them.

use std::fs;
use std::time::{Duration, SystemTime};

use super::page::Page;

/// Linux's `USER_HZ`. rustix's ways to ask for it, or for the time, crash under valgrind.
const TICKS_PER_SECOND: f64 = 100.0;

/// Counting descriptors takes as long as there are connections, so no shard's thread may call this.
/// What cannot be read, for want of a descriptor or of `/proc`, is left out.
pub(super) fn add(page: &mut Page, uptime: Duration) {
    if let Some(ticks) = cpu_ticks() {
        let help = "CPU time, in user space and the kernel";
        page.counter("process_cpu_seconds", help, ticks as f64 / TICKS_PER_SECOND);
    }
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

/// Fields 14 and 15 of proc_pid_stat(5). The second is the program's name, which may hold spaces.
fn cpu_ticks() -> Option<u64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    fields.map(|field| field.parse::<u64>().ok()).sum()
}

//! `moorline doctor`: reads this machine's settings, and prints what `core` makes of them.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use moorline::core::doctor::{Disk, Finding, Load, Machine, SYSCTLS, Verdict};
use moorline::{DataDir, Settings, Threads};

/// `TMPFS_MAGIC` and `RAMFS_MAGIC` of statfs(2).
const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];
const SYNCS: usize = 21;
/// A disk that has taken this long has shown what it is.
const ENOUGH_SYNCING: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct Doctor {
    /// The connections that the gateway is to hold [default: `limits.connections`, else 10000]
    #[arg(long, value_name = "N", value_parser = connections)]
    connections: Option<u64>,
    /// The threads that it will have [default: one per core]
    #[arg(long, env = "MOORLINE_THREADS", value_name = "N", value_parser = super::serve::threads)]
    threads: Option<Threads>,
}

impl Doctor {
    pub(super) fn run(self, settings: &Settings) -> Result<()> {
        let cap = settings.config.limits.connections.map(|cap| cap.get().min(MOST));
        let connections = self.connections.or(cap).unwrap_or(10_000);
        let findings = read_machine(&settings.data_dir)?.examine(Load {
            connections,
            threads: self.threads.map_or(settings.threads, |threads| threads.0),
            has_tls: settings.tls.is_some(),
            config: &settings.config,
        });

        let dir = settings.data_dir.display();
        let mut report = format!("This machine, for {connections} connections and {dir}:\n\n");
        let width = findings.iter().map(|finding| finding.name.len()).max().unwrap_or(0);
        for Finding { name, found, verdict } in &findings {
            let (mark, fix) = match verdict {
                Verdict::Fine => ("ok", None),
                Verdict::Unknown => ("?", None),
                Verdict::Advice(fix) => ("advice", Some(fix)),
                Verdict::Short(fix) => ("SHORT", Some(fix)),
            };
            report += &format!("{mark:<8}{name:<width$}  {found}\n");
            report.extend(fix.map(|fix| format!("{:10}{fix}\n", "")));
        }
        if report.contains("sysctl -w") {
            report += "\nTo outlast a reboot, a sysctl also goes in /etc/sysctl.d/moorline.conf.\n";
        }
        _ = io::stdout().write_all(report.as_bytes());
        let short = findings.iter().filter(|it| matches!(it.verdict, Verdict::Short(_))).count();
        ensure!(short == 0, "{short} check(s) fall short of {connections} connections");
        Ok(())
    }
}

const MOST: u64 = 100_000_000;

/// Takes `100,000` and `100_000` too.
fn connections(text: &str) -> Result<u64, String> {
    let count = text.trim().replace([',', '_'], "").parse().ok();
    count.filter(|it| (1..=MOST).contains(it)).ok_or(format!("write a number from 1 to {MOST}"))
}

fn read_machine(data_dir: &Path) -> io::Result<Machine> {
    let sysctl = |name: &'static str| {
        Some((name, numbers(Path::new("/proc/sys").join(name.replace('.', "/")))?))
    };
    let system = rustix::system::sysinfo();
    let bytes = |units| u64::from(system.mem_unit).checked_mul(units);
    // The directory itself is made by `serve`.
    let data_dir = std::path::absolute(data_dir)?;
    let place = data_dir.ancestors().find(|dir| dir.exists()).unwrap_or(&data_dir);
    Ok(Machine {
        sysctls: SYSCTLS.into_iter().filter_map(sysctl).collect(),
        open_files: rlimit::Resource::NOFILE.get_hard()?,
        page: rustix::param::page_size() as u64,
        memory: bytes(system.totalram as _).into_iter().chain(group_memory()).min(),
        swap: bytes(system.totalswap as _),
        disk: rustix::fs::statfs(place).ok().map(|disk| Disk {
            free: disk.f_bavail.saturating_mul(disk.f_frsize as u64),
            used: fs::metadata(DataDir::new(&data_dir).database()).map_or(0, |file| file.len()),
            is_volatile: IN_MEMORY.contains(&(disk.f_type as u32)),
        }),
        sync: Some(time_sync(place).map_err(|cause| format!("{}: {cause}", place.display()))),
    })
}

fn numbers(path: impl AsRef<Path>) -> Option<Vec<u64>> {
    fs::read_to_string(path).ok()?.split_whitespace().map(|word| word.parse().ok()).collect()
}

/// The lowest limit of this process's control group and of those above it.
fn group_memory() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let limit = |group| numbers(Path::new("/sys/fs/cgroup").join(group).join("memory.max"));
    Path::new(own).ancestors().filter_map(limit).flatten().min()
}

/// The file has no name, so nothing is left however this ends.
fn time_sync(dir: &Path) -> io::Result<Duration> {
    let (mut file, began, mut times) = (tempfile::tempfile_in(dir)?, Instant::now(), Vec::new());
    while times.is_empty() || (times.len() < SYNCS && began.elapsed() < ENOUGH_SYNCING) {
        let start = Instant::now();
        file.write_all(&[1; 4096])?;
        file.sync_all()?;
        times.push(start.elapsed());
    }
    times.sort_unstable();
    Ok(times[times.len() / 2])
}

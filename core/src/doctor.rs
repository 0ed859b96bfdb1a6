//! Judges a machine's settings against a number of connections, for `moorline doctor`.

use std::collections::BTreeMap;
use std::time::Duration;

use bytesize::ByteSize;

use crate::config::Config;
use crate::gateway::Capacity;

const KIB: u64 = 1024;
/// The kernel's memory for an idle socket.
const SOCKET: u64 = 4 * KIB;
/// Free space below which a store with no `storage_size` is about to fill its disk.
const LEAST_ROOM: u64 = KIB * KIB * KIB;
/// A sync that takes longer is felt in every publish.
const SLOW_SYNC: Duration = Duration::from_millis(10);

/// The kernel's settings that are judged, by their names for `sysctl`.
pub const SYSCTLS: [&str; 10] = [
    "fs.nr_open",
    "fs.file-max",
    "fs.epoll.max_user_watches",
    "net.core.somaxconn",
    "net.ipv4.tcp_max_syn_backlog",
    "net.ipv4.ip_local_port_range",
    "net.netfilter.nf_conntrack_max",
    "net.netfilter.nf_conntrack_count",
    "net.ipv4.tcp_mem",
    "vm.swappiness",
];

/// What was read of a machine. What could not be is absent.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// The numbers of each of [`SYSCTLS`].
    pub sysctls: BTreeMap<&'static str, Vec<u64>>,
    /// The hard limit on open files, up to which `serve` raises its own.
    pub open_files: u64,
    /// Bytes of a page of memory.
    pub page: u64,
    /// Bytes of memory, or the control group's limit if that is lower.
    pub memory: Option<u64>,
    /// Bytes of swap.
    pub swap: Option<u64>,
    /// The disk of the data directory.
    pub disk: Option<Disk>,
    /// The median time of a small write and its sync there, or why there is none.
    pub sync: Option<Result<Duration, String>>,
}

/// The disk of the data directory.
#[derive(Clone, Copy, Debug)]
pub struct Disk {
    /// Bytes that are free.
    pub free: u64,
    /// Bytes that the database has.
    pub used: u64,
    /// It is memory, which a reboot empties.
    pub is_volatile: bool,
}

/// What the machine is to carry.
#[derive(Clone, Copy, Debug)]
pub struct Load<'a> {
    /// Connections with a session.
    pub connections: u64,
    /// Shards.
    pub threads: usize,
    /// Whether the gateway ends TLS.
    pub has_tls: bool,
    /// Its settings.
    pub config: &'a Config,
}

/// One check's outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What was checked.
    pub name: &'static str,
    /// What was found, and what is wanted.
    pub found: String,
    /// How that stands.
    pub verdict: Verdict,
}

/// How a check came out, with what mends it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing needs doing.
    Fine,
    /// This machine does not show it.
    Unknown,
    /// The connections can be held, but not as well as they might.
    Advice(String),
    /// They cannot be held, or not safely.
    Short(String),
}

use Verdict::{Advice, Fine, Short, Unknown};

impl Machine {
    /// Every check, in a fixed order.
    pub fn examine(&self, load: Load<'_>) -> Vec<Finding> {
        let (count, files) = (load.connections, load.files());
        // Clients that have all been cut off come back over ten seconds, and this holds one of those.
        let backlog = count.min(4096).max(count / 10).min(65_535);
        let mut findings = vec![
            self.open_files(load, files),
            self.at_least("fs.nr_open", files, Short),
            self.at_least("fs.file-max", files + files / 4, Short),
            self.at_least("fs.epoll.max_user_watches", files, Short),
            self.at_least("net.core.somaxconn", backlog, Advice),
            self.at_least("net.ipv4.tcp_max_syn_backlog", backlog, Advice),
            self.ports(count),
            self.conntrack(count),
            self.tcp_memory(count),
            self.memory(load),
            self.swappiness(),
            self.disk(load.config),
            self.sync(),
        ];
        findings.extend(load.config.limits.connections.map(|cap| {
            let fix = format!("set `limits.connections` to {count} or more, or leave it out");
            judge("limits.connections", cap.to_string(), cap.get() >= count, Short(fix))
        }));
        findings
    }

    fn sysctl<const N: usize>(&self, name: &str) -> Option<[u64; N]> {
        self.sysctls.get(name)?.as_slice().try_into().ok()
    }

    fn at_least(&self, name: &'static str, wanted: u64, low: fn(String) -> Verdict) -> Finding {
        let Some([found]) = self.sysctl(name) else { return unknown(name) };
        let fix = low(set(name, wanted.next_multiple_of(KIB)));
        judge(name, format!("{found}, and {wanted} wanted"), found >= wanted, fix)
    }

    fn open_files(&self, load: Load<'_>, wanted: u64) -> Finding {
        let (found, limit) = (self.open_files, wanted.next_multiple_of(KIB));
        let room = load.room(found);
        let fix = format!(
            "sudo prlimit --pid $$ --nofile={limit}   # for this shell; under systemd, LimitNOFILE={limit}"
        );
        let found = format!("{found}, which is room for {room} connections");
        judge("open files", found, room >= load.connections, Short(fix))
    }

    /// The gateway listens on one port. It is a proxy in front that needs one for each connection.
    fn ports(&self, count: u64) -> Finding {
        let name = "net.ipv4.ip_local_port_range";
        let Some([low, high]) = self.sysctl(name) else { return unknown(name) };
        let ports = (high + 1).saturating_sub(low);
        let mut fix = set(name, "'10240 65535'");
        if count > 65_536 - 10_240 {
            fix += "   # and have the proxy connect from several addresses";
        }
        let found = format!("{ports} ports; a proxy on this machine needs one a connection");
        judge(name, found, ports >= count, Advice(fix))
    }

    /// A connection that has closed is tracked for two minutes more, so a reconnect counts twice.
    fn conntrack(&self, count: u64) -> Finding {
        let name = "net.netfilter.nf_conntrack_max";
        let Some([most]) = self.sysctl(name) else {
            return judge(name, "connections are not tracked".into(), true, Fine);
        };
        let [now] = self.sysctl("net.netfilter.nf_conntrack_count").unwrap_or([0]);
        self.at_least(name, 2 * count + now, if most < count { Short } else { Advice })
    }

    /// Above the middle number TCP shrinks its buffers. A message to all takes a page each way.
    fn tcp_memory(&self, count: u64) -> Finding {
        let name = "net.ipv4.tcp_mem";
        let Some([_, pressure, _]) = self.sysctl(name) else { return unknown(name) };
        let wanted = 2 * count;
        let [found, enough] = [pressure, wanted].map(|pages| ByteSize(pages * self.page));
        let fix = set(name, format!("'{} {wanted} {}'", wanted * 3 / 4, wanted * 3 / 2));
        judge(name, format!("{found}, and {enough} wanted"), pressure >= wanted, Advice(fix))
    }

    fn memory(&self, load: Load<'_>) -> Finding {
        let Some(found) = self.memory.map(ByteSize) else { return unknown("memory") };
        let buffers = &load.config.buffers;
        let budgets = [buffers.cache_size, buffers.input_size, buffers.output_size];
        let shard = budgets.into_iter().fold(0, usize::saturating_add);
        let each = SOCKET + if load.has_tls { 6 * KIB } else { 2 * KIB };
        let shards = shard.saturating_mul(load.threads) as u64;
        let wanted = ByteSize(shards.saturating_add(load.connections * each));
        let fix = "give it more memory, or fewer --threads, or smaller `[buffers]`".into();
        judge("memory", format!("{found}, and {wanted} wanted"), found >= wanted, Short(fix))
    }

    /// An idle connection's memory is what the kernel would swap out first.
    fn swappiness(&self) -> Finding {
        let name = "vm.swappiness";
        let Some([found]) = self.sysctl(name) else { return unknown(name) };
        match self.swap {
            Some(0) => judge(name, format!("{found}, and there is no swap"), true, Fine),
            _ => {
                judge(name, format!("{found}, and 10 at most"), found <= 10, Advice(set(name, 10)))
            }
        }
    }

    fn disk(&self, config: &Config) -> Finding {
        let (name, limits) = ("free disk", &config.limits);
        let Some(Disk { free, used, is_volatile }) = self.disk else { return unknown(name) };
        if is_volatile {
            let fix = Short("point --data-dir at a disk".into());
            return judge(name, "the data directory is in memory".into(), false, fix);
        }
        let growth = limits.storage_size.map_or(LEAST_ROOM, |it| (it as u64).saturating_sub(used));
        let [free, wanted] = [free, growth + limits.disk_reserve as u64].map(ByteSize);
        let fix = "make room, point --data-dir at a larger disk, or lower `limits.storage_size`";
        judge(name, format!("{free}, and {wanted} wanted"), free >= wanted, Short(fix.into()))
    }

    fn sync(&self) -> Finding {
        let name = "sync latency";
        match &self.sync {
            None => unknown(name),
            Some(Ok(time)) => {
                let found =
                    format!("{time:.1?}, and {SLOW_SYNC:?} at most; each publish waits for one");
                judge(
                    name,
                    found,
                    *time <= SLOW_SYNC,
                    Advice("point --data-dir at a local SSD".into()),
                )
            }
            Some(Err(cause)) => {
                let fix = Short("point --data-dir where this user may write".into());
                judge(name, format!("cannot write: {cause}"), false, fix)
            }
        }
    }
}

impl Load<'_> {
    /// The connections that `serve` takes with so many open files, if nothing else caps them.
    fn room(self, files: u64) -> u64 {
        let mut config = self.config.clone();
        config.limits.connections = None;
        let files = files.min(u32::MAX.into()) as usize;
        Capacity::new(&config, self.threads, files).map_or(0, |it| it.connections() as u64)
    }

    /// An open-file limit that is enough, and hardly more.
    fn files(self) -> u64 {
        let mut files = self.connections;
        while let missing @ 1.. = self.connections.saturating_sub(self.room(files)) {
            files += missing;
        }
        files
    }
}

fn set(name: &str, value: impl std::fmt::Display) -> String {
    format!("sudo sysctl -w {name}={value}")
}

fn judge(name: &'static str, found: String, is_fine: bool, otherwise: Verdict) -> Finding {
    Finding { name, found, verdict: if is_fine { Fine } else { otherwise } }
}

fn unknown(name: &'static str) -> Finding {
    Finding { name, found: "not shown here; in a container, ask its host".into(), verdict: Unknown }
}

//! What the doctor makes of a machine.

use std::time::Duration;

use moorline_core::config::Config;
use moorline_core::doctor::{Disk, Finding, Load, Machine, SYSCTLS, Verdict};

const GIB: u64 = 1 << 30;

/// A small server with its kernel's defaults.
fn stock() -> Machine {
    let values: [&[u64]; 10] = [
        &[1_048_576],
        &[90_000],
        &[80_000],
        &[4096],
        &[256],
        &[32_768, 60_999],
        &[65_536],
        &[100],
        &[22_000, 30_000, 44_000],
        &[60],
    ];
    Machine {
        sysctls: SYSCTLS.into_iter().zip(values.map(Vec::from)).collect(),
        open_files: 524_288,
        page: 4096,
        memory: Some(2 * GIB),
        swap: Some(GIB),
        disk: Some(Disk { free: 10 * GIB, used: 2 * GIB, is_volatile: false }),
        sync: Some(Ok(Duration::from_millis(1))),
    }
}

fn examine(machine: &Machine, connections: u64, config: &Config) -> Vec<Finding> {
    machine.examine(Load { connections, threads: 2, has_tls: false, config })
}

fn short(findings: Vec<Finding>) -> Vec<&'static str> {
    let short = findings.into_iter().filter(|it| matches!(it.verdict, Verdict::Short(_)));
    short.map(|it| it.name).collect()
}

#[test]
fn each_command_mends_what_it_is_printed_for() {
    let (mut machine, config) = (stock(), Config::default());
    assert_eq!(short(examine(&machine, 10_000, &config)), [""; 0]);
    assert_eq!(
        short(examine(&machine, 100_000, &config)),
        ["fs.file-max", "fs.epoll.max_user_watches", "net.netfilter.nf_conntrack_max"]
    );
    let mut mended = 0;
    for Finding { name, verdict, .. } in examine(&machine, 100_000, &config) {
        let (Verdict::Short(fix) | Verdict::Advice(fix)) = verdict else { continue };
        let value = fix.strip_prefix(&format!("sudo sysctl -w {name}=")).unwrap();
        let words = value.split('#').next().unwrap().split([' ', '\'']);
        machine.sysctls.insert(name, words.filter_map(|word| word.parse().ok()).collect());
        mended += 1;
    }
    assert_eq!(mended, 8);
    let left = |count| {
        let all = examine(&machine, count, &config).into_iter();
        all.filter(|it| it.verdict != Verdict::Fine).map(|it| it.name).collect::<Vec<_>>()
    };
    assert_eq!(left(100_000), ["net.ipv4.ip_local_port_range"], "one address has too few");
    assert_eq!(left(55_000), [""; 0]);
}

#[test]
fn the_disk_must_hold_the_storage_limit_and_outlast_a_reboot() {
    let (mut machine, mut config) = (stock(), Config::default());
    config.limits.storage_size = Some(11 << 30);
    assert_eq!(short(examine(&machine, 1, &config)), [""; 0]);
    config.limits.storage_size = Some(12 << 30);
    assert_eq!(short(examine(&machine, 1, &config)), ["free disk"]);
    machine.disk.as_mut().unwrap().is_volatile = true;
    (machine.sync, machine.memory) = (Some(Err("read-only".into())), Some(GIB / 8));
    let found = short(examine(&machine, 1, &Config::default()));
    assert_eq!(found, ["memory", "free disk", "sync latency"]);
}

#[test]
fn what_a_machine_does_not_show_is_neither_fine_nor_short() {
    let machine = Machine { open_files: u64::MAX, ..Machine::default() };
    let findings = examine(&machine, 100_000_000, &Config::default()).into_iter();
    let known: Vec<_> = findings.filter(|it| it.verdict != Verdict::Unknown).collect();
    let known: Vec<_> = known.iter().map(|it| (it.name, &it.verdict)).collect();
    let fine = &Verdict::Fine;
    assert_eq!(known, [("open files", fine), ("net.netfilter.nf_conntrack_max", fine)]);
}

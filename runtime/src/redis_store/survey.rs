//! What kind of server this is, whether it is set up to keep what it confirms, and how full it is.
//! It is asked at each connection and then once a second, since all of that can change.

use std::collections::HashMap;

use moorline_core::config::Limits;
use redis::Connection;

use super::link::Link;
use super::{Error, Result};

/// The seconds of silence after which a replica is not waited for, if there is another.
const REPLICA_LAG: u64 = 3;

/// The bytes that may still be stored, if there is a limit.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Space {
    /// Before Redis's `maxmemory`, less a reserve.
    pub room: Option<u64>,
    /// Before `limits.storage_size`.
    pub budget: Option<u64>,
}

impl Space {
    pub(super) fn take(&mut self, bytes: u64) {
        for left in [&mut self.room, &mut self.budget].into_iter().flatten() {
            *left = left.saturating_sub(bytes);
        }
    }
}

/// The answer to `INFO`.
pub(super) struct Info(String);

impl Info {
    fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(':'))
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.fields().find(|field| field.0 == name).map(|field| field.1)
    }

    fn number(&self, name: &str) -> u64 {
        self.get(name).and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    /// For each replica that has its first copy, whether it is answering. One that has not could
    /// confirm nothing, and may only be taking a backup.
    fn replicas(&self) -> impl Iterator<Item = bool> {
        let is_replica =
            |name: &str| name.strip_prefix("slave").is_some_and(|it| it.parse::<u32>().is_ok());
        self.fields().filter(move |field| is_replica(field.0)).filter_map(|(_, facts)| {
            let facts: HashMap<_, _> =
                facts.split(',').filter_map(|it| it.split_once('=')).collect();
            let lag = facts.get("lag").and_then(|lag| lag.parse().ok()).unwrap_or(0);
            (facts.get("state") == Some(&"online")).then_some(lag <= REPLICA_LAG)
        })
    }
}

/// Refuses whatever is not a lone primary of a version that will do.
pub(super) fn identify(connection: &mut Connection) -> Result<Info> {
    let info = Info(redis::cmd("INFO").query(connection)?);
    let version = info.get("redis_version").unwrap_or_default();
    match info.get("redis_mode").or(info.get("server_mode")) {
        Some("sentinel") => Err(Error::Sentinel),
        _ if info.get("cluster_enabled") == Some("1") => Err(Error::Cluster),
        _ if version.split('.').next().and_then(|major| major.parse().ok()) < Some(7) => {
            Err(Error::TooOld(version.into()))
        }
        _ if info.get("role") != Some("master") => Err(Error::Replica),
        _ => Ok(info),
    }
}

impl Link {
    pub(super) fn survey(&mut self, limits: &Limits) -> Result<Space> {
        let info = identify(&mut self.connection)?;
        if !self.settings.accept_data_loss {
            self.check_durability(&info)?;
        }
        // A replica that leaves may be one that Sentinel is promoting, so there the number falls only
        // with a new link, for which Sentinel is asked. A primary that it has replaced has none.
        let has_any = info.replicas().next().is_some();
        let least = if self.is_under_sentinel { self.replicas.max(1) } else { has_any.into() };
        let keeping_up = info.replicas().filter(|&is_keeping_up| is_keeping_up).count();
        self.replicas = self.settings.replicas.unwrap_or(keeping_up.max(least));

        let used =
            info.number("used_memory").saturating_sub(info.number("mem_not_counted_for_evict"));
        let most = Some(info.number("maxmemory")).filter(|&most| most > 0);
        let reserve = |most: u64| (limits.disk_reserve as u64).min(most / 4);
        let data = info.number("used_memory_dataset");
        Ok(Space {
            room: most.map(|most| most.saturating_sub(reserve(most) + used)),
            budget: limits.storage_size.map(|budget| (budget as u64).saturating_sub(data)),
        })
    }

    fn check_durability(&mut self, info: &Info) -> Result<()> {
        let mut changes = Vec::new();
        // The other policies evict only keys that have a time to live, and no data of ours has.
        if info.get("maxmemory_policy").is_some_and(|policy| policy.starts_with("allkeys")) {
            changes.push("`maxmemory-policy noeviction`".to_owned());
        }
        let wanted =
            [("appendonly", "yes"), ("appendfsync", "always"), ("no-appendfsync-on-rewrite", "no")];
        let asked =
            redis::cmd("CONFIG").arg("GET").arg(&wanted.map(|it| it.0)).query(&mut self.connection);
        let shown: HashMap<String, String> = match asked {
            Err(error) if error.code().is_some() => HashMap::new(),
            shown => shown?,
        };
        for (name, value) in wanted {
            if shown.get(name).is_some_and(|found| found != value) {
                changes.push(format!("`{name} {value}`"));
            }
        }
        match changes.is_empty() {
            false => Err(Error::Unsafe(changes.join(" and "))),
            true if shown.len() < wanted.len() && !self.settings.assume_durable => {
                Err(Error::Unverifiable)
            }
            true => Ok(()),
        }
    }
}

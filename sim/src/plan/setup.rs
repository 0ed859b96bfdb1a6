//! Who takes part in a run, under which conditions, and the gateway's settings that follow.

use std::num::NonZeroU64;
use std::time::Duration;

use moorline_core::client;
use moorline_core::config::Config;
use moorline_core::rules::Rule;

use super::Channel;
use crate::bugs::Bug;
use crate::webhooks::Hooked;

/// The cast and the conditions.
#[derive(Clone, Debug)]
pub struct Setup {
    /// How many clients there are.
    pub clients: usize,
    /// How many of them in a row belong to one user.
    pub devices: usize,
    /// The networks that they sit in: client `n` is in site `n % sites`.
    pub sites: usize,
    /// The time over which they start, and over which they leave.
    pub ramp_up: u64,
    /// How many shards share the store. Each connection goes to any of them.
    pub shards: usize,
    /// Whether each shard has a URL of its own instead, among which clients fail over.
    pub failover: bool,
    /// The gateway's settings. Its channel rules, webhooks and issuers are replaced by the run's.
    pub gateway: Config,
    /// Whether [`Channel::ROOMS`] have presence.
    pub rooms: bool,
    /// The clients' settings.
    pub client: client::Config,
    /// How long a token's rights last. Once the faults have stopped, it is at least a minute.
    pub token_life: u64,
    /// An identity provider, which then signs most tokens.
    pub issuer: Option<Issuer>,
    /// The least and the most that bytes take, one way.
    pub latency: (u64, u64),
    /// Bytes that a connection holds towards its client before writes block. (Queue driver only.)
    pub window: usize,
    /// The bits a second that a connection carries each way. (Queue driver only.)
    pub bandwidth: Option<u64>,
    /// The chance that bytes are split on their way.
    pub split: f64,
    /// The most that a shard puts its turn off, which merges its events. (Queue driver only.)
    pub lag: u64,
    /// The most that a commit takes.
    pub commit: u64,
    /// The chance that a notice is lost.
    pub lost_notices: f64,
    /// The chance that a notice is late.
    pub late_notices: f64,
    /// The chance that a handler fails, and asks for its message again.
    pub failing_handlers: f64,
    /// A proxy cuts connections on which the gateway has sent nothing for this long.
    pub idle_cut: Option<u64>,
    /// Clients' timers fire only at multiples of this, as a hidden tab's do.
    pub timer_grain: Option<u64>,
    /// How long after the faults have stopped everything must have converged.
    pub patience: u64,
    /// The webhook, if there is one.
    pub webhook: Option<Hooked>,
    /// Whether nothing in the script may cost a client its connection.
    pub unbroken: bool,
    /// A bug to plant, to show that the checker finds it.
    pub bug: Option<Bug>,
}

impl Default for Setup {
    /// Two clients, one shard, a good network and the product's default settings.
    fn default() -> Self {
        Self {
            clients: 2,
            devices: 1,
            sites: 2,
            ramp_up: 0,
            shards: 1,
            failover: false,
            gateway: Config::default(),
            rooms: false,
            client: client::Config::default(),
            token_life: 24 * 60 * 60 * 1000,
            issuer: None,
            latency: (5, 15),
            window: 256 * 1024,
            bandwidth: None,
            split: 0.0,
            lag: 0,
            commit: 2,
            lost_notices: 0.0,
            late_notices: 0.0,
            failing_handlers: 0.0,
            idle_cut: None,
            timer_grain: None,
            patience: 120_000,
            webhook: None,
            unbroken: false,
            bug: None,
        }
    }
}

impl Setup {
    pub(crate) fn config(&self) -> Config {
        let rule = |channel: Channel| Rule::new(channel.to_string().parse().expect("a plain name"));
        let mut rules = vec![
            Rule { max_messages: NonZeroU64::new(Channel::CAP), ..rule(Channel::Capped) },
            Rule { retention: Some(Duration::from_millis(Channel::BRIEF)), ..rule(Channel::Brief) },
            Rule { dedup_content: Some(Duration::from_secs(2)), ..rule(Channel::Deduped) },
        ];
        for room in Channel::ROOMS.map(rule).into_iter().filter(|_| self.rooms) {
            let known = rules.iter().position(|rule| rule.pattern == room.pattern);
            let rule = known.map_or(room, |index| rules.remove(index));
            rules.push(Rule { presence: Some(true), ..rule });
        }
        Config {
            webhooks: self.webhook.map(Hooked::webhooks).unwrap_or_default(),
            channels: rules.try_into().expect("the names differ"),
            issuers: self.issuer.map(Issuer::settings).unwrap_or_default(),
            ..self.gateway.clone()
        }
    }
}

/// How the gateway treats an identity provider.
#[derive(Clone, Copy, Debug)]
pub struct Issuer {
    /// Whether its tokens work more than once. Clients then often offer one again.
    pub is_reusable: bool,
    /// How often its keys are fetched.
    pub refresh: u64,
}

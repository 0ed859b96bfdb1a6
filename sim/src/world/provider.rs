//! An identity provider, and for each shard the fetcher of its keys that its process would have.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use moorline_core::issuers::{FETCH_TIMEOUT, Fetcher, Issuers};
use moorline_core::token::Claims;
use rand::RngExt;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use super::{Due, Order, World, instant, time};
use crate::bugs::Bug;
use crate::plan::Issuer;
use crate::store::Life;
use crate::tally::Situation;
use crate::{Lookup, MS, Time};

/// The least and the most that a request, or its answer, takes.
const LATENCY: (u64, u64) = (20, 400);

#[derive(Default)]
pub(super) struct Provider {
    /// The keys from `oldest` to `newest` are published, and the newest signs.
    oldest: u32,
    newest: u32,
    pub down_until: Time,
    /// By shard. Each with when its fetch began, if one is under way.
    fetchers: Lookup<usize, (Fetcher, Option<Time>)>,
    /// Each client's last token, and until when its login library may hand it out again.
    cached: Lookup<usize, (Arc<str>, Time)>,
}

/// The steps of a fetch.
pub(super) enum Fetch {
    Due,
    Arrives,
    /// With the range of keys that was published, unless it failed.
    Ends(Option<(u32, u32)>),
}

impl Issuer {
    pub(crate) fn settings(self) -> Issuers {
        let table = json!({
            "issuer": "idp", "audience": "gateway", "jwks_url": "https://idp.test/keys",
            "reusable": self.is_reusable, "max_age": "1h", "refresh": format!("{}ms", self.refresh),
            "rights_from_claims": true,
        });
        serde_json::from_value(json!([table])).expect("these are valid settings")
    }
}

fn pair(key: u32) -> Ed25519KeyPair {
    let mut seed = [0; 32];
    seed[..4].copy_from_slice(&key.to_le_bytes());
    Ed25519KeyPair::from_seed_unchecked(&seed).expect("any seed will do")
}

fn key_set((oldest, newest): (u32, u32)) -> Vec<u8> {
    let jwk = |key: u32| {
        let x = URL_SAFE_NO_PAD.encode(pair(key).public_key());
        json!({"kty": "OKP", "crv": "Ed25519", "kid": key.to_string(), "x": x})
    };
    json!({"keys": Value::from_iter((oldest..=newest).map(jwk))}).to_string().into()
}

impl World {
    /// Has the backend sign a token or, if there is one, mostly the provider.
    pub(super) fn sign(&mut self, client: usize, claims: &Claims) -> String {
        let Some(issuer) = self.setup.issuer.filter(|_| self.rng.random_bool(0.8)) else {
            return self.key.sign(claims);
        };
        let (key, mut fields) = (self.provider.newest, json!(claims));
        (fields["iss"], fields["aud"]) = ("idp".into(), json!(["another", "gateway"]));
        let parts = [json!({"alg": "EdDSA", "kid": key.to_string()}), fields];
        let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let token =
            format!("{signed}.{}", URL_SAFE_NO_PAD.encode(pair(key).sign(signed.as_bytes())));
        self.check.provider_signed(&token, key, issuer.is_reusable);
        if issuer.is_reusable {
            let until = self.now + self.setup.token_life * MS / 2;
            self.provider.cached.insert(client, (token.as_str().into(), until));
        }
        token
    }

    /// Perhaps the token that the client had before.
    pub(super) fn cached_token(&mut self, client: usize) -> Option<String> {
        let (token, until) = self.provider.cached.get(&client)?;
        let is_used = self.now < *until && self.ending.is_script() && self.rng.random_bool(0.6);
        self.check.tally.add(Situation::CachedToken, is_used.into());
        is_used.then(|| token.to_string())
    }

    /// The provider publishes a new key, and signs with it at once.
    pub(super) fn rotate_keys(&mut self, withdraws_old: bool) {
        self.provider.newest += 1;
        if withdraws_old {
            self.provider.oldest = self.provider.newest;
            self.check.keys_withdrawn(self.provider.oldest);
        }
    }

    pub(super) fn start_fetcher(&mut self, shard: usize) {
        if let Some(issuer) = self.config.issuers.all().first() {
            self.provider.fetchers.insert(shard, (Fetcher::new(issuer, self.rng.random()), None));
            self.schedule_fetch(shard, self.now, Fetch::Due);
        }
    }

    pub(crate) fn keys_wanted(&mut self, shard: usize) {
        if let Some((fetcher, None)) = self.provider.fetchers.get_mut(&shard) {
            fetcher.handle_wanted();
            let at = time(fetcher.next_fetch());
            self.schedule_fetch(shard, at.max(self.now), Fetch::Due);
        }
    }

    fn schedule_fetch(&mut self, shard: usize, at: Time, step: Fetch) {
        self.agenda.add(at, Due::Fetch(shard, self.shards[shard].life, step));
    }

    pub(super) fn on_fetch(&mut self, shard: usize, life: Life, step: Fetch) {
        if life != self.shards[shard].life {
            return;
        }
        let Provider { oldest, newest, down_until, fetchers, .. } = &mut self.provider;
        let (fetcher, began) = fetchers.get_mut(&shard).expect("it started with its shard");
        let (at, next) = match step {
            Fetch::Due if began.is_some() || instant(self.now) < fetcher.next_fetch() => return,
            Fetch::Due => {
                *began = Some(self.now);
                (self.within(LATENCY), Fetch::Arrives)
            }
            Fetch::Arrives if self.now < *down_until => {
                (self.within((0, FETCH_TIMEOUT.as_millis() as u64)), Fetch::Ends(None))
            }
            Fetch::Arrives => {
                let published = Fetch::Ends(Some((*oldest, *newest)));
                (self.within(LATENCY), published)
            }
            Fetch::Ends(keys) => {
                let body = match (keys, self.setup.bug) {
                    (Some((_, newest)), Some(Bug::KeptKeys)) => Ok(key_set((0, newest))),
                    (None, Some(Bug::OutageAsNoKeys)) => Ok(br#"{"keys":[]}"#.into()),
                    _ => keys.map(key_set).ok_or("the provider is down".into()),
                };
                let began = instant(began.take().expect("it was under way"));
                let report = fetcher.handle_fetched(began, instant(self.now), body);
                self.orders.push_back(Order::Keys(shard, report));
                keys.into_iter().for_each(|(oldest, _)| self.check.keys_fetched(shard, oldest));
                (time(fetcher.next_fetch()), Fetch::Due)
            }
        };
        self.schedule_fetch(shard, at, next);
    }
}

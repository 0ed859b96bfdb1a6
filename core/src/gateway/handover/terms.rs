//! What two processes must agree on before a takeover, and how long its steps may take.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// For webhook requests under way. Clients are served meanwhile.
pub const WEBHOOK_WAIT: Duration = Duration::from_secs(2);
/// For requests of the HTTP API under way. Clients are served meanwhile, and new requests wait.
pub const API_WAIT: Duration = Duration::from_secs(1);
/// For all that happens while shards are paused. A client that probes gives up after 4.6 s.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// What a process says of itself. Later releases may add fields, and remove none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    /// Its [`PARCEL_FORMAT`](super::PARCEL_FORMAT).
    pub parcels: u32,
    /// The kind of its store and that store's format, in words.
    pub store: String,
    /// Its shards.
    pub shards: usize,
    /// The connections for which it has descriptors.
    pub sockets: usize,
    /// Whether it ends TLS on the client port, and on the API's.
    pub tls: [bool; 2],
    /// Whether it was given its token secret, and its API key, or has them from the data directory.
    pub given: [bool; 2],
}

/// What is handed over. All else is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deal {
    /// The most connections in one parcel, if connections move at all.
    pub parcel: Option<usize>,
    /// Whether the HTTP API's connections move, between their requests.
    pub moves_api: bool,
}

/// Why there is no takeover.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoDeal {
    /// The old process could not go back to a store that the new one had changed.
    #[error("its store is {0} and this one's is {1}; such a change needs a stop and a start")]
    Store(String, String),
    /// The new process would use a secret that no backend has.
    #[error("it was given {0}, and this process was not")]
    Secret(&'static str),
    /// The new process would lose descriptors.
    #[error(
        "it has {0} connections, and this process's open-file limit leaves room for {1}; raise \
         that limit (`ulimit -n`, or `LimitNOFILE` under systemd)"
    )]
    Files(usize, usize),
}

/// Linux passes up to 253 descriptors at a time.
pub const LARGEST_PARCEL: usize = 250;

impl Terms {
    /// What a process with these terms and so many `connections` gives to the `new` one.
    pub fn deal(&self, connections: usize, new: &Self) -> Result<Deal, NoDeal> {
        if self.store != new.store {
            return Err(NoDeal::Store(self.store.clone(), new.store.clone()));
        }
        for (index, name) in ["MOORLINE_SECRET", "MOORLINE_API_KEY"].into_iter().enumerate() {
            if self.given[index] && !new.given[index] {
                return Err(NoDeal::Secret(name));
            }
        }
        // Whoever turns TLS on wants no connection to stay in plain text.
        let moves = self.parcels == new.parcels && self.tls[0] == new.tls[0];
        if moves && connections > new.sockets {
            return Err(NoDeal::Files(connections, new.sockets));
        }
        // Parcels are dealt out whole, so each shard must get many.
        let size = (connections / 8 / new.shards.max(1)).clamp(1, LARGEST_PARCEL);
        Ok(Deal { parcel: moves.then_some(size), moves_api: self.tls[1] == new.tls[1] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_move_only_where_they_are_understood_and_there_is_room() {
        let old = Terms {
            parcels: 1,
            store: "a".into(),
            shards: 2,
            sockets: 160,
            tls: [false; 2],
            given: [false, true],
        };
        let deal = |connections, change: fn(&mut Terms)| {
            let mut new = old.clone();
            change(&mut new);
            old.deal(connections, &new).map(|deal| (deal.parcel, deal.moves_api))
        };
        assert_eq!([0, 160].map(|count| deal(count, |_| {})), [1, 10].map(|n| Ok((Some(n), true))));
        assert_eq!(deal(99_000, |new| new.sockets = 99_000), Ok((Some(LARGEST_PARCEL), true)));
        assert_eq!(
            deal(1, |new| new.given = [true, false]),
            Err(NoDeal::Secret("MOORLINE_API_KEY"))
        );
        assert_eq!(deal(161, |_| {}), Err(NoDeal::Files(161, 160)));
        assert_eq!(deal(161, |new| new.parcels = 2), Ok((None, true)));
        assert_eq!(deal(1, |new| new.tls = [true; 2]), Ok((None, false)));
        assert_eq!(
            deal(1, |new| new.store = "b".into()),
            Err(NoDeal::Store("a".into(), "b".into()))
        );
    }
}

//! The client over a WebSocket.

mod handshake;
mod socket;

use std::num::NonZeroUsize;
use std::sync::Arc;

pub use handshake::{Endpoint, Handshake, HandshakeError, UrlError};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
pub use socket::{Received, Socket};

use super::{Client, Config, Link};
use crate::time::Instant;

/// A [`Client`] whose driver only moves bytes.
///
/// The driver calls [`handle_connected`](Self::handle_connected),
/// [`handle_bytes`](Self::handle_bytes) and [`poll_bytes`](Self::poll_bytes) in place of the
/// client's `handle_open`, `handle_activity`, `handle_text` and `poll_text`. For all else, actions
/// and deadlines included, it goes to [`client`](Self::client).
#[derive(Debug)]
pub struct WsClient {
    /// The session that the WebSocket carries.
    pub client: Client,
    endpoints: Arc<[Arc<Endpoint>]>,
    socket: Option<(Link, Socket)>,
    /// A cipher, because masks must not be predictable from earlier ones (RFC 6455 §10.3).
    rng: ChaCha8Rng,
}

impl WsClient {
    /// A client that starts connecting at once. `seed` decides its jitter, keys and masks.
    pub fn new(now: Instant, endpoint: Arc<Endpoint>, config: Arc<Config>, seed: u64) -> Self {
        Self::with_endpoints(now, Arc::new([endpoint]), config, seed)
    }

    /// A client that fails over among `endpoints`, beginning with the first.
    ///
    /// # Panics
    ///
    /// If there is none.
    pub fn with_endpoints(
        now: Instant,
        endpoints: Arc<[Arc<Endpoint>]>,
        config: Arc<Config>,
        seed: u64,
    ) -> Self {
        let count = NonZeroUsize::new(endpoints.len()).expect("a client needs a gateway");
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let client = Client::with_gateways(now, count, config, rng.next_u64());
        Self { client, endpoints, socket: None, rng }
    }

    /// Where to connect on [`Action::Open`](super::Action::Open).
    pub fn endpoint(&self) -> &Arc<Endpoint> {
        &self.endpoints[self.client.gateway()]
    }

    /// The byte stream that [`Action::Open`](super::Action::Open) asked for has connected.
    pub fn handle_connected(&mut self, link: Link) {
        if self.client.link() == Some(link) {
            let endpoint = self.endpoint().clone();
            self.socket = Some((link, Socket::new(&endpoint, &mut self.rng)));
        }
    }

    /// Takes bytes read from `link`, split in any way.
    pub fn handle_bytes(&mut self, now: Instant, link: Link, mut bytes: &mut [u8]) {
        let Some((_, socket)) = self.socket.as_mut().filter(|(ours, _)| *ours == link) else {
            return;
        };
        while self.client.link() == Some(link) {
            match socket.read(&mut bytes, self.client.config.incoming_bytes) {
                Ok(None) => break,
                Ok(Some(Received::Open)) => self.client.handle_open(now, link),
                Ok(Some(Received::Text(text))) => self.client.handle_text(now, link, &text),
                Err(cause) => self.client.disconnect(now, cause, socket.retry_after()),
            }
        }
        self.client.handle_activity(now, link, socket.is_partial());
    }

    /// Appends bytes to write to `link`, and begins no message once `out` holds `enough`.
    ///
    /// After [`Action::Close`](super::Action::Close) it gives the close frame, which is worth one
    /// write that does not wait.
    pub fn poll_bytes(&mut self, now: Instant, link: Link, out: &mut Vec<u8>, enough: usize) {
        let Self { client, socket, rng, .. } = self;
        if client.link() != Some(link) {
            if let Some((_, socket)) = socket.take_if(|(ours, _)| *ours == link) {
                socket.close(rng, out);
            }
        } else if let Some((_, socket)) = socket.as_mut().filter(|(ours, _)| *ours == link)
            && out.len() < enough
        {
            socket.write_own(rng, out);
            while out.len() < enough && socket.write_text(rng, out, |to| client.poll_text(now, to))
            {
            }
        }
    }
}

//! Making a client, and setting its driver going.

use std::sync::Arc;
use std::{fmt, io};

use moorline_core::client::WsClient;
use tokio::io::{AsyncRead, AsyncWrite};

use super::clock::Clock;
use super::dial::dial;
use super::driver::Driver;
use super::shared::Shared;
use super::{Client, Config, Endpoint, Error};
use crate::tls::Trust;

/// What a token source fails with. It is asked again later, unless the error is a
/// [`TokenError::Fatal`](super::TokenError::Fatal).
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A client that is not yet running. [`Client::builder`] makes one.
#[must_use]
pub struct Builder<T> {
    endpoints: Vec<Arc<Endpoint>>,
    tokens: T,
    config: Config,
    seed: Option<u64>,
    trust: Option<Trust>,
}

impl Client {
    /// Connects with the default settings; see [`Builder::connect`].
    pub async fn connect<T, Token>(url: &str, tokens: T) -> Result<Self, Error>
    where
        T: FnMut() -> Token + Send + 'static,
        Token: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        Self::builder(url, tokens)?.connect().await
    }

    /// Prepares a client of the gateway at `url`. A token works once, so `tokens` must give a new
    /// one each time that it is called.
    pub fn builder<T, Token>(url: &str, tokens: T) -> Result<Builder<T>, Error>
    where
        T: FnMut() -> Token,
        Token: Future<Output = Result<String, BoxError>>,
    {
        Builder {
            endpoints: Vec::new(),
            tokens,
            config: Config::default(),
            seed: None,
            trust: None,
        }
        .fallbacks([url])
    }
}

impl<T, Token> Builder<T>
where
    T: FnMut() -> Token,
    Token: Future<Output = Result<String, BoxError>>,
{
    /// Adds gateways to fail over to, in this order. They must all serve the same store.
    pub fn fallbacks(mut self, urls: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, Error> {
        for url in urls {
            let endpoint = url.as_ref().trim().parse::<Endpoint>().map_err(|cause| {
                match self.endpoints.len() {
                    0 => cause.to_string(),
                    before => format!("URL number {}: {cause}", before + 1),
                }
            });
            self.endpoints.push(endpoint.map_err(Error::Invalid)?.into());
        }
        Ok(self)
    }

    /// Replaces the default settings.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Says whom to take for the gateway at a `wss://` URL. The default is [`Trust::system`].
    pub fn trust(self, trust: Trust) -> Self {
        Self { trust: Some(trust), ..self }
    }

    /// Makes the client repeatable, for a simulation: its randomness comes from `seed`, and it
    /// reads no clock but tokio's. Calls take their ids from it, so give each client its own.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Starts the client and waits for its first welcome. If the first attempt at each gateway fails,
    /// so does this, with the last cause. From then on the client reconnects by itself.
    pub async fn connect(self) -> Result<Client, Error>
    where
        T: Send + 'static,
        Token: Send + 'static,
    {
        let (gateways, client) = (self.endpoints.len() as u64, self.start());
        let status =
            client.wait(|it| it.connections > 0 || it.failures >= gateways || it.is_over()).await;
        match status.last_error {
            Some(cause) if status.connections == 0 => Err(Error::Closed(cause)),
            _ => Ok(client),
        }
    }

    /// Starts the client on the current tokio runtime, without waiting. It keeps trying if the
    /// gateway is not there yet, and may be used meanwhile.
    pub fn start(self) -> Client
    where
        T: Send + 'static,
        Token: Send + 'static,
    {
        let trust = self.trust.clone();
        let (client, driver) = self.build(move |endpoint| dial(endpoint, trust.clone()));
        tokio::spawn(driver);
        client
    }

    /// Makes a client whose streams, TLS included, come from `connect`, and its driver. It does nothing
    /// unless the caller polls the driver, which ends when the client has stopped.
    pub fn build<C, Dial, S>(self, connect: C) -> (Client, impl Future<Output = ()>)
    where
        C: FnMut(Arc<Endpoint>) -> Dial,
        Dial: Future<Output = io::Result<S>>,
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let mut clock = Clock::new(self.seed.is_none());
        let seed = self.seed.unwrap_or_else(|| getrandom::u64().expect("the OS has randomness"));
        let ws =
            WsClient::with_endpoints(clock.now(), self.endpoints.into(), self.config.into(), seed);
        let shared = Shared::new(ws, clock);
        let driver = Driver::new(shared.clone(), self.tokens, connect);
        (Client::new(shared), driver.run())
    }
}

impl<T> fmt::Debug for Builder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("endpoints", &self.endpoints).finish_non_exhaustive()
    }
}

//! Opens a stream to a gateway: TCP, and TLS for `wss://`.

use std::io;
use std::sync::{Arc, OnceLock};

use rustls::{CertificateError, InvalidMessage};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::Endpoint;
use crate::os;
use crate::tls::{Io, Trust};

/// With no `trust`, the system's roots are read once for all of a program's clients.
pub(super) async fn dial(endpoint: Arc<Endpoint>, trust: Option<Trust>) -> io::Result<Box<dyn Io>> {
    static SYSTEM: OnceLock<Trust> = OnceLock::new();

    let stream = tcp(&endpoint).await?;
    if !endpoint.has_tls() {
        return Ok(Box::new(stream));
    }
    let trust = match trust.or_else(|| SYSTEM.get().cloned()) {
        Some(trust) => trust,
        None => {
            let system = Trust::system().map_err(io::Error::other)?;
            SYSTEM.get_or_init(|| system).clone()
        }
    };
    let name = endpoint.host().to_owned().try_into().map_err(io::Error::other)?;
    let stream = TlsConnector::from(trust.0).connect(name, stream).await;
    Ok(Box::new(stream.map_err(explain)?))
}

async fn tcp(endpoint: &Endpoint) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((endpoint.host(), endpoint.port())).await?;
    stream.set_nodelay(true)?;
    socket2::SockRef::from(&stream).set_tcp_keepalive(&os::keepalive(&Default::default()))?;
    Ok(stream)
}

/// Says the two commonest mistakes in words.
fn explain(error: io::Error) -> io::Error {
    io::Error::other(match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType)) => {
            "it does not speak TLS; use ws://".into()
        }
        Some(rustls::Error::InvalidCertificate(
            cause @ (CertificateError::UnknownIssuer | CertificateError::Other(_)),
        )) => format!("its certificate is not signed by a CA that is trusted here ({cause})"),
        _ => return error,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_stream_has_tcp_keepalive() -> Result<(), crate::client::BoxError> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        let stream = tcp(&format!("ws://{}", listener.local_addr()?).parse()?).await?;
        let socket = socket2::SockRef::from(&stream);
        assert_eq!((socket.keepalive()?, socket.tcp_keepalive_time()?.as_secs()), (true, 120));
        Ok(())
    }
}

//! One connection's TLS, bytes in and bytes out.
//!
//! It is built on rustls's unbuffered API, because the usual one keeps 4 KiB to read into for as long
//! as a connection lives. Here the buffers are the caller's, and an idle session holds only its keys.

use std::mem;
use std::sync::Arc;

use rustls::HandshakeKind;
use rustls::server::{ServerConnectionData, UnbufferedServerConnection};
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncodeTlsData, EncryptError, UnbufferedStatus, WriteTraffic,
};

use super::{Acceptor, Failure, HANDSHAKE_RECORD};

/// The most input that may wait to be whole: rustls's longest handshake message, and a record more.
const MAX_HELD: usize = (64 + 18) * 1024;
/// The plaintext of a full record.
const RECORD: usize = 16 * 1024;
/// More than a record adds to its plaintext, and more than an alert or a key update takes.
const OVERHEAD: usize = 64;

pub(crate) struct Session {
    conn: UnbufferedServerConnection,
    acceptor: Arc<Acceptor>,
    /// Input that is not yet a whole record or handshake message.
    held: Vec<u8>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Silent,
    Handshaking,
    Open,
    /// rustls has failed, and must be given nothing more.
    Broken,
}

/// Why a session can go no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ended {
    /// The peer's first byte was not that of TLS.
    NotTls,
    /// It was closed or broken, or is not open yet.
    Closed,
}

impl Session {
    pub(crate) fn new(acceptor: Arc<Acceptor>) -> Self {
        let conn = UnbufferedServerConnection::new(acceptor.config.clone());
        let conn = conn.expect("only a record size can be refused, and none is set");
        Self { conn, acceptor, held: Vec::new(), stage: Stage::Silent }
    }

    /// The bytes of input that wait for the rest of their record.
    pub(crate) fn held(&self) -> usize {
        self.held.len()
    }

    /// Whether the costly step, which signs the answer to a ClientHello, is still to come.
    pub(crate) fn awaits_hello(&self) -> bool {
        let kind = self.conn.handshake_kind();
        let was_retried = kind == Some(HandshakeKind::FullWithHelloRetryRequest);
        self.conn.is_handshaking() && (kind.is_none() || was_retried)
    }

    /// Takes `input`. Appends what it decrypts to `plain`, and what the peer is owed to `out`, even
    /// if the session then ends.
    pub(crate) fn open(
        &mut self,
        input: &mut [u8],
        plain: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<(), Ended> {
        match (self.stage, input.first()) {
            (Stage::Silent, Some(&HANDSHAKE_RECORD)) => self.stage = Stage::Handshaking,
            (Stage::Silent, Some(_)) => {
                self.acceptor.tally.failed(Failure::NotTls);
                return Err(Ended::NotTls);
            }
            (Stage::Broken, _) => return Err(Ended::Closed),
            _ => {}
        }
        let mut joined = mem::take(&mut self.held);
        let input = if joined.is_empty() {
            input
        } else {
            joined.extend_from_slice(input);
            &mut joined[..]
        };
        let outcome = self.process(input, plain, out);
        if self.stage == Stage::Handshaking && !self.conn.is_handshaking() {
            self.stage = Stage::Open;
            self.acceptor.tally.succeeded(self.conn.handshake_kind());
        }
        match outcome {
            Ok(true) => Ok(()),
            Ok(false) => Err(Ended::Closed),
            Err(error) => {
                self.stage = Stage::Broken;
                self.acceptor.tally.broke(&error);
                // What is queued, which ends with the alert, comes out before any input is looked at.
                while self.conn.wants_write()
                    && let Ok(ConnectionState::EncodeTlsData(data)) =
                        self.conn.process_tls_records(&mut []).state
                {
                    encode(data, out);
                }
                Err(Ended::Closed)
            }
        }
    }

    /// Says whether the peer may send more.
    fn process(
        &mut self,
        mut input: &mut [u8],
        plain: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<bool, rustls::Error> {
        let mut is_open = None;
        while is_open.is_none() {
            let UnbufferedStatus { mut discard, state } = self.conn.process_tls_records(input);
            match state? {
                ConnectionState::ReadTraffic(mut traffic) => {
                    while let Some(record) = traffic.next_record().transpose()? {
                        discard += record.discard;
                        plain.extend_from_slice(record.payload);
                    }
                }
                ConnectionState::EncodeTlsData(data) => encode(data, out),
                ConnectionState::TransmitTlsData(data) => data.done(),
                ConnectionState::BlockedHandshake | ConnectionState::WriteTraffic(_) => {
                    is_open = Some(true);
                }
                _ => is_open = Some(false),
            }
            input = &mut input[discard..];
        }
        if input.len() > MAX_HELD {
            return Err(rustls::Error::PeerSentOversizedRecord);
        }
        self.held = input.into();
        Ok(is_open == Some(true))
    }

    /// Appends `plain`, encrypted, to `out`.
    pub(crate) fn seal(&mut self, plain: &[u8], out: &mut Vec<u8>) -> Result<(), Ended> {
        self.write(plain.len(), out, |mut traffic, room| traffic.encrypt(plain, room))
    }

    /// Appends the alert that says that nothing follows.
    pub(crate) fn close(&mut self, out: &mut Vec<u8>) -> Result<(), Ended> {
        self.write(0, out, |mut traffic, room| traffic.queue_close_notify(room))
    }

    fn write(
        &mut self,
        size: usize,
        out: &mut Vec<u8>,
        fill: impl FnOnce(Traffic<'_>, &mut [u8]) -> Result<usize, EncryptError>,
    ) -> Result<(), Ended> {
        if self.stage != Stage::Open {
            return Err(Ended::Closed);
        }
        // rustls refers to the held bytes, though `open` has already used all of them that it can.
        let state = self.conn.process_tls_records(&mut self.held).state;
        let Ok(ConnectionState::WriteTraffic(traffic)) = state else { return Err(Ended::Closed) };
        let start = out.len();
        out.resize(start + size + (size / RECORD + 4) * OVERHEAD, 0);
        let written = fill(traffic, &mut out[start..]);
        out.truncate(start + written.as_ref().unwrap_or(&0));
        written.map(drop).or(Err(Ended::Closed))
    }
}

type Traffic<'a> = WriteTraffic<'a, ServerConnectionData>;

impl Drop for Session {
    fn drop(&mut self) {
        if self.stage == Stage::Handshaking {
            self.acceptor.tally.failed(Failure::Unfinished);
        }
    }
}

fn encode(mut data: EncodeTlsData<'_, ServerConnectionData>, out: &mut Vec<u8>) {
    let start = out.len();
    while let Err(EncodeError::InsufficientSize(lack)) = data.encode(&mut out[start..]) {
        out.resize(start + lack.required_size, 0);
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use proptest::prelude::*;
    use rustls::ClientConnection;

    use super::*;
    use crate::tls::{TlsFiles, Trust};

    /// A session, and a client of it whose records are so small that handshake messages span several.
    fn pair(file: &std::path::Path) -> (Session, ClientConnection) {
        let made = rcgen::generate_simple_self_signed(["a.test".into()]).unwrap();
        std::fs::write(file, made.cert.pem() + &made.signing_key.serialize_pem()).unwrap();
        let acceptor = Acceptor::new(TlsFiles { cert: file.into(), key: file.into(), ocsp: None });
        let mut config = Trust::file(file).unwrap().config();
        config.max_fragment_size = Some(32);
        let client = ClientConnection::new(config.into(), "a.test".try_into().unwrap());
        (Session::new(acceptor.unwrap().into()), client.unwrap())
    }

    proptest! {
        /// The session is written to between any two pieces, as a shard may do.
        #[test]
        fn bytes_split_in_any_way_arrive_whole_and_a_changed_one_ends_the_session(
            piece in 1..200_usize,
            damage in prop::option::of((0..900_usize, 1..=255_u8)),
        ) {
            let file = tempfile::NamedTempFile::new().unwrap();
            let (mut session, mut client) = pair(file.path());
            client.writer().write_all(&[7; 300]).unwrap();
            let (mut plain, mut sent, mut sealed) = (Vec::new(), 0, 0);
            for _ in 0..3 {
                let (mut input, mut out) = (Vec::new(), Vec::new());
                while client.write_tls(&mut input).unwrap() > 0 {}
                if let Some((at, bits)) = damage
                    && let Some(byte) = at.checked_sub(sent).and_then(|at| input.get_mut(at))
                {
                    *byte ^= bits;
                }
                sent += input.len();
                for piece in input.chunks_mut(piece) {
                    if session.open(piece, &mut plain, &mut out).is_err() {
                        _ = session.close(&mut out);
                        prop_assert!(damage.is_some() && plain.iter().all(|&byte| byte == 7));
                        return Ok(());
                    }
                    sealed += usize::from(session.seal(&[9], &mut out).is_ok());
                }
                let mut out = &out[..];
                while client.read_tls(&mut out).is_ok_and(|count| count > 0)
                    && client.process_new_packets().is_ok()
                    && !out.is_empty()
                {}
                if client.process_new_packets().is_err() || sealed > 0 {
                    break;
                }
            }
            if damage.is_none() {
                let mut answer = vec![0; sealed];
                client.reader().read_exact(&mut answer).unwrap();
                prop_assert_eq!((plain, answer), (vec![7; 300], vec![9; sealed.max(1)]));
                prop_assert_eq!(session.held.capacity(), 0);
            }
        }
    }
}

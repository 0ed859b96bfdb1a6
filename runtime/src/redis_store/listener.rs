//! The connection that receives notices, on a thread of its own.
//!
//! That thread is always reading, so it is given orders through Redis: a message on a channel that
//! only it has tells it to look for one.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{fmt, mem};

use moorline_core::store::Notice;
use moorline_core::store::engine::watchers::Topic;
use redis::{Cmd, Connection, Value};

use super::link::REPLY;
use super::{Error, Result, notices};
use crate::os;

/// A notice, and the [name](notices::name) of its topic.
#[derive(Debug)]
pub(super) struct Heard {
    pub topic: String,
    pub notice: Notice,
}

/// Wakes whoever drives the store, once they have said how.
#[derive(Clone, Default)]
pub(super) struct Bell(Arc<OnceLock<Box<dyn Fn() + Send + Sync>>>);

impl Bell {
    pub(super) fn set(&self, ring: impl Fn() + Send + Sync + 'static) {
        _ = self.0.set(Box::new(ring));
    }

    pub(super) fn ring(&self) {
        self.0.get().into_iter().for_each(|ring| ring());
    }
}

impl fmt::Debug for Bell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Bell")
    }
}

#[derive(Debug, Default)]
struct Mailbox {
    heard: Vec<Heard>,
    /// Commands for the thread to send, the last of which is a `PING`, and where its answer goes.
    order: Option<(Vec<u8>, Sender<()>)>,
    /// Why the thread has ended.
    failure: Option<Error>,
}

#[derive(Clone, Debug)]
struct Shared {
    topics: String,
    own: String,
    mailbox: Arc<Mutex<Mailbox>>,
}

#[derive(Debug)]
pub(super) struct Listener {
    shared: Shared,
    /// Commands that wait for the next order. An `UNSUBSCRIBE` is in no hurry.
    pending: Vec<u8>,
    must_subscribe: bool,
}

impl Listener {
    pub(super) fn new(topics: String) -> Self {
        let own = format!("{topics}node:{}", os::random_text::<12>());
        let shared = Shared { topics, own, mailbox: Arc::default() };
        Self { shared, pending: Vec::new(), must_subscribe: false }
    }

    /// It rings `bell` when a notice is the first that waits, and when it fails.
    pub(super) fn start(&self, mut connection: Connection, bell: Bell) -> Result<()> {
        redis::cmd("SUBSCRIBE").arg(&self.shared.own).exec(&mut connection)?;
        // The store catches up once a second, so this much silence means that it has gone.
        connection.set_read_timeout(Some(3 * REPLY))?;
        let shared = self.shared.clone();
        let listen = move || {
            let failure = shared.listen(connection, &bell).err();
            let mut mailbox = shared.mailbox();
            (mailbox.failure, mailbox.order) = (failure.or(Some(Error::Away)), None);
            drop(mailbox);
            bell.ring();
        };
        let thread = std::thread::Builder::new().name("moorline-notices".into()).spawn(listen);
        thread.map(drop).map_err(|cause| Error::Redis(cause.into()))
    }

    pub(super) fn set(&mut self, topic: Topic<'_>, is_watched: bool) {
        let mut command = redis::cmd(if is_watched { "SUBSCRIBE" } else { "UNSUBSCRIBE" });
        command.arg(format!("{}{}", self.shared.topics, notices::name(topic)));
        command.write_packed_command(&mut self.pending);
        self.must_subscribe |= is_watched;
    }

    pub(super) fn must_subscribe(&self) -> bool {
        self.must_subscribe
    }

    pub(super) fn take(&self) -> Vec<Heard> {
        mem::take(&mut self.shared.mailbox().heard)
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.shared.mailbox().failure.take()
    }

    /// Has the pending commands carried out. `connection` is the other one.
    pub(super) fn catch_up(&mut self, connection: &mut Connection) -> Result<()> {
        let answered = self.order();
        let is_listening: bool = self.summons().query(connection)?;
        if is_listening && answered.recv_timeout(REPLY).is_ok() {
            return Ok(());
        }
        Err(self.failure().unwrap_or(Error::Away))
    }

    /// A summons with no order ends the thread. If it is lost, silence does.
    pub(super) fn stop(&self, connection: &mut Connection) {
        self.shared.mailbox().order = None;
        _ = connection.send_packed_command(&self.summons().get_packed_command());
    }

    fn order(&mut self) -> Receiver<()> {
        let (answer, answered) = mpsc::channel();
        redis::cmd("PING").write_packed_command(&mut self.pending);
        self.shared.mailbox().order = Some((mem::take(&mut self.pending), answer));
        self.must_subscribe = false;
        answered
    }

    fn summons(&self) -> Cmd {
        redis::cmd("PUBLISH").arg(&self.shared.own).arg("").clone()
    }
}

impl Shared {
    fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        self.mailbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn listen(&self, mut connection: Connection, bell: &Bell) -> Result<()> {
        use Value::BulkString as Text;

        let mut answer = None;
        // The link may have been given up while notices still come.
        while Arc::strong_count(&self.mailbox) > 1 {
            // Even an interrupted read ends the link. The redis crate takes it for a reply that is
            // still to come, so another try would skip the next message.
            let Value::Array(parts) = connection.recv_response()?.extract_error()? else {
                continue;
            };
            match &parts[..] {
                [Text(kind), Text(channel), _]
                    if kind == b"message" && channel == self.own.as_bytes() =>
                {
                    let Some((commands, to)) = self.mailbox().order.take() else { break };
                    connection.send_packed_command(&commands)?;
                    answer = Some(to);
                }
                [Text(kind), Text(channel), Text(message)] if kind == b"message" => {
                    let heard = self.decode(channel, message);
                    // One that cannot be read is as good as lost.
                    let doubt =
                        || Heard { topic: notices::name(Topic::All), notice: Notice::Doubt };
                    let mut mailbox = self.mailbox();
                    mailbox.heard.push(heard.unwrap_or_else(doubt));
                    if mailbox.heard.len() == 1 {
                        drop(mailbox);
                        bell.ring();
                    }
                }
                [Text(kind), _] if kind == b"pong" => _ = answer.take().map(|to| to.send(())),
                _ => {}
            }
        }
        Ok(())
    }

    fn decode(&self, channel: &[u8], message: &[u8]) -> Option<Heard> {
        let topic = str::from_utf8(channel).ok()?.strip_prefix(&self.topics)?;
        Some(Heard {
            notice: notices::decode(notices::topic(topic)?, message)?,
            topic: topic.into(),
        })
    }
}

//! Puts a question to every other node, through Redis's Pub/Sub.
//!
//! It has two connections and a thread of its own, so it holds up no commit, and it stores nothing.
//! The nodes are whoever is subscribed to the questions.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use redis::{Connection, Msg, Pipeline};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc;

use super::link::Dialler;
use super::{Error, REDIAL, RedisSettings, Result};
use crate::os;

/// How long Redis and the others get to answer. The console asks once a second.
const PATIENCE: Duration = Duration::from_millis(750);
/// The silence after which the listening connection is tried.
const SILENCE: Duration = Duration::from_secs(2);

/// One node's way to the others. Its thread ends soon after it is dropped.
pub(crate) struct Peers {
    /// The channel for questions, and the one for this node's answers.
    questions: String,
    own: String,
    /// There is none while Redis is away.
    mouth: Mutex<Option<Connection>>,
    asked: AtomicU64,
    /// Where the answers to each open question go.
    open: Mutex<HashMap<u64, mpsc::WeakUnboundedSender<Value>>>,
}

/// A question, or an answer to it.
#[derive(Deserialize, Serialize)]
struct Letter {
    /// The asker's own channel, and its number for the question.
    asker: String,
    number: u64,
    body: Value,
}

impl Peers {
    /// `answer` is called on its thread, with each question of another node.
    pub(crate) fn start(
        settings: &RedisSettings,
        answer: impl Fn(Value) -> Option<Value> + Send + 'static,
    ) -> Result<Arc<Self>> {
        let mut dialler = Dialler::new(settings)?;
        let questions = format!("{}peers", dialler.topics());
        let own = format!("{questions}:{}", os::random_text::<12>());
        let (mouth, asked, open) = Default::default();
        let peers = Arc::new(Self { questions, own, mouth, asked, open });
        let weak = Arc::downgrade(&peers);
        let listen = move || loop {
            // The store has the same troubles, and logs them.
            _ = Self::listen(&weak, &mut dialler, &answer);
            let Some(peers) = weak.upgrade() else { return };
            *lock(&peers.mouth) = None;
            std::thread::sleep(REDIAL);
        };
        let thread = std::thread::Builder::new().name("moorline-peers".into()).spawn(listen);
        thread.map(|_| peers).map_err(|cause| Error::Redis(cause.into()))
    }

    /// The answers that came in time, and whether every other node gave one.
    pub(crate) async fn ask<A: DeserializeOwned>(self: Arc<Self>, body: Value) -> (Vec<A>, bool) {
        let number = self.asked.fetch_add(1, Ordering::Relaxed);
        let (sender, mut receiver) = mpsc::unbounded_channel();
        {
            let mut open = lock(&self.open);
            open.retain(|_, sender| sender.strong_count() > 0);
            open.insert(number, sender.downgrade());
        }
        let mut pipe = redis::pipe();
        pipe.cmd("PUBSUB").arg("NUMSUB").arg(&self.questions);
        Letter { asker: self.own.clone(), number, body }.post(&self.questions, &mut pipe);
        let mut answers = Vec::new();
        let all = async {
            let said = tokio::task::spawn_blocking(move || self.say(&pipe)).await;
            let ((_, nodes),): ((String, usize),) = said.ok()?.ok()?;
            let mut are_legible = true;
            for _ in 1..nodes {
                let answer = serde_json::from_value::<A>(receiver.recv().await?).ok();
                are_legible &= answer.is_some();
                answers.extend(answer);
            }
            Some(are_legible)
        };
        let is_complete = tokio::time::timeout(PATIENCE, all).await == Ok(Some(true));
        (answers, is_complete)
    }

    fn say<V: redis::FromRedisValue>(&self, pipe: &Pipeline) -> Result<V> {
        let mut mouth = lock(&self.mouth);
        let said = pipe.query(mouth.as_mut().ok_or(Error::Away)?);
        Ok(said.inspect_err(|_| *mouth = None)?)
    }

    /// Serves one pair of connections, until either fails or nobody has a use for them.
    fn listen(
        peers: &Weak<Self>,
        dialler: &mut Dialler,
        answer: &impl Fn(Value) -> Option<Value>,
    ) -> Result<()> {
        let peers = || peers.upgrade().ok_or(Error::Away);
        let ([mouth, mut ear], _) = dialler.dial_pair()?;
        let mut ear = ear.as_pubsub();
        ear.subscribe(&peers()?.own)?;
        ear.subscribe(&peers()?.questions)?;
        ear.set_read_timeout(Some(SILENCE))?;
        *lock(&peers()?.mouth) = Some(mouth);
        while lock(&peers()?.mouth).is_some() {
            match ear.get_message() {
                Err(error) if error.is_timeout() => _ = ear.ping::<redis::Value>()?,
                message => peers()?.hear(&message?, answer)?,
            }
        }
        Ok(())
    }

    fn hear(&self, message: &Msg, answer: &impl Fn(Value) -> Option<Value>) -> Result<()> {
        let Ok(Letter { asker, number, body }) =
            serde_json::from_slice(message.get_payload_bytes())
        else {
            return Ok(());
        };
        if message.get_channel_name() == self.own {
            let sender = lock(&self.open).get(&number).and_then(|sender| sender.upgrade());
            _ = sender.map(|sender| sender.send(body));
        } else if asker != self.own {
            let (mut pipe, body) = (redis::pipe(), answer(body).unwrap_or_default());
            Letter { asker: asker.clone(), number, body }.post(&asker, &mut pipe);
            return self.say(&pipe);
        }
        Ok(())
    }
}

impl Letter {
    fn post(&self, channel: &str, pipe: &mut Pipeline) {
        let text = serde_json::to_string(self).expect("a letter is plain data");
        pipe.cmd("PUBLISH").arg(channel).arg(text).ignore();
    }
}

impl fmt::Debug for Peers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peers").field("own", &self.own).finish_non_exhaustive()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

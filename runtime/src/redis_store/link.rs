//! The two connections to one primary: one for commands, and one that listens for notices.
//!
//! They are made and given up together. So a wait for the replicas on the first says something
//! about the notices that came on the second.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use redis::io::tcp::TcpSettings;
use redis::{
    Client, ClientTlsConfig, Cmd, Connection, ConnectionAddr, ConnectionInfo, FromRedisValue,
    ProtocolVersion, TlsCertificates,
};

use super::layout::FORMAT;
use super::listener::{Bell, Listener};
use super::script::{Header, Script};
use super::{Error, RedisSettings, RedisUrl, Result};

/// How long a connection may take to be made, and a reply to come.
const DIAL: Duration = Duration::from_secs(2);
pub(super) const REPLY: Duration = Duration::from_secs(5);
/// How long the replicas may take. It is less than [`REPLY`], so that it is Redis that says so.
const REPLICATION: Duration = Duration::from_secs(2);

/// Finds the primary and connects to it.
#[derive(Debug)]
pub(super) struct Dialler {
    url: RedisUrl,
    settings: RedisSettings,
    pub(super) bell: Bell,
}

pub(super) struct Link {
    pub(super) connection: Connection,
    pub(super) listener: Listener,
    pub(super) settings: RedisSettings,
    pub(super) is_under_sentinel: bool,
    /// The replicas that must have a write, as of the last survey.
    pub(super) replicas: usize,
    /// What each channel of publish and subscribe starts with. Those are not kept apart by database.
    topics: String,
}

impl Dialler {
    pub(super) fn new(settings: &RedisSettings) -> Result<Self> {
        let mut url = settings.url.clone().ok_or(Error::Settings("there is no URL"))?;
        let has_files = settings.ca_file.is_some() || settings.cert_file.is_some();
        if has_files && !matches!(url.primary.addr(), ConnectionAddr::TcpTls { .. }) {
            return Err(Error::Settings(
                "[redis] names certificates, so the URL must start with rediss",
            ));
        }
        if settings.cert_file.is_some() != settings.key_file.is_some() {
            return Err(Error::Settings("`redis.cert_file` and `redis.key_file` go together"));
        }
        let mut account = url.primary.redis_settings().clone().set_protocol(ProtocolVersion::RESP2);
        if let Some(password) = &settings.password {
            account = account.set_password(password.expose());
        }
        url.primary = url.primary.set_redis_settings(account);
        Ok(Self { url, settings: settings.clone(), bell: Bell::default() })
    }

    /// What each channel of publish and subscribe starts with.
    pub(super) fn topics(&self) -> String {
        format!("{}{}:", self.settings.prefix, self.url.primary.redis_settings().db())
    }

    /// Two connections to the primary, and the replicas that Sentinel could promote.
    pub(super) fn dial_pair(&mut self) -> Result<([Connection; 2], usize)> {
        let is_named = self.url.sentinels.is_empty();
        let (primary, replicas) =
            if is_named { (self.url.primary.clone(), 0) } else { self.ask_sentinels()? };
        let mut connection = self.connect(&primary)?;
        super::survey::identify(&mut connection)?;
        Ok(([connection, self.connect(&primary)?], replicas))
    }

    pub(super) fn dial(&mut self) -> Result<Link> {
        let ([connection, for_notices], replicas) = self.dial_pair()?;
        let topics = self.topics();
        let mut link = Link {
            connection,
            listener: Listener::new(topics.clone()),
            settings: self.settings.clone(),
            is_under_sentinel: !self.url.sentinels.is_empty(),
            replicas,
            topics,
        };
        link.check_rights()?;
        link.listener.start(for_notices, self.bell.clone())?;
        Ok(link)
    }

    /// Gives the primary, and how many replicas could be promoted in its place.
    ///
    /// Each dial starts with another Sentinel, since one that is cut off may name an old primary.
    fn ask_sentinels(&mut self) -> Result<(ConnectionInfo, usize)> {
        self.url.sentinels.rotate_left(1);
        let mut answers = Vec::new();
        for sentinel in &self.url.sentinels {
            let answer = self.connect(sentinel).and_then(|mut it| ask(&mut it, &self.url.service));
            let cause = match answer {
                Ok(Some((host, port, heirs))) => {
                    let mut address = self.url.primary.addr().clone();
                    if let ConnectionAddr::Tcp(old_host, old_port)
                    | ConnectionAddr::TcpTls { host: old_host, port: old_port, .. } =
                        &mut address
                    {
                        (*old_host, *old_port) = (host, port);
                    }
                    return Ok((self.url.primary.clone().set_addr(address), heirs));
                }
                Ok(None) => "it knows no primary of that name".into(),
                Err(error) => error.to_string(),
            };
            answers.push(format!("{}: {cause}", sentinel.addr()));
        }
        answers.sort();
        Err(Error::NoPrimary(answers.join("; ")))
    }

    /// The files are read each time, so that renewed ones need no restart.
    fn connect(&self, info: &ConnectionInfo) -> Result<Connection> {
        let info = info.clone().set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let read = |path: &Option<PathBuf>| {
            let read =
                |path: PathBuf| std::fs::read(&path).map_err(|cause| Error::File { path, cause });
            path.clone().map(read).transpose()
        };
        let client = if let ConnectionAddr::TcpTls { .. } = info.addr() {
            let pair = read(&self.settings.cert_file)?.zip(read(&self.settings.key_file)?);
            let client_tls =
                pair.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
            let root_cert = read(&self.settings.ca_file)?;
            Client::build_with_tls(info, TlsCertificates { client_tls, root_cert })?
        } else {
            Client::open(info)?
        };
        let connection = client.get_connection_with_timeout(DIAL)?;
        connection.set_read_timeout(Some(REPLY))?;
        connection.set_write_timeout(Some(REPLY))?;
        Ok(connection)
    }
}

/// The primary's host and port, and the number of its heirs. Those are counted first: one that has
/// been promoted stops counting only once it is named as the primary.
fn ask(sentinel: &mut Connection, service: &str) -> Result<Option<(String, u16, usize)>> {
    let question = |what: &str| redis::cmd("SENTINEL").arg(what).arg(service).clone();
    let replicas = question("replicas").query::<Vec<HashMap<String, String>>>(sentinel);
    let Some((host, port)) = question("get-master-addr-by-name").query(sentinel)? else {
        return Ok(None);
    };
    let is_heir = |replica: &&HashMap<String, String>| {
        let fact = |name: &str| replica.get(name).map_or("", String::as_str);
        let is = |wanted| fact("flags").split(',').any(|flag| flag == wanted);
        // Promoting a replica cuts its links for a moment.
        is("promoted")
            || (!is("s_down") && !is("disconnected") && fact("master-link-status") == "ok")
    };
    Ok(Some((host, port, replicas?.iter().filter(is_heir).count())))
}

impl Link {
    pub(super) fn topics(&self) -> &str {
        &self.topics
    }

    /// Begins a call of `script`.
    pub(super) fn script(&self, script: Script) -> Cmd {
        let mut call = redis::cmd("EVALSHA");
        call.arg(script.code().get_hash()).arg(0).arg(&self.settings.prefix);
        call
    }

    /// Makes the call. A restart, a failover or `SCRIPT FLUSH` makes Redis forget its scripts.
    pub(super) fn run<V: FromRedisValue>(&mut self, script: Script, call: &Cmd) -> Result<V> {
        match call.query(&mut self.connection) {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                script.code().load(&mut self.connection)?;
                Ok(call.query(&mut self.connection)?)
            }
            reply => Ok(reply?),
        }
    }

    /// Refuses data of a newer format.
    pub(super) fn inspect(&mut self) -> Result<Header> {
        let mut read = redis::cmd("HMGET");
        read.arg(format!("{}meta", self.settings.prefix)).arg(&["last", "clock", "format"]);
        let (last, clock, format): (_, _, Option<u64>) = read.query(&mut self.connection)?;
        if format > Some(FORMAT) {
            Err(Error::NewerFormat)
        } else {
            Header::read(vec![last, clock])
        }
    }

    /// The nodes that listen for notices.
    pub(super) fn count_nodes(&mut self) -> Result<usize> {
        let mut count = redis::cmd("PUBSUB");
        count.arg("NUMSUB").arg(format!("{}all", self.topics));
        Ok(count.query::<(String, usize)>(&mut self.connection)?.1)
    }

    /// Returns once the listener has the subscriptions that it was given, and every earlier notice.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        self.listener.catch_up(&mut self.connection)
    }

    /// Returns once every notice heard so far is durable. Redis may write to a subscriber that is
    /// behind before it syncs, but it answers this connection only afterwards.
    pub(super) fn await_notices(&mut self) -> Result<()> {
        match self.replicas {
            0 => Ok(redis::cmd("PING").exec(&mut self.connection)?),
            _ => self.await_replicas(),
        }
    }

    /// Returns once the replicas have all that the primary has now. `WAIT` covers only what came
    /// before this connection's last write, and a `PUBLISH` is one that costs no sync.
    pub(super) fn await_replicas(&mut self) -> Result<()> {
        let wanted = self.replicas;
        if wanted == 0 {
            return Ok(());
        }
        let mut wait = redis::pipe();
        wait.cmd("PUBLISH").arg(format!("{}barrier", self.topics)).arg("").ignore();
        wait.cmd("WAIT").arg(wanted).arg(REPLICATION.as_millis() as u64);
        let (confirmed,) = wait.query(&mut self.connection)?;
        if confirmed < wanted { Err(Error::Unreplicated { confirmed, wanted }) } else { Ok(()) }
    }

    fn check_rights(&mut self) -> Result<()> {
        let mut call = self.script(Script::Rights);
        call.arg(&self.topics);
        let refused: Vec<String> = self.run(Script::Rights, &call)?;
        if refused.is_empty() { Ok(()) } else { Err(Error::Forbidden(refused.join(", "))) }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.listener.stop(&mut self.connection);
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").field("replicas", &self.replicas).finish_non_exhaustive()
    }
}

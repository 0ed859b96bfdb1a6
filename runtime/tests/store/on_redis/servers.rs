//! Which servers are refused, how one is reached, and going on after it was away.

use std::fs;
use std::time::Instant;

use moorline::redis_store::RedisSettings;
use moorline_core::config::Config;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tempfile::TempDir;

use super::refusal;
use crate::backend::{Place, settings};
use crate::redis::{DURABLE, Redis, free_port};
use crate::rig::*;

/// The rules that docs/cluster.md gives for a user.
fn documented_acl() -> &'static str {
    let lines = include_str!("../../../../docs/cluster.md").lines();
    lines.into_iter().find(|line| line.starts_with("user moorline ")).unwrap()
}

fn works(place: &Place, settings: RedisSettings) {
    let mut rig = Rig::at(Place { settings, ..place.clone() }, Config::default());
    let user = rig.describe("c").head.offset.to_string();
    let hold = rig.session(&user);
    rig.ask(Request::Heads(vec!["c".into()]));
    assert_eq!(rig.execute(vec![rig.batch(None, &[("c", "x", None)])]).len(), 2);
    rig.ask(Request::End(hold));
    rig.pass(2 * SECOND);
}

#[test]
#[ignore = "needs Redis"]
fn each_setting_that_could_lose_data_is_named_unless_the_loss_is_accepted() {
    for (line, advice) in [
        ("appendonly no", "set `appendonly yes` in"),
        ("appendfsync everysec", "set `appendfsync always` in"),
        ("no-appendfsync-on-rewrite yes", "set `no-appendfsync-on-rewrite no` in"),
        ("maxmemory-policy allkeys-lfu", "set `maxmemory-policy noeviction` in"),
    ] {
        let mut place = Place::of(Redis::with(&format!("{DURABLE}{line}")));
        place.settings.assume_durable = true;
        assert!(refusal(&place.settings).contains(advice), "{}", refusal(&place.settings));
        assert_eq!(place.server.ask::<usize>("DBSIZE"), 0);
        place.settings.accept_data_loss = true;
        works(&place, place.settings.clone());
    }
}

#[test]
#[ignore = "needs Redis"]
fn one_that_hides_its_settings_must_be_vouched_for_and_still_may_not_evict() {
    let hidden = "rename-command CONFIG \"\"\nmaxmemory-policy";
    let mut place = Place::of(Redis::with(&format!("{hidden} volatile-lru")));
    assert!(refusal(&place.settings).contains("`assume_durable = true`"));
    place.settings.assume_durable = true;
    works(&place, place.settings.clone());

    let evicting = Redis::with(&format!("{hidden} allkeys-lru"));
    place.settings.url = evicting.url().parse().ok();
    assert!(refusal(&place.settings).contains("noeviction"));
}

#[test]
#[ignore = "needs Redis"]
fn nothing_is_acknowledged_while_a_running_server_is_made_unsafe() {
    let place = Place::of(Redis::durable());
    let (server, mut rig) = (place.server.clone(), Rig::at(place, Config::default()));
    server.run("CONFIG SET appendfsync no");
    rig.now = rig.now + SECOND;
    rig.execute(Vec::new());
    assert!(rig.fails("x"));
    server.run("CONFIG SET appendfsync always");
    rig.publish_at_last("y");
    assert_eq!(rig.kept("c"), ["y"]);
}

#[test]
#[ignore = "needs Redis"]
fn a_cluster_a_replica_and_a_sentinel_are_told_from_a_primary() {
    let (cluster, primary) =
        (format!("cluster-enabled yes\ncluster-port {}", free_port()), Redis::durable());
    for (server, words) in [
        (Redis::with(&cluster), "it is a Redis Cluster"),
        (primary.replica(), "it is a replica"),
        (primary.sentinel(""), "it is a Sentinel"),
    ] {
        assert!(refusal(&settings(&server.url())).starts_with(words), "{words}");
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_password_and_the_documented_acl_user_work_and_a_lesser_one_is_refused() {
    let acl = documented_acl().replace("PASSWORD", "p@ss/word");
    let lesser = acl.replace("user moorline", "user lesser") + " -xadd";
    let place = Place::of(Redis::with(&format!("{DURABLE}requirepass hidden\n{acl}\n{lesser}")));
    let as_user =
        |account: &str| settings(&format!("redis://{account}@127.0.0.1:{}", place.server.port));
    works(&place, as_user(":hidden"));
    works(&place, as_user("moorline:p%40ss%2Fword"));
    let mut apart = as_user("moorline");
    apart.password = Some("p@ss/word".into());
    works(&place, apart);

    assert!(refusal(&as_user("lesser:p%40ss%2Fword")).contains("run XADD on"));
    for (settings, code) in
        [(as_user(":mistaken"), "WRONGPASS"), (place.settings.clone(), "NOAUTH")]
    {
        let refusal = refusal(&settings);
        assert!(refusal.contains(code) && !refusal.contains("mistaken"), "{refusal}");
    }
}

#[test]
#[ignore = "needs Redis"]
fn tls_checks_the_servers_certificate_and_shows_the_nodes() {
    let (dir, port) = (TempDir::new().unwrap(), free_port());
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (key, leaf) = (KeyPair::generate().unwrap(), CertificateParams::new(["localhost".into()]));
    let leaf = leaf.unwrap().signed_by(&key, &authority).unwrap();
    let [ca, cert, key] =
        [("ca", authority.pem()), ("cert", leaf.pem()), ("key", key.serialize_pem())].map(
            |(name, pem)| {
                fs::write(dir.path().join(name), pem).unwrap();
                dir.path().join(name)
            },
        );
    let files = format!("tls-ca-cert-file {ca:?}\ntls-cert-file {cert:?}\ntls-key-file {key:?}");
    let place = Place::of(Redis::with(&format!("{DURABLE}tls-port {port}\n{files}")));

    let mut secure = settings(&format!("rediss://localhost:{port}"));
    (secure.cert_file, secure.key_file) = (Some(cert), Some(key));
    assert!(refusal(&secure).contains("UnknownIssuer"), "{}", refusal(&secure));
    secure.ca_file = Some(ca);
    works(&place, secure.clone());
    secure.url = format!("rediss://127.0.0.1:{port}").parse().ok();
    assert!(refusal(&secure).contains("not valid for name"), "{}", refusal(&secure));
}

#[test]
#[ignore = "needs Redis"]
fn after_a_kill_or_lost_scripts_all_that_was_answered_is_there_and_watches_hold() {
    let (mut server, mut place) = (Redis::durable(), Place::new());
    place.settings = settings(&server.url());
    let mut rig = Rig::at(place, Config::default());
    let hold = rig.session("ann");
    rig.ask(Request::Heads(vec!["c".into()]));
    server.run("SCRIPT FLUSH");
    rig.append(Some((hold, 1)), &[("c", "1", None)]);

    server.kill();
    assert!(rig.fails("lost"));
    server.restart();
    crate::redis::wait("it doubts", || matches!(rig.notices()[..], [Notice::Doubt]));
    let again = rig.batch(Some((hold, 1)), &[("c", "1", None), ("c", "2", None)]);
    let events = rig.execute(vec![again]);
    assert!(matches!(events[..], [_, Event::Notice(Notice::Appended(..))]), "{events:?}");
    assert_eq!(rig.kept("c"), ["1", "2"]);
}

#[test]
#[ignore = "needs Redis"]
fn a_damaged_record_fails_its_request_and_leaves_the_link_alone() {
    let mut rig = Rig::at(Place::new(), Config::default());
    let place = rig.store.place().clone();
    place.server.run(&format!("HSET {}channels bad\0 x", place.settings.prefix));
    let events = rig.execute(vec![Request::Describe("bad".into())]);
    assert!(matches!(events[..], [Event::Reply(Reply::Failed)]), "{events:?}");
    assert!(rig.notices().is_empty() && !rig.fails("x"));
}

#[test]
#[ignore = "needs Redis"]
fn an_enrolment_that_fails_is_not_tried_again_at_once() {
    let mut rig = Rig::inheriting(Place::new(), Config::default());
    rig.allow_writes(false);
    let began = Instant::now();
    let notices = (0..20).flat_map(|_| rig.notices());
    let redials = notices.filter(|it| matches!(it, Notice::Doubt)).count() as u128;
    assert!(redials <= began.elapsed().as_millis() / 200, "{redials}");
    rig.allow_writes(true);
    rig.publish_at_last("x");
}

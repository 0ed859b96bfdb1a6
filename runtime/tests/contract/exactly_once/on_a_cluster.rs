//! The same clients on three nodes. Each link that the proxy cuts is resumed at the next node.

use rustix::process::Signal;

use super::*;
use crate::cluster::cable::Cable;
use crate::cluster::{await_readiness, node};
use crate::support::redis::Redis;

/// The proxy and the clients, as those who cause the faults see them.
struct Stage<'a>(&'a Proxy, &'a Progress);

impl Stage<'_> {
    /// Sends new links to these nodes, and waits until every client has published there.
    fn work_at<'a>(&self, nodes: impl IntoIterator<Item = &'a Server>) {
        self.0.aim(nodes.into_iter().map(|node| node.address));
        let bursts = || self.1.bursts.lock().unwrap().clone();
        let (before, goal) = (bursts(), self.1.acknowledged.load(SeqCst) + PER_LIFE);
        // The first may have been answered already.
        let is_done = |(n, &count): (&usize, &usize)| count >= before.get(n).unwrap_or(&0) + 2;
        eventually("every client publishes", || {
            self.1.acknowledged.load(SeqCst) >= goal
                && bursts().iter().filter(|&it| is_done(it)).count() == CLIENTS
        });
    }
}

/// `faults` begins and ends with all three nodes at work.
async fn run_on(urls: [String; 3], faults: impl FnOnce(&mut Vec<Server>, &Stage) + Send + 'static) {
    let mut nodes = Vec::from(urls.map(|url| node(&url, "")));
    // A node that hangs is given up as soon while a link opens as later.
    let wait = Duration::from_secs(4);
    let config = Config { connect_timeout: wait, hello_timeout: wait, ..Config::default() };
    endure(nodes.iter().map(|node| node.address).collect(), config, move |proxy, progress| {
        let stage = Stage(proxy, progress);
        stage.work_at(&nodes);
        faults(&mut nodes, &stage);
        nodes.iter().for_each(|node| await_readiness(node, 200));
        let resumes = |node: &Server| {
            let stats = node.api("GET /v1/stats", "").json(200);
            stats["nodes"][0]["totals"]["resumed"].as_u64().unwrap()
        };
        let before = Vec::from_iter(nodes.iter().map(resumes));
        eventually("clients move to every node", || {
            stage.work_at(&nodes);
            progress.acknowledged.load(SeqCst) >= KILLS as usize * PER_LIFE
                && nodes.iter().zip(&before).all(|(node, &before)| resumes(node) > before)
        });
        nodes
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn through_kills_of_each_node_and_of_redis() {
    let redis = Arc::new(Mutex::new(Redis::durable()));
    let (url, victim) = (redis.lock().unwrap().url(), redis.clone());
    run_on([url.clone(), url.clone(), url.clone()], move |nodes, stage| {
        for _ in 0..3 {
            stage.0.aim(nodes[1..].iter().map(|node| node.address));
            nodes.remove(0).kill();
            stage.work_at(&*nodes);
            nodes.push(node(&url, ""));
            stage.work_at(&*nodes);
            victim.lock().unwrap().restart();
            stage.work_at(&*nodes);
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn through_a_failover_by_sentinel() {
    let mut primary = Redis::durable();
    let replicas = [primary.replica(), primary.replica()];
    let sentinel = primary.sentinel("sentinel down-after-milliseconds main 1500");
    sentinel.await_info("slaves=2");
    let url = format!("redis+sentinel://127.0.0.1:{}/main", sentinel.port);
    run_on([url.clone(), url.clone(), url], move |nodes, stage| {
        primary.kill();
        stage.work_at(&*nodes);
    })
    .await;
    let is_primary = |redis: &&Redis| redis.ask::<String>("INFO").contains("role:master");
    assert_eq!(replicas.iter().filter(is_primary).count(), 1);
}

/// It wakes with publishes in its sockets that their clients have since sent elsewhere.
#[tokio::test]
#[ignore = "needs Redis"]
async fn through_a_frozen_node_that_wakes() {
    let redis = Redis::durable();
    run_on([(); 3].map(|()| redis.url()), |nodes, stage| {
        nodes[0].process.signal(Signal::STOP);
        stage.work_at(&nodes[1..]);
        nodes[0].process.signal(Signal::CONT);
    })
    .await;
}

/// One node's commits reach Redis only long after it gave them up. Another's are made, but it never hears so.
#[tokio::test]
#[ignore = "needs Redis"]
async fn through_partitions_between_nodes_and_redis() {
    let redis = Redis::durable();
    let cables = [(); 2].map(|()| Cable::to(&redis));
    run_on([cables[0].url(), cables[1].url(), redis.url()], move |nodes, stage| {
        cables[0].hold([true, true]);
        cables[1].hold([false, true]);
        stage.work_at(&nodes[2..]);
        nodes[..2].iter().for_each(|node| await_readiness(node, 503));
        cables.iter().for_each(|cable| cable.hold([false, false]));
    })
    .await;
}

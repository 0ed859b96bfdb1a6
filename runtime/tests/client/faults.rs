//! Cut links, restarts, lost data and rights that end.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use moorline::client::*;
use moorline::{Client, Server};

use crate::world::*;

fn copy_files(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    let entries = std::fs::read_dir(from).unwrap().map(Result::unwrap);
    for file in entries.filter(|entry| entry.path().is_file()) {
        std::fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

#[tokio::test]
async fn everything_arrives_once_and_in_order_through_cuts_and_restarts() {
    const COUNT: u64 = 1500;
    let world = World::new();
    let (writer, reader) = (world.follow(brisk(), 6000).await, world.follow(brisk(), 7000).await);
    let mut room = soon(reader.subscribe("room:1", Subscribe::cursor("k"))).await.unwrap();
    let mut answers = Vec::new();
    for n in 1..=COUNT {
        if n % 500 == 1 {
            answers.extend((n..n + 500).map(|n| writer.publish("room:1", &n)));
        } else if n % 500 == 50 {
            world.stop().await;
            world.start(|_| {});
        }
        let message = message(&mut room).await;
        assert_eq!((message.offset, message.parse().unwrap()), (n, n));
        room.ack(message.position()).unwrap();
    }
    for (answer, n) in answers.into_iter().zip(1..) {
        assert!(soon(answer).await.unwrap().position.is_none_or(|at| at.offset == n));
    }
    for client in [writer, reader] {
        assert!(client.status().connections > 20, "{:?}", client.status());
        assert_eq!(soon(client.close()).await, Ok(()));
    }
    let room = world.connect().await.subscribe("room:1", Subscribe::cursor("k")).await.unwrap();
    assert_eq!((room.start().offset, room.head()), (COUNT, COUNT));
}

#[tokio::test]
async fn a_restored_backup_is_reported_to_the_writer_and_is_a_gap_to_the_reader() {
    let world = World::new();
    let (data, backup) = (world.dir().join("data"), world.dir().join("backup"));
    let client = world.follow(brisk(), u64::MAX).await;
    let mut room = client.subscribe("room:1", Subscribe::live()).await.unwrap();
    client.publish("room:1", &1).await.unwrap();
    // Copied while the gateway is at rest, so that the session's resume token is in the copy.
    assert_eq!(message(&mut room).await.offset, 1);
    copy_files(&data, &backup);
    client.publish("room:1", &2).await.unwrap();
    assert_eq!(message(&mut room).await.offset, 2);

    world.stop().await;
    let unsent = client.publish("room:1", &3);
    world.start(|settings| settings.data_dir = backup);
    assert_eq!(soon(unsent).await.unwrap().position.unwrap().offset, 2);
    assert_eq!(client.status().data_losses, 1);
    let Item::Gap(gap) = item(&mut room).await else { panic!() };
    assert_eq!((gap.reason, gap.position.offset), (GapReason::Reset, 1));
    assert_eq!(message(&mut room).await.data.get(), "3");
}

#[tokio::test]
async fn rights_are_refreshed_in_time_and_a_narrower_token_ends_a_subscription() {
    let world = World::new();
    let issued = Arc::new(AtomicU32::new(0));
    let tokens = world.tokens(move |claims| {
        if issued.fetch_add(1, Ordering::Relaxed) == 0 {
            claims.exp = Some(claims.iat + 4);
        } else {
            claims.subscribe.clear();
        }
    });
    let client = Client::connect(&world.url(), tokens).await.unwrap();
    let mut room = client.subscribe("room:1", Subscribe::live()).await.unwrap();
    assert!(matches!(soon(room.next()).await, Some(Err(Error::Refused { code: 403, .. }))));
    assert!(room.next().await.is_none());
    client.publish("room:1", &1).await.unwrap();
    assert_eq!(client.status().connections, 1);
}

#[tokio::test]
async fn a_revoked_client_stops() {
    let world = World::new();
    let client = world.connect().await;
    let mut room = client.subscribe("room:1", Subscribe::live()).await.unwrap();
    let url = format!("{}/v1/users/alice/revoke", world.with(Server::api_url).unwrap());
    let key = format!("Bearer {}", world.with(|server| server.api_key().to_owned()).unwrap());
    ureq::post(url).header("Authorization", key).send_empty().unwrap();
    let error = soon(room.next()).await.unwrap().unwrap_err();
    assert!(matches!(error, Error::Closed(Cause::Gateway { code: 4403, .. })), "{error}");
    assert_eq!(client.status().state, State::Failed);
}

#[tokio::test]
async fn a_peer_that_never_answers_is_given_up_by_the_timer() {
    let mute = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}", mute.local_addr().unwrap());
    let config =
        Config { connect_timeout: Duration::from_millis(20), max_retries: Some(2), ..brisk() };
    let client = Client::builder(&url, || async { Ok("t".into()) }).unwrap().config(config).start();
    let answer = soon(client.publish("room:1", &1)).await;
    assert_eq!(answer, Err(Error::Closed(Cause::TimedOut("a connection"))));
}

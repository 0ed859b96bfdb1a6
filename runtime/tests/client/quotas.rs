//! A quota fails the call that meets it, with its cause, and leaves the client working.

use moorline::client::*;
use moorline_core::config::Quotas;

use crate::world::*;

async fn world(adjust: impl FnOnce(&mut Quotas)) -> World {
    let world = World::new();
    world.stop().await;
    world.start(|settings| adjust(&mut settings.config.quotas));
    world
}

#[track_caller]
fn assert_over_quota(error: Option<Error>, word: &str) {
    let is_clear = matches!(&error, Some(Error::Refused { code: 429, msg }) if msg.contains(word));
    assert!(is_clear, "{error:?}");
}

#[tokio::test]
async fn a_publish_or_a_cursor_too_many_is_refused_and_costs_no_connection() {
    let world = world(|quotas| (quotas.publish_size, quotas.cursors) = (100, 1)).await;
    let client = world.connect().await;
    let mut room = soon(client.subscribe("room:1", Subscribe::cursor("k"))).await.unwrap();
    let second = soon(client.subscribe("room:2", Subscribe::cursor("k"))).await;
    assert_over_quota(second.err(), "cursors");
    assert_over_quota(soon(client.publish("room:1", &"x".repeat(100))).await.err(), "quota");

    soon(client.subscribe("room:2", Subscribe::live())).await.unwrap();
    soon(client.publish("room:1", &1)).await.unwrap();
    assert_eq!(message(&mut room).await.offset, 1);
    assert_eq!(client.status().connections, 1);
}

#[tokio::test]
async fn a_client_whose_session_made_way_opens_another_and_misses_nothing() {
    let world = world(|quotas| quotas.sessions = 1).await;
    let client = world.connect().await;
    let mut room = soon(client.subscribe("room:1", Subscribe::live())).await.unwrap();
    _ = soon(world.connect().await.close()).await;
    until(&client, |status| status.connections > 1 && status.state == State::Connected).await;
    soon(client.publish("room:1", &1)).await.unwrap();
    assert_eq!(message(&mut room).await.offset, 1);
}

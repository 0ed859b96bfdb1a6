//! Each call of the API, on a healthy link.

use std::future::{pending, ready};
use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use moorline::Client;
use moorline::client::*;
use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn a_message_arrives_with_its_bytes_headers_and_sender() {
    let world = World::new();
    let client = world.connect().await;
    let mut room = client.subscribe("room:1", Subscribe::live()).await.unwrap();
    let publish = Publish::new("room:1", r#"{"n" : 1.50}"#).key("k").headers(&[("trace", "a")]);
    let stored = client.publish_raw(publish).await.unwrap();
    let repeat = client.publish_raw(publish).await.unwrap();
    assert_eq!(repeat, Stored { duplicate: true, ..stored });

    let first = message(&mut room).await;
    assert_eq!((Some(first.position()), first.data.get()), (stored.position, publish.data));
    assert_eq!((first.from.as_deref(), &*first.headers["trace"]), (Some("alice"), "a"));
    client.signal("room:1", &json!({"typing": true})).unwrap();
    let Item::Signal(signal) = item(&mut room).await else { panic!() };
    assert_eq!(signal.data.get(), r#"{"typing":true}"#);
}

#[tokio::test]
async fn history_and_each_start_give_the_right_messages() {
    let world = World::new();
    let client = world.connect().await;
    for n in 1..=5 {
        client.publish("room:1", &n).await.unwrap();
    }
    let page = client.history("room:1", Some(4), 2).await.unwrap();
    assert_eq!(page.iter().map(|it| it.parse().unwrap()).collect::<Vec<u64>>(), [2, 3]);
    for (start, first) in [
        (Subscribe::last(2), 4),
        (Subscribe::after(page[0].position()), 3),
        (Subscribe::cursor("k"), 1),
    ] {
        let mut room = soon(client.subscribe("room:1", start)).await.unwrap();
        assert_eq!((room.start().offset, room.head()), (first - 1, 5));
        assert_eq!(message(&mut room).await.offset, first);
    }
}

#[tokio::test]
async fn refusals_name_their_cause_and_cost_no_connection() {
    let world = World::new();
    let client = world.connect().await;
    let code = |error| if let Error::Refused { code, .. } = error { code } else { 0 };
    assert_eq!(code(client.publish("vault", &1).await.unwrap_err()), 403);
    assert_eq!(code(client.subscribe("vault", Subscribe::live()).await.unwrap_err()), 403);
    assert_eq!(code(client.history("vault", None, 1).await.unwrap_err()), 403);
    assert_eq!(code(client.publish("room:1", &"x".repeat(3 << 20)).await.unwrap_err()), 413);
    let not_json = client.publish_raw(Publish::new("room:1", "{")).await;
    assert!(matches!(not_json, Err(Error::Invalid(_))));

    let largest = "x".repeat((1 << 20) - 2);
    client.publish("room:1", &largest).await.unwrap();
    let page = client.history("room:1", None, 9).await.unwrap();
    assert_eq!(page[0].parse::<&str>().unwrap(), largest);
    assert_eq!((client.status().connections, client.status().last_error), (1, None));
}

#[tokio::test]
async fn connect_fails_at_once_with_the_cause() {
    async fn cause(url: &str, token: Result<String, &'static str>) -> String {
        let tokens = move || ready(token.clone().map_err(BoxError::from));
        soon(Client::connect(url, tokens)).await.unwrap_err().to_string()
    }
    let (world, other) = (World::new(), World::new());
    let foreign = other.tokens(|_| {})().await.unwrap();
    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let nowhere = format!("ws://{}", unheard.local_addr().unwrap());
    for (said, expected) in [
        (cause(&world.url(), Ok(foreign.clone())).await, "signature"),
        (cause(&world.url(), Err("no backend")).await, "no backend"),
        (cause(&format!("{}x", world.url()), Ok(foreign.clone())).await, "404"),
        (cause(&nowhere, Ok(foreign.clone())).await, "refused"),
        (cause("nonsense", Ok(foreign)).await, "ws://"),
    ] {
        assert!(said.contains(expected), "{said}");
    }
}

#[tokio::test]
async fn a_fatal_token_error_stops_a_client_that_would_retry() {
    let world = World::new();
    let tokens = || async { Err(TokenError::Fatal("logged out".into()).into()) };
    let client = Client::builder(&world.url(), tokens).unwrap().start();
    let error = soon(client.inbox("phone")).await.unwrap_err();
    assert_eq!(error.to_string(), "no token: logged out");
    assert_eq!(client.close().await, Err(error));
}

#[tokio::test]
async fn close_saves_acks_and_the_inbox_goes_on_from_them() {
    let world = World::new();
    let client = world.connect().await;
    let mut inbox = client.inbox("phone").await.unwrap();
    client.publish("user:alice", &1).await.unwrap();
    let first = message(&mut inbox).await;
    inbox.ack(first.position()).unwrap();
    let last = client.publish("user:alice", &2);
    assert_eq!(soon(client.close()).await, Ok(()));
    assert!(last.await.is_ok() && inbox.next().await.is_none());
    assert_eq!(client.publish("room:1", &1).await, Err(Error::Closed(Cause::Bye)));

    let mut inbox = world.connect().await.inbox("phone").await.unwrap();
    assert_eq!(message(&mut inbox).await.offset, 2);
}

#[tokio::test]
async fn dropping_every_handle_still_finishes_what_was_published() {
    let world = World::new();
    let client = world.connect().await;
    let (answer, mut status) = (client.publish("room:1", &1), client.watch());
    drop(client);
    assert!(soon(answer).await.is_ok());
    soon(status.wait_for(|status| status.state == State::Closed)).await.unwrap();
}

#[tokio::test]
async fn a_handler_is_retried_in_order_past_the_last_redelivery() {
    let world = World::new();
    let config = Config { redelivery_timeout: Duration::from_millis(300), ..brisk() };
    let client = world.follow(config, u64::MAX).await;
    for n in 1..=3 {
        client.publish("room:1", &n).await.unwrap();
    }
    let room = client.subscribe("room:1", Subscribe::cursor("k").redeliver()).await.unwrap();
    let (mut seen, client) = (Vec::new(), &client);
    let handled = room.handle(|item| {
        let offset = item.position().unwrap().offset;
        seen.push(offset);
        let fails = offset == 2 && seen.len() < 7;
        async move {
            if offset == 3 {
                client.close().await.unwrap();
            }
            if fails { Err("not yet") } else { Ok(()) }
        }
    });
    assert_eq!(soon(handled).await, Ok(()));
    assert_eq!(seen, [1, 2, 2, 2, 2, 2, 2, 3]);
    let again = world.connect().await.subscribe("room:1", Subscribe::cursor("k")).await;
    assert_eq!(again.unwrap().start().offset, 2);
}

#[tokio::test]
async fn a_reader_who_stops_holds_up_nothing_and_misses_nothing() {
    let world = World::new();
    let config = Config { unread: Bound { messages: 50, bytes: 1 << 20 }, ..brisk() };
    let client = world.follow(config, u64::MAX).await;
    let stopped = client.subscribe("room:1", Subscribe::live()).await.unwrap();
    let mut other = client.subscribe("room:2", Subscribe::live()).await.unwrap();
    let answers: Vec<_> = (1..=1000).map(|n| client.publish("room:1", &n)).collect();
    soon(client.publish("room:2", &0)).await.unwrap();
    assert_eq!(message(&mut other).await.offset, 1);
    for answer in answers {
        answer.await.unwrap();
    }
    let offsets = stopped.take(1000).map(|item| item.unwrap().position().unwrap().offset);
    assert!(soon(offsets.collect::<Vec<_>>()).await.into_iter().eq(1..=1000));
    assert_eq!(client.status().connections, 1);
}

#[tokio::test]
async fn a_driver_need_not_be_send_and_dropping_it_answers_everyone() {
    let token = Rc::new(String::from("t"));
    let builder = Client::builder("ws://gateway.test", || ready(Ok(token.to_string()))).unwrap();
    let config = Config { outbox: Bound { messages: 1, bytes: 99 }, ..brisk() };
    let never = |_| pending::<std::io::Result<tokio::io::DuplexStream>>();
    let (client, driver) = builder.config(config).build(never);
    let waiting = client.publish("room:1", &1);
    assert_eq!(client.publish("room:1", &2).await, Err(Error::OutboxFull));
    drop(driver);
    assert!(matches!(waiting.await, Err(Error::Closed(Cause::Transport(_)))));
    assert_eq!(client.status().state, State::Failed);
}

#[tokio::test]
async fn presence_shows_who_comes_and_goes_and_nothing_of_a_restart() {
    async fn news(room: &mut Subscription) -> [Vec<String>; 2] {
        let Item::Presence(news) = item(room).await else { panic!() };
        [news.joined, news.left].map(|list| list.iter().map(|it| it.user.to_string()).collect())
    }

    let world = World::new();
    let (first, second) =
        (world.follow(brisk(), u64::MAX).await, world.follow(brisk(), u64::MAX).await);
    let mut room = first.subscribe("room:lobby", Subscribe::live()).await.unwrap();
    assert_eq!(news(&mut room).await, [vec!["alice"], vec![]]);
    let other = second.subscribe("room:lobby", Subscribe::live()).await.unwrap();
    assert_eq!(news(&mut room).await, [vec!["alice"], vec![]]);

    world.stop().await;
    world.start(|_| {});
    soon(second.publish("room:lobby", &1)).await.unwrap();
    assert_eq!(message(&mut room).await.offset, 1);
    drop(other);
    assert_eq!(news(&mut room).await, [vec![], vec!["alice"]]);
}

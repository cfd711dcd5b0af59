//! The library's `Client`, against its embedded `Server`.

use std::future::poll_fn;
use std::task::Poll;

use harken::{Client, ClientError, ClientOptions, Config, Delivery, Event, Message, Server, Subscription};

use crate::support::*;

/// Listens on TCP, UDP and a Unix socket, in that order.
fn start(folder: &Folder, config: &str) -> Server {
    let listen = "listen = [{ url = 'tcp://127.0.0.1:0' }, { url = 'udp://127.0.0.1:0' }, { url = 'unix://SOCKET' }]";
    let text = format!("{}\n{config}", listen.replace("SOCKET", &folder.path("socket")));
    Server::start(&Config::from_toml(&text).unwrap()).unwrap()
}

pub fn event(json: Value) -> Event {
    Event::serialize(&json).unwrap()
}

pub async fn next(client: &mut Client) -> Result<Message, ClientError> {
    tokio::time::timeout(PATIENCE, client.next()).await.expect("no message came")
}

pub async fn delivery(client: &mut Client) -> Delivery {
    match next(client).await.unwrap() {
        Message::Delivery(delivery) => delivery,
        other => panic!("{other:?}"),
    }
}

fn code<T: std::fmt::Debug>(outcome: Result<T, ClientError>) -> String {
    match outcome {
        Err(ClientError::Refused { code, .. }) => code,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn it_publishes_and_subscribes_over_every_transport() {
    let folder = Folder::new();
    let server = start(&folder, "");
    for (url, start) in server.urls().iter().zip([0, 2, 4]) {
        let mut client = Client::connect_with(url, &ClientOptions::default().name("me").lane("low")).await.unwrap();
        let subscribed = client.subscribe(&Subscription::filter("n == 2").with("meta", true)).await.unwrap();
        assert_eq!((subscribed.id.as_str(), subscribed.seq), ("1", start));
        for n in [1, 2] {
            client.publish(&event(json!({"n": n}))).await.unwrap();
        }
        let synced = client.sync().await.unwrap();
        assert_eq!((synced.seq, synced.accepted, synced.rejected), (start + 2, 2, 0));
        let delivery = delivery(&mut client).await;
        assert_eq!(pick(&delivery.envelope().deserialize().unwrap(), "supplier lane"), json!(["me", "low"]));
        assert_eq!((&*delivery.sub, delivery.seq, delivery.event), ("1", start + 2, event(json!({"n": 2}))));
        assert_eq!(client.status().await.unwrap()["epoch"], subscribed.epoch);
    }
}

#[tokio::test]
async fn refusals_reach_the_call_that_caused_them() {
    let folder = Folder::new();
    let server = start(&folder, "limits = { event = '1KiB', expression = '1KiB' }");
    for url in server.urls() {
        let mut client = Client::connect(url).await.unwrap();
        for round in 0..2 {
            client.publish(&event(json!({}))).await.unwrap();
            assert_eq!(code(client.subscribe(&Subscription::filter("a ==")).await), "bad_expression");
            client.publish(&event(json!({"text": "x".repeat(5000)}))).await.unwrap();
            assert_eq!(code(client.subscribe(&Subscription::filter("a".repeat(5000))).await), "too_large");
            assert_eq!(code(client.unsubscribe("none").await), "unknown_id");
            let synced = client.sync().await.unwrap();
            let rejections: Vec<_> = synced.rejections.iter().map(|found| (found.event, found.code.as_str())).collect();
            assert_eq!((synced.accepted, rejections), (round + 1, vec![(round * 2 + 2, "too_large")]), "{url}");
        }
    }
}

#[tokio::test]
async fn a_paused_subscription_resumes_with_a_gap_for_what_it_lost() {
    let folder = Folder::new();
    let server = start(&folder, "");
    for (url, start) in server.urls().iter().zip([0, 3, 6]) {
        let mut client = Client::connect(url).await.unwrap();
        let id = client.subscribe(&Subscription::default().with("queue", "1B")).await.unwrap().id;
        client.pause(&id).await.unwrap();
        for _ in 0..2 {
            client.publish(&event(json!({}))).await.unwrap();
        }
        client.resume(&id).await.unwrap();
        client.publish(&event(json!({}))).await.unwrap();
        let Message::Gap(gap) = next(&mut client).await.unwrap() else { panic!("no gap") };
        assert_eq!((gap.lost, gap.seqs, gap.reason.as_str()), (Some(2), Some(start + 1..=start + 2), "overflow"));
        assert_eq!(delivery(&mut client).await.seq, start + 3);
    }
}

#[tokio::test]
async fn a_cancelled_call_leaves_the_client_usable() {
    let folder = Folder::new();
    let server = start(&folder, "");
    for url in server.urls() {
        let mut client = Client::connect(url).await.unwrap();
        let mut cancelled = Box::pin(client.sync());
        let _answered_or_not = poll_fn(|context| Poll::Ready(cancelled.as_mut().poll(context))).await;
        drop(cancelled);
        client.publish(&event(json!({}))).await.unwrap();
        assert_eq!(client.sync().await.unwrap().accepted, 1, "{url}");
    }
}

#[tokio::test]
async fn an_event_too_large_for_a_datagram_is_split() {
    let folder = Folder::new();
    let server = start(&folder, "");
    let (mut client, large) =
        (Client::connect(&server.urls()[1]).await.unwrap(), event(json!({"a": "x".repeat(70_000)})));
    client.subscribe(&Subscription::default()).await.unwrap();
    client.publish(&large).await.unwrap();
    assert_eq!(delivery(&mut client).await.event, large);
}

#[tokio::test]
async fn a_shutdown_is_reported_after_the_last_delivery() {
    let folder = Folder::new();
    let server = start(&folder, "");
    let url = server.urls()[2].clone();
    let mut client = Client::connect(&url).await.unwrap();
    client.subscribe(&Subscription::default()).await.unwrap();
    client.publish(&event(json!({}))).await.unwrap();
    client.flush().await.unwrap();
    server.shutdown();
    assert_eq!(delivery(&mut client).await.seq, 1);
    assert!(matches!(next(&mut client).await, Err(ClientError::Closed)));
    assert!(matches!(Client::connect(&url).await, Err(ClientError::Connect { .. })));
}

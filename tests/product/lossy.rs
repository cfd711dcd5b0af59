//! The `Client` over UDP, when the network loses or delays the daemon's datagrams.

use harken::{Client, Message, Subscription};
use tokio::net::UdpSocket;

use crate::client::{delivery, event, next};
use crate::support::*;

/// Connects through a relay, which passes on what `fate` makes of each of the daemon's datagrams.
async fn connect(daemon: &Daemon, mut fate: impl FnMut(String) -> Vec<String> + Send + 'static) -> Client {
    let relay = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let (url, server) = (format!("udp://{}", relay.local_addr().unwrap()), daemon.place("udp").parse().unwrap());
    tokio::spawn(async move {
        let (mut buffer, mut client) = (vec![0; 1 << 16], server);
        loop {
            let (length, sender) = relay.recv_from(&mut buffer).await.unwrap();
            if sender != server {
                client = sender;
                relay.send_to(&buffer[..length], server).await.unwrap();
                continue;
            }
            for datagram in fate(String::from_utf8(buffer[..length].to_vec()).unwrap()) {
                relay.send_to(datagram.as_bytes(), client).await.unwrap();
            }
        }
    });
    Client::connect(&url).await.unwrap()
}

/// Loses the first datagram that has `part`.
fn lose(part: &'static str) -> impl FnMut(String) -> Vec<String> {
    let mut is_lost = false;
    move |datagram| {
        let loses = datagram.contains(part) && !std::mem::replace(&mut is_lost, true);
        if loses { Vec::new() } else { vec![datagram] }
    }
}

/// Holds the first datagram that has `part` until the next comes, so that both arrive.
fn delay(part: &'static str) -> impl FnMut(String) -> Vec<String> {
    let (mut lose, mut held) = (lose(part), None);
    move |datagram| match lose(datagram.clone()).pop() {
        Some(datagram) => held.take().into_iter().chain([datagram]).collect(),
        None => Vec::from_iter(held.replace(datagram)),
    }
}

#[tokio::test]
async fn a_lost_delivery_becomes_a_gap_even_if_it_was_the_last() {
    for is_last in [false, true] {
        let daemon = Daemon::start("");
        let mut client = connect(&daemon, lose("doomed")).await;
        client.subscribe(&Subscription::default()).await.unwrap();
        daemon.publish(r#"{"doomed":true}"#);
        if !is_last {
            daemon.publish("{}");
        }
        let Message::Gap(gap) = next(&mut client).await.unwrap() else { panic!("no gap") };
        assert_eq!((gap.lost, gap.seqs, gap.reason.as_str()), (Some(1), None, "network"));
        daemon.publish("{}");
        assert_eq!(delivery(&mut client).await.seq, 2);
    }
}

#[tokio::test]
async fn a_command_whose_reply_is_lost_takes_effect_once() {
    for reply in ["cookie", "protocol", "\"SUB\"", "\"UNSUB\""] {
        let daemon = Daemon::start("");
        let mut client = connect(&daemon, lose(reply)).await;
        let id = client.subscribe(&Subscription::default()).await.unwrap().id;
        assert_eq!(pick(&daemon.status(), "subscriptions/0/id subscriptions/1"), json!([id, null]));
        client.unsubscribe(&id).await.unwrap();
        assert_eq!(daemon.status()["subscriptions"], json!([]));
    }
}

#[tokio::test]
async fn a_late_reply_is_not_taken_for_that_of_a_later_command() {
    for reply in ["cookie", "protocol", "SYNC"] {
        let daemon = Daemon::start("limits.event = '100B'");
        let mut client = connect(&daemon, delay(reply)).await;
        for count in 1..=3 {
            client.publish(&event(json!({"text": "x".repeat(100)}))).await.unwrap();
            let synced = client.sync().await.unwrap();
            let events: Vec<u64> = synced.rejections.iter().map(|rejection| rejection.event).collect();
            assert_eq!((synced.rejected, events), (count, vec![count]), "late {reply}");
        }
    }
}

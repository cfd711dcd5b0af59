//! `HELLO` with a `stream`, and the clients that use it.

use std::time::Duration;

use harken::{Client, ClientError, ClientOptions, Event};

use crate::support::*;

fn open(daemon: &Daemon, name: &str) -> (Wire, Value) {
    let mut wire = daemon.connect();
    let greeting = wire.ok(format!("HELLO {}", json!({"name": name, "stream": "s"})));
    (wire, pick(&greeting, "taken rejected"))
}

#[test]
fn taken_counts_event_lines_and_the_earlier_connection_is_shut_out() {
    for daemon in [Daemon::journalled(""), Daemon::start("")] {
        let (mut old, taken) = open(&daemon, "me");
        assert_eq!(taken, json!([0, 0]));
        old.send("{}\n\nPING\n{bad\n{}\n[]");
        assert_eq!(old.drain().len(), 3);
        assert_eq!(open(&daemon, "another").1, json!([0, 0]));
        let (mut new, taken) = open(&daemon, "me");
        assert_eq!(taken, json!([4, 2]));
        let _it_may_be_closed = old.try_write("{}\nSYNC\n");
        assert!(old.rest().iter().all(|line| line["error"] == "superseded"));
        new.write("{}\n{\"cut\":");
        new.half_close();
        new.rest();
        assert_eq!((open(&daemon, "me").1, &daemon.status()["seq"]), (json!([5, 2]), &json!(3)));
        assert_contains(&daemon.open("udp").ask(r#"HELLO {"stream":1}"#).to_string(), "use TCP");
    }
}

#[test]
fn taken_outlasts_a_crash_and_retention() {
    let mut daemon = Daemon::journalled("max_size = '64KiB'");
    let (mut wire, _) = open(&daemon, "me");
    wire.send("{}\n{bad");
    wire.drain();
    daemon.bounce("KILL");
    assert_eq!(open(&daemon, "me").1, json!([2, 1]));
    daemon.publish(numbered(1..=500));
    daemon.status_when(|status| status["journal"]["removed_seq"].as_u64() > Some(1));
    daemon.bounce("KILL");
    assert_eq!(open(&daemon, "me").1, json!([2, 1]));
}

#[test]
fn pub_with_a_stream_skips_what_an_earlier_run_got_through() {
    let daemon = Daemon::journalled("");
    daemon.run("tcp", &["pub", "--stream", "file"], counted(1..=3)).expect(0);
    assert_contains(&daemon.run("tcp", &["pub", "--stream", "file"], counted(1..=5)).expect(0).stderr, "has 3 events");
    assert_eq!(numbers(&daemon.consumer("tcp", json!({"since": 0})).drain()), [1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn the_client_resends_through_restarts_and_keeps_its_counts() {
    let mut daemon = Daemon::journalled("[limits]\nevent = 64");
    let options = ClientOptions::default().reconnect_for(Duration::from_millis(200));
    let mut client = Client::connect_with(&daemon.url("unix"), &options).await.unwrap();
    daemon.bounce("TERM");
    client.sync().await.unwrap();
    for n in 1..=9 {
        let padding = if n % 4 == 0 { "x".repeat(64) } else { String::new() };
        client.publish(&Event::serialize(&json!({"n": n, "padding": padding})).unwrap()).await.unwrap();
        client.flush().await.unwrap();
        if n % 3 == 0 {
            daemon.bounce(if n == 6 { "TERM" } else { "KILL" });
        }
    }
    let synced = client.sync().await.unwrap();
    assert_eq!((synced.accepted, synced.rejected), (7, 2));
    assert!(synced.rejections.iter().all(|rejection| rejection.event % 4 == 0), "{synced:?}");
    assert_eq!(numbers(&daemon.consumer("tcp", json!({"since": 0})).drain()), [1, 2, 3, 5, 6, 7, 9]);
    daemon.stop("KILL");
    assert!(matches!(client.sync().await, Err(ClientError::Io(_) | ClientError::Closed)));
}

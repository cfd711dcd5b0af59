//! The library's clients and `harken pub --quench`.

use harken::{ClientError, ClientOptions, Config, Subscription, blocking};

use super::*;

fn quenching(url: &str) -> blocking::Client {
    blocking::Client::connect_with(url, &ClientOptions::default().quench()).unwrap()
}

#[test]
fn nothing_that_is_published_after_sub_is_held_back() {
    let daemon = Daemon::start(PATIENT);
    let (mut supplier, mut consumer) = (quenching(&daemon.url("tcp")), daemon.connect());
    for n in 0..200 {
        // Each replaces the last, so the filter also shrinks meanwhile.
        consumer.ok(format!("SUB {}", json!({"id": 1, "where": format!("type == 't{n}'")})));
        assert!(supplier.wants(&format!("t{n}")) && !supplier.wants("other"));
        [format!("t{n}"), "other".to_owned()]
            .iter()
            .for_each(|name| supplier.publish(&json!({"type": name, "n": n})).unwrap());
        supplier.flush().unwrap();
        assert_eq!(consumer.read()["event"]["n"], n);
    }
    assert_eq!((supplier.sync().unwrap().accepted, supplier.quenching().unwrap().held_back), (200, 200));
    wait_for("the filter to shrink", || (!supplier.wants("t0")).then_some(()));
}

#[test]
fn a_client_that_quenches_can_subscribe_and_sends_only_the_fields_that_are_read() {
    let daemon = Daemon::start(PATIENT);
    let mut client = quenching(&daemon.url("unix"));
    client.subscribe(&Subscription::filter("n > 1").with("select", "m")).unwrap();
    // Without the padding it is within `limits.event`.
    client.publish(&json!({"n": 2, "m": 3, "padding": "x".repeat(2 << 20)})).unwrap();
    assert_eq!(client.sync().unwrap().accepted, 1);
    let harken::Message::Delivery(delivery) = client.next().unwrap() else { panic!("nothing was lost") };
    assert_eq!(delivery.event.as_str(), r#"{"m":3}"#);
}

#[test]
fn a_wanted_event_is_written_while_only_others_follow() {
    let daemon = Daemon::start(PATIENT);
    let (_consumer, mut supplier) = (daemon.consumer("tcp", "n == 1"), quenching(&daemon.url("tcp")));
    supplier.publish(&json!({"n": 1})).unwrap();
    let mut asking = daemon.connect();
    wait_for("the event", || {
        supplier.publish(&json!({"n": 2})).unwrap();
        (asking.ok("SYNC")["seq"] == 1).then_some(())
    });
}

#[test]
fn a_filter_lapses_while_the_daemon_is_silent_and_comes_back_after_a_restart() {
    let mut daemon = Daemon::journalled("where = \"type == 'kept'\"\n[limits]\nconfirm = '1s'");
    let mut supplier = quenching(&daemon.url("unix"));
    let await_wish = |supplier: &blocking::Client, is_wanted| {
        wait_for("a filter", || (supplier.wants("other") == is_wanted).then_some(()))
    };
    await_wish(&supplier, false);
    daemon.process.signal("STOP");
    await_wish(&supplier, true);
    assert_contains(&supplier.quenching().unwrap().why.unwrap(), "has not told");
    daemon.process.signal("CONT");
    await_wish(&supplier, false);
    daemon.stop("KILL");
    await_wish(&supplier, true);
    daemon.restart();
    supplier.publish(&json!({"type": "kept"})).unwrap();
    assert_eq!(supplier.sync().unwrap().accepted, 1);
    await_wish(&supplier, false);
}

#[test]
fn the_output_of_rules_at_the_source_is_quenched_too() {
    let daemon = Daemon::start(PATIENT);
    let mut consumer = daemon.consumer("tcp", "type == 'b'");
    let rules = Config::from_toml("rule = [{ name = 'a', count = 1 }, { name = 'b', count = 2 }]").unwrap();
    let mut source = quenching(&daemon.url("tcp")).with_rules(&rules);
    (0..4).for_each(|n| source.publish(&json!({"n": n})).unwrap());
    assert_eq!((source.finish().unwrap().accepted, consumer.drain().len()), (2, 2));
}

#[test]
fn quenching_is_refused_where_it_cannot_work() {
    let daemon = Daemon::start("");
    let options = ClientOptions::default().quench().stream("s");
    let Err(ClientError::Url(message)) = blocking::Client::connect_with(&daemon.url("tcp"), &options) else {
        panic!("it was not refused")
    };
    assert_contains(&message, "stream");
    daemon.run("tcp", &["pub", "--quench", "--stream", "s"], "").expect(2);
}

#[test]
fn pub_sends_only_what_is_wanted_and_still_names_a_rejected_line() {
    let daemon = Daemon::start(&format!("type = {{ name = 't', fields = {{ m = 'number' }} }}\n{PATIENT}"));
    let mut consumer = daemon.consumer("tcp", "n > 998");
    let input = counted(1..=1000) + &ndjson(json!([{"type": "t", "n": 1001}]));
    let said = daemon.run("tcp", &["pub", "--quench"], input).expect(1).stderr;
    assert_contains(&said, "line 1001: the field `m` is missing");
    assert_eq!(table(&consumer.drain(), "seq event/n"), json!([[1, 999], [2, 1000]]));
    let said = Daemon::journalled("").run("tcp", &["pub", "--quench"], counted(1..=1)).expect(0).stderr;
    assert_says(&said, &["sending every event: the journal stores every event"]);
}

#[test]
fn an_mqtt_subscription_is_wanted_once_it_is_acknowledged() {
    let daemon = Daemon::start(&format!("[[listen]]\nurl = 'mqtt://127.0.0.1:0'\n{PATIENT}"));
    let mut supplier = quenching(&daemon.url("tcp"));
    let mut device = std::net::TcpStream::connect(daemon.place("mqtt")).unwrap();
    device.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut exchange = |packet: &[u8], reply: &[u8]| {
        let mut read = vec![0; reply.len()];
        std::io::Write::write_all(&mut device, packet).unwrap();
        std::io::Read::read_exact(&mut device, &mut read).unwrap();
        assert_eq!(read, reply);
    };
    exchange(b"\x10\x0d\0\x04MQTT\x04\x02\0\0\0\x01d", b"\x20\x02\0\0");
    for (subscribe, name) in [(b"\x82\x08\0\x01\0\x03a/#\0", "a.x"), (b"\x82\x08\0\x01\0\x03b/c\0", "b.c")] {
        assert!(!supplier.wants(name));
        exchange(subscribe, b"\x90\x03\0\x01\0");
        assert!(supplier.wants(name));
    }
    assert!(quenching(&daemon.url("tcp")).wants("b.c"));
    exchange(b"\xa2\x07\0\x02\0\x03a/#", b"\xb0\x02\0\x02");
    wait_for("the filter to shrink", || (!supplier.wants("a.x")).then_some(()));
    supplier.publish(&json!({"type": "b.c"})).unwrap();
    assert_eq!(supplier.sync().unwrap().accepted, 1);
}

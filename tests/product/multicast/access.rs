//! What the network may read, who may listen, and settings that are refused.

use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};

use socket2::{Domain, Socket, Type};

use super::*;

/// Anybody on the network. Also returns the group's address, and the daemon's.
fn eavesdropper(daemon: &Daemon) -> (UdpSocket, [SocketAddrV4; 2]) {
    let own: SocketAddrV4 = daemon.log().split_once("address=").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    let group = SocketAddrV4::new(Ipv4Addr::new(239, 255, 77, 1), own.port());
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&group.into()).unwrap();
    socket.join_multicast_v4(group.ip(), own.ip()).unwrap();
    socket.set_multicast_if_v4(own.ip()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    (socket.into(), [group, own])
}

/// The datagrams up to one that has `last`.
fn overhear(socket: &UdpSocket, last: &str) -> Vec<Vec<u8>> {
    let (mut heard, mut buffer) = (Vec::<Vec<u8>>::new(), [0; 2048]);
    while heard.last().is_none_or(|datagram| !String::from_utf8_lossy(datagram).contains(last)) {
        let length = socket.recv(&mut buffer).unwrap();
        heard.push(buffer[..length].to_vec());
    }
    heard
}

#[test]
fn only_what_where_lists_is_on_the_network_and_a_reload_changes_that() {
    let daemon = Daemon::start(&section("kind == \"open\"", 1));
    let (sub, (socket, _)) = (daemon.sub("tcp", &["--multicast"]), eavesdropper(&daemon));
    await_listening(&daemon, 1, 1);
    for (round, [public, private]) in [(0, ["open", "closed"]), (1, ["closed", "open"])] {
        let event =
            |n: u64| format!("{}\n", json!({"n": n, "kind": if n.is_multiple_of(3) { public } else { private }}));
        daemon.publish((1..=30).map(|n| event(30 * round + n)).collect::<String>());
        let heard = overhear(&socket, &format!(r#""n":{},"#, 30 * round + 30)).concat();
        let leaks = (1..=30)
            .filter(|n| n % 3 > 0)
            .filter(|n| String::from_utf8_lossy(&heard).contains(event(30 * round + n).trim()));
        assert_eq!(leaks.count(), 0);
        assert_eq!(daemon.reload(&section("kind == \"closed\"", 1))["restart"], json!([]));
    }
    assert_eq!(column(&sub.lines(60), "n"), counting(1..=60));
    assert_eq!(daemon.reload(&section("true", 2))["restart"], json!(["multicast"]));
}

#[test]
fn packets_that_are_changed_or_repeated_have_no_effect() {
    let daemon = Daemon::start(&section("true", 1));
    let (sub, (socket, addresses)) = (daemon.sub("tcp", &["--multicast"]), eavesdropper(&daemon));
    await_listening(&daemon, 1, 1);
    daemon.publish(counted(1..=1));
    let packet = overhear(&socket, r#""n":1"#).pop().unwrap();
    // The next packet's number.
    let mut forged = packet.clone();
    forged[11] += 1;
    for datagram in [&forged, &packet] {
        addresses.iter().for_each(|to| _ = socket.send_to(datagram, to).unwrap());
    }
    daemon.status_when(|status| status["multicast"]["refused"] == 1);
    daemon.publish(counted(2..=2));
    assert_eq!(column(&sub.lines(2), "n"), counting(1..=2));
}

#[test]
fn a_user_needs_the_grant_and_to_see_everything_and_loses_its_connection_with_either() {
    let config = |own: &str| {
        let others = [user("plain", "subscribe = true"), user("narrow", "subscribe = 'n > 1'\nmulticast = true")];
        format!("listen.url = 'tcp://127.0.0.1:0'\n{}{}{}", section("true", 1), others.concat(), user("own", own))
    };
    let granted = config("subscribe = true\nmulticast = true\nmax_subscriptions = 1");
    let daemon = Daemon::guarded(&granted, |_| {});
    for name in ["plain", "narrow"] {
        assert_contains(
            daemon.log_in(name).ok(r#"SUB {"multicast":true}"#)["reason"].as_str().unwrap(),
            "needs `multicast = true`",
        );
    }
    for lesser in ["subscribe = true", "subscribe = 'n > 1'\nmulticast = true"] {
        daemon.reload(&granted);
        let mut client = connect(&daemon, &ClientOptions::default().login("own", "own-secret"));
        assert_eq!(client.subscribe(&cast("true")).unwrap().no_multicast, None);
        assert_contains(&client.subscribe(&cast("n")).unwrap_err().to_string(), "max_subscriptions");
        daemon.reload(&config(lesser));
        daemon.control().publish(counted(1..=1));
        assert_contains(&client.next().unwrap_err().to_string(), "(denied)");
        daemon.status_when(|status| status["multicast"]["consumers"] == 0);
    }
}

#[test]
fn faulty_settings_are_named() {
    for (settings, cause) in [
        ("groups = '239.1.1.0/24'", "`where` must say which events"),
        ("groups = '10.0.0.0/24'\nwhere = true", "groups lie from 224.0.1.0"),
        ("groups = '224.0.0.1'\nwhere = true", "groups lie from 224.0.1.0"),
        ("groups = '239.1.1.9-239.1.1.1'\nwhere = true", "lies after the last"),
        ("groups = 'ff05::/16'\nwhere = true", "range of IPv4 addresses"),
        ("groups = '239.1.1.1'\nwhere = true\nttl = 256", "255"),
    ] {
        assert_contains(&run_with(&format!("[multicast]\ninterface = 'lo'\n{settings}"), &["check"], "").stderr, cause);
    }
    let config = format!("listen.url = 'tcp://127.0.0.1:0'\n{}", section("true", 1).replace("'lo'", "'nowhere0'"));
    assert_says(
        &run_with(&config, &["serve"], "").expect(1).stderr,
        &["multicast interface `nowhere0`", "lo (127.0.0.1)"],
    );
}

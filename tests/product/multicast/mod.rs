//! Multicast, on the loopback interface.

mod access;
mod delivery;
mod outages;

use harken::{ClientOptions, Message, Subscription, blocking::Client};

use crate::support::*;

/// Each daemon has a port of its own, so all can use the same groups.
fn section(public: &str, groups: u8) -> String {
    format!(
        "[multicast]\ninterface = 'lo'\ngroups = '239.255.77.1-239.255.77.{groups}'\nport = 0\nwhere = '{public}'\n"
    )
}

fn cast(filter: &str) -> Subscription {
    Subscription::filter(filter).with("multicast", true)
}

fn connect(daemon: &Daemon, options: &ClientOptions) -> Client {
    let mut client = Client::connect_with(&daemon.url("tcp"), options).unwrap();
    client.set_timeout(Some(PATIENCE));
    client
}

fn member(daemon: &Daemon, filters: &[&str]) -> Client {
    let mut client = connect(daemon, &ClientOptions::default());
    filters.iter().for_each(|filter| assert_eq!(client.subscribe(&cast(filter)).unwrap().no_multicast, None));
    client
}

#[track_caller]
fn await_listening(daemon: &Daemon, members: usize, regions: usize) -> Value {
    let is_so = |status: &Value| pick(status, "multicast/listening multicast/regions") == json!([members, regions]);
    daemon.status_when(is_so)["multicast"].take()
}

/// The `n` of each of the next events.
#[track_caller]
fn take(client: &mut Client, count: usize) -> Vec<u64> {
    let n = |_| match client.next().unwrap() {
        Message::Delivery(delivery) => delivery.event.deserialize::<Value>().unwrap()["n"].as_u64().unwrap(),
        other => panic!("{other:?}"),
    };
    (0..count).map(n).collect()
}

fn counting(range: std::ops::RangeInclusive<u64>) -> Value {
    json!(Vec::from_iter(range))
}

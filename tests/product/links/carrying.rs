//! What crosses one link, and how it arrives.

use std::sync::atomic::Ordering::Relaxed;

use super::*;

#[test]
fn only_what_is_wanted_crosses_and_it_arrives_as_it_was() {
    let plant = site("plant", "");
    let relay = Relay::to(plant.place("tcp"));
    let extraction = "[[extract]]\nregex = '(?P<word>.+)'\n";
    let office = site("office", &format!("{}{extraction}", link("plant", &relay.url, "")));
    await_links(&office, 1);
    await_wanted(&plant, "false");
    let spec = json!({"where": "n > 990", "meta": true});
    let (mut near, mut far) = (plant.consumer("tcp", &spec), office.consumer("tcp", &spec));
    let events: String = (1..=1000).map(|n| format!("{{ \"n\" : {n}, \"message\":\"{:0200}\"}}\n", 0)).collect();
    let (before, mut supplier) = (relay.bytes.load(Relaxed), plant.connect());
    supplier.ok(r#"HELLO {"name":"pump"}"#);
    supplier.publish(&events);
    for _ in 0..10 {
        let [local, remote] = [&mut near, &mut far].map(|wire| wire.text().unwrap());
        assert_eq!(local.split_once(r#""event":"#).unwrap().1, remote.split_once(r#""event":"#).unwrap().1);
        assert_eq!(pick(&parse(&remote), "origin supplier peer lane"), json!(["plant", "pump", "127.0.0.1", "normal"]));
        assert!(parse(&local)["origin"].is_null());
    }
    assert!(relay.bytes.load(Relaxed) - before < events.len() as u64 / 50);
    assert_eq!(pick(&office.status(), "seq links/0/received links/0/site"), json!([10, 10, "plant"]));
    far.ok(r#"UNSUB {"id":1}"#);
    await_wanted(&plant, "false");
}

#[test]
fn an_event_published_after_the_reply_to_sub_is_never_held_back() {
    let (plant, office) = pair("", "");
    let (mut supplier, mut consumer) = (plant.connect(), office.connect());
    for n in 1..=50 {
        consumer.ok(format!(r#"SUB {{"id":1,"where":"n == {n}"}}"#));
        supplier.send(json!({"n": n}));
        assert_eq!(consumer.read()["event"]["n"], n);
    }
}

#[test]
fn either_end_may_dial_in_any_direction_over_any_transport() {
    for (scheme, direction, flows) in
        [("tcp", "push", [true, false]), ("udp", "both", [true; 2]), ("unix", "pull", [false, true])]
    {
        let far = site("far", "");
        let url = if scheme == "udp" { format!("udp://{}", lossy(far.place("udp"), 10)) } else { far.url(scheme) };
        let near = site("near", &link("out", &url, &format!("direction = '{direction}'")));
        let sites = [&near, &far].map(|site| (await_links(site, 1), site).1);
        let mut consumers = sites.map(|site| site.consumer("tcp", "exists($origin)"));
        sites.iter().for_each(|site| site.publish(counted(1..=500)));
        for (consumer, (flows, origin)) in consumers.iter_mut().rev().zip(flows.into_iter().zip(["near", "far"])) {
            let lines = if flows { consumer.take(500) } else { consumer.outlast("50ms") };
            assert_eq!(column(&lines, "event/n"), if flows { counting(1..=500) } else { json!([]) }, "{direction}");
            assert!(lines.iter().all(|line| line["origin"] == origin));
        }
    }
}

#[test]
fn where_and_lanes_narrow_it() {
    let (plant, office) = pair("", "where = 'n > 1'\nlanes = ['high', 'low']");
    let mut consumer = office.consumer("tcp", json!({"meta": true}));
    plant.on_lane("normal").publish(counted(1..=2));
    for lane in ["high", "low"] {
        plant.on_lane(lane).publish(counted(1..=2));
        assert_eq!(pick(&consumer.read(), "lane event/n"), json!([lane, 2]));
    }
    assert_eq!(office.status()["seq"], 2);
}

#[test]
fn a_lane_that_only_one_site_has_goes_with_the_nearest() {
    let (plant, office) = pair("[lane.trip]\npriority = 95", "[lane.idle]\npriority = 5");
    let mut consumer = office.consumer("tcp", json!({"meta": true}));
    for (lane, there) in [("trip", "high"), ("low", "low")] {
        plant.on_lane(lane).publish("{}");
        assert_eq!(consumer.read()["lane"], there);
    }
}

#[test]
fn urgent_events_pass_a_low_lane_that_is_held_up() {
    let (plant, office) = pair("", "");
    let (mut stuck, mut urgent) = (office.on_lane("low"), office.on_lane("high"));
    stuck.ok(r#"SUB {"where":"exists(n)","overflow":"block","queue":"64KiB"}"#);
    stuck.ok(r#"PAUSE {"id":1}"#);
    urgent.ok("SUB alarm");
    plant.on_lane("low").publish(counted(1..=50_000));
    office.status_when(|status| status["lanes"][2]["blocked"] == true);
    plant.on_lane("high").publish(r#"{"alarm":true}"#);
    assert_eq!(urgent.read()["origin"], "plant");
    assert!(office.status()["seq"].as_u64().unwrap() < 50_000);
    stuck.ok(r#"RESUME {"id":1}"#);
    assert_eq!(column(&stuck.take(50_000), "event/n"), counting(1..=50_000));
}

#[test]
fn rules_run_where_they_live_and_their_matches_travel() {
    let burst = "[[rule]]\nname = 'burst'\nwhere = 'type == \"fault\"'\ncount = 3\nwithin = '1h'\n";
    let again = "[[rule]]\nname = 'again'\nwhere = 'type == \"burst\"'\nby = '$origin'\ncount = 2\nwithin = '1h'\n";
    let (plant, office) = pair(burst, again);
    let mut consumer = office.consumer("tcp", json!({"from": "again"}));
    plant.publish("{\"type\":\"fault\"}\n".repeat(6));
    assert_eq!(pick(&consumer.read(), "event/key/origin origin"), json!(["plant", null]));
    assert_eq!(plant.status()["links"][0]["sent"], 2);
}

#[test]
fn rules_that_feed_each_other_come_to_an_end() {
    let echo = "[[rule]]\nname = 'echo'\nwhere = 'hot'\nemit = { hot = true }\n";
    let (plant, office) = pair(echo, &format!("direction = 'both'\n{echo}"));
    await_links(&plant, 1);
    plant.publish(r#"{"hot":true}"#);
    for site in [&plant, &office] {
        site.status_when(|status| status["links"][0]["looped"] == 1);
    }
    assert_says(&plant.run("tcp", &["status"], "").stdout, &["office/plant office both up", "rules feed each other"]);
}

#[test]
fn an_event_beyond_the_other_sites_limit_is_a_gap() {
    let (plant, office) = pair("", "[limits]\nevent = '1KiB'");
    let mut consumer = office.consumer("tcp", "");
    plant.publish(format!("{}{}\n{}", counted(1..=1), json!({"text": "x".repeat(2000)}), counted(2..=2)));
    assert_eq!(table(&consumer.take(3), "event/n gap/reason"), json!([[1, null], [null, "link"], [2, null]]));
}

#[test]
fn a_supplier_that_filters_at_the_source_follows_what_other_sites_want() {
    let (plant, office) = pair("", "");
    let mut consumer = office.consumer("tcp", "n == 7");
    plant.run("tcp", &["pub", "--quench"], counted(1..=100)).expect(0);
    assert_eq!((&consumer.read()["event"]["n"], &plant.status()["seq"]), (&json!(7), &json!(1)));
}

#[test]
fn a_reload_adds_changes_and_removes_links() {
    let (plant, office) = (site("plant", ""), site("office", ""));
    let config = |more: &str| format!("site = 'office'\n{}", link("plant", &plant.url("tcp"), more));
    let mut consumer = office.consumer("tcp", "");
    office.reload(&config(""));
    let ids = |status: Value| {
        status["connections"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|own| own["door"] == "link")
            .map(|own| own["id"].as_u64().unwrap())
            .sum::<u64>()
    };
    let before = ids(await_links(&office, 1));
    office.reload(&config(""));
    assert_eq!(ids(await_links(&office, 1)), before);
    office.reload(&config("where = 'n == 2'\nlanes = 'normal'"));
    assert_eq!(consumer.read()["gap"]["reason"], "link");
    plant.status_when(|status| status["links"][0]["lanes_up"] == 1 && status["links"][0]["wanted"] == "true");
    plant.publish(counted(1..=2));
    assert_eq!(consumer.read()["event"]["n"], 2);
    office.reload("site = 'office'");
    await_links(&plant, 0);
    assert!(office.status()["links"].is_null());
}

#[test]
fn subscriptions_that_begin_at_both_ends_at_once_do_not_wait_for_each_other() {
    let patient = "[limits]\nconfirm = '1h'";
    let (plant, office) = pair(patient, &format!("direction = 'both'\n{patient}"));
    await_links(&plant, 1);
    let (mut consumers, mut suppliers) = ([plant.connect(), office.connect()], [office.connect(), plant.connect()]);
    for n in 1..=30 {
        (0..2).for_each(|at| consumers[at].send(format!(r#"SUB {{"id":1,"where":"n == {}"}}"#, 2 * n + at)));
        for at in 0..2 {
            assert_eq!(consumers[at].read()["ok"], "SUB");
            suppliers[at].send(json!({"n": 2 * n + at}));
            assert_eq!(consumers[at].read()["event"]["n"], 2 * n + at);
        }
    }
}

#[test]
fn a_reload_asks_only_for_what_its_rules_want() {
    let plant = site("plant", "");
    let config = |n| format!("{}[[rule]]\nname = 'r'\nwhere = 'n == {n}'\n", link("plant", &plant.url("tcp"), ""));
    let office = site("office", &config(0));
    await_links(&office, 1);
    for n in 1..=3 {
        office.reload(&format!("site = 'office'\n{}", config(n)));
        plant.publish(counted(n..=n + 100));
    }
    office.status_when(|status| status["rules"][0]["seen"] == 1 && status["seq"] == 3);
    assert_eq!(plant.status()["links"][0]["sent"], 3);
}

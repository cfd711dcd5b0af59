//! Several links: each event once and in its origin's order, and filters that are passed on and withdrawn.

use super::*;

/// Sites named by their numbers. For each of `links`, the second pulls from the first, through a relay.
fn build(count: usize, links: &[(usize, usize)], more: &str) -> (Vec<Daemon>, Vec<Relay>) {
    let sites: Vec<Daemon> = (0..count).map(|at| site(&format!("s{at}"), "")).collect();
    let relays: Vec<Relay> = links.iter().map(|&(from, _)| Relay::to(sites[from].place("tcp"))).collect();
    for (at, site) in sites.iter().enumerate() {
        let own = links.iter().zip(&relays).filter(|(ends, _)| ends.1 == at);
        let own: String = own.map(|(ends, relay)| link(&format!("s{}", ends.0), &relay.url, more)).collect();
        site.reload(&format!("site = 's{at}'\n{own}"));
    }
    for (at, site) in sites.iter().enumerate() {
        await_links(site, links.iter().filter(|ends| ends.0 == at || ends.1 == at).count());
    }
    (sites, relays)
}

const DIAMOND: [(usize, usize); 4] = [(0, 1), (0, 2), (1, 3), (2, 3)];

#[test]
fn every_shape_of_network_delivers_each_event_once_and_in_order() {
    const EVENTS: u64 = 2000;
    let (chain, tree, ring) = ([(0, 1), (1, 2), (2, 3)], [(0, 1), (0, 2), (0, 3)], [(0, 1), (1, 2), (2, 3), (3, 0)]);
    for (links, direction) in
        [(&chain[..], "both"), (&tree, "both"), (&ring, "pull"), (&ring, "both"), (&DIAMOND, "both")]
    {
        let (sites, _relays) = build(4, links, &format!("direction = '{direction}'"));
        let mut consumers: Vec<Wire> = sites.iter().map(|site| site.consumer("tcp", "")).collect();
        std::thread::scope(|scope| sites.iter().for_each(|site| _ = scope.spawn(|| site.publish(counted(1..=EVENTS)))));
        for (at, consumer) in consumers.iter_mut().enumerate() {
            let lines = consumer.take(4 * EVENTS as usize);
            for origin in (0..4).map(|from| json!((from != at).then(|| format!("s{from}")))) {
                let own: Vec<Value> = lines.iter().filter(|line| line["origin"] == origin).cloned().collect();
                assert!(column(&own, "event/n") == counting(1..=EVENTS), "{links:?} at {at} from {origin}");
            }
        }
        for (consumer, site) in consumers.iter_mut().zip(&sites) {
            assert_eq!((consumer.outlast("20ms"), &site.status()["seq"]), (Vec::new(), &json!(4 * EVENTS)));
        }
    }
}

#[test]
fn a_filter_goes_round_a_ring_and_is_withdrawn_with_its_last_subscription() {
    let (sites, _relays) = build(3, &[(0, 1), (1, 2), (2, 0)], "direction = 'both'");
    let wanted = |site: &Daemon| column(site.status()["links"].as_array().unwrap(), "wanted");
    let mut consumers = [0; 2].map(|_| sites[0].consumer("tcp", "n == 1"));
    wait_for("the filter", || sites[1..].iter().all(|site| wanted(site) == json!(["n == 1", "n == 1"])).then_some(()));
    assert_eq!(wanted(&sites[0]), json!(["false", "false"]));
    consumers.iter_mut().for_each(|consumer| _ = consumer.ok(r#"UNSUB {"id":1}"#));
    sites
        .iter()
        .for_each(|site| wait_for("a withdrawal", || (wanted(site) == json!(["false", "false"])).then_some(())));
}

#[test]
fn a_way_that_comes_back_waits_for_a_slower_one_and_nothing_comes_out_of_order() {
    [false, true].into_iter().for_each(come_back);
}

/// One way of a diamond is cut and comes back, while the other is frozen for a moment or `for_long`.
fn come_back(for_long: bool) {
    let (sites, relays) = build(4, &DIAMOND, "lanes = 'normal'");
    let mut consumer = sites[3].consumer("tcp", "");
    sites[0].publish(counted(1..=10));
    sites[3].status_when(|status| {
        status["links"][0]["duplicates"].as_u64().unwrap() + status["links"][1]["duplicates"].as_u64().unwrap() == 10
    });
    relays[2].cut();
    await_links(&sites[1], 1);
    relays[3].freeze(true);
    sites[0].publish(counted(11..=20));
    relays[2].join(sites[1].place("tcp"));
    await_links(&sites[3], 2);
    sites[0].publish(counted(21..=30));
    for_long.then(|| {
        sites[3].status_when(|status| status["links"][0]["received"].as_u64() >= Some(10) && status["seq"] == 21)
    });
    relays[3].freeze(false);
    let brought = |status: &Value| ["received", "duplicates"].map(|key| status["links"][1][key].as_u64().unwrap());
    sites[3].status_when(|status| brought(status).iter().sum::<u64>() == 30);
    let (lines, gaps): (Vec<Value>, Vec<Value>) = consumer.drain().into_iter().partition(|line| line["gap"].is_null());
    let (numbers, passed_over) = (column(&lines, "event/n"), json!(Vec::from_iter((1..=10).chain(21..=30))));
    // On a slow machine a moment can be long.
    assert!(gaps.len() == 1 && (numbers == passed_over || (!for_long && numbers == counting(1..=30))), "{numbers}");
}

#[test]
fn ways_with_different_filters_bring_all_that_either_passes_once() {
    let plant = site("plant", "");
    let relay = Relay::to(plant.place("tcp"));
    let office =
        site("office", &(link("a", &plant.url("tcp"), "where = 'n > 5'") + &link("b", &relay.url, "where = 'n < 8'")));
    await_links(&office, 2);
    let mut consumer = office.consumer("tcp", "");
    relay.freeze(true);
    plant.publish(counted(1..=10));
    assert_eq!(column(&consumer.take(5), "event/n"), counting(6..=10));
    relay.freeze(false);
    assert_eq!(column(&consumer.take(5), "event/n"), counting(1..=5));
    office.status_when(|status| status["links"][1]["duplicates"] == 2 && status["seq"] == 10);
}

#[test]
fn a_gap_is_passed_on_and_goes_round_a_ring_once() {
    let (sites, relays) = build(3, &[(0, 1), (1, 2), (2, 0)], "lanes = 'normal'");
    let mut consumers: Vec<Wire> = sites.iter().map(|site| site.consumer("tcp", "")).collect();
    relays[0].cut();
    await_links(&sites[1], 1);
    relays[0].join(sites[0].place("tcp"));
    consumers
        .iter_mut()
        .for_each(|consumer| assert_eq!(pick(&consumer.read(), "gap/reason gap/lost"), json!(["link", null])));
    sites.iter().for_each(|site| _ = await_links(site, 2));
    sites[2].publish("{}");
    consumers.iter_mut().for_each(|consumer| assert_eq!(consumer.read()["event"], json!({})));
}

//! Links that break, and sites that stop.

use super::*;

fn stored(name: &str, config: &str) -> Daemon {
    site(name, &journalled(config))
}

/// Pulls and acknowledges until it has `count` lines.
fn pull(consumer: &mut Wire, count: usize) -> Vec<Value> {
    let mut lines = Vec::new();
    wait_for("deliveries", || {
        lines.extend(consumer.pull(json!({"id": 1, "max": 10_000, "wait": "100ms"})).0);
        (lines.len() >= count).then_some(())
    });
    lines
}

#[test]
fn without_a_journal_every_kind_of_consumer_is_told_of_the_gap() {
    let mut plant = site("plant", "");
    let relay = Relay::to(plant.place("tcp"));
    let mut office = stored("office", &link("plant", &relay.url, "lanes = 'normal'"));
    await_links(&office, 1);
    let durable = json!({"durable": "d", "where": "n > 0", "pull": true});
    let (mut live, mut watcher) =
        (office.consumer("tcp", "n > 0"), office.consumer("tcp", json!({"from": "harken", "where": "exists(link)"})));
    office.consumer("tcp", &durable).reset();
    plant.publish(counted(1..=1));
    assert_eq!(live.read()["event"]["n"], 1);
    plant.bounce("KILL");
    plant.publish(counted(2..=2));
    relay.join(plant.place("tcp"));
    assert_eq!(live.read()["gap"]["reason"], "link");
    await_links(&office, 1);
    plant.publish(counted(3..=3));
    assert_eq!(live.read()["event"]["n"], 3);
    let told = table(&watcher.take(4), "event/type event/site");
    assert_eq!(
        told,
        json!([["harken.link.down", "plant"], [null, null], ["harken.link.gap", "plant"], ["harken.link.up", "plant"]])
    );
    office.bounce("TERM");
    let lines = pull(&mut office.consumer("tcp", &durable), 3);
    assert_eq!(
        table(&lines[..3], "event/n origin gap/reason"),
        json!([[1, "plant", null], [null, null, "link"], [3, "plant", null]])
    );
}

#[test]
fn with_journals_a_chain_catches_up_through_restarts_of_every_site() {
    let mut plant = stored("plant", "where = 'false'");
    let first = Relay::to(plant.place("tcp"));
    let mut region = stored("region", &link("plant", &first.url, ""));
    let second = Relay::to(region.place("tcp"));
    let mut office = stored("office", &link("region", &second.url, ""));
    await_links(&region, 2);
    await_links(&office, 1);
    let durable = json!({"durable": "d", "where": "n <= 4000", "pull": true});
    office.consumer("tcp", &durable).reset();
    second.cut();
    plant.publish(counted(1..=1000));
    region.status_when(|status| status["seq"] == 1000);
    region.bounce("KILL");
    plant.publish(counted(1001..=2000));
    office.bounce("KILL");
    first.cut();
    plant.publish(counted(2001..=3000));
    plant.bounce("KILL");
    plant.publish(counted(3001..=5000));
    first.join(plant.place("tcp"));
    second.join(region.place("tcp"));
    let mut lines = Vec::new();
    let mut consumer = office.consumer("tcp", &durable);
    wait_for("all", || {
        lines.extend(pull(&mut consumer, 1).into_iter().filter(|line| line["gap"]["reason"] != "crash"));
        (lines.len() >= 4000).then_some(())
    });
    assert!(column(&lines, "event/n") == counting(1..=4000) && lines.iter().all(|line| line["origin"] == "plant"));
    assert_eq!(office.status()["links"][0]["received"], 4000);
}

#[test]
fn kills_under_load_neither_lose_nor_double_an_event() {
    let plant = stored("plant", "");
    let rule = "[[rule]]\nname = 'tens'\nwhere = 'exists(n)'\ncount = 10\nwithin = '1h'\nemit = { tenth = true }\n";
    let mut region = stored("region", &format!("{}{rule}", link("plant", &plant.url("tcp"), "")));
    let relay = Relay::to(region.place("tcp"));
    let mut office = stored("office", &format!("where = true\n{}", link("region", &relay.url, "")));
    await_links(&region, 2);
    await_links(&office, 1);
    for round in 0..6 {
        plant.publish(counted(round * 5000 + 1..=round * 5000 + 5000));
        if round % 2 == 0 { &mut region } else { &mut office }.bounce("KILL");
        relay.join(region.place("tcp"));
    }
    let mut consumer = office.consumer("tcp", json!({"since": 0}));
    let lines: Vec<Value> = std::iter::repeat_with(|| consumer.read())
        .filter(|line| line["gap"]["reason"] != "crash")
        .take(33_000)
        .collect();
    let (events, matches): (Vec<Value>, Vec<Value>) = lines.into_iter().partition(|line| line["origin"] == "plant");
    assert!(column(&events, "event/n") == counting(1..=30_000));
    assert!(matches.iter().all(|line| line["origin"] == "region"));
}

#[test]
fn what_retention_has_removed_meanwhile_is_a_gap() {
    let plant = stored("plant", "max_size = '64KiB'");
    let relay = Relay::to(plant.place("tcp"));
    let office = site("office", &link("plant", &relay.url, "lanes = 'normal'"));
    await_links(&office, 1);
    let mut consumer = office.consumer("tcp", "");
    relay.cut();
    await_links(&plant, 0);
    wait_for("retention", || {
        plant.publish(counted(1..=2000));
        (plant.status()["journal"]["removed_seq"] != 0).then_some(())
    });
    relay.join(plant.place("tcp"));
    assert_eq!(consumer.read()["gap"]["reason"], "link");
    assert_eq!(consumer.read()["origin"], "plant");
}

#[test]
fn a_journal_fetches_nothing_for_itself_and_a_removed_link_leaves_no_durable() {
    let office = stored("office", "");
    let plant = stored("plant", &link("office", &office.url("tcp"), "direction = 'push'"));
    await_links(&office, 1);
    await_wanted(&plant, "false");
    office.consumer("tcp", json!({"durable": "d", "where": "n == 1"})).reset();
    office.status_when(|status| status["subscriptions"] == json!([]));
    plant.publish(counted(1..=2));
    office.status_when(|status| status["seq"] == 1);
    office.connect().ok(r#"FORGET {"durable":"d"}"#);
    await_wanted(&plant, "false");
    assert_eq!(plant.status()["journal"]["durables"], 3);
    plant.reload(&format!("site = 'plant'\n{}", journalled("")));
    plant.status_when(|status| status["journal"]["durables"] == 0);
}

#[test]
fn a_stopping_site_sends_what_it_has_taken() {
    let (mut plant, office) = pair("", "");
    let mut consumer = office.consumer("tcp", "");
    plant.publish(counted(1..=20_000));
    plant.stop("TERM").expect(0);
    assert!(column(&consumer.take(20_000), "event/n") == counting(1..=20_000));
}

#[test]
fn a_link_that_stalls_keeps_one_subscription_waiting_and_not_the_next() {
    let plant = site("plant", "");
    let relay = Relay::to(plant.place("tcp"));
    let mut office = site("office", &format!("limits.confirm = '200ms'\n{}", link("plant", &relay.url, "")));
    await_links(&office, 1);
    relay.freeze(true);
    let mut consumers: Vec<Wire> = (1..=20).map(|n| office.consumer("tcp", format!("n == {n}"))).collect();
    assert_eq!(office.process.said("slow to take a new filter").matches("slow to take").count(), 1);
    relay.freeze(false);
    plant.status_when(|status| status["links"][0]["wanted"].as_str().unwrap().contains("20"));
    let _confirmed_all_the_way = office.consumer("tcp", "n == 0");
    wait_for("a delivery", || {
        plant.publish(counted(20..=20));
        consumers[19].drain().pop()
    });
}

#[test]
fn a_journal_of_format_5_opens_whole() {
    let daemon = Daemon::guarded(&project_file("tests/journals/format-5/rules.toml"), |folder| {
        std::fs::create_dir(folder.path("journal")).unwrap();
        for entry in std::fs::read_dir(project_path("tests/journals/format-5/journal")).unwrap().map(Result::unwrap) {
            folder.write(&format!("journal/{}", entry.file_name().display()), std::fs::read(entry.path()).unwrap());
        }
    });
    assert!(!daemon.log().contains("ERROR"), "{}", daemon.log());
    let mut consumer = daemon.consumer("tcp", json!({"since": 0}));
    daemon.publish(counted(3..=3));
    let lines = consumer.drain();
    assert_eq!(table(&lines[..3], "event/n origin"), json!([[1, "plant"], [2, "plant"], [3, null]]));
    assert_eq!(column(lines[3]["event"]["events"].as_array().unwrap(), "n"), counting(1..=3));
}

#[test]
fn a_link_that_is_removed_is_forgotten_and_one_that_is_down_stays_listed() {
    let plant = site("plant", "");
    let mut region = stored("region", &link("plant", &plant.url("tcp"), ""));
    let [office, mut depot] = ["office", "depot"].map(|name| site(name, &link("region", &region.url("tcp"), "")));
    await_links(&region, 3);
    let _consumers = [office.consumer("tcp", "n == 1"), depot.consumer("tcp", "n == 2")];
    depot.stop("KILL");
    office.reload("site = 'office'");
    await_wanted(&plant, "n == 2");
    region.status_when(|status| status["journal"]["durables"] == 3);
    region.bounce("TERM");
    let status = region.status_when(|status| status["links"][1].is_object());
    assert_eq!(table(status["links"].as_array().unwrap(), "name site")[1], json!(["region", "depot"]));
    assert!(status["links"][2].is_null());
}

#[test]
fn what_is_first_wanted_while_a_link_is_down_is_fetched_or_else_a_gap() {
    for (journal, first) in [("", json!([1, null])), ("where = 'false'", json!([null, "link"]))] {
        let plant = stored("plant", journal);
        let relay = Relay::to(plant.place("tcp"));
        let office = site("office", &link("plant", &relay.url, ""));
        await_links(&office, 1);
        relay.cut();
        [&office, &plant].iter().for_each(|site| _ = site.status_when(|status| status["links"][0]["lanes_up"] == 0));
        let mut consumer = office.consumer("tcp", "n > 0");
        plant.publish(counted(1..=1));
        relay.join(plant.place("tcp"));
        assert_eq!(pick(&consumer.read(), "event/n gap/reason"), first);
        await_links(&office, 1);
        plant.publish(counted(2..=2));
        assert_eq!(consumer.read()["event"]["n"], 2);
    }
}

#[test]
fn a_consumer_that_was_away_is_told_that_other_sites_were_not_asked() {
    let plant = site("plant", "");
    let mut office = stored("office", &link("plant", &plant.url("tcp"), ""));
    let count = |status: Value| status["subscriptions"].as_array().unwrap().len();
    assert_eq!(count(await_links(&office, 1)), 0);
    let mut sub = office.sub("unix", &[]);
    office.bounce("TERM");
    sub.said("reconnected; gap: events of other sites may have been missed");
}

//! `keep_latest`, `current` and `harken get`.

use std::collections::BTreeMap;

use crate::support::*;

const RULES: &str = "[[rule]]\nname = 'last'\nby = 'k'\nkeep_latest = true\n
    [[rule]]\nname = 'hot'\nby = 'k'\nholds = 'n > 10'\nall_clear = true\nkeep_latest = true";

#[test]
fn current_values_come_first_and_then_the_changes() {
    let daemon = Daemon::start(RULES);
    daemon.publish(counted(1..=13));
    let mut wire = daemon.connect();
    let subscribed = wire.ok(r#"SUB {"from":"last","current":true,"where":"k < 5","select":"n"}"#);
    assert_eq!(pick(&subscribed, "seq current"), json!([16, 10]));
    daemon.publish(counted(1..=1));
    assert_eq!(numbers(&wire.drain()), [4, 10, 11, 12, 13, 1]);
    let states = daemon.consumer("tcp", json!({"from": "hot", "current": true})).drain();
    assert_eq!(table(&states, "event/k event/state"), json!([[2, "raised"], [3, "raised"], [1, "cleared"]]));
}

#[test]
fn nothing_is_missed_between_the_values_and_the_changes() {
    let round = (0..3000).map(|k| format!("{{\"k\":{k}}}\n")).collect::<String>();
    let rule = "[[rule]]\nname = 'last'\nby = 'k'\nkeep_latest = true";
    for daemon in [Daemon::start(rule), Daemon::journalled(rule)] {
        daemon.publish(&round);
        let mut consumers = Vec::new();
        let rounds = daemon.connect().publish_while(&round, 10, || {
            consumers.extend([(); 3].map(|()| daemon.consumer("tcp", json!({"from": "last", "current": true}))));
        });
        for mut wire in consumers {
            // The keys take turns, so the latest of each are the last 3,000 events.
            let seqs: Vec<u64> = wire.drain().iter().map(|line| line["seq"].as_u64().unwrap()).collect();
            assert!(seqs.len() >= 3000 && seqs == Vec::from_iter(seqs[0]..=3000 * (1 + rounds as u64)));
        }
    }
}

#[test]
fn get_prints_all_or_one_and_they_outlast_a_reload_and_a_crash() {
    let mut daemon = Daemon::journalled(RULES);
    daemon.publish(counted(1..=25));
    daemon.reload(&journalled(&format!("{RULES}\n[[rule]]\nname = 'other'")));
    for signal in ["KILL", "TERM", "KILL"] {
        daemon.bounce(signal);
        let get = |arguments: &[&str]| daemon.run("tcp", &[&["get"], arguments].concat(), "");
        let all = BTreeMap::from_iter(
            get(&["last"]).expect(0).lines().iter().map(|line| (line["k"].as_u64(), line["n"].as_u64())),
        );
        assert_eq!(all, BTreeMap::from_iter((16..=25).map(|n| (Some(n % 10), Some(n)))));
        assert_eq!(get(&["last", "3"]).expect(0).stdout, "{\"n\":23,\"k\":3}\n");
        assert_eq!(
            table(&get(&["hot", "k=1", "--envelope"]).expect(0).lines(), "sub seq event/state"),
            json!([["hot", 12, "raised"]])
        );
        assert_contains(&get(&["last", "11"]).expect(1).stderr, "no value for 11");
        assert_contains(&get(&["other"]).expect(2).stderr, "keep_latest = true");
    }
}

//! Known results on other people's data, which is kept outside the project.

use crate::support::*;

const STRONG: &str = "properties.mag >= 4.5";

fn data(name: &str) -> String {
    project_path("../shared/data").join(name).to_str().unwrap().to_owned()
}

fn replay(rule: &str, file: &str, arguments: &[&str]) -> String {
    let folder = Folder::new();
    let config = folder.write("rule.toml", format!("[[rule]]\nname = 'r'\n{rule}"));
    run(&[&["replay", "-c", &config, &data(file)], arguments].concat(), "").expect(0).stdout
}

#[test]
#[ignore = "reads ../shared/data"]
fn valid_json_is_accepted_as_a_value_and_invalid_json_refused() {
    let mut engine = harken::Engine::new(&harken::Config::default());
    let daemon = Daemon::start("");
    let mut verdicts = std::collections::BTreeSet::new();
    for entry in std::fs::read_dir(data("json-parsing")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let Some((verdict @ ("y" | "n"), _)) = name.split_once('_') else { continue };
        let event = [b"{\"v\":", &*std::fs::read(entry.path()).unwrap(), b"}"].concat();
        assert_eq!(engine.push(&event, std::time::UNIX_EPOCH).is_ok(), verdict == "y", "{name}");
        if !event.contains(&b'\n') {
            let mut wire = daemon.connect();
            wire.write([&event, &b"\n"[..]].concat());
            assert_eq!(wire.drain().len(), usize::from(verdict == "n"), "{name}");
        }
        verdicts.insert(verdict.to_owned());
    }
    assert_eq!(Vec::from_iter(verdicts), ["n", "y"]);
}

#[test]
#[ignore = "reads ../shared/data"]
fn the_same_85_earthquakes_pass_in_replay_and_through_the_daemon() {
    let replayed = replay(&format!("where = '{STRONG}'"), "usgs_earthquakes.ndjson", &[]);
    assert_eq!(replayed.lines().count(), 85);
    let daemon = Daemon::start("");
    let mut sub = daemon.sub("tcp", &[STRONG, "-n", "86"]);
    let sentinel = "{\"properties\":{\"mag\":10}}\n";
    daemon.run("tcp", &["pub", &data("usgs_earthquakes.ndjson"), "-"], sentinel).expect(0);
    assert_eq!(sub.finish().expect(0).stdout, replayed + sentinel);
}

#[test]
#[ignore = "reads ../shared/data"]
fn earthquakes_are_followed_by_two_more_19_times() {
    let rule = "by = 'properties.net'\nwithin = '1h'\n\
                sequence = ['properties.mag >= 4', { where = 'properties.mag >= 2.5', times = 2 }]";
    assert_eq!(replay(rule, "usgs_earthquakes.ndjson", &["--time-field", "properties.time"]).lines().count(), 19);
}

#[test]
#[ignore = "reads ../shared/data"]
fn dns_lookups_match_a_sequence_12_times_and_a_pair_862_times() {
    let sequence = r#"sequence = [{ where = 'rcode_name == "NXDOMAIN"', times = 3 }, 'rcode_name == "NOERROR"']"#;
    let all = r#"all = ['qtype_name == "A"', 'qtype_name == "AAAA"']"#;
    for (shape, within, count) in [(sequence, "10s", 12), (all, "1s", 862)] {
        let rule = format!("by = 'id.orig_h'\nwithin = '{within}'\n{shape}");
        assert_eq!(replay(&rule, "zeek_dns.ndjson", &[]).lines().count(), count);
    }
}

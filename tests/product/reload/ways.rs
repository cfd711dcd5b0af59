//! Each way to ask for a reload, and what it reports.

use harken::{Client, ClientError, Config, Message, Server, Subscription};

use super::FATES;
use crate::client::{delivery, event, next};
use crate::support::*;

const BEFORE: &str = "rule = [{ name = 'same' }, { name = 'edited', where = 'n == 1' }, { name = 'old' }]";
const AFTER: &str = "rule = [{ name = 'new' }, { name = 'edited', where = 'n == 2' }, { name = 'same' }]";
const INVALID: &str = "[[rule]]\nname = 'new'\n[[rule]]\nname = 'edited'\nwhithin = '1s'\n";
const LISTEN: &str = "listen.url = 'tcp://127.0.0.1:0'";

/// Which of two events pass the rule `edited`.
fn passing(daemon: &Daemon) -> Value {
    let mut consumer = daemon.consumer("tcp", json!({"from": "edited"}));
    daemon.publish(ndjson(json!([{"n": 1}, {"n": 2}])));
    column(&consumer.drain(), "event/n")
}

fn fates() -> Value {
    json!([["new"], ["edited"], ["old"], ["same"]])
}

#[test]
fn the_command_names_what_became_of_each_rule_over_every_transport() {
    for scheme in ["tcp", "unix", "udp"] {
        let daemon = Daemon::start(BEFORE);
        assert_eq!(passing(&daemon), json!([1]));
        daemon.rewrite(AFTER);
        let reply = daemon.open(scheme).ok("reload");
        assert_eq!((pick(&reply, FATES), pick(&reply, "ok seq restart")), (fates(), json!(["RELOAD", 2, []])));
        assert_eq!(passing(&daemon), json!([2]));
        assert_eq!(column(daemon.status()["rules"].as_array().unwrap(), "name"), json!(["new", "edited", "same"]));
    }
}

#[test]
fn it_takes_effect_between_the_lines_that_were_sent_around_it() {
    let daemon = Daemon::start("extract.set.edition = 1");
    let (mut consumer, mut operator) = (daemon.consumer("tcp", ""), daemon.connect());
    daemon.rewrite("extract.set.edition = 2");
    operator.write("{}\nPING\nRELOAD\n{}\nPING\nSYNC\n");
    assert_eq!(table(&operator.take(4), "ok seq"), json!([["PING", null], ["RELOAD", 1], ["PING", null], ["SYNC", 2]]));
    assert_eq!(column(&consumer.drain(), "event/edition"), json!([1, 2]));
}

#[test]
fn it_is_answered_after_the_end_of_input() {
    let daemon = Daemon::start(BEFORE);
    daemon.rewrite(AFTER);
    let mut operator = daemon.connect();
    operator.write("RELOAD");
    operator.half_close();
    assert_eq!(table(&operator.rest(), FATES), json!([fates()]));
}

#[test]
fn sighup_reloads_and_logs_the_outcome() {
    let mut daemon = Daemon::start(BEFORE);
    daemon.rewrite(INVALID);
    daemon.process.signal("HUP");
    assert_contains(&daemon.process.said("did you mean `within`"), "b.toml:5:1");
    assert_eq!(passing(&daemon), json!([1]));
    daemon.rewrite(AFTER);
    daemon.process.signal("HUP");
    assert_says(&daemon.process.said("reloaded"), &[r#"added=["new"]"#, r#"changed=["edited"]"#, r#"removed=["old"]"#]);
    assert_eq!(passing(&daemon), json!([2]));
    daemon.stop("TERM").expect(0);
}

#[test]
fn harken_reload_reports_in_words_or_as_json() {
    let daemon = Daemon::start(BEFORE);
    daemon.rewrite(AFTER);
    let done = daemon.run("tcp", &["reload"], "").expect(0);
    assert_says(&done.stderr, &["1 added (new)", "1 changed (edited)", "1 removed (old)", "1 kept"]);
    assert_eq!(done.stdout, "");
    daemon.rewrite(BEFORE);
    let lines = daemon.run("unix", &["reload", "--json"], "").expect(0).lines();
    assert_eq!(table(&lines, FATES), json!([[["old"], ["edited"], ["new"], ["same"]]]));
}

#[test]
fn an_invalid_file_changes_nothing_and_the_reason_is_given() {
    let daemon = Daemon::start(BEFORE);
    let mut operator = daemon.connect();
    for (config, reason) in [
        (INVALID, "b.toml:5:1"),
        ("rule = [", "b.toml:1"),
        ("rule = [{ name = 'edited', from = 'old' }]", "unknown rule `old`"),
        ("rule = [{ name = 'a', from = 'b' }, { name = 'b', from = 'a' }]", "cycle"),
        ("extract.set.n = 1\nlist.gone.file = 'gone.txt'", "gone.txt"),
        ("timezone = 'Mars/Olympus'", "Mars/Olympus"),
    ] {
        daemon.rewrite(config);
        let refusal = operator.ask("RELOAD");
        assert_eq!(pick(&refusal, "error command"), json!(["bad_config", "RELOAD"]));
        assert_contains(refusal["message"].as_str().unwrap(), reason);
        assert_says(&daemon.run("tcp", &["reload"], "").expect(2).stderr, &[reason, "old rules keep running"]);
        assert_eq!(passing(&daemon), json!([1]));
    }
    assert_eq!(pick(&daemon.reload(AFTER), FATES), fates());
}

#[test]
fn settings_that_need_a_restart_are_named_until_they_are_put_back() {
    let daemon = Daemon::start(BEFORE);
    let socket = daemon.folder.path("second");
    let fixed = format!("listen.url = 'unix://{socket}'\nlane.low.threads = 2\nlimits.event = '1KiB'");
    let reply = daemon.reload(&format!("{fixed}\n{AFTER}"));
    assert_eq!(reply["restart"], json!(["lane.low", "limits.event", format!("listen unix://{socket}")]));
    assert_eq!(passing(&daemon), json!([2]));
    daemon.publish(numbered(1..=1).replace("x", "xx"));
    assert!(!std::fs::exists(&socket).unwrap());
    assert_says(&daemon.run("tcp", &["reload"], "").expect(0).stderr, &["`lane.low`", "`limits.event`", "restart"]);
    assert_eq!(daemon.reload(AFTER)["restart"], json!([]));
}

#[test]
fn files_that_come_and_go_in_the_folder_are_followed() {
    let daemon = Daemon::start("");
    let path = daemon.folder.write("c.toml", "rule.name = 'extra'");
    assert_eq!(daemon.reload("")["added"], json!(["extra"]));
    std::fs::remove_file(path).unwrap();
    assert_eq!(daemon.reload("")["removed"], json!(["extra"]));
}

#[tokio::test]
async fn a_client_reloads_a_server_whose_configuration_was_loaded() {
    let folder = Folder::new();
    let write = |rules: &str| folder.write("rules.toml", format!("{LISTEN}\n{rules}"));
    let server = Server::start(&Config::load(write(BEFORE)).unwrap()).unwrap();
    let mut client = Client::connect(&server.urls()[0]).await.unwrap();
    client.subscribe(&Subscription::default().with("id", "mine").with("from", "old")).await.unwrap();
    write(INVALID);
    assert!(matches!(client.reload().await, Err(ClientError::Refused { code, .. }) if code == "bad_config"));
    write(AFTER);
    assert_eq!(pick(&json!(client.reload().await.unwrap()), FATES), fates());
    let Message::Notice(notice) = next(&mut client).await.unwrap() else { panic!("no notice") };
    assert_eq!((&*notice.sub, notice.code.as_str()), ("mine", "rule_removed"));
}

#[tokio::test]
async fn a_server_without_a_file_refuses_the_command_but_takes_a_configuration() {
    let config = |rules: &str| Config::from_toml(&format!("{LISTEN}\n{rules}")).unwrap();
    let server = Server::start(&config(BEFORE)).unwrap();
    let mut client = Client::connect(&server.urls()[0]).await.unwrap();
    client.subscribe(&Subscription::default().with("from", "edited")).await.unwrap();
    assert_contains(&client.reload().await.unwrap_err().to_string(), "without a configuration file");
    let reloaded = server.reload(&config(&format!("limits.depth = 9\n{AFTER}")));
    assert_eq!((pick(&json!(reloaded), FATES), reloaded.restart), (fates(), vec!["limits.depth".to_owned()]));
    for n in [1, 2] {
        client.publish(&event(json!({"n": n}))).await.unwrap();
    }
    assert_eq!(delivery(&mut client).await.event, event(json!({"n": 2})));
}

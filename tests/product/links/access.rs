//! Who may link, with what credentials, and what is refused.

use super::*;

const LOGIN: &str = "user = 'site'\npassword = { file = 'password' }";

fn guarded(grants: &str) -> Daemon {
    Daemon::guarded(&guarded_config(grants), |_| {})
}

fn guarded_config(grants: &str) -> String {
    format!("site = 'plant'\nlisten.url = 'tcp://127.0.0.1:0'\n{}", user("site", grants))
}

fn dialler(far: &Daemon, more: &str) -> Daemon {
    Daemon::start_beside(&link("plant", &far.url("tcp"), more), &[("password", "site-secret\r\n")])
}

#[track_caller]
fn await_error(daemon: &Daemon, part: &str) {
    daemon.status_when(|status| status["links"][0]["error"].as_str().is_some_and(|error| error.contains(part)));
}

#[test]
fn a_link_needs_its_grant_and_those_of_its_direction() {
    for (grants, more, part) in [
        ("link = true", String::new(), "needs a login"),
        ("subscribe = true\nadmin = true", LOGIN.to_owned(), "not been granted `link`"),
        ("link = true\npublish = true", LOGIN.to_owned(), "not been granted `subscribe`"),
        ("link = true\nsubscribe = true", format!("{LOGIN}\ndirection = 'both'"), "not been granted `publish`"),
    ] {
        await_error(&dialler(&guarded(grants), &more), part);
    }
}

#[test]
fn permissions_apply_to_what_crosses_and_a_reload_can_end_the_link() {
    let plant = guarded("link = true\nsubscribe = 'n != 1'\npublish = 'n != 2'");
    let office = dialler(&plant, &format!("{LOGIN}\ndirection = 'both'"));
    for site in [&plant, &office] {
        await_links(site, 1);
    }
    let (mut near, mut far, mut supplier) =
        (office.consumer("tcp", "exists($origin)"), plant.control(), plant.control());
    far.ok(r#"SUB {"where":"exists($origin)","meta":true}"#);
    supplier.ok(r#"HELLO {"lane":"high"}"#);
    supplier.publish(counted(1..=3));
    assert_eq!(column(&near.take(2), "event/n"), json!([2, 3]));
    office.on_lane("high").publish(counted(1..=3));
    assert_eq!(table(&far.take(2), "event/n user lane"), json!([[1, "site", "high"], [3, "site", "high"]]));
    plant.status_when(|status| status["links"][0]["rejected"] == 1);
    plant.reload(&guarded_config("subscribe = true\npublish = true"));
    await_error(&office, "not been granted `link`");
}

#[test]
fn a_link_over_tls_logs_in_by_its_certificate() {
    let authority = Authority::new("ca");
    let ([chain, key], [own, own_key]) = (authority.issue("plant", &["127.0.0.1"]), authority.issue("office", &[]));
    let listener = "[[listen]]\nurl = 'tls://127.0.0.1:0'\ncert = 'cert'\nkey = 'key'\nclient_ca = 'ca'\n";
    let user = "[[user]]\nname = 'site'\ncertificate = 'office'\nlink = true\nsubscribe = true\npublish = true\n";
    let plant = Daemon::guarded(&format!("{listener}{user}"), |folder| {
        for (name, text) in [("cert", &chain), ("key", &key), ("ca", &authority.pem())] {
            folder.write(name, text);
        }
    });
    let config = link("plant", &plant.url("tls"), "ca = 'ca'\ncert = 'cert'\nkey = 'key'\ndirection = 'both'");
    let office = Daemon::start_beside(&config, &[("cert", &own), ("key", &own_key), ("ca", &authority.pem())]);
    await_links(&office, 1);
    let mut consumer = office.consumer("tcp", "");
    plant.control().publish(format!("{}{}\n", counted(1..=5000), json!({"n": 5001, "text": "x".repeat(900_000)})));
    assert!(column(&consumer.take(5001), "event/n") == counting(1..=5001));
}

#[test]
fn a_link_to_itself_and_bad_frames_are_refused() {
    let daemon = site("one", "");
    daemon.reload(&format!("site = 'one'\n{}", link("self", &daemon.url("tcp"), "")));
    await_error(&daemon, "leads back to the same daemon");
    let request = |version: u32| {
        let terms = r#""name":"l","direction":"push","lanes":[["normal",50]],"all_lanes":true,"lane":"normal""#;
        format!(r#"LINK {{"version":{version},"site":"two","epoch":"e","journal":false,"event":1000,{terms}}}"#)
    };
    assert_contains(daemon.connect().ask(request(2))["message"].as_str().unwrap(), "version 1 here, and 2 there");
    assert_eq!(daemon.open("udp").ask(request(1))["error"], "bad_command");
    for (bytes, part) in [
        (&b"\0\0\0\x01\x63"[..], "cannot be read"),
        (b"{\"n\":1}\n", "a frame of"),
        (b"\0\0\0\x02\x08\x01", "direction"),
    ] {
        let mut wire = daemon.connect();
        assert_eq!(wire.ok(request(1))["site"], "one");
        wire.write(bytes);
        daemon.status_when(|status| status["links"][1]["error"].as_str().is_some_and(|error| error.contains(part)));
    }
}

#[test]
fn mistakes_in_the_configuration_are_named() {
    let cluster = "[cluster]\nname = 'c'\nnode = 'a'\nnats = 'nats://127.0.0.1:1'";
    let mut cases = vec![
        (link("a", "http://host", ""), "tcp://, tls://, udp:// or unix://"),
        (link("a", "host", "direction = 'pul'"), "pull"),
        (link("a", "host", "lanes = ['hihg']"), "high"),
        (link("a", "host", "ca = 'file'"), "is for TLS"),
        (link("a", "host", "user = 'u'\npassword = 'plain'"), "does not belong in the configuration"),
        (link("a", "host", "") + &link("a", "other", ""), "already a link named `a`"),
        (link("a", "host", "site = 'x'"), "above the first table"),
        ("site = 'two words'".to_owned(), "a name is"),
    ];
    cases.extend(cfg!(feature = "cluster").then(|| (link("a", "host", cluster), "cannot have a link")));
    for (config, part) in cases {
        assert_contains(&run_with(&config, &["check"], "").expect(2).stderr, part);
    }
}

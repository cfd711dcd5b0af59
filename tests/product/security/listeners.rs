//! Whom a listener lets in.

use super::*;

#[test]
fn a_listener_that_would_be_unguarded_or_unusable_is_a_mistake_that_says_what_to_do() {
    let ann = user("ann", "publish = true");
    for (config, advice) in [
        ("listen.url = 'tcp://0.0.0.0:1'".to_owned(), "add a [[user]], or `open = true`"),
        (format!("listen.url = 'syslog+udp://127.0.0.1:1'\n{ann}"), "name the user that it acts as"),
        (format!("listen = {{ url = 'tcp://127.0.0.1:1', user = 'an' }}\n{ann}"), "did you mean `ann`?"),
        ("listen = { url = 'tcp://127.0.0.1:1', allow = '10.0.0/8' }".to_owned(), "no network or address"),
        ("listen = { url = 'tcp://127.0.0.1:1', cert = 'c' }".to_owned(), "only tls://"),
        ("listen.url = 'tls://127.0.0.1:1'".to_owned(), "`cert` is missing"),
        (format!("{ann}{ann}"), "already has this `name`"),
        ("user = { name = 'a', unix_user = 'no such user' }".to_owned(), "no such user"),
        ("user = { name = 'a', password_hash = 'x' }".to_owned(), "`harken passwd` prints one"),
    ] {
        assert_says(&run_with(&config, &["check"], "").expect(2).stderr, &[advice]);
    }
    let config =
        format!("listen = {{ url = 'tcp://0.0.0.0:1', open = true }}\n{ann}{}[[user]]\nname = 'c'", user("b", ""));
    let warnings = ["needs a login all the same", "as plain text", "may do nothing", "nobody can log in", "4 warnings"];
    assert_says(&run_with(&config, &["check"], "").expect(0).stderr, &warnings);
}

#[test]
fn allow_applies_to_connections_and_datagrams_and_follows_a_reload() {
    let allowing = |network: &str| {
        let listener =
            |scheme| format!("[[listen]]\nurl = '{scheme}://127.0.0.1:0'\nallow = ['10.0.0.0/8', '{network}']\n");
        ["tcp", "udp", "syslog+tcp"].map(listener).concat()
    };
    let daemon = Daemon::guarded(&allowing("127.0.0.1"), |_| {});
    let (mut open, mut udp, mut syslog) = (daemon.connect(), daemon.open("udp"), daemon.open("syslog+tcp"));
    udp.send("{}");
    syslog.send("text");
    open.status_when(|status| status["seq"] == 2);
    assert_eq!(daemon.reload(&allowing("127.0.0.2"))["restart"], json!([]));
    assert_eq!([last_error(&mut open), last_error(&mut daemon.connect())], ["denied", "denied"]);
    udp.send("{}");
    syslog.send("text");
    assert_eq!(syslog.text(), None);
    let status = daemon.status_when(|status| status["listeners"][1]["refused"] == 1);
    assert_eq!(pick(&status, "seq listeners/0/refused"), json!([2, 1]));
}

#[test]
fn what_a_browser_sends_publishes_nothing() {
    let daemon = Daemon::start("limits = { event = 64, expression = 16 }");
    for target in ["/".to_owned(), format!("/{}", "x".repeat(4000))] {
        let request = format!("POST {target} HTTP/1.1\r\nHost: localhost\r\n\r\n{{\"n\":1}}\n");
        let (mut lines, mut syslog) = (daemon.connect(), daemon.open("syslog+tcp"));
        for wire in [&mut lines, &mut syslog] {
            wire.write(&request);
        }
        assert_eq!((last_error(&mut lines), syslog.text()), (json!("denied"), None));
    }
    assert_eq!(daemon.status_when(|status| status["closed"]["foreign"] == 4)["seq"], 0);
}

#[test]
#[ignore = "needs root, iproute2 and netcat-openbsd"]
fn a_listener_beyond_loopback_does_not_fall_open_when_the_users_are_removed() {
    let folder = Folder::new();
    let config = folder.write("a.toml", format!("listen.url = 'tcp://192.0.2.1:7733'\n{}", user("ann", "")));
    // The address exists only in a network namespace of the daemon's own.
    let script = r#"ip link set lo up && ip address add 192.0.2.1/32 dev lo && exec "$0" serve -c "$1""#;
    let program = env!("CARGO_BIN_EXE_harken");
    let mut daemon =
        Process::start(std::process::Command::new("unshare").args(["--net", "sh", "-c", script, program, &config]));
    daemon.said(" ready ");
    folder.write("a.toml", "");
    daemon.signal("HUP");
    daemon.said("reloaded");
    let inside = [&format!("--net=/proc/{}/ns/net", daemon.id()), program, "status", "-s", "192.0.2.1"];
    assert_says(
        &Process::start(std::process::Command::new("nsenter").args(inside)).finish().expect(1).stderr,
        &["not open"],
    );
}

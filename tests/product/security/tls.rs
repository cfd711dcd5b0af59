//! TLS listeners, with harken's own clients and with others.

use std::process::Command;

use super::*;

const TLS: &str = "cert = 'server.crt'\nkey = 'server.key'\n";

fn issue(authority: &Authority, folder: &Folder, (name, alternatives): (&str, &[&str])) {
    let [cert, key] = authority.issue(name, alternatives);
    folder.write(&format!("{name}.crt"), cert);
    folder.write(&format!("{name}.key"), key);
}

/// `more` begins with more keys of the listener.
fn serve(scheme: &str, more: &str) -> (Daemon, Authority) {
    let authority = Authority::new("test");
    let daemon =
        Daemon::guarded(&format!("{LISTENERS}[[listen]]\nurl = '{scheme}://127.0.0.1:0'\n{TLS}{more}"), |folder| {
            folder.write("ca.crt", authority.pem());
            issue(&authority, folder, ("server", &["127.0.0.1"]));
        });
    (daemon, authority)
}

fn client(daemon: &Daemon, arguments: &[&str], input: &str) -> Finished {
    daemon.run("tls", &[arguments, &["--ca", &daemon.folder.path("ca.crt")]].concat(), input)
}

#[test]
fn events_of_any_size_pass_in_order_to_a_consumer_that_stalls_and_changes_lane() {
    let (daemon, _) = serve("tls", "");
    let mut sub = daemon.sub("tls", &["--ca", &daemon.folder.path("ca.crt"), "--lane", "low", "-n", "10001"]);
    sub.signal("STOP");
    let events = format!("{}{}\n", numbered(1..=10_000), json!({"n": 10_001, "text": "é".repeat(400_000)}));
    client(&daemon, &["pub"], &events).expect(0);
    sub.signal("CONT");
    assert!(sub.finish().expect(0).stdout == events);
}

#[test]
fn a_client_verifies_the_server_and_a_reload_renews_its_certificate() {
    let (daemon, authority) = serve("tls", "");
    let sub = daemon.sub("tls", &["--ca", &daemon.folder.path("ca.crt")]);
    let refusal = |cause| assert_says(&client(&daemon, &["status"], "").expect(1).stderr, &["TLS failed", cause]);
    assert_says(&daemon.run("tls", &["status"], "").expect(1).stderr, &["TLS failed"]);
    issue(&authority, &daemon.folder, ("server", &["elsewhere.example"]));
    daemon.control().ok("RELOAD");
    refusal("not valid for name");
    let other = Authority::new("other");
    issue(&other, &daemon.folder, ("server", &["127.0.0.1"]));
    daemon.control().ok("RELOAD");
    refusal("from no trusted authority");
    daemon.folder.write("server.key", &other.issue("server", &[])[1]);
    assert_says(daemon.control().ask("RELOAD")["message"].as_str().unwrap(), &["not that of the first certificate"]);
    daemon.folder.write("ca.crt", format!("\u{feff}{}", other.pem().replace('\n', "\r\n")));
    client(&daemon, &["pub"], "{\"n\":1}").expect(0);
    assert_eq!(sub.lines(1), [json!({"n": 1})]);
}

#[test]
fn a_client_certificate_is_required_and_names_its_user() {
    let users = "user = [{ name = 'a', certificate = 'Pump-7', publish = true }, { name = 'b', certificate = 'b.example', publish = true }]";
    let (daemon, authority) = serve("tls", "client_ca = 'ca.crt'");
    daemon.folder.write("c.toml", users);
    let mut consumer = daemon.control();
    consumer.ok("RELOAD");
    consumer.ok(r#"SUB {"meta":true}"#);
    let publish = |authority, name, alternatives| {
        issue(authority, &daemon.folder, (name, alternatives));
        let [cert, key] = ["crt", "key"].map(|ending| daemon.folder.path(&format!("{name}.{ending}")));
        client(&daemon, &["pub", "--cert", &cert, "--cert-key", &key], "{}")
    };
    publish(&authority, "pump-7", &[]).expect(0);
    publish(&authority, "anything", &["b.example"]).expect(0);
    assert_says(&publish(&authority, "unknown", &[]).expect(1).stderr, &["needs a login"]);
    assert_says(&publish(&Authority::new("other"), "pump-7", &[]).expect(1).stderr, &["does not trust"]);
    assert_says(&client(&daemon, &["pub"], "{}").expect(1).stderr, &["needs a client certificate"]);
    assert_eq!(column(&consumer.drain(), "user"), json!(["a", "b"]));
}

#[test]
fn a_client_on_the_wrong_kind_of_listener_or_a_silent_one_is_told_and_holds_up_nobody() {
    let (daemon, _) = serve("tls", "[limits]\nlogin = '3s'");
    let mut silent = Wire::open("tcp", daemon.place("tls"));
    silent.write([0x16]);
    assert_says(&run(&["status", "-s", daemon.place("tls")], "").expect(1).stderr, &["use tls://"]);
    let [url, ca] = [format!("tls://{}", daemon.place("tcp")), daemon.folder.path("ca.crt")];
    assert_says(&run(&["status", "-s", &url, "--ca", &ca], "").expect(1).stderr, &["does not speak TLS"]);
    assert_says(&daemon.run("tcp", &["status", "--ca", &ca], "").expect(2).stderr, &["has no TLS"]);
    client(&daemon, &["status"], "").expect(0);
    assert_eq!(silent.text(), None);
}

#[test]
#[ignore = "needs openssl"]
fn openssl_makes_the_certificate_and_speaks_both_versions() {
    let daemon = Daemon::guarded(
        &format!("[[listen]]\nurl = 'tls://127.0.0.1:0'\n{TLS}{}", user("ann", "publish = true\nsubscribe = true")),
        |folder| {
            let arguments = "req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
            Process::start(Command::new("openssl").args(arguments.split(' ')).current_dir(folder.path("")))
                .finish()
                .expect(0);
        },
    );
    let certificate = daemon.folder.path("server.crt");
    for version in ["-tls1_2", "-tls1_3"] {
        let arguments = [
            "s_client",
            "-quiet",
            "-verify_return_error",
            version,
            "-connect",
            daemon.place("tls"),
            "-CAfile",
            &certificate,
        ];
        let mut client = Process::start(Command::new("openssl").args(arguments));
        client.feed("HELLO {\"user\":\"ann\",\"password\":\"ann-secret\"}\nSUB n > 1\n{\"n\":1}\n{\"n\":2}\n");
        assert_eq!(table(&client.lines(3), "ok event/n"), json!([["HELLO", null], ["SUB", null], [null, 2]]));
    }
    let status = |url: &str| {
        let mut command = harken(&["status", "-s", url, "--ca", &certificate, "--user", "ann"]);
        Process::start(command.env("HARKEN_PASSWORD", "ann-secret")).finish()
    };
    status(&daemon.url("tls")).expect(0);
    assert_says(
        &status(&daemon.url("tls").replace("127.0.0.1", "localhost")).expect(1).stderr,
        &["not valid for name"],
    );
}

#[test]
#[ignore = "needs rsyslog, rsyslog-gnutls and logger"]
fn rsyslog_forwards_with_its_certificate_in_both_framings() {
    let rules = "client_ca = 'ca.crt'\n[[user]]\nname = 'relay'\ncertificate = 'relay'\npublish = 'type == \"syslog\"'";
    let (daemon, authority) = serve("syslog+tls", rules);
    issue(&authority, &daemon.folder, ("relay", &[]));
    let mut consumer = daemon.control();
    consumer.ok(r#"SUB {"where":"app == 'sshd'","meta":true}"#);
    let ((_, port), here) = (daemon.place("syslog+tls").split_once(':').unwrap(), daemon.folder.path(""));
    let forward = |more| {
        format!(
            r#"action(type="omfwd" target="127.0.0.1" port="{port}" protocol="tcp" StreamDriver="gtls"
                StreamDriverMode="1" StreamDriverAuthMode="x509/certvalid" {more})"#
        )
    };
    let settings = format!(
        r#"global(DefaultNetstreamDriverCAFile="{here}ca.crt" DefaultNetstreamDriverCertFile="{here}relay.crt"
            DefaultNetstreamDriverKeyFile="{here}relay.key" workDirectory="{here}")
        module(load="imuxsock" SysSock.Use="off")
        input(type="imuxsock" Socket="{here}log")
        {}
        {}"#,
        forward(""),
        forward(r#"TCP_Framing="octet-counted" template="RSYSLOG_SyslogProtocol23Format""#)
    );
    let arguments = ["-n", "-i", "NONE", "-f", &daemon.folder.write("rsyslog.conf", settings)];
    let _relay = Process::start(Command::new("/usr/sbin/rsyslogd").args(arguments));
    wait_for("rsyslog", || std::fs::metadata(daemon.folder.path("log")).ok());
    let mut logger = Process::start(Command::new("logger").args(["-u", &daemon.folder.path("log"), "-t", "sshd"]));
    logger.feed("Failed password\n".repeat(50));
    logger.finish().expect(0);
    for line in consumer.take(100) {
        assert_eq!(
            (&line["user"], line["event"]["message"].as_str().unwrap().trim()),
            (&json!("relay"), "Failed password")
        );
    }
}

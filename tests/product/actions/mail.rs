//! Mails, to a real SMTP server.

use std::process::Command;

use super::*;

/// The server, and a daemon with an action that has these keys, and these in its `email`.
fn start(security: &str, keys: &str, email: &str) -> (Process, Daemon) {
    let (folder, authority, port) = (Folder::new(), Authority::new("test"), free_port());
    let [cert, key] = authority.issue("mail", &["localhost"]);
    let mut command = Command::new("/usr/bin/python3");
    command.arg(project_path("tests/product/support/mail_server.py")).args([&port.to_string(), security]);
    let mut server = Process::start(command.args([folder.write("cert", cert), folder.write("key", key)]));
    server.said("listening");
    let scheme = if security == "smtps" { "smtps" } else { "smtp" };
    let keys = format!(
        "{keys}\n[action.email]\nserver = '{scheme}://localhost:{port}'\nfrom = 'Alarm <harken@example.org>'\n{email}"
    );
    let files =
        [("ca.crt", &*authority.pem()), ("other.crt", &Authority::new("other").pem()), ("password", "mail-secret\n")];
    (server, Daemon::start_beside(&action("mail", &keys), &files))
}

#[test]
#[ignore = "needs python3-aiosmtpd"]
fn a_mail_goes_over_tls_with_a_login_and_its_event_adds_no_header() {
    let email = "to = ['a@example.org', 'b@example.org']\nca = 'ca.crt'\nuser = 'ops'\npassword.file = 'password'\n\
                 subject = 'From {who}'\ntext = 'It was {who}'";
    for security in ["starttls", "smtps"] {
        let (server, daemon) = start(security, "", email);
        daemon.publish(json!({"who": "é\r\nBcc: evil@example.org\r.\r\nQUIT =?utf-8?q?=0A?="}).to_string());
        let mail = &server.lines(1)[0];
        assert_eq!(pick(mail, "to user headers/Bcc"), json!([["a@example.org", "b@example.org"], true, null]));
        assert_says(mail["headers"]["Subject"].as_str().unwrap(), &["From é Bcc: evil@example.org . QUIT = ?utf-8"]);
        assert_eq!(
            mail["text"].as_str().unwrap().trim_end(),
            "It was é\nBcc: evil@example.org\n.\nQUIT =?utf-8?q?=0A?="
        );
        assert!(mail["headers"]["Message-ID"].as_str().unwrap().ends_with(".mail.1@example.org>"));
    }
}

#[test]
#[ignore = "needs python3-aiosmtpd"]
fn a_digest_has_a_line_for_each_event() {
    let (server, daemon) =
        start("none", "batch = { max = 3, wait = '1h' }", "to = 'a@example.org'\ntext = '{n} of {$count}'");
    daemon.publish(counted(1..=3));
    let mail = &server.lines(1)[0];
    assert_eq!(
        (&mail["headers"]["Subject"], mail["text"].as_str().unwrap().trim_end()),
        (&json!("[harken] mail: 3 events"), "1 of 3\n2 of 3\n3 of 3")
    );
}

#[test]
#[ignore = "needs python3-aiosmtpd"]
fn nothing_is_sent_without_the_tls_that_was_asked_for_and_a_refusal_is_final() {
    for (security, email, attempts, cause) in [
        ("none", "to = 'a@example.org'\ntls = true\nca = 'ca.crt'", 2, "STARTTLS"),
        ("starttls", "to = 'a@example.org'\nca = 'other.crt'", 2, "certificate"),
        ("none", "to = 'nobody@example.org'", 1, "no such user"),
    ] {
        let (server, daemon) = start(security, "retries = 1\nbackoff = '1ms'", email);
        let mut failures = failures(&daemon);
        daemon.publish("{}");
        let failure = failures.read();
        assert_eq!(failure["event"]["attempts"], attempts, "{failure}");
        assert_says(failure["event"]["error"].as_str().unwrap(), &[cause]);
        assert!(server.lines(0).is_empty());
    }
}

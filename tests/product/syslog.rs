//! Syslog listeners, with the extractions and the rule in `config/ssh.toml`.

use crate::support::*;

/// What sshd logs of five failures and a success from one address, with a stranger among them.
pub fn break_in(ip: &str) -> Vec<String> {
    let mut texts = vec![format!("Failed password for invalid user admin from {ip} port 4000 ssh2"); 5];
    texts.push("Accepted password for ann from 198.51.100.1 port 4001 ssh2".to_owned());
    texts.push(format!("Accepted password for root from {ip} port 4002 ssh2"));
    texts
}

fn ssh_daemon() -> Daemon {
    Daemon::start(&project_file("config/ssh.toml"))
}

#[test]
fn a_message_becomes_an_event_with_its_extracted_fields() {
    let daemon = ssh_daemon();
    let mut consumer = daemon.consumer("tcp", "");
    let text = "Failed password for x from 10.0.0.1 port 1 from 192.0.2.7 port 22 ssh2";
    for scheme in ["syslog+udp", "syslog+tcp"] {
        daemon.open(scheme).send(format!("<38>1 2026-12-10T07:55:46+01:00 gate sshd 7 - [x@1 a=\"b\"] {text}"));
        let expected = json!({
            "type": "ssh.failed", "source": "gate", "time": "2026-12-10T06:55:46Z", "app": "sshd", "pid": 7,
            "facility": "auth", "severity": 6, "level": "info", "data": {"x@1": {"a": "b"}}, "message": text,
            "method": "password", "user": "x from 10.0.0.1 port 1", "ip": "192.0.2.7", "port": 22,
        });
        assert_eq!(consumer.read()["event"], expected);
    }
}

#[test]
fn a_break_in_is_found_in_every_framing() {
    let daemon = ssh_daemon();
    let mut consumer = daemon.consumer("tcp", json!({"from": "break-in"}));
    for (scheme, is_counted, end) in [("syslog+udp", false, ""), ("syslog+tcp", false, "\n"), ("syslog+tcp", true, "")]
    {
        let mut logger = daemon.open(scheme);
        for text in break_in("192.0.2.7") {
            let message = format!("<38>Dec 10 06:55:46 gate sshd[7]: {text}{end}");
            logger.write(if is_counted { format!("{} {message}", message.len()) } else { message });
        }
        let found = pick(&consumer.read()["event"], "rule ip count events/0/user events/5/user");
        assert_eq!(found, json!(["break-in", "192.0.2.7", 6, "admin", "root"]));
    }
}

#[test]
fn a_stream_may_mix_framings_and_no_form_is_refused() {
    let daemon = Daemon::start("limits.event = '1KiB'");
    let (mut consumer, mut logger) = (daemon.consumer("tcp", ""), daemon.open("syslog+tcp"));
    logger.write(b"25 <13>1 - - - - - - one\ntwo\nno form \xff\r\n");
    logger.send("x".repeat(5000));
    logger.write("<13>1 - - - - - - last");
    logger.half_close();
    assert_eq!(logger.text(), None);
    assert_eq!(column(&consumer.drain(), "event/message"), json!(["one\ntwo", "no form \u{fffd}", "last"]));
    assert_eq!(daemon.status()["lanes"][1]["rejected"], 1);
}

//! `harken top`.

use std::process::Command;

use crate::support::*;

/// A daemon whose `high` lane has had three late deliveries.
fn busy_daemon() -> (Daemon, Wire) {
    let daemon = Daemon::start("lane.high.budget = '30%'");
    let mut consumer = daemon.consumer("tcp", json!({"id": "a\u{1b}b", "lane": "high", "deadline": "1us"}));
    daemon.publish("{}\n{}\n{}");
    assert_eq!(consumer.drain().len(), 3);
    (daemon, consumer)
}

#[test]
fn without_a_terminal_it_prints_frames() {
    let (daemon, _consumer) = busy_daemon();
    for scheme in ["tcp", "unix", "udp"] {
        let text = daemon.run(scheme, &["top", "-n", "2", "-i", "10ms"], "").expect(0).stdout;
        assert_eq!(text.matches("LONGEST SLICE").count(), 2);
        assert_says(&text, &["30% 0% 0 0 0 0 0", "high - - - - - 0 3", r"1 a\u{1b}b high 1µs 0 3 0 0"]);
        assert!(!text.contains(['\u{1b}', '█']));
    }
    assert_contains(&daemon.run("tcp", &["top", "-n", "1", "-i", "1ms", "--total"], "").expect(0).stdout, "█");
}

/// A tmux server of its own, with one pane.
struct Terminal(Folder);

impl Terminal {
    fn tmux(&self, arguments: &[&str]) -> Finished {
        let mut tmux = Command::new("tmux");
        Process::start(tmux.args(["-u", "-f", "/dev/null", "-S", &self.0.path("socket")]).args(arguments)).finish()
    }

    #[track_caller]
    fn shows(&self, part: &str) -> String {
        wait_for(part, || Some(self.tmux(&["capture-pane", "-p"]).stdout).filter(|text| text.contains(part)))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs tmux"]
fn in_a_terminal_it_redraws_takes_keys_outlives_the_daemon_and_tidies_up() {
    let ((mut daemon, _consumer), terminal) = (busy_daemon(), Terminal(Folder::new()));
    let script =
        r#"echo before; was=$(stty -g); "$0" top -i 50ms -s "$1" && [ "$was" = "$(stty -g)" ] && echo tidy; cat"#;
    let command = ["sh", "-c", script, env!("CARGO_BIN_EXE_harken"), &daemon.url("unix")];
    terminal.tmux(&[&["new-session", "-d", "-x", "80", "-y", "24"][..], &command].concat()).expect(0);
    assert_says(&terminal.shows("RECENT"), &["seq 3,", "LONGEST SLICE", "100ms 1s", "high 1µs 0 3 0 0"]);
    terminal.tmux(&["send-keys", "t"]);
    assert_contains(&terminal.shows("TOTAL"), "█");
    daemon.stop("TERM");
    terminal.shows("waiting for a daemon");
    daemon.restart();
    terminal.shows("seq 0,");
    terminal.tmux(&["send-keys", "q"]);
    assert_eq!(terminal.shows("tidy").trim(), "before\ntidy");
}

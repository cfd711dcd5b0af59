//! Runs a `console` block, and compares what it prints with what it shows.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use regex::Regex;

use crate::daemon::{Daemon, PATIENCE};
use crate::pages::Block;

pub const HARKEN: &str = env!("CARGO_BIN_EXE_harken");

/// Runs `harken` with `arguments` and then `path`. `place` is for the message if it fails.
pub fn succeed(arguments: &[&str], path: &Path, place: &str) {
    let output = Command::new(HARKEN).args(arguments).arg(path).output().unwrap();
    let printed = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{place}:\n{}", String::from_utf8_lossy(&printed));
}

/// A running command, which is killed if the test fails first.
struct Job {
    child: Child,
    output: mpsc::Receiver<String>,
}

impl Job {
    fn start(command: &str, folder: &Path, daemon: &Daemon) -> Self {
        let command = &command.replace("udp://127.0.0.1:7733", &format!("udp://127.0.0.1:{}", daemon.port("udp")));
        let fixed_port = Regex::new(r"\b(7733|7734|1883|5514)\b").unwrap();
        let command = fixed_port.replace_all(command, |port: &regex::Captures<'_>| {
            daemon
                .port(match &port[0] {
                    "7733" => "tcp",
                    "7734" => "http",
                    "1883" => "mqtt",
                    _ => "syslog+udp",
                })
                .to_string()
        });
        let path = format!("{}:{}", Path::new(HARKEN).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut child = Command::new("sh")
            .args(["-c", &format!("exec 2>&1; {command}")])
            .current_dir(folder)
            .env("PATH", path)
            .env("HARKEN_SERVER", format!("tcp://127.0.0.1:{}", daemon.port("tcp")))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let ((sender, output), stdout) = (mpsc::channel(), child.stdout.take().unwrap());
        std::thread::spawn(move || sender.send(std::io::read_to_string(stdout).unwrap()));
        Self { child, output }
    }

    /// A command must fail if, and only if, it prints an error.
    fn finish(mut self, place: &str) -> String {
        let output = self.output.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("{place}: a command did not end"));
        let status = self.child.wait().unwrap();
        let has_error = output.lines().any(|line| line.starts_with("error:"));
        assert_eq!(status.success(), !has_error, "{place}: {status} after printing:\n{output}");
        output
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _already_ended = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// A `harken serve` line would take the fixed ports. So its flags are checked, and its
/// configuration is returned for the test's own daemon.
fn configuration_of(serve: &str) -> Option<&str> {
    let words: Vec<&str> = serve.trim_end_matches('&').split_whitespace().skip(1).collect();
    assert!(Command::new(HARKEN).args(&words).arg("--help").output().unwrap().status.success(), "{serve}");
    words.windows(2).find(|pair| pair[0] == "-c").map(|pair| pair[1])
}

/// A command that ends in `&` is a subscriber. The next starts once it has subscribed, and its
/// output comes after that of the others. `serve=FILE` stands for a daemon that the page has
/// started in an earlier block.
pub fn check(block: &Block) {
    let folder = block.folder();
    let commands = block.text.lines().filter_map(|line| line.strip_prefix("$ "));
    let (serves, commands): (Vec<&str>, Vec<&str>) = commands.partition(|line| line.starts_with("harken serve"));
    assert!(!commands.is_empty(), "{}: there is no command to run", block.place);
    let configuration = serves.into_iter().find_map(configuration_of).or(block.value("serve"));
    let daemon = Daemon::start(configuration.map(|name| folder.path().join(name)).as_deref());

    let (mut printed, mut subscribers) = (String::new(), Vec::new());
    for command in commands {
        if let Some(command) = command.strip_suffix(" &") {
            subscribers.push(Job::start(&format!("exec {command}"), folder.path(), &daemon));
            daemon.wait_for_subscriptions(subscribers.len());
        } else {
            printed += &Job::start(command, folder.path(), &daemon).finish(&block.place);
        }
    }
    printed.extend(subscribers.into_iter().map(|job| job.finish(&block.place)));

    let shown: String = block.text.split_inclusive('\n').filter(|line| !line.starts_with("$ ")).collect();
    assert!(pattern(&shown).is_match(&printed), "{} shows:\n{shown}but printed:\n{printed}", block.place);
}

/// `...` stands for part of a line, or alone for any number of lines.
fn pattern(shown: &str) -> Regex {
    let line = |line: &str| match line {
        "..." => r"(?:.*\n)*".to_owned(),
        _ => line.split("...").map(regex::escape).collect::<Vec<_>>().join(".*") + r"\n",
    };
    Regex::new(&format!("^{}$", shown.lines().map(line).collect::<String>())).unwrap()
}

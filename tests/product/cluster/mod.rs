//! Nodes of a cluster, with a real NATS server as their log.

mod configuration;
mod consuming;
mod example;
mod faults;
mod joining;
mod network;
mod ordering;
mod outages;

use std::process::Command;

use crate::support::*;

/// Long enough for a busy machine, in the tests that wait for no suspicion.
const SLOW_HEARTBEAT: &str = "heartbeat = '2s'\n";
pub const HEARTBEAT: &str = "heartbeat = '400ms'\n";

const LOGINS: &str =
    "[[rule]]\nname = 'break-in'\nby = 'ip'\nwithin = '1h'\nsequence = [{ where = 'failed', times = 2 }, 'entered']\n";

/// One server, which keeps the only replica.
pub struct Nats {
    pub process: Process,
    port: u16,
    /// More keys of `[cluster]`.
    keys: String,
    folder: Folder,
}

fn nats_server() -> Command {
    let mut command = Command::new("env");
    command.args([&format!("PATH={}:/usr/sbin", std::env::var("PATH").unwrap()), "nats-server"]);
    command
}

impl Nats {
    pub fn start(keys: &str) -> Self {
        Self::start_with(keys, |_| String::new())
    }

    /// `settings` are more of the server's own.
    fn start_with(keys: &str, settings: impl FnOnce(&Folder) -> String) -> Self {
        let folder = Folder::new();
        let (store, port) = (folder.path("store"), free_port());
        let file = folder.write(
            "nats.conf",
            format!("listen: 127.0.0.1:{port}\njetstream {{ store_dir: '{store}' }}\n{}", settings(&folder)),
        );
        let mut process = Process::start(nats_server().args(["-c", &file]));
        process.said("Server is ready");
        Self { process, port, keys: keys.to_owned(), folder }
    }

    fn restart(&mut self) {
        self.process = Process::start(nats_server().args(["-c", &self.folder.path("nats.conf")]));
    }

    /// More keys of the journal may begin `rest`.
    fn config(&self, node: &str, rest: &str) -> String {
        let (port, keys) = (self.port, &self.keys);
        let url = format!("{}://127.0.0.1:{port}", if keys.contains("ca =") { "tls" } else { "nats" });
        format!("[cluster]\nname = 'test'\nnode = '{node}'\nreplicas = 1\nnats = '{url}'\n{keys}{}", journalled(rest))
    }

    /// It may not be serving yet.
    fn launch(&self, node: &str, rest: &str) -> Daemon {
        Daemon::start(&self.config(node, rest))
    }

    /// Each joins after the one before.
    pub fn nodes<const N: usize>(&self, names: [&str; N], rest: &str) -> [Daemon; N] {
        names.map(|name| {
            let node = self.launch(name, rest);
            await_serving(&node);
            node
        })
    }
}

#[track_caller]
pub fn await_serving(node: &Daemon) -> Value {
    node.status_when(|status| status["cluster"]["fault"].is_null())
}

/// They stay the same through restarts.
fn urls(nodes: &[&Daemon]) -> String {
    nodes.iter().map(|node| node.url("unix")).collect::<Vec<_>>().join(",")
}

/// Every event and match that it has, but for the daemons' own.
fn history(node: &Daemon) -> Vec<Value> {
    node.consumer("unix", r#"{"since":0}"#).drain()
}

fn login(ip: &str, outcome: &str) -> String {
    format!("{{\"ip\":\"{ip}\",\"{outcome}\":true}}\n")
}

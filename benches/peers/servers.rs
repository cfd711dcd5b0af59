//! Starts each server with its best fair settings, and reads its use of the machine.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Harken,
    Nats,
    Redis,
    Mosquitto,
}

pub struct Server {
    pub kind: Kind,
    pub port: u16,
    process: Child,
    _folder: TempDir,
}

/// Debian keeps two of the servers in a folder that is not on a user's path.
fn find(program: &str) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join(program));
    Ok(candidates
        .find(|file| file.is_file())
        .ok_or(format!("{program} is not installed: apt install nats-server redis-server mosquitto"))?)
}

impl Kind {
    pub const PEERS: [Self; 3] = [Self::Nats, Self::Redis, Self::Mosquitto];

    pub fn name(self) -> &'static str {
        match self {
            Self::Harken => "harken",
            Self::Nats => "NATS",
            Self::Redis => "Redis",
            Self::Mosquitto => "Mosquitto",
        }
    }

    /// No peer logs, stores, or drops a consumer within the load's bound on events in flight.
    fn settings(self, port: u16) -> String {
        match self {
            Self::Harken => format!("[[listen]]\nurl = 'tcp://127.0.0.1:{port}'\n"),
            Self::Nats => format!(
                "listen: 127.0.0.1:{port}\nmax_pending: 512MB\nwrite_deadline: \"60s\"\nping_interval: \"1h\"\n"
            ),
            Self::Redis => format!(
                "bind 127.0.0.1\nport {port}\nsave \"\"\nappendonly no\nclient-output-buffer-limit pubsub 0 0 0\n"
            ),
            Self::Mosquitto => format!(
                "listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\nsys_interval 0\nlog_dest none\n"
            ),
        }
    }
}

impl Server {
    /// `more` is added to the configuration.
    pub fn start(kind: Kind, more: &str) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("settings");
        std::fs::write(&file, kind.settings(port) + more)?;
        let (program, arguments): (PathBuf, &[&str]) = match kind {
            Kind::Harken => (env!("CARGO_BIN_EXE_harken").into(), &["serve", "-c"]),
            Kind::Nats => (find("nats-server")?, &["-c"]),
            Kind::Redis => (find("redis-server")?, &[]),
            Kind::Mosquitto => (find("mosquitto")?, &["-c"]),
        };
        let mut command = Command::new(program);
        command.args(arguments).arg(file).current_dir(folder.path()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut server = Self { kind, port, process: command.spawn()?, _folder: folder };
        let deadline = Instant::now() + Duration::from_secs(10);
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            if server.process.try_wait()?.is_some() || Instant::now() > deadline {
                return Err(format!("{} did not start", kind.name()).into());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(server)
    }

    pub fn resident_mebibytes(&self) -> Result<f64> {
        Ok(figure(&std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?, "VmRSS:") / 1024.0)
    }

    /// How often any of its threads has been switched to.
    pub fn context_switches(&self) -> Result<f64> {
        let mut switches = 0.0;
        for thread in std::fs::read_dir(format!("/proc/{}/task", self.process.id()))? {
            let status = std::fs::read_to_string(thread?.path().join("status"))?;
            switches += figure(&status, "voluntary_ctxt_switches:") + figure(&status, "nonvoluntary_ctxt_switches:");
        }
        Ok(switches)
    }
}

fn figure(status: &str, key: &str) -> f64 {
    let found = status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok());
    found.unwrap_or(f64::NAN)
}

impl Drop for Server {
    fn drop(&mut self) {
        let _gone_either_way = self.process.kill().and_then(|()| self.process.wait());
    }
}

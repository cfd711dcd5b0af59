//! What a service manager sees of the daemon: notifications, activated sockets, logs and the units.

use std::net::{TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

const LISTENER: &str = "listen.url = 'tcp://127.0.0.1:0'";

/// The daemon, and the socket that it notifies.
fn notifying(config: &str, watchdog_micros: Option<&str>) -> (Daemon, UnixDatagram, Folder) {
    let (folder, mut command) = (Folder::new(), harken(&[]));
    let manager = UnixDatagram::bind(folder.path("notify")).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    command.env("NOTIFY_SOCKET", folder.path("notify")).envs(watchdog_micros.map(|micros| ("WATCHDOG_USEC", micros)));
    (Daemon::guarded_by(command, config, |_| {}), manager, folder)
}

fn receive(manager: &UnixDatagram) -> Option<String> {
    let mut bytes = [0; 256];
    manager.recv(&mut bytes).ok().map(|length| String::from_utf8_lossy(&bytes[..length]).trim().to_owned())
}

#[test]
fn it_reports_that_it_is_ready_and_that_it_stops() {
    let (mut daemon, manager, _folder) = notifying(LISTENER, None);
    assert_eq!(receive(&manager).unwrap(), "READY=1");
    daemon.connect().ok("PING");
    daemon.stop("TERM").expect(0);
    assert_eq!(receive(&manager).unwrap(), "STOPPING=1");
}

#[test]
fn the_watchdog_is_fed_only_while_every_lane_makes_progress() {
    let (mut daemon, manager, _folder) = notifying(LISTENER, Some("1500000"));
    assert_eq!([(); 3].map(|()| receive(&manager).unwrap()), ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
    let mut low = daemon.on_lane("low");
    low.ok("SUB text matches '[ab]{20000}c'");
    low.send(json!({"text": "ab".repeat(400_000) + "c"}));
    daemon.process.said("a lane makes no progress");
    manager.set_nonblocking(true).unwrap();
    while receive(&manager).is_some() {}
    daemon.connect().outlast("1500ms");
    assert_eq!(receive(&manager), None);
}

/// Starts the daemon with these sockets, as systemd would.
#[expect(unsafe_code)]
fn activate(sockets: Vec<OwnedFd>, config: &str, folder: &Folder) -> Process {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        r#"LISTEN_PID=$$ exec "$0" serve -c "$1""#,
        env!("CARGO_BIN_EXE_harken"),
        &folder.write("a.toml", config),
    ]);
    command.env("LISTEN_FDS", sockets.len().to_string());
    let place = move || {
        // SAFETY: no pointers are involved. Each is first moved out of the way of the others.
        let moved = |socket: &OwnedFd| unsafe { libc::fcntl(socket.as_raw_fd(), libc::F_DUPFD_CLOEXEC, 100) };
        let high: [_; 4] = std::array::from_fn(|at| sockets.get(at).map(moved));
        // SAFETY: likewise.
        high.into_iter().flatten().zip(3..).for_each(|(from, to)| _ = unsafe { libc::dup2(from, to) });
        Ok(())
    };
    // SAFETY: between fork and exec it makes only system calls.
    unsafe { command.pre_exec(place) };
    Process::start(&mut command)
}

#[test]
fn activated_sockets_go_to_their_listeners_and_keep_clients_through_a_restart() {
    let folder = Folder::new();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let [tcp_place, udp_place] = [tcp.local_addr(), udp.local_addr()].map(|address| address.unwrap().to_string());
    let sockets: [OwnedFd; 3] = [tcp.into(), udp.into(), UnixListener::bind(folder.path("socket")).unwrap().into()];
    let config =
        format!("listen = [{{ url = 'syslog+udp://{udp_place}' }}, {{ url = 'tcp://{tcp_place}', lane = 'high' }}]");
    for _ in 0..2 {
        let mut early = Wire::open("tcp", &tcp_place);
        early.send("HELLO");
        Wire::open("udp", &udp_place).write("<13>early");
        let mut daemon = activate(sockets.iter().map(|socket| socket.try_clone().unwrap()).collect(), &config, &folder);
        assert_eq!(early.read()["lane"], "high");
        let mut local = Wire::open("unix", &folder.path("socket"));
        local.status_when(|status| status["seq"] == 1);
        assert_eq!(local.ok("RELOAD")["restart"], json!([]));
        daemon.signal("TERM");
        daemon.finish().expect(0);
    }
    let connected = std::os::unix::net::UnixStream::pair().unwrap().0;
    assert_says(&activate(vec![connected.into()], LISTENER, &folder).finish().expect(1).stderr, &["Accept=no"]);
}

#[test]
#[ignore = "needs root, iproute2 and systemd-socket-activate"]
fn systemds_own_activation_is_served_on_loopback_and_refused_unguarded_beyond_it() {
    let folder = Folder::new();
    // All of it runs in a network namespace of its own.
    let script = r#"ip link set lo up; systemd-socket-activate -l "$1" "$0" serve -c "$2" &
        until ss -ltn | grep -q 7733; do sleep 0.05; done; "$0" status --json; kill $! 2>/dev/null; wait $!"#;
    let attempt = |address| {
        let arguments =
            ["--net", "sh", "-c", script, env!("CARGO_BIN_EXE_harken"), address, &folder.write("a.toml", "")];
        Process::start(Command::new("unshare").args(arguments)).finish()
    };
    assert_eq!(attempt("127.0.0.1:7733").expect(0).lines()[0]["ok"], "STATUS");
    assert_says(&attempt("0.0.0.0:7733").expect(2).stderr, &["can be reached from other machines"]);
}

#[test]
fn logs_suit_journald_or_are_json_and_a_repeated_error_is_logged_once() {
    let folder = Folder::new();
    let log = |script: &str| {
        let config = folder.write("a.toml", format!("listen.url = 'unix://{}'", folder.path("socket")));
        let mut daemon = Process::start(Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_harken"), &config]));
        daemon.said("ready");
        let mut wire = Wire::open("unix", &folder.path("socket"));
        wire.write("{bad\n".repeat(100));
        wire.drain();
        folder.write("a.toml", "bad");
        wire.ask("RELOAD");
        daemon.signal("TERM");
        let stopped = daemon.finish().stderr;
        stopped
            + &Process::start(Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_harken"), &config]))
                .finish()
                .stderr
    };
    let journald = log(r#"JOURNAL_STREAM=$(stat -L -c %d:%i /dev/stderr) exec "$0" serve -c "$1""#);
    assert!(
        journald.lines().all(|line| ["<3>", "<4>", "<6>"].iter().any(|priority| line.starts_with(priority))),
        "{journald}"
    );
    assert_says(&journald, &["<6>ready", "<4>an event was rejected", "<3>the reload failed"]);
    let entries: Vec<Value> = log(r#"exec "$0" serve -c "$1" --log-format json"#).lines().map(parse).collect();
    let rejections: Vec<Value> =
        entries.iter().filter(|entry| entry["message"] == "an event was rejected").cloned().collect();
    assert_eq!(table(&rejections, "level times"), json!([["WARN", 1]]));
    assert_eq!(entries.last().unwrap()["level"], "ERROR");
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_finds_no_fault_in_the_units_and_rates_the_service_below_3() {
    let folder = Folder::new();
    let [service, socket] = ["harken.service", "harken.socket"].map(|name| {
        folder.write(
            name,
            project_file(&format!("config/service/{name}")).replace("/usr/bin/harken", env!("CARGO_BIN_EXE_harken")),
        )
    });
    let analyze =
        |arguments: &[&str]| Process::start(Command::new("systemd-analyze").args(arguments)).finish().expect(0);
    let verified = analyze(&["verify", "--man=no", &service, &socket]);
    assert!(!verified.stderr.contains("harken."), "{}", verified.stderr);
    analyze(&["security", "--offline=true", "--threshold=29", &service]);
}

#[test]
fn there_are_man_pages_and_completions_for_every_command() {
    let folder = Folder::new();
    run(&["manual", &folder.path("man")], "").expect(0);
    assert_contains(&folder.read("man/harken-serve.1"), r"\-\-control");
    assert_contains(&folder.read("man/harken-journal-export.1"), r"\-\-since");
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&run(&["completions", shell], "").expect(0).stdout, "password-file");
    }
}

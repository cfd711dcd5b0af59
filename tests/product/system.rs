//! The daemon among other programs, and under the kernel's scheduler.

use std::process::Command;

use crate::support::*;

#[test]
#[ignore = "needs util-linux logger and netcat-openbsd"]
fn a_break_in_sent_by_logger_reaches_nc_and_sub() {
    let daemon = Daemon::start(&project_file("config/ssh.toml"));
    let sub = daemon.sub("tcp", &["--from", "break-in"]);
    let mut nc = Process::start(Command::new("nc").args(daemon.place("tcp").split(':')));
    nc.feed("SUB {\"from\":\"break-in\"}\n");
    assert_eq!(nc.lines(1)[0]["ok"], "SUB");
    let forms = [
        ("syslog+udp", "--udp --rfc3164"),
        ("syslog+udp", "--udp --rfc5424"),
        ("syslog+tcp", "--tcp --rfc3164"),
        ("syslog+tcp", "--tcp --rfc5424"),
        ("syslog+tcp", "--tcp --rfc3164 --octet-count"),
        ("syslog+tcp", "--tcp --rfc5424 --octet-count"),
    ];
    for (before, (scheme, options)) in forms.into_iter().enumerate() {
        let (ip, (host, port)) = (format!("192.0.2.{before}"), daemon.place(scheme).split_once(':').unwrap());
        let arguments = format!("-n {host} -P {port} -t sshd --id=7 -p auth.info {options}");
        let mut logger = Process::start(Command::new("logger").args(arguments.split(' ')));
        logger.feed(crate::syslog::break_in(&ip).join("\n") + "\n");
        logger.finish().expect(0);
        let found = &sub.lines(before + 1)[before];
        let paths = "ip count events/5/user events/5/pid events/5/facility events/5/level";
        assert_eq!(pick(found, paths), json!([ip, 6, "root", 7, "auth", "info"]), "{options}");
        assert_eq!(nc.lines(before + 2)[before + 1]["event"], *found);
    }
}

/// The nice level, real-time priority and policy of each of the daemon's threads with this name.
fn scheduling(daemon: &Daemon, name: &str) -> Vec<[i64; 3]> {
    let read = |task: std::io::Result<std::fs::DirEntry>| {
        let stat = std::fs::read_to_string(task.unwrap().path().join("stat")).unwrap();
        let fields: Vec<&str> = stat.split_once(&format!(" ({name}) "))?.1.split(' ').collect();
        // As proc_pid_stat(5) numbers them; the name is the second.
        Some([19, 40, 41].map(|number| fields[number - 3].parse().unwrap()))
    };
    std::fs::read_dir(format!("/proc/{}/task", daemon.process.id())).unwrap().filter_map(read).collect()
}

#[test]
#[ignore = "needs root"]
fn lanes_run_at_their_nice_levels() {
    let daemon = Daemon::start("lane.high.threads = 2");
    let status = daemon.status();
    let base = scheduling(&daemon, "harken")[0][0];
    let [high, normal, low] = [-15, 0, 3].map(|offset| (base + offset).clamp(-20, 19));
    let found = ["lane-high", "lane-normal", "lane-low"].map(|name| scheduling(&daemon, name)).concat();
    assert_eq!(found, [high, high, normal, low].map(|nice| [nice, 0, 0]));
    assert_eq!(column(status["lanes"].as_array().unwrap(), "nice"), json!([high, normal, low]));
}

#[test]
#[ignore = "needs root"]
fn a_real_time_lane_runs_under_sched_fifo() {
    let daemon = Daemon::start("lane.high = { priority = 70, realtime = true }");
    assert_eq!(pick(&daemon.status()["lanes"][0], "realtime warning"), json!([true, null]));
    assert_eq!(scheduling(&daemon, "lane-high")[0][1..], [70, libc::SCHED_FIFO.into()]);
}

#[test]
#[ignore = "needs root, iproute2 and netcat-openbsd"]
fn beyond_loopback_a_udp_command_must_prove_its_address() {
    let config = Folder::new();
    let config = config.write("a.toml", "listen = { url = 'udp://192.0.2.1:7733', open = true }");
    // The address exists only in a network namespace of the daemon's own.
    let script = r#"ip link set lo up && ip address add 192.0.2.1/32 dev lo && exec "$0" serve -c "$1""#;
    let program = env!("CARGO_BIN_EXE_harken");
    let mut daemon = Process::start(Command::new("unshare").args(["--net", "sh", "-c", script, program, &config]));
    daemon.said(" ready ");
    let inside = |arguments: &[&str]| {
        Process::start(Command::new("nsenter").arg(format!("--net=/proc/{}/ns/net", daemon.id())).args(arguments))
    };
    let mut nc = inside(&["nc", "-u", "192.0.2.1", "7733"]);
    nc.feed(format!("{{\"n\":1}}\n{:100}\n", "SUB"));
    assert_eq!(nc.lines(1)[0]["error"], "denied");
    nc.feed(format!("{:127}\n", "HELLO"));
    let cookie = nc.lines(2)[1]["cookie"].clone();
    nc.feed(format!("HELLO {{\"cookie\":{cookie}}}\nSUB\n"));
    assert_eq!(nc.lines(4)[3]["seq"], 1);
    inside(&[program, "pub", "-s", "udp://192.0.2.1", "-e", r#"{"n":2}"#]).finish().expect(0);
    assert_eq!(pick(&nc.lines(5)[4], "n seq event/n"), serde_json::json!([1, 2, 2]));
}

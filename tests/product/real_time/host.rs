//! What the daemon asks of the system, and what it says when that is refused.

use crate::support::*;

const EVERYTHING: &str = "lock_memory = true\nlane.high = { realtime = true, cpus = [1023], budget = '30%' }";

#[test]
fn a_lane_keeps_to_its_cpus() {
    let allowed = Daemon::start("").thread_status("harken", "Cpus_allowed_list");
    let last = allowed.rsplit([',', '-']).next().unwrap();
    let daemon = Daemon::start(&format!("lane.low.cpus = [{last}]"));
    assert_eq!(daemon.status()["lanes"][2]["cpus"].to_string(), format!("[{last}]"));
    let found = ["lane-low", "lane-normal"].map(|name| daemon.thread_status(name, "Cpus_allowed_list"));
    assert_eq!(found, [last, &allowed]);
}

#[test]
fn without_privileges_everything_works_and_warnings_name_what_is_missing() {
    let mut daemon = Daemon::start_unprivileged(EVERYTHING);
    let mut consumer = daemon.consumer("tcp", json!({"lane": "high", "deadline": "1h", "reserve": 100}));
    assert_eq!(consumer.ask("{}")["seq"], 1);
    assert_eq!(pick(&daemon.status(), "memory_locked lanes/0/realtime lanes/0/cpus"), json!([false, false, null]));
    let shown = daemon.run("tcp", &["status"], "").expect(0).stdout;
    for text in [shown, daemon.stop("TERM").expect(0).stderr] {
        let missing = ["CAP_IPC_LOCK", "LimitMEMLOCK=infinity", "CAP_SYS_NICE", "LimitRTPRIO=80", "cpus [1023]"];
        assert_says(&text, &missing);
    }
}

#[test]
#[ignore = "needs root"]
fn locked_memory_is_only_what_is_used() {
    let daemon = Daemon::start("lock_memory = true");
    daemon.publish(numbered(1..=1000));
    assert_eq!(pick(&daemon.status(), "memory_locked warning"), json!([true, null]));
    assert_ne!(daemon.thread_status("harken", "VmLck"), "0");
    assert!(daemon.peak_bytes() < 64 << 20, "{}", daemon.peak_bytes());
}

#[test]
fn a_reload_names_what_it_cannot_change() {
    let daemon = Daemon::start("");
    assert_eq!(daemon.reload(EVERYTHING)["restart"], json!(["lane.high", "lock_memory"]));
}
